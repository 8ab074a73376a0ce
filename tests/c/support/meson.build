# Each program chooses the shared library or the static one.
test_support = static_library(
  'test_support',
  'boosting.c',
  'forest_checks.c',
  'oracles.c',
  'random_trees.c',
  'support.c',
  include_directories: public_includes,
  dependencies: criterion,
  build_by_default: false,
)
