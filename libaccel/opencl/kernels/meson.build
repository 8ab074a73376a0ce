# Every runtime builds these as one program, in this order.
kernel_sources = files(
  'tile.cl',
  'histograms.cl',
  'boost.cl',
  'descent.cl',
  'products.cl',
  'nearest.cl',
  'radius.cl',
  'sweep.cl',
)
