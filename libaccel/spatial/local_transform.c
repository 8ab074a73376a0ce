#include "libaccel/spatial/local_transform.h"

enum {
    SAMPLES = 12,
    MAX_OUTLIERS = 3,
    /* The filter cannot tell two rows apart unless some column differs by this many times its
     * slack. */
    MIN_SEPARATION = 64
};

static bool rows_within(const float *a, const float *b, int64_t width, float gap)
{
    for (int64_t c = 0; c < width; c++)
        if (fabsf(a[c] - b[c]) > gap)
            return false;
    return true;
}

local_transform local_transform_choose(const metric *m, const float *normalized, const float *norms,
                                       const sort_item *items, int64_t count, double *points)
{
    const int64_t width = m->width;
    const int32_t anchor = sort_item_index(items[count / 2]);
    const float min_separation = MIN_SEPARATION * filter_slack(norms[anchor]);
    int32_t near_rows[SAMPLES];
    int found = 0;
    for (int s = 0; s < SAMPLES; s++) {
        const int32_t row = sort_item_index(items[random_below(items[0], (uint64_t)s, count)]);
        if (rows_within(normalized + anchor * width, normalized + row * width, width,
                        min_separation))
            near_rows[found++] = row;
        else if (s - found >= MAX_OUTLIERS)
            return (local_transform){0};
    }

    double spread = 0;
    metric_point(m, anchor, points);
    for (int i = 0; i < found; i++) {
        metric_point(m, near_rows[i], points + width);
        for (int64_t c = 0; c < width; c++)
            spread = fmax(spread, fabs(points[width + c] - points[c]));
    }
    /* No transform can separate identical rows. */
    return spread > 0 ? (local_transform){scale_for_spread(spread), anchor} : (local_transform){0};
}
