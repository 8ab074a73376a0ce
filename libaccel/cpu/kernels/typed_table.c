/* The kernel tables for one element type and one instruction set. */
#include "libaccel/cpu/kernels/typed.h"

const table_kernels PER_TYPE(table) = {.scan_range = PER_TYPE(scan_range)};

const typed_kernels PER_TYPE(typed) = {
    .distance = PER_TYPE(distance),
    .row_distance = PER_TYPE(row_distance),
    .estimate_distances = PER_TYPE(estimate_distances),
    .nearest = PER_TYPE(nearest),
    .accumulate = PER_TYPE(accumulate),
    .normalize = PER_TYPE(normalize),
    .rough_distance = PER_TYPE(rough_distance),
    .point_distance = PER_TYPE(point_distance),
    .transform = PER_TYPE(transform),
    .label_narrow = PER_TYPE(label_narrow),
    .sparse_estimates = PER_TYPE(sparse_estimates),
    .sparse_labels = PER_TYPE(sparse_labels),
    .sparse_transform = PER_TYPE(sparse_transform),
};
