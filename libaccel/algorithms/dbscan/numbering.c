/* Clusters are numbered in the order of their lowest core rows. */
#include "libaccel/algorithms/dbscan/passes.h"

typedef struct {
    const clustering *clustering;
    set_parent *parents;
    _Atomic uint32_t *lowest;  /* for each root: the complement of its lowest row, so 0 at first */
    _Atomic panel_mask *leads; /* the rows that are some cluster's lowest */
    int32_t *leads_before;     /* for each of those masks */
} numbering;

static void find_roots(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const numbering *n = work;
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

static void mark_leads(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const numbering *n = work;
    for (int64_t position = begin; position < end; position++)
        if (n->clustering->clusters[position] == position) {
            const uint32_t row = ~n->lowest[position];
            n->leads[row / PANEL] |= lane_bit((int)(row % PANEL));
        }
}

static void rank_leads(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const numbering *n = work;
    int32_t *clusters = n->clustering->clusters;
    for (int64_t position = begin; position < end; position++)
        if (clusters[position] != NO_CLUSTER) {
            const uint32_t row = ~n->lowest[clusters[position]];
            clusters[position] = n->leads_before[row / PANEL] +
                                 count_lanes(n->leads[row / PANEL] & first_lanes(row % PANEL));
        }
}

accel_status number_clusters(const clustering *c, arena *scratch, set_parent *parents)
{
    job *j = c->search->job;
    const tree *t = c->tree;
    numbering n = {c, parents, arena_alloc_zeroed(scratch, t->rows, sizeof *n.lowest),
                   arena_alloc_zeroed(scratch, t->leaves, sizeof *n.leads),
                   arena_alloc(scratch, t->leaves, sizeof *n.leads_before)};
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, t->rows, PASS_ROWS, find_roots, &n));
    TRY(job_parallel(j, t->rows, PASS_ROWS, mark_leads, &n));
    for (int32_t mask = 0, count = 0; mask < t->leaves; mask++) {
        n.leads_before[mask] = count;
        count += count_lanes(n.leads[mask]);
    }
    return job_parallel(j, t->rows, PASS_ROWS, rank_leads, &n);
}
