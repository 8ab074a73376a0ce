/* Numbers the clusters in the order of their lowest core rows, as scikit-learn does. */
#include "libaccel/algorithms/dbscan/passes.h"

typedef struct {
    const clustering *clustering;
    set_parent *parents;
    _Atomic uint32_t *lowest; /* for each root: the complement of its lowest row, so 0 at first */
    _Atomic panel_mask *first_rows; /* a bitmap of the rows that are some cluster's lowest */
    int32_t *first_rows_before;     /* for each word of the bitmap: the bits set before it */
} number_pass;

static void find_roots(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const number_pass *n = work;
    const clustering *c = n->clustering;
    for (int32_t position = (int32_t)begin; position < end; position++) {
        c->clusters[position] = NO_CLUSTER;
        if (!is_core_at(c, position))
            continue;
        const int32_t root = c->clusters[position] = set_find(n->parents, position);
        const uint32_t own = ~(uint32_t)c->tree->order[position];
        for (uint32_t seen = n->lowest[root]; seen < own;)
            if (atomic_compare_exchange_weak(&n->lowest[root], &seen, own))
                break;
    }
}

static void mark_first_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const number_pass *n = work;
    for (int64_t position = begin; position < end; position++)
        if (n->clustering->clusters[position] == position) {
            const uint32_t row = ~n->lowest[position];
            n->first_rows[row / PANEL] |= lane_bit((int)(row % PANEL));
        }
}

static void assign_numbers(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const number_pass *n = work;
    int32_t *clusters = n->clustering->clusters;
    for (int64_t position = begin; position < end; position++)
        if (clusters[position] != NO_CLUSTER) {
            const uint32_t row = ~n->lowest[clusters[position]];
            clusters[position] = n->first_rows_before[row / PANEL] +
                                 count_lanes(n->first_rows[row / PANEL] & first_lanes(row % PANEL));
        }
}

accel_status number_clusters(const clustering *c, arena *scratch, set_parent *parents)
{
    job *j = c->search->job;
    const kd_tree *t = c->tree;
    number_pass n = {c, parents, arena_alloc_zeroed(scratch, t->rows, sizeof *n.lowest),
                     arena_alloc_zeroed(scratch, t->leaves, sizeof *n.first_rows),
                     arena_alloc(scratch, t->leaves, sizeof *n.first_rows_before)};
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, t->rows, PASS_ROWS, find_roots, &n));
    TRY(job_parallel(j, t->rows, PASS_ROWS, mark_first_rows, &n));
    for (int32_t mask = 0, count = 0; mask < t->leaves; mask++) {
        n.first_rows_before[mask] = count;
        count += count_lanes(n.first_rows[mask]);
    }
    return job_parallel(j, t->rows, PASS_ROWS, assign_numbers, &n);
}
