/* The order in which scikit-learn tries a feature's categories: by their mean targets, under an
 * unstable sort. Which of two categories with equal means comes first depends on every swap that
 * the sort makes, so this makes the same swaps. */
#ifndef ACCEL_EXACT_TREES_CATEGORY_ORDER_H
#define ACCEL_EXACT_TREES_CATEGORY_ORDER_H

#include <stdint.h>

typedef struct category_mean {
    double mean;
    int32_t code;
} category_mean;

/* `items` holds all of a feature's categories, by code. Moves those whose means lie in [low, high]
 * to the front, sorted, and returns their number. The rest of `items` is overwritten. */
int32_t order_categories(category_mean *items, int32_t count, double low, double high);

#endif
