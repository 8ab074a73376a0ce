#include "libaccel/forest/walk.h"

#include "libaccel/forest/ensemble.h"

#define UNROLL_LANES _Pragma("GCC unroll 8")
#define SPECIALISED static inline __attribute__((always_inline))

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

/* `r` is null if no split has a set. */
SPECIALISED size_t step(const uint32_t *words, const ranking *r, size_t place,
                        const row_key *lane_keys)
{
    const uint32_t *node = words + place;
    const row_key key = lane_keys[node[COLUMN]];
    if (!r)
        return node[NEXT] + (node[LIMIT] < key);
    const uint32_t by_set = -(uint32_t)(node[COLUMN] >= r->first_set_column * PANEL);
    const uint32_t member = set_has(&r->sets[node[LIMIT] & by_set], (uint8_t)key);
    return node[NEXT] + ((member & by_set) | ((node[LIMIT] < key) & ~by_set));
}

SPECIALISED void step_lanes(const packed_tree *tree, const ranking *r, const row_key *keys,
                            size_t *places)
{
    const uint32_t *words = tree->words;
    size_t at[LANES];
    UNROLL_LANES
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = packed_root(tree);
    for (int64_t level = tree->depth; level > 0; level--) {
        UNROLL_LANES
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = step(words, r, at[lane], keys + lane);
    }
    memcpy(places, at, sizeof at);
}

/* Kept apart from its caller, so that the lanes have the registers to themselves. */
static __attribute__((noinline)) void walk_lanes(const packed_tree *tree, const ranking *r,
                                                 const row_key *keys, size_t *places)
{
    if (r)
        step_lanes(tree, r, keys, places);
    else
        step_lanes(tree, NULL, keys, places);
}

/* Every row first takes as many steps as the average one needs, with no tests between. Those that
 * go deeper then stay on a list until they reach their leaves. */
SPECIALISED void walk_rows(const packed_tree *tree, const ranking *r, const row_key *panels,
                           int64_t panel_keys, int64_t rows, int32_t *leaves)
{
    const uint32_t *words = tree->words;
    const row_key *row_keys[WALKS];
    size_t places[WALKS], walking[WALKS], count = 0;
    for (size_t first = 0; first < (size_t)rows; first += LANES) {
        const row_key *keys = panels + first / PANEL * panel_keys + first % PANEL;
        walk_lanes(tree, r, keys, places + first);
        for (int lane = 0; lane < LANES; lane++)
            row_keys[first + lane] = keys + lane;
    }
    UNROLL_LANES
    for (size_t row = 0; row < (size_t)rows; row++) {
        const uint32_t *node = words + places[row];
        leaves[row] = (int32_t)node[LIMIT];
        walking[count] = row;
        count += node[COLUMN] != 0;
    }
    for (size_t kept; count; count = kept) {
        kept = 0;
        for (size_t i = 0; i < count; i++) {
            const size_t row = walking[i];
            places[row] = step(words, r, step(words, r, places[row], row_keys[row]), row_keys[row]);
        }
        for (size_t i = 0; i < count; i++) {
            const size_t row = walking[kept] = walking[i];
            leaves[row] = (int32_t)words[places[row] + LIMIT];
            kept += words[places[row] + COLUMN] != 0;
        }
    }
}

void walk_packed(const packed_tree *tree, const ranking *r, const row_key *panels,
                 int64_t panel_keys, int64_t rows, int32_t *leaves)
{
    if (r && r->set_count)
        walk_rows(tree, r, panels, panel_keys, rows, leaves);
    else
        walk_rows(tree, NULL, panels, panel_keys, rows, leaves);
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
            prefetch_bytes(&tree->nodes[leaves[w]], sizeof *n);
        }
    }
    return true;
}
