library_sources += files(
  'backend.c',
  'cells.c',
  'code_nearest.c',
  'column_cache.c',
  'cores.c',
  'gradient_histogram.c',
  'nearest.c',
  'pool.c',
  'scalar_quantizer.c',
  'sparse_nearest.c',
  'split_histogram.c',
)

subdir('kernels')
