library_sources += files(
  'arena.cpp',
  'break_reasons.cpp',
  'python.cpp',
  'result.cpp',
  'text.cpp',
  'undo_log.cpp',
)
