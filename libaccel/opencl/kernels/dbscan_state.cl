/* DBSCAN's state for each row, and what a row's neighbours do to it in each pass.
 *
 * A row's *position* is its index in the tree's order, and its *id* is its index in X, or in a
 * block of X. The clusters are disjoint sets of ids, and a set's root is its lowest id. The
 * constants and structs are those of ops/dbscan.h and opencl/ops/dbscan.h. */
#define PASS_COUNT 0
#define PASS_LINK 1
#define PASS_BORDER 2
#define NO_CLUSTER 0x7FFFFFFF
#define NOT_CORE 0x80000000U
#define NO_RECORD (-1)

typedef struct {
    f64 unit, limit, scale, min_weight;
    int rows, leaves, nodes, columns, width, directions;
    int norm, is_cosine, is_float64, isolates_zero_rows, host_refines;
    float power, relative, inner, spectral_norm;
    uint min_samples;
    int may_stop, bins;
    int slices, min_searches, max_records;
    int launch_cost, tile_cost, refine_cost, exact_cost;
} dbscan_settings;

typedef struct {
    int queries, targets, next, enough;
    uint masks[PANEL];
} dbscan_record;

typedef struct {
    __global const dbscan_settings *settings;
    __global const uint *X;
    __global const f64 *units, *squares;
    __global const float *normalized, *norms, *panels, *boxes;
    __global const int *ids;
    __global const f64 *cuts, *weights;
    __global f64 *totals;
    __global uint *counts;
    __global int *parents, *roots;
    __global int2 *node_roots;
    __global int *borders, *cursors, *first_records;
    __global dbscan_record *records;
    __global int *progress;
} dbscan_data;

/* The first parameters of every kernel that takes part in a pass, and their struct. */
#define DBSCAN_PARAMETERS                                                                        \
    __global const dbscan_settings *settings, __global const uint *X, __global const f64 *units, \
        __global const f64 *squares, __global const float *normalized,                           \
        __global const float *norms, __global const float *panels, __global const float *boxes,  \
        __global const int *ids, __global const f64 *cuts, __global const f64 *weights,          \
        __global f64 *totals, __global uint *counts, __global int *parents, __global int *roots, \
        __global int2 *node_roots, __global int *borders, __global int *cursors,                 \
        __global int *first_records, __global dbscan_record *records, __global int *progress
#define DBSCAN_DATA                                                           \
    {settings, X,          units,   squares, normalized,    norms,   panels,  \
     boxes,    ids,        cuts,    weights, totals,        counts,  parents, \
     roots,    node_roots, borders, cursors, first_records, records, progress}

int dbscan_top_lane(uint mask)
{
    return 31 - clz(mask);
}

/* Removes and returns the highest lane of a mask that is not empty. */
int dbscan_take_lane(uint *mask)
{
    const int lane = dbscan_top_lane(*mask);
    *mask ^= 1U << lane;
    return lane;
}

uint dbscan_first_lanes(int count)
{
    return count >= PANEL ? ~0U : count > 0 ? (1U << count) - 1 : 0;
}

/* ---- Union-find ----
 *
 * A parent is a lower member of the same set, so a stale one only gives a longer path. A failed
 * exchange means that two sets have just been joined, so no work-item waits for another. */

int dbscan_find(__global int *parents, int member)
{
    for (;;) {
        const int parent = atomic_or(&parents[member], 0);
        const int grandparent = parent == member ? parent : atomic_or(&parents[parent], 0);
        if (parent == grandparent)
            return parent;
        atomic_min(&parents[member], grandparent);
        member = grandparent;
    }
}

void dbscan_join(__global int *parents, int a, int b)
{
    do {
        a = dbscan_find(parents, a);
        b = dbscan_find(parents, b);
    } while (a != b && atomic_cmpxchg(&parents[max(a, b)], max(a, b), min(a, b)) != max(a, b));
}

/* ---- The core rule: algorithms/dbscan/core_rule.h ---- */

/* As binned_sum_add(). */
void dbscan_add_weight(const dbscan_data *d, int position, int neighbour)
{
    const int bins = d->settings->bins;
    __global f64 *total = d->totals + (size_t)position * bins;
    f64 weight = d->weights[d->ids[neighbour]];
    for (int bin = 0; bin < bins - 1; bin++) {
        const f64 part = f64_sub(f64_add(weight, d->cuts[bin]), d->cuts[bin]);
        total[bin] = f64_add(total[bin], part);
        weight = f64_sub(weight, part);
    }
    total[bins - 1] = f64_add(total[bins - 1], weight);
}

/* With weights, the total is rounded as binned_sum_quotient() rounds it. */
bool dbscan_has_enough(const dbscan_data *d, int position, uint count)
{
    const int bins = d->settings->bins;
    if (bins == 0)
        return count >= d->settings->min_samples;
    __global const f64 *total = d->totals + (size_t)position * bins;
    f64 high = total[0], low = F64_ZERO;
    for (int bin = 1; bin < bins; bin++) {
        const f64 sum = f64_add(high, total[bin]), added = f64_sub(sum, high);
        low = f64_add(low, f64_add(f64_sub(high, f64_sub(sum, added)), f64_sub(total[bin], added)));
        high = sum;
    }
    return f64_less_equal(d->settings->min_weight, f64_add(high, low));
}

/* ---- A row that searches for its neighbours ---- */

typedef struct {
    int position, is_searching;
    int root;   /* when linking, its own; for a border row, the lowest among its neighbours */
    int joined; /* the root of the set that it last joined */
} dbscan_query;

dbscan_query dbscan_start_query(const dbscan_data *d, int pass, int position)
{
    dbscan_query q = {position, false, NO_CLUSTER, NO_CLUSTER};
    if (position >= d->settings->rows)
        return q;
    if (pass == PASS_COUNT) {
        q.is_searching = !d->settings->may_stop ||
                         !dbscan_has_enough(d, position, atomic_or(&d->counts[position], 0));
    } else if (pass == PASS_LINK) {
        q.root = d->roots[position];
        q.is_searching = q.root != NO_CLUSTER;
    } else if (d->roots[position] == NO_CLUSTER && d->counts[position] > 1) {
        q.root = atomic_or(&d->borders[position], 0);
        q.is_searching = true;
    }
    return q;
}

/* Whether a neighbour could change the result, if it is one of some rows whose core rows have roots
 * from `lowest` to `highest`. */
bool dbscan_needs(int pass, int root, int joined, int lowest, int highest)
{
    if (pass == PASS_LINK)
        return lowest != NO_CLUSTER && (lowest != highest || (lowest != root && lowest != joined));
    return pass == PASS_COUNT || lowest < root;
}

bool dbscan_needs_row(const dbscan_data *d, int pass, const dbscan_query *q, int position)
{
    if (pass == PASS_COUNT)
        return q->is_searching;
    const int root = d->roots[position];
    return dbscan_needs(pass, q->root, q->joined, root, root);
}

/* Takes account of a query's neighbours in one leaf. */
void dbscan_add_neighbours(const dbscan_data *d, int pass, dbscan_query *q, int leaf, uint lanes)
{
    if (lanes && pass == PASS_COUNT) {
        const uint count = atomic_add(&d->counts[q->position], popcount(lanes)) + popcount(lanes);
        while (lanes && d->settings->bins)
            dbscan_add_weight(d, q->position, leaf * PANEL + dbscan_take_lane(&lanes));
        q->is_searching = !d->settings->may_stop || !dbscan_has_enough(d, q->position, count);
        return;
    }
    while (lanes) {
        const int neighbour = leaf * PANEL + dbscan_take_lane(&lanes);
        if (!dbscan_needs_row(d, pass, q, neighbour))
            continue;
        if (pass == PASS_LINK) {
            q->joined = d->roots[neighbour];
            dbscan_join(d->parents, q->root, q->joined);
        } else {
            q->root = d->roots[neighbour];
            atomic_min(&d->borders[q->position], q->root);
        }
    }
}

/* Removes a query's highest doubtful lanes, up to one that is worth refining. Other work-groups may
 * have joined the two sets since `roots` was written. */
uint dbscan_skip_needless(const dbscan_data *d, int pass, dbscan_query *q, int leaf, uint lanes)
{
    for (; lanes; dbscan_take_lane(&lanes)) {
        const int target = leaf * PANEL + dbscan_top_lane(lanes);
        if (!dbscan_needs_row(d, pass, q, target))
            continue;
        if (pass != PASS_LINK ||
            dbscan_find(d->parents, q->root) != dbscan_find(d->parents, d->roots[target]))
            break;
        q->joined = d->roots[target];
    }
    return lanes;
}

/* ---- Between searches. Unless it says otherwise, a kernel has a work-item for each row. ---- */

/* Adds the neighbours that the host has confirmed, with PANEL work-items for each search. */
KERNEL void dbscan_add_refined(DBSCAN_PARAMETERS, int pass)
{
    const dbscan_data d = DBSCAN_DATA;
    const int search = get_global_id(0) / PANEL, lane = get_global_id(0) % PANEL;
    if (search >= settings->leaves * settings->slices || first_records[search] == NO_RECORD)
        return;
    dbscan_query q = dbscan_start_query(&d, pass, search / settings->slices * PANEL + lane);
    for (int r = first_records[search]; r != NO_RECORD && q.is_searching; r = records[r].next)
        dbscan_add_neighbours(&d, pass, &q, records[r].targets, records[r].masks[lane]);
}

/* Makes each core row a set of its own. */
KERNEL void dbscan_mark_cores(DBSCAN_PARAMETERS)
{
    const dbscan_data d = DBSCAN_DATA;
    const size_t position = get_global_id(0);
    if (position >= settings->rows)
        return;
    const int id = ids[position];
    parents[id] = id;
    roots[position] = dbscan_has_enough(&d, position, counts[position]) ? id : NO_CLUSTER;
}

/* Points each former root at its set's root. Only they search, because atomics on one word are
 * slow. */
KERNEL void dbscan_compress_paths(DBSCAN_PARAMETERS)
{
    const size_t position = get_global_id(0);
    if (position < settings->rows && roots[position] == ids[position])
        atomic_min(&parents[ids[position]], dbscan_find(parents, ids[position]));
}

KERNEL void dbscan_update_roots(DBSCAN_PARAMETERS)
{
    const size_t position = get_global_id(0);
    if (position < settings->rows && roots[position] != NO_CLUSTER)
        roots[position] = parents[roots[position]];
}

/* Finds the lowest and highest root under each node of a level, with a work-item for each node. */
KERNEL void dbscan_bound_roots(DBSCAN_PARAMETERS, int level)
{
    const int node = get_global_id(0), leaves = settings->leaves;
    if (node >= dbscan_level_size(leaves, level))
        return;
    const int children = level ? dbscan_level_size(leaves, level - 1) : settings->rows;
    const int start = dbscan_level_start(leaves, level);
    int2 bounds = (int2)(NO_CLUSTER, -1);
    for (int i = 0; i < min(PANEL, children - node * PANEL); i++) {
        const int child = node * PANEL + i;
        const int2 own = level ? node_roots[start - children + child] : (int2)roots[child];
        if (own.x != NO_CLUSTER)
            bounds = (int2)(min(bounds.x, own.x), max(bounds.y, own.y));
    }
    node_roots[start + node] = bounds;
}

/* Overwrites `parents` with the operation's result. */
KERNEL void dbscan_write_clusters(DBSCAN_PARAMETERS)
{
    const size_t position = get_global_id(0);
    if (position < settings->rows)
        parents[ids[position]] =
            roots[position] != NO_CLUSTER ? roots[position] : as_int(NOT_CORE) | borders[position];
}
