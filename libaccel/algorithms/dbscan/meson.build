library_sources += files(
  'borders.c',
  'cores.c',
  'dbscan.c',
  'links.c',
  'numbering.c',
)
