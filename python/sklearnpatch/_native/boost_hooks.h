/* The C callbacks of histogram boosting, each of which calls a Python function. */
#ifndef SKLEARNPATCH_BOOST_HOOKS_H
#define SKLEARNPATCH_BOOST_HOOKS_H

#include "buffers.h"
#include "call.h"

typedef struct boost_hooks {
    native_call *call;
    const accel_boosting_options *options;
    int64_t features, scores;
    PyObject *on_round, *sample, *read;
    buffers *block; /* keeps the last block from `read` alive */
    /* For scorers: the training rows to score, and the arrays that receive their raw scores and the
     * validation rows' after each round. */
    flat_array scored_rows, training_scores, validation_scores;
} boost_hooks;

/* Reads those three arrays from a tuple, unless it is None. `rows` is the length of X. */
bool read_scorer_buffers(buffers *owner, PyObject *arrays, int64_t rows, boost_hooks *h);

bool read_block(void *user, int64_t first, accel_matrix *block);
bool report_round(void *user, const accel_round *round);
bool sample_features(void *user, const int64_t *path, int64_t depth, uint8_t *flags);

#endif
