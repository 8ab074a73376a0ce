/* Sending rows to a device for prediction. The host only copies them; the device encodes them. */
#ifndef ACCEL_OPENCL_OPS_TREE_ROWS_H
#define ACCEL_OPENCL_OPS_TREE_ROWS_H

#include "libaccel/opencl/ops/tree_model.h"
#include "libaccel/ops/tree_traversal.h"

/* The type in which rows are sent. Float64 rows are rounded if the trees would only round them. */
static inline accel_type tree_rows_type(const traversal_request *r)
{
    return r->ensemble->unrounded || may_have_categories(r->ensemble) ? r->X->type : ACCEL_FLOAT32;
}

/* Whether a batch is sent column by column, because X is stored that way. */
static inline bool tree_rows_are_column_major(const traversal_request *r)
{
    return r->X->row_stride == 1 && r->X->column_stride != 1;
}

/* Enqueues the copy of `count` rows to the start of a buffer, with no gaps. */
accel_status tree_rows_send(job *j, const traversal_request *r, const tree_model *m, int64_t first,
                            int64_t count, device_buffer *to);

#endif
