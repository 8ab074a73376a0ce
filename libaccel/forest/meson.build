library_sources += files(
  'checksum.c',
  'ensemble.c',
  'keys.c',
  'model_file.c',
  'pack.c',
  'parties.c',
  'predict.c',
  'ranking.c',
  'results.c',
  'sieve.c',
  'storage.c',
  'walk.c',
)
