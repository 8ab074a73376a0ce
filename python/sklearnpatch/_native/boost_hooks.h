/* The Python ends of histogram boosting's callbacks. */
#ifndef SKLEARNPATCH_BOOST_HOOKS_H
#define SKLEARNPATCH_BOOST_HOOKS_H

#include "buffers.h"
#include "call.h"

typedef struct boost_hooks {
    native_call *call;
    const accel_boosting_options *options;
    int64_t features, scores;
    PyObject *watch, *sample, *read;
    buffers *block; /* holds the rows that `read` gave last */
    /* For scorers: some training rows, and where their scores and the validation rows' go. */
    flat_array probed, training_scores, validation_scores;
} boost_hooks;

/* `probe` is None, or a tuple of those three. X has `rows`. */
bool read_probe(buffers *owner, PyObject *probe, int64_t rows, boost_hooks *h);

bool read_block(void *user, int64_t first, accel_matrix *block);
bool watch_round(void *user, const accel_round *round);
bool sample_features(void *user, const int64_t *path, int64_t depth, uint8_t *flags);

#endif
