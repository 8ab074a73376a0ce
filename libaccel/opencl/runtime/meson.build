library_sources += files(
  'loader.c',
  'paged_array.c',
  'program.c',
  'program_cache.c',
  'runtime.c',
  'session_cache.c',
)
