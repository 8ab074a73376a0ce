#include "libaccel/spatial/partition.h"

#include <string.h>

enum {
    PREFETCHED_ROWS = 48
};

typedef struct {
    const float *coords;
    int64_t rows, columns;
    sort_item *items, *scratch;
    int32_t *order;
    kd_split *splits;
    node_hook hook;
    void *hook_state;
    float *moments; /* scratch for each worker */
    int64_t moments_size;
    int depth;      /* of the nodes that are this pass's tasks */
    bool to_leaves; /* whether a task goes on down to its leaves */
} partition;

static int64_t widest_column(const partition *p, const sort_item *items, int64_t count, int worker)
{
    const int64_t samples = clamp(count / 8, 16, 128), columns = p->columns;
    float *restrict sums = p->moments + worker * p->moments_size;
    float *restrict squares = sums + columns;
    memset(sums, 0, 2 * (size_t)columns * sizeof *sums);
    const float *origin = p->coords + (uint32_t)items[count / 2] * columns;
    for (int64_t s = 0; s < samples; s++) {
        const sort_item drawn = items[random_below(items[0], (uint64_t)s, count)];
        const float *point = p->coords + (uint32_t)drawn * columns;
        for (int64_t c = 0; c < columns; c++) {
            sums[c] += point[c] - origin[c];
            squares[c] += (point[c] - origin[c]) * (point[c] - origin[c]);
        }
    }
    int64_t widest = 0;
    for (int64_t c = 0; c < columns; c++) {
        squares[c] = squares[c] * (float)samples - sums[c] * sums[c];
        widest = squares[c] > squares[widest] ? c : widest;
    }
    return widest;
}

static int64_t first_of(kd_node n)
{
    return (int64_t)n.first * PANEL;
}

static int64_t rows_of(const partition *p, kd_node n)
{
    return min((int64_t)n.end * PANEL, p->rows) - first_of(n);
}

static int64_t left_rows(kd_node n)
{
    return first_of(node_right(n)) - first_of(n);
}

/* The node at the current depth whose path from the root is the bits of `path`; 1 goes right. */
static kd_node node_at(const partition *p, int64_t path)
{
    kd_node n = {0, (int32_t)divide_up(p->rows, PANEL)};
    for (int level = p->depth - 1; level >= 0; level--)
        n = path >> level & 1 ? node_right(n) : node_left(n);
    return n;
}

static void choose_column(const partition *p, kd_node n, int worker)
{
    const sort_item *items = p->items + first_of(n);
    if (p->hook)
        p->hook(p->hook_state, n, items, rows_of(p, n), worker);
    p->splits[split_index(n)].column = (int32_t)widest_column(p, items, rows_of(p, n), worker);
}

/* Sets the keys of some of a node's items to their rows' values in its split's column. */
static void load_keys(const partition *p, kd_node n, sort_item *items, int64_t count)
{
    const float *column = p->coords + p->splits[split_index(n)].column;
    const int64_t columns = p->columns;
    for (int64_t i = 0; i < count; i++) {
        if (i + PREFETCHED_ROWS < count)
            __builtin_prefetch(column + (uint32_t)items[i + PREFETCHED_ROWS] * columns);
        items[i] =
            sort_item_from_float(column[(uint32_t)items[i] * columns], sort_item_index(items[i]));
    }
}

static void split_node(const partition *p, kd_node n, int worker)
{
    sort_item *items = p->items + first_of(n);
    const int64_t count = rows_of(p, n);
    if (node_is_leaf(n)) {
        for (int64_t i = 0; i < count; i++)
            p->order[first_of(n) + i] = sort_item_index(items[i]);
        return;
    }
    choose_column(p, n, worker);
    load_keys(p, n, items, count);
    select_rank(items, count, left_rows(n));
    if (p->to_leaves) {
        split_node(p, node_left(n), worker);
        split_node(p, node_right(n), worker);
    }
}

static void split_nodes(void *work, int64_t begin, int64_t end, int worker)
{
    for (int64_t path = begin; path < end; path++)
        split_node(work, node_at(work, path), worker);
}

/* ---- A level with fewer nodes than threads ----
 *
 * A sample gives each node two pivots that should lie either side of its median. Blocks of rows are
 * distributed in parallel into the three buckets that those make. That leaves only the median's
 * bucket to select in. */

enum {
    BUCKETS = 3,
    BLOCK_ROWS = 8192,
    PIVOT_SAMPLES = 1024,
    /* Three standard deviations of the median's rank in the sample. */
    PIVOT_GAP = 48
};

typedef struct {
    sort_item pivots[BUCKETS - 1];
    int64_t starts[BUCKETS + 1];
} node_buckets;

typedef struct {
    const partition *partition;
    int64_t blocks;             /* in each node */
    node_buckets *buckets;      /* by node */
    int64_t (*counts)[BUCKETS]; /* by block: its count in each bucket, and then its offset there */
} block_split;

static void choose_pivots(void *work, int64_t path, int64_t end, int worker)
{
    (void)end;
    const block_split *d = work;
    const partition *p = d->partition;
    const kd_node n = node_at(p, path);
    choose_column(p, n, worker);
    sort_item sample[PIVOT_SAMPLES];
    const int64_t stride = rows_of(p, n) / PIVOT_SAMPLES;
    for (int64_t s = 0; s < PIVOT_SAMPLES; s++)
        sample[s] = p->items[first_of(n) + s * stride + random_below(0, (uint64_t)s, stride)];
    load_keys(p, n, sample, PIVOT_SAMPLES);
    for (int side = 0; side < BUCKETS - 1; side++) {
        const int64_t rank = PIVOT_SAMPLES / 2 + (side ? PIVOT_GAP : -PIVOT_GAP);
        select_rank(sample, PIVOT_SAMPLES, rank);
        select_rank(sample + rank, PIVOT_SAMPLES - rank, 1);
        d->buckets[path].pivots[side] = sample[rank];
    }
}

static sort_item *block_at(const block_split *d, int64_t block, int64_t *count)
{
    const kd_node n = node_at(d->partition, block / d->blocks);
    const int64_t rows = rows_of(d->partition, n), part = block % d->blocks;
    *count = rows * (part + 1) / d->blocks - rows * part / d->blocks;
    return d->partition->items + first_of(n) + rows * part / d->blocks;
}

static void count_block(void *work, int64_t block, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const block_split *d = work;
    const sort_item *pivots = d->buckets[block / d->blocks].pivots;
    int64_t count, low = 0, high = 0;
    sort_item *items = block_at(d, block, &count);
    load_keys(d->partition, node_at(d->partition, block / d->blocks), items, count);
    for (int64_t i = 0; i < count; i++) {
        low += items[i] < pivots[0];
        high += items[i] >= pivots[1];
    }
    memcpy(d->counts[block], (int64_t[BUCKETS]){low, count - low - high, high}, sizeof *d->counts);
}

static void set_offsets(const block_split *d, int64_t path)
{
    int64_t offset = first_of(node_at(d->partition, path));
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        d->buckets[path].starts[bucket] = offset;
        for (int64_t block = path * d->blocks; block < (path + 1) * d->blocks; block++) {
            const int64_t count = d->counts[block][bucket];
            d->counts[block][bucket] = offset;
            offset += count;
        }
    }
    d->buckets[path].starts[BUCKETS] = offset;
}

static void scatter_block(void *work, int64_t block, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const block_split *d = work;
    const node_buckets own = d->buckets[block / d->blocks];
    int64_t count, offsets[BUCKETS];
    const sort_item *items = block_at(d, block, &count);
    sort_item *scratch = d->partition->scratch;
    memcpy(offsets, d->counts[block], sizeof offsets);
    for (const sort_item *e = items; e < items + count; e++)
        scratch[offsets[(*e >= own.pivots[0]) + (*e >= own.pivots[1])]++] = *e;
}

static void select_in_bucket(void *work, int64_t path, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const block_split *d = work;
    const int64_t middle = first_of(node_right(node_at(d->partition, path)));
    const int64_t *start = d->buckets[path].starts;
    while (start[1] <= middle)
        start++;
    select_rank(d->partition->scratch + *start, start[1] - *start, middle - *start);
}

static accel_status split_in_blocks(job *j, arena *memory, partition *p)
{
    const int64_t nodes = (int64_t)1 << p->depth, blocks = (p->rows >> p->depth) / BLOCK_ROWS;
    block_split d = {p, blocks, arena_alloc(memory, nodes, sizeof *d.buckets),
                     arena_alloc(memory, nodes * blocks, sizeof *d.counts)};
    if (!p->scratch)
        p->scratch = arena_alloc(memory, p->rows, sizeof(sort_item));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, nodes, 1, choose_pivots, &d));
    TRY(job_parallel(j, nodes * blocks, 1, count_block, &d));
    for (int64_t path = 0; path < nodes; path++)
        set_offsets(&d, path);
    TRY(job_parallel(j, nodes * blocks, 1, scatter_block, &d));
    TRY(job_parallel(j, nodes, 1, select_in_bucket, &d));
    sort_item *scattered = p->scratch;
    p->scratch = p->items;
    p->items = scattered;
    return ACCEL_OK;
}

static void list_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    sort_item *items = work;
    for (int64_t row = begin; row < end; row++)
        items[row] = (sort_item)row;
}

static accel_status split_levels(job *j, arena *memory, partition *p)
{
    enum {
        TASK_ROWS = 2048
    };
    p->items = arena_alloc(memory, p->rows, sizeof(sort_item));
    p->moments_size = round_up(2 * p->columns, 32);
    p->moments = arena_alloc(memory, job_workers(j, p->rows, TASK_ROWS / 4),
                             (size_t)p->moments_size * sizeof(float));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, p->rows, 4 * BLOCK_ROWS, list_rows, p->items));
    for (; !p->to_leaves; p->depth++) {
        const int64_t nodes = (int64_t)1 << p->depth, rows = p->rows >> p->depth;
        p->to_leaves = rows <= TASK_ROWS;
        if (2 * nodes <= j->threads && rows >= 4 * BLOCK_ROWS)
            TRY(split_in_blocks(j, memory, p));
        else
            TRY(job_parallel(j, nodes, 1, split_nodes, p));
    }
    return ACCEL_OK;
}

accel_status kd_partition(job *j, const float *coords, int64_t rows, int64_t columns,
                          int32_t *order, kd_split *splits, node_hook hook, void *hook_state)
{
    arena memory = {0};
    partition p = {.coords = coords,
                   .rows = rows,
                   .columns = columns,
                   .order = order,
                   .splits = splits,
                   .hook = hook,
                   .hook_state = hook_state};
    const accel_status status = split_levels(j, &memory, &p);
    arena_release(&memory);
    return status;
}
