/* Computes a node's gain terms and error margins, so that the bounds of ops/exact_trees_kernels.h
 * hold despite rounding. */
#include "libaccel/algorithms/exact_trees/node_stats.h"

/* Covers the float32 roundings that go into one d, relative to the largest sum in it. */
#define ROUNDING 0x1p-20

enum {
    ROWS_PER_BUCKET = 4,
    /* A histogram with many counters stays within this many cells for each row. */
    CELLS_PER_ROW = 4,
    /* It stays in the L1 cache, unless that leaves too few buckets for tight bounds. */
    L1_CELLS = 4096,
    MAX_CELLS = 32768,
    ENOUGH_BUCKETS = 256
};

/* The next two functions fill in the gain terms. Each returns the square of the most that one unit
 * of weight can add to sqrt(sum of scale x d^2). */

static double prepare_class_terms(node_stats *node, double increment_per_weight)
{
    quantized_node *q = &node->quantized;
    const bool entropy = node->problem->options.criterion == ACCEL_ENTROPY;
    const double per_weight = 1 / (double)node->total.weight;
    double steepest = 0;
    q->weight_counters = node->output_ends[0];
    q->counter_count = node->slots;
    q->term_count = 0;
    for (int32_t output = 0, first = 0; output < node->problem->outputs;
         first = node->output_ends[output++]) {
        const int32_t present = node->output_ends[output] - first;
        gain_term *terms = q->terms + q->term_count;
        double rarest = 1, squares = 0;
        for (int32_t i = 0; i < present; i++) {
            const double share = (double)node->total.sums[first + i] * per_weight;
            const double max_error = 4 * q->weight_error + ROUNDING * share * q->weight;
            terms[i] = (gain_term){first + i,       NO_COUNTER,
                                   output,          0,
                                   (float)share,    entropy ? (float)(1 / share) : 1,
                                   (float)max_error};
            rarest = share < rarest ? share : rarest;
            squares += share * share;
        }
        const int32_t *slots = q->counters + output * q->stride;
        for (int32_t i = 0; node->count <= SMALL_NODE && i < node->count; i++)
            terms[slots[i] - first].row_mask |= lane_bit(i);
        /* Two classes have opposite d, so the rarer one's term stands for both. */
        if (present == 2) {
            const float scale = terms[0].scale + terms[1].scale;
            terms[0] = terms[terms[1].share < terms[0].share];
            terms[0].scale = scale;
        }
        q->term_count += present > 2 ? present : present - 1;
        steepest += entropy ? 1 / rarest : 1 - 2 * rarest + squares + 0x1p-40;
    }
    node->bound_per_gain = increment_per_weight * node->problem->outputs * (entropy ? M_LN2 : 1);
    /* Scores that are equal but for rounding must all pass. */
    q->absolute_margin = (float)(0x1p-46 * (node->slots + 16)) * q->weight;
    return steepest;
}

static double prepare_target_terms(node_stats *node, double increment_per_weight)
{
    quantized_node *q = &node->quantized;
    const bool poisson = node->problem->options.criterion == ACCEL_POISSON;
    const double weight_scale = increment_per_weight / node->weight_unit;
    const double slope = node->increment_scale / weight_scale;
    double min_total = INFINITY, steepest = 0;
    for (int32_t output = 0; output < node->slots; output++)
        min_total = fmin(min_total, node->totals[output]);
    for (int32_t output = 0; output < node->slots; output++) {
        const output_summary s = node->summaries[output];
        const double scale = poisson ? fmax(min_total / node->totals[output], 0x1p-100) : 1;
        /* The mean's own error, and that of Poisson's uncentred sums, shift d by under this. */
        const double drift = 0x1p-50 * (node->count + 16) *
                             (poisson ? node->totals[output] : node->weight * fabs(s.offset));
        const double max_error =
            2 * node->count + (ROUNDING * s.deviations + drift) * node->increment_scale;
        q->terms[output] = (gain_term){1 + 2 * output,
                                       2 + 2 * output,
                                       output + 1,
                                       first_lanes(node->count),
                                       0,
                                       (float)scale,
                                       (float)fmin(max_error, 0x1p40)};
        steepest += scale * (s.max_deviation * slope) * (s.max_deviation * slope);
    }
    q->weight_counters = 1;
    q->counter_count = 1 + 2 * node->slots;
    q->term_count = node->slots;
    const double increment_per_sum = node->increment_scale * node->sum_unit;
    node->bound_per_gain = poisson ? increment_per_sum * slope * min_total / node->weight
                                   : increment_per_sum * increment_per_sum / increment_per_weight;
    q->absolute_margin = poisson ? (float)(0x1p12 * node->slots * node->bound_per_gain) : 0;
    /* With a rounded weight, a very light row's deviation is not in proportion to it. */
    return node->integer_weights ? steepest : 4 * steepest;
}

static int32_t choose_bucket_bits(const quantized_node *q)
{
    const int64_t max_cells =
        clamp((int64_t)ENOUGH_BUCKETS * q->counter_count, L1_CELLS, MAX_CELLS);
    const int64_t cells = min((int64_t)CELLS_PER_ROW * q->count, max_cells);
    const int64_t wanted = min(q->count / ROWS_PER_BUCKET, cells / q->counter_count);
    return (int32_t)clamp(63 - __builtin_clzll((uint64_t)wanted | 1), MIN_BUCKET_BITS,
                          MAX_BUCKET_BITS);
}

void node_stats_prepare_bounds(node_stats *node)
{
    const tree_problem *p = node->problem;
    quantized_node *q = &node->quantized;
    const double increment_per_weight = node->integer_weights ? 1 : 0x1p-32;
    q->weight = (float)((double)node->total.weight * increment_per_weight);
    q->weight_error = node->integer_weights ? 0 : (float)node->count;
    const double steepest = p->classes ? prepare_class_terms(node, increment_per_weight)
                                       : prepare_target_terms(node, increment_per_weight);
    q->weight_per_d = (float)fmax(0.999 / sqrt(steepest), 0x1p-100);
    q->margin = 1 + 0x1p-22F * (float)(q->term_count + 32);

    q->min_rows = (int32_t)p->options.min_samples_leaf;
    const double min_weight = fmax(node->min_leaf_weight, q->min_rows * node->min_row_weight);
    q->min_weight = (float)fmax(
        0.999 * min_weight / node->weight_unit * increment_per_weight - q->weight_error, 0x1p-33);
    q->row_counter = NO_COUNTER;
    if (q->min_rows > 1) {
        q->row_counter = q->counter_count++;
        const int64_t last = (q->updates - 1) * q->stride;
        for (int32_t i = 0; i < node->count; i++) {
            q->counters[last + i] = q->row_counter;
            q->increments[last + i] = 1;
        }
    }
    q->bucket_bits = choose_bucket_bits(q);
}
