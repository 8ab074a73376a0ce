library_sources += files(
  'backend.c',
  'binned_panels.c',
  'boosting_round.c',
  'brute_force.c',
  'gradient_histogram.c',
  'nearest_centre.c',
  'products.c',
  'radius.c',
  'split_histogram.c',
  'tree_batch.c',
  'tree_traversal.c',
)
