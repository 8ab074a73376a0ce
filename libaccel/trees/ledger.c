#include "libaccel/trees/ledger.h"

#include "libaccel/trees/criteria.h"

#include <string.h>

enum {
    /* Consecutive rows add to different copies of the class weights, so that none waits. */
    COPIES = 4,
    /* A row's outputs lie together, so all take their turn at this many rows. */
    BLOCK_ROWS = 128,
    LONG_PASS_ROWS = 1 << 16
};

void ledger_create(ledger *l, const tree_problem *p, arena *memory)
{
    const int64_t width = problem_width(p), stride = p->X->rows + 2 * ROW_PADDING;
    *l = (ledger){.problem = p};
    l->totals = arena_take(memory, width, sizeof *l->totals);
    l->slot_values = arena_take(memory, width, sizeof *l->slot_values);
    l->value_slots = arena_take(memory, width, sizeof *l->value_slots);
    l->output_ends = arena_take(memory, p->outputs, sizeof *l->output_ends);
    l->class_weights = arena_take_zeroed(memory, COPIES * p->classes, sizeof *l->class_weights);
    l->summaries = arena_take(memory, p->outputs, sizeof *l->summaries);
    l->total.sums = arena_take(memory, width, sizeof *l->total.sums);
    l->row_weights = arena_take(memory, stride, sizeof *l->row_weights);
    l->row_sums = arena_take(memory, p->classes ? 0 : stride * p->outputs, sizeof *l->row_sums);
    l->image.rows = arena_take(memory, stride * (1 + 2 * most_layers(p)), sizeof(int32_t));
    l->image.channels = arena_take(memory, width, sizeof *l->image.channels);
}

void ledger_start_tree(ledger *l, const sample *samples, int32_t count)
{
    double total = 0, lightest = INFINITY;
    bool whole = true;
    for (const sample *s = samples; s < samples + count; s++) {
        total += s->weight;
        lightest = s->weight < lightest ? s->weight : lightest;
        whole &= s->weight < 0x1p30 && s->weight == (int32_t)s->weight;
    }
    l->whole = whole && total < 0x1p30;
    l->tree_weight = total;
    l->lightest_row = lightest;
    l->min_leaf_weight = l->problem->options.min_weight_fraction_leaf * total;
}

static inline int32_t label_of(const ledger *l, const sample *s, int32_t output)
{
    return output ? l->problem->labels[(int64_t)s->row * l->problem->outputs + output] : s->label;
}

static inline double target_of(const ledger *l, const sample *s, int32_t output)
{
    return l->problem->targets[(int64_t)s->row * l->problem->outputs + output];
}

static void weigh_classes(ledger *l, int32_t output)
{
    const int32_t classes = l->problem->classes;
    const sample *s = l->samples, *end = s + l->count;
    double *weights = l->class_weights;
    if (l->count > 2 * COPIES * classes) {
        for (; s + COPIES <= end; s += COPIES)
            for (int copy = 0; copy < COPIES; copy++)
                weights[copy * classes + label_of(l, s + copy, output)] += s[copy].weight;
        for (int copy = 1; copy < COPIES; copy++)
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
 * in a pure node. Returns `weight` plus that of the rows. */
static inline double add_targets(ledger *l, int32_t output, const sample *s, const sample *end,
                                 double weight)
{
    output_summary *summary = &l->summaries[output];
    const double origin = summary->origin;
    double shifted = summary->shifted, sum = l->totals[output];
    for (; s < end; s++) {
        const double y = target_of(l, s, output);
        weight += s->weight;
        shifted += s->weight * (y - origin);
        sum += s->weight * y;
    }
    summary->shifted = shifted;
    l->totals[output] = sum;
    return weight;
}

static inline void add_deviations(ledger *l, int32_t output, const sample *s, const sample *end)
{
    output_summary own = l->summaries[output];
    for (; s < end; s++) {
        const double gap = fabs((target_of(l, s, output) - own.origin) - own.offset);
        own.deviations += s->weight * gap;
        own.squares += s->weight * gap * gap;
        own.widest = gap > own.widest ? gap : own.widest;
    }
    l->summaries[output] = own;
}

static void summarise_outputs(ledger *l)
{
    const sample *samples = l->samples;
    for (int32_t output = 0; output < l->slots; output++) {
        l->summaries[output] = (output_summary){.origin = target_of(l, samples, output)};
        l->totals[output] = 0;
        l->slot_values[output] = output;
    }
    l->weight = 0;
    for (int32_t first = 0; first < l->count; first += BLOCK_ROWS) {
        const sample *end = samples + least(first + BLOCK_ROWS, l->count);
        l->weight = add_targets(l, 0, samples + first, end, l->weight);
        for (int32_t output = 1; output < l->slots; output++)
            (void)add_targets(l, output, samples + first, end, 0);
    }
    for (int32_t output = 0; output < l->slots; output++)
        l->summaries[output].offset = l->summaries[output].shifted / l->weight;
    for (int32_t first = 0; first < l->count; first += BLOCK_ROWS)
        for (int32_t output = 0; output < l->slots; output++)
            add_deviations(l, output, samples + first,
                           samples + least(first + BLOCK_ROWS, l->count));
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

/* The power of two that brings a positive number to [2^61, 2^62), or as near as float64 allows. */
static double scale_for(double total)
{
    uint64_t bits;
    memcpy(&bits, &total, sizeof bits);
    bits = (uint64_t)least(2 * 1023 + 61 - (int64_t)(bits >> 52), 2000) << 52;
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
}

static void quantise_weights(ledger *l)
{
    const sample *samples = l->samples;
    const int32_t count = l->count;
    int32_t *restrict rows = l->image.rows, *restrict amounts = l->image.amounts;
    int64_t *restrict weights = l->row_weights;
    if (l->whole) {
        for (int32_t i = 0; i < count; i++) {
            rows[i] = samples[i].row;
            weights[i] = amounts[i] = (int32_t)samples[i].weight;
        }
        l->weight_unit = 1;
        l->total.weight = l->image.total_amount = (int32_t)l->weight;
        return;
    }
    const double scale = scale_for(l->weight);
    int64_t total = 0;
    int32_t total_amount = 0;
    for (int32_t i = 0; i < count; i++) {
        rows[i] = samples[i].row;
        total += weights[i] = greatest(1, (int64_t)(samples[i].weight * scale));
        total_amount += amounts[i] = (int32_t)(weights[i] >> 32) + 1;
    }
    l->weight_unit = 1 / scale;
    l->total.weight = total;
    l->image.total_amount = total_amount;
}

static void quantise_classes(ledger *l)
{
    const node_image *image = &l->image;
    const int32_t count = l->count;
    for (int32_t slot = 0; slot < l->slots; slot++)
        l->total.sums[slot] = l->whole ? (int64_t)l->totals[slot] : 0;
    for (int32_t output = 0; output < l->problem->outputs; output++) {
        const int32_t *slots = l->value_slots + output * l->problem->classes;
        int32_t *restrict planes = image->planes + output * image->stride;
        for (int32_t i = 0; i < count; i++)
            planes[i] = slots[label_of(l, l->samples + i, output)];
        for (int32_t i = 0; !l->whole && i < count; i++)
            l->total.sums[planes[i]] += l->row_weights[i];
        if (output)
            memcpy(image->amounts + output * image->stride, image->amounts,
                   (size_t)count * sizeof(int32_t));
    }
}

static void quantise_targets(ledger *l)
{
    const node_image *image = &l->image;
    const int32_t count = l->count;
    /* Poisson must know when a side's sum is zero, so its sums are not centred, and no positive
     * one rounds to zero. */
    const bool centred = l->problem->options.criterion != ACCEL_POISSON;
    const int64_t outputs = l->slots;
    double deviations = 0, largest = 0;
    for (int32_t output = 0; output < l->slots; output++) {
        deviations = fmax(deviations, l->summaries[output].deviations);
        largest = fmax(largest, l->totals[output]);
    }
    const double scale = scale_for(centred ? deviations : largest);
    const double amount_scale = scale_for(deviations) * 0x1p-32;
    l->sum_unit = 1 / scale;
    l->amount_scale = amount_scale;
    memset(image->planes, 0, (size_t)count * sizeof(int32_t));
    for (int32_t output = 0; output < l->slots; output++)
        l->total.sums[output] = 0;
    for (int32_t first = 0; first < count; first += BLOCK_ROWS)
        for (int32_t output = 0; output < l->slots; output++) {
            const output_summary summary = l->summaries[output];
            int64_t *restrict sums = l->row_sums + output, total = 0;
            int32_t *restrict planes = image->planes + (output + 1) * image->stride;
            int32_t *restrict amounts = image->amounts + (output + 1) * image->stride;
            for (int32_t i = first; i < least(first + BLOCK_ROWS, count); i++) {
                const sample *s = l->samples + i;
                const double y = target_of(l, s, output);
                const double deviation = s->weight * ((y - summary.origin) - summary.offset);
                const int64_t sum = (int64_t)((centred ? deviation : s->weight * y) * scale);
                total += sums[i * outputs] = sum + (!centred && sum == 0 && y > 0);
                amounts[i] = (int32_t)(deviation * amount_scale);
                planes[i] = 1 + 2 * output + (amounts[i] < 0);
            }
            l->total.sums[output] += total;
        }
}

static bool is_cancelled(const ledger *l, int worker)
{
    return l->count > LONG_PASS_ROWS && job_should_stop(l->problem->job, worker);
}

bool ledger_quantise(ledger *l, int worker)
{
    node_image *image = &l->image;
    image->count = l->count;
    image->layers = most_layers(l->problem);
    image->stride = round_up(l->count + 1, ROW_PADDING);
    image->planes = image->rows + image->stride;
    image->amounts = image->planes + image->layers * image->stride;
    l->total.rows = l->count;
    quantise_weights(l);
    if (is_cancelled(l, worker))
        return false;
    if (l->problem->classes)
        quantise_classes(l);
    else
        quantise_targets(l);
    return !is_cancelled(l, worker);
}

void tally_up_to(tally *t, const ledger *l, const int32_t *keys, int32_t key)
{
    const tree_problem *p = l->problem;
    const int32_t count = l->count;
    const int64_t *weights = l->row_weights;
    tally_clear(t, l);
    if (p->outputs > 1) {
        for (int32_t i = 0; i < count; i++)
            if (keys[i] <= key)
                tally_add(t, l, i);
        return;
    }
    t->rows = p->options.min_samples_leaf > 1 ? p->kernels->count_up_to(keys, count, key) : 0;
    t->weight = p->kernels->sum_up_to(keys, count, key, weights);
    int64_t *restrict sums = t->sums;
    const int32_t *slots = l->image.planes;
    if (!p->classes) {
        sums[0] = p->kernels->sum_up_to(keys, count, key, l->row_sums);
    } else if (l->slots == 2) {
        sums[1] = p->kernels->sum_marked_up_to(keys, count, key, weights, slots);
        sums[0] = t->weight - sums[1];
    } else {
        for (int32_t i = 0; i < count; i++)
            sums[slots[i]] += weights[i] & -(int64_t)(keys[i] <= key);
    }
}
