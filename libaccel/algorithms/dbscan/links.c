/* Clusters are the connected components of the cores. */
#include "libaccel/algorithms/dbscan/passes.h"

enum {
    NO_CORES = -1,
    NOT_UNITED = -2
};

typedef struct {
    const clustering *clustering;
    set_parent *parents; /* for each position */
    /* For each node: a core in the one set that holds all its cores, once that is known. A query
     * already in that set skips the node, which is what keeps dense data from costing n^2. */
    _Atomic int32_t *delegates;
} linking;

static int32_t known_delegate(const linking *l, node n)
{
    return atomic_load_explicit(&l->delegates[node_index(n)], memory_order_relaxed);
}

/* Those of a leaf's lanes whose sets have another root than `root`. */
static panel_mask outside(const linking *l, int32_t leaf, panel_mask lanes, int32_t root)
{
    panel_mask found = 0;
    while (lanes) {
        const int lane = take_lane(&lanes);
        found |= (panel_mask)(set_find(l->parents, leaf * PANEL + lane) != root) << lane;
    }
    return found;
}

static int32_t find_delegate(const linking *l, node n)
{
    int32_t delegate = known_delegate(l, n);
    if (delegate != NOT_UNITED)
        return delegate;
    if (node_is_leaf(n)) {
        panel_mask cores = l->clustering->cores[n.first];
        delegate = set_find(l->parents, n.first * PANEL + take_lane(&cores));
        while (cores)
            if (set_find(l->parents, n.first * PANEL + take_lane(&cores)) != delegate)
                return NOT_UNITED;
    } else {
        const int32_t left = known_delegate(l, node_left(n));
        const int32_t right = known_delegate(l, node_right(n));
        if (left == NOT_UNITED || right == NOT_UNITED ||
            (left >= 0 && right >= 0 && set_find(l->parents, left) != set_find(l->parents, right)))
            return NOT_UNITED;
        delegate = left >= 0 ? left : right;
    }
    atomic_store_explicit(&l->delegates[node_index(n)], delegate, memory_order_relaxed);
    return delegate;
}

static panel_mask start_linking(void *state, int32_t leaf)
{
    const linking *l = state;
    return l->clustering->cores[leaf];
}

static panel_mask narrow_linking(void *state, int32_t leaf, node n, panel_mask queries)
{
    const linking *l = state;
    /* Of two leaves, the later one looks at the earlier. */
    if (n.first > leaf)
        return 0;
    const int32_t delegate = find_delegate(l, n);
    if (delegate < 0)
        return delegate == NO_CORES ? 0 : queries;
    const int32_t root = set_find(l->parents, delegate);
    const int32_t own = find_delegate(l, (node){leaf, leaf + 1});
    if (own >= 0)
        return set_find(l->parents, own) == root ? 0 : queries;
    return outside(l, leaf, queries, root);
}

static panel_mask link_neighbours(void *state, const leaf_pair *pair, const radius_answer *answer)
{
    const linking *l = state;
    const panel_mask cores = l->clustering->cores[pair->targets];
    const bool united = known_delegate(l, (node){pair->targets, pair->targets + 1}) >= 0;
    /* Targets known to share a set: joining one of them joins them all. */
    panel_mask together = united ? cores : 0;
    for (panel_mask queries = pair->asked; queries;) {
        const int query = take_lane(&queries);
        const int32_t position = pair->queries * PANEL + query;
        panel_mask joined = 0;
        for (panel_mask rest = answer->possible[query] & cores; rest;) {
            const int target = take_lane(&rest);
            const int32_t other = pair->targets * PANEL + target;
            if (set_find(l->parents, position) != set_find(l->parents, other)) {
                if (!search_confirm(l->clustering->tree, pair, answer, query, target))
                    continue;
                set_join(l->parents, position, other);
            }
            joined |= together & lane_bit(target) ? together : lane_bit(target);
            rest &= ~joined;
        }
        if (joined & together || count_lanes(joined) > count_lanes(together))
            together = joined;
    }
    return 0;
}

static bool reset_delegates(const linking *l, node n)
{
    bool has_cores = node_is_leaf(n) && l->clustering->cores[n.first];
    if (!node_is_leaf(n)) {
        has_cores = reset_delegates(l, node_left(n));
        has_cores |= reset_delegates(l, node_right(n));
    }
    atomic_init(&l->delegates[node_index(n)], has_cores ? NOT_UNITED : NO_CORES);
    return has_cores;
}

static void separate_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    set_parent *parents = work;
    for (int64_t position = begin; position < end; position++)
        atomic_init(&parents[position], (int32_t)position);
}

accel_status link_cores(const clustering *c, arena *scratch)
{
    const tree *t = c->tree;
    linking l = {.clustering = c};
    l.parents = arena_alloc(scratch, t->rows, sizeof *l.parents);
    l.delegates = arena_alloc(scratch, 2 * (int64_t)t->leaves, sizeof *l.delegates);
    TRY(job_check_memory(c->search->job, scratch));
    TRY(job_parallel(c->search->job, t->rows, PASS_ROWS, separate_rows, l.parents));
    (void)reset_delegates(&l, tree_root(t));
    const visitor v = {&l, start_linking, narrow_linking, link_neighbours};
    TRY(search_run(c->search, &v));
    return number_clusters(c, scratch, l.parents);
}
