#include "libaccel/opencl/ops/tree_rows.h"

#include "libaccel/core/table.h"

enum {
    TASK_VALUES = 1 << 16
};

/* A batch is a sequence of *lines*, which are its rows or its columns, or one line if it is
 * contiguous. Positions count values through all the lines. */
typedef struct {
    const traversal_request *request;
    const char *data; /* the batch's first value */
    int64_t line_length, line_stride, value_stride;
    bool finds_codes;
    int64_t first; /* the position of the value that goes to the start of `staged` */
    char *staged;
} row_copy;

static inline void convert_values(const void *from, accel_type from_type, int64_t stride, void *to,
                                  accel_type to_type, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        store_value(to, to_type, i, load_value(from, from_type, i * stride));
}

static void copy_values(const void *from, accel_type from_type, int64_t stride, void *to,
                        accel_type to_type, int64_t count)
{
    if (stride != 1)
        convert_values(from, from_type, stride, to, to_type, count);
    else if (from_type == to_type)
        copy_to_staging(to, from, count * (int64_t)type_bytes(to_type));
    else /* with constant types and stride, the loop is vectorised */
        convert_values(from, ACCEL_FLOAT64, 1, to, ACCEL_FLOAT32, count);
}

/* Returns a category's code, or NaN if it has none. A number, or a refused category, is left as it
 * is. */
static double code_of(const traversal_request *r, int64_t feature, double value)
{
    const accel_category_list list = category_list_of(r->ensemble, feature);
    if (list.count < 0 || (isinf(value) && r->refusals & REFUSE_INFINITE_CATEGORIES))
        return value;
    const int64_t code = category_code(list, value);
    return code == MISSING_CODE ? NAN : (double)code;
}

static void copy_range(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const row_copy *c = work;
    const traversal_request *r = c->request;
    const accel_type from_type = r->X->type, to_type = tree_rows_type(r);
    int64_t line = (c->first + begin) / c->line_length,
            offset = (c->first + begin) % c->line_length;
    for (int64_t count; begin < end; begin += count, line++, offset = 0) {
        count = min(c->line_length - offset, end - begin);
        const char *from = c->data + (line * c->line_stride + offset * c->value_stride) *
                                         (int64_t)type_bytes(from_type);
        char *to = c->staged + begin * (int64_t)type_bytes(to_type);
        if (!c->finds_codes)
            copy_values(from, from_type, c->value_stride, to, to_type, count);
        for (int64_t i = 0; c->finds_codes && i < count; i++)
            store_value(to, to_type, i,
                        code_of(r, tree_rows_are_column_major(r) ? line : offset + i,
                                load_value(from, from_type, i * c->value_stride)));
    }
}

accel_status tree_rows_send(job *j, const traversal_request *r, const tree_model *m, int64_t first,
                            int64_t count, device_buffer *to)
{
    const accel_matrix *X = r->X;
    const bool by_column = tree_rows_are_column_major(r);
    row_copy c = {r,
                  (const char *)X->data + first * X->row_stride * (int64_t)type_bytes(X->type),
                  .line_length = by_column ? count : X->columns,
                  .line_stride = by_column ? X->column_stride : X->row_stride,
                  .value_stride = by_column ? 1 : X->column_stride,
                  .finds_codes = m->host_finds_codes};
    const int64_t values = count * X->columns, value_bytes = (int64_t)type_bytes(tree_rows_type(r));
    if (c.value_stride == 1 && c.line_stride == c.line_length && !c.finds_codes)
        c.line_length = c.line_stride = values;
    for (int64_t part; c.first < values; c.first += part) {
        part = min(values - c.first, device_staging_bytes(j) / value_bytes);
        void *staged;
        TRY(device_stage(j, part * value_bytes, &staged));
        c.staged = staged;
        TRY(job_parallel(j, part, TASK_VALUES, copy_range, &c));
        TRY(device_send(j, to, c.first * value_bytes, part * value_bytes));
    }
    return ACCEL_OK;
}
