library_sources += files(
  'centres.c',
  'filter.c',
  'gaps.c',
  'local_transform.c',
  'metric.c',
  'partition.c',
  'projection.c',
  'radius_predicate.c',
  'selection.c',
  'sparse_metric.c',
  'sparse_scan.c',
  'tree.c',
)
