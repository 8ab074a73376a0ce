#include "libaccel/spatial/sparse_metric.h"

accel_status sparse_metric_check(job *j, const metric *m, const table *X)
{
    if (!metric_takes_sparse_rows(m))
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "sparse rows need the Euclidean, Manhattan or cosine metric");
    if (m->kind != ACCEL_COSINE && X->range.largest > 1e140)
        return job_fail(j, ACCEL_UNSUPPORTED, "a sparse row has a value over 1e140 in size");
    return ACCEL_OK;
}

static double value_at(const sparse_row *row, int32_t entry)
{
    return load_value(row->values, row->type, entry);
}

sparse_row sparse_row_read(const metric *m, const table *X, int64_t row)
{
    const int64_t first = X->row_starts[row], count = X->row_starts[row + 1] - first;
    sparse_row r = {.type = X->type, .count = (int32_t)count, .unit = 1};
    if (count) {
        r.values = X->data + first * (int64_t)type_bytes(X->type);
        r.indices = X->indices + first;
    }
    if (m->kind == ACCEL_COSINE) {
        double largest = 0;
        for (int32_t e = 0; e < r.count; e++)
            largest = fabs(value_at(&r, e)) > largest ? fabs(value_at(&r, e)) : largest;
        r.unit = unit_for(largest);
    }
    double sum = 0;
    for (int32_t e = 0; e < r.count; e++) {
        const double value = value_at(&r, e) * r.unit;
        sum += m->norm == NORM_L2 ? value * value : fabs(value);
    }
    r.size = m->kind == ACCEL_COSINE ? 0.5 : sum;
    r.squares = m->kind == ACCEL_COSINE ? sum : 0;
    return r;
}

/* Returns `value` if `keep`, and otherwise zero. The merges below use it in place of branches,
 * which would be mispredicted. */
static inline double value_if(bool keep, double value)
{
    return value * keep;
}

static double cosine(const sparse_row *a, const sparse_row *b)
{
    double product = 0;
    for (int32_t i = 0, k = 0; i < a->count && k < b->count;) {
        const int32_t own = a->indices[i], other = b->indices[k];
        product += value_if(own == other, (value_at(a, i) * a->unit) * (value_at(b, k) * b->unit));
        i += own <= other;
        k += other <= own;
    }
    return cosine_distance(product, a->squares * b->squares);
}

static inline double add_difference(filter_norm norm, double sum, double difference)
{
    return sum + (norm == NORM_L2 ? difference * difference : fabs(difference));
}

/* `norm` is a compile-time constant. */
static inline __attribute__((always_inline)) double
sum_differences(filter_norm norm, const sparse_row *a, const sparse_row *b)
{
    double sum = 0;
    bool overlap = false;
    int32_t i = 0, k = 0;
    while (i < a->count && k < b->count) {
        const int32_t own = a->indices[i], other = b->indices[k];
        const double x = value_if(own <= other, value_at(a, i)),
                     y = value_if(other <= own, value_at(b, k));
        sum = add_difference(norm, sum, x - y);
        overlap |= (x != 0) & (y != 0);
        i += own <= other;
        k += other <= own;
    }
    if (!overlap)
        return a->size + b->size;
    for (; i < a->count; i++)
        sum = add_difference(norm, sum, value_at(a, i));
    for (; k < b->count; k++)
        sum = add_difference(norm, sum, value_at(b, k));
    return sum;
}

double sparse_reduced(const metric *m, const sparse_row *a, const sparse_row *b)
{
    return m->kind == ACCEL_COSINE ? cosine(a, b)
           : m->norm == NORM_L2    ? sum_differences(NORM_L2, a, b)
                                   : sum_differences(NORM_L1, a, b);
}
