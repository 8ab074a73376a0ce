#include "libaccel/trees/ledger.h"

#include "libaccel/trees/criteria.h"

#include <string.h>

enum {
    /* Consecutive rows add to different copies of the class weights, so that none waits. */
    COPIES = 4,
    /* A row's outputs lie together, so all take their turn at this many rows. */
    BLOCK_ROWS = 128,
    LONG_PASS_ROWS = 1 << 16,
    /* Sums are taken over so many rows, and then added in order: threads change no rounding. */
    STRETCH_ROWS = 4096
};

typedef struct stretch_sums {
    _Alignas(64) output_summary summary;
    double weight, shifted, total;
    int64_t whole_total;
    int32_t total_amount;
} stretch_sums;

static stretch_sums *sums_from(const ledger *l, int64_t begin)
{
    return l->stretches + begin / STRETCH_ROWS * l->problem->outputs;
}

/* If the job is cancelled, some stretches may be skipped. */
static inline void each_stretch(ledger *l, range_task task)
{
    if (l->has_threads && l->count > STRETCH_ROWS)
        (void)job_parallel(l->problem->job, l->count, STRETCH_ROWS, task, l);
    else
        for (int64_t begin = 0; begin < l->count; begin += STRETCH_ROWS)
            task(l, begin, least(begin + STRETCH_ROWS, l->count), 0);
}

static bool is_cut_short(const ledger *l)
{
    return l->has_threads && l->problem->job->cancelled;
}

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
    l->stretches = arena_take_zeroed(memory, divide_up(p->X->rows, STRETCH_ROWS) * p->outputs,
                                     sizeof *l->stretches);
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
 * in a pure node. */
static inline void add_targets(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const ledger *l = work;
    stretch_sums *sums = sums_from(l, begin);
    for (int32_t output = 0; output < l->slots; output++)
        sums[output] = (stretch_sums){0};
    for (int64_t first = begin; first < end; first += BLOCK_ROWS)
        for (int32_t output = 0; output < l->slots; output++) {
            const double origin = l->summaries[output].origin;
            stretch_sums *own = &sums[output];
            double weight = own->weight, shifted = own->shifted, total = own->total;
            for (const sample *s = l->samples + first;
                 s < l->samples + least(first + BLOCK_ROWS, end); s++) {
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
    for (int64_t first = begin; first < end; first += BLOCK_ROWS)
        for (int32_t output = 0; output < l->slots; output++) {
            const output_summary whole = l->summaries[output];
            output_summary own = sums_from(l, begin)[output].summary;
            for (const sample *s = l->samples + first;
                 s < l->samples + least(first + BLOCK_ROWS, end); s++) {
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
        total += weights[i] = greatest(1, (int64_t)(samples[i].weight * scale));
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
    for (int64_t first = begin; first < end; first += BLOCK_ROWS)
        for (int32_t output = 0; output < l->slots; output++) {
            const output_summary summary = l->summaries[output];
            int64_t *restrict sums = l->row_sums + output, total = 0;
            int32_t *restrict planes = image->planes + (output + 1) * image->stride;
            int32_t *restrict amounts = image->amounts + (output + 1) * image->stride;
            for (int64_t i = first; i < least(first + BLOCK_ROWS, end); i++) {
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
