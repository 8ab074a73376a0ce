/* The order of a DBSCAN search's steps. A *search* is one work-group, which walks the tree for one
 * leaf's rows. If there are few leaves, several searches share a leaf, and each visits a *slice* of
 * the others.
 *
 * A search visits leaf (own ^ cursor) for each cursor in turn: its own, and then each ancestor's
 * other half in the k-d tree. It passes over a node by adding the node's leaves to the cursor. So
 * the cursor is all that it must save when it has used its share of a *round*, which gives every
 * search a turn.
 *
 * progress[0] counts the records for the host, and progress[1 + i] the searches that round i has
 * to continue. */
#define DBSCAN_LEVELS 6
#define DBSCAN_MIN_STEPS 16 /* as in opencl/ops/dbscan_passes.c */
#define STEP_STOP 0
#define STEP_BOXES 1
#define STEP_LEAF 2
/* This many work-items share the sum over one pair's normalized rows. */
#define PAIR_ITEMS 8

/* Only work-item 0 uses this, except that all charge their refined pairs to `budget`. */
typedef struct {
    int cursor, first_cursor, end, level, top;
    int budget; /* what the search may still cost in this round */
} dbscan_walk;

typedef struct {
    dbscan_tile tile;
    dbscan_walk walk;
    /* What the work-group does next. For STEP_BOXES, `node` is the parent of the level's nodes. */
    int step, node, level;
    uint asked;
    /* For each level: the parent whose children were last tested, and the queries that reach each
     * child. */
    int tested[DBSCAN_LEVELS];
    uint reached[DBSCAN_LEVELS][PANEL];
    dbscan_query queries[PANEL];
    uint searching;
    uint doubtful[PANEL];    /* for each query: the lanes of the leaf that it may have to refine */
    uint in_doubt, for_host; /* the queries that have any, by who refines them */
    float partial_sums[PANEL][PAIR_ITEMS + 1];
    /* When linking: whether the leaf's core rows are in one set, and a set that it has joined. */
    int is_merged, joined;
} dbscan_search_state;

/* A work-item's view of its search. It is one of `items` that share the work. */
typedef struct {
    const dbscan_data *data;
    __local dbscan_search_state *state;
    int pass, index, leaf, item, items;
} dbscan_searcher;

#define DBSCAN_STEP __attribute__((always_inline)) void

/* ---- Choosing the next step, by work-item 0 ---- */

/* Rises to the highest node that starts at the cursor. */
void dbscan_ascend(__local dbscan_walk *walk)
{
    while (walk->level < walk->top && walk->cursor > 0 &&
           (walk->cursor >> LEVEL_BITS * walk->level) % PANEL == 0)
        walk->level++;
}

void dbscan_pass_node(__local dbscan_walk *walk)
{
    walk->cursor += 1 << LEVEL_BITS * walk->level;
    dbscan_ascend(walk);
}

DBSCAN_STEP dbscan_start_walk(const dbscan_searcher *w, int round, int max_steps)
{
    __global const dbscan_settings *settings = w->data->settings;
    __local dbscan_search_state *s = w->state;
    __local dbscan_walk *walk = &s->walk;
    walk->cursor = walk->first_cursor = w->data->cursors[w->index];
    const int bits = 32 - clz(settings->leaves - 1);
    walk->end = 1 << bits;
    walk->top = max(bits - 1, 0) / LEVEL_BITS;
    walk->level = 0;
    dbscan_ascend(walk);
    const int sharers = max(w->data->progress[1 + round], settings->min_searches);
    const int steps = max(settings->launch_cost / sharers / settings->tile_cost, DBSCAN_MIN_STEPS);
    walk->budget = min(steps, max_steps) * settings->tile_cost;
    if (settings->host_refines && atomic_or(&w->data->progress[0], 0) >= settings->max_records) {
        walk->budget = 0;
        walk->first_cursor = -1;
    }

    for (int level = 0; level < DBSCAN_LEVELS; level++)
        s->tested[level] = -1;
    s->searching = s->in_doubt = s->for_host = 0;
    s->joined = NO_CLUSTER;
    s->is_merged =
        w->pass == PASS_LINK && w->data->node_roots[w->leaf].x == w->data->node_roots[w->leaf].y;
}

/* Returns the queries that must visit a node, whose box has been tested. */
__attribute__((always_inline)) uint dbscan_visitors(const dbscan_searcher *w, int level, int node)
{
    __global const dbscan_settings *settings = w->data->settings;
    __local const dbscan_search_state *s = w->state;
    const uint queries = s->reached[level][node % PANEL] & s->searching;
    if (!queries || (level == 0 && ((s->walk.cursor ^ w->index) & (settings->slices - 1))))
        return 0;
    if (w->pass != PASS_LINK)
        return queries;
    /* Each pair of leaves is linked once, from the later leaf. */
    if (node << LEVEL_BITS * level > w->leaf)
        return 0;
    const int2 roots = w->data->node_roots[dbscan_level_start(settings->leaves, level) + node];
    return roots.x == s->joined && roots.y == s->joined ? 0 : queries;
}

DBSCAN_STEP dbscan_choose_step(const dbscan_searcher *w)
{
    __global const dbscan_settings *settings = w->data->settings;
    __local dbscan_search_state *s = w->state;
    __local dbscan_walk *walk = &s->walk;
    s->step = STEP_STOP;
    s->tile.live_columns = CHUNK;
    if (!s->searching)
        walk->cursor = walk->end;
    /* Every round moves the cursor, whatever that costs. */
    if (walk->budget <= 0 && walk->cursor != walk->first_cursor)
        return;
    while (s->step == STEP_STOP && walk->cursor < walk->end) {
        const int level = s->level = walk->level;
        const int node = s->node = (w->leaf ^ walk->cursor) >> LEVEL_BITS * level;
        if (walk->cursor == 0) {
            s->asked = w->index & (settings->slices - 1) ? 0 : s->searching;
        } else if (s->tested[level] == node / PANEL) {
            s->asked = dbscan_visitors(w, level, node);
        } else {
            s->step = STEP_BOXES;
            s->node = s->tested[level] = node / PANEL;
            s->asked = s->searching;
            break;
        }
        if (s->asked && level > 0) {
            walk->level--;
        } else {
            s->step = s->asked ? STEP_LEAF : STEP_STOP;
            dbscan_pass_node(walk);
        }
    }
    walk->budget -= settings->tile_cost;
}

/* Lists the doubtful pairs for the host. Past `max_records` there is room for one more record from
 * each search, which then stops until the host has emptied the list. */
DBSCAN_STEP dbscan_write_record(const dbscan_searcher *w, int targets)
{
    const dbscan_data *d = w->data;
    __local dbscan_search_state *s = w->state;
    const int index = atomic_inc(&d->progress[0]);
    __global dbscan_record *record = &d->records[index];
    record->queries = w->leaf;
    record->targets = targets;
    if (w->pass == PASS_COUNT)
        record->enough = d->settings->bins ? PANEL : min(d->settings->min_samples, (uint)PANEL);
    else
        record->enough = d->node_roots[targets].x == d->node_roots[targets].y ? 1 : PANEL;
    record->next = d->first_records[w->index];
    d->first_records[w->index] = index;
    /* After the count, only core neighbours matter. */
    uint wanted = 0;
    for (int lane = 0; lane < min(PANEL, d->settings->rows - targets * PANEL); lane++)
        if (w->pass == PASS_COUNT || d->roots[targets * PANEL + lane] != NO_CLUSTER)
            wanted |= 1U << lane;
    for (int lane = 0; lane < PANEL; lane++)
        record->masks[lane] = s->for_host >> lane & 1 ? s->doubtful[lane] & wanted : 0;
    s->for_host = 0;
    if (index >= d->settings->max_records)
        s->walk.budget = 0;
}
