/* An ensemble's *fingerprint* is a 64-bit hash of everything that its predictions depend on, and of
 * no address. It tells whether a copy that was made in an earlier call is still current. The
 * ensemble must have passed ensemble_check(); its nodes may be malformed. */
#ifndef ACCEL_MODEL_FINGERPRINT_H
#define ACCEL_MODEL_FINGERPRINT_H

#include "libaccel/model/ensemble.h"

/* Hashes every node and value. The result does not depend on the thread count. */
accel_status ensemble_hash_trees(job *j, const accel_ensemble *e, uint64_t *trees_hash);

/* Extends the trees' hash with the ensemble's other fields. */
uint64_t ensemble_fingerprint(const accel_ensemble *e, uint64_t trees_hash);

#endif
