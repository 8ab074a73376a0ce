library_sources += files(
  'boost.c',
  'descent.c',
  'device.c',
  'histograms.c',
  'nearest.c',
  'products.c',
  'radius.c',
  'runtime.c',
  'slabs.c',
  'sweep.c',
)

library_sources += custom_target(
  'device_program',
  input: [
    'kernels/tile.cl',
    'kernels/histograms.cl',
    'kernels/boost.cl',
    'kernels/descent.cl',
    'kernels/products.cl',
    'kernels/nearest.cl',
    'kernels/radius.cl',
    'kernels/sweep.cl',
  ],
  output: 'device_program.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)

if opencl_headers.found()
  library_sources += files('cl_blast.c', 'cl_devices.c', 'cl_loader.c', 'cl_session.c')
endif
