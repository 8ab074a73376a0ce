#include "libaccel/algorithms/tree_predict/pack.h"

#include "libaccel/model/ensemble.h"

enum {
    /* Nodes are separated into leaves and splits this many at a time, which avoids an unpredictable
     * branch for each node. */
    NODE_BATCH = 32,
    NODES_AHEAD = 64,
    MAX_AVERAGE_DEPTH = 64
};

/* Writes a node at `offset`. A leaf's `next` is UINT32_MAX, which becomes its own offset. */
static inline void store_node(uint32_t *words, size_t offset, packed_node node)
{
    words[offset + THRESHOLD] = node.threshold;
    words[offset + COLUMN] = node.column;
    words[offset + NEXT] = node.next < (uint32_t)offset ? node.next : (uint32_t)offset;
}

/* Writes the root as the last pair, and estimates the average depth of a leaf. `training_steps` is
 * the sum of the training rows of all splits. */
static void store_root(packed_tree *packed, uint32_t offset, packed_node root, int64_t root_rows,
                       uint64_t training_steps)
{
    store_node(packed->words, offset, root);
    store_node(packed->words, offset + 1, root);
    packed->pairs = offset / PAIR_WORDS + 1;
    const uint64_t rows = (uint64_t)max(1, root_rows);
    packed->depth = clamp((int64_t)((training_steps + rows / 2) / rows), 1, MAX_AVERAGE_DEPTH);
}

/* A set has a bit for each category, and one for missing values. */
static int64_t set_words(int64_t categories)
{
    return categories / 32 + 1;
}

int64_t max_set_words(const accel_ensemble *e)
{
    int64_t words = 0;
    for (int64_t f = 0; !e->unrounded && may_have_categories(e) && f < e->features; f++) {
        const int64_t count = category_list_of(e, f).count;
        if (count >= 0 && count <= MAX_BITSET_CATEGORIES)
            words = max(words, set_words(count));
    }
    return words;
}

static inline packed_node numeric_split(row_encoding encoding, int64_t feature, double threshold,
                                        bool missing_left, uint32_t offset)
{
    const int64_t column = encoded_column(encoding, feature, missing_left);
    return (packed_node){sortable_threshold(threshold), (uint32_t)column * PANEL, offset};
}

/* Packs a categorical split. A bitset is appended to the tree's sets, inverted to list what goes
 * right, and shifted by one bit because rows hold each code plus one. */
static inline packed_node categorical_split(const split_rule *rule, row_encoding encoding,
                                            int64_t feature, bool missing_left, uint32_t offset,
                                            packed_tree *packed)
{
    const uint32_t column = (uint32_t)encoded_column(encoding, feature, false) * PANEL;
    if (rule->kind == ACCEL_SPLIT_HASH) {
        packed->flags |= BY_HASH;
        return (packed_node){rule_set_word(rule, 0),
                             column | BY_HASH | (missing_left ? 0 : MISSING_RIGHT), offset};
    }
    const int64_t first = packed->set_words, words = set_words(rule->categories.count);
    uint32_t carry = missing_left;
    for (int64_t w = 0; w < words; w++) {
        const uint32_t left = w < SET_WORDS ? rule_set_word(rule, w) : 0;
        packed->sets[first + w] = ~(left << 1 | carry);
        carry = left >> 31;
    }
    packed->set_words += words;
    packed->flags |= BY_SET;
    return (packed_node){(uint32_t)first, column | BY_SET, offset};
}

/* `categorical` is a constant, so that numeric trees pay nothing for it. */
SPECIALISED bool pack_nodes(const accel_ensemble *e, int64_t tree, row_encoding encoding,
                            bool categorical, packed_node *restrict scratch, packed_tree *packed)
{
    const accel_node_layout layout = *layout_of(e);
    const void *nodes = e->trees[tree].nodes;
    const int64_t node_count = e->trees[tree].node_count;
    uint32_t *restrict words = packed->words;
    size_t offset = 0;
    uint64_t training_steps = 0;
    /* Go backwards, so that a split's children are packed before it. */
    for (int64_t end = node_count; end > 0; end -= NODE_BATCH) {
        const int64_t begin = max(0, end - NODE_BATCH);
        int64_t splits[NODE_BATCH], count = 0;
        for (int64_t i = end - 1; i >= begin; i--) {
            scratch[i] = (packed_node){(uint32_t)i, 0, UINT32_MAX};
            splits[count] = i;
            count += node_integer(node_at(&layout, nodes, i), layout.left) != NO_CHILD;
        }
        for (int64_t s = 0; s < count; s++, offset += PAIR_WORDS) {
            /* Half the nodes are splits, so each split prefetches two nodes of a later batch. */
            const int64_t i = splits[s];
            const char *ahead = node_at(&layout, nodes, max(0, end - NODES_AHEAD - 2 * s));
            __builtin_prefetch(ahead + 128);
            __builtin_prefetch(ahead + 64);
            __builtin_prefetch(ahead);
            const char *node = node_at(&layout, nodes, i);
            const int64_t left = node_integer(node, layout.left),
                          right = node_integer(node, layout.right);
            const int64_t feature = node_integer(node, layout.feature);
            const double threshold = node_real(node, layout.threshold);
            const bool missing_left = node[layout.missing_left];
            if (!split_is_valid(i, left, right, feature, node_count, encoding.features))
                return false;
            const split_rule rule = categorical ? ensemble_rule(e, tree, i, feature, threshold)
                                                : numeric_rule(&layout, node);
            if (rule.kind == UNKNOWN_SPLIT_KIND)
                return false;
            store_node(words, offset, scratch[left]);
            store_node(words, offset + 1, scratch[right]);
            scratch[i] =
                rule.kind == ACCEL_SPLIT_NUMERIC
                    ? numeric_split(encoding, feature, threshold, missing_left, offset)
                    : categorical_split(&rule, encoding, feature, missing_left, offset, packed);
            training_steps += (uint64_t)node_integer(node, layout.rows);
        }
    }
    store_root(packed, offset, scratch[0], node_integer(nodes, layout.rows), training_steps);
    return true;
}

bool pack_tree(const accel_ensemble *e, int64_t tree, row_encoding encoding, packed_node *scratch,
               packed_tree *packed)
{
    packed->values = e->trees[tree].values;
    return may_have_categories(e) ? pack_nodes(e, tree, encoding, true, scratch, packed)
                                  : pack_nodes(e, tree, encoding, false, scratch, packed);
}

static packed_node binned_node(const threshold_bins *bins, const binned_split *split,
                               uint32_t offset, packed_tree *packed)
{
    if (split->column < bins->first_set_column)
        return (packed_node){split->threshold, split->column * PANEL, offset};
    packed->sets = (uint32_t *)bins->sets;
    packed->flags = BY_SET;
    return (packed_node){split->threshold * SET_WORDS, split->column * PANEL | BY_SET, offset};
}

bool pack_any_tree(const accel_ensemble *e, int64_t tree, row_encoding encoding,
                   const threshold_bins *bins, packed_node *scratch, double *values,
                   packed_tree *packed)
{
    const bool copies_values = values_per_node(e) == 1;
    uint32_t offset = 0;
    uint64_t training_steps = 0;
    accel_node n = {0};
    for (int64_t i = e->trees[tree].node_count - 1; i >= 0; i--) {
        values[i] = ensemble_read_node(e, tree, i, &n);
        scratch[i] = (packed_node){(uint32_t)i, 0, UINT32_MAX};
        if (n.left == NO_CHILD)
            continue;
        binned_split split = {.left = n.left, .right = n.right};
        if (bins) {
            if (!threshold_bins_translate(bins, e, tree, i, &n, &split))
                return false;
            scratch[i] = binned_node(bins, &split, offset, packed);
        } else {
            const split_rule rule = checked_rule(e, tree, i, &n);
            if (rule.kind == UNKNOWN_SPLIT_KIND)
                return false;
            scratch[i] =
                rule.kind == ACCEL_SPLIT_NUMERIC
                    ? numeric_split(encoding, n.feature, n.threshold, n.missing_left, offset)
                    : categorical_split(&rule, encoding, n.feature, n.missing_left, offset, packed);
        }
        store_node(packed->words, offset, scratch[split.left]);
        store_node(packed->words, offset + 1, scratch[split.right]);
        training_steps += (uint64_t)n.rows;
        offset += PAIR_WORDS;
    }
    packed->values = copies_values ? values : e->trees[tree].values;
    store_root(packed, offset, scratch[0], n.rows, training_steps);
    return true;
}
