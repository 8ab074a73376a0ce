#include "libaccel/algorithms/tree_predict/encoded_rows.h"

#include <inttypes.h>

enum {
    SURVEY_VALUES = 1 << 17,
    /* The processor's own prefetching stops at each page, so each block asks for a later one. */
    BLOCK_BYTES = 512,
    AHEAD_BYTES = 2048
};

typedef struct {
    accel_matrix X;
    _Atomic bool missing, infinite;
} survey;

static inline void survey_run(survey *s, accel_type type, int64_t first, int64_t count,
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

static void survey_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    survey *s = work;
    const accel_matrix X = s->X;
    const int64_t together = X.column_stride == 1 && X.row_stride == X.columns ? end - begin : 1;
    for (int64_t row = begin; row < end; row += together) {
        const int64_t first = row * X.row_stride, count = together * X.columns;
        /* With a constant type and stride, the loop is vectorised. */
        if (X.column_stride != 1)
            survey_run(s, X.type, first, count, X.column_stride);
        else if (X.type == ACCEL_FLOAT32)
            survey_run(s, ACCEL_FLOAT32, first, count, 1);
        else
            survey_run(s, ACCEL_FLOAT64, first, count, 1);
    }
}

/* Categories are not rounded, so they may be too large for float32. */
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

accel_status keys_survey(job *j, const accel_ensemble *e, const accel_matrix *X, key_layout *layout)
{
    survey s = {.X = *X};
    if (X->row_stride == 1 && X->rows > 1)
        s.X = (accel_matrix){X->data, X->type, X->columns, X->rows, X->column_stride, 1};
    TRY(job_parallel(j, s.X.rows, divide_up(SURVEY_VALUES, s.X.columns), survey_rows, &s));
    *layout = (key_layout){X->columns, s.missing};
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

static void encode_panel(const accel_ensemble *e, const accel_matrix *X, int64_t first,
                         int64_t last, row_key *keys)
{
    const accel_matrix v = *X;
    for (int64_t c = 0; c < v.columns; c++) {
        const accel_category_list list = category_list_of(e, c);
        for (int lane = 0; list.count >= 0 && lane < PANEL; lane++) {
            const int64_t at = min(first + lane, last) * v.row_stride + c * v.column_stride;
            keys[c * PANEL + lane] =
                (row_key)(category_code(list, load_value(v.data, v.type, at)) + 1);
        }
    }
}

void keys_write(const job *j, const accel_ensemble *e, const accel_matrix *X, key_layout layout,
                int64_t begin, int64_t end, row_key *panels)
{
    const int64_t count = layout.features * PANEL;
    for (int64_t first = begin; first < end; first += PANEL, panels += keys_per_panel(layout)) {
        memset(panels, 0, PANEL * sizeof *panels);
        row_key *keys = panels + PANEL;
        round_panel(j, X, first, end - 1, (float *)keys);
        for (int64_t i = 0; i < count; i++) {
            int32_t bits;
            memcpy(&bits, keys + i, sizeof bits);
            const row_key key = sortable_from_bits(bits), missing = -(row_key)bits_are_nan(bits);
            keys[i] = layout.missing ? key | missing : key;
            if (layout.missing)
                keys[count + i] = key & ~missing;
        }
        if (may_have_categories(e))
            encode_panel(e, X, first, end - 1, keys);
    }
}
