# Fake GPU drivers. None is ever installed. The Python tests load them from the build folder.
library_options = {'gnu_symbol_visibility': 'hidden', 'name_prefix': ''}
opencl_shim = disabler()
level_zero_driver = disabler()

shared_library('device_files', 'device_files.c', dependencies: dependency('dl'), kwargs: library_options)

opencl_headers = dependency('OpenCL', required: have_opencl ? get_option('opencl') : false)
if not have_opencl or not opencl_headers.found()
  subdir_done()
endif

opencl_shim = shared_library(
  'opencl_shim',
  'harness.c',
  'opencl_shim.c',
  dependencies: [opencl_headers, dependency('dl'), dependency('threads')],
  # It names none of the loader's functions, yet must pass them on.
  link_args: ['-Wl,--no-as-needed', '-lOpenCL'],
  kwargs: library_options,
)

if have_level_zero
  shared_library(
    'new_level_zero_loader',
    'harness.c',
    'new_level_zero_loader.c',
    dependencies: [dependency('dl'), dependency('threads')],
    link_args: ['-Wl,--no-as-needed', '-lze_loader'],
    kwargs: library_options,
  )
  level_zero_driver = shared_library(
    'level_zero_driver',
    'harness.c',
    'level_zero/devices.c',
    'level_zero/empty_tables.c',
    'level_zero/engine.c',
    'level_zero/lists.c',
    'level_zero/memory.c',
    'level_zero/modules.c',
    'level_zero/objects.c',
    'level_zero/queues.c',
    'level_zero/spirv.c',
    c_args: '-DTRANSLATOR="@0@"'.format(spirv_translator.full_path()),
    dependencies: [opencl_headers, dependency('threads')],
    kwargs: library_options,
  )
endif
