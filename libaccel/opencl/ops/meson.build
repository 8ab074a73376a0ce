library_sources += files(
  'backend.c',
  'brute_force.c',
  'gradient_histogram.c',
  'nearest_centre.c',
  'products.c',
  'radius.c',
  'split_histogram.c',
  'tree_traversal.c',
)
