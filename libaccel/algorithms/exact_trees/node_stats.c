#include "libaccel/algorithms/exact_trees/node_stats.h"

#include "libaccel/algorithms/exact_trees/chunks.h"

#include <string.h>

enum {
    LONG_PASS_ROWS = 1 << 16
};

static bool is_cut_short(const ledger *l)
{
    return l->has_threads && l->problem->job->cancelled;
}

void ledger_create(ledger *l, const tree_problem *p, arena *memory)
{
    const int64_t width = problem_width(p), stride = p->view.rows + 2 * ROW_PADDING;
    *l = (ledger){.problem = p};
    l->totals = arena_alloc(memory, width, sizeof *l->totals);
    l->slot_values = arena_alloc(memory, width, sizeof *l->slot_values);
    l->value_slots = arena_alloc(memory, width, sizeof *l->value_slots);
    l->output_ends = arena_alloc(memory, p->outputs, sizeof *l->output_ends);
    l->class_weights =
        arena_alloc_zeroed(memory, WEIGHT_COPIES * p->classes, sizeof *l->class_weights);
    l->summaries = arena_alloc(memory, p->outputs, sizeof *l->summaries);
    l->stretches = arena_alloc_zeroed(memory, divide_up(p->view.rows, STRETCH_ROWS) * p->outputs,
                                      sizeof *l->stretches);
    l->total.sums = arena_alloc(memory, width, sizeof *l->total.sums);
    l->row_weights = arena_alloc(memory, stride, sizeof *l->row_weights);
    l->row_sums = arena_alloc(memory, p->classes ? 0 : stride * p->outputs, sizeof *l->row_sums);
    l->image.rows = arena_alloc(memory, stride * (1 + 2 * max_layers(p)), sizeof(int32_t));
    l->image.channels = arena_alloc(memory, width, sizeof *l->image.channels);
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
    l->tree_rows = count;
    l->tree_weight = total;
    l->lightest_row = lightest;
    l->min_leaf_weight = l->problem->options.min_weight_fraction_leaf * total;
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

static inline void count_weights(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const ledger *l = work;
    const sample *samples = l->samples;
    int32_t *restrict rows = l->image.rows, *restrict amounts = l->image.amounts;
    int64_t *restrict weights = l->row_weights;
    if (l->whole) {
        for (int64_t i = begin; i < end; i++) {
            rows[i] = samples[i].row;
            weights[i] = amounts[i] = (int32_t)samples[i].weight;
        }
        return;
    }
    const double scale = scale_for(l->weight);
    int64_t total = 0;
    int32_t total_amount = 0;
    for (int64_t i = begin; i < end; i++) {
        rows[i] = samples[i].row;
        total += weights[i] = max(1, (int64_t)(samples[i].weight * scale));
        total_amount += amounts[i] = (int32_t)(weights[i] >> 32) + 1;
    }
    sums_from(l, begin)->whole_total = total;
    sums_from(l, begin)->total_amount = total_amount;
}

static void quantise_weights(ledger *l)
{
    each_stretch(l, count_weights);
    l->weight_unit = l->whole ? 1 : 1 / scale_for(l->weight);
    l->total.weight = l->image.total_amount = l->whole ? (int32_t)l->weight : 0;
    for (int64_t begin = 0; !l->whole && !is_cut_short(l) && begin < l->count;
         begin += STRETCH_ROWS) {
        l->total.weight += sums_from(l, begin)->whole_total;
        l->image.total_amount += sums_from(l, begin)->total_amount;
    }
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

/* Poisson must know when a side's sum is zero, so its sums are not centred, and no positive one
 * rounds to zero. */
static bool is_centred(const ledger *l)
{
    return l->problem->options.criterion != ACCEL_POISSON;
}

static inline void count_targets(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const ledger *l = work;
    const node_image *image = &l->image;
    const bool centred = is_centred(l);
    const int64_t outputs = l->slots;
    const double scale = l->sum_scale, amount_scale = l->amount_scale;
    memset(image->planes + begin, 0, (size_t)(end - begin) * sizeof(int32_t));
    for (int32_t output = 0; output < l->slots; output++)
        sums_from(l, begin)[output].whole_total = 0;
    for (int64_t first = begin; first < end; first += OUTPUT_BLOCK)
        for (int32_t output = 0; output < l->slots; output++) {
            const output_summary summary = l->summaries[output];
            int64_t *restrict sums = l->row_sums + output, total = 0;
            int32_t *restrict planes = image->planes + (output + 1) * image->stride;
            int32_t *restrict amounts = image->amounts + (output + 1) * image->stride;
            for (int64_t i = first; i < min(first + OUTPUT_BLOCK, end); i++) {
                const sample *s = l->samples + i;
                const double y = target_of(l, s, output);
                const double deviation = s->weight * ((y - summary.origin) - summary.offset);
                const int64_t sum = (int64_t)((centred ? deviation : s->weight * y) * scale);
                total += sums[i * outputs] = sum + (!centred && sum == 0 && y > 0);
                amounts[i] = (int32_t)(deviation * amount_scale);
                planes[i] = 1 + 2 * output + (amounts[i] < 0);
            }
            sums_from(l, begin)[output].whole_total += total;
        }
}

static void quantise_targets(ledger *l)
{
    double deviations = 0, largest = 0;
    for (int32_t output = 0; output < l->slots; output++) {
        deviations = fmax(deviations, l->summaries[output].deviations);
        largest = fmax(largest, l->totals[output]);
        l->total.sums[output] = 0;
    }
    l->sum_scale = scale_for(is_centred(l) ? deviations : largest);
    l->sum_unit = 1 / l->sum_scale;
    l->amount_scale = scale_for(deviations) * 0x1p-32;
    each_stretch(l, count_targets);
    for (int64_t begin = 0; !is_cut_short(l) && begin < l->count; begin += STRETCH_ROWS)
        for (int32_t output = 0; output < l->slots; output++)
            l->total.sums[output] += sums_from(l, begin)[output].whole_total;
}

static bool is_cancelled(const ledger *l, int worker)
{
    return is_cut_short(l) ||
           (l->count > LONG_PASS_ROWS && job_should_stop(l->problem->job, worker));
}

bool ledger_quantise(ledger *l, int worker)
{
    node_image *image = &l->image;
    image->count = l->count;
    image->layers = max_layers(l->problem);
    image->stride = round_up(l->count + 1, ROW_PADDING);
    image->planes = image->rows + image->stride;
    image->amounts = image->planes + image->layers * image->stride;
    l->total.rows = l->count;
    quantise_weights(l);
    /* A node's own keys are in the order of its rows. */
    for (int32_t i = 0, count = l->problem->X->of_node ? l->count : 0; i < count; i++)
        image->rows[i] = i;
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
