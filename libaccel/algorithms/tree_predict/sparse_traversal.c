#include "libaccel/algorithms/tree_predict/sparse_traversal.h"

#include "libaccel/model/ensemble.h"

enum {
    MASKS_PER_ENTRY = 4,
    MIN_MASKS = 512
};

int64_t sparse_mask_count(const table *X)
{
    const int64_t entries = min(X->rows, SPARSE_BLOCK_ROWS) * (table_row_cost(X) + 1);
    const int64_t wanted = min(X->columns, max(MASKS_PER_ENTRY * entries, MIN_MASKS));
    return (int64_t)1 << (63 - __builtin_clzll((uint64_t)(2 * wanted - 1)));
}

void sparse_block_load(const sparse_block *block)
{
    const sparse_block b = *block;
    memset(b.masks, 0, (size_t)b.mask_count * sizeof *b.masks);
    for (int64_t row = b.begin; row < b.end; row++)
        for (int64_t e = b.X->row_starts[row], end = b.X->row_starts[row + 1]; e < end; e++)
            b.masks[b.X->indices[e] & (b.mask_count - 1)] |= (uint64_t)1 << (row - b.begin);
}

/* Returns those of `rows` that a split sends the other way than it sends zero. */
static inline uint64_t rows_apart_from_zero(const sparse_block *b, const table *X, uint64_t rows,
                                            int64_t feature, double threshold)
{
    uint64_t apart = 0;
    for (rows &= b->masks[feature & (b->mask_count - 1)]; rows; rows &= rows - 1) {
        const int lane = __builtin_ctzll(rows);
        const float value = (float)csr_value(X, b->begin + lane, feature);
        apart |= (uint64_t)((value <= threshold) != (0 <= threshold)) << lane;
    }
    return apart;
}

bool traverse_sparse(const accel_ensemble *e, int64_t tree, const sparse_block *block,
                     int32_t *leaves)
{
    const accel_node_layout layout = *layout_of(e);
    const accel_tree nodes = e->trees[tree];
    const sparse_block b = *block;
    const table X = *b.X;
    /* Each group of rows takes a step in turn, so that their cache misses overlap. */
    struct {
        int64_t node;
        uint64_t rows;
    } groups[SPARSE_BLOCK_ROWS + 1];
    groups[0].node = 0;
    groups[0].rows = UINT64_MAX >> (SPARSE_BLOCK_ROWS - (b.end - b.begin));
    for (int count = 1, i = 0; count; i = (i ? i : count) - 1) {
        const int64_t index = groups[i].node;
        const char *node = node_at(&layout, nodes.nodes, index);
        const int64_t left = node_integer(node, layout.left),
                      right = node_integer(node, layout.right);
        if (left == NO_CHILD) {
            for (uint64_t rows = groups[i].rows; rows; rows &= rows - 1)
                leaves[__builtin_ctzll(rows)] = (int32_t)index;
            groups[i] = groups[--count];
            continue;
        }
        const int64_t feature = node_integer(node, layout.feature);
        const double threshold = node_real(node, layout.threshold);
        if (!split_is_valid(index, left, right, feature, nodes.node_count, X.columns) ||
            numeric_rule(&layout, node).kind != ACCEL_SPLIT_NUMERIC)
            return false;
        const uint64_t apart = rows_apart_from_zero(&b, &X, groups[i].rows, feature, threshold);
        const bool all_apart = apart == groups[i].rows, goes_left = (0 <= threshold) != all_apart;
        groups[i].node = goes_left ? left : right;
        node = node_at(&layout, nodes.nodes, groups[i].node);
        __builtin_prefetch(node + layout.left);
        __builtin_prefetch(node + max(layout.threshold, layout.split_kind));
        if (apart && !all_apart) {
            groups[i].rows ^= apart;
            groups[count].node = goes_left ? right : left;
            groups[count].rows = apart;
            __builtin_prefetch(node_at(&layout, nodes.nodes, groups[count++].node));
        }
    }
    return true;
}
