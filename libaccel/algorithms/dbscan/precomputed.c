/* DBSCAN on precomputed distances, dense or as a graph. They need not be symmetric, so clusters are
 * not connected components. Each is what a search reaches from the first core row that has no
 * cluster. */
#include "libaccel/algorithms/dbscan/by_rows.h"

#include <inttypes.h>
#include <string.h>

enum {
    POLL_VALUES = 1 << 20
};

/* One row of X. */
typedef struct {
    const void *values;
    const int32_t *indices; /* null if X is dense */
    int64_t begin, end;
} distance_row;

static distance_row read_row(const table *X, int64_t row)
{
    return X->row_starts
               ? (distance_row){X->data, X->indices, X->row_starts[row], X->row_starts[row + 1]}
               : (distance_row){table_row(X, row), NULL, 0, X->columns};
}

static int32_t row_at(distance_row r, int64_t at)
{
    return r.indices ? r.indices[at] : (int32_t)at;
}

/* Counts the values within `eps`, and notes any negative one. `type` is a compile-time constant. */
static inline __attribute__((always_inline)) int64_t count_within(distance_row r, accel_type type,
                                                                  double eps, bool *negative)
{
    int64_t count = 0, negatives = 0;
    for (int64_t at = r.begin; at < r.end; at++) {
        count += load_value(r.values, type, at) <= eps;
        negatives += load_value(r.values, type, at) < 0;
    }
    *negative |= negatives > 0;
    return count;
}

/* Whether a graph's row has no entry for itself, and so is at distance 0 from itself. */
static bool lacks_itself(const table *X, distance_row r, int64_t row)
{
    int stored = !X->row_starts;
    for (int64_t at = r.begin; r.indices && at < r.end; at++)
        stored |= r.indices[at] == row;
    return !stored;
}

typedef struct {
    const row_clustering *clustering;
    double eps;
    _Atomic int64_t negative_row;
} counting;

static bool weighs_enough(const counting *n, distance_row r, int64_t row, bool adds_itself)
{
    const row_clustering *c = n->clustering;
    double total[MAX_SUM_BINS];
    memset(total, 0, (size_t)c->rule->bins.count * sizeof *total);
    if (adds_itself)
        core_rule_add(c->rule, total, row);
    for (int64_t at = r.begin; at < r.end; at++)
        if (load_value(r.values, c->X->type, at) <= n->eps)
            core_rule_add(c->rule, total, row_at(r, at));
    return core_rule_holds(c->rule, total);
}

static void find_core_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    counting *n = work;
    const row_clustering *c = n->clustering;
    for (int64_t row = begin; row < end; row++) {
        const distance_row r = read_row(c->X, row);
        const bool adds_itself = lacks_itself(c->X, r, row);
        bool negative = false;
        const int64_t count = c->X->type == ACCEL_FLOAT32
                                  ? count_within(r, ACCEL_FLOAT32, n->eps, &negative)
                                  : count_within(r, ACCEL_FLOAT64, n->eps, &negative);
        if (negative)
            n->negative_row = row;
        c->is_core[row] = c->rule->weights ? weighs_enough(n, r, row, adds_itself)
                                           : count + adds_itself >= c->rule->min_samples;
        c->labels[row] = NOISE;
    }
}

/* Gives the cluster of the core row on `stack` to every row without one that it reaches. */
static accel_status expand_cluster(const row_clustering *c, double eps, int32_t *stack,
                                   int64_t *unpolled)
{
    const int32_t cluster = c->labels[stack[0]];
    const accel_type type = c->X->type;
    int32_t *labels = c->labels;
    for (int64_t size = 1; size > 0;) {
        const distance_row r = read_row(c->X, stack[--size]);
        for (int64_t at = r.begin; at < r.end; at++) {
            const int32_t row = row_at(r, at);
            if ((load_value(r.values, type, at) <= eps) & (labels[row] == NOISE)) {
                labels[row] = cluster;
                stack[size] = row;
                size += c->is_core[row];
            }
        }
        *unpolled += r.end - r.begin;
        if (*unpolled > POLL_VALUES) {
            *unpolled = 0;
            TRY(job_check_cancel(c->job));
        }
    }
    return ACCEL_OK;
}

accel_status cluster_precomputed(const row_clustering *c, arena *memory)
{
    const table *X = c->X;
    int32_t *stack = arena_alloc(memory, X->rows, sizeof *stack);
    TRY(job_check_memory(c->job, memory));
    counting n = {c, c->options->eps, -1};
    TRY(job_parallel(c->job, X->rows, step_for_cost(table_row_cost(X)), find_core_rows, &n));
    if (n.negative_row >= 0)
        return job_reject(c->job, "the precomputed distances have a negative value in row %" PRId64,
                          (int64_t)n.negative_row);
    int64_t unpolled = 0;
    for (int32_t row = 0, clusters = 0; row < X->rows; row++)
        if (c->is_core[row] && c->labels[row] == NOISE) {
            c->labels[row] = clusters++;
            stack[0] = row;
            TRY(expand_cluster(c, n.eps, stack, &unpolled));
        }
    return ACCEL_OK;
}
