library_sources += files(
  'keys.c',
  'model_predict.c',
  'pack.c',
  'parties.c',
  'predict.c',
  'ranking.c',
  'results.c',
  'sieve.c',
  'walk.c',
)
