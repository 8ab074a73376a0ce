library_sources += files('fit.c')
