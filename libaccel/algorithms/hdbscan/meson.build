library_sources += files(
  'boruvka.c',
  'centres.c',
  'edge_scan.c',
  'edge_search.c',
  'edge_table.c',
  'hdbscan.c',
  'linkage.c',
  'selection.c',
)
