#include "libaccel/cpu/kernels/routines.h"

#define QUOTE_TOKEN(token) #token
#define QUOTE(macro) QUOTE_TOKEN(macro)

static const nearest_kernels nearest = {FLOATS, PER_ISA(assign), PER_ISA(screen)};

const host_kernels PER_ISA(kernels) = {
    .isa = QUOTE(ACCEL_ISA),
    .forest = &PER_ISA(forest),
    .f32 = &PER_ISA(typed_float),
    .f64 = &PER_ISA(typed_double),
    .trees = &PER_ISA(trees),
    .transpose = PER_ISA(transpose),
    .multiply = PER_ISA(multiply),
    .bound_panel = PER_ISA(bound_panel),
    .reach_box = PER_ISA(reach_box),
    .radius_tile = PER_ISA(radius_tile),
    .rank_panel = PER_ISA(rank_panel),
    .square_panel = PER_ISA(square_panel),
    .product_tile = PER_ISA(product_tile),
    .nearest = &nearest,
};
