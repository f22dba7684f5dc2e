library_sources += files(
  'arithmetic.cpp',
  'keyed_jagged_tensor.cpp',
  'number.cpp',
  'size_questions.cpp',
  'trace_graph.cpp',
  'unbacked.cpp',
)
