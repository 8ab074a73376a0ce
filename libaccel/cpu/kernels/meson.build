if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mbmi']
  instruction_sets = {
    'baseline': [],
    'avx2': avx2_flags,
    'avx512': avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl'],
  }
  dot_product_flags = {'avx2': ['-mavxvnni'], 'avx512': ['-mavx512vnni']}
else
  dot_product_flags = {'neon': ['-march=armv8.2-a+dotprod']}
  instruction_sets = {'baseline': ['-DACCEL_PLAIN=4']}
  if have_neon
    instruction_sets += {'neon': []}
  endif
endif

typed_sources = files(
  'typed_distances.c',
  'typed_rows.c',
  'typed_sparse.c',
  'typed_table.c',
  'typed_transform.c',
)
# The kernels are compiled once for each instruction set, and the typed ones for each type too.
kernel_parts = {
  'common': [
    [],
    files(
      'assign.c',
      'assign_bounds.c',
      'boost_losses.c',
      'boost_rows.c',
      'boost_scan.c',
      'codes.c',
      'forest.c',
      'overlaps.c',
      'pairs.c',
      'panels.c',
      'points.c',
      'prefilter.c',
      'products.c',
      'quantized.c',
      'radius.c',
      'split_histogram.c',
      'splits.c',
      'table.c',
    ),
  ],
  'f32': [['-DACCEL_REAL=float'], typed_sources],
  'f64': [['-DACCEL_REAL=double'], typed_sources],
}
# The 8-bit filter is compiled again for the extension that gives a set its dot products.
dot_product_sources = files('codes.c')
kernel_objects = []
foreach isa, isa_flags : instruction_sets
  parts = kernel_parts
  if isa in dot_product_flags
    parts += {'dot': [['-DDOT_PRODUCTS'] + dot_product_flags[isa], dot_product_sources]}
  endif
  foreach part_name, part : parts
    kernel_objects += static_library(
      'kernels_@0@_@1@'.format(isa, part_name),
      part[1],
      c_args: ['-DACCEL_ISA=' + isa, isa_flags, part[0]],
      include_directories: private_includes,
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endforeach
endforeach
