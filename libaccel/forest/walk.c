/* Many walks advance a level at a time, and those that end drop out of the list. No branch depends
 * on a row, so the processor overlaps their loads. */
#include "libaccel/forest/walk.h"

#include "libaccel/forest/ensemble.h"

#include <math.h>
#include <string.h>

enum {
    NODES_AHEAD = 32
};

/* A float32 is at most the threshold exactly when it is at most this. */
static inline float round_down(double threshold)
{
    float nearest = (float)threshold;
    int32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    bits -= (nearest > threshold) * (bits < 0 ? -1 : 1);
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

bool pack_tree(const accel_tree *tree, int64_t features, int32_t *links, packed_tree *packed)
{
    const accel_node *nodes = tree->nodes;
    const int64_t node_count = tree->node_count;
    packed_split *splits = packed->splits;
    int32_t count = 0;
    /* Backwards, so that children have their links. A leaf's entry is overwritten by the next. */
    for (int64_t i = node_count - 1; i >= 0; i--) {
        __builtin_prefetch(nodes + greatest(0, i - NODES_AHEAD));
        const int64_t left = nodes[i].left, right = nodes[i].right, feature = nodes[i].feature;
        const int64_t is_split = left != NO_CHILD, mask = -is_split;
        if (is_split > split_is_sound(i, left, right, feature, node_count, features))
            return false;
        links[i] = (int32_t)((count & mask) | (~i & ~mask));
        splits[count] =
            (packed_split){round_down(nodes[i].threshold),
                           2 * (uint32_t)feature + (nodes[i].missing_left != 0),
                           {links[i + ((left - i) & mask)], links[i + ((right - i) & mask)]}};
        count += (int32_t)is_split;
    }
    packed->count = count;
    packed->root = links[0];
    return true;
}

static inline __attribute__((always_inline)) void
walk_splits(const packed_tree *tree, const rounded_rows *rows, bool missing, int32_t *leaves)
{
    const packed_split *splits = tree->splits;
    const float *values = rows->values;
    const uint64_t columns = (uint64_t)rows->columns;
    uint32_t walking[WALKS];
    for (int64_t row = 0; row < rows->count; row++) {
        walking[row] = (uint32_t)row;
        leaves[row] = tree->root;
    }
    for (uint64_t count = tree->root < 0 ? 0 : (uint64_t)rows->count, kept; count; count = kept) {
        kept = 0;
#pragma GCC unroll 4
        for (uint64_t i = 0; i < count; i++) {
            const uint32_t row = walking[i];
            const packed_split *s = &splits[leaves[row]];
            const float value = values[row * columns + s->test / 2];
            bool left = value <= s->threshold;
            if (missing)
                left |= (isnan(value) != 0) & s->test;
            const int32_t link = s->links[!left];
            leaves[row] = link;
            walking[kept] = row;
            kept += link >= 0;
        }
    }
    for (int64_t row = 0; row < rows->count; row++)
        leaves[row] = ~leaves[row];
}

void walk_packed(const packed_tree *tree, const rounded_rows *rows, int32_t *leaves)
{
    if (rows->missing)
        walk_splits(tree, rows, true, leaves);
    else
        walk_splits(tree, rows, false, leaves);
}

/* A node may straddle two cache lines. */
static inline void prefetch_node(const accel_node *node)
{
    __builtin_prefetch(&node->left);
    __builtin_prefetch(&node->missing_left);
}

bool walk_in_place(const accel_tree *trees, int64_t tree_count, const rounded_rows *rows,
                   int32_t *leaves)
{
    struct {
        const accel_tree *tree;
        const float *row;
    } walks[WALKS];
    uint32_t walking[WALKS];
    uint32_t count = 0, started = 0;
    for (const accel_tree *tree = trees; tree < trees + tree_count; tree++)
        for (int64_t row = 0; row < rows->count; row++, started++) {
            walks[started].tree = tree;
            walks[started].row = rows->values + row * rows->columns;
            leaves[started] = 0;
            walking[count++] = started;
        }
    const int64_t features = rows->columns;
    for (uint32_t kept; count; count = kept) {
        /* Leaves drop out in a pass of their own, which also waits for the nodes to arrive. */
        kept = 0;
        for (uint32_t i = 0; i < count; i++) {
            const uint32_t w = walking[kept] = walking[i];
            kept += walks[w].tree->nodes[leaves[w]].left != NO_CHILD;
        }
        for (uint32_t i = 0; i < kept; i++) {
            const uint32_t w = walking[i];
            const accel_tree *tree = walks[w].tree;
            const accel_node *n = &tree->nodes[leaves[w]];
            const int64_t children[2] = {n->left, n->right}, feature = n->feature;
            if (!split_is_sound(leaves[w], children[0], children[1], feature, tree->node_count,
                                features))
                return false;
            const float value = walks[w].row[feature];
            const bool left =
                (value <= n->threshold) | ((isnan(value) != 0) & (n->missing_left != 0));
            leaves[w] = (int32_t)children[!left];
            prefetch_node(&tree->nodes[leaves[w]]);
        }
    }
    return true;
}
