#include "libaccel/algorithms/exact_trees/node_stats.h"

#include "libaccel/algorithms/exact_trees/absolute_error.h"
#include "libaccel/algorithms/exact_trees/chunks.h"

#include <string.h>

enum {
    LONG_PASS_ROWS = 1 << 16
};

static bool chunks_were_skipped(const node_stats *node)
{
    return node->has_threads && node->problem->job->cancelled;
}

void node_stats_create(node_stats *node, const tree_problem *p, arena *memory)
{
    const int64_t width = problem_width(p), stride = p->view.rows + 2 * ROW_PADDING;
    *node = (node_stats){.problem = p};
    node->totals = arena_alloc(memory, width, sizeof *node->totals);
    node->slot_values = arena_alloc(memory, width, sizeof *node->slot_values);
    node->value_slots = arena_alloc(memory, width, sizeof *node->value_slots);
    node->output_ends = arena_alloc(memory, p->outputs, sizeof *node->output_ends);
    node->class_weights =
        arena_alloc_zeroed(memory, WEIGHT_COPIES * p->classes, sizeof *node->class_weights);
    node->summaries = arena_alloc(memory, p->outputs, sizeof *node->summaries);
    node->chunks = arena_alloc_zeroed(memory, divide_up(p->view.rows, CHUNK_ROWS) * p->outputs,
                                      sizeof *node->chunks);
    node->total.sums = arena_alloc(memory, width, sizeof *node->total.sums);
    node->row_weights = arena_alloc(memory, stride, sizeof *node->row_weights);
    node->row_sums =
        arena_alloc(memory, p->classes ? 0 : stride * p->outputs, sizeof *node->row_sums);
    node->quantized.rows = arena_alloc(memory, stride * (1 + 2 * max_updates(p)), sizeof(int32_t));
    node->quantized.terms = arena_alloc(memory, width, sizeof *node->quantized.terms);
    if (p->options.criterion == ACCEL_ABSOLUTE_ERROR)
        node->absolute = absolute_errors_create(p, memory);
}

void node_stats_start_tree(node_stats *node, const sample *samples, int32_t count)
{
    double total = 0, lightest = INFINITY;
    bool integers = true;
    for (const sample *s = samples; s < samples + count; s++) {
        total += s->weight;
        lightest = s->weight < lightest ? s->weight : lightest;
        integers &= s->weight < 0x1p30 && s->weight == (int32_t)s->weight;
    }
    node->integer_weights = integers && total < 0x1p30;
    node->samples = NULL;
    node->tree_rows = count;
    node->tree_weight = total;
    node->min_row_weight = lightest;
    node->min_leaf_weight = node->problem->options.min_weight_fraction_leaf * total;
}

/* The power of two that brings a positive number to [2^61, 2^62), or as near as float64 allows. */
static double scale_for(double total)
{
    uint64_t bits;
    memcpy(&bits, &total, sizeof bits);
    bits = (uint64_t)min(2 * 1023 + 61 - (int64_t)(bits >> 52), 2000) << 52;
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

static inline void quantize_chunk_weights(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const node_stats *node = work;
    const sample *samples = node->samples;
    int32_t *restrict rows = node->quantized.rows, *restrict increments =
                                                       node->quantized.increments;
    int64_t *restrict weights = node->row_weights;
    if (node->integer_weights) {
        for (int64_t i = begin; i < end; i++) {
            rows[i] = samples[i].row;
            weights[i] = increments[i] = (int32_t)samples[i].weight;
        }
        return;
    }
    const double scale = node->weight_scale;
    int64_t total = 0;
    int32_t total_increment = 0;
    for (int64_t i = begin; i < end; i++) {
        rows[i] = samples[i].row;
        total += weights[i] = fixed_point_weight(&samples[i], scale);
        total_increment += increments[i] = (int32_t)(weights[i] >> 32) + 1;
    }
    chunk_sums_at(node, begin)->fixed_total = total;
    chunk_sums_at(node, begin)->total_increment = total_increment;
}

static void quantize_weights(node_stats *node)
{
    for_each_chunk(node, quantize_chunk_weights);
    node->total.weight = node->quantized.total_increment =
        node->integer_weights ? (int32_t)node->weight : 0;
    for (int64_t begin = 0;
         !node->integer_weights && !chunks_were_skipped(node) && begin < node->count;
         begin += CHUNK_ROWS) {
        node->total.weight += chunk_sums_at(node, begin)->fixed_total;
        node->quantized.total_increment += chunk_sums_at(node, begin)->total_increment;
    }
}

static void quantize_classes(node_stats *node)
{
    const quantized_node *q = &node->quantized;
    const int32_t count = node->count;
    for (int32_t slot = 0; slot < node->slots; slot++)
        node->total.sums[slot] = node->integer_weights ? (int64_t)node->totals[slot] : 0;
    for (int32_t output = 0; output < node->problem->outputs; output++) {
        const int32_t *slots = node->value_slots + output * node->problem->classes;
        int32_t *restrict counters = q->counters + output * q->stride;
        for (int32_t i = 0; i < count; i++)
            counters[i] = slots[label_of(node, node->samples + i, output)];
        for (int32_t i = 0; !node->integer_weights && i < count; i++)
            node->total.sums[counters[i]] += node->row_weights[i];
        if (output)
            memcpy(q->increments + output * q->stride, q->increments,
                   (size_t)count * sizeof(int32_t));
    }
}

/* Poisson must know when a side's sum is zero, so its sums are not centred, and no positive one
 * rounds to zero. */
static bool is_centred(const node_stats *node)
{
    return node->problem->options.criterion != ACCEL_POISSON;
}

static inline void quantize_chunk_targets(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const node_stats *node = work;
    const quantized_node *q = &node->quantized;
    const bool centred = is_centred(node);
    const int64_t outputs = node->slots;
    const double scale = node->sum_scale, increment_scale = node->increment_scale;
    memset(q->counters + begin, 0, (size_t)(end - begin) * sizeof(int32_t));
    for (int32_t output = 0; output < node->slots; output++)
        chunk_sums_at(node, begin)[output].fixed_total = 0;
    for (int64_t first = begin; first < end; first += OUTPUT_BLOCK)
        for (int32_t output = 0; output < node->slots; output++) {
            const output_summary summary = node->summaries[output];
            int64_t *restrict sums = node->row_sums + output, total = 0;
            int32_t *restrict counters = q->counters + (output + 1) * q->stride;
            int32_t *restrict increments = q->increments + (output + 1) * q->stride;
            for (int64_t i = first; i < min(first + OUTPUT_BLOCK, end); i++) {
                const sample *s = node->samples + i;
                const double y = target_of(node, s, output);
                const double deviation = s->weight * ((y - summary.origin) - summary.offset);
                const int64_t sum = (int64_t)((centred ? deviation : s->weight * y) * scale);
                total += sums[i * outputs] = sum + (!centred && sum == 0 && y > 0);
                increments[i] = (int32_t)(deviation * increment_scale);
                counters[i] = 1 + 2 * output + (increments[i] < 0);
            }
            chunk_sums_at(node, begin)[output].fixed_total += total;
        }
}

static void quantize_targets(node_stats *node)
{
    double deviations = 0, largest = 0;
    for (int32_t output = 0; output < node->slots; output++) {
        deviations = fmax(deviations, node->summaries[output].deviations);
        largest = fmax(largest, node->totals[output]);
        node->total.sums[output] = 0;
    }
    node->sum_scale = scale_for(is_centred(node) ? deviations : largest);
    node->sum_unit = 1 / node->sum_scale;
    node->increment_scale = scale_for(deviations) * 0x1p-32;
    for_each_chunk(node, quantize_chunk_targets);
    for (int64_t begin = 0; !chunks_were_skipped(node) && begin < node->count; begin += CHUNK_ROWS)
        for (int32_t output = 0; output < node->slots; output++)
            node->total.sums[output] += chunk_sums_at(node, begin)[output].fixed_total;
}

static bool is_cancelled(const node_stats *node, int worker)
{
    return chunks_were_skipped(node) ||
           (node->count > LONG_PASS_ROWS && job_should_stop(node->problem->job, worker));
}

static void start_quantizing(node_stats *node, bool all_rows)
{
    quantized_node *q = &node->quantized;
    q->count = node->count;
    q->updates = max_updates(node->problem);
    q->stride = round_up(node->count + 1, ROW_PADDING);
    q->counters = q->rows + q->stride;
    q->increments = q->counters + q->updates * q->stride;
    node->total.rows = node->count;
    node->rows_are_quantized = all_rows;
    node->weight_scale = node->integer_weights ? 1 : scale_for(node->weight);
    node->weight_unit = 1 / node->weight_scale;
}

void node_stats_quantize_totals(node_stats *node)
{
    start_quantizing(node, false);
    int64_t *restrict sums = node->total.sums;
    for (int32_t slot = 0; slot < node->slots; slot++)
        sums[slot] = node->integer_weights ? (int64_t)node->totals[slot] : 0;
    for (const sample *s = node->samples; !node->integer_weights && s < node->samples + node->count;
         s++)
        sums[node->value_slots[s->label]] += fixed_point_weight(s, node->weight_scale);
    node->total.weight = 0;
    for (int32_t slot = 0; slot < node->slots; slot++)
        node->total.weight += sums[slot];
}

bool node_stats_quantize(node_stats *node, int worker)
{
    const quantized_node *q = &node->quantized;
    start_quantizing(node, true);
    quantize_weights(node);
    /* If the node ranks its own rows, the ranks are indexed by position within the node. */
    for (int32_t i = 0, count = node->problem->X->of_node ? node->count : 0; i < count; i++)
        q->rows[i] = i;
    if (is_cancelled(node, worker))
        return false;
    if (node->problem->classes)
        quantize_classes(node);
    else
        quantize_targets(node);
    if (is_cancelled(node, worker))
        return false;
    if (node->absolute)
        absolute_errors_start(node);
    return true;
}

void split_stats_up_to(split_stats *left, const node_stats *node, const int32_t *ranks,
                       int32_t rank)
{
    const tree_problem *p = node->problem;
    const int32_t count = node->count;
    const int64_t *weights = node->row_weights;
    split_stats_clear(left, node);
    if (p->outputs > 1) {
        for (int32_t i = 0; i < count; i++)
            if (ranks[i] <= rank)
                split_stats_add(left, node, i);
        return;
    }
    left->rows = p->options.min_samples_leaf > 1 || node->absolute
                     ? p->kernels->count_up_to(ranks, count, rank)
                     : 0;
    left->weight = p->kernels->sum_up_to(ranks, count, rank, weights);
    int64_t *restrict sums = left->sums;
    const int32_t *slots = node->quantized.counters;
    if (!p->classes) {
        sums[0] = p->kernels->sum_up_to(ranks, count, rank, node->row_sums);
    } else if (node->slots == 2) {
        sums[1] = p->kernels->sum_marked_up_to(ranks, count, rank, weights, slots);
        sums[0] = left->weight - sums[1];
    } else {
        for (int32_t i = 0; i < count; i++)
            sums[slots[i]] += weights[i] & -(int64_t)(ranks[i] <= rank);
    }
}
