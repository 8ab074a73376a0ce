accel_static = static_library(
  'accel_internal',
  library_sources,
  files(
    'automatic.c',
    'boost_fit.c',
    'calibration.c',
    'calibration_problems.c',
    'computation.c',
    'context.c',
    'costs.c',
    'dbscan.c',
    'density.c',
    'device_files.c',
    'device_registry.c',
    'devices.c',
    'environment.c',
    'forest.c',
    'forest_fit.c',
    'hdbscan.c',
    'impute.c',
    'isolation_forest.c',
    'kmeans.c',
    'minibatch.c',
    'missing_drivers.c',
    'neighbors.c',
    'optics.c',
    'options.c',
    'resident_models.c',
    'silhouette.c',
    'target.c',
    'topology.c',
  ),
  objects: kernel_objects,
  include_directories: private_includes,
  dependencies: system_dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

# The pool's threads run the library's code until the process ends, so it is never unloaded.
stay_loaded = cc.get_supported_link_arguments('-Wl,-z,nodelete')

accel_shared = shared_library(
  'accel',
  link_whole: accel_static,
  link_args: stay_loaded,
  dependencies: system_dependencies,
  version: meson.project_version(),
  soversion: 0,
  install: true,
)

accel_static_dep = declare_dependency(
  link_with: accel_static,
  link_args: stay_loaded,
  include_directories: public_includes,
  dependencies: system_dependencies,
)
accel_shared_dep = declare_dependency(link_with: accel_shared, include_directories: public_includes)

# It reports more than the public API gives, so it has its own copy of the library.
executable(
  'accel-info',
  'accel_info.c',
  include_directories: private_includes,
  dependencies: accel_static_dep,
  install: true,
)

import('pkgconfig').generate(
  name: 'accel',
  description: 'Machine-learning kernels that give one answer on every device',
  libraries: ['-L${libdir}', '-laccel'],
)
