#include "libaccel/spatial/partition.h"

#include "libaccel/core/sortable_bits.h"

#include <string.h>

enum {
    PREFETCHED_KEYS = 48
};

typedef struct {
    const float *keys;
    int64_t rows, columns;
    entry *entries, *spare;
    int32_t *order;
    split *splits;
    node_hook hook;
    void *hook_state;
    float *moments; /* scratch for each worker */
    int64_t moments_size;
    int depth;  /* of the nodes that are this pass's tasks */
    bool whole; /* whether a task goes on down to its leaves */
} partition;

static entry make_entry(float key, uint32_t row)
{
    return (entry)sortable_from_bits(float_bits(key)) << 32 | row;
}

static int64_t widest_column(const partition *p, const entry *entries, int64_t count, int worker)
{
    const int64_t samples = clamp(count / 8, 16, 128), columns = p->columns;
    float *restrict sums = p->moments + worker * p->moments_size;
    float *restrict squares = sums + columns;
    memset(sums, 0, 2 * (size_t)columns * sizeof *sums);
    const float *origin = p->keys + (uint32_t)entries[count / 2] * columns;
    for (int64_t s = 0; s < samples; s++) {
        const entry drawn = entries[random_below(entries[0], (uint64_t)s, count)];
        const float *key = p->keys + (uint32_t)drawn * columns;
        for (int64_t c = 0; c < columns; c++) {
            sums[c] += key[c] - origin[c];
            squares[c] += (key[c] - origin[c]) * (key[c] - origin[c]);
        }
    }
    int64_t widest = 0;
    for (int64_t c = 0; c < columns; c++) {
        squares[c] = squares[c] * (float)samples - sums[c] * sums[c];
        widest = squares[c] > squares[widest] ? c : widest;
    }
    return widest;
}

static int64_t first_of(node n)
{
    return (int64_t)n.first * PANEL;
}

static int64_t rows_of(const partition *p, node n)
{
    return min((int64_t)n.end * PANEL, p->rows) - first_of(n);
}

static int64_t left_rows(node n)
{
    return first_of(node_right(n)) - first_of(n);
}

static node node_at(const partition *p, int64_t path)
{
    node n = {0, (int32_t)divide_up(p->rows, PANEL)};
    for (int level = p->depth - 1; level >= 0; level--)
        n = path >> level & 1 ? node_right(n) : node_left(n);
    return n;
}

static void choose_column(const partition *p, node n, int worker)
{
    const entry *entries = p->entries + first_of(n);
    if (p->hook)
        p->hook(p->hook_state, n, entries, rows_of(p, n), worker);
    p->splits[split_index(n)].column = (int32_t)widest_column(p, entries, rows_of(p, n), worker);
}

/* Gives some of a node's entries the keys of its split's column. */
static void rekey(const partition *p, node n, entry *entries, int64_t count)
{
    const float *column = p->keys + p->splits[split_index(n)].column;
    const int64_t columns = p->columns;
    for (int64_t i = 0; i < count; i++) {
        if (i + PREFETCHED_KEYS < count)
            __builtin_prefetch(column + (uint32_t)entries[i + PREFETCHED_KEYS] * columns);
        entries[i] = make_entry(column[(uint32_t)entries[i] * columns], (uint32_t)entries[i]);
    }
}

static void divide(const partition *p, node n, int worker)
{
    entry *entries = p->entries + first_of(n);
    const int64_t count = rows_of(p, n);
    if (node_is_leaf(n)) {
        for (int64_t i = 0; i < count; i++)
            p->order[first_of(n) + i] = entry_row(entries[i]);
        return;
    }
    choose_column(p, n, worker);
    rekey(p, n, entries, count);
    select_rank(entries, count, left_rows(n));
    if (p->whole) {
        divide(p, node_left(n), worker);
        divide(p, node_right(n), worker);
    }
}

static void split_nodes(void *work, int64_t begin, int64_t end, int worker)
{
    for (int64_t path = begin; path < end; path++)
        divide(work, node_at(work, path), worker);
}

/* ---- A level with fewer nodes than threads ----
 *
 * A sample gives each node two entries that should lie either side of its median. Blocks of rows
 * deal themselves into the three piles that those make, and only one pile is left to select in. */

enum {
    PILES = 3,
    BLOCK_ROWS = 8192,
    FENCE_SAMPLES = 1024,
    /* Three standard deviations of the median's place in the sample. */
    FENCE_GAP = 48
};

typedef struct {
    entry fences[PILES - 1];
    int64_t starts[PILES + 1];
} piles;

typedef struct {
    const partition *partition;
    int64_t blocks;          /* to a node */
    piles *piles;            /* by node */
    int64_t (*tally)[PILES]; /* by block: its entries of each pile, and then where they go */
} dealing;

static void set_fences(void *work, int64_t path, int64_t end, int worker)
{
    (void)end;
    const dealing *d = work;
    const partition *p = d->partition;
    const node n = node_at(p, path);
    choose_column(p, n, worker);
    entry sample[FENCE_SAMPLES];
    const int64_t stride = rows_of(p, n) / FENCE_SAMPLES;
    for (int64_t s = 0; s < FENCE_SAMPLES; s++)
        sample[s] = p->entries[first_of(n) + s * stride + random_below(0, (uint64_t)s, stride)];
    rekey(p, n, sample, FENCE_SAMPLES);
    for (int side = 0; side < PILES - 1; side++) {
        const int64_t rank = FENCE_SAMPLES / 2 + (side ? FENCE_GAP : -FENCE_GAP);
        select_rank(sample, FENCE_SAMPLES, rank);
        select_rank(sample + rank, FENCE_SAMPLES - rank, 1);
        d->piles[path].fences[side] = sample[rank];
    }
}

static entry *block_at(const dealing *d, int64_t block, int64_t *count)
{
    const node n = node_at(d->partition, block / d->blocks);
    const int64_t rows = rows_of(d->partition, n), part = block % d->blocks;
    *count = rows * (part + 1) / d->blocks - rows * part / d->blocks;
    return d->partition->entries + first_of(n) + rows * part / d->blocks;
}

static void tally_block(void *work, int64_t block, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const dealing *d = work;
    const entry *fences = d->piles[block / d->blocks].fences;
    int64_t count, low = 0, high = 0;
    entry *entries = block_at(d, block, &count);
    rekey(d->partition, node_at(d->partition, block / d->blocks), entries, count);
    for (int64_t i = 0; i < count; i++) {
        low += entries[i] < fences[0];
        high += entries[i] >= fences[1];
    }
    memcpy(d->tally[block], (int64_t[PILES]){low, count - low - high, high}, sizeof *d->tally);
}

static void place_blocks(const dealing *d, int64_t path)
{
    int64_t place = first_of(node_at(d->partition, path));
    for (int pile = 0; pile < PILES; pile++) {
        d->piles[path].starts[pile] = place;
        for (int64_t block = path * d->blocks; block < (path + 1) * d->blocks; block++) {
            const int64_t count = d->tally[block][pile];
            d->tally[block][pile] = place;
            place += count;
        }
    }
    d->piles[path].starts[PILES] = place;
}

static void deal_block(void *work, int64_t block, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const dealing *d = work;
    const piles own = d->piles[block / d->blocks];
    int64_t count, places[PILES];
    const entry *entries = block_at(d, block, &count);
    entry *spare = d->partition->spare;
    memcpy(places, d->tally[block], sizeof places);
    for (const entry *e = entries; e < entries + count; e++)
        spare[places[(*e >= own.fences[0]) + (*e >= own.fences[1])]++] = *e;
}

static void select_in_pile(void *work, int64_t path, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const dealing *d = work;
    const int64_t middle = first_of(node_right(node_at(d->partition, path)));
    const int64_t *start = d->piles[path].starts;
    while (start[1] <= middle)
        start++;
    select_rank(d->partition->spare + *start, start[1] - *start, middle - *start);
}

static accel_status split_by_dealing(job *j, arena *memory, partition *p)
{
    const int64_t nodes = (int64_t)1 << p->depth, blocks = (p->rows >> p->depth) / BLOCK_ROWS;
    dealing d = {p, blocks, arena_alloc(memory, nodes, sizeof *d.piles),
                 arena_alloc(memory, nodes * blocks, sizeof *d.tally)};
    if (!p->spare)
        p->spare = arena_alloc(memory, p->rows, sizeof(entry));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, nodes, 1, set_fences, &d));
    TRY(job_parallel(j, nodes * blocks, 1, tally_block, &d));
    for (int64_t path = 0; path < nodes; path++)
        place_blocks(&d, path);
    TRY(job_parallel(j, nodes * blocks, 1, deal_block, &d));
    TRY(job_parallel(j, nodes, 1, select_in_pile, &d));
    entry *dealt = p->spare;
    p->spare = p->entries;
    p->entries = dealt;
    return ACCEL_OK;
}

static void list_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    entry *entries = work;
    for (int64_t row = begin; row < end; row++)
        entries[row] = (entry)row;
}

static accel_status split_levels(job *j, arena *memory, partition *p)
{
    enum {
        TASK_ROWS = 2048
    };
    p->entries = arena_alloc(memory, p->rows, sizeof(entry));
    p->moments_size = round_up(2 * p->columns, 32);
    p->moments = arena_alloc(memory, job_workers(j, p->rows, TASK_ROWS / 4),
                             (size_t)p->moments_size * sizeof(float));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, p->rows, 4 * BLOCK_ROWS, list_rows, p->entries));
    for (; !p->whole; p->depth++) {
        const int64_t nodes = (int64_t)1 << p->depth, rows = p->rows >> p->depth;
        p->whole = rows <= TASK_ROWS;
        if (2 * nodes <= j->threads && rows >= 4 * BLOCK_ROWS)
            TRY(split_by_dealing(j, memory, p));
        else
            TRY(job_parallel(j, nodes, 1, split_nodes, p));
    }
    return ACCEL_OK;
}

accel_status partition_rows(job *j, const float *keys, int64_t rows, int64_t columns,
                            int32_t *order, split *splits, node_hook hook, void *hook_state)
{
    arena memory = {0};
    partition p = {.keys = keys,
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
