/* A fit's arguments, once they have been checked. */
#ifndef ACCEL_HIST_GBDT_PROBLEM_H
#define ACCEL_HIST_GBDT_PROBLEM_H

#include "accel_cluster.h"
#include "libaccel/core/table.h"

/* Some rows of some examples. */
typedef struct row_choice {
    const accel_examples *examples;
    int64_t count;
    const int32_t *rows; /* null: the first `count` */
} row_choice;

static inline int64_t chosen_row(const row_choice *c, int64_t index)
{
    return c->rows ? c->rows[index] : index;
}

typedef struct boost_problem {
    accel_boosting_options options; /* with no 0 for a limit, and the real number of classes */
    int64_t features, scores;
    row_choice training, validation;
    const accel_row_reader *reader;       /* if set, X has only its shape */
    int64_t all_training, all_validation; /* the rows of every shard */
} boost_problem;

static inline bool is_categorical(const boost_problem *p, int64_t feature)
{
    return p->options.categorical && p->options.categorical[feature];
}

static inline int direction_of(const boost_problem *p, int64_t feature)
{
    return p->options.monotonic ? p->options.monotonic[feature] : 0;
}

/* Checks what binning reads. The view of the examples' X has been checked. */
accel_status boost_problem_open(job *j, arena *memory, const accel_examples *examples,
                                const accel_boosting_options *options, boost_problem *p);
/* Checks the rest. */
accel_status boost_problem_complete(job *j, boost_problem *p);

#endif
