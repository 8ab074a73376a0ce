/* The SIMD kernels of one instruction set. Host code uses them whichever backend the job has. Each
 * table's type is defined in the lowest layer that calls it, and cpu/kernels/ fills them all.
 * Float64 and integer kernels give the same bits on every instruction set, unless they say
 * otherwise. Float32 kernels may differ, so they are used only as filters. */
#ifndef ACCEL_CORE_KERNELS_H
#define ACCEL_CORE_KERNELS_H

#include "libaccel/core/job.h"

typedef struct host_kernels {
    const char *isa;
    const struct table_kernels *table_f32, *table_f64; /* core/table.h */
    const struct layout_kernels *layout;               /* core/panel.h */
    const struct panel_kernels *panels;                /* spatial/panel_kernels.h */
    const struct point_panel_kernels *points;          /* spatial/point_kernels.h */
    const struct code_kernels *codes;                  /* spatial/code_kernels.h */
    const struct typed_kernels *f32, *f64;             /* spatial/typed_kernels.h */
    const struct exact_trees_kernels *trees;           /* ops/exact_trees_kernels.h */
    const struct hist_gbdt_kernels *boost;             /* ops/hist_gbdt_kernels.h */
    const struct tree_predict_kernels *forest;         /* ops/tree_predict_kernels.h */
    const struct nearest_kernels *nearest;             /* cpu/nearest.h */
} host_kernels;

#endif
