runtime = run_command(
  cpp.cmd_array(),
  '-print-file-name=libclang_rt.fuzzer_no_main-@0@.a'.format(host_machine.cpu_family()),
  check: true,
).stdout().strip()

executable(
  'libfuzzer_host',
  'libfuzzer_host.cpp',
  dependencies: [python.dependency(embed: true, include_type: 'system'), dependency('threads')],
  link_args: runtime,
  build_rpath: python.get_variable('LIBDIR'),
  export_dynamic: true,
)
