# The C++ tests are one program that embeds CPython. Build it by name: ninja tests/vartrack_tests

test_sources = files(
  'graph/fx_export_test.cpp',
  'graph/symbolic_test.cpp',
  'guards/program_test.cpp',
  'guards/tensor_check_test.cpp',
  'harness/doctest.cpp',
  'harness/main.cpp',
  'harness/scene.cpp',
  'harness/scene_test.cpp',
  'interpreter/decoder_test.cpp',
  'side_effects/plan_test.cpp',
  'sources/source_test.cpp',
  'support/arena_test.cpp',
  'variables/array_test.cpp',
  'variables/builtin_test.cpp',
  'variables/byte_array_test.cpp',
  'variables/cell_test.cpp',
  'variables/class_dict_test.cpp',
  'variables/constant_test.cpp',
  'variables/deque_test.cpp',
  'variables/dict_test.cpp',
  'variables/dict_view_test.cpp',
  'variables/emulated_test.cpp',
  'variables/exception_test.cpp',
  'variables/function_test.cpp',
  'variables/generator_test.cpp',
  'variables/identity_test.cpp',
  'variables/iterator_test.cpp',
  'variables/keyed_jagged_tensor_test.cpp',
  'variables/lazy_test.cpp',
  'variables/library_objects_test.cpp',
  'variables/list_test.cpp',
  'variables/mapping_proxy_test.cpp',
  'variables/method_test.cpp',
  'variables/module_test.cpp',
  'variables/named_tuple_test.cpp',
  'variables/number_test.cpp',
  'variables/range_test.cpp',
  'variables/removable_handle_test.cpp',
  'variables/set_test.cpp',
  'variables/slice_test.cpp',
  'variables/tensor_test.cpp',
  'variables/tuple_test.cpp',
  'variables/user_defined_class_test.cpp',
  'variables/user_defined_object_test.cpp',
)

embedded_python = python.dependency(embed: true, include_type: 'system', required: false)
if not embedded_python.found() or not cpp.has_header('doctest/doctest.h', dependencies: llvm)
  message('The C++ tests need libpython and doctest (apt: doctest-dev; conda-forge: doctest), and are left out.')
  subdir_done()
endif

test(
  'library',
  executable(
    'vartrack_tests',
    test_sources,
    dependencies: [frontend_dep, embedded_python],
    cpp_args: ['-DVARTRACK_PYTHON="@0@"'.format(python.full_path())],
    cpp_pch: 'harness/pch.h',
    # As in conda's own python, the path must also serve the libraries that torch loads.
    link_args: '-Wl,--disable-new-dtags',
    build_rpath: python.get_variable('LIBDIR'),
    build_by_default: false,
    # Optimising the tests would cost far more time than it could save.
    override_options: ['optimization=0'],
  ),
  timeout: 600,
)
