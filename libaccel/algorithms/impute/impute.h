/* Imputation from the nearest neighbours. Arguments are as in accel.h, with X's shape checked. */
#ifndef ACCEL_IMPUTE_IMPUTE_H
#define ACCEL_IMPUTE_IMPUTE_H

#include "libaccel/core/table.h"

accel_status knn_impute(job *j, const accel_matrix *X, const accel_matrix *fitted,
                        const accel_impute_options *options, void *imputed);

#endif
