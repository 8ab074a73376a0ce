# Only Clang has libFuzzer. Other builds list the source so that clang-tidy has its flags.
executable(
  'fuzz_model_file',
  'model_file.c',
  include_directories: private_includes,
  dependencies: accel_static_dep,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
