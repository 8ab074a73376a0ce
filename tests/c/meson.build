plain_runner = static_library('plain_runner', 'support/plain_runner/runner.c', build_by_default: false)
if meson.is_cross_build() or get_option('b_sanitize') == 'thread'
  criterion = declare_dependency(link_with: plain_runner, include_directories: 'support/plain_runner')
else
  criterion = dependency('criterion', required: get_option('tests'))
endif
if not criterion.found()
  subdir_done()
endif

# The suite `slow` runs only with --setup=all.
add_test_setup('quick', exclude_suites: 'slow', is_default: true)
add_test_setup('all')
slow_when_instrumented = ['slow_to_sanitize', 'slow_to_emulate']

subdir('support')
subdir('api')
subdir('device')
subdir('internal')
subdir('kernels')
subdir('stress')

# Gives clang-tidy their flags; the Python tests build them against the installed library.
foreach name : ['cluster', 'serve']
  executable(
    name,
    '../../examples' / name + '.c',
    dependencies: accel_shared_dep,
    build_by_default: false,
  )
endforeach
