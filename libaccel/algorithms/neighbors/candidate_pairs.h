/* A self-join by brute force, for wide rows on which the tree's boxes rule out little. The 8-bit
 * filter tests each pair of rows once, and the pairs that pass are stored for all later passes. */
#ifndef ACCEL_NEIGHBORS_CANDIDATE_PAIRS_H
#define ACCEL_NEIGHBORS_CANDIDATE_PAIRS_H

#include "libaccel/spatial/tree.h"

/* Each leaf has a linked list, with a record for each leaf that has candidates for it. */
typedef struct candidate_pairs {
    _Atomic uint32_t *heads; /* for each leaf: a record's offset in `words`, or 0 */
    uint32_t *words;
} candidate_pairs;

/* About the nanoseconds that the filter itself takes; infinite if it does not apply. */
double candidate_pairs_cost(const kd_tree *t);

/* Estimates from a sample how many pairs pass, counting both orders. Gives infinity if their
 * records might not fit. The tree must have a predicate. */
accel_status candidate_pairs_estimate(job *j, const kd_tree *t, double *count);

/* Overwrites the tree's panels with the records. Leaves `heads` null if they do not fit. */
accel_status candidate_pairs_find(candidate_pairs *pairs, job *j, arena *memory, kd_tree *t);

/* Reads the record at an offset, and returns the next one's. */
uint32_t candidate_pairs_read(const candidate_pairs *pairs, uint32_t offset, int32_t *targets,
                              radius_answer *answer);

#endif
