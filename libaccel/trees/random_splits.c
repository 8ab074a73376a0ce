/* Extra trees: one random threshold for each feature drawn. */
#include "libaccel/trees/search.h"

/* A key that sends the same rows left as a threshold in the node's range does. */
static int32_t key_for(const column *c, const int32_t *keys, int32_t count, key_range range,
                       double threshold)
{
    enum {
        FEW_ROWS = 24
    };
    int32_t key = range.lowest;
    if (count <= FEW_ROWS) {
        for (int32_t i = 0; i < count; i++) {
            const int32_t passing = c->values[keys[i]] <= threshold ? keys[i] : 0;
            key = passing > key ? passing : key;
        }
        return key;
    }
    for (int32_t span = range.highest - key + 1; span > 1; span -= span / 2)
        key += c->values[key + span / 2] <= threshold ? span / 2 : 0;
    return key;
}

void search_at_random(split_search *s)
{
    const tree_problem *p = s->problem;
    const int32_t count = s->ledger.count;
    for (int32_t feature; (feature = draws_next(&s->draws)) >= 0;) {
        const column *c = columns_draw(p->X, feature);
        const int32_t index = s->ordering_count;
        s->orderings[index] = (ordering){feature, 0};
        int32_t *keys = search_keys(s, index);
        s->cached_count = 0;
        key_range range = p->kernels->find_range(keys, count);
        const bool constant =
            range.lowest == range.highest || !keys_are_apart(c, range.lowest, range.highest);
        draws_report(&s->draws, constant);
        if (constant)
            continue;

        const bool has_missing = range.lowest == 0;
        if (has_missing)
            range.lowest = p->kernels->key_after(keys, count, 0);
        const double low = c->values[range.lowest], high = c->values[range.highest];
        double threshold = (high - low) * draws_number(&s->draws) / DRAW_LIMIT + low;
        threshold = threshold == high ? low : threshold;
        const int32_t key = key_for(c, keys, count, range, threshold);
        if (has_missing && draws_number(&s->draws) % 2 == 0) {
            s->orderings[index].missing_key = c->distinct + 1;
            keys = search_keys(s, index);
        }
        s->ordering_count++;
        tally_up_to(&s->left, &s->ledger, keys, key);
        if (search_offer(s, index, keys, key, UNKNOWN_KEY))
            s->best.threshold = threshold;
    }
}
