/* Checking a fit's categorical features. */
#ifndef ACCEL_EXACT_TREES_CATEGORIES_H
#define ACCEL_EXACT_TREES_CATEGORIES_H

#include "libaccel/algorithms/exact_trees/problem.h"

/* Checks `category_counts` against the other options and the targets, then checks that X holds
 * valid category codes. Sets `category_counts` to null if no feature is categorical. */
accel_status categories_check(tree_problem *p);

#endif
