/* Checks each kernel of exact_trees_kernels. */
#include "check.h"
#include "libaccel/algorithms/exact_trees/ranks.h"
#include "libaccel/model/node_layout.h"
#include "libaccel/ops/exact_trees_kernels.h"

/* Followed by ROW_PADDING more, as a node's arrays are. */
static int32_t *draw_integers(check_run *t, int64_t count, int64_t low, int64_t high)
{
    int32_t *values = guarded_alloc(t, count + ROW_PADDING, sizeof *values);
    for (int64_t i = 0; i < count + ROW_PADDING; i++)
        values[i] = (int32_t)draw_between(t, low, high);
    return values;
}

/* From all equal to all distinct, and up to the highest that a tree has. */
static int32_t *draw_ranks(check_run *t, int64_t count)
{
    const int64_t span = ((int64_t)1 << draw_size(t, 0, 30, 16)) - 1;
    const int64_t lowest = one_in(t, 2) ? MAX_TREE_ROWS - span : 0;
    return draw_integers(t, count, lowest, lowest + span);
}

/* At one of the ranks, or beside it. */
static int32_t draw_threshold(check_run *t, const int32_t *ranks, int32_t count)
{
    const int32_t rank = ranks[draw_between(t, 0, count - 1)];
    return rank + (int32_t)draw_between(t, -1, 1);
}

static int32_t draw_row_count(check_run *t)
{
    return (int32_t)draw_size(t, 1, 600, 1024);
}

/* For a pass that reads `bytes` of each row, and takes some steps on them. */
static void set_row_work(check_run *t, int64_t count, int bytes, int steps)
{
    t->work[BYTES_LOADED] = count * bytes;
    t->work[INTEGER_STEPS] = count * steps;
}

static void check_values_to_bits(check_run *t)
{
    const int32_t count = draw_row_count(t);
    const float *values = draw_floats(t, count, draw_kind(t, NOT_FINITE));
    int32_t *ranks = guarded_alloc(t, count, sizeof *ranks), missing;
    RUN(t, missing = t->kernels->trees->values_to_bits(values, count, ranks));
    set_row_work(t, count, 4, 8);
    for (int32_t i = 0; i < count; i++) {
        missing -= isnan(values[i]) != 0;
        EXPECT(t, isnan(values[i]) ? ranks[i] == 0 : bits_to_value(ranks[i]) == values[i]);
        if (i > 0 && ranks[i] && ranks[i - 1])
            EXPECT(t, (ranks[i] < ranks[i - 1]) == (values[i] < values[i - 1]));
    }
    EXPECT(t, missing == 0);
}

static void check_gather(check_run *t)
{
    const int32_t count = draw_row_count(t), all = 2 * count;
    rank_source source = {.stride = draw_size(t, 1, 3, 1)};
    source.rank_bytes = 1 << draw_size(t, 0, 2, 1);
    source.zero_rank = one_in(t, 2) ? MAX_TREE_ROWS : 0;
    uint8_t *bytes = guarded_alloc(t, all * source.stride, (size_t)source.rank_bytes);
    for (int64_t i = 0; i < all * source.stride * source.rank_bytes; i++)
        bytes[i] = one_in(t, 2) ? 0 : (uint8_t)draw_bits(t);
    source.ranks = bytes;
    const int32_t *rows = draw_integers(t, count, 0, all - 1);
    int32_t *ranks = guarded_alloc(t, count + ROW_PADDING, sizeof *ranks);
    RUN(t, t->kernels->trees->gather(&source, rows, count, ranks));
    t->work[LOADS] = 2 * count;
    t->work[STORES] = count;
    SAME_ITEMS(t, ranks, count);
    for (int32_t i = 0; i < count; i++) {
        const int32_t rank = source_rank(&source, rows[i]);
        EXPECT(t, ranks[i] == (rank ? rank : source.zero_rank));
    }
}

static void check_find_range(check_run *t)
{
    const int32_t count = draw_row_count(t);
    int32_t *ranks = draw_ranks(t, count);
    rank_range range;
    RUN(t, range = t->kernels->trees->find_range(ranks, count));
    set_row_work(t, count, 4, 2);
    SAME_ITEMS(t, &range, 1);
    SAME_ITEMS(t, ranks, count);
}

/* ---- Gain bounds ---- */

static void describe_classes(check_run *t, quantized_node *q, int32_t classes)
{
    q->weight_counters = q->counter_count = q->term_count = classes;
    for (int32_t i = 0; i < classes; i++)
        q->terms[i] = (gain_term){i, NO_COUNTER, 0, 0, 0, 1, q->weight * 0x1p-20F};
    for (int32_t row = 0; row < q->count; row++) {
        q->counters[row] = (int32_t)draw_between(t, 0, classes - 1);
        gain_term *c = &q->terms[q->counters[row]];
        c->share += (float)q->increments[row] / q->weight;
        c->row_mask |= row < SMALL_NODE ? lane_bit(row) : 0;
    }
}

static void describe_target(check_run *t, quantized_node *q)
{
    const int64_t update = q->updates++ * q->stride;
    q->weight_counters = q->term_count = 1;
    q->counter_count = 3;
    q->terms[0] = (gain_term){1, 2, 1, first_lanes(q->count), 0, 1, 2.F * q->count};
    for (int32_t row = 0; row < q->count; row++) {
        q->increments[update + row] = (int32_t)draw_between(t, -(1 << 20), 1 << 20);
        q->counters[update + row] = q->increments[update + row] < 0 ? 2 : 1;
    }
}

/* A node of some classes or of one target, as node_stats_prepare_bounds() would leave it. */
static quantized_node draw_node(check_run *t, int32_t count)
{
    enum {
        MAX_CLASSES = 5,
        MAX_UPDATES = 3
    };
    quantized_node q = {.count = count, .updates = 1, .stride = count + ROW_PADDING};
    q.counters = guarded_alloc_zeroed(t, MAX_UPDATES * q.stride, sizeof(int32_t));
    q.increments = guarded_alloc_zeroed(t, MAX_UPDATES * q.stride, sizeof(int32_t));
    q.terms = guarded_alloc(t, MAX_CLASSES, sizeof(gain_term));
    const int64_t heaviest = one_in(t, 2) ? 1 << 20 : 3;
    for (int32_t row = 0; row < count; row++)
        q.total_increment += q.increments[row] = (int32_t)draw_between(t, 1, heaviest);
    q.weight = (float)q.total_increment;
    q.weight_error = heaviest > 3 ? (float)count : 0;
    q.min_weight = one_in(t, 3) ? q.weight / 8 : 0.999F;
    if (one_in(t, 2))
        describe_target(t, &q);
    else
        describe_classes(t, &q, (int32_t)draw_size(t, 1, MAX_CLASSES, 3));
    q.weight_per_d = q.counter_count > q.weight_counters ? 0x1p-20F : 0.7F;
    q.margin = 1 + 0x1p-22F * (float)(q.term_count + 32);
    q.absolute_margin = 0x1p-40F * q.weight;
    q.bucket_bits = (int32_t)draw_size(t, MIN_BUCKET_BITS, MAX_BUCKET_BITS, 8);
    q.min_rows = one_in(t, 3) ? 2 + count / 8 : 1;
    q.row_counter = NO_COUNTER;
    if (q.min_rows > 1) {
        const int64_t update = q.updates++ * q.stride;
        q.row_counter = q.counter_count++;
        for (int32_t row = 0; row < count; row++) {
            q.counters[update + row] = q.row_counter;
            q.increments[update + row] = 1;
        }
    }
    return q;
}

/* The margin is what a gain bound allows for its own rounding. */
static double gain_tolerance(const quantized_node *q, float gain)
{
    return fabsf(gain) * (q->margin - 1);
}

static void check_bound_rows(check_run *t)
{
    const quantized_node q = draw_node(t, (int32_t)draw_size(t, 2, SMALL_NODE, SMALL_NODE));
    const int32_t orders = (int32_t)draw_size(t, 1, 7, 6);
    const int32_t *ranks = draw_ranks(t, orders * SMALL_NODE);
    float *bounds = guarded_alloc(t, orders, SMALL_NODE * sizeof *bounds), highest;
    RUN(t, highest = t->kernels->trees->bound_rows(&q, ranks, orders, bounds));
    /* A comparison and an addition for each pair of rows, once for weights and once for classes. */
    t->work[INTEGER_STEPS] = 4 * orders * q.count * q.count;
    CLOSE_TO_PLAIN(t, highest, gain_tolerance(&q, highest));
    for (int32_t i = 0; i < orders * SMALL_NODE; i++)
        if (i % SMALL_NODE < q.count)
            CLOSE_TO_PLAIN(t, bounds[i], gain_tolerance(&q, bounds[i]));
}

static void check_mask_at_least(check_run *t)
{
    const int32_t count = (int32_t)draw_size(t, 1, SMALL_NODE, SMALL_NODE);
    const float *bounds = draw_floats(t, SMALL_NODE, draw_kind(t, NOT_FINITE));
    const float cutoff = bounds[draw_between(t, 0, count - 1)];
    uint32_t mask;
    RUN(t, mask = t->kernels->trees->mask_at_least(bounds, count, cutoff));
    set_row_work(t, count, 4, 1);
    for (int lane = 0; lane < count; lane++)
        EXPECT(t, (mask >> lane & 1) == (bounds[lane] >= cutoff));
}

static void check_mask_up_to(check_run *t)
{
    const int32_t count = (int32_t)draw_size(t, 1, SMALL_NODE, SMALL_NODE);
    const int32_t *ranks = draw_ranks(t, count), rank = draw_threshold(t, ranks, count);
    uint32_t mask;
    RUN(t, mask = t->kernels->trees->mask_up_to(ranks, count, rank));
    set_row_work(t, count, 4, 1);
    for (int lane = 0; lane < SMALL_NODE; lane++)
        EXPECT(t, (mask >> lane & 1) == (lane < count && ranks[lane] <= rank));
}

static void check_fill_histogram(check_run *t)
{
    const quantized_node q = draw_node(t, draw_row_count(t));
    int32_t *ranks = draw_ranks(t, q.count);
    const rank_range range = t->kernels->trees->find_range(ranks, q.count);
    int32_t *histogram = guarded_alloc(t, histogram_cells(&q), sizeof *histogram);
    RUN(t, t->kernels->trees->fill_histogram(&q, ranks, range, histogram));
    t->work[LOADS] = 3 * q.count * q.updates;
    t->work[STORES] = q.count * q.updates;
    uint32_t *expected = guarded_alloc_zeroed(t, histogram_cells(&q), sizeof *expected);
    const bucket_map map = map_buckets(range, q.bucket_bits);
    for (int32_t row = 0; row < q.count; row++) {
        int32_t bucket = 0;
        while (last_rank_of(map, bucket) < ranks[row])
            bucket++;
        for (int64_t at = row; at < q.updates * q.stride; at += q.stride)
            expected[(q.counters[at] << q.bucket_bits) + bucket] += (uint32_t)q.increments[at];
    }
    EXPECT(t, memcmp(histogram, expected, (size_t)histogram_cells(&q) * sizeof *expected) == 0);
}

static void check_bound_buckets(check_run *t)
{
    const exact_trees_kernels *kernels = t->kernels->trees;
    const quantized_node q = draw_node(t, SMALL_NODE + draw_row_count(t));
    int32_t *ranks = draw_ranks(t, q.count);
    const rank_range range = kernels->find_range(ranks, q.count);
    const int32_t used = buckets_used(range, q.bucket_bits);
    int32_t *histogram = guarded_alloc(t, histogram_cells(&q), sizeof *histogram);
    kernels->fill_histogram(&q, ranks, range, histogram);
    int32_t *carries = guarded_alloc(t, q.term_count, sizeof *carries);
    int32_t *weights = guarded_alloc(t, used, sizeof *weights);
    float *bounds = guarded_alloc(t, used, sizeof *bounds);
    bucket_summary found;
    RUN(t, found = kernels->bound_buckets(&q, histogram, range, carries, bounds, weights));
    t->work[MULTIPLY_ADDS] = used * (7 * q.term_count + 5);
    SAME_ITEMS(t, weights, used);
    CLOSE_TO_PLAIN(t, found.bound, gain_tolerance(&q, found.bound));
    CLOSE_TO_PLAIN(t, found.likely, gain_tolerance(&q, found.bound));
    for (int32_t bucket = 0; bucket < used; bucket++)
        CLOSE_TO_PLAIN(t, bounds[bucket], gain_tolerance(&q, bounds[bucket]));
}

/* ---- Passes over ranks ---- */

static void check_select(check_run *t)
{
    const int32_t count = draw_row_count(t), *ranks = draw_ranks(t, count);
    const int32_t lowest = draw_threshold(t, ranks, count);
    const int32_t width = (int32_t)draw_size(t, 0, 1 << 28, 1024);
    const rank_range range = {lowest, lowest + width};
    uint64_t *items = guarded_alloc(t, count, sizeof *items);
    int32_t found;
    RUN(t, found = t->kernels->trees->select(ranks, count, range, items));
    set_row_work(t, count, 4, 2);
    SAME_INTEGER(t, found);
    SAME_ITEMS(t, items, clamp(found, 0, count));
}

static int64_t *draw_addends(check_run *t, int32_t count)
{
    int64_t *values = guarded_alloc(t, count + ROW_PADDING, sizeof *values);
    for (int32_t i = 0; i < count + ROW_PADDING; i++)
        values[i] = draw_between(t, -((int64_t)1 << 50), (int64_t)1 << 50);
    return values;
}

static void check_sum_up_to(check_run *t)
{
    const int32_t count = draw_row_count(t), *ranks = draw_ranks(t, count);
    const int32_t rank = draw_threshold(t, ranks, count);
    const int64_t *values = draw_addends(t, count);
    int64_t sum;
    RUN(t, sum = t->kernels->trees->sum_up_to(ranks, count, rank, values));
    set_row_work(t, count, 12, 3);
    SAME_INTEGER(t, sum);
}

static void check_sum_marked_up_to(check_run *t)
{
    const int32_t count = draw_row_count(t), *ranks = draw_ranks(t, count);
    const int32_t rank = draw_threshold(t, ranks, count), *marks = draw_integers(t, count, 0, 1);
    const int64_t *values = draw_addends(t, count);
    int64_t sum;
    RUN(t, sum = t->kernels->trees->sum_marked_up_to(ranks, count, rank, values, marks));
    set_row_work(t, count, 16, 4);
    SAME_INTEGER(t, sum);
}

static void check_count_up_to(check_run *t)
{
    const int32_t count = draw_row_count(t), *ranks = draw_ranks(t, count);
    const int32_t rank = draw_threshold(t, ranks, count);
    int32_t found;
    RUN(t, found = t->kernels->trees->count_up_to(ranks, count, rank));
    set_row_work(t, count, 4, 2);
    SAME_INTEGER(t, found);
}

static void check_next_rank(check_run *t)
{
    const int32_t count = draw_row_count(t), *ranks = draw_ranks(t, count);
    const int32_t rank = draw_threshold(t, ranks, count);
    int32_t next;
    RUN(t, next = t->kernels->trees->next_rank(ranks, count, rank));
    set_row_work(t, count, 4, 2);
    SAME_INTEGER(t, next);
}

static void check_count_smaller(check_run *t)
{
    const int32_t count = (int32_t)draw_size(t, 1, 257, 64);
    int32_t *ranks = draw_ranks(t, count),
            *counts = guarded_alloc(t, count + ROW_PADDING, sizeof *counts);
    RUN(t, t->kernels->trees->count_smaller(ranks, count, counts));
    t->work[INTEGER_STEPS] = 2 * count * count;
    SAME_ITEMS(t, counts, count);
    for (int32_t i = 0; i < count; i++) {
        int32_t lower = 0;
        for (int32_t other = 0; other < count; other++)
            lower += ranks[other] < ranks[i];
        EXPECT(t, counts[i] == lower);
    }
}

static void check_hash_categories(check_run *t)
{
    const int32_t count = draw_row_count(t), missing_rank = one_in(t, 2) ? INT32_MIN : INT32_MAX;
    const int64_t highest = ((int64_t)1 << draw_size(t, 0, 24, 8)) - 1;
    const int32_t *codes = draw_integers(t, count, -1, highest);
    const uint32_t seed = (uint32_t)draw_bits(t);
    int32_t *ranks = guarded_alloc(t, count + ROW_PADDING, sizeof *ranks);
    int32_t *sides = guarded_alloc(t, count + ROW_PADDING, sizeof *sides);
    for (int32_t i = 0; i < count; i++)
        ranks[i] = codes[i] < 0 ? missing_rank : value_to_bits((float)codes[i]);
    RUN(t, t->kernels->trees->hash_categories(ranks, count, missing_rank, seed, sides));
    set_row_work(t, count, 4, 16);
    SAME_ITEMS(t, sides, count);
    for (int32_t i = 0; i < count; i++)
        EXPECT(t, sides[i] == (codes[i] < 0 ? missing_rank > 0
                                            : !hash_sends_left(seed, (uint32_t)codes[i])));
}

static const table_entry entries[] = {
    KERNEL(exact_trees_kernels, values_to_bits),   KERNEL(exact_trees_kernels, gather),
    KERNEL(exact_trees_kernels, find_range),       KERNEL(exact_trees_kernels, bound_rows),
    KERNEL(exact_trees_kernels, mask_at_least),    KERNEL(exact_trees_kernels, mask_up_to),
    KERNEL(exact_trees_kernels, fill_histogram),   KERNEL(exact_trees_kernels, bound_buckets),
    KERNEL(exact_trees_kernels, select),           KERNEL(exact_trees_kernels, sum_up_to),
    KERNEL(exact_trees_kernels, sum_marked_up_to), KERNEL(exact_trees_kernels, count_up_to),
    KERNEL(exact_trees_kernels, next_rank),        KERNEL(exact_trees_kernels, count_smaller),
    KERNEL(exact_trees_kernels, hash_categories),
};
const checklist tree_checks = CHECKLIST(exact_trees_kernels, entries);
