frontend_sources = files(
  'backend.cpp',
  'cache.cpp',
  'capture.cpp',
  'compile_lock.cpp',
  'driver.cpp',
  'mortals.cpp',
  'real_stack.cpp',
  'standalone_trace.cpp',
)
