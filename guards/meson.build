library_sources += files(
  'global_modes.cpp',
  'guard_set.cpp',
  'keys.cpp',
  'mode_check.cpp',
  'plain_check.cpp',
  'program.cpp',
  'program_writer.cpp',
  'sizes.cpp',
  'tensor_check.cpp',
  'tensor_fields.cpp',
  'torch_objects.cpp',
)
