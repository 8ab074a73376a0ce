library_sources += files(
  'few_rows.c',
  'fit.c',
  'predict.c',
  'problem.c',
  'seeding.c',
  'sums.c',
  'top_rows.c',
  'transform.c',
)
