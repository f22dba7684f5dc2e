library_sources += files(
  'describe.cpp',
  'follow.cpp',
  'source.cpp',
)
