frontend_sources = files(
)
