#include "libaccel/algorithms/neighbors/shuffled_rows.h"

#include <stdatomic.h>

static int tier_of(int32_t leaf_in_subtree)
{
    return leaf_in_subtree ? 32 - __builtin_clz((unsigned)leaf_in_subtree) : 0;
}

/* Advances each tier's end past its rows in a subtree. Unless `order` is null, it also puts each
 * row at a random position of its tier, by the inside-out Fisher-Yates shuffle. */
static void add_rows(const accel_index *index, kd_node n, const int64_t *starts, int64_t *ends,
                     int32_t *order)
{
    if (!node_is_leaf(n) && !index->identical[node_index(n)]) {
        add_rows(index, node_left(n), starts, ends, order);
        add_rows(index, node_right(n), starts, ends, order);
        return;
    }
    for (int32_t leaf = n.first; leaf < n.end; leaf++) {
        const int tier = tier_of(leaf - n.first);
        const int64_t count = min(PANEL, index->tree.rows - (int64_t)leaf * PANEL);
        for (int lane = 0; order && lane < count; lane++) {
            const int64_t last = ends[tier] + lane;
            const int64_t at =
                starts[tier] + random_below(0, (uint64_t)last, last - starts[tier] + 1);
            if (at < last)
                order[last] = order[at];
            order[at] = index->tree.order[(int64_t)leaf * PANEL + lane];
        }
        ends[tier] += count;
    }
}

static void shuffle(const accel_index *index, shuffled_rows *rows)
{
    int64_t sizes[TREE_DEPTH] = {0}, starts[TREE_DEPTH] = {0};
    add_rows(index, tree_root(&index->tree), NULL, sizes, NULL);
    for (int tier = 1; tier < TREE_DEPTH; tier++)
        rows->tier_ends[tier] = starts[tier] = starts[tier - 1] + sizes[tier - 1];
    add_rows(index, tree_root(&index->tree), starts, rows->tier_ends, rows->order);
}

accel_status index_shuffled_rows(job *j, const accel_index *index, const shuffled_rows **rows)
{
    shuffled_rows *kept = *index->shuffled_rows;
    if (!kept) {
        arena memory = {0};
        shuffled_rows *own = arena_alloc(&memory, 1, sizeof *own);
        int32_t *order = arena_alloc(&memory, index->X.rows, sizeof *order);
        const accel_status status = job_check_memory(j, &memory);
        if (status == ACCEL_OK) {
            *own = (shuffled_rows){.memory = memory, .order = order};
            shuffle(index, own);
        }
        if (status == ACCEL_OK && atomic_compare_exchange_strong(index->shuffled_rows, &kept, own))
            kept = own;
        else
            arena_release(&memory);
        TRY(status);
    }
    *rows = kept;
    return ACCEL_OK;
}

int64_t shuffled_rows_needed(const shuffled_rows *rows, int32_t leaves)
{
    return rows->tier_ends[tier_of(leaves - 1)];
}
