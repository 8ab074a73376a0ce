/* A node's totals and impurity, in float64. */
#include "libaccel/algorithms/exact_trees/absolute_error.h"
#include "libaccel/algorithms/exact_trees/chunks.h"
#include "libaccel/algorithms/exact_trees/criteria.h"

static void sum_class_weights(node_stats *node, int32_t output)
{
    const int32_t classes = node->problem->classes;
    const sample *s = node->samples, *end = s + node->count;
    double *weights = node->class_weights;
    if (node->count > 2 * WEIGHT_COPIES * classes) {
        for (; s + WEIGHT_COPIES <= end; s += WEIGHT_COPIES)
            for (int copy = 0; copy < WEIGHT_COPIES; copy++)
                weights[copy * classes + label_of(node, s + copy, output)] += s[copy].weight;
        for (int copy = 1; copy < WEIGHT_COPIES; copy++)
            for (int32_t c = 0; c < classes; c++) {
                weights[c] += weights[copy * classes + c];
                weights[copy * classes + c] = 0;
            }
    }
    for (; s < end; s++)
        weights[label_of(node, s, output)] += s->weight;
}

/* Gives a slot to each class in `class_weights`, and clears those. */
static void assign_slots(node_stats *node, int32_t output)
{
    const int32_t classes = node->problem->classes;
    double *weights = node->class_weights;
    int32_t slot = node->slots;
    for (int32_t c = 0; c < classes; c++) {
        node->value_slots[output * classes + c] = slot;
        node->slot_values[slot] = output * classes + c;
        node->totals[slot] = weights[c];
        slot += weights[c] > 0;
        weights[c] = 0;
    }
    node->output_ends[output] = node->slots = slot;
}

/* The last node had these rows and `removed` more after them. Sums of integers are exact, so
 * subtracting those gives the same bits as adding these. */
static void subtract_class_weights(node_stats *node, int32_t removed)
{
    for (int32_t slot = 0; slot < node->slots; slot++)
        node->class_weights[node->slot_values[slot]] = node->totals[slot];
    const sample *first = node->samples + node->count;
    for (const sample *s = first; s < first + removed; s++)
        node->class_weights[s->label] -= s->weight;
}

static void compute_class_stats(node_stats *node, int32_t removed)
{
    const bool subtracts = removed > 0 && WEIGHT_COPIES * (int64_t)removed < node->count &&
                           node->integer_weights && has_one_label(node->problem);
    if (subtracts)
        subtract_class_weights(node, removed);
    node->slots = 0;
    for (int32_t output = 0; output < node->problem->outputs; output++) {
        if (!subtracts)
            sum_class_weights(node, output);
        assign_slots(node, output);
    }
    node->weight = 0;
    for (int32_t slot = 0; slot < node->output_ends[0]; slot++)
        node->weight += node->totals[slot];
    node->impurity = class_impurity(node, node->totals, node->weight);
}

/* Sums differences from the first row's target. These keep the digits that a large mean would
 * cancel, and are exactly zero in a pure node. */
static inline void add_targets(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const node_stats *node = work;
    chunk_sums *sums = chunk_sums_at(node, begin);
    for (int32_t output = 0; output < node->slots; output++)
        sums[output] = (chunk_sums){0};
    for (int64_t first = begin; first < end; first += OUTPUT_BLOCK)
        for (int32_t output = 0; output < node->slots; output++) {
            const double origin = node->summaries[output].origin;
            chunk_sums *own = &sums[output];
            double weight = own->weight, shifted = own->shifted, total = own->total;
            for (const sample *s = node->samples + first;
                 s < node->samples + min(first + OUTPUT_BLOCK, end); s++) {
                const double y = target_of(node, s, output);
                weight += s->weight;
                shifted += s->weight * (y - origin);
                total += s->weight * y;
            }
            own->weight = weight;
            own->shifted = shifted;
            own->total = total;
        }
}

static inline void add_deviations(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const node_stats *node = work;
    for (int64_t first = begin; first < end; first += OUTPUT_BLOCK)
        for (int32_t output = 0; output < node->slots; output++) {
            const output_summary merged = node->summaries[output];
            output_summary own = chunk_sums_at(node, begin)[output].summary;
            for (const sample *s = node->samples + first;
                 s < node->samples + min(first + OUTPUT_BLOCK, end); s++) {
                const double gap =
                    fabs((target_of(node, s, output) - merged.origin) - merged.offset);
                own.deviations += s->weight * gap;
                own.squares += s->weight * gap * gap;
                own.max_deviation = gap > own.max_deviation ? gap : own.max_deviation;
            }
            chunk_sums_at(node, begin)[output].summary = own;
        }
}

static void summarise_outputs(node_stats *node)
{
    for (int32_t output = 0; output < node->slots; output++) {
        node->summaries[output] =
            (output_summary){.origin = target_of(node, node->samples, output)};
        node->slot_values[output] = output;
    }
    for_each_chunk(node, add_targets);
    for (int32_t output = 0; output < node->slots; output++) {
        double weight = 0, shifted = 0, total = 0;
        for (int64_t begin = 0; begin < node->count; begin += CHUNK_ROWS) {
            const chunk_sums *own = chunk_sums_at(node, begin) + output;
            weight += own->weight;
            shifted += own->shifted;
            total += own->total;
        }
        node->weight = weight;
        node->totals[output] = total;
        node->summaries[output].offset = shifted / weight;
    }
    for_each_chunk(node, add_deviations);
    for (int64_t begin = 0; begin < node->count; begin += CHUNK_ROWS)
        for (int32_t output = 0; output < node->slots; output++) {
            output_summary *merged = &node->summaries[output];
            const output_summary *own = &chunk_sums_at(node, begin)[output].summary;
            merged->deviations += own->deviations;
            merged->squares += own->squares;
            merged->max_deviation = own->max_deviation > merged->max_deviation
                                        ? own->max_deviation
                                        : merged->max_deviation;
        }
}

/* The Poisson deviance with a logarithm for each row: slower, but free of cancellation. */
static double termwise_deviance(const node_stats *node)
{
    double deviance = 0;
    for (int32_t output = 0; output < node->slots; output++) {
        const double mean = node->totals[output] / node->weight;
        for (const sample *s = node->samples; s < node->samples + node->count; s++) {
            const double y = target_of(node, s, output), excess = (y - mean) / mean;
            deviance +=
                s->weight * mean * (excess > -1 ? (1 + excess) * log1p(excess) - excess : 1);
        }
    }
    return deviance;
}

static double poisson_deviance(const node_stats *node, bool pure)
{
    double deviance = 0, magnitude = 0;
    for (int32_t output = 0; output < node->slots; output++) {
        if (node->totals[output] <= POISSON_ZERO)
            return INFINITY;
        const double term = node->totals[output] * log(node->totals[output] / node->weight);
        deviance -= term;
        magnitude += fabs(term) + node->totals[output];
    }
    if (pure)
        return 0;
    for (const sample *s = node->samples; s < node->samples + node->count; s++)
        deviance += s->weight * node->problem->y_log_y[s->row];
    return deviance > 0x1p-20 * magnitude ? deviance : fmax(termwise_deviance(node), 0);
}

static void compute_target_stats(node_stats *node)
{
    double loss = 0;
    node->slots = node->problem->outputs;
    summarise_outputs(node);
    for (int32_t output = 0; output < node->slots; output++)
        loss += node->summaries[output].squares;
    if (node->problem->options.criterion == ACCEL_POISSON)
        loss = poisson_deviance(node, loss == 0);
    node->impurity = loss / (node->weight * node->slots);
}

void node_stats_compute(node_stats *node, const sample *samples, int32_t count)
{
    const int32_t removed = samples == node->samples ? node->count - count : 0;
    node->samples = samples;
    node->count = count;
    if (node->problem->classes)
        compute_class_stats(node, removed);
    else if (node->absolute)
        compute_medians(node);
    else
        compute_target_stats(node);
}
