binding_sources = files(
  'cache_bindings.cpp',
  'compiled_function.cpp',
  'inference_bindings.cpp',
  'module.cpp',
  'recording_bindings.cpp',
  'rules_bindings.cpp',
  'shortcut_bindings.cpp',
  'standalone_bindings.cpp',
)

nanobind_query = run_command(python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: false)
if nanobind_query.returncode() != 0
  error('nanobind was not found. Install it with:\n    @0@ -m pip install nanobind'.format(python.full_path()))
endif
nanobind_dir = nanobind_query.stdout().strip()
# Not include_directories(), which refuses a virtual environment that lies inside the checkout.
nanobind_headers = declare_dependency(
  compile_args: ['-isystem' + nanobind_dir / 'include', '-isystem' + nanobind_dir / 'ext/robin_map/include'],
)
nanobind = static_library(
  'nanobind',
  nanobind_dir / 'src/nb_combined.cpp',
  dependencies: [python_dep, nanobind_headers],
  cpp_args: ['-fno-strict-aliasing', '-ffunction-sections', '-fdata-sections'],
  gnu_symbol_visibility: 'hidden',
  override_options: ['warning_level=0', 'werror=false'],
  pic: true,
)

bindings = static_library(
  'bindings',
  binding_sources,
  dependencies: [frontend_dep.partial_dependency(includes: true, compile_args: true), nanobind_headers],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

extension = python.extension_module(
  '_C',
  'no_terminal.c',
  dependencies: dependencies,
  # The linker keeps the first copy of an inline function. A destructor compiled with exceptions, as the bindings are,
  # would abort the process when CPython ends a daemon thread inside it.
  link_whole: [libfrontend, libvartrack, bindings],
  link_with: nanobind,
  link_args: ['-Wl,--gc-sections', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  subdir: 'vartrack',
  install: true,
)

install_subdir(
  'vartrack',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: [
    '__pycache__',
    '_backends/__pycache__',
    '_blocks/__pycache__',
    '_disk/__pycache__',
    '_gradients/__pycache__',
    '_programs/__pycache__',
    '_startup/__pycache__',
    '_symbolic/__pycache__',
    '_torch/__pycache__',
    '_traces/__pycache__',
  ],
  exclude_files: import('fs').name(extension.full_path()),
)
