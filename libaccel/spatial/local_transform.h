/* Local frames. Rows that lie close together and far from the origin, such as those that share a
 * sentinel value, blur in float32 until no filter tells them apart. So a node of an index that
 * holds mostly such rows *zooms*: below it, images are taken about one of those rows, at their own
 * scale. A filter's bound holds in any frame, provided that both images were taken in it. */
#ifndef ACCEL_SPATIAL_LOCAL_TRANSFORM_H
#define ACCEL_SPATIAL_LOCAL_TRANSFORM_H

#include "libaccel/spatial/metric.h"
#include "libaccel/spatial/partition.h"

typedef struct zoom {
    double scale;   /* 0 for a node that keeps its parent's frame */
    int32_t anchor; /* the row at the origin */
} zoom;

/* The zoom that some rows need, given their images and norms by row. `points` holds two. */
zoom zoom_choose(const metric *m, const float *images, const float *norms, const entry *entries,
                 int64_t count, double *points);

/* `m` in the frame of a zoom among the rows of `indexed`. The result refers to `origin`. */
static inline metric zoom_metric(const metric *m, const metric *indexed, zoom z, double *origin)
{
    metric zoomed = *m;
    metric_point(indexed, z.anchor, origin);
    zoomed.transform = (row_transform){origin, z.scale};
    return zoomed;
}

#endif
