project(
  'accel',
  'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')

# The float64 definitions must round alike on every processor, so nothing is fused unasked.
add_project_arguments(
  '-D_GNU_SOURCE',
  '-ffp-contract=off',
  '-fno-math-errno',
  cc.get_supported_arguments('-Wshadow', '-Wvla', '-Wstrict-prototypes'),
  language: 'c',
)

python3 = find_program('python3')
# Both are opened at run time, and libaccel declares what it uses of them.
have_opencl = get_option('opencl').allowed()
have_clblast = have_opencl and get_option('clblast').allowed()
hwloc = dependency('hwloc', version: '>=2.0', required: get_option('hwloc'))
tbbmalloc = cc.find_library(
  'tbbmalloc',
  has_headers: 'tbb/scalable_allocator.h',
  required: get_option('tbbmalloc'),
)
system_dependencies = [
  dependency('threads'),
  dependency('dl'),
  cc.find_library('m'),
  hwloc,
  tbbmalloc,
]

build_config = configuration_data()
build_config.set_quoted('ACCEL_VERSION', meson.project_version())
build_config.set10('ACCEL_HAVE_OPENCL', have_opencl)
build_config.set10('ACCEL_HAVE_CLBLAST', have_clblast)
build_config.set10('ACCEL_HAVE_HWLOC', hwloc.found())
build_config.set10('ACCEL_HAVE_TBBMALLOC', tbbmalloc.found())
build_config.set10('ACCEL_HAVE_X86', host_machine.cpu_family() == 'x86_64')
have_neon = host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
build_config.set10('ACCEL_HAVE_NEON', have_neon)

public_includes = include_directories('libaccel/include')
private_includes = [public_includes, include_directories('.')]

subdir('libaccel')
build_config.set10('ACCEL_HAVE_LEVEL_ZERO', have_level_zero)
configure_file(output: 'build_config.h', configuration: build_config)

subdir('dispatch')

if get_option('python').allowed()
  subdir('python')
endif
if get_option('tests').allowed()
  subdir('tests/fake_drivers')
  subdir('tests/c')
  subdir('tests/fuzz')
endif
