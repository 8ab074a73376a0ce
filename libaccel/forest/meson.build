library_sources += files(
  'checksum.c',
  'ensemble.c',
  'keys.c',
  'model_file.c',
  'pack.c',
  'predict.c',
  'storage.c',
  'walk.c',
)
