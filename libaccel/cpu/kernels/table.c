/* Fills the kernel tables of core/kernels.h, for the instruction set being compiled. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/routines.h"

#define QUOTE_TOKEN(token) #token
#define QUOTE(macro) QUOTE_TOKEN(macro)

static const nearest_kernels nearest = {FLOATS, PER_ISA(assign), PER_ISA(prefilter),
                                        PER_ISA(quantize_block)};

static const hist_gbdt_kernels boost = {
    .bin_values = PER_ISA(bin_values),
    .differentiate = PER_ISA(differentiate),
    .measure_losses = PER_ISA(measure_losses),
    .update_range = PER_ISA(update_gradient_range),
    .sum_magnitudes = PER_ISA(sum_gradient_magnitudes),
    .partition = PER_ISA(partition_rows),
    .accumulate = PER_ISA(accumulate_packed_bins),
    .flush = PER_ISA(flush_packed_bins),
    .add = PER_ISA(add_histogram),
    .find_splits = PER_ISA(find_group_splits),
};

static const layout_kernels layout = {.transpose = PER_ISA(transpose)};

static const panel_kernels panels = {
    .multiply = PER_ISA(multiply),
    .bound_panel = PER_ISA(bound_panel),
    .reach_box = PER_ISA(reach_box),
    .radius_tile = PER_ISA(radius_tile),
    .rank_panel = PER_ISA(rank_panel),
    .square_panel = PER_ISA(square_panel),
    .product_tile = PER_ISA(product_tile),
    .sum_pairs = PER_ISA(sum_pairs),
    .sum_panel = PER_ISA(sum_panel),
    .list_at_most = PER_ISA(list_at_most),
    .scan_overlaps = PER_ISA(scan_overlaps),
};

const host_kernels PER_ISA(kernels) = {
    .isa = QUOTE(ACCEL_ISA),
    .table_f32 = &PER_ISA(table_float),
    .table_f64 = &PER_ISA(table_double),
    .layout = &layout,
    .panels = &panels,
    .points = &PER_ISA(points),
    .codes = &PER_ISA(codes),
    .forest = &PER_ISA(forest),
    .f32 = &PER_ISA(typed_float),
    .f64 = &PER_ISA(typed_double),
    .trees = &PER_ISA(trees),
    .boost = &boost,
    .nearest = &nearest,
};
