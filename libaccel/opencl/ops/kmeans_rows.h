/* What the k-means operations keep on a device: the rows, in pages, with each row's label and
 * bounds, and the centres. kernels/nearest_centre.cl explains the terms. */
#ifndef ACCEL_OPENCL_OPS_KMEANS_ROWS_H
#define ACCEL_OPENCL_OPS_KMEANS_ROWS_H

#include "libaccel/opencl/runtime/paged_array.h"
#include "libaccel/ops/nearest_centre.h"

/* The sizes of kernels/kmeans_filter.cl. */
enum {
    CENTRE_LANES = 16,
    CENTRE_TILE_ROWS = 128,
    CENTRE_TILE_LANES = 4 * CENTRE_LANES
};

/* The kernels' counters and flags. Once `stop` is set, an iteration's kernels do nothing. */
typedef struct kmeans_status {
    uint32_t stop;
    uint32_t is_unfinished; /* some undecided rows were not refined, and keep their old labels */
    uint32_t has_empty_cluster;
    uint32_t largest_drift;            /* a float's bits */
    uint32_t active, undecided, moved; /* the lengths of the lists, for the page under way */
    uint32_t moved_in_pass;
    int64_t iterations, measured, refined;
    exact_sum inertia;
} kmeans_status;

/* A page's buffers. During k-means++, `labels` holds the rows' masks, and `bounds` their squared
 * distances to the nearest seed. */
typedef struct kmeans_page {
    int64_t index, first_row, rows;
    device_buffer *values, *weights, *normalized, *slacks, *labels, *bounds;
} kmeans_page;

typedef struct device_kmeans {
    nearest_problem problem;
    arena *memory;
    row_transform transform;
    float relative; /* filter_relative_error() */
    device_buffer *origin, *status;

    paged_array values;
    kmeans_page *slots;
    /* Whether each slot has normalized rows of its own. If not, they share one buffer. */
    bool keeps_normalized;
    int64_t normalized_page; /* the page that was last normalized, or -1 */
    /* The streamed pages' labels and bounds between passes, from `first_streamed_row` on. */
    int64_t first_streamed_row;
    int32_t *saved_labels;
    float *saved_bounds;

    /* `centres` are those that the labels and bounds refer to. `incoming` are the next. */
    device_buffer *incoming, *centres, *panels, *drifts;
    /* The float64 centres do not fit, so they pass through `incoming` a few at a time. */
    bool only_filters;
    device_buffer *active, *nearest, *undecided, *moved; /* for one page */
    bool refines_all; /* a pass has had more undecided rows than usual */
    kmeans_status last_status;
    int64_t passes, measured, refined; /* for the log */

    struct device_cluster_sums *sums; /* null until reserved */
    struct device_seeding *seeding;   /* null until first used */
} device_kmeans;

/* The arguments for KMEANS_ROW_PARAMETERS. */
#define ROW_ARGUMENTS(d, page)                               \
    {.buffer = (page)->values}, {.buffer = (page)->weights}, \
        {.integer = (int32_t)(d)->problem.X->columns},       \
        {.integer = (d)->problem.X->type == ACCEL_FLOAT64},  \
    {                                                        \
        .integer = (d)->problem.weights != NULL              \
    }

static inline bool kmeans_is_streamed(const device_kmeans *d)
{
    return d->values.resident < d->values.count;
}

/* The terms that one float64 distance counts as. */
static inline int64_t kmeans_distance_terms(const job *j, const device_kmeans *d)
{
    return 3 * d->problem.X->columns * f64_cost(j);
}

accel_status kmeans_rows_open(job *j, arena *memory, const nearest_problem *problem, void **state);

/* Returns a page, with its values, weights and normalized rows on the device. */
accel_status kmeans_page_fetch(job *j, device_kmeans *d, int64_t index, const kmeans_page **page);
/* Copy a streamed page's labels and bounds to the host, and back. The host must wait in between.
 * They do nothing for a resident page. */
accel_status kmeans_page_save(job *j, const device_kmeans *d, const kmeans_page *page);
accel_status kmeans_page_restore(job *j, const device_kmeans *d, const kmeans_page *page);
accel_status kmeans_read_labels(job *j, void *state, int32_t *labels);

/* Clears the status, and copies `c` to the incoming centres unless it is null. */
accel_status kmeans_begin(job *j, device_kmeans *d, const centres *c);
/* Makes the first `count` incoming centres the current ones. */
accel_status kmeans_load_centres(job *j, const device_kmeans *d, int64_t count);

/* The operations of kmeans_seeding.c. */
accel_status kmeans_device_prefilter(job *j, void *state, const seeding_step *step,
                                     uint32_t *masks);
accel_status kmeans_device_seed(job *j, void *state, const double *draws, int32_t *rows,
                                bool *done);

#endif
