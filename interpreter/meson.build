library_sources += files(
  'inline_rules.cpp',
  'skip_table.cpp',
  'torch_marks.cpp',
)
