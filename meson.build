project(
  'vartrack',
  'c',
  'cpp',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'c_std=c11', 'warning_level=2', 'buildtype=release', 'b_ndebug=if-release'],
)

python = import('python').find_installation(pure: false)
llvm = dependency('llvm', version: '>=14', static: true, modules: ['support'], method: 'config-tool', include_type: 'system')
dependencies = [python.dependency(include_type: 'system'), llvm]
add_project_arguments('-Wno-missing-field-initializers', '-Wno-unused-parameter', language: ['c', 'cpp'])

library_sources = []
subdir('support')
subdir('sources')
subdir('graph')
subdir('guards')
subdir('side_effects')
subdir('variables')
subdir('interpreter')

libvartrack = static_library(
  'vartrack',
  library_sources,
  dependencies: dependencies,
  cpp_pch: 'support/pch.h',
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
vartrack_dep = declare_dependency(link_with: libvartrack, include_directories: '.', dependencies: dependencies)

subdir('frontend')
subdir('python')
subdir('tests')
