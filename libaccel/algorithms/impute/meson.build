library_sources += files('donors.c', 'impute.c')
