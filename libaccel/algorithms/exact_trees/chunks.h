/* Passes over a node's rows, for the ledger alone. Sums are taken over *stretches* of rows and then
 * added in order, so threads change no rounding. */
#ifndef ACCEL_EXACT_TREES_CHUNKS_H
#define ACCEL_EXACT_TREES_CHUNKS_H

#include "libaccel/algorithms/exact_trees/node_stats.h"

enum {
    STRETCH_ROWS = 4096,
    /* A row's outputs lie together, so all take their turn at this many rows. */
    OUTPUT_BLOCK = 128
};

typedef struct stretch_sums {
    _Alignas(64) output_summary summary;
    double weight, shifted, total;
    int64_t whole_total;
    int32_t total_amount;
} stretch_sums;

static inline stretch_sums *sums_from(const ledger *l, int64_t begin)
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
            task(l, begin, min(begin + STRETCH_ROWS, l->count), 0);
}

static inline int32_t label_of(const ledger *l, const sample *s, int32_t output)
{
    return output ? l->problem->labels[(int64_t)s->row * l->problem->outputs + output] : s->label;
}

static inline double target_of(const ledger *l, const sample *s, int32_t output)
{
    return l->problem->targets[(int64_t)s->row * l->problem->outputs + output];
}

#endif
