# Every public computation, under a shortage of memory or threads and from many threads at once.
workloads = static_library(
  'workloads',
  'distance_workloads.c',
  'tree_workloads.c',
  'workloads.c',
  link_with: test_support,
  dependencies: [accel_static_dep, criterion],
  build_by_default: false,
)

# With 64-bit offsets, which Meson asks for, glibc gives mmap and fopen other names.
wrapped = ['calloc', 'posix_memalign', 'free', 'mmap64', 'munmap', 'fopen64', 'fdopen', 'fclose']
wrapped += ['scalable_aligned_malloc', 'scalable_aligned_free', 'pthread_create']
wrap_arguments = []
foreach name : wrapped
  wrap_arguments += '-Wl,--wrap=' + name
endforeach

shortage = executable(
  'test_shortage',
  'test_shortage.c',
  'shortage.c',
  include_directories: private_includes,
  link_with: workloads,
  link_args: wrap_arguments,
  dependencies: [accel_static_dep, criterion],
  build_by_default: false,
)
test('shortage', shortage, args: '--filter=cpu/*', timeout: 180, suite: slow_when_instrumented)
test('further_shortage', shortage, args: '--filter=!(cpu/*)', timeout: 600, suite: 'slow')

races = executable(
  'test_races',
  'test_races.c',
  include_directories: private_includes,
  link_with: workloads,
  dependencies: [accel_static_dep, criterion],
  build_by_default: false,
)
test('races', races, timeout: 900, suite: 'slow')
