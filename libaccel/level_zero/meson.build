# The loader is opened at run time, so only its headers are used.
level_zero_option = get_option('level_zero')
have_level_zero = level_zero_option.allowed() and cc.has_header_symbol(
  'level_zero/ze_api.h',
  'zeDevicePciGetPropertiesExt',
  required: level_zero_option,
)

# Clang and the translator must be of one release, so a pair counts only if it builds the kernels.
prebuilt_spirv = get_option('spirv')
compile_spirv = []
failure = 'no pair was found'
releases = ['-15', '-16', '-17', '-18', '-19', '-20', '-21', '-14', '']
foreach suffix : have_level_zero and prebuilt_spirv == '' ? releases : []
  spirv_translator = find_program('llvm-spirv' + suffix, required: false, native: true)
  if not spirv_translator.found()
    continue
  endif
  clang = find_program('clang' + suffix, required: false, native: true)
  if not clang.found()
    continue
  endif
  command = [python3, files('spirv.py'), clang.full_path(), spirv_translator.full_path()]
  attempt = run_command(command, '/dev/null', kernel_sources, check: false)
  if attempt.returncode() == 0
    compile_spirv = command
    break
  endif
  failure = attempt.stderr()
endforeach

have_level_zero = have_level_zero and level_zero_option.require(
  compile_spirv.length() > 0 or prebuilt_spirv != '',
  error_message: 'clang and llvm-spirv must compile the kernels: ' + failure,
).allowed()
library_sources += files('absent.c')
if not have_level_zero
  subdir_done()
endif

if prebuilt_spirv != ''
  if get_option('tests').enabled()
    error('The tests compile kernels of their own, so they cannot be built with -Dspirv.')
  endif
  device_spirv = files(prebuilt_spirv)
else
  modules = []
  foreach kind : ['emulated', 'native']
    modules += custom_target(
      kind + '_float64_spirv',
      input: kernel_sources,
      output: kind + '_float64.spv',
      command: [compile_spirv, '@OUTPUT@', kind == 'native' ? '--float64' : [], '@INPUT@'],
    )
  endforeach
  device_spirv = custom_target(
    'device_spirv',
    input: modules,
    output: 'kernels.spv',
    command: ['cat', '@INPUT@'],
    capture: true,
  )
endif
library_sources += custom_target(
  'embedded_spirv',
  input: device_spirv,
  output: 'device_spirv.c',
  command: [embed, '@OUTPUT@', 'unsigned char', 'device_spirv', '@INPUT@'],
)
library_sources += files('api.c', 'devices.c', 'module.c', 'session.c')
