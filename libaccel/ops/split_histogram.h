/* What a backend does for trees: the histograms of several large nodes at a time. */
#ifndef ACCEL_OPS_SPLIT_HISTOGRAM_H
#define ACCEL_OPS_SPLIT_HISTOGRAM_H

#include "libaccel/ops/backend.h"
#include "libaccel/ops/ranked_columns.h"

typedef struct histogram_request {
    const node_image *image;
    const ordering *orderings;
    int32_t count;
    /* The results, for each ordering. */
    key_range *ranges;
    int32_t *histograms;
} histogram_request;

typedef struct histogram_problem {
    const ranked_columns *X;
    int32_t layers;
    int64_t max_requests, max_cells; /* at a time, and in one request */
} histogram_problem;

typedef struct split_histogram_ops {
    /* A node repays a request if it has this many rows, and this many keys over its features. */
    int64_t min_rows, min_keys;
    int64_t min_batch; /* the requests that it wants at a time, however few the threads */
    accel_status (*open)(job *j, arena *memory, const histogram_problem *problem, void **state);
    accel_status (*fill)(job *j, void *state, const histogram_request *const *requests,
                         int64_t count);
} split_histogram_ops;

/* One ordering's results, from its keys. */
static inline void request_count(const exact_trees_kernels *kernels, const histogram_request *r,
                                 int32_t index, int32_t *keys)
{
    r->ranges[index] = kernels->find_range(keys, r->image->count);
    kernels->fill_histogram(r->image, keys, r->ranges[index],
                            r->histograms + index * histogram_cells(r->image));
}

/* The same, after reading them into `keys`. */
static inline void request_fill(const exact_trees_kernels *kernels, const ranked_columns *X,
                                const histogram_request *r, int32_t index, int32_t *keys)
{
    const key_source source = columns_source(X, r->orderings[index], r->image->count);
    kernels->gather(&source, r->image->rows, r->image->count, keys);
    request_count(kernels, r, index, keys);
}

#endif
