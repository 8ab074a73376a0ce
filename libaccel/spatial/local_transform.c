#include "libaccel/spatial/local_transform.h"

enum {
    SAMPLES = 12,
    MAX_STRAYS = 3,
    /* Rows are blurred if no column parts them by this many times the filter's slack. */
    BLUR = 64
};

static bool images_within(const float *a, const float *b, int64_t width, float gap)
{
    for (int64_t c = 0; c < width; c++)
        if (fabsf(a[c] - b[c]) > gap)
            return false;
    return true;
}

zoom zoom_choose(const metric *m, const float *images, const float *norms, const entry *entries,
                 int64_t count, double *points)
{
    const int64_t width = m->width;
    const int32_t anchor = entry_row(entries[count / 2]);
    const float blur = BLUR * filter_slack(norms[anchor]);
    int32_t blurred[SAMPLES];
    int found = 0;
    for (int s = 0; s < SAMPLES; s++) {
        const int32_t row = entry_row(entries[random_below(entries[0], (uint64_t)s, count)]);
        if (images_within(images + anchor * width, images + row * width, width, blur))
            blurred[found++] = row;
        else if (s - found >= MAX_STRAYS)
            return (zoom){0};
    }

    double spread = 0;
    metric_point(m, anchor, points);
    for (int i = 0; i < found; i++) {
        metric_point(m, blurred[i], points + width);
        for (int64_t c = 0; c < width; c++)
            spread = fmax(spread, fabs(points[width + c] - points[c]));
    }
    /* No frame tells copies apart. */
    return spread > 0 ? (zoom){scale_for_spread(spread), anchor} : (zoom){0};
}
