/* The vector routines for unrounded trees. */
#ifndef ACCEL_OPS_TREE_PREDICT_KERNELS_H
#define ACCEL_OPS_TREE_PREDICT_KERNELS_H

#include "libaccel/algorithms/tree_predict/sieve.h"

typedef struct forest_kernels {
    /* Writes the keys of rows [begin, end) as panels, as keys_write() does. */
    void (*rank_panels)(const ranking *r, const accel_matrix *X, int64_t begin, int64_t end,
                        uint32_t *panels);
    /* The same for a sieve's block. Past the last panel, it is left as it was. */
    void (*rank_block)(const ranking *r, const accel_matrix *X, int64_t begin, int64_t end,
                       int8_t *block);
    /* Writes SIEVE_ROWS labels. */
    void (*sift)(const sieve_tree *tree, const int8_t *block, uint8_t *labels);
    /* Adds each label's value to its row's sum, for `rows` rounded up to whole panels. */
    void (*add_values)(const sieve_tree *tree, const uint8_t *labels, int64_t rows, double *sums);
} forest_kernels;

#endif
