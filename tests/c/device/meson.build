# These run on the drivers of tests/fake_drivers.
if is_disabler(level_zero_driver)
  subdir_done()
endif

probe = custom_target(
  'probe',
  input: 'probe.cl',
  output: 'probe.spv',
  command: [compile_spirv, '@OUTPUT@', '@INPUT@'],
)
paths = [
  '-DLEVEL_ZERO_DRIVER="@0@"'.format(level_zero_driver.full_path()),
  '-DOPENCL_SHIM="@0@"'.format(opencl_shim.full_path()),
  '-DPROBE="@0@"'.format(probe.full_path()),
]

libraries = [dependency('dl'), dependency('threads'), cc.find_library('m')]
loader = cc.find_library('ze_loader')

fake_driver = static_library(
  'fake_driver',
  'fake_driver.c',
  c_args: paths,
  include_directories: public_includes,
  dependencies: criterion,
  build_by_default: false,
)

foreach name : ['faults', 'program_cache', 'session_cache', 'strictness']
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    c_args: paths,
    link_with: [fake_driver, test_support],
    dependencies: [accel_shared_dep, criterion, libraries, name == 'strictness' ? loader : []],
    build_by_default: false,
  )
  test(name, program, depends: [level_zero_driver, opencl_shim, probe], timeout: 180)
endforeach

# These make calls of their own, so they link the library's hidden functions.
foreach name : ['automatic', 'commands']
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: private_includes,
    link_with: [fake_driver, test_support],
    link_args: name == 'automatic' ? '-Wl,--wrap=has_gpu_device_file' : [],
    dependencies: [accel_static_dep, criterion, libraries],
    build_by_default: false,
  )
  test(name, program, depends: [level_zero_driver, opencl_shim], timeout: 180)
endforeach
