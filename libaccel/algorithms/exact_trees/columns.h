/* All of X as keys. */
#ifndef ACCEL_EXACT_TREES_COLUMNS_H
#define ACCEL_EXACT_TREES_COLUMNS_H

#include "libaccel/algorithms/exact_trees/ranks.h"

accel_status columns_create(job *j, const accel_matrix *view, ranked_columns **out);

/* For random splits on the host. A fit that is `deep` repays a copy by rows. */
accel_status columns_create_coded(job *j, const accel_matrix *view, bool deep,
                                  ranked_columns **out);

/* Rejects an X that has an infinity, once rounded to float32. The two above do so themselves. */
accel_status columns_check_finite(job *j, const accel_matrix *view);

#endif
