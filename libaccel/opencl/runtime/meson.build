library_sources += files(
  'commands.c',
  'float64_check.c',
  'loader.c',
  'paged_array.c',
  'program.c',
  'program_cache.c',
  'queues.c',
  'runtime.c',
  'session_cache.c',
)
