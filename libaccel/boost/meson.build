library_sources += files(
  'bins.c',
  'categories.c',
  'constraints.c',
  'fit.c',
  'grower.c',
  'objective.c',
  'problem.c',
  'quantiles.c',
  'record.c',
  'rows.c',
  'search.c',
  'units.c',
)
