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

static double merged_overlap(filter_norm norm, const sparse_row *a, const sparse_row *b)
{
    double sum = 0;
    for (int32_t i = 0, k = 0; i < a->count && k < b->count;) {
        const int32_t own = a->indices[i], other = b->indices[k];
        sum += value_if(own == other,
                        overlap_term(norm, value_at(a, i) * a->unit, value_at(b, k) * b->unit));
        i += own <= other;
        k += other <= own;
    }
    return sum;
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

static bool needs_overlap(const metric *m, const sparse_row *a, const sparse_row *b)
{
    enum {
        SHORT_PAIR = 32
    };
    return m->kind == ACCEL_COSINE || (int64_t)a->count + b->count > SHORT_PAIR;
}

static double reduced_given_overlap(const metric *m, const sparse_row *a, const sparse_row *b,
                                    double overlap)
{
    if (m->kind == ACCEL_COSINE)
        return cosine_distance(overlap, a->squares * b->squares);
    const double sizes = a->size + b->size, reduced = sizes - 2 * overlap;
    if (needs_overlap(m, a, b) && 16 * reduced > sizes)
        return reduced;
    return m->norm == NORM_L2 ? sum_differences(NORM_L2, a, b) : sum_differences(NORM_L1, a, b);
}

double sparse_reduced(const metric *m, const sparse_row *a, const sparse_row *b)
{
    const double overlap = !needs_overlap(m, a, b) ? 0
                           : m->norm == NORM_L2    ? merged_overlap(NORM_L2, a, b)
                                                   : merged_overlap(NORM_L1, a, b);
    return reduced_given_overlap(m, a, b, overlap);
}

void sparse_row_scatter(const sparse_row *row, double *dense, bool zeros)
{
    for (int32_t e = 0; e < row->count; e++)
        dense[row->indices[e]] = zeros ? 0 : value_at(row, e) * row->unit;
}

/* Each sum has merged_overlap()'s terms in the same order, and zeros. The sums advance together, so
 * that their additions overlap. `norm` and `type` are compile-time constants. */
static inline __attribute__((always_inline)) void
gathered_overlaps(filter_norm norm, accel_type type, const double *dense,
                  const sparse_row *const rows[SPARSE_BATCH], double *overlaps)
{
    double sums[SPARSE_BATCH] = {0};
    int32_t shortest = INT32_MAX;
    for (int i = 0; i < SPARSE_BATCH; i++)
        shortest = (int32_t)min(shortest, rows[i]->count);
    for (int32_t e = 0; e < shortest; e++) {
#pragma GCC unroll 4
        for (int i = 0; i < SPARSE_BATCH; i++)
            sums[i] += overlap_term(norm, dense[rows[i]->indices[e]],
                                    load_value(rows[i]->values, type, e) * rows[i]->unit);
    }
#pragma GCC unroll 4
    for (int i = 0; i < SPARSE_BATCH; i++) {
        for (int32_t e = shortest; e < rows[i]->count; e++)
            sums[i] += overlap_term(norm, dense[rows[i]->indices[e]],
                                    load_value(rows[i]->values, type, e) * rows[i]->unit);
        overlaps[i] = sums[i];
    }
}

void sparse_reduced_batch(const metric *m, const sparse_row *a, const double *dense,
                          const sparse_row *const others[SPARSE_BATCH], double *reduced)
{
    const accel_type type = others[0]->type;
    if (m->norm == NORM_L1)
        gathered_overlaps(NORM_L1, type, dense, others, reduced);
    else if (type == ACCEL_FLOAT32)
        gathered_overlaps(NORM_L2, ACCEL_FLOAT32, dense, others, reduced);
    else
        gathered_overlaps(NORM_L2, ACCEL_FLOAT64, dense, others, reduced);
    for (int i = 0; i < SPARSE_BATCH; i++)
        reduced[i] = reduced_given_overlap(m, a, others[i], reduced[i]);
}
