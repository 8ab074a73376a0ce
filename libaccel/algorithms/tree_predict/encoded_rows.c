#include "libaccel/algorithms/tree_predict/encoded_rows.h"

#include <inttypes.h>

enum {
    SCAN_CHUNK_VALUES = 1 << 17,
    /* Hardware prefetching stops at page boundaries, so each block prefetches a later one. */
    BLOCK_BYTES = 512,
    AHEAD_BYTES = 2048
};

typedef struct {
    accel_matrix X;
    _Atomic bool missing, infinite;
} nonfinite_scan;

static inline void scan_values(nonfinite_scan *s, accel_type type, int64_t first, int64_t count,
                               int64_t stride)
{
    const void *data = s->X.data;
    int32_t missing = 0, infinite = 0;
    const int64_t bytes = (int64_t)type_bytes(type), block = BLOCK_BYTES / bytes;
    for (int64_t begin = 0; begin < count; begin += block) {
        if (stride == 1 && (count - begin) * bytes > AHEAD_BYTES + BLOCK_BYTES)
            prefetch_bytes((const char *)data + (first + begin) * bytes + AHEAD_BYTES, BLOCK_BYTES);
        for (int64_t i = begin; i < min(begin + block, count); i++) {
            const int32_t bits = float_bits((float)load_value(data, type, first + i * stride));
            missing |= -(int32_t)bits_are_nan(bits);
            infinite |= -((bits & INT32_MAX) == INFINITY_BITS);
        }
    }
    if (missing && !s->missing)
        s->missing = true;
    if (infinite)
        s->infinite = true;
}

static void scan_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    nonfinite_scan *s = work;
    const accel_matrix X = s->X;
    const int64_t rows_per_call =
        X.column_stride == 1 && X.row_stride == X.columns ? end - begin : 1;
    for (int64_t row = begin; row < end; row += rows_per_call) {
        const int64_t first = row * X.row_stride, count = rows_per_call * X.columns;
        /* With a constant type and stride, the loop is vectorised. */
        if (X.column_stride != 1)
            scan_values(s, X.type, first, count, X.column_stride);
        else if (X.type == ACCEL_FLOAT32)
            scan_values(s, ACCEL_FLOAT32, first, count, 1);
        else
            scan_values(s, ACCEL_FLOAT64, first, count, 1);
    }
}

/* Reports the first infinite value. The scan may also have flagged a category that overflows
 * float32; that is allowed, since categories are not rounded. */
static accel_status reject_infinity(job *j, const accel_ensemble *e, const accel_matrix *X)
{
    for (int64_t row = 0; row < X->rows; row++)
        for (int64_t c = 0; c < X->columns; c++) {
            const double value =
                load_value(X->data, X->type, row * X->row_stride + c * X->column_stride);
            if (category_list_of(e, c).count < 0 ? isinf((float)value) : isinf(value))
                return job_reject(j,
                                  "X contains infinity, or a value too large for float32, in row "
                                  "%" PRId64 ", column %" PRId64,
                                  row, c);
        }
    return may_have_categories(e) ? ACCEL_OK : job_reject(j, "X changed during the call");
}

accel_status row_encoding_choose(job *j, const accel_ensemble *e, const accel_matrix *X,
                                 row_encoding *encoding)
{
    nonfinite_scan s = {.X = *X};
    /* Scan a column-major matrix as its transpose, in memory order. */
    if (X->row_stride == 1 && X->rows > 1)
        s.X = (accel_matrix){X->data, X->type, X->columns, X->rows, X->column_stride, 1};
    TRY(job_parallel(j, s.X.rows, divide_up(SCAN_CHUNK_VALUES, s.X.columns), scan_rows, &s));
    *encoding = (row_encoding){X->columns, s.missing};
    return s.infinite ? reject_infinity(j, e, X) : ACCEL_OK;
}

static inline void gather_panel(const accel_matrix *X, accel_type type, const int64_t *starts,
                                float *panel)
{
    const accel_matrix v = *X;
    for (int64_t c = 0; c < v.columns; c++)
        for (int lane = 0; lane < PANEL; lane++)
            panel[c * PANEL + lane] =
                (float)load_value(v.data, type, starts[lane] + c * v.column_stride);
}

/* Copies rows [first, last] to a float32 panel. */
static void round_panel(const job *j, const accel_matrix *X, int64_t first, int64_t last,
                        float *panel)
{
    int64_t starts[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        starts[lane] = min(first + lane, last) * X->row_stride;
    if (X->type == ACCEL_FLOAT64) {
        gather_panel(X, ACCEL_FLOAT64, starts, panel);
    } else if (X->column_stride != 1) {
        gather_panel(X, ACCEL_FLOAT32, starts, panel);
    } else {
        const float *rows[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            rows[lane] = (const float *)X->data + starts[lane];
        j->kernels->layout->transpose(rows, X->columns, panel);
    }
}

/* Overwrites the columns of categorical features with their codes plus one. */
static void encode_categories(const accel_ensemble *e, const accel_matrix *X, int64_t first,
                              int64_t last, encoded_value *encoded)
{
    const accel_matrix v = *X;
    for (int64_t c = 0; c < v.columns; c++) {
        const accel_category_list list = category_list_of(e, c);
        for (int lane = 0; list.count >= 0 && lane < PANEL; lane++) {
            const int64_t at = min(first + lane, last) * v.row_stride + c * v.column_stride;
            encoded[c * PANEL + lane] =
                (encoded_value)(category_code(list, load_value(v.data, v.type, at)) + 1);
        }
    }
}

void encode_rows(const job *j, const accel_ensemble *e, const accel_matrix *X,
                 row_encoding encoding, int64_t begin, int64_t end, encoded_value *panels)
{
    const int64_t count = encoding.features * PANEL;
    for (int64_t first = begin; first < end;
         first += PANEL, panels += encoded_panel_size(encoding)) {
        memset(panels, 0, PANEL * sizeof *panels);
        encoded_value *encoded = panels + PANEL;
        round_panel(j, X, first, end - 1, (float *)encoded);
        for (int64_t i = 0; i < count; i++) {
            int32_t bits;
            memcpy(&bits, encoded + i, sizeof bits);
            const encoded_value value = sortable_from_bits(bits),
                                missing = -(encoded_value)bits_are_nan(bits);
            encoded[i] = encoding.missing ? value | missing : value;
            if (encoding.missing)
                encoded[count + i] = value & ~missing;
        }
        if (may_have_categories(e))
            encode_categories(e, X, first, end - 1, encoded);
    }
}

void encode_sparse_rows(const table *X, int64_t begin, int64_t end, encoded_value *panels)
{
    const table csr = *X;
    const int64_t size = encoded_panel_size((row_encoding){.features = csr.columns});
    for (int64_t first = begin; first < end; first += PANEL, panels += size) {
        memset(panels, 0, PANEL * sizeof *panels);
        for (int64_t i = PANEL; i < size; i++)
            panels[i] = SORTABLE_ZERO;
        for (int64_t row = first; row < min(first + PANEL, end); row++)
            for (int64_t e = csr.row_starts[row]; e < csr.row_starts[row + 1]; e++)
                panels[(1 + (int64_t)csr.indices[e]) * PANEL + row - first] =
                    sortable_from_bits(float_bits((float)load_value(csr.data, csr.type, e)));
    }
}
