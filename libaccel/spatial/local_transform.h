/* Row transforms for single subtrees. Rows that lie close together and far from the origin, such as
 * those that share a sentinel value, round to nearly the same float32 values, and the filter cannot
 * tell them apart. So a node of an index that holds mostly such rows gets a *local transform*:
 * below it, rows are normalized with one of them as the origin, and at their own scale. The
 * filter's bounds hold under any transform, provided that both rows use the same one. */
#ifndef ACCEL_SPATIAL_LOCAL_TRANSFORM_H
#define ACCEL_SPATIAL_LOCAL_TRANSFORM_H

#include "libaccel/spatial/metric.h"
#include "libaccel/spatial/partition.h"

typedef struct local_transform {
    double scale;   /* 0 for a node that keeps its parent's transform */
    int32_t anchor; /* the row at the origin */
} local_transform;

/* Returns the local transform that a node's rows need, which has a scale of 0 if they need none.
 * `normalized` and `norms` are indexed by row. `points` is scratch for two rows. */
local_transform local_transform_choose(const metric *m, const float *normalized, const float *norms,
                                       const sort_item *items, int64_t count, double *points);

/* Returns `m` under a local transform, whose anchor is a row of `indexed`. The result refers to
 * `origin`, which this fills. */
static inline metric local_transform_metric(const metric *m, const metric *indexed,
                                            local_transform local, double *origin)
{
    metric result = *m;
    metric_point(indexed, local.anchor, origin);
    result.transform = (row_transform){origin, local.scale};
    return result;
}

#endif
