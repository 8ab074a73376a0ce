# Every runtime builds these as one program, in this order.
kernel_sources = files(
  'common.cl',
  'float64.cl',
  'tile.cl',
  'split_histogram.cl',
  'gradient_histogram.cl',
  'tree_traversal.cl',
  'products.cl',
  'nearest_centre.cl',
  'radius.cl',
  'brute_force.cl',
)
