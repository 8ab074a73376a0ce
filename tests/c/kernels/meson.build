# Two more variants of the kernels, which only this test has. `plain` uses no intrinsic. `lowered`
# has AVX-512's 16 lanes on any processor, and with SIMDe also its branches of the vector layer.
test_variants = {
  'plain': ['-DACCEL_PLAIN=4'],
  # Optimising such wide vectors takes far longer than running them.
  'lowered': ['-include', meson.current_source_dir() / 'lowered.h', '-Og', '-Wno-psabi'],
}

variant_libraries = []
foreach isa, isa_flags : test_variants
  foreach part_name, part : kernel_parts
    variant_libraries += static_library(
      'kernels_@0@_@1@'.format(isa, part_name),
      part[1],
      c_args: ['-DACCEL_ISA=' + isa, isa_flags, part[0]],
      include_directories: private_includes,
      build_by_default: false,
    )
  endforeach
endforeach
variant_libraries += static_library(
  'kernels_lowered_dot',
  dot_product_sources,
  c_args: ['-DACCEL_ISA=lowered', '-DDOT_PRODUCTS', test_variants['lowered']],
  include_directories: private_includes,
  build_by_default: false,
)
foreach isa, isa_flags : instruction_sets + {'plain': test_variants['plain']}
  variant_libraries += static_library(
    'peaks_' + isa,
    'peaks.c',
    c_args: ['-DACCEL_ISA=' + isa, isa_flags],
    include_directories: private_includes,
    build_by_default: false,
  )
endforeach

test_kernels = executable(
  'test_kernels',
  'boost.c',
  'codes.c',
  'core.c',
  'forest.c',
  'main.c',
  'nearest.c',
  'panels.c',
  'points.c',
  'trees.c',
  'check.c',
  'typed.c',
  link_with: variant_libraries,
  include_directories: private_includes,
  dependencies: accel_static_dep,
  build_by_default: false,
)
test('kernels', test_kernels, timeout: 180, suite: slow_when_instrumented)
