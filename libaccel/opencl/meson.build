subdir('runtime')
subdir('api')
subdir('ops')
subdir('kernels')

embed = [python3, files('embed.py')]
library_sources += custom_target(
  'device_program',
  input: kernel_sources,
  output: 'device_program.c',
  command: [embed, '@OUTPUT@', 'char', 'device_program', '@INPUT@'],
)
