library_sources += files(
)

prelude_modules = files(
  'prelude/objects.py',
  'prelude/torch_graph.py',
  'prelude/torch_protocols.py',
)

subdir('objects')
subdir('containers')
subdir('builtins')
subdir('numbers')
subdir('torch')

library_sources += custom_target(
  'prelude',
  input: prelude_modules,
  output: 'prelude_sources.cpp',
  command: [python, files('embed_prelude.py'), '@OUTPUT@', '@INPUT@'],
)
