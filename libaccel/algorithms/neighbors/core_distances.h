/* The core distances that HDBSCAN and OPTICS start from. A row's is the distance to its
 * min_samples-th nearest row. It counts as its own nearest, except that precomputed distances are
 * taken as they are stored. */
#ifndef ACCEL_NEIGHBORS_CORE_DISTANCES_H
#define ACCEL_NEIGHBORS_CORE_DISTANCES_H

#include "libaccel/algorithms/neighbors/neighbors.h"

/* Makes an index that borrows X, after checking that X has `min_samples` rows. */
accel_status core_index_create(job *j, const table *X, accel_metric kind, double p,
                               int64_t min_samples, accel_index **index);

/* Whether two dense rows have equal values; 0 equals -0. */
bool rows_are_equal(const table *X, int64_t row, int64_t other);

/* Writes each row's core distance, and its *original*: itself, or for dense rows a lower one that
 * is equal and at distance 0. Unless `on_list` is null, it also gets each row's nearest
 * `listed` or more neighbours, or as many as are sure to exist. */
accel_status find_core_distances(job *j, const accel_index *index, int64_t min_samples,
                                 double *distances, int32_t *originals, int64_t listed,
                                 list_callback on_list, void *callback_state);

#endif
