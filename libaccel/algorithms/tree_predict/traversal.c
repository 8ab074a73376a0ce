#include "libaccel/algorithms/tree_predict/traversal.h"

#include "libaccel/model/ensemble.h"

#define UNROLL_LANES _Pragma("GCC unroll 16")

enum {
    /* Enough walks to hide a load from the second-level cache. A few places spill from registers.
     */
    LANES = 16,
    LINE_WORDS = 16,
    /* A walk misses the cache a few times, and each miss costs as much as streaming a few lines. */
    LINES_PER_ROW = 16,
    /* Any more would push the first out of a core's cache. */
    MAX_PREFETCHED_WORDS = 1 << 18
};

void prefetch_packed(const packed_tree *tree, int64_t rows)
{
    const int64_t words = tree->pairs * PAIR_WORDS;
    if (words + tree->set_words > min(MAX_PREFETCHED_WORDS, rows * LINES_PER_ROW * LINE_WORDS))
        return;
    for (int64_t word = 0; word < words; word += LINE_WORDS)
        __builtin_prefetch(tree->words + word, 0, 2);
    for (int64_t word = 0; word < tree->set_words; word += LINE_WORDS)
        __builtin_prefetch(tree->sets + word, 0, 2);
}

/* A node, and a row's key for it. */
typedef struct {
    uint32_t column, limit, next;
    row_key key;
    uint32_t right; /* 1 or 0, by any test but a hash */
} comparison;

/* Here and below, `flags` is a constant that includes the tree's. Each test that it allows is made,
 * and masks choose among them. */
SPECIALISED comparison compare(const uint32_t *node, const uint32_t *sets, uint32_t flags,
                               const row_key *lane_keys)
{
    const uint32_t column = node[COLUMN], limit = node[LIMIT];
    const row_key key = lane_keys[flags ? column & ~(uint32_t)COLUMN_FLAGS : column];
    uint32_t right = limit < key;
    if (flags & BY_SET) {
        const uint32_t by_set = -(column & BY_SET);
        right ^= (right ^ sets[(limit + key / 32) & by_set] >> key % 32) & column & BY_SET;
    }
    return (comparison){column, limit, node[NEXT], key, right};
}

/* Replaces `right` if the split is by hash. */
static inline uint32_t right_by_hash(uint32_t column, uint32_t seed, row_key key, uint32_t right)
{
    const uint32_t known = ~category_hash(seed ^ (key - 1)), missing = column / MISSING_RIGHT;
    const uint32_t hashed = known ^ ((known ^ missing) & -(uint32_t)(key == 0));
    return right ^ ((right ^ hashed) & column / BY_HASH & 1);
}

SPECIALISED size_t step(const uint32_t *words, const uint32_t *sets, uint32_t flags, size_t place,
                        const row_key *lane_keys)
{
    const comparison c = compare(words + place, sets, flags, lane_keys);
    return c.next + (flags & BY_HASH ? right_by_hash(c.column, c.limit, c.key, c.right) : c.right);
}

SPECIALISED void step_lanes(const packed_tree *tree, uint32_t flags, const row_key *keys,
                            size_t *places)
{
    const uint32_t *words = tree->words, *sets = tree->sets;
    size_t at[LANES];
    UNROLL_LANES
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = packed_root(tree);
    for (int64_t level = tree->depth; level > 0; level--) {
        UNROLL_LANES
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = step(words, sets, flags, at[lane], keys + lane);
    }
    memcpy(places, at, sizeof at);
}

/* The same, with the hashes in a loop of their own, which is vectorised. */
SPECIALISED void step_hashed_lanes(const packed_tree *tree, uint32_t flags, const row_key *keys,
                                   size_t *places)
{
    const uint32_t *words = tree->words, *sets = tree->sets;
    uint32_t at[LANES], columns[LANES], seeds[LANES], lane_keys[LANES], rights[LANES];
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = packed_root(tree);
    for (int64_t level = tree->depth; level > 0; level--) {
        UNROLL_LANES
        for (int lane = 0; lane < LANES; lane++) {
            const comparison c = compare(words + at[lane], sets, flags, keys + lane);
            at[lane] = c.next;
            columns[lane] = c.column;
            seeds[lane] = c.limit;
            lane_keys[lane] = c.key;
            rights[lane] = c.right;
        }
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++)
            at[lane] += right_by_hash(columns[lane], seeds[lane], lane_keys[lane], rights[lane]);
    }
    for (int lane = 0; lane < LANES; lane++)
        places[lane] = at[lane];
}

/* Kept apart from its caller, so that the lanes have the registers to themselves. */
static __attribute__((noinline)) void walk_numeric_lanes(const packed_tree *tree,
                                                         const row_key *keys, size_t *places)
{
    step_lanes(tree, 0, keys, places);
}

static __attribute__((noinline)) void walk_categorical_lanes(const packed_tree *tree,
                                                             const row_key *keys, size_t *places)
{
    if (tree->flags == BY_SET)
        step_lanes(tree, BY_SET, keys, places);
    else if (tree->flags == BY_HASH)
        step_hashed_lanes(tree, BY_HASH, keys, places);
    else
        step_hashed_lanes(tree, BY_SET | BY_HASH, keys, places);
}

/* Every row first takes as many steps as the average one needs, with no tests between. Those that
 * go deeper then stay on a list until they reach their leaves. */
SPECIALISED void walk_rows(const packed_tree *tree, uint32_t flags, const row_key *panels,
                           int64_t panel_keys, int64_t rows, int32_t *leaves)
{
    const uint32_t *words = tree->words, *sets = tree->sets;
    const row_key *row_keys[WALKS];
    size_t places[WALKS], walking[WALKS], count = 0;
    for (size_t first = 0; first < (size_t)rows; first += LANES) {
        const row_key *keys = panels + first / PANEL * panel_keys + first % PANEL;
        (flags ? walk_categorical_lanes : walk_numeric_lanes)(tree, keys, places + first);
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
            const size_t next = step(words, sets, flags, places[row], row_keys[row]);
            places[row] = step(words, sets, flags, next, row_keys[row]);
        }
        for (size_t i = 0; i < count; i++) {
            const size_t row = walking[kept] = walking[i];
            leaves[row] = (int32_t)words[places[row] + LIMIT];
            kept += words[places[row] + COLUMN] != 0;
        }
    }
}

void walk_packed(const packed_tree *tree, const row_key *panels, int64_t panel_keys, int64_t rows,
                 int32_t *leaves)
{
    if (!tree->flags)
        walk_rows(tree, 0, panels, panel_keys, rows, leaves);
    else if (tree->flags == BY_SET)
        walk_rows(tree, BY_SET, panels, panel_keys, rows, leaves);
    else if (tree->flags == BY_HASH)
        walk_rows(tree, BY_HASH, panels, panel_keys, rows, leaves);
    else
        walk_rows(tree, BY_SET | BY_HASH, panels, panel_keys, rows, leaves);
}

/* `categorical` is a constant, so that numeric trees pay nothing for it. */
SPECIALISED bool walk_nodes(const accel_ensemble *e, bool categorical, int64_t first_tree,
                            int64_t tree_count, const accel_matrix *X, int64_t begin, int64_t end,
                            int32_t *restrict leaves)
{
    const accel_node_layout at = *layout_of(e);
    const accel_matrix v = *X;
    const accel_tree *trees = e->trees + first_tree;
    struct {
        const char *node;
        const accel_tree *tree;
        int64_t row_start;
    } walks[WALKS];
    int32_t walking[WALKS], count = 0;
    for (const accel_tree *tree = trees; tree < trees + tree_count; tree++)
        for (int64_t row = begin; row < end; row++, count++) {
            walks[count].node = (const char *)tree->nodes;
            walks[count].tree = tree;
            walks[count].row_start = row * v.row_stride;
            leaves[count] = 0;
            walking[count] = count;
        }
    for (int32_t kept; count; count = kept) {
        kept = 0;
        for (int32_t i = 0; i < count; i++) {
            const int32_t w = walking[kept] = walking[i];
            kept += node_integer(walks[w].node, at.left) != NO_CHILD;
        }
        for (int32_t i = 0; i < kept; i++) {
            const int32_t w = walking[i];
            const accel_tree *tree = walks[w].tree;
            const char *node = walks[w].node;
            const int64_t children[2] = {node_integer(node, at.left), node_integer(node, at.right)};
            const int64_t feature = node_integer(node, at.feature);
            const double threshold = node_real(node, at.threshold);
            if (!split_is_sound(leaves[w], children[0], children[1], feature, tree->node_count,
                                v.columns))
                return false;
            const split_rule rule =
                categorical ? ensemble_rule(e, tree - e->trees, leaves[w], feature, threshold)
                            : numeric_rule(&at, node);
            if (rule.kind == UNKNOWN_SPLIT_KIND)
                return false;
            const double value =
                load_value(v.data, v.type, walks[w].row_start + feature * v.column_stride);
            const bool left = rule.kind != ACCEL_SPLIT_NUMERIC
                                  ? category_goes_left(&rule, node[at.missing_left], value)
                              : isnan(value) ? node[at.missing_left] != 0
                                             : (float)value <= threshold;
            leaves[w] = (int32_t)children[!left];
            walks[w].node = node = node_at(&at, tree->nodes, children[!left]);
            __builtin_prefetch(node + at.left);
            __builtin_prefetch(node + at.threshold);
            __builtin_prefetch(node + at.missing_left);
        }
    }
    return true;
}

bool walk_in_place(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                   const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves)
{
    return may_have_categories(e)
               ? walk_nodes(e, true, first_tree, tree_count, X, begin, end, leaves)
               : walk_nodes(e, false, first_tree, tree_count, X, begin, end, leaves);
}
