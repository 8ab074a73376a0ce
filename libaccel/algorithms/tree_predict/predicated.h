/* Compiling small trees for the predicated traversal of ops/tree_predict_kernels.h. */
#ifndef ACCEL_TREE_PREDICT_PREDICATED_H
#define ACCEL_TREE_PREDICT_PREDICATED_H

#include "libaccel/algorithms/tree_predict/threshold_bins.h"

/* Sets `*trees` to null if the ensemble is not one for the sieve. */
accel_status sieve_create(job *j, arena *memory, const accel_ensemble *e, const ranking *r,
                          const sieve_tree **trees);

#endif
