library_sources += files(
  'operations.cpp',
  'recorder.cpp',
  'replayer.cpp',
)
