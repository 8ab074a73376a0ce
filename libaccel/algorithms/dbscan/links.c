/* Finds the clusters, which are the connected components of the core rows, by union-find. */
#include "libaccel/algorithms/dbscan/passes.h"

enum {
    NO_CORES = -1,
    NOT_MERGED = -2
};

typedef struct {
    const clustering *clustering;
    set_parent *parents; /* for each position */
    /* For each node: a core row of the set that holds all the node's cores, or NOT_MERGED until
     * they are known to be in one set, or NO_CORES. A query that is already in that set skips the
     * node, which keeps dense data from costing n^2. */
    _Atomic int32_t *representatives;
} link_pass;

static int32_t known_representative(const link_pass *l, kd_node n)
{
    return atomic_load_explicit(&l->representatives[node_index(n)], memory_order_relaxed);
}

/* Returns those of a leaf's `lanes` that are not in the set of `root`. */
static panel_mask lanes_outside_set(const link_pass *l, int32_t leaf, panel_mask lanes,
                                    int32_t root)
{
    panel_mask found = 0;
    while (lanes) {
        const int lane = take_lane(&lanes);
        found |= (panel_mask)(set_find(l->parents, leaf * PANEL + lane) != root) << lane;
    }
    return found;
}

/* Returns a node's representative, and records it if the node's cores are now in one set. */
static int32_t find_representative(const link_pass *l, kd_node n)
{
    int32_t representative = known_representative(l, n);
    if (representative != NOT_MERGED)
        return representative;
    if (node_is_leaf(n)) {
        panel_mask cores = l->clustering->cores[n.first];
        representative = set_find(l->parents, n.first * PANEL + take_lane(&cores));
        while (cores)
            if (set_find(l->parents, n.first * PANEL + take_lane(&cores)) != representative)
                return NOT_MERGED;
    } else {
        const int32_t left = known_representative(l, node_left(n));
        const int32_t right = known_representative(l, node_right(n));
        if (left == NOT_MERGED || right == NOT_MERGED ||
            (left >= 0 && right >= 0 && set_find(l->parents, left) != set_find(l->parents, right)))
            return NOT_MERGED;
        representative = left >= 0 ? left : right;
    }
    atomic_store_explicit(&l->representatives[node_index(n)], representative, memory_order_relaxed);
    return representative;
}

static panel_mask start_linking(void *state, int32_t leaf)
{
    const link_pass *l = state;
    return l->clustering->cores[leaf];
}

static panel_mask prune_linking(void *state, int32_t leaf, kd_node n, panel_mask queries)
{
    const link_pass *l = state;
    /* Each pair of leaves is visited once, from the later leaf. */
    if (n.first > leaf)
        return 0;
    const int32_t representative = find_representative(l, n);
    if (representative < 0)
        return representative == NO_CORES ? 0 : queries;
    const int32_t root = set_find(l->parents, representative);
    const int32_t own = find_representative(l, (kd_node){leaf, leaf + 1});
    if (own >= 0)
        return set_find(l->parents, own) == root ? 0 : queries;
    return lanes_outside_set(l, leaf, queries, root);
}

static panel_mask link_neighbours(void *state, const leaf_pair *pair, const radius_answer *answer)
{
    const link_pass *l = state;
    const panel_mask cores = l->clustering->cores[pair->targets];
    const bool merged = known_representative(l, (kd_node){pair->targets, pair->targets + 1}) >= 0;
    /* Targets known to share a set: joining one of them joins them all. */
    panel_mask same_set = merged ? cores : 0;
    for (panel_mask queries = pair->asked; queries;) {
        const int query = take_lane(&queries);
        const int32_t position = pair->queries * PANEL + query;
        panel_mask joined = 0;
        for (panel_mask rest = answer->possible[query] & cores; rest;) {
            const int target = take_lane(&rest);
            const int32_t other = pair->targets * PANEL + target;
            if (set_find(l->parents, position) != set_find(l->parents, other)) {
                if (!self_join_confirm(l->clustering->tree, pair, answer, query, target))
                    continue;
                set_join(l->parents, position, other);
            }
            joined |= same_set & lane_bit(target) ? same_set : lane_bit(target);
            rest &= ~joined;
        }
        if (joined & same_set || count_lanes(joined) > count_lanes(same_set))
            same_set = joined;
    }
    return 0;
}

static bool reset_representatives(const link_pass *l, kd_node n)
{
    bool has_cores = node_is_leaf(n) && l->clustering->cores[n.first];
    if (!node_is_leaf(n)) {
        has_cores = reset_representatives(l, node_left(n));
        has_cores |= reset_representatives(l, node_right(n));
    }
    atomic_init(&l->representatives[node_index(n)], has_cores ? NOT_MERGED : NO_CORES);
    return has_cores;
}

static void make_singletons(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    set_parent *parents = work;
    for (int64_t position = begin; position < end; position++)
        atomic_init(&parents[position], (int32_t)position);
}

accel_status link_cores(const clustering *c, arena *scratch)
{
    const kd_tree *t = c->tree;
    link_pass l = {.clustering = c};
    l.parents = arena_alloc(scratch, t->rows, sizeof *l.parents);
    l.representatives = arena_alloc(scratch, 2 * (int64_t)t->leaves, sizeof *l.representatives);
    TRY(job_check_memory(c->search->job, scratch));
    TRY(job_parallel(c->search->job, t->rows, PASS_ROWS, make_singletons, l.parents));
    (void)reset_representatives(&l, tree_root(t));
    const join_visitor v = {&l, start_linking, prune_linking, link_neighbours};
    TRY(self_join_run(c->search, &v));
    return number_clusters(c, scratch, l.parents);
}
