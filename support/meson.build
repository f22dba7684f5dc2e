library_sources += files(
  'arena.cpp',
  'break_reasons.cpp',
  'cpython.cpp',
  'cpython_classes.cpp',
  'cpython_frames.cpp',
  'cpython_stdlib.cpp',
  'cpython_straight_line.cpp',
  'python.cpp',
  'result.cpp',
  'stack_limit.cpp',
  'text.cpp',
  'undo_log.cpp',
)
