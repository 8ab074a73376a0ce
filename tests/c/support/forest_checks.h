/* Checks that the tests of accel_forest_fit() share. */
#ifndef TESTS_FOREST_CHECKS_H
#define TESTS_FOREST_CHECKS_H

#include <accel.h>

/* A `taker` whose `user` is an accel_forest. It cancels the fit at a tree that differs from that
 * forest's. */
bool accept_if_same(void *user, int64_t index, const accel_tree *tree, int64_t depth);

enum {
    FIT_VARIANTS = 16
};

/* Asserts that the thread count, the target, X's layout and accel_columns change no tree, and that
 * the seed does. `variant` chooses the splitter, the layout, and whether there are weights and
 * limits. The caller takes the criterion from `variant` % 4. */
void assert_seed_decides_forest(const accel_matrix *X, const accel_matrix *y,
                                accel_forest_options options, int variant);

#endif
