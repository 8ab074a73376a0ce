/* A row is core when its neighbourhood weighs at least min_samples. A neighbourhood's *total* is a
 * binned sum, so the order of its rows does not matter. */
#ifndef ACCEL_DBSCAN_CORE_RULE_H
#define ACCEL_DBSCAN_CORE_RULE_H

#include "libaccel/core/binned_sum.h"
#include "libaccel/core/table.h"

#include <math.h>

typedef struct core_rule {
    const double *weights; /* by row; null if all are 1 */
    int64_t min_samples;
    bool may_stop; /* counting can stop at min_samples, because no weight is negative */
    double cap;    /* a weight over this counts as this much */
    sum_bins bins; /* a total has `bins.count` elements, which start at zero */
} core_rule;

/* Checks the options' weights. */
accel_status core_rule_create(core_rule *rule, job *j, const accel_dbscan_options *o, int64_t rows);

static inline double core_rule_weight(const core_rule *rule, int64_t row)
{
    return rule->weights ? fmin(rule->weights[row], rule->cap) : 1;
}

static inline void core_rule_add(const core_rule *rule, double *total, int64_t row)
{
    binned_sum_add(&rule->bins, total, 1, core_rule_weight(rule, row));
}

/* A sum that rounds to min_samples in float64 counts, so three weights of 1/3 reach 1. */
static inline bool core_rule_holds(const core_rule *rule, const double *total)
{
    return binned_sum_quotient(&rule->bins, total, 1, 1) >= (double)rule->min_samples;
}

#endif
