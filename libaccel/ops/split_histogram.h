/* The backend operation for exact trees: filling the histograms of several large nodes at a
 * time. */
#ifndef ACCEL_OPS_SPLIT_HISTOGRAM_H
#define ACCEL_OPS_SPLIT_HISTOGRAM_H

#include "libaccel/ops/backend.h"
#include "libaccel/ops/ranked_columns.h"

/* A request for one node's histograms, under `count` feature orders. */
typedef struct histogram_request {
    const quantized_node *node;
    const feature_order *orders;
    int32_t count;
    /* The results: one range and one histogram for each order. */
    rank_range *ranges;
    int32_t *histograms;
} histogram_request;

typedef struct histogram_problem {
    const ranked_columns *X;
    int32_t updates;                 /* for each row: see quantized_node */
    int64_t max_requests, max_cells; /* in one fill(), and in one request */
} histogram_problem;

typedef struct split_histogram_ops {
    /* A request is worth its overhead if the node has this many rows, and this many values (rows
     * times features drawn). */
    int64_t min_rows, min_values;
    int64_t min_batch; /* requests wanted per fill(), however few the threads */
    accel_status (*open)(job *j, arena *memory, const histogram_problem *problem, void **state);
    /* Writes each request's results, exactly as request_fill() below does. */
    accel_status (*fill)(job *j, void *state, const histogram_request *const *requests,
                         int64_t count);
} split_histogram_ops;

/* Fills the range and the histogram of order `index`, given the ranks of the node's rows. */
static inline void request_fill_from_ranks(const exact_trees_kernels *kernels,
                                           const histogram_request *r, int32_t index,
                                           int32_t *ranks)
{
    r->ranges[index] = kernels->find_range(ranks, r->node->count);
    kernels->fill_histogram(r->node, ranks, r->ranges[index],
                            r->histograms + index * histogram_cells(r->node));
}

/* The same, but first gathers the ranks into `ranks`. */
static inline void request_fill(const exact_trees_kernels *kernels, const ranked_columns *X,
                                const histogram_request *r, int32_t index, int32_t *ranks)
{
    const rank_source source = columns_source(X, r->orders[index], r->node->count);
    kernels->gather(&source, r->node->rows, r->node->count, ranks);
    request_fill_from_ranks(kernels, r, index, ranks);
}

#endif
