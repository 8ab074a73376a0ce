/* The prediction operation: a whole prediction from dense rows, by a backend that keeps its own
 * copy of the trees. */
#ifndef ACCEL_OPS_TREE_TRAVERSAL_H
#define ACCEL_OPS_TREE_TRAVERSAL_H

#include "libaccel/model/ensemble.h"
#include "libaccel/ops/backend.h"

/* Kinds of value that X may be forbidden to hold. opencl/kernels/tree_traversal.cl has a copy. */
enum {
    REFUSE_INFINITE_NUMBERS = 1, /* once rounded to float32 */
    REFUSE_INFINITE_CATEGORIES = 2,
    REFUSE_MISSING = 4 /* NaN, or an unknown category */
};

/* The arrays are those of accel_ensemble_predict() and accel_ensemble_apply(). Unwanted outputs are
 * null, and none overlaps `starts`. With `leaves` set, nothing is summed. */
typedef struct traversal_request {
    const accel_ensemble *ensemble;
    uint64_t fingerprint; /* the ensemble's; see model/fingerprint.h */
    const accel_matrix *X;
    uint32_t refusals; /* the REFUSE_ flags that apply */
    const double *starts;
    double *values;
    int64_t *classes, *leaves;
} traversal_request;

typedef struct traversal_ops {
    /* Writes the outputs, with the host's bits: each sum is added up in the order of the trees.
     * Rejects a malformed node. If X holds a refused value, it sets `*refused`, and the outputs are
     * meaningless. It may keep the trees for a later call with the same fingerprint. */
    accel_status (*predict)(job *j, arena *memory, const traversal_request *request, bool *refused);
} traversal_ops;

#endif
