/* OPTICS: the cluster ordering, and the clusters that are extracted from it. Arguments are as in
 * accel.h, with the rows already checked. */
#ifndef ACCEL_OPTICS_OPTICS_H
#define ACCEL_OPTICS_OPTICS_H

#include "libaccel/core/table.h"

accel_status optics_order(job *j, const table *X, const accel_optics_options *options,
                          const accel_optics_graph *graph);
accel_status optics_extract_xi(job *j, const accel_optics_graph *graph, int64_t rows,
                               const accel_optics_options *options, int64_t *labels,
                               int64_t *hierarchy, int64_t *count);
accel_status optics_extract_dbscan(job *j, const accel_optics_graph *graph, int64_t rows,
                                   double eps, int64_t *labels);

#endif
