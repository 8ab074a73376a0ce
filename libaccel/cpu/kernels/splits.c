/* The kernels of libaccel/ops/exact_trees_kernels.h. */
#include "libaccel/core/sorting.h"
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/model/node_layout.h"
#include "libaccel/ops/ranked_columns.h"

enum {
    /* Vectors of a small node's splits that are bounded together. */
    BATCH = 3,
    COUNTED_VECTORS = 4
};

INLINE floats keep_if(ints condition, floats gain)
{
    return (floats)choose(condition, (ints)gain, (ints)splat(-1));
}

/* The inclusive prefix sums of the lanes, starting from `*carry`, which is set to the last sum. */
INLINE ints running_sums(ints v, int32_t *carry)
{
    const ints lane = lane_numbers();
    UNROLL
    for (int distance = 1; distance < FLOATS; distance *= 2)
        v += (ints)shuffle((floats){0}, (floats)v, lane + (FLOATS - distance));
    v += *carry;
    *carry = v[FLOATS - 1];
    return v;
}

#define GATHER(type)                                                       \
    _Pragma("GCC unroll 4") for (int32_t i = 0; i < count; i++) ranks[i] = \
        ((const type *)source.ranks)[rows[i] * stride]

INLINE void gather_by(rank_source source, int64_t stride, const int32_t *restrict rows,
                      int32_t count, int32_t *restrict ranks)
{
    if (source.rank_bytes == 1)
        GATHER(uint8_t);
    else if (source.rank_bytes == 2)
        GATHER(uint16_t);
    else
        GATHER(int32_t);
}

/* Hardware gathers are no faster, and far slower where their microcode has been patched. */
__attribute__((optimize("no-tree-vectorize"))) static void
read_ranks(const rank_source *source, const int32_t *rows, int32_t count, int32_t *ranks)
{
    if (source->stride == 1)
        gather_by(*source, 1, rows, count, ranks);
    else
        gather_by(*source, source->stride, rows, count, ranks);
}

static void gather(const rank_source *source, const int32_t *rows, int32_t count, int32_t *ranks)
{
    read_ranks(source, rows, count, ranks);
    const int32_t zero_rank = source->zero_rank;
    for (int32_t i = 0; zero_rank && i < count; i++)
        ranks[i] = ranks[i] ? ranks[i] : zero_rank;
}

static rank_range find_range(int32_t *ranks, int32_t count)
{
    const int32_t padded = (int32_t)round_up(count, FLOATS);
    store_ints(ranks + count, splat_int(ranks[0]));
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
    for (int32_t i = 0; i < padded; i++) {
        lowest = ranks[i] < lowest ? ranks[i] : lowest;
        highest = ranks[i] > highest ? ranks[i] : highest;
    }
    return (rank_range){lowest, highest};
}

/* The gain of a sum of scaled squares, when the lighter side has this weight. */
INLINE floats gain(const quantized_node *q, floats squares, floats lighter)
{
    return squares * (q->weight * q->margin) / (lighter * (q->weight - lighter)) +
           q->absolute_margin;
}

INLINE ints heavy_enough(const quantized_node *q, ints increment)
{
    return to_floats(increment) + q->weight_error >= q->min_weight;
}

INLINE floats lightest_possible(const quantized_node *q, ints left, ints right)
{
    return larger(smaller(to_floats(left), to_floats(right)) - q->weight_error,
                  splat(q->min_weight));
}

typedef struct {
    const int32_t *ranks[BATCH]; /* all the node's ranks, under each vector's order */
    ints limits[BATCH];
} row_vectors;

INLINE void sum_masked_rows(const row_vectors *v, uint32_t row_mask, const int32_t *increments,
                            ints *sums)
{
    UNROLL
    for (int i = 0; i < BATCH; i++)
        sums[i] = (ints){0};
    while (row_mask) {
        const int row = take_lane(&row_mask);
        const ints increment = splat_int(increments[row]);
        UNROLL
        for (int i = 0; i < BATCH; i++)
            sums[i] = add_up_to(sums[i], v->limits[i], v->ranks[i][row], increment);
    }
}

INLINE void bound_vectors(const quantized_node *q, const row_vectors *v, floats *bounds)
{
    const uint32_t all = first_lanes(q->count);
    ints left[BATCH], sums[BATCH];
    floats squares[BATCH] = {{0}};
    sum_masked_rows(v, all, q->increments, left);
    for (const gain_term *c = q->terms; c < q->terms + q->term_count; c++) {
        sum_masked_rows(v, c->row_mask, q->increments + c->update * q->stride, sums);
        UNROLL
        for (int i = 0; i < BATCH; i++) {
            const floats d =
                absolute(to_floats(sums[i]) - c->share * to_floats(left[i])) + c->max_error;
            squares[i] += c->scale * d * d;
        }
    }
    if (q->row_counter != NO_COUNTER)
        sum_masked_rows(v, all, q->increments + (q->updates - 1) * q->stride, sums);
    UNROLL
    for (int i = 0; i < BATCH; i++) {
        const ints right = q->total_increment - left[i];
        ints possible = (right > 0) & heavy_enough(q, left[i]) & heavy_enough(q, right);
        if (q->row_counter != NO_COUNTER)
            possible &= (sums[i] >= q->min_rows) & (q->count - sums[i] >= q->min_rows);
        const floats lighter = smaller(lightest_possible(q, left[i], right), splat(q->weight / 2));
        bounds[i] = keep_if(possible, gain(q, squares[i], lighter));
    }
}

static float bound_rows(const quantized_node *shared, const int32_t *ranks, int32_t orders,
                        float *bounds)
{
    const quantized_node q = *shared;
    floats highest = splat(-1);
    for (int32_t next = 0, end = orders * SMALL_NODE; next < end;) {
        row_vectors v;
        int32_t offsets[BATCH];
        UNROLL
        for (int i = 0; i < BATCH; i++) {
            offsets[i] = next < end ? next : offsets[0];
            const int32_t lane = offsets[i] % SMALL_NODE;
            v.ranks[i] = ranks + offsets[i] - lane;
            /* An unused lane has every row on its left, so its split is not allowed. */
            v.limits[i] = choose(lane_numbers() < q.count - lane, load_ints(ranks + offsets[i]),
                                 splat_int(INT32_MAX));
            next += lane + FLOATS < q.count ? FLOATS : SMALL_NODE - lane;
        }
        floats found[BATCH];
        bound_vectors(&q, &v, found);
        UNROLL
        for (int i = 0; i < BATCH; i++) {
            store_floats(bounds + offsets[i], found[i]);
            highest = larger(highest, found[i]);
        }
    }
    return max_of(highest);
}

static uint32_t mask_at_least(const float *bounds, int32_t count, float cutoff)
{
    uint32_t mask = 0;
    for (int lane = 0; lane < count; lane += FLOATS)
        mask |= at_most(splat(cutoff), load_floats(bounds + lane)) << lane;
    return mask;
}

static uint32_t mask_up_to(const int32_t *ranks, int32_t count, int32_t rank)
{
    uint32_t mask = 0;
    for (int lane = 0; lane < count; lane += FLOATS)
        mask |= under(load_ints(ranks + lane), splat_int(rank + 1)) << lane;
    return mask & first_lanes(count);
}

static bucket_summary bound_buckets(const quantized_node *shared, const int32_t *histogram,
                                    rank_range range, int32_t *carries, float *bounds,
                                    int32_t *weights)
{
    const quantized_node q = *shared;
    const int bits = q.bucket_bits;
    const int32_t span = range.highest - range.lowest;
    floats highest = splat(-1), likely = highest;
    int32_t weight_carry = 0, count_carry = 0;
    for (int32_t first = 0; first < buckets_used(range, bits); first += FLOATS) {
        const int32_t *cells = histogram + first;
        const ints one_rank = span >> bits ? lane_numbers() == -first : splat_int(-1);
        ints own = {0};
        for (int32_t counter = 0; counter < q.weight_counters; counter++)
            own += load_ints(cells + (counter << bits));
        const ints left = running_sums(own, &weight_carry), right = q.total_increment - left;
        const floats left_weight = to_floats(left), own_weight = to_floats(own);

        /* Inside a bucket, d can exceed its value at either end by at most the bucket's positive
         * increments. */
        floats edge = {0}, inner = {0};
        for (int32_t i = 0; i < q.term_count; i++) {
            const gain_term *c = &q.terms[i];
            const ints positive = load_ints(cells + (c->positive_counter << bits));
            ints net = positive;
            if (c->negative_counter != NO_COUNTER)
                net += load_ints(cells + (c->negative_counter << bits));
            int32_t carry = first ? carries[i] : 0;
            const floats after = to_floats(running_sums(net, &carry)) - c->share * left_weight;
            carries[i] = carry;
            const floats before = after - (to_floats(net) - c->share * own_weight);
            const floats extent = to_floats(positive) * (1 - c->share) + larger(before, -after);
            const floats d =
                c->max_error + (floats)choose(one_rank, (ints)absolute(after), (ints)extent);
            edge += c->scale * after * after;
            inner += c->scale * d * d;
        }

        const ints min_left = left - (own & ~one_rank);
        ints possible =
            (own > 0) & heavy_enough(&q, left) & heavy_enough(&q, q.total_increment - min_left);
        ints edge_possible = possible & (right > 0) & heavy_enough(&q, right);
        if (q.row_counter != NO_COUNTER) {
            const ints own_rows = load_ints(cells + (q.row_counter << bits));
            const ints rows = running_sums(own_rows, &count_carry);
            possible &= (rows >= q.min_rows) & (q.count - rows + own_rows > q.min_rows);
            edge_possible &= possible & (q.count - rows >= q.min_rows);
        }
        const floats lighter =
            larger(lightest_possible(&q, min_left, right), square_root(inner) * q.weight_per_d);
        const floats bound = keep_if(choose(one_rank, edge_possible, possible),
                                     gain(&q, inner, smaller(lighter, splat(q.weight / 2))));
        store_floats(bounds + first, bound);
        store_ints(weights + first, left);
        highest = larger(highest, bound);
        const floats product = larger(left_weight * to_floats(right), splat(1));
        likely = larger(keep_if(edge_possible, edge / product), likely);
    }
    return (bucket_summary){max_of(highest), max_of(likely) * q.weight};
}

static int32_t select_range(const int32_t *ranks, int32_t count, rank_range range, sort_item *items)
{
    int32_t found = 0;
    for (int32_t first = 0; first < count; first += ROW_PADDING) {
        uint32_t inside = 0;
        UNROLL
        for (int lane = 0; lane < ROW_PADDING; lane += FLOATS) {
            const ints v = load_ints(ranks + first + lane);
            inside |= (under(v, splat_int(range.highest + 1)) & ~under(v, splat_int(range.lowest)))
                      << lane;
        }
        for (inside &= first_lanes(count - first); inside;) {
            const int32_t row = first + take_lane(&inside);
            items[found++] = sort_item_make((uint32_t)ranks[row] - (uint32_t)range.lowest, row);
        }
    }
    return found;
}

static int64_t sum_up_to(const int32_t *ranks, int32_t count, int32_t rank, const int64_t *values)
{
    int64_t sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += values[i] & -(int64_t)(ranks[i] <= rank);
    return sum;
}

static int64_t sum_marked_up_to(const int32_t *ranks, int32_t count, int32_t rank,
                                const int64_t *values, const int32_t *marks)
{
    int64_t sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += values[i] & -(int64_t)((ranks[i] <= rank) & marks[i]);
    return sum;
}

static int32_t count_up_to(const int32_t *ranks, int32_t count, int32_t rank)
{
    int32_t found = 0;
    for (int32_t i = 0; i < count; i++)
        found += ranks[i] <= rank;
    return found;
}

static int32_t next_rank(const int32_t *ranks, int32_t count, int32_t rank)
{
    /* Ranks at or under `rank` wrap around to large gaps. */
    uint32_t gap = UINT32_MAX;
    for (int32_t i = 0; i < count; i++) {
        const uint32_t own = (uint32_t)ranks[i] - (uint32_t)rank - 1;
        gap = own < gap ? own : gap;
    }
    return (int32_t)min((int64_t)rank + 1 + gap, INT32_MAX);
}

/* `vectors` is a compile-time constant. */
INLINE void count_smaller_vectors(const int32_t *ranks, int32_t count, int32_t first, int vectors,
                                  int32_t *counts)
{
    ints own[COUNTED_VECTORS], lower[COUNTED_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        own[v] = load_ints(ranks + first + v * FLOATS);
        lower[v] = (ints){0};
    }
    for (int32_t i = 0; i < count; i++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            lower[v] -= own[v] > splat_int(ranks[i]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_ints(counts + first + v * FLOATS, lower[v]);
}

/* Comparing all pairs has no branch to mispredict, and beats sorting a few hundred elements. */
static void count_smaller(int32_t *ranks, int32_t count, int32_t *counts)
{
    store_ints(ranks + count, (ints){0});
    int32_t first = 0;
    for (; count - first > (COUNTED_VECTORS - 1) * FLOATS; first += COUNTED_VECTORS * FLOATS)
        count_smaller_vectors(ranks, count, first, COUNTED_VECTORS, counts);
    for (; first < count; first += FLOATS)
        count_smaller_vectors(ranks, count, first, 1, counts);
}

static void hash_categories(const int32_t *ranks, int32_t count, int32_t missing_rank,
                            uint32_t seed, int32_t *sides)
{
    for (int32_t first = 0; first < count; first += FLOATS) {
        const ints own = load_ints(ranks + first);
        const ints known = (own != missing_rank) & (lane_numbers() < count - first);
        /* No category code is negative, so its sortable bits are its float bits plus one. */
        const floats codes = (floats)(choose(known, own, splat_int(1)) - 1);
        store_ints(sides + first, __builtin_convertvector(codes, ints) | ~known);
    }
    const uint32_t missing_bits = missing_rank > 0 ? 0 : UINT32_MAX;
    for (int32_t i = 0; i < count; i++) {
        const uint32_t bits = category_hash(seed ^ (uint32_t)sides[i]);
        const uint32_t missing = (uint32_t)(sides[i] >> 31);
        sides[i] = (int32_t)(~((bits & ~missing) | (missing_bits & missing)) & 1);
    }
}

static int32_t values_to_bits(const float *values, int32_t count, int32_t *ranks)
{
    int32_t missing = 0;
    for (int32_t i = 0; i < count; i++) {
        ranks[i] = value_to_bits(values[i]);
        missing += ranks[i] == 0;
    }
    return missing;
}

const exact_trees_kernels PER_ISA(trees) = {
    .values_to_bits = values_to_bits,
    .gather = gather,
    .find_range = find_range,
    .bound_rows = bound_rows,
    .mask_at_least = mask_at_least,
    .mask_up_to = mask_up_to,
    .fill_histogram = PER_ISA(fill_histogram),
    .bound_buckets = bound_buckets,
    .select = select_range,
    .sum_up_to = sum_up_to,
    .sum_marked_up_to = sum_marked_up_to,
    .count_up_to = count_up_to,
    .next_rank = next_rank,
    .count_smaller = count_smaller,
    .hash_categories = hash_categories,
};
