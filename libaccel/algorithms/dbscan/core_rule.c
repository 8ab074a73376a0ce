#include "libaccel/algorithms/dbscan/core_rule.h"

#include <float.h>

accel_status core_rule_create(core_rule *rule, job *j, const accel_dbscan_options *o, int64_t rows)
{
    row_weights weights;
    TRY(weights_check(j, o->weights, rows, &weights));
    rule->weights = weights.values;
    rule->min_samples = o->min_samples;
    rule->may_stop = !weights.negative;
    /* With no negative weight, any weight past the threshold is as good as the threshold. */
    rule->cap = rule->may_stop ? (double)o->min_samples : INFINITY;
    const double largest = fmin(weights.range.largest, rule->cap);
    if (largest > 0x1p900)
        return job_fail(j, ACCEL_UNSUPPORTED, "sums of these weights could overflow float64");
    sum_bins_init(&rule->bins, fmin(weights.range.smallest, rule->cap), largest, DBL_MANT_DIG,
                  rows);
    return ACCEL_OK;
}
