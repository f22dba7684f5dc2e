frontend_sources = files(
  'backend.cpp',
)
