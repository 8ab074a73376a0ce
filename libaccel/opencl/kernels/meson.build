# Every runtime builds these as one program, in this order.
kernel_sources = files(
  'common.cl',
  'float64.cl',
  'tile.cl',
  'split_histogram.cl',
  'gradient_histogram.cl',
  'boost_objective.cl',
  'boost_quantizer.cl',
  'boost_search.cl',
  'boost_grower.cl',
  'tree_traversal.cl',
  'products.cl',
  'nearest_centre.cl',
  'radius.cl',
  'brute_force.cl',
)
