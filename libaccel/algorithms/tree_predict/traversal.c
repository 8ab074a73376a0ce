#include "libaccel/algorithms/tree_predict/traversal.h"

#include "libaccel/model/ensemble.h"

#define UNROLL_LANES _Pragma("GCC unroll 16")

enum {
    /* Enough paths to hide a load from the L2 cache, though a few offsets spill from registers. */
    LANES = 16,
    LINE_WORDS = 16,
    /* A path misses the cache a few times, and each miss costs as much as streaming a few lines. */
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

/* A node's words, the row's value in its column, and the outcome of comparing them. */
typedef struct {
    uint32_t column, threshold, next;
    encoded_value value;
    uint32_t right; /* 1 or 0; not valid for a split by hash */
} comparison;

/* Evaluates a node without branching: it makes every kind of test that `flags` allows, and masks
 * select the result. Here and below, `flags` is a constant superset of the tree's flags. */
SPECIALISED comparison compare(const uint32_t *node, const uint32_t *sets, uint32_t flags,
                               const encoded_value *lane_values)
{
    const uint32_t column = node[COLUMN], threshold = node[THRESHOLD];
    const encoded_value value = lane_values[flags ? column & ~(uint32_t)COLUMN_FLAGS : column];
    uint32_t right = threshold < value;
    if (flags & BY_SET) {
        const uint32_t by_set = -(column & BY_SET);
        right ^= (right ^ sets[(threshold + value / 32) & by_set] >> value % 32) & column & BY_SET;
    }
    return (comparison){column, threshold, node[NEXT], value, right};
}

/* Returns whether a split by hash goes right. For any other split, returns `right`. */
static inline uint32_t right_by_hash(uint32_t column, uint32_t seed, encoded_value value,
                                     uint32_t right)
{
    const uint32_t known = ~category_hash(seed ^ (value - 1)), missing = column / MISSING_RIGHT;
    const uint32_t hashed = known ^ ((known ^ missing) & -(uint32_t)(value == 0));
    return right ^ ((right ^ hashed) & column / BY_HASH & 1);
}

SPECIALISED size_t step(const uint32_t *words, const uint32_t *sets, uint32_t flags, size_t offset,
                        const encoded_value *lane_values)
{
    const comparison c = compare(words + offset, sets, flags, lane_values);
    return c.next +
           (flags & BY_HASH ? right_by_hash(c.column, c.threshold, c.value, c.right) : c.right);
}

/* Takes LANES rows from the root down to the tree's average depth. */
SPECIALISED void step_lanes(const packed_tree *tree, uint32_t flags, const encoded_value *encoded,
                            size_t *offsets)
{
    const uint32_t *words = tree->words, *sets = tree->sets;
    size_t at[LANES];
    UNROLL_LANES
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = packed_root(tree);
    for (int64_t level = tree->depth; level > 0; level--) {
        UNROLL_LANES
        for (int lane = 0; lane < LANES; lane++)
            at[lane] = step(words, sets, flags, at[lane], encoded + lane);
    }
    memcpy(offsets, at, sizeof at);
}

/* The same, with the hashes in a loop of their own, which is vectorised. */
SPECIALISED void step_hashed_lanes(const packed_tree *tree, uint32_t flags,
                                   const encoded_value *encoded, size_t *offsets)
{
    const uint32_t *words = tree->words, *sets = tree->sets;
    uint32_t at[LANES], columns[LANES], seeds[LANES], lane_values[LANES], rights[LANES];
    for (int lane = 0; lane < LANES; lane++)
        at[lane] = packed_root(tree);
    for (int64_t level = tree->depth; level > 0; level--) {
        UNROLL_LANES
        for (int lane = 0; lane < LANES; lane++) {
            const comparison c = compare(words + at[lane], sets, flags, encoded + lane);
            at[lane] = c.next;
            columns[lane] = c.column;
            seeds[lane] = c.threshold;
            lane_values[lane] = c.value;
            rights[lane] = c.right;
        }
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++)
            at[lane] += right_by_hash(columns[lane], seeds[lane], lane_values[lane], rights[lane]);
    }
    for (int lane = 0; lane < LANES; lane++)
        offsets[lane] = at[lane];
}

/* Not inlined, so that the lanes have the registers to themselves. */
static __attribute__((noinline)) void
step_numeric_lanes(const packed_tree *tree, const encoded_value *encoded, size_t *offsets)
{
    step_lanes(tree, 0, encoded, offsets);
}

static __attribute__((noinline)) void
step_categorical_lanes(const packed_tree *tree, const encoded_value *encoded, size_t *offsets)
{
    if (tree->flags == BY_SET)
        step_lanes(tree, BY_SET, encoded, offsets);
    else if (tree->flags == BY_HASH)
        step_hashed_lanes(tree, BY_HASH, encoded, offsets);
    else
        step_hashed_lanes(tree, BY_SET | BY_HASH, encoded, offsets);
}

/* First takes every row to the tree's average depth, with no test for leaves. Rows whose leaves are
 * deeper then stay on the `active` list until they reach them. */
SPECIALISED void traverse_rows(const packed_tree *tree, uint32_t flags, const encoded_value *panels,
                               int64_t panel_size, int64_t rows, int32_t *leaves)
{
    const uint32_t *words = tree->words, *sets = tree->sets;
    const encoded_value *row_values[MAX_PATHS];
    size_t offsets[MAX_PATHS], active[MAX_PATHS], count = 0;
    for (size_t first = 0; first < (size_t)rows; first += LANES) {
        const encoded_value *encoded = panels + first / PANEL * panel_size + first % PANEL;
        (flags ? step_categorical_lanes : step_numeric_lanes)(tree, encoded, offsets + first);
        for (int lane = 0; lane < LANES; lane++)
            row_values[first + lane] = encoded + lane;
    }
    UNROLL_LANES
    for (size_t row = 0; row < (size_t)rows; row++) {
        const uint32_t *node = words + offsets[row];
        leaves[row] = (int32_t)node[THRESHOLD];
        active[count] = row;
        count += node[COLUMN] != 0;
    }
    for (size_t kept; count; count = kept) {
        kept = 0;
        for (size_t i = 0; i < count; i++) {
            const size_t row = active[i];
            const size_t next = step(words, sets, flags, offsets[row], row_values[row]);
            offsets[row] = step(words, sets, flags, next, row_values[row]);
        }
        for (size_t i = 0; i < count; i++) {
            const size_t row = active[kept] = active[i];
            leaves[row] = (int32_t)words[offsets[row] + THRESHOLD];
            kept += words[offsets[row] + COLUMN] != 0;
        }
    }
}

void traverse_packed(const packed_tree *tree, const encoded_value *panels, int64_t panel_size,
                     int64_t rows, int32_t *leaves)
{
    if (!tree->flags)
        traverse_rows(tree, 0, panels, panel_size, rows, leaves);
    else if (tree->flags == BY_SET)
        traverse_rows(tree, BY_SET, panels, panel_size, rows, leaves);
    else if (tree->flags == BY_HASH)
        traverse_rows(tree, BY_HASH, panels, panel_size, rows, leaves);
    else
        traverse_rows(tree, BY_SET | BY_HASH, panels, panel_size, rows, leaves);
}

/* `categorical` is a constant, so that numeric trees pay nothing for it. */
SPECIALISED bool traverse_nodes(const accel_ensemble *e, bool categorical, int64_t first_tree,
                                int64_t tree_count, const accel_matrix *X, int64_t begin,
                                int64_t end, int32_t *restrict leaves)
{
    const accel_node_layout layout = *layout_of(e);
    const accel_matrix v = *X;
    const accel_tree *trees = e->trees + first_tree;
    struct {
        const char *node;
        const accel_tree *tree;
        int64_t row_start;
    } paths[MAX_PATHS];
    int32_t active[MAX_PATHS], count = 0;
    for (const accel_tree *tree = trees; tree < trees + tree_count; tree++)
        for (int64_t row = begin; row < end; row++, count++) {
            paths[count].node = (const char *)tree->nodes;
            paths[count].tree = tree;
            paths[count].row_start = row * v.row_stride;
            leaves[count] = 0;
            active[count] = count;
        }
    for (int32_t kept; count; count = kept) {
        kept = 0;
        for (int32_t i = 0; i < count; i++) {
            const int32_t w = active[kept] = active[i];
            kept += node_integer(paths[w].node, layout.left) != NO_CHILD;
        }
        for (int32_t i = 0; i < kept; i++) {
            const int32_t w = active[i];
            const accel_tree *tree = paths[w].tree;
            const char *node = paths[w].node;
            const int64_t children[2] = {node_integer(node, layout.left),
                                         node_integer(node, layout.right)};
            const int64_t feature = node_integer(node, layout.feature);
            const double threshold = node_real(node, layout.threshold);
            if (!split_is_valid(leaves[w], children[0], children[1], feature, tree->node_count,
                                v.columns))
                return false;
            const split_rule rule =
                categorical ? ensemble_rule(e, tree - e->trees, leaves[w], feature, threshold)
                            : numeric_rule(&layout, node);
            if (rule.kind == UNKNOWN_SPLIT_KIND)
                return false;
            const double value =
                load_value(v.data, v.type, paths[w].row_start + feature * v.column_stride);
            const bool left = rule.kind != ACCEL_SPLIT_NUMERIC
                                  ? category_goes_left(&rule, node[layout.missing_left], value)
                              : isnan(value) ? node[layout.missing_left] != 0
                                             : (float)value <= threshold;
            leaves[w] = (int32_t)children[!left];
            paths[w].node = node = node_at(&layout, tree->nodes, children[!left]);
            __builtin_prefetch(node + layout.left);
            __builtin_prefetch(node + layout.threshold);
            __builtin_prefetch(node + layout.missing_left);
        }
    }
    return true;
}

bool traverse_in_place(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                       const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves)
{
    return may_have_categories(e)
               ? traverse_nodes(e, true, first_tree, tree_count, X, begin, end, leaves)
               : traverse_nodes(e, false, first_tree, tree_count, X, begin, end, leaves);
}
