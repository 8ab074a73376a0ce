library_sources += files(
  'ensemble.c',
  'file_io.c',
  'fingerprint.c',
  'model.c',
  'model_encode.c',
  'model_load.c',
  'model_load_labels.c',
  'model_save.c',
  'node_layout.c',
)
