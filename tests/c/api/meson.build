# These see only the public headers, and link the shared library.
api_tests = [
  'bad_input',
  'boosting_fit',
  'callbacks',
  'context',
  'dbscan',
  'density',
  'ensemble',
  'float64_splits',
  'forest_categories',
  'forest_fit',
  'impute',
  'isolation_forest',
  'kmeans',
  'kmeans_variants',
  'model',
  'model_file',
  'neighbors',
  'node_layout',
  'options',
  'resident_models',
  'size_limits',
  'sparse',
]

foreach name : api_tests
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    c_args: '-DFIXTURES="@0@"'.format(meson.project_source_root() / 'tests/fixtures'),
    link_with: test_support,
    dependencies: [accel_shared_dep, criterion, cc.find_library('m')],
    build_by_default: false,
  )
  test(name, program, timeout: 180, suite: name == 'neighbors' ? ['slow_to_sanitize'] : [])
endforeach
