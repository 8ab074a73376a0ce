library_sources += files('absent.c')
if have_opencl
  library_sources += files('cl_blast.c', 'cl_devices.c', 'cl_loader.c', 'cl_program.c', 'cl_session.c')
endif
