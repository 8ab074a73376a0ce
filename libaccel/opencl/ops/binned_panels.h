/* What boosting's two device operations share: the layout of the binned rows, and the launch that
 * builds histograms from them. The structs and constants match those of gradient_histogram.cl. */
#ifndef ACCEL_OPENCL_OPS_BINNED_PANELS_H
#define ACCEL_OPENCL_OPS_BINNED_PANELS_H

#include "libaccel/opencl/runtime/runtime.h"
#include "libaccel/ops/gradient_histogram.h"

enum {
    GROUP_TUPLES = GROUP_FEATURES / TUPLE_FEATURES,
    PARTITION_ROWS = 16 * GROUP_SIZE, /* for one work-group */
    TERMS_PER_BIN_INDEX = 16          /* to add it to a histogram */
};

/* The binned rows in *panels* of 2^bits rows. A panel has a column of 32-bit words for each feature
 * tuple. */
typedef struct binned_panels {
    const binned_rows *rows;
    int64_t tuples, bits, count, panel_bytes;
    device_buffer *group_offsets;
} binned_panels;

/* Moves `count` entries of `order`, from `from` on, to the range at `to`, left rows first. `moved`
 * starts at 0, and counts the rows that have gone left and right. */
typedef struct partition_task {
    int32_t from, count, to, column;
    accel_category_set left_bins;
    int32_t moved[2];
} partition_task;

/* Adds the rows in a range of `order` to the histogram in a slot, with one score's gradients. */
typedef struct build_task {
    int32_t begin, end, slot, score;
    float gradient_scale, hessian_scale;
} build_task;

typedef struct histogram_launch {
    device_buffer *bins, *gpairs, *order, *tasks, *hist;
    device_buffer *wanted; /* a byte for each feature group */
    int64_t training;      /* the gradient pairs of each score; later rows are skipped */
    int64_t task_count, max_task_rows;
    int64_t first_group, end_group;
    int64_t first_bin, slot_bins; /* the bins that a slot of `hist` holds */
} histogram_launch;

/* Chooses the panels' size. The caller keeps `extra_bytes` more for each row. */
binned_panels binned_panels_plan(const job *j, const binned_rows *rows, int64_t extra_bytes);
/* Makes `group_offsets`. */
accel_status binned_panels_open(job *j, arena *memory, binned_panels *panels);
/* An item_writer, whose source is the binned_panels. */
void binned_panels_write(const void *source, int64_t index, void *panel, void *scratch);

accel_status launch_histograms(job *j, const binned_panels *panels, const histogram_launch *h);

#endif
