#include "libaccel/search/partition.h"

#include <string.h>

typedef struct {
    const float *keys;
    int64_t rows, columns;
    entry *entries;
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
    uint32_t bits;
    memcpy(&bits, &key, sizeof bits);
    bits ^= (0U - (bits >> 31)) | 0x80000000U;
    return (entry)bits << 32 | row;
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

static void order_pair(entry *low, entry *high)
{
    const entry a = *low, b = *high;
    *low = a < b ? a : b;
    *high = a < b ? b : a;
}

/* A random sample's entry at about `rank`, and never its least, so both sides get something. */
static entry choose_pivot(const entry *entries, int64_t count, int64_t rank, uint64_t seed)
{
    enum {
        MOST_SAMPLES = 31
    };
    const int64_t samples = count > 2048 ? MOST_SAMPLES : count > 128 ? 7 : 3;
    const int64_t stride = count / samples, offset = random_below(seed, (uint64_t)count, stride);
    entry sample[MOST_SAMPLES];
    for (int64_t s = 0; s < samples; s++) {
        sample[s] = entries[s * stride + offset];
        for (int64_t at = s; at > 0; at--)
            order_pair(&sample[at - 1], &sample[at]);
    }
    /* Aiming a little towards the middle leaves the rank in the smaller side. */
    return sample[clamp(rank * samples / count + (2 * rank < count ? 1 : -1) * (samples > 3), 1,
                        samples - 1)];
}

/* Quickselect with a partition loop that has no branch to mispredict. */
static void select_rank(entry *entries, int64_t count, int64_t rank)
{
    for (uint64_t seed = entries[0]; rank > 0 && rank < count; seed++) {
        if (count == 2) {
            order_pair(&entries[0], &entries[1]);
            return;
        }
        const entry pivot = choose_pivot(entries, count, rank, seed);
        int64_t below = 0;
        for (int64_t i = 0; i < count; i++) {
            const entry current = entries[i];
            entries[i] = entries[below];
            entries[below] = current;
            below += current < pivot;
        }
        if (rank <= below) {
            count = below;
        } else {
            entries += below;
            count -= below;
            rank -= below;
        }
    }
}

static void divide(const partition *p, node n, int worker)
{
    if (node_is_leaf(n))
        return;
    entry *entries = p->entries + (int64_t)n.first * PANEL;
    const int64_t count = least((int64_t)n.end * PANEL, p->rows) - (int64_t)n.first * PANEL;
    if (p->hook)
        p->hook(p->hook_state, n, entries, count, worker);
    const int64_t widest = widest_column(p, entries, count, worker);
    p->splits[split_index(n)].column = (int32_t)widest;
    const float *column = p->keys + widest;
    const int64_t columns = p->columns;
    for (int64_t i = 0; i < count; i++)
        entries[i] = make_entry(column[(uint32_t)entries[i] * columns], (uint32_t)entries[i]);
    select_rank(entries, count, (int64_t)(node_left(n).end - n.first) * PANEL);
    if (p->whole) {
        divide(p, node_left(n), worker);
        divide(p, node_right(n), worker);
    }
}

static void split_nodes(void *work, int64_t begin, int64_t end, int worker)
{
    const partition *p = work;
    for (int64_t path = begin; path < end; path++) {
        node n = {0, (int32_t)divide_up(p->rows, PANEL)};
        for (int level = p->depth - 1; level >= 0; level--)
            n = path >> level & 1 ? node_right(n) : node_left(n);
        divide(p, n, worker);
    }
}

accel_status partition_rows(job *j, const float *keys, int64_t rows, int64_t columns,
                            int32_t *order, split *splits, node_hook hook, void *hook_state)
{
    enum {
        TASK_ROWS = 2048
    };
    arena memory = {0};
    partition p = {.keys = keys,
                   .rows = rows,
                   .columns = columns,
                   .splits = splits,
                   .hook = hook,
                   .hook_state = hook_state};
    p.entries = arena_take(&memory, rows, sizeof(entry));
    p.moments_size = round_up(2 * columns, 32);
    p.moments = arena_take(&memory, job_workers(j, rows, TASK_ROWS / 4),
                           (size_t)p.moments_size * sizeof(float));
    accel_status status = job_check_memory(j, &memory);
    if (status == ACCEL_OK) {
        for (int64_t row = 0; row < rows; row++)
            p.entries[row] = (entry)row;
        for (; status == ACCEL_OK && !p.whole; p.depth++) {
            p.whole = rows >> p.depth <= TASK_ROWS;
            status = job_parallel(j, (int64_t)1 << p.depth, 1, split_nodes, &p);
        }
        for (int64_t i = 0; i < rows; i++)
            order[i] = entry_row(p.entries[i]);
    }
    arena_release(&memory);
    return status;
}
