#include "libaccel/algorithms/hist_gbdt/constraints.h"

#include <math.h>
#include <string.h>

void constraints_allow(const boost_problem *p, split_path path, uint8_t *marks, uint8_t *allowed)
{
    const accel_boosting_options *o = &p->options;
    const bool unconstrained = o->group_count == 0 || path.depth == 0;
    memset(allowed, unconstrained, p->features);
    if (unconstrained)
        return;
    int64_t distinct = 0;
    for (int64_t i = 0; i < path.depth; i++) {
        distinct += !marks[path.features[i]];
        marks[path.features[i]] = 1;
    }
    const int64_t *starts = o->group_starts, *members = o->group_features;
    for (int64_t group = 0; group < o->group_count; group++) {
        int64_t held = 0;
        for (int64_t i = starts[group]; i < starts[group + 1]; i++)
            held += marks[members[i]];
        for (int64_t i = starts[group]; held == distinct && i < starts[group + 1]; i++)
            allowed[members[i]] = 1;
    }
    for (int64_t i = 0; i < path.depth; i++)
        marks[path.features[i]] = 0;
    /* The features that are in no group form one more group. */
    if (allowed[path.features[0]])
        return;
    memset(allowed, 1, p->features);
    for (int64_t i = starts[0]; i < starts[o->group_count]; i++)
        allowed[members[i]] = 0;
}

accel_status constraints_draw(job *j, const boost_problem *p, split_path path, uint64_t stream,
                              const uint8_t *allowed, uint8_t *flags)
{
    const accel_boosting_options *o = &p->options;
    memcpy(flags, allowed, p->features);
    if (o->sampler) {
        if (!o->sampler(o->user, path.features, path.depth, flags))
            return job_fail(j, ACCEL_CANCELLED, "cancelled by the sampler");
        /* A sampler cannot add to what is allowed. */
        for (int64_t feature = 0; feature < p->features; feature++)
            flags[feature] = flags[feature] && allowed[feature];
        return ACCEL_OK;
    }
    if (o->max_features == 1)
        return ACCEL_OK;
    int64_t left = 0;
    for (int64_t feature = 0; feature < p->features; feature++)
        left += flags[feature];
    int64_t wanted = (int64_t)ceil(o->max_features * (double)left);
    for (int64_t feature = 0; feature < p->features; feature++)
        if (flags[feature]) {
            flags[feature] = random_below(stream, feature, left--) < wanted;
            wanted -= flags[feature];
        }
    return ACCEL_OK;
}
