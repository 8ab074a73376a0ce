#include "libaccel/algorithms/tree_predict/pack.h"

#include "libaccel/model/ensemble.h"

enum {
    /* Nodes are sorted into leaves and splits this many at a time, so that no branch tells them
     * apart. */
    RUN = 32,
    NODES_AHEAD = 64,
    DEEPEST_GUESS = 64
};

static inline void settle(uint32_t *words, size_t place, loose_node node)
{
    words[place + LIMIT] = node.limit;
    words[place + COLUMN] = node.column;
    words[place + NEXT] = node.next < (uint32_t)place ? node.next : (uint32_t)place;
}

static void settle_root(packed_tree *packed, uint32_t place, loose_node root, int64_t root_rows,
                        uint64_t training_steps)
{
    settle(packed->words, place, root);
    settle(packed->words, place + 1, root);
    packed->pairs = place / PAIR_WORDS + 1;
    const uint64_t rows = (uint64_t)max(1, root_rows);
    packed->depth = clamp((int64_t)((training_steps + rows / 2) / rows), 1, DEEPEST_GUESS);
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

static inline loose_node numeric_split(key_layout layout, int64_t feature, double threshold,
                                       bool missing_left, uint32_t place)
{
    const int64_t column = key_column(layout, feature, missing_left);
    return (loose_node){threshold_key(threshold), (uint32_t)column * PANEL, place};
}

/* Appends a bitset to the tree's sets. A key is a code plus one, so each bit moves up by one. */
static inline loose_node categorical_split(const split_rule *rule, key_layout layout,
                                           int64_t feature, bool missing_left, uint32_t place,
                                           packed_tree *packed)
{
    const uint32_t column = (uint32_t)key_column(layout, feature, false) * PANEL;
    if (rule->kind == ACCEL_SPLIT_HASH) {
        packed->flags |= BY_HASH;
        return (loose_node){rule_word(rule, 0),
                            column | BY_HASH | (missing_left ? 0 : MISSING_RIGHT), place};
    }
    const int64_t first = packed->set_words, words = set_words(rule->categories.count);
    uint32_t carry = missing_left;
    for (int64_t w = 0; w < words; w++) {
        const uint32_t left = w < SET_WORDS ? rule_word(rule, w) : 0;
        packed->sets[first + w] = ~(left << 1 | carry);
        carry = left >> 31;
    }
    packed->set_words += words;
    packed->flags |= BY_SET;
    return (loose_node){(uint32_t)first, column | BY_SET, place};
}

/* `categorical` is a constant, so that numeric trees pay nothing for it. */
SPECIALISED bool pack_nodes(const accel_ensemble *e, int64_t tree, key_layout layout,
                            bool categorical, loose_node *restrict scratch, packed_tree *packed)
{
    const accel_node_layout at = *layout_of(e);
    const void *nodes = e->trees[tree].nodes;
    const int64_t node_count = e->trees[tree].node_count;
    uint32_t *restrict words = packed->words;
    size_t place = 0;
    uint64_t training_steps = 0;
    /* Backwards, so that each split finds its children done. */
    for (int64_t end = node_count; end > 0; end -= RUN) {
        const int64_t begin = max(0, end - RUN);
        int64_t splits[RUN], count = 0;
        for (int64_t i = end - 1; i >= begin; i--) {
            scratch[i] = (loose_node){(uint32_t)i, 0, UINT32_MAX};
            splits[count] = i;
            count += node_integer(node_at(&at, nodes, i), at.left) != NO_CHILD;
        }
        for (int64_t s = 0; s < count; s++, place += PAIR_WORDS) {
            /* Every other node is a split, so each fetches two nodes of a later run. */
            const int64_t i = splits[s];
            const char *ahead = node_at(&at, nodes, max(0, end - NODES_AHEAD - 2 * s));
            __builtin_prefetch(ahead + 128);
            __builtin_prefetch(ahead + 64);
            __builtin_prefetch(ahead);
            const char *node = node_at(&at, nodes, i);
            const int64_t left = node_integer(node, at.left), right = node_integer(node, at.right);
            const int64_t feature = node_integer(node, at.feature);
            const double threshold = node_real(node, at.threshold);
            const bool missing_left = node[at.missing_left];
            if (!split_is_sound(i, left, right, feature, node_count, layout.features))
                return false;
            const split_rule rule = categorical ? ensemble_rule(e, tree, i, feature, threshold)
                                                : numeric_rule(&at, node);
            if (rule.kind == UNKNOWN_SPLIT_KIND)
                return false;
            settle(words, place, scratch[left]);
            settle(words, place + 1, scratch[right]);
            scratch[i] =
                rule.kind == ACCEL_SPLIT_NUMERIC
                    ? numeric_split(layout, feature, threshold, missing_left, place)
                    : categorical_split(&rule, layout, feature, missing_left, place, packed);
            training_steps += (uint64_t)node_integer(node, at.rows);
        }
    }
    settle_root(packed, place, scratch[0], node_integer(nodes, at.rows), training_steps);
    return true;
}

bool pack_tree(const accel_ensemble *e, int64_t tree, key_layout layout, loose_node *scratch,
               packed_tree *packed)
{
    packed->values = e->trees[tree].values;
    return may_have_categories(e) ? pack_nodes(e, tree, layout, true, scratch, packed)
                                  : pack_nodes(e, tree, layout, false, scratch, packed);
}

static loose_node ranked_node(const ranking *r, const ranked_split *split, uint32_t place,
                              packed_tree *packed)
{
    if (split->column < r->first_set_column)
        return (loose_node){split->limit, split->column * PANEL, place};
    packed->sets = (uint32_t *)r->sets;
    packed->flags = BY_SET;
    return (loose_node){split->limit * SET_WORDS, split->column * PANEL | BY_SET, place};
}

bool pack_read_tree(const accel_ensemble *e, int64_t tree, key_layout layout, const ranking *r,
                    loose_node *scratch, double *values, packed_tree *packed)
{
    const bool copies_values = values_per_node(e) == 1;
    uint32_t place = 0;
    uint64_t training_steps = 0;
    accel_node n = {0};
    for (int64_t i = e->trees[tree].node_count - 1; i >= 0; i--) {
        values[i] = ensemble_read(e, tree, i, &n);
        scratch[i] = (loose_node){(uint32_t)i, 0, UINT32_MAX};
        if (n.left == NO_CHILD)
            continue;
        ranked_split split = {.left = n.left, .right = n.right};
        if (r) {
            if (!ranking_translate(r, e, tree, i, &n, &split))
                return false;
            scratch[i] = ranked_node(r, &split, place, packed);
        } else {
            const split_rule rule = checked_rule(e, tree, i, &n);
            if (rule.kind == UNKNOWN_SPLIT_KIND)
                return false;
            scratch[i] =
                rule.kind == ACCEL_SPLIT_NUMERIC
                    ? numeric_split(layout, n.feature, n.threshold, n.missing_left, place)
                    : categorical_split(&rule, layout, n.feature, n.missing_left, place, packed);
        }
        settle(packed->words, place, scratch[split.left]);
        settle(packed->words, place + 1, scratch[split.right]);
        training_steps += (uint64_t)n.rows;
        place += PAIR_WORDS;
    }
    packed->values = copies_values ? values : e->trees[tree].values;
    settle_root(packed, place, scratch[0], n.rows, training_steps);
    return true;
}
