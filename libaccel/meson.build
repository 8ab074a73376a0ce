library_sources = []

subdir('core')
subdir('spatial')
subdir('model')
subdir('algorithms/dbscan')
subdir('algorithms/exact_trees')
subdir('algorithms/hdbscan')
subdir('algorithms/hist_gbdt')
subdir('algorithms/kmeans')
subdir('algorithms/neighbors')
subdir('algorithms/optics')
subdir('algorithms/silhouette')
subdir('algorithms/tree_predict')
subdir('cpu')
subdir('opencl')
subdir('level_zero')

install_headers('include/accel.h', 'include/accel_interop.h')
