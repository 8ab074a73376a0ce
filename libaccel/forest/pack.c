#include "libaccel/forest/pack.h"

#include "libaccel/forest/ensemble.h"

enum {
    /* Nodes are sorted into leaves and splits this many at a time, so that no branch tells them
     * apart. */
    RUN = 32,
    NODES_AHEAD = 64,
    DEEPEST_GUESS = 64
};

static inline void settle(uint32_t *words, uint32_t place, loose_node node)
{
    words[place + LIMIT] = node.limit;
    words[place + COLUMN] = node.column;
    words[place + NEXT] = node.next < place ? node.next : place;
}

static void settle_root(packed_tree *packed, uint32_t place, loose_node root, int64_t root_rows,
                        uint64_t training_steps)
{
    settle(packed->words, place, root);
    settle(packed->words, place + 1, root);
    packed->pairs = place / PAIR_WORDS + 1;
    const uint64_t rows = (uint64_t)greatest(1, root_rows);
    packed->depth = clamp((int64_t)((training_steps + rows / 2) / rows), 1, DEEPEST_GUESS);
}

bool pack_tree(const accel_tree *tree, key_layout layout, loose_node *scratch, packed_tree *packed)
{
    const accel_node *nodes = tree->nodes;
    const int64_t node_count = tree->node_count;
    uint32_t *words = packed->words, place = 0;
    uint64_t training_steps = 0;
    /* Backwards, so that each split finds its children done. */
    for (int64_t end = node_count; end > 0; end -= RUN) {
        const int64_t begin = greatest(0, end - RUN);
        int64_t splits[RUN], count = 0;
        for (int64_t i = end - 1; i >= begin; i--) {
            scratch[i] = (loose_node){(uint32_t)i, 0, UINT32_MAX};
            splits[count] = i;
            count += nodes[i].left != NO_CHILD;
        }
        for (int64_t s = 0; s < count; s++, place += PAIR_WORDS) {
            /* Every other node is a split. */
            const int64_t ahead = greatest(0, end - NODES_AHEAD - 2 * s), i = splits[s];
            __builtin_prefetch(nodes + ahead);
            __builtin_prefetch(nodes + greatest(0, ahead - 1));
            const int64_t left = nodes[i].left, right = nodes[i].right, feature = nodes[i].feature;
            if (!split_is_sound(i, left, right, feature, node_count, layout.features))
                return false;
            settle(words, place, scratch[left]);
            settle(words, place + 1, scratch[right]);
            const int64_t column = key_column(layout, feature, nodes[i].missing_left);
            scratch[i] =
                (loose_node){threshold_key(nodes[i].threshold), (uint32_t)column * PANEL, place};
            training_steps += (uint64_t)nodes[i].rows;
        }
    }
    packed->values = tree->values;
    settle_root(packed, place, scratch[0], nodes[0].rows, training_steps);
    return true;
}

bool pack_ranked_tree(const accel_ensemble *e, int64_t tree, const ranking *r, loose_node *scratch,
                      double *values, packed_tree *packed)
{
    uint32_t place = 0;
    uint64_t training_steps = 0;
    accel_node n = {0};
    for (int64_t i = e->trees[tree].node_count - 1; i >= 0; i--) {
        values[i] = ensemble_read(e, tree, i, &n);
        scratch[i] = (loose_node){(uint32_t)i, 0, UINT32_MAX};
        if (n.left == NO_CHILD)
            continue;
        ranked_split split;
        if (!ranking_translate(r, e, tree, i, &n, &split))
            return false;
        settle(packed->words, place, scratch[split.left]);
        settle(packed->words, place + 1, scratch[split.right]);
        scratch[i] = (loose_node){split.limit, split.column * PANEL, place};
        training_steps += (uint64_t)n.rows;
        place += PAIR_WORDS;
    }
    packed->values = values;
    settle_root(packed, place, scratch[0], n.rows, training_steps);
    return true;
}
