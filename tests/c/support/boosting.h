/* A problem for histogram boosting, and a comparison of models. */
#ifndef TESTS_BOOSTING_H
#define TESTS_BOOSTING_H

#include "support.h"

enum {
    BOOSTING_COLUMNS = 10,
    CATEGORICAL_COLUMN = 2
};

typedef struct boosting_case {
    accel_matrix X;
    accel_examples examples;
    accel_boosting_options options;
    double *values, *y;
} boosting_case;

/* Float64 rows with missing values and a categorical column. With 0 `classes`, targets are positive
 * numbers. */
boosting_case *boosting_problem(int64_t rows, accel_loss loss, int classes);

void assert_same_model(const accel_forest *a, const accel_forest *b);

#endif
