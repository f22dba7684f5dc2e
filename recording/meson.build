library_sources += files(
  'actions.cpp',
  'operations.cpp',
  'recorder.cpp',
  'replayer.cpp',
)
