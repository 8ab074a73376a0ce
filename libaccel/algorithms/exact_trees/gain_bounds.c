/* The constants that make a screen's bounds safe. */
#include "libaccel/algorithms/exact_trees/node_stats.h"

/* Covers the float32 roundings that go into one d, relative to the largest sum in it. */
#define ROUNDING 0x1p-20

enum {
    ROWS_PER_BUCKET = 4,
    /* A histogram with many planes stays within this many cells for each row. */
    CELLS_PER_ROW = 4,
    /* It stays in the first cache, unless that leaves too few buckets for tight bounds. */
    NEAR_CELLS = 4096,
    MAX_CELLS = 32768,
    ENOUGH_BUCKETS = 256
};

/* Each returns the most that one unit of weight adds to the root of the sum of scale x d^2,
 * squared. */

static double describe_classes(ledger *l, double amount_per_weight)
{
    node_image *image = &l->image;
    const bool entropy = l->problem->options.criterion == ACCEL_ENTROPY;
    const double per_weight = 1 / (double)l->total.weight;
    double steepest = 0;
    image->weight_planes = l->output_ends[0];
    image->plane_count = l->slots;
    image->channel_count = 0;
    for (int32_t output = 0, first = 0; output < l->problem->outputs;
         first = l->output_ends[output++]) {
        const int32_t present = l->output_ends[output] - first;
        channel *channels = image->channels + image->channel_count;
        double rarest = 1, squares = 0;
        for (int32_t i = 0; i < present; i++) {
            const double share = (double)l->total.sums[first + i] * per_weight;
            const double slack = 4 * image->weight_slack + ROUNDING * share * image->weight;
            channels[i] = (channel){first + i,   NO_PLANE,     output,
                                    0,           (float)share, entropy ? (float)(1 / share) : 1,
                                    (float)slack};
            rarest = share < rarest ? share : rarest;
            squares += share * share;
        }
        const int32_t *slots = image->planes + output * image->stride;
        for (int32_t i = 0; l->count <= SMALL_NODE && i < l->count; i++)
            channels[slots[i] - first].members |= lane_bit(i);
        /* Two classes have opposite d, so the rarer speaks for both. */
        if (present == 2) {
            const float scale = channels[0].scale + channels[1].scale;
            channels[0] = channels[channels[1].share < channels[0].share];
            channels[0].scale = scale;
        }
        image->channel_count += present > 2 ? present : present - 1;
        steepest += entropy ? 1 / rarest : 1 - 2 * rarest + squares + 0x1p-40;
    }
    l->screen_per_gain = amount_per_weight * l->problem->outputs * (entropy ? M_LN2 : 1);
    /* Scores that are equal but for rounding must all pass. */
    image->absolute_margin = (float)(0x1p-46 * (l->slots + 16)) * image->weight;
    return steepest;
}

static double describe_targets(ledger *l, double amount_per_weight)
{
    node_image *image = &l->image;
    const bool poisson = l->problem->options.criterion == ACCEL_POISSON;
    const double weight_scale = amount_per_weight / l->weight_unit;
    const double slope = l->amount_scale / weight_scale;
    double min_total = INFINITY, steepest = 0;
    for (int32_t output = 0; output < l->slots; output++)
        min_total = fmin(min_total, l->totals[output]);
    for (int32_t output = 0; output < l->slots; output++) {
        const output_summary s = l->summaries[output];
        const double scale = poisson ? fmax(min_total / l->totals[output], 0x1p-100) : 1;
        /* The mean's own error, and that of Poisson's uncentred sums, shift d by under this. */
        const double drift =
            0x1p-50 * (l->count + 16) * (poisson ? l->totals[output] : l->weight * fabs(s.offset));
        const double slack = 2 * l->count + (ROUNDING * s.deviations + drift) * l->amount_scale;
        image->channels[output] = (channel){1 + 2 * output,
                                            2 + 2 * output,
                                            output + 1,
                                            first_lanes(l->count),
                                            0,
                                            (float)scale,
                                            (float)fmin(slack, 0x1p40)};
        steepest += scale * (s.widest * slope) * (s.widest * slope);
    }
    image->weight_planes = 1;
    image->plane_count = 1 + 2 * l->slots;
    image->channel_count = l->slots;
    const double amount_per_sum = l->amount_scale * l->sum_unit;
    l->screen_per_gain = poisson ? amount_per_sum * slope * min_total / l->weight
                                 : amount_per_sum * amount_per_sum / amount_per_weight;
    image->absolute_margin = poisson ? (float)(0x1p12 * l->slots * l->screen_per_gain) : 0;
    /* With a rounded weight, a very light row's deviation is not in proportion to it. */
    return l->whole ? steepest : 4 * steepest;
}

static int32_t choose_bucket_bits(const node_image *image)
{
    const int64_t room = clamp((int64_t)ENOUGH_BUCKETS * image->plane_count, NEAR_CELLS, MAX_CELLS);
    const int64_t cells = min((int64_t)CELLS_PER_ROW * image->count, room);
    const int64_t wanted = min(image->count / ROWS_PER_BUCKET, cells / image->plane_count);
    return (int32_t)clamp(63 - __builtin_clzll((uint64_t)wanted | 1), MIN_BUCKET_BITS,
                          MAX_BUCKET_BITS);
}

void ledger_describe(ledger *l)
{
    const tree_problem *p = l->problem;
    node_image *image = &l->image;
    const double amount_per_weight = l->whole ? 1 : 0x1p-32;
    image->weight = (float)((double)l->total.weight * amount_per_weight);
    image->weight_slack = l->whole ? 0 : (float)l->count;
    const double steepest = p->classes ? describe_classes(l, amount_per_weight)
                                       : describe_targets(l, amount_per_weight);
    image->weight_per_d = (float)fmax(0.999 / sqrt(steepest), 0x1p-100);
    image->margin = 1 + 0x1p-22F * (float)(image->channel_count + 32);

    image->min_rows = (int32_t)p->options.min_samples_leaf;
    const double min_weight = fmax(l->min_leaf_weight, image->min_rows * l->lightest_row);
    image->min_weight = (float)fmax(
        0.999 * min_weight / l->weight_unit * amount_per_weight - image->weight_slack, 0x1p-33);
    image->count_plane = NO_PLANE;
    if (image->min_rows > 1) {
        image->count_plane = image->plane_count++;
        const int64_t last = (image->layers - 1) * image->stride;
        for (int32_t i = 0; i < l->count; i++) {
            image->planes[last + i] = image->count_plane;
            image->amounts[last + i] = 1;
        }
    }
    image->bucket_bits = choose_bucket_bits(image);
}
