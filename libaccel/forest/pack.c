#include "libaccel/forest/pack.h"

#include "libaccel/forest/ensemble.h"

enum {
    /* Nodes are sorted into leaves and splits this many at a time, so that no branch tells them
     * apart. The run before is fetched meanwhile. */
    RUN = 32
};

static inline void settle(uint32_t *words, uint32_t place, loose_node node)
{
    words[place + LIMIT] = node.limit;
    words[place + COLUMN] = node.column;
    words[place + NEXT] = node.next < place ? node.next : place;
}

bool pack_tree(const accel_tree *tree, key_layout layout, loose_node *scratch, packed_tree *packed)
{
    const accel_node *nodes = tree->nodes;
    const int64_t node_count = tree->node_count;
    uint32_t *words = packed->words, place = 0;
    /* Backwards, so that each split finds its children done. */
    for (int64_t end = node_count; end > 0; end -= RUN) {
        const int64_t begin = greatest(0, end - RUN), ahead = least(begin, 2 * RUN);
        int64_t splits[RUN], count = 0;
        for (int64_t i = end - 1; i >= begin; i--) {
            __builtin_prefetch(nodes + i - ahead);
            scratch[i] = (loose_node){(uint32_t)i, 0, UINT32_MAX};
            splits[count] = i;
            count += nodes[i].left != NO_CHILD;
        }
        for (int64_t s = 0; s < count; s++, place += PAIR_WORDS) {
            const int64_t i = splits[s];
            const int64_t left = nodes[i].left, right = nodes[i].right, feature = nodes[i].feature;
            if (!split_is_sound(i, left, right, feature, node_count, layout.features))
                return false;
            settle(words, place, scratch[left]);
            settle(words, place + 1, scratch[right]);
            const int64_t column = key_column(layout, feature, nodes[i].missing_left);
            scratch[i] =
                (loose_node){threshold_key(nodes[i].threshold), (uint32_t)column * PANEL, place};
        }
    }
    settle(words, place, scratch[0]);
    settle(words, place + 1, scratch[0]);
    packed->pairs = place / PAIR_WORDS + 1;
    return true;
}
