/* Keeps the ensembles that were last used on a device there, each in a session of its own.
 *
 * An accel_ensemble is only a view, whose owner may edit or free the trees between calls. So an
 * ensemble is recognised by its fingerprint (model/fingerprint.h), and every call hashes its trees.
 * An accel_forest is immutable, so its trees are hashed only once. */
#ifndef ACCEL_DISPATCH_RESIDENT_MODELS_H
#define ACCEL_DISPATCH_RESIDENT_MODELS_H

#include "libaccel/model/forest.h"
#include "libaccel/opencl/runtime/session_cache.h"

/* Computes the ensemble's fingerprint, and sets `*cache` to the one for its session on that device,
 * or to null if all are in use. Calls that run at once get different caches, so each thread ends up
 * with a copy of the model. Pass the cache to resident_model_release() after the call. */
accel_status resident_model_claim(job *j, const offload_device *device, const accel_ensemble *e,
                                  uint64_t *fingerprint, session_cache **cache);
/* `cache` may be null. */
void resident_model_release(session_cache *cache);

/* Call this before showing a forest's trees to a caller, so that they are recognised. */
void resident_models_add_forest(const accel_forest *forest);
/* Call this before freeing a forest. It frees the devices' copies. */
void resident_models_remove_forest(accel_forest *forest);

/* Frees every copy that no call is using. */
void resident_models_clear(void);

#endif
