/* The dot products between two sets of panels, as one matrix product by CLBlast. Each panel has one
 * more column, which is left out. */
#ifndef ACCEL_OPENCL_OPS_PRODUCTS_H
#define ACCEL_OPENCL_OPS_PRODUCTS_H

#include "libaccel/opencl/runtime/runtime.h"

typedef struct products {
    matrix_product matrices;
    int64_t columns;
    int64_t max_right; /* panels */
} products;

/* Loads CLBlast, and allocates buffers for `lefts` panels against as many of `rights` panels as the
 * limits allow. */
accel_status products_open(products *p, job *j, int64_t columns, int64_t lefts, int64_t rights);

/* Each takes a run of panels from a buffer. */
accel_status products_set_left(products *p, job *j, device_buffer *panels, int64_t count);
accel_status products_compute(products *p, job *j, device_buffer *right, int64_t first,
                              int64_t count);

#endif
