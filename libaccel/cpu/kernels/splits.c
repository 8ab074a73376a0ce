/* The screens of libaccel/ops/exact_trees_kernels.h. */
#include "libaccel/core/sorting.h"
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/model/node_layout.h"
#include "libaccel/ops/ranked_columns.h"

enum {
    /* Vectors of a small node that are screened together. */
    TOGETHER = 3,
    RANKED_VECTORS = 4,
    BLOCK_ROWS = 256
};

INLINE floats keep_if(ints condition, floats gain)
{
    return (floats)choose(condition, (ints)gain, (ints)splat(-1));
}

/* Each lane's sum with those before it, and with `*carry`, which becomes the last. */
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

#define GATHER(type)                                                      \
    _Pragma("GCC unroll 4") for (int32_t i = 0; i < count; i++) keys[i] = \
        ((const type *)source.keys)[rows[i] * stride]

INLINE void gather_by(key_source source, int64_t stride, const int32_t *restrict rows,
                      int32_t count, int32_t *restrict keys)
{
    if (source.key_bytes == 1)
        GATHER(uint8_t);
    else if (source.key_bytes == 2)
        GATHER(uint16_t);
    else
        GATHER(int32_t);
}

/* Hardware gathers are no faster, and far slower where their microcode has been patched. */
__attribute__((optimize("no-tree-vectorize"))) static void
read_keys(const key_source *source, const int32_t *rows, int32_t count, int32_t *keys)
{
    if (source->stride == 1)
        gather_by(*source, 1, rows, count, keys);
    else
        gather_by(*source, source->stride, rows, count, keys);
}

static void gather(const key_source *source, const int32_t *rows, int32_t count, int32_t *keys)
{
    read_keys(source, rows, count, keys);
    const int32_t zero_key = source->zero_key;
    for (int32_t i = 0; zero_key && i < count; i++)
        keys[i] = keys[i] ? keys[i] : zero_key;
}

static key_range find_range(int32_t *keys, int32_t count)
{
    const int32_t padded = (int32_t)round_up(count, FLOATS);
    store_ints(keys + count, splat_int(keys[0]));
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
    for (int32_t i = 0; i < padded; i++) {
        lowest = keys[i] < lowest ? keys[i] : lowest;
        highest = keys[i] > highest ? keys[i] : highest;
    }
    return (key_range){lowest, highest};
}

/* The gain of a sum of scaled squares, when the lighter side has this weight. */
INLINE floats gain(const node_image *image, floats squares, floats lighter)
{
    return squares * (image->weight * image->margin) / (lighter * (image->weight - lighter)) +
           image->absolute_margin;
}

INLINE ints heavy_enough(const node_image *image, ints amount)
{
    return to_floats(amount) + image->weight_slack >= image->min_weight;
}

INLINE floats lightest_possible(const node_image *image, ints left, ints right)
{
    return larger(smaller(to_floats(left), to_floats(right)) - image->weight_slack,
                  splat(image->min_weight));
}

typedef struct {
    const int32_t *keys[TOGETHER]; /* of each vector's whole ordering */
    ints limits[TOGETHER];
} row_vectors;

INLINE void sum_members(const row_vectors *v, uint32_t members, const int32_t *amounts, ints *sums)
{
    UNROLL
    for (int i = 0; i < TOGETHER; i++)
        sums[i] = (ints){0};
    while (members) {
        const int row = take_lane(&members);
        const ints amount = splat_int(amounts[row]);
        UNROLL
        for (int i = 0; i < TOGETHER; i++)
            sums[i] = add_up_to(sums[i], v->limits[i], v->keys[i][row], amount);
    }
}

INLINE void bound_vectors(const node_image *image, const row_vectors *v, floats *bounds)
{
    const uint32_t all = first_lanes(image->count);
    ints left[TOGETHER], sums[TOGETHER];
    floats squares[TOGETHER] = {{0}};
    sum_members(v, all, image->amounts, left);
    for (const channel *c = image->channels; c < image->channels + image->channel_count; c++) {
        sum_members(v, c->members, image->amounts + c->layer * image->stride, sums);
        UNROLL
        for (int i = 0; i < TOGETHER; i++) {
            const floats d =
                absolute(to_floats(sums[i]) - c->share * to_floats(left[i])) + c->slack;
            squares[i] += c->scale * d * d;
        }
    }
    if (image->count_plane != NO_PLANE)
        sum_members(v, all, image->amounts + (image->layers - 1) * image->stride, sums);
    UNROLL
    for (int i = 0; i < TOGETHER; i++) {
        const ints right = image->total_amount - left[i];
        ints possible = (right > 0) & heavy_enough(image, left[i]) & heavy_enough(image, right);
        if (image->count_plane != NO_PLANE)
            possible &= (sums[i] >= image->min_rows) & (image->count - sums[i] >= image->min_rows);
        const floats lighter =
            smaller(lightest_possible(image, left[i], right), splat(image->weight / 2));
        bounds[i] = keep_if(possible, gain(image, squares[i], lighter));
    }
}

static float bound_rows(const node_image *shared, const int32_t *keys, int32_t orderings,
                        float *bounds)
{
    const node_image image = *shared;
    floats highest = splat(-1);
    for (int32_t next = 0, end = orderings * SMALL_NODE; next < end;) {
        row_vectors v;
        int32_t places[TOGETHER];
        UNROLL
        for (int i = 0; i < TOGETHER; i++) {
            places[i] = next < end ? next : places[0];
            const int32_t lane = places[i] % SMALL_NODE;
            v.keys[i] = keys + places[i] - lane;
            /* A spare lane has every row on its left. */
            v.limits[i] = choose(lane_numbers() < image.count - lane, load_ints(keys + places[i]),
                                 splat_int(INT32_MAX));
            next += lane + FLOATS < image.count ? FLOATS : SMALL_NODE - lane;
        }
        floats found[TOGETHER];
        bound_vectors(&image, &v, found);
        UNROLL
        for (int i = 0; i < TOGETHER; i++) {
            store_floats(bounds + places[i], found[i]);
            highest = larger(highest, found[i]);
        }
    }
    return max_of(highest);
}

static uint32_t reaching(const float *bounds, int32_t count, float floor)
{
    uint32_t mask = 0;
    for (int lane = 0; lane < count; lane += FLOATS)
        mask |= at_most(splat(floor), load_floats(bounds + lane)) << lane;
    return mask;
}

static uint32_t up_to(const int32_t *keys, int32_t count, int32_t key)
{
    uint32_t mask = 0;
    for (int lane = 0; lane < count; lane += FLOATS)
        mask |= under(load_ints(keys + lane), splat_int(key + 1)) << lane;
    return mask & first_lanes(count);
}

/* Rows that add to one cell wait for each other. Where a few keys leave most buckets unused,
 * consecutive rows add to different copies of the used ones. Returns how many there are. */
INLINE int32_t count_copies(const node_image *image, int32_t keys)
{
    enum {
        MAX_COPIES = 4,
        ROWS_PER_FOLDED_CELL = 8
    };
    const bool repays = keys <= (1 << image->bucket_bits) / MAX_COPIES &&
                        (int64_t)keys * image->plane_count * ROWS_PER_FOLDED_CELL <= image->count;
    return repays ? MAX_COPIES : 1;
}

INLINE void fold_copies(const node_image *image, int32_t keys, int32_t copies, int32_t *histogram)
{
    for (int64_t plane = 0; plane < image->plane_count; plane++) {
        int32_t *cells = histogram + (plane << image->bucket_bits);
        for (int32_t key = 0; key < keys; key++)
            for (int32_t copy = 1; copy < copies; copy++) {
                cells[key] += cells[copy * keys + key];
                cells[copy * keys + key] = 0;
            }
    }
}

static void fill_histogram(const node_image *shared, const int32_t *keys, key_range range,
                           int32_t *histogram)
{
    const node_image image = *shared;
    const bucket_map map = map_buckets(range, image.bucket_bits);
    const int32_t base = map.lowest - ((1 << map.shift) - 1);
    const int32_t span = range.highest - range.lowest + 1, copies = count_copies(&image, span);
    const ints copy_starts = (lane_numbers() & (copies - 1)) * span;
    for (int64_t cell = 0; cell < histogram_cells(&image); cell += FLOATS)
        store_ints(histogram + cell, (ints){0});
    for (int32_t first = 0; first < image.count; first += BLOCK_ROWS)
        for (int32_t layer = 0; layer < image.layers; layer++) {
            const int32_t count = (int32_t)min(BLOCK_ROWS, image.count - first);
            const int32_t *planes = image.planes + layer * image.stride + first;
            const int32_t *amounts = image.amounts + layer * image.stride + first;
            _Alignas(64) int32_t cells[BLOCK_ROWS];
            for (int32_t i = 0; i < count; i += FLOATS) {
                const ints steps = (load_ints(keys + first + i) - base) >> map.shift;
                store_ints(cells + i,
                           ((steps * map.factor + 0xFFFF) >> 16) + copy_starts +
                               (ints)((unsigneds)load_ints(planes + i) << image.bucket_bits));
            }
#pragma GCC unroll 4
            for (int32_t i = 0; i < count; i++)
                histogram[cells[i]] += amounts[i];
        }
    if (copies > 1)
        fold_copies(&image, span, copies, histogram);
}

static bucket_summary bound_buckets(const node_image *shared, const int32_t *histogram,
                                    key_range range, int32_t *carries, float *bounds,
                                    int32_t *weights)
{
    const node_image image = *shared;
    const int bits = image.bucket_bits;
    const int32_t span = range.highest - range.lowest;
    floats highest = splat(-1), likely = highest;
    int32_t weight_carry = 0, count_carry = 0;
    for (int32_t first = 0; first < buckets_used(range, bits); first += FLOATS) {
        const int32_t *cells = histogram + first;
        const ints one_key = span >> bits ? lane_numbers() == -first : splat_int(-1);
        ints own = {0};
        for (int32_t plane = 0; plane < image.weight_planes; plane++)
            own += load_ints(cells + (plane << bits));
        const ints left = running_sums(own, &weight_carry), right = image.total_amount - left;
        const floats left_weight = to_floats(left), own_weight = to_floats(own);

        /* Within a bucket, d can pass its value at either end by what the bucket's rows raise. */
        floats edge = {0}, inner = {0};
        for (int32_t i = 0; i < image.channel_count; i++) {
            const channel *c = &image.channels[i];
            const ints rising = load_ints(cells + (c->rising_plane << bits));
            ints net = rising;
            if (c->falling_plane != NO_PLANE)
                net += load_ints(cells + (c->falling_plane << bits));
            int32_t carry = first ? carries[i] : 0;
            const floats after = to_floats(running_sums(net, &carry)) - c->share * left_weight;
            carries[i] = carry;
            const floats before = after - (to_floats(net) - c->share * own_weight);
            const floats extent = to_floats(rising) * (1 - c->share) + larger(before, -after);
            const floats d =
                c->slack + (floats)choose(one_key, (ints)absolute(after), (ints)extent);
            edge += c->scale * after * after;
            inner += c->scale * d * d;
        }

        const ints min_left = left - (own & ~one_key);
        ints possible = (own > 0) & heavy_enough(&image, left) &
                        heavy_enough(&image, image.total_amount - min_left);
        ints edge_possible = possible & (right > 0) & heavy_enough(&image, right);
        if (image.count_plane != NO_PLANE) {
            const ints own_rows = load_ints(cells + (image.count_plane << bits));
            const ints rows = running_sums(own_rows, &count_carry);
            possible &= (rows >= image.min_rows) & (image.count - rows + own_rows > image.min_rows);
            edge_possible &= possible & (image.count - rows >= image.min_rows);
        }
        const floats lighter = larger(lightest_possible(&image, min_left, right),
                                      square_root(inner) * image.weight_per_d);
        const floats bound =
            keep_if(choose(one_key, edge_possible, possible),
                    gain(&image, inner, smaller(lighter, splat(image.weight / 2))));
        store_floats(bounds + first, bound);
        store_ints(weights + first, left);
        highest = larger(highest, bound);
        const floats product = larger(left_weight * to_floats(right), splat(1));
        likely = larger(keep_if(edge_possible, edge / product), likely);
    }
    return (bucket_summary){max_of(highest), max_of(likely) * image.weight};
}

static int32_t select_range(const int32_t *keys, int32_t count, key_range range, sort_item *items)
{
    int32_t found = 0;
    for (int32_t first = 0; first < count; first += ROW_PADDING) {
        uint32_t inside = 0;
        UNROLL
        for (int lane = 0; lane < ROW_PADDING; lane += FLOATS) {
            const ints v = load_ints(keys + first + lane);
            inside |= (under(v, splat_int(range.highest + 1)) & ~under(v, splat_int(range.lowest)))
                      << lane;
        }
        for (inside &= first_lanes(count - first); inside;) {
            const int32_t row = first + take_lane(&inside);
            items[found++] = sort_item_make((uint32_t)keys[row] - (uint32_t)range.lowest, row);
        }
    }
    return found;
}

static int64_t sum_up_to(const int32_t *keys, int32_t count, int32_t key, const int64_t *amounts)
{
    int64_t sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += amounts[i] & -(int64_t)(keys[i] <= key);
    return sum;
}

static int64_t sum_marked_up_to(const int32_t *keys, int32_t count, int32_t key,
                                const int64_t *amounts, const int32_t *marks)
{
    int64_t sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += amounts[i] & -(int64_t)((keys[i] <= key) & marks[i]);
    return sum;
}

static int32_t count_up_to(const int32_t *keys, int32_t count, int32_t key)
{
    int32_t found = 0;
    for (int32_t i = 0; i < count; i++)
        found += keys[i] <= key;
    return found;
}

static int32_t key_after(const int32_t *keys, int32_t count, int32_t key)
{
    /* Lower keys wrap around to large gaps. */
    uint32_t gap = UINT32_MAX;
    for (int32_t i = 0; i < count; i++) {
        const uint32_t own = (uint32_t)keys[i] - (uint32_t)key - 1;
        gap = own < gap ? own : gap;
    }
    return (int32_t)min((int64_t)key + 1 + gap, INT32_MAX);
}

/* `vectors` is a constant. */
INLINE void rank_vectors(const int32_t *keys, int32_t count, int32_t first, int vectors,
                         int32_t *ranks)
{
    ints own[RANKED_VECTORS], lower[RANKED_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        own[v] = load_ints(keys + first + v * FLOATS);
        lower[v] = (ints){0};
    }
    for (int32_t i = 0; i < count; i++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            lower[v] -= own[v] > splat_int(keys[i]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_ints(ranks + first + v * FLOATS, lower[v]);
}

/* Comparing all pairs has no branch to mispredict, and beats sorting a few hundred keys. */
static void rank_keys(int32_t *keys, int32_t count, int32_t *ranks)
{
    store_ints(keys + count, (ints){0});
    int32_t first = 0;
    for (; count - first > (RANKED_VECTORS - 1) * FLOATS; first += RANKED_VECTORS * FLOATS)
        rank_vectors(keys, count, first, RANKED_VECTORS, ranks);
    for (; first < count; first += FLOATS)
        rank_vectors(keys, count, first, 1, ranks);
}

static void hash_codes(const int32_t *keys, int32_t count, int32_t missing_key, uint32_t seed,
                       int32_t *sides)
{
    for (int32_t first = 0; first < count; first += FLOATS) {
        const ints own = load_ints(keys + first);
        const ints known = (own != missing_key) & (lane_numbers() < count - first);
        /* No category is negative, so its key is one more than its bits. */
        const floats codes = (floats)(choose(known, own, splat_int(1)) - 1);
        store_ints(sides + first, __builtin_convertvector(codes, ints) | ~known);
    }
    const uint32_t missing_bits = missing_key > 0 ? 0 : UINT32_MAX;
    for (int32_t i = 0; i < count; i++) {
        const uint32_t bits = category_hash(seed ^ (uint32_t)sides[i]);
        const uint32_t missing = (uint32_t)(sides[i] >> 31);
        sides[i] = (int32_t)(~((bits & ~missing) | (missing_bits & missing)) & 1);
    }
}

static int32_t code_values(const float *values, int32_t count, int32_t *keys)
{
    int32_t missing = 0;
    for (int32_t i = 0; i < count; i++) {
        keys[i] = code_of(values[i]);
        missing += keys[i] == 0;
    }
    return missing;
}

const exact_trees_kernels PER_ISA(trees) = {
    .code_values = code_values,
    .gather = gather,
    .find_range = find_range,
    .bound_rows = bound_rows,
    .reaching = reaching,
    .up_to = up_to,
    .fill_histogram = fill_histogram,
    .bound_buckets = bound_buckets,
    .select = select_range,
    .sum_up_to = sum_up_to,
    .sum_marked_up_to = sum_marked_up_to,
    .count_up_to = count_up_to,
    .key_after = key_after,
    .rank_keys = rank_keys,
    .hash_codes = hash_codes,
};
