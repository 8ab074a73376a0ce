library_sources += files(
  'device_predict.c',
  'encoded_rows.c',
  'model_predict.c',
  'pack.c',
  'partitioned.c',
  'predicated.c',
  'predict.c',
  'results.c',
  'sparse_traversal.c',
  'threshold_bins.c',
  'traversal.c',
)
