library_sources += files('device.c', 'nearest.c', 'radius.c', 'runtime.c', 'slabs.c')

library_sources += custom_target(
  'device_program',
  input: ['kernels/tile.cl', 'kernels/nearest.cl', 'kernels/radius.cl'],
  output: 'device_program.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)

if opencl_headers.found()
  library_sources += files('cl_devices.c', 'cl_loader.c', 'cl_session.c')
endif
