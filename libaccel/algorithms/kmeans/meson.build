library_sources += files(
  'bisecting.c',
  'few_rows.c',
  'fit.c',
  'minibatch_fit.c',
  'minibatch_step.c',
  'predict.c',
  'problem.c',
  'seeding.c',
  'sums.c',
  'top_rows.c',
  'transform.c',
)
