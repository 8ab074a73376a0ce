/* A fit's arguments, once they have been checked. */
#ifndef ACCEL_HIST_GBDT_PROBLEM_H
#define ACCEL_HIST_GBDT_PROBLEM_H

#include "accel_cluster.h"
#include "libaccel/core/table.h"

/* A subset of the rows of some examples. */
typedef struct row_subset {
    const accel_examples *examples;
    int64_t count;
    const int32_t *rows; /* null: the first `count` */
} row_subset;

static inline int64_t subset_row(const row_subset *c, int64_t index)
{
    return c->rows ? c->rows[index] : index;
}

typedef struct boost_problem {
    /* With actual values for the limits and the number of classes. */
    accel_boosting_options options;
    int64_t features, scores;
    row_subset training, validation;
    const accel_row_reader *reader;       /* if set, X has only its shape */
    int64_t all_training, all_validation; /* row counts over all shards */
} boost_problem;

static inline bool is_categorical(const boost_problem *p, int64_t feature)
{
    return p->options.categorical && p->options.categorical[feature];
}

static inline int monotonic_direction(const boost_problem *p, int64_t feature)
{
    return p->options.monotonic ? p->options.monotonic[feature] : 0;
}

/* Checks the arguments that binning needs, and separates the training and validation rows. The
 * caller has checked X's shape and strides. */
accel_status boost_problem_open(job *j, arena *memory, const accel_examples *examples,
                                const accel_boosting_options *options, boost_problem *p);
/* Checks the remaining arguments, and resolves the limits on a tree's size. */
accel_status boost_problem_complete(job *j, boost_problem *p);

#endif
