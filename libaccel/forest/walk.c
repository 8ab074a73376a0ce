#include "libaccel/forest/walk.h"

#include "libaccel/forest/ensemble.h"

#define EACH_LANE _Pragma("GCC unroll 8") for (int lane = 0; lane < LANES; lane++)

enum {
    /* As many places as stay in registers. */
    LANES = 8,
    LINE_WORDS = 16,
    /* A walk misses the cache a few times, and each miss costs as much as streaming a few lines. */
    LINES_PER_ROW = 16,
    /* Any more would push the first out of a core's cache. */
    MOST_PREFETCHED_WORDS = 1 << 18
};

void prefetch_packed(const packed_tree *tree, int64_t rows)
{
    const int64_t words = tree->pairs * PAIR_WORDS;
    if (words <= least(MOST_PREFETCHED_WORDS, rows * LINES_PER_ROW * LINE_WORDS))
        for (int64_t word = 0; word < words; word += LINE_WORDS)
            __builtin_prefetch(tree->words + word, 0, 2);
}

/* Returns 0 if every lane was already at a leaf. */
static inline uint32_t step(const uint32_t *words, const row_key *keys, size_t places[LANES])
{
    uint32_t columns = 0;
    EACH_LANE {
        const uint32_t *node = words + places[lane];
        const size_t column = node[COLUMN];
        columns |= (uint32_t)column;
        places[lane] = node[NEXT] + (node[LIMIT] < keys[column + lane]);
    }
    return columns;
}

void walk_packed(const packed_tree *tree, const row_key *panels, int64_t panel_keys, int64_t rows,
                 int32_t *leaves)
{
    const uint32_t *words = tree->words;
    for (int64_t row = 0; row < rows; row += LANES) {
        const row_key *keys = panels + row / PANEL * panel_keys + row % PANEL;
        size_t places[LANES];
        EACH_LANE places[lane] = packed_root(tree);
        do
            (void)step(words, keys, places);
        while (step(words, keys, places));
        EACH_LANE leaves[row + lane] = (int32_t)words[places[lane] + LIMIT];
    }
}

/* A node may straddle two cache lines. */
static inline void prefetch_node(const accel_node *node)
{
    __builtin_prefetch(&node->left);
    __builtin_prefetch(&node->missing_left);
}

bool walk_in_place(const accel_tree *trees, int64_t tree_count, const accel_matrix *X,
                   int64_t begin, int64_t end, int32_t *leaves)
{
    const accel_matrix v = *X;
    struct {
        const accel_tree *tree;
        int64_t row_start;
    } walks[WALKS];
    int32_t walking[WALKS], count = 0;
    for (const accel_tree *tree = trees; tree < trees + tree_count; tree++)
        for (int64_t row = begin; row < end; row++, count++) {
            walks[count].tree = tree;
            walks[count].row_start = row * v.row_stride;
            leaves[count] = 0;
            walking[count] = count;
        }
    for (int32_t kept; count; count = kept) {
        kept = 0;
        for (int32_t i = 0; i < count; i++) {
            const int32_t w = walking[kept] = walking[i];
            kept += walks[w].tree->nodes[leaves[w]].left != NO_CHILD;
        }
        for (int32_t i = 0; i < kept; i++) {
            const int32_t w = walking[i];
            const accel_tree *tree = walks[w].tree;
            const accel_node *n = &tree->nodes[leaves[w]];
            const int64_t children[2] = {n->left, n->right}, feature = n->feature;
            if (!split_is_sound(leaves[w], children[0], children[1], feature, tree->node_count,
                                v.columns))
                return false;
            const float value =
                (float)load_value(v.data, v.type, walks[w].row_start + feature * v.column_stride);
            const bool left = isnan(value) ? n->missing_left : value <= n->threshold;
            leaves[w] = (int32_t)children[!left];
            prefetch_node(&tree->nodes[leaves[w]]);
        }
    }
    return true;
}
