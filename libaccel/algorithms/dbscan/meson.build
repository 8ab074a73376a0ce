library_sources += files(
  'borders.c',
  'core_rule.c',
  'cores.c',
  'dbscan.c',
  'links.c',
  'numbering.c',
  'precomputed.c',
  'sparse.c',
)
