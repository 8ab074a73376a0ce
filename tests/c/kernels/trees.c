/* The entries of exact_trees_kernels. */
#include "libaccel/algorithms/exact_trees/ranks.h"
#include "libaccel/model/node_layout.h"
#include "libaccel/ops/exact_trees_kernels.h"
#include "trial.h"

/* Followed by ROW_PADDING more, as a node's arrays are. */
static int32_t *draw_integers(trial *t, int64_t count, int64_t low, int64_t high)
{
    int32_t *values = take(t, count + ROW_PADDING, sizeof *values);
    for (int64_t i = 0; i < count + ROW_PADDING; i++)
        values[i] = (int32_t)draw_between(t, low, high);
    return values;
}

/* From all equal to all distinct, and up to the highest that a tree has. */
static int32_t *draw_keys(trial *t, int64_t count)
{
    const int64_t span = ((int64_t)1 << draw_size(t, 0, 30, 16)) - 1;
    const int64_t lowest = one_in(t, 2) ? MAX_TREE_ROWS - span : 0;
    return draw_integers(t, count, lowest, lowest + span);
}

/* At one of the keys, or beside it. */
static int32_t draw_threshold(trial *t, const int32_t *keys, int32_t count)
{
    const int32_t key = keys[draw_between(t, 0, count - 1)];
    return key + (int32_t)draw_between(t, -1, 1);
}

static int32_t draw_row_count(trial *t)
{
    return (int32_t)draw_size(t, 1, 600, 1024);
}

/* For a pass that reads `bytes` of each row, and takes some steps on them. */
static void set_row_work(trial *t, int64_t count, int bytes, int steps)
{
    t->work[BYTES_LOADED] = count * bytes;
    t->work[INTEGER_STEPS] = count * steps;
}

static void check_code_values(trial *t)
{
    const int32_t count = draw_row_count(t);
    const float *values = draw_floats(t, count, draw_kind(t, NOT_FINITE));
    int32_t *keys = take(t, count, sizeof *keys), missing;
    RUN(t, missing = t->kernels->trees->code_values(values, count, keys));
    set_row_work(t, count, 4, 8);
    for (int32_t i = 0; i < count; i++) {
        missing -= isnan(values[i]) != 0;
        EXPECT(t, isnan(values[i]) ? keys[i] == 0 : value_of_code(keys[i]) == values[i]);
        if (i > 0 && keys[i] && keys[i - 1])
            EXPECT(t, (keys[i] < keys[i - 1]) == (values[i] < values[i - 1]));
    }
    EXPECT(t, missing == 0);
}

static void check_gather(trial *t)
{
    const int32_t count = draw_row_count(t), all = 2 * count;
    key_source source = {.stride = draw_size(t, 1, 3, 1)};
    source.key_bytes = 1 << draw_size(t, 0, 2, 1);
    source.zero_key = one_in(t, 2) ? MAX_TREE_ROWS : 0;
    uint8_t *bytes = take(t, all * source.stride, (size_t)source.key_bytes);
    for (int64_t i = 0; i < all * source.stride * source.key_bytes; i++)
        bytes[i] = one_in(t, 2) ? 0 : (uint8_t)draw_bits(t);
    source.keys = bytes;
    const int32_t *rows = draw_integers(t, count, 0, all - 1);
    int32_t *keys = take(t, count + ROW_PADDING, sizeof *keys);
    RUN(t, t->kernels->trees->gather(&source, rows, count, keys));
    t->work[LOADS] = 2 * count;
    t->work[STORES] = count;
    SAME_ITEMS(t, keys, count);
    for (int32_t i = 0; i < count; i++) {
        const int32_t key = source_key(&source, rows[i]);
        EXPECT(t, keys[i] == (key ? key : source.zero_key));
    }
}

static void check_find_range(trial *t)
{
    const int32_t count = draw_row_count(t);
    int32_t *keys = draw_keys(t, count);
    key_range range;
    RUN(t, range = t->kernels->trees->find_range(keys, count));
    set_row_work(t, count, 4, 2);
    SAME_ITEMS(t, &range, 1);
    SAME_ITEMS(t, keys, count);
}

/* ---- Screens ---- */

static void describe_classes(trial *t, node_image *image, int32_t classes)
{
    image->weight_planes = image->plane_count = image->channel_count = classes;
    for (int32_t i = 0; i < classes; i++)
        image->channels[i] = (channel){i, NO_PLANE, 0, 0, 0, 1, image->weight * 0x1p-20F};
    for (int32_t row = 0; row < image->count; row++) {
        image->planes[row] = (int32_t)draw_between(t, 0, classes - 1);
        channel *c = &image->channels[image->planes[row]];
        c->share += (float)image->amounts[row] / image->weight;
        c->members |= row < SMALL_NODE ? lane_bit(row) : 0;
    }
}

static void describe_target(trial *t, node_image *image)
{
    const int64_t layer = image->layers++ * image->stride;
    image->weight_planes = image->channel_count = 1;
    image->plane_count = 3;
    image->channels[0] = (channel){1, 2, 1, first_lanes(image->count), 0, 1, 2.F * image->count};
    for (int32_t row = 0; row < image->count; row++) {
        image->amounts[layer + row] = (int32_t)draw_between(t, -(1 << 20), 1 << 20);
        image->planes[layer + row] = image->amounts[layer + row] < 0 ? 2 : 1;
    }
}

/* A node of some classes or of one target, as ledger_describe() would show it. */
static node_image draw_node(trial *t, int32_t count)
{
    enum {
        MAX_CLASSES = 5,
        MAX_LAYERS = 3
    };
    node_image image = {.count = count, .layers = 1, .stride = count + ROW_PADDING};
    image.planes = take_zeroed(t, MAX_LAYERS * image.stride, sizeof(int32_t));
    image.amounts = take_zeroed(t, MAX_LAYERS * image.stride, sizeof(int32_t));
    image.channels = take(t, MAX_CLASSES, sizeof(channel));
    const int64_t heaviest = one_in(t, 2) ? 1 << 20 : 3;
    for (int32_t row = 0; row < count; row++)
        image.total_amount += image.amounts[row] = (int32_t)draw_between(t, 1, heaviest);
    image.weight = (float)image.total_amount;
    image.weight_slack = heaviest > 3 ? (float)count : 0;
    image.min_weight = one_in(t, 3) ? image.weight / 8 : 0.999F;
    if (one_in(t, 2))
        describe_target(t, &image);
    else
        describe_classes(t, &image, (int32_t)draw_size(t, 1, MAX_CLASSES, 3));
    image.weight_per_d = image.plane_count > image.weight_planes ? 0x1p-20F : 0.7F;
    image.margin = 1 + 0x1p-22F * (float)(image.channel_count + 32);
    image.absolute_margin = 0x1p-40F * image.weight;
    image.bucket_bits = (int32_t)draw_size(t, MIN_BUCKET_BITS, MAX_BUCKET_BITS, 8);
    image.min_rows = one_in(t, 3) ? 2 + count / 8 : 1;
    image.count_plane = NO_PLANE;
    if (image.min_rows > 1) {
        const int64_t layer = image.layers++ * image.stride;
        image.count_plane = image.plane_count++;
        for (int32_t row = 0; row < count; row++) {
            image.planes[layer + row] = image.count_plane;
            image.amounts[layer + row] = 1;
        }
    }
    return image;
}

/* The margin is what a screen allows for its own rounding. */
static double gain_tolerance(const node_image *image, float gain)
{
    return fabsf(gain) * (image->margin - 1);
}

static void check_bound_rows(trial *t)
{
    const node_image image = draw_node(t, (int32_t)draw_size(t, 2, SMALL_NODE, SMALL_NODE));
    const int32_t orderings = (int32_t)draw_size(t, 1, 7, 6);
    const int32_t *keys = draw_keys(t, orderings * SMALL_NODE);
    float *bounds = take(t, orderings, SMALL_NODE * sizeof *bounds), highest;
    RUN(t, highest = t->kernels->trees->bound_rows(&image, keys, orderings, bounds));
    /* A comparison and an addition for each pair of rows, once for weights and once for classes. */
    t->work[INTEGER_STEPS] = 4 * orderings * image.count * image.count;
    CLOSE_TO_PLAIN(t, highest, gain_tolerance(&image, highest));
    for (int32_t i = 0; i < orderings * SMALL_NODE; i++)
        if (i % SMALL_NODE < image.count)
            CLOSE_TO_PLAIN(t, bounds[i], gain_tolerance(&image, bounds[i]));
}

static void check_reaching(trial *t)
{
    const int32_t count = (int32_t)draw_size(t, 1, SMALL_NODE, SMALL_NODE);
    const float *bounds = draw_floats(t, SMALL_NODE, draw_kind(t, NOT_FINITE));
    const float floor = bounds[draw_between(t, 0, count - 1)];
    uint32_t mask;
    RUN(t, mask = t->kernels->trees->reaching(bounds, count, floor));
    set_row_work(t, count, 4, 1);
    for (int lane = 0; lane < count; lane++)
        EXPECT(t, (mask >> lane & 1) == (bounds[lane] >= floor));
}

static void check_up_to(trial *t)
{
    const int32_t count = (int32_t)draw_size(t, 1, SMALL_NODE, SMALL_NODE);
    const int32_t *keys = draw_keys(t, count), key = draw_threshold(t, keys, count);
    uint32_t mask;
    RUN(t, mask = t->kernels->trees->up_to(keys, count, key));
    set_row_work(t, count, 4, 1);
    for (int lane = 0; lane < SMALL_NODE; lane++)
        EXPECT(t, (mask >> lane & 1) == (lane < count && keys[lane] <= key));
}

static void check_fill_histogram(trial *t)
{
    const node_image image = draw_node(t, draw_row_count(t));
    int32_t *keys = draw_keys(t, image.count);
    const key_range range = t->kernels->trees->find_range(keys, image.count);
    int32_t *histogram = take(t, histogram_cells(&image), sizeof *histogram);
    RUN(t, t->kernels->trees->fill_histogram(&image, keys, range, histogram));
    t->work[LOADS] = 3 * image.count * image.layers;
    t->work[STORES] = image.count * image.layers;
    SAME_ITEMS(t, histogram, histogram_cells(&image));
}

static void check_bound_buckets(trial *t)
{
    const exact_trees_kernels *kernels = t->kernels->trees;
    const node_image image = draw_node(t, SMALL_NODE + draw_row_count(t));
    int32_t *keys = draw_keys(t, image.count);
    const key_range range = kernels->find_range(keys, image.count);
    const int32_t used = buckets_used(range, image.bucket_bits);
    int32_t *histogram = take(t, histogram_cells(&image), sizeof *histogram);
    kernels->fill_histogram(&image, keys, range, histogram);
    int32_t *carries = take(t, image.channel_count, sizeof *carries);
    int32_t *weights = take(t, used, sizeof *weights);
    float *bounds = take(t, used, sizeof *bounds);
    bucket_summary found;
    RUN(t, found = kernels->bound_buckets(&image, histogram, range, carries, bounds, weights));
    t->work[MULTIPLY_ADDS] = used * (7 * image.channel_count + 5);
    SAME_ITEMS(t, weights, used);
    CLOSE_TO_PLAIN(t, found.bound, gain_tolerance(&image, found.bound));
    CLOSE_TO_PLAIN(t, found.likely, gain_tolerance(&image, found.bound));
    for (int32_t bucket = 0; bucket < used; bucket++)
        CLOSE_TO_PLAIN(t, bounds[bucket], gain_tolerance(&image, bounds[bucket]));
}

/* ---- Passes over keys ---- */

static void check_select(trial *t)
{
    const int32_t count = draw_row_count(t), *keys = draw_keys(t, count);
    const int32_t lowest = draw_threshold(t, keys, count);
    const int32_t width = (int32_t)draw_size(t, 0, 1 << 28, 1024);
    const key_range range = {lowest, lowest + width};
    uint64_t *items = take(t, count, sizeof *items);
    int32_t found;
    RUN(t, found = t->kernels->trees->select(keys, count, range, items));
    set_row_work(t, count, 4, 2);
    SAME_INTEGER(t, found);
    SAME_ITEMS(t, items, clamp(found, 0, count));
}

static int64_t *draw_amounts(trial *t, int32_t count)
{
    int64_t *amounts = take(t, count + ROW_PADDING, sizeof *amounts);
    for (int32_t i = 0; i < count + ROW_PADDING; i++)
        amounts[i] = draw_between(t, -((int64_t)1 << 50), (int64_t)1 << 50);
    return amounts;
}

static void check_sum_up_to(trial *t)
{
    const int32_t count = draw_row_count(t), *keys = draw_keys(t, count);
    const int32_t key = draw_threshold(t, keys, count);
    const int64_t *amounts = draw_amounts(t, count);
    int64_t sum;
    RUN(t, sum = t->kernels->trees->sum_up_to(keys, count, key, amounts));
    set_row_work(t, count, 12, 3);
    SAME_INTEGER(t, sum);
}

static void check_sum_marked_up_to(trial *t)
{
    const int32_t count = draw_row_count(t), *keys = draw_keys(t, count);
    const int32_t key = draw_threshold(t, keys, count), *marks = draw_integers(t, count, 0, 1);
    const int64_t *amounts = draw_amounts(t, count);
    int64_t sum;
    RUN(t, sum = t->kernels->trees->sum_marked_up_to(keys, count, key, amounts, marks));
    set_row_work(t, count, 16, 4);
    SAME_INTEGER(t, sum);
}

static void check_count_up_to(trial *t)
{
    const int32_t count = draw_row_count(t), *keys = draw_keys(t, count);
    const int32_t key = draw_threshold(t, keys, count);
    int32_t found;
    RUN(t, found = t->kernels->trees->count_up_to(keys, count, key));
    set_row_work(t, count, 4, 2);
    SAME_INTEGER(t, found);
}

static void check_key_after(trial *t)
{
    const int32_t count = draw_row_count(t), *keys = draw_keys(t, count);
    const int32_t key = draw_threshold(t, keys, count);
    int32_t next;
    RUN(t, next = t->kernels->trees->key_after(keys, count, key));
    set_row_work(t, count, 4, 2);
    SAME_INTEGER(t, next);
}

static void check_rank_keys(trial *t)
{
    const int32_t count = (int32_t)draw_size(t, 1, 257, 64);
    int32_t *keys = draw_keys(t, count), *ranks = take(t, count + ROW_PADDING, sizeof *ranks);
    RUN(t, t->kernels->trees->rank_keys(keys, count, ranks));
    t->work[INTEGER_STEPS] = 2 * count * count;
    SAME_ITEMS(t, ranks, count);
    for (int32_t i = 0; i < count; i++) {
        int32_t lower = 0;
        for (int32_t other = 0; other < count; other++)
            lower += keys[other] < keys[i];
        EXPECT(t, ranks[i] == lower);
    }
}

static void check_hash_codes(trial *t)
{
    const int32_t count = draw_row_count(t), missing_key = one_in(t, 2) ? INT32_MIN : INT32_MAX;
    const int64_t highest = ((int64_t)1 << draw_size(t, 0, 24, 8)) - 1;
    const int32_t *codes = draw_integers(t, count, -1, highest);
    const uint32_t seed = (uint32_t)draw_bits(t);
    int32_t *keys = take(t, count + ROW_PADDING, sizeof *keys);
    int32_t *sides = take(t, count + ROW_PADDING, sizeof *sides);
    for (int32_t i = 0; i < count; i++)
        keys[i] = codes[i] < 0 ? missing_key : code_of((float)codes[i]);
    RUN(t, t->kernels->trees->hash_codes(keys, count, missing_key, seed, sides));
    set_row_work(t, count, 4, 16);
    SAME_ITEMS(t, sides, count);
    for (int32_t i = 0; i < count; i++)
        EXPECT(t, sides[i] == (codes[i] < 0 ? missing_key > 0
                                            : !hash_sends_left(seed, (uint32_t)codes[i])));
}

static const table_entry entries[] = {
    KERNEL(exact_trees_kernels, code_values),      KERNEL(exact_trees_kernels, gather),
    KERNEL(exact_trees_kernels, find_range),       KERNEL(exact_trees_kernels, bound_rows),
    KERNEL(exact_trees_kernels, reaching),         KERNEL(exact_trees_kernels, up_to),
    KERNEL(exact_trees_kernels, fill_histogram),   KERNEL(exact_trees_kernels, bound_buckets),
    KERNEL(exact_trees_kernels, select),           KERNEL(exact_trees_kernels, sum_up_to),
    KERNEL(exact_trees_kernels, sum_marked_up_to), KERNEL(exact_trees_kernels, count_up_to),
    KERNEL(exact_trees_kernels, key_after),        KERNEL(exact_trees_kernels, rank_keys),
    KERNEL(exact_trees_kernels, hash_codes),
};
const checklist tree_checks = CHECKLIST(exact_trees_kernels, entries);
