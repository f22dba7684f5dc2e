library_sources += files(
  'encoding.cpp',
  'fake.cpp',
  'fx_builder.cpp',
  'fx_export.cpp',
  'fx_forward.cpp',
  'graph.cpp',
  'polynomial.cpp',
  'scalar.cpp',
  'shape_env.cpp',
  'sym_algebra.cpp',
  'sym_node.cpp',
  'sym_program.cpp',
  'sym_range.cpp',
  'tensor_meta.cpp',
  'call_key.cpp',
  'fallback.cpp',
  'inference.cpp',
)

subdir('rules')
