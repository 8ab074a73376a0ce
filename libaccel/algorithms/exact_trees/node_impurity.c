/* A node's totals and impurity, in float64. */
#include "libaccel/algorithms/exact_trees/chunks.h"
#include "libaccel/algorithms/exact_trees/criteria.h"

static void weigh_classes(ledger *l, int32_t output)
{
    const int32_t classes = l->problem->classes;
    const sample *s = l->samples, *end = s + l->count;
    double *weights = l->class_weights;
    if (l->count > 2 * WEIGHT_COPIES * classes) {
        for (; s + WEIGHT_COPIES <= end; s += WEIGHT_COPIES)
            for (int copy = 0; copy < WEIGHT_COPIES; copy++)
                weights[copy * classes + label_of(l, s + copy, output)] += s[copy].weight;
        for (int copy = 1; copy < WEIGHT_COPIES; copy++)
            for (int32_t c = 0; c < classes; c++) {
                weights[c] += weights[copy * classes + c];
                weights[copy * classes + c] = 0;
            }
    }
    for (; s < end; s++)
        weights[label_of(l, s, output)] += s->weight;

    int32_t slot = l->slots;
    for (int32_t c = 0; c < classes; c++) {
        l->value_slots[output * classes + c] = slot;
        l->slot_values[slot] = output * classes + c;
        l->totals[slot] = weights[c];
        slot += weights[c] > 0;
        weights[c] = 0;
    }
    l->output_ends[output] = l->slots = slot;
}

static void measure_classes(ledger *l)
{
    l->slots = 0;
    for (int32_t output = 0; output < l->problem->outputs; output++)
        weigh_classes(l, output);
    l->weight = 0;
    for (int32_t slot = 0; slot < l->output_ends[0]; slot++)
        l->weight += l->totals[slot];
    l->impurity = class_impurity(l, l->totals, l->weight);
}

/* Differences from the first row keep the digits that a large mean would take, and are exactly zero
 * in a pure node. */
static inline void add_targets(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const ledger *l = work;
    stretch_sums *sums = sums_from(l, begin);
    for (int32_t output = 0; output < l->slots; output++)
        sums[output] = (stretch_sums){0};
    for (int64_t first = begin; first < end; first += OUTPUT_BLOCK)
        for (int32_t output = 0; output < l->slots; output++) {
            const double origin = l->summaries[output].origin;
            stretch_sums *own = &sums[output];
            double weight = own->weight, shifted = own->shifted, total = own->total;
            for (const sample *s = l->samples + first;
                 s < l->samples + min(first + OUTPUT_BLOCK, end); s++) {
                const double y = target_of(l, s, output);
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
    const ledger *l = work;
    for (int64_t first = begin; first < end; first += OUTPUT_BLOCK)
        for (int32_t output = 0; output < l->slots; output++) {
            const output_summary whole = l->summaries[output];
            output_summary own = sums_from(l, begin)[output].summary;
            for (const sample *s = l->samples + first;
                 s < l->samples + min(first + OUTPUT_BLOCK, end); s++) {
                const double gap = fabs((target_of(l, s, output) - whole.origin) - whole.offset);
                own.deviations += s->weight * gap;
                own.squares += s->weight * gap * gap;
                own.widest = gap > own.widest ? gap : own.widest;
            }
            sums_from(l, begin)[output].summary = own;
        }
}

static void summarise_outputs(ledger *l)
{
    for (int32_t output = 0; output < l->slots; output++) {
        l->summaries[output] = (output_summary){.origin = target_of(l, l->samples, output)};
        l->slot_values[output] = output;
    }
    each_stretch(l, add_targets);
    for (int32_t output = 0; output < l->slots; output++) {
        double weight = 0, shifted = 0, total = 0;
        for (int64_t begin = 0; begin < l->count; begin += STRETCH_ROWS) {
            const stretch_sums *own = sums_from(l, begin) + output;
            weight += own->weight;
            shifted += own->shifted;
            total += own->total;
        }
        l->weight = weight;
        l->totals[output] = total;
        l->summaries[output].offset = shifted / weight;
    }
    each_stretch(l, add_deviations);
    for (int64_t begin = 0; begin < l->count; begin += STRETCH_ROWS)
        for (int32_t output = 0; output < l->slots; output++) {
            output_summary *whole = &l->summaries[output];
            const output_summary *own = &sums_from(l, begin)[output].summary;
            whole->deviations += own->deviations;
            whole->squares += own->squares;
            whole->widest = own->widest > whole->widest ? own->widest : whole->widest;
        }
}

/* Term by term, with a logarithm for each row. */
static double careful_deviance(const ledger *l)
{
    double deviance = 0;
    for (int32_t output = 0; output < l->slots; output++) {
        const double mean = l->totals[output] / l->weight;
        for (const sample *s = l->samples; s < l->samples + l->count; s++) {
            const double y = target_of(l, s, output), excess = (y - mean) / mean;
            deviance +=
                s->weight * mean * (excess > -1 ? (1 + excess) * log1p(excess) - excess : 1);
        }
    }
    return deviance;
}

static double poisson_deviance(const ledger *l, bool pure)
{
    double deviance = 0, size = 0;
    for (int32_t output = 0; output < l->slots; output++) {
        if (l->totals[output] <= POISSON_ZERO)
            return INFINITY;
        const double term = l->totals[output] * log(l->totals[output] / l->weight);
        deviance -= term;
        size += fabs(term) + l->totals[output];
    }
    if (pure)
        return 0;
    for (const sample *s = l->samples; s < l->samples + l->count; s++)
        deviance += s->weight * l->problem->y_log_y[s->row];
    return deviance > 0x1p-20 * size ? deviance : fmax(careful_deviance(l), 0);
}

static void measure_targets(ledger *l)
{
    double loss = 0;
    l->slots = l->problem->outputs;
    summarise_outputs(l);
    for (int32_t output = 0; output < l->slots; output++)
        loss += l->summaries[output].squares;
    if (l->problem->options.criterion == ACCEL_POISSON)
        loss = poisson_deviance(l, loss == 0);
    l->impurity = loss / (l->weight * l->slots);
}

void ledger_measure(ledger *l, const sample *samples, int32_t count)
{
    l->samples = samples;
    l->count = count;
    if (l->problem->classes)
        measure_classes(l);
    else
        measure_targets(l);
}
