library_sources += files(
  'checksum.c',
  'ensemble.c',
  'model_file.c',
  'predict.c',
  'rows.c',
  'storage.c',
  'walk.c',
)
