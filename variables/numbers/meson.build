library_sources += files(
  'arithmetic.cpp',
  'number.cpp',
  'trace_graph.cpp',
  'unbacked.cpp',
)
