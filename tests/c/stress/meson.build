# Runs every public computation with failing allocations and thread starts, and from many threads.
workloads = static_library(
  'workloads',
  'density_workloads.c',
  'distance_workloads.c',
  'tree_workloads.c',
  'variant_workloads.c',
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

out_of_memory = executable(
  'test_out_of_memory',
  'test_out_of_memory.c',
  'fault_injection.c',
  include_directories: private_includes,
  link_with: workloads,
  link_args: wrap_arguments,
  dependencies: [accel_static_dep, criterion],
  build_by_default: false,
)
test('out_of_memory', out_of_memory, args: '--filter=cpu/*', timeout: 180, suite: slow_when_instrumented)
test('out_of_memory_slow', out_of_memory, args: '--filter=@(further|threads)/*', timeout: 600, suite: 'slow')
# Each failed allocation reopens the device's queues. With Meson's MALLOC_PERTURB_, glibc would fill
# PoCL's 48 MB of staging buffers every time.
test(
  'out_of_memory_device',
  out_of_memory,
  args: '--filter=device/*',
  env: {'MALLOC_PERTURB_': '0'},
  timeout: 600,
  suite: 'slow',
)

races = executable(
  'test_races',
  'test_races.c',
  include_directories: private_includes,
  link_with: workloads,
  dependencies: [accel_static_dep, criterion],
  build_by_default: false,
)
test('races', races, timeout: 900, suite: 'slow')
