library_sources += files('extraction.c', 'ordering.c')
