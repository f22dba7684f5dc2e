library_sources += files(
  'describe.cpp',
  'rebuilder.cpp',
  'replay.cpp',
  'side_effects.cpp',
)
