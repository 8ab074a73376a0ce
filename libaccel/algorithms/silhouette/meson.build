library_sources += files('cosine.c', 'pairs.c', 'silhouette.c')
