/* Choosing the starting centres: by k-means++, at random, or from the caller's rows or centres. */
#ifndef ACCEL_KMEANS_SEEDING_H
#define ACCEL_KMEANS_SEEDING_H

#include "libaccel/algorithms/kmeans/problem.h"

/* Writes the starting centres of one run to `c`. `scratch` holds a label for each row. */
accel_status seed_centres(const kmeans_problem *p, const accel_kmeans_options *options, int64_t run,
                          const centres *c, int32_t *scratch);

#endif
