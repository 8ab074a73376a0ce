/* Lower bounds on the squared distances between two sets of panels, as one matrix product. Each row
 * gains two columns, so that the product is |y|^2 - 2 y.c + |c|^2 with both squares deflated. */
#ifndef ACCEL_OPENCL_OPS_PRODUCTS_H
#define ACCEL_OPENCL_OPS_PRODUCTS_H

#include "libaccel/opencl/runtime/runtime.h"

typedef struct products {
    matrix_product matrices; /* `out` is null if the tile kernel is used instead */
    int64_t columns;
    int64_t max_right; /* panels */
} products;

/* Chooses between CLBlast and the tile kernel, for `batches` times `lefts` panels against `rights`,
 * and logs the choice. For CLBlast it allocates buffers for one batch, and for as many of the
 * rights as the limits allow. */
accel_status products_open(products *p, job *j, int64_t columns, int64_t lefts, int64_t rights,
                           int64_t batches);

/* Each takes a run of panels, of `p->columns` columns and no more, from a buffer. */
accel_status products_set_left(products *p, job *j, device_buffer *panels, int64_t count);
accel_status products_compute(products *p, job *j, device_buffer *right, int64_t first,
                              int64_t count);

#endif
