/* A row that is not core joins the lowest cluster among its core neighbours. */
#include "libaccel/algorithms/dbscan/passes.h"

typedef struct {
    const clustering *clustering;
    int32_t *lowest; /* for each node: the lowest cluster of its cores */
} border_pass;

static int32_t find_lowest(const border_pass *a, kd_node n)
{
    int64_t lowest = NO_CLUSTER;
    if (node_is_leaf(n))
        for (panel_mask cores = a->clustering->cores[n.first]; cores;)
            lowest = min(lowest, a->clustering->clusters[n.first * PANEL + take_lane(&cores)]);
    else
        lowest = min(find_lowest(a, node_left(n)), find_lowest(a, node_right(n)));
    return a->lowest[node_index(n)] = (int32_t)lowest;
}

static panel_mask start_attaching(void *state, int32_t leaf)
{
    const border_pass *a = state;
    return a->clustering->has_neighbour[leaf] & ~a->clustering->cores[leaf];
}

/* Keeps the queries to which node `n` could give a lower cluster than they have. */
static panel_mask prune_attaching(void *state, int32_t leaf, kd_node n, panel_mask queries)
{
    const border_pass *a = state;
    const int32_t *own = a->clustering->clusters + (int64_t)leaf * PANEL;
    panel_mask improvable = 0;
    while (queries) {
        const int query = take_lane(&queries);
        improvable |= (panel_mask)(a->lowest[node_index(n)] < own[query]) << query;
    }
    return improvable;
}

static panel_mask attach(void *state, const leaf_pair *pair, const radius_answer *answer)
{
    const clustering *c = ((const border_pass *)state)->clustering;
    int32_t *own = c->clusters + (int64_t)pair->queries * PANEL;
    const int32_t *target_clusters = c->clusters + (int64_t)pair->targets * PANEL;
    for (panel_mask queries = pair->asked; queries;) {
        const int query = take_lane(&queries);
        for (panel_mask rest = answer->possible[query] & c->cores[pair->targets]; rest;) {
            const int target = take_lane(&rest);
            if (target_clusters[target] < own[query] &&
                self_join_confirm(c->tree, pair, answer, query, target))
                own[query] = target_clusters[target];
        }
    }
    return 0;
}

accel_status attach_borders(const clustering *c, arena *scratch)
{
    border_pass a = {c, arena_alloc(scratch, 2 * (int64_t)c->tree->leaves, sizeof(int32_t))};
    TRY(job_check_memory(c->search->job, scratch));
    (void)find_lowest(&a, tree_root(c->tree));
    const join_visitor v = {&a, start_attaching, prune_attaching, attach};
    return self_join_run(c->search, &v);
}
