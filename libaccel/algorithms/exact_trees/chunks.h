/* Passes over a node's rows, which fill its node_stats. Sums are taken over fixed chunks of rows
 * and then added in order, so the thread count changes no rounding. */
#ifndef ACCEL_EXACT_TREES_CHUNKS_H
#define ACCEL_EXACT_TREES_CHUNKS_H

#include "libaccel/algorithms/exact_trees/node_stats.h"

enum {
    CHUNK_ROWS = 4096,
    /* A row's outputs are contiguous, so a block of this many rows is read for every output in
     * turn. */
    OUTPUT_BLOCK = 128
};

typedef struct chunk_sums {
    _Alignas(64) output_summary summary;
    double weight, shifted, total;
    int64_t fixed_total;
    int32_t total_increment;
} chunk_sums;

static inline chunk_sums *chunk_sums_at(const node_stats *node, int64_t begin)
{
    return node->chunks + begin / CHUNK_ROWS * node->problem->outputs;
}

/* If the job is cancelled, some chunks may be skipped. */
static inline void for_each_chunk(node_stats *node, range_task task)
{
    if (node->has_threads && node->count > CHUNK_ROWS)
        (void)job_parallel(node->problem->job, node->count, CHUNK_ROWS, task, node);
    else
        for (int64_t begin = 0; begin < node->count; begin += CHUNK_ROWS)
            task(node, begin, min(begin + CHUNK_ROWS, node->count), 0);
}

static inline int32_t label_of(const node_stats *node, const sample *s, int32_t output)
{
    return output ? node->problem->labels[(int64_t)s->row * node->problem->outputs + output]
                  : s->label;
}

static inline double target_of(const node_stats *node, const sample *s, int32_t output)
{
    return node->problem->targets[(int64_t)s->row * node->problem->outputs + output];
}

#endif
