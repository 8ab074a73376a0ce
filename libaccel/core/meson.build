library_sources += files(
  'binned_sum.c',
  'checksum.c',
  'exact_sum.c',
  'frontier.c',
  'job.c',
  'memory.c',
  'sorting.c',
  'sparse.c',
  'table.c',
)
