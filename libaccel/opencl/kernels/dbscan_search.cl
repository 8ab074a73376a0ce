/* One pass of DBSCAN: the steps that a search's whole work-group takes, and the kernels.
 * dbscan_walk.cl has a search's state, and chooses its steps. */

DBSCAN_STEP dbscan_load_queries(const dbscan_searcher *w)
{
    const dbscan_data *d = w->data;
    __local dbscan_search_state *s = w->state;
    for (int lane = w->item; lane < PANEL && s->walk.cursor < s->walk.end; lane += w->items) {
        const dbscan_query q = dbscan_start_query(d, w->pass, w->leaf * PANEL + lane);
        s->queries[lane] = q;
        if (!q.is_searching)
            continue;
        const float2 limits = dbscan_tree_limits(d->settings, d->norms[d->ids[q.position]]);
        s->tile.inner[lane] = limits.x;
        s->tile.outer[lane] = limits.y;
        atomic_or(&s->searching, 1U << lane);
    }
}

DBSCAN_STEP dbscan_describe_tile(const dbscan_searcher *w, dbscan_tile_task *t)
{
    const dbscan_data *d = w->data;
    __local const dbscan_search_state *s = w->state;
    const size_t panel_size = (size_t)d->settings->columns * PANEL;
    t->queries = d->panels + w->leaf * panel_size;
    t->columns = d->settings->columns;
    t->are_boxes = s->step == STEP_BOXES;
    t->asked = s->asked;
    t->power = d->settings->power;
    t->lows = t->are_boxes
                  ? d->boxes + dbscan_level_start(d->settings->leaves, s->level) + s->node * PANEL
                  : d->panels + s->node * panel_size;
    t->highs = t->are_boxes ? t->lows + d->settings->nodes : t->lows;
    t->pitch = t->are_boxes ? 2 * d->settings->nodes : PANEL;
}

/* Finds the queries that reach each of a parent's children, and need its rows. */
DBSCAN_STEP dbscan_take_boxes(const dbscan_searcher *w, int level, int parent)
{
    const int leaves = w->data->settings->leaves;
    __local dbscan_search_state *s = w->state;
    for (int lane = w->item; lane < PANEL; lane += w->items) {
        const int node = parent * PANEL + lane;
        uint reached = 0;
        if (node < dbscan_level_size(leaves, level)) {
            for (int query = 0; query < PANEL; query++)
                reached |= (s->tile.possible[query] >> lane & 1) << query;
        }
        if (reached && w->pass != PASS_COUNT) {
            const int2 roots = w->data->node_roots[dbscan_level_start(leaves, level) + node];
            for (uint rest = reached; rest;) {
                const int query = dbscan_take_lane(&rest);
                __local const dbscan_query *q = &s->queries[query];
                if (!dbscan_needs(w->pass, q->root, q->joined, roots.x, roots.y))
                    reached ^= 1U << query;
            }
        }
        s->reached[level][lane] = reached;
    }
}

/* Gives a query its new neighbours in a leaf, and the lanes that are still in doubt. */
DBSCAN_STEP dbscan_update_query(const dbscan_searcher *w, int lane, int leaf, uint near,
                                uint doubtful)
{
    __local dbscan_search_state *s = w->state;
    dbscan_query q = s->queries[lane];
    dbscan_add_neighbours(w->data, w->pass, &q, leaf, near);
    s->doubtful[lane] = doubtful = dbscan_skip_needless(w->data, w->pass, &q, leaf, doubtful);
    if (s->is_merged && q.joined != s->queries[lane].joined)
        atomic_xchg(&s->joined, q.joined);
    s->queries[lane] = q;
    if (!q.is_searching)
        atomic_and(&s->searching, ~(1U << lane));
    if (doubtful)
        atomic_or(w->data->settings->host_refines ? &s->for_host : &s->in_doubt, 1U << lane);
    else
        atomic_and(&s->in_doubt, ~(1U << lane));
}

/* A core row need not link to the later rows of its own leaf. Nor need it link to the earlier
 * neighbours of a core neighbour, which links to them. */
uint dbscan_own_links(const dbscan_searcher *w, int lane, uint *doubtful)
{
    __local const dbscan_search_state *s = w->state;
    uint rest = s->tile.near[lane] & s->asked & dbscan_first_lanes(lane), links = 0;
    *doubtful &= dbscan_first_lanes(lane);
    while (rest) {
        const int target = dbscan_take_lane(&rest);
        const uint linked = s->tile.near[target] & dbscan_first_lanes(target);
        links |= 1U << target;
        rest &= ~linked;
        *doubtful &= ~linked;
    }
    return links;
}

DBSCAN_STEP dbscan_take_leaf(const dbscan_searcher *w, int leaf, uint asked)
{
    __local dbscan_search_state *s = w->state;
    const uint lanes = dbscan_first_lanes(w->data->settings->rows - leaf * PANEL);
    for (int lane = w->item; lane < PANEL; lane += w->items) {
        const uint self = leaf == w->leaf ? asked & 1U << lane : 0;
        if (!(s->tile.possible[lane] | self))
            continue;
        uint near = (s->tile.near[lane] & lanes) | self;
        uint doubtful = s->tile.possible[lane] & lanes & ~near;
        if (self && w->pass == PASS_LINK)
            near = dbscan_own_links(w, lane, &doubtful);
        dbscan_update_query(w, lane, leaf, near, doubtful);
    }
}

/* The id of the row that a query refines next. */
int dbscan_doubtful_id(const dbscan_searcher *w, int lane, int leaf)
{
    return w->data->ids[leaf * PANEL + dbscan_top_lane(w->state->doubtful[lane])];
}

/* If the tree is projected, sums over all columns for each query's next doubtful pair. */
DBSCAN_STEP dbscan_sum_pairs(const dbscan_searcher *w, int leaf, uint queries)
{
    const int parts = min(w->items, PAIR_ITEMS), part = w->item % parts;
    if (w->data->settings->directions == 0)
        return;
    for (int skipped = w->item / parts;; skipped = w->items / parts - 1) {
        for (int i = 0; i < skipped && queries; i++)
            dbscan_take_lane(&queries);
        if (!queries)
            break;
        const int lane = dbscan_take_lane(&queries);
        w->state->partial_sums[lane][part] =
            dbscan_partial_sum(w->data, w->data->ids[w->leaf * PANEL + lane],
                               dbscan_doubtful_id(w, lane, leaf), part, parts);
    }
}

/* Decides each query's next doubtful pair. A projection can only reject, so its pairs first go
 * through the filter on all columns. The costliest pair is charged to `budget`, which is what the
 * search had before the last barrier. */
DBSCAN_STEP dbscan_refine_pairs(const dbscan_searcher *w, int leaf, uint queries, int budget)
{
    const dbscan_data *d = w->data;
    __local dbscan_search_state *s = w->state;
    for (int lane = w->item; lane < PANEL; lane += w->items) {
        if (!(queries >> lane & 1))
            continue;
        const int id = d->ids[w->leaf * PANEL + lane];
        bool is_near = false, is_possible = true;
        if (d->settings->directions) {
            float sum = 0;
            for (int part = 0; part < min(w->items, PAIR_ITEMS); part++)
                sum += s->partial_sums[lane][part];
            const float2 limits = dbscan_limits(d->settings, d->norms[id]);
            is_near = sum <= limits.x;
            is_possible = sum <= limits.y;
        }
        int cost = d->settings->refine_cost;
        if (is_possible && !is_near) {
            is_near = dbscan_is_within(d, id, dbscan_doubtful_id(w, lane, leaf));
            cost += d->settings->exact_cost;
        }
        atomic_min(&s->walk.budget, budget - cost);
        const uint target = 1U << dbscan_top_lane(s->doubtful[lane]);
        dbscan_update_query(w, lane, leaf, is_near ? target : 0, s->doubtful[lane] ^ target);
    }
}

/* ---- The kernels ---- */

DBSCAN_STEP dbscan_begin_step(const dbscan_searcher *w)
{
    __local dbscan_search_state *s = w->state;
    if (w->item == 0) {
        if (s->for_host)
            dbscan_write_record(w, s->node);
        dbscan_choose_step(w);
    }
    for (int lane = w->item; lane < PANEL; lane += w->items)
        s->tile.near[lane] = s->tile.possible[lane] = 0;
}

DBSCAN_STEP dbscan_take_masks(const dbscan_searcher *w)
{
    __local const dbscan_search_state *s = w->state;
    if (s->step == STEP_BOXES)
        dbscan_take_boxes(w, s->level, s->node);
    else
        dbscan_take_leaf(w, s->node, s->asked);
}

DBSCAN_STEP dbscan_save_cursor(const dbscan_searcher *w, int round)
{
    __local const dbscan_walk *walk = &w->state->walk;
    w->data->cursors[w->index] = walk->cursor;
    if (walk->cursor < walk->end)
        atomic_inc(&w->data->progress[2 + round]);
}

DBSCAN_STEP dbscan_search(const int norm, const dbscan_searcher *w, int round, int max_steps,
                          __local dbscan_search_state *s)
{
    if (w->item == 0)
        dbscan_start_walk(w, round, max_steps);
    barrier(CLK_LOCAL_MEM_FENCE);
    dbscan_load_queries(w);
    barrier(CLK_LOCAL_MEM_FENCE);
    dbscan_begin_step(w);
    barrier(CLK_LOCAL_MEM_FENCE);
    while (s->step != STEP_STOP) {
        dbscan_tile_task task;
        dbscan_describe_tile(w, &task);
        dbscan_filter(norm, &task, &s->tile);
        barrier(CLK_LOCAL_MEM_FENCE);
        dbscan_take_masks(w);
        barrier(CLK_LOCAL_MEM_FENCE);
        while (s->in_doubt) {
            const uint queries = s->in_doubt;
            const int budget = s->walk.budget;
            dbscan_sum_pairs(w, s->node, queries);
            barrier(CLK_LOCAL_MEM_FENCE);
            dbscan_refine_pairs(w, s->node, queries, budget);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        dbscan_begin_step(w);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (w->item == 0)
        dbscan_save_cursor(w, round);
}

#define DBSCAN_SEARCH_KERNEL(name, norm)                                                        \
    KERNEL void name(DBSCAN_PARAMETERS, int pass, int first, int round, int max_steps)          \
    {                                                                                           \
        __local dbscan_search_state state;                                                      \
        const dbscan_data d = DBSCAN_DATA;                                                      \
        const int index = first + get_group_id(0), leaf = index / settings->slices;             \
        const dbscan_searcher w = {&d, &state, pass, index, leaf, get_local_id(0), GROUP_SIZE}; \
        dbscan_search(norm, &w, round, max_steps, &state);                                      \
    }

DBSCAN_SEARCH_KERNEL(dbscan_search_l2, NORM_L2)
DBSCAN_SEARCH_KERNEL(dbscan_search_any_norm, settings->norm)

#if IS_CPU_DEVICE
/* A CPU runs a group's items in turn, so here one of them does the whole search. */
KERNEL void dbscan_search_cpu(DBSCAN_PARAMETERS, int pass, int first, int round, int max_steps)
{
    __local dbscan_search_state state;
    if (get_local_id(0) > 0)
        return;
    const dbscan_data d = DBSCAN_DATA;
    const int index = first + get_group_id(0), leaf = index / settings->slices;
    const dbscan_searcher w = {&d, &state, pass, index, leaf, 0, 1};
    dbscan_start_walk(&w, round, max_steps);
    dbscan_load_queries(&w);
    for (dbscan_begin_step(&w); state.step != STEP_STOP; dbscan_begin_step(&w)) {
        dbscan_tile_task task;
        dbscan_describe_tile(&w, &task);
        dbscan_filter_alone(settings->norm, &task, &state.tile);
        dbscan_take_masks(&w);
        while (state.in_doubt) {
            dbscan_sum_pairs(&w, state.node, state.in_doubt);
            dbscan_refine_pairs(&w, state.node, state.in_doubt, state.walk.budget);
        }
    }
    dbscan_save_cursor(&w, round);
}
#endif
