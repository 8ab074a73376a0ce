/* The random splitter of extra trees: one random threshold, or seed of a category hash, for each
 * feature drawn. Thresholds are turned into ranks in batches, so that the cache misses of their
 * binary searches overlap. */
#include "libaccel/algorithms/exact_trees/splitter.h"

enum {
    BATCH = 16,
    FEW_ROWS = 8,
    MAX_SEED_DRAWS = 100
};

typedef struct {
    const float *values;
    int32_t rank, span; /* the last rank not over the threshold is in [rank, rank + span) */
    uint32_t number;    /* the draw that places the threshold */
    uint32_t seed;      /* for categories; otherwise 0 */
    double low, high;   /* the values at the ends; for a ranked column, fetched later */
    double threshold;
} random_split;

static bool varies(const column *c, rank_range range)
{
    if (range.lowest == range.highest)
        return false;
    return c->values
               ? ranks_are_apart(c, range.lowest, range.highest)
               : bits_to_value(range.highest) > bits_to_value(range.lowest) + FEATURE_THRESHOLD;
}

static bool hash_sends_right(const column *c, feature_order by, uint32_t seed, int32_t rank)
{
    if (rank == by.missing_rank)
        return rank != first_rank(c);
    return !hash_sends_left(seed, (uint32_t)(c->values ? c->values[rank] : bits_to_value(rank)));
}

void hash_sides(const tree_problem *p, feature_order by, uint32_t seed, const int32_t *ranks,
                int32_t count, int32_t *sides)
{
    const column c = p->X->columns[by.feature];
    if (!c.values && count > FEW_ROWS)
        p->kernels->hash_categories(ranks, count, by.missing_rank, seed, sides);
    else
        for (int32_t i = 0; i < count; i++)
            sides[i] = hash_sends_right(&c, by, seed, ranks[i]);
}

/* Draws until a seed leaves neither side empty. Each does so with a chance of a half or more. */
static uint32_t draw_seed(splitter *s, const column *c, feature_order by, const int32_t *ranks)
{
    uint32_t seed = 0;
    for (int draws = 0; draws < MAX_SEED_DRAWS; draws++) {
        seed = 1 + draws_number(&s->draws) % (DRAW_LIMIT - 1);
        const bool first = hash_sends_right(c, by, seed, ranks[0]);
        for (int32_t i = 1; i < s->node.count; i++)
            if (hash_sends_right(c, by, seed, ranks[i]) != first)
                return seed;
    }
    return seed;
}

/* For a few rows, the kernels' calls and their vector loads of fresh stores would be most of the
 * cost. */
static rank_range gather_with_range(const splitter *s, const rank_source *source, int32_t *ranks)
{
    const quantized_node *q = &s->node.quantized;
    if (q->count > FEW_ROWS) {
        s->problem->kernels->gather(source, q->rows, q->count, ranks);
        return s->problem->kernels->find_range(ranks, q->count);
    }
    const rank_source own = *source;
    rank_range range = {INT32_MAX, INT32_MIN};
    for (int32_t i = 0, count = q->count; i < count; i++) {
        const int32_t stored = source_rank(&own, q->rows[i]);
        const int32_t rank = ranks[i] = stored ? stored : own.zero_rank;
        range.lowest = rank < range.lowest ? rank : range.lowest;
        range.highest = rank > range.highest ? rank : range.highest;
    }
    return range;
}

/* Draws a split and appends its order, leaving the node's ranks in `ranks`. Returns false if the
 * feature is constant. */
static bool draw_split(splitter *s, int32_t feature, int32_t *ranks, random_split *out)
{
    const tree_problem *p = s->problem;
    const quantized_node *q = &s->node.quantized;
    const column *c = columns_draw(p->X, &s->draws, feature);
    if (column_is_constant(c))
        return false;
    feature_order by = {feature, first_rank(c)};
    rank_source source = columns_source(p->X, by, q->count);
    rank_range range = gather_with_range(s, &source, ranks);
    if (!varies(c, range))
        return false;

    const bool categorical = is_categorical(p, feature);
    const bool side_first = p->options.missing_side_first || categorical;
    const uint32_t early_number = side_first ? 0 : draws_number(&s->draws);
    if (range.lowest == first_rank(c)) {
        range.lowest = p->kernels->next_rank(ranks, q->count, range.lowest);
        if (draws_number(&s->draws) % 2 == 0) {
            source.zero_rank = by.missing_rank = c->distinct + 1;
            p->kernels->gather(&source, q->rows, q->count, ranks);
        }
    }
    s->orders[s->order_count++] = by;
    if (categorical) {
        *out = (random_split){.values = c->values, .span = 1, .seed = draw_seed(s, c, by, ranks)};
        return true;
    }
    const uint32_t number = side_first ? draws_number(&s->draws) : early_number;
    *out = (random_split){.values = c->values, .rank = range.lowest, .number = number};
    if (c->values) {
        __builtin_prefetch(c->values + range.lowest);
        __builtin_prefetch(c->values + range.highest);
        out->span = range.highest - range.lowest + 1;
    } else {
        out->low = bits_to_value(range.lowest);
        out->high = bits_to_value(range.highest);
    }
    return true;
}

static void draw_threshold(random_split *c)
{
    if (c->values) {
        c->low = c->values[c->rank];
        c->high = c->values[c->rank + c->span - 1];
    }
    c->threshold = threshold_from_draw(c->number, c->low, c->high);
}

static void find_rank_from_bits(random_split *c)
{
    const float nearest = (float)c->threshold;
    c->rank = value_to_bits(nearest) - (nearest > c->threshold);
}

/* Any rank will do that sends the same rows left as the threshold. */
static void find_rank_among_rows(random_split *c, const int32_t *ranks, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        const int32_t passing = ranks[i] & -(int32_t)(c->values[ranks[i]] <= c->threshold);
        c->rank = passing > c->rank ? passing : c->rank;
    }
}

static void find_ranks_by_bisection(random_split *splits, int32_t count)
{
    for (int32_t spans = 2; spans > 1;) {
        spans = 0;
        for (random_split *c = splits; c < splits + count; c++) {
            const int32_t half = c->span / 2;
            c->rank += half & -(int32_t)(c->values[c->rank + half] <= c->threshold);
            spans |= c->span -= half;
        }
    }
}

static void try_hash(splitter *s, int32_t index, const int32_t *ranks, uint32_t seed)
{
    hash_sides(s->problem, s->orders[index], seed, ranks, s->node.count, s->sides);
    split_stats_up_to(&s->left, &s->node, s->sides, 0);
    (void)splitter_try(s, index, ranks, (int32_t)seed, UNKNOWN_RANK);
}

static void try_threshold(splitter *s, int32_t index, const int32_t *ranks, random_split *c)
{
    if (!c->values)
        find_rank_from_bits(c);
    else if (s->node.count <= FEW_ROWS)
        find_rank_among_rows(c, ranks, s->node.count);
    split_stats_up_to(&s->left, &s->node, ranks, c->rank);
    if (s->node.absolute)
        absolute_errors_by_sides(&s->node, ranks, c->rank);
    if (splitter_try(s, index, ranks, c->rank, UNKNOWN_RANK))
        s->best.threshold = c->threshold;
}

/* The splits belong to the last `count` orders. */
static void try_splits(splitter *s, random_split *splits, int32_t count)
{
    const int32_t rows = s->node.count;
    const bool unranked = count > 0 && !splits->values;
    for (random_split *c = splits; c < splits + count; c++)
        if (!c->seed)
            draw_threshold(c);
    if (!unranked && rows > FEW_ROWS)
        find_ranks_by_bisection(splits, count);
    s->cached_start = s->order_count - count;
    s->cached_count = count;
    for (int32_t i = 0, index = s->cached_start; i < count; i++, index++) {
        const int32_t *ranks = splitter_ranks(s, index);
        if (splits[i].seed)
            try_hash(s, index, ranks, splits[i].seed);
        else
            try_threshold(s, index, ranks, &splits[i]);
        /* All splits of two rows score the same. */
        if (rows == 2 && s->best.order >= 0 && s->best.order <= index)
            break;
    }
}

void splitter_search_random(splitter *s)
{
    s->rank_stride = s->node.quantized.stride + ROW_PADDING;
    const int64_t capacity = min(BATCH, s->rank_capacity / s->rank_stride);
    random_split splits[BATCH];
    int32_t count = 0;
    while (!splitter_should_stop(s)) {
        const int32_t feature = s->sparse ? splitter_draw_dense_feature(s) : draws_next(&s->draws);
        if (feature < 0)
            break;
        s->cached_count = 0;
        const bool drawn =
            draw_split(s, feature, s->ranks + count * s->rank_stride, &splits[count]);
        draws_report(&s->draws, !drawn);
        count += drawn;
        if (count == capacity) {
            try_splits(s, splits, count);
            count = 0;
        }
    }
    try_splits(s, splits, count);
}
