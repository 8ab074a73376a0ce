/* Extra trees: one random threshold, or seed of a hash of categories, for each feature drawn.
 * Several are drawn before any is turned into a key, so that their searches wait for memory
 * together. */
#include "libaccel/algorithms/exact_trees/splitter.h"

enum {
    TOGETHER = 16,
    FEW_ROWS = 8,
    MAX_SEED_DRAWS = 100
};

typedef struct {
    const float *values;
    int32_t key, span; /* the highest key at or under the threshold is among these */
    uint32_t number;   /* the draw that places the threshold */
    uint32_t seed;     /* for categories; otherwise 0 */
    double low, high;  /* the values at the ends; for a ranked column, fetched later */
    double threshold;
} cut;

static bool varies(const column *c, key_range range)
{
    if (range.lowest == range.highest)
        return false;
    return c->values ? keys_are_apart(c, range.lowest, range.highest)
                     : value_of_code(range.highest) > value_of_code(range.lowest) + SPLIT_GAP;
}

static bool hash_sends_right(const column *c, ordering by, uint32_t seed, int32_t key)
{
    if (key == by.missing_key)
        return key != first_key(c);
    return !hash_sends_left(seed, (uint32_t)(c->values ? c->values[key] : value_of_code(key)));
}

void hash_sides(const tree_problem *p, ordering by, uint32_t seed, const int32_t *keys,
                int32_t count, int32_t *sides)
{
    const column c = p->X->columns[by.feature];
    if (!c.values && count > FEW_ROWS)
        p->kernels->hash_codes(keys, count, by.missing_key, seed, sides);
    else
        for (int32_t i = 0; i < count; i++)
            sides[i] = hash_sends_right(&c, by, seed, keys[i]);
}

/* Draws until a seed leaves neither side empty. Each does so with a chance of a half or more. */
static uint32_t draw_seed(split_search *s, const column *c, ordering by, const int32_t *keys)
{
    uint32_t seed = 0;
    for (int draws = 0; draws < MAX_SEED_DRAWS; draws++) {
        seed = 1 + draws_number(&s->draws) % (DRAW_LIMIT - 1);
        const bool first = hash_sends_right(c, by, seed, keys[0]);
        for (int32_t i = 1; i < s->ledger.count; i++)
            if (hash_sends_right(c, by, seed, keys[i]) != first)
                return seed;
    }
    return seed;
}

/* For a few rows, the kernels' calls and their vector loads of fresh stores would be most of the
 * cost. */
static key_range gather_with_range(const split_search *s, const key_source *source, int32_t *keys)
{
    const node_image *image = &s->ledger.image;
    if (image->count > FEW_ROWS) {
        s->problem->kernels->gather(source, image->rows, image->count, keys);
        return s->problem->kernels->find_range(keys, image->count);
    }
    const key_source own = *source;
    key_range range = {INT32_MAX, INT32_MIN};
    for (int32_t i = 0, count = image->count; i < count; i++) {
        const int32_t stored = source_key(&own, image->rows[i]);
        const int32_t key = keys[i] = stored ? stored : own.zero_key;
        range.lowest = key < range.lowest ? key : range.lowest;
        range.highest = key > range.highest ? key : range.highest;
    }
    return range;
}

/* False if the feature is constant. Leaves the new ordering's keys in `keys`. */
static bool draw_cut(split_search *s, int32_t feature, int32_t *keys, cut *out)
{
    const tree_problem *p = s->problem;
    const node_image *image = &s->ledger.image;
    const column *c = columns_draw(p->X, &s->draws, feature);
    if (column_is_constant(c))
        return false;
    ordering by = {feature, first_key(c)};
    key_source source = columns_source(p->X, by, image->count);
    key_range range = gather_with_range(s, &source, keys);
    if (!varies(c, range))
        return false;

    const bool categorical = is_categorical(p, feature);
    const bool side_first = p->options.missing_side_first || categorical;
    const uint32_t early_number = side_first ? 0 : draws_number(&s->draws);
    if (range.lowest == first_key(c)) {
        range.lowest = p->kernels->key_after(keys, image->count, range.lowest);
        if (draws_number(&s->draws) % 2 == 0) {
            source.zero_key = by.missing_key = c->distinct + 1;
            p->kernels->gather(&source, image->rows, image->count, keys);
        }
    }
    s->orderings[s->ordering_count++] = by;
    if (categorical) {
        *out = (cut){.values = c->values, .span = 1, .seed = draw_seed(s, c, by, keys)};
        return true;
    }
    const uint32_t number = side_first ? draws_number(&s->draws) : early_number;
    *out = (cut){.values = c->values, .key = range.lowest, .number = number};
    if (c->values) {
        __builtin_prefetch(c->values + range.lowest);
        __builtin_prefetch(c->values + range.highest);
        out->span = range.highest - range.lowest + 1;
    } else {
        out->low = value_of_code(range.lowest);
        out->high = value_of_code(range.highest);
    }
    return true;
}

static void draw_threshold(cut *c)
{
    if (c->values) {
        c->low = c->values[c->key];
        c->high = c->values[c->key + c->span - 1];
    }
    c->threshold = (c->high - c->low) * c->number / DRAW_LIMIT + c->low;
    c->threshold = c->threshold == c->high ? c->low : c->threshold;
}

static void place_by_code(cut *c)
{
    const float nearest = (float)c->threshold;
    c->key = code_of(nearest) - (nearest > c->threshold);
}

/* Any key will do that sends the same rows left as the threshold. */
static void place_among_rows(cut *c, const int32_t *keys, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        const int32_t passing = keys[i] & -(int32_t)(c->values[keys[i]] <= c->threshold);
        c->key = passing > c->key ? passing : c->key;
    }
}

static void place_by_halving(cut *cuts, int32_t count)
{
    for (int32_t spans = 2; spans > 1;) {
        spans = 0;
        for (cut *c = cuts; c < cuts + count; c++) {
            const int32_t half = c->span / 2;
            c->key += half & -(int32_t)(c->values[c->key + half] <= c->threshold);
            spans |= c->span -= half;
        }
    }
}

static void offer_hash(split_search *s, int32_t index, const int32_t *keys, uint32_t seed)
{
    hash_sides(s->problem, s->orderings[index], seed, keys, s->ledger.count, s->sides);
    tally_up_to(&s->left, &s->ledger, s->sides, 0);
    (void)search_offer(s, index, keys, (int32_t)seed, UNKNOWN_KEY);
}

static void offer_threshold(split_search *s, int32_t index, const int32_t *keys, cut *c)
{
    if (!c->values)
        place_by_code(c);
    else if (s->ledger.count <= FEW_ROWS)
        place_among_rows(c, keys, s->ledger.count);
    tally_up_to(&s->left, &s->ledger, keys, c->key);
    if (search_offer(s, index, keys, c->key, UNKNOWN_KEY))
        s->best.threshold = c->threshold;
}

/* The cuts are those of the last orderings. */
static void offer_cuts(split_search *s, cut *cuts, int32_t count)
{
    const int32_t rows = s->ledger.count;
    const bool coded = count > 0 && !cuts->values;
    for (cut *c = cuts; c < cuts + count; c++)
        if (!c->seed)
            draw_threshold(c);
    if (!coded && rows > FEW_ROWS)
        place_by_halving(cuts, count);
    s->cached_start = s->ordering_count - count;
    s->cached_count = count;
    for (int32_t i = 0, index = s->cached_start; i < count; i++, index++) {
        const int32_t *keys = search_keys(s, index);
        if (cuts[i].seed)
            offer_hash(s, index, keys, cuts[i].seed);
        else
            offer_threshold(s, index, keys, &cuts[i]);
        /* All splits of two rows score the same. */
        if (rows == 2 && s->best.ordering >= 0)
            break;
    }
}

void search_at_random(split_search *s)
{
    s->key_stride = s->ledger.image.stride + ROW_PADDING;
    const int64_t room = min(TOGETHER, s->key_room / s->key_stride);
    cut cuts[TOGETHER];
    int32_t count = 0;
    for (int32_t feature; !search_should_stop(s) && (feature = draws_next(&s->draws)) >= 0;) {
        s->cached_count = 0;
        const bool drawn = draw_cut(s, feature, s->keys + count * s->key_stride, &cuts[count]);
        draws_report(&s->draws, !drawn);
        count += drawn;
        if (count == room) {
            offer_cuts(s, cuts, count);
            count = 0;
        }
    }
    offer_cuts(s, cuts, count);
}
