/* Extracts clusters from the reachability plot, which is the reachabilities in cluster order.
 *
 * The xi method is that of Ankerst, Breunig, Kriegel and Sander (1999): a cluster runs from a steep
 * downward area of the plot to a steep upward one. The predecessor correction is that of Schubert
 * and Gertz (2018). */
#include "libaccel/algorithms/optics/optics.h"

#include <inttypes.h>
#include <math.h>

/* Places in the plot, from the first to the last. */
typedef struct {
    int32_t first, last;
} interval;

typedef struct {
    interval places;
    double highest_since; /* the plot's maximum between it and the latest steep area */
} downward_area;

typedef struct {
    const accel_optics_options *options;
    const accel_optics_graph *graph;
    int64_t rows;
    double *plot;    /* it ends with an extra infinite value */
    int32_t *places; /* each row's */
    double ratio;    /* 1 - xi */
    downward_area *areas;
    int32_t area_count;
    /* The results. Every cluster counts, but only `capacity` are written to the hierarchy. */
    int64_t *hierarchy, capacity, count;
    int64_t *labels, label_count;
    int32_t last_labelled; /* a place */
} extraction;

/* Inverts the ordering, which must name each row once. */
static accel_status find_places(job *j, arena *memory, const int64_t *ordering, int64_t rows,
                                int32_t **places)
{
    *places = arena_alloc(memory, rows, sizeof **places);
    TRY(job_check_memory(j, memory));
    for (int64_t row = 0; row < rows; row++)
        (*places)[row] = -1;
    for (int32_t place = 0; place < rows; place++) {
        const int64_t row = ordering[place];
        if (row < 0 || row >= rows || (*places)[row] >= 0)
            return job_reject(j, "ordering must name each row once, but its entry %d is %" PRId64,
                              (int)place, row);
        (*places)[row] = place;
    }
    return ACCEL_OK;
}

/* NaN, between two zeros or two infinities, is neither steep nor a slope. */
static double step_at(const extraction *e, int64_t place)
{
    return e->plot[place] / e->plot[place + 1];
}

static bool is_steep(const extraction *e, int64_t place, bool downward)
{
    return downward ? step_at(e, place) >= 1 / e->ratio : step_at(e, place) <= e->ratio;
}

/* An area never turns the other way, and has at most min_samples gentle steps in a row. */
static interval steep_area_from(const extraction *e, int32_t first, bool downward)
{
    interval area = {first, first};
    for (int32_t at = first; at < e->rows; at++) {
        if (is_steep(e, at, downward))
            area.last = at;
        else if ((downward ? step_at(e, at) < 1 : step_at(e, at) > 1) ||
                 at - area.last > e->options->min_samples)
            break;
    }
    return area;
}

/* Keeps the downward areas that start well above the plot's maximum since the last steep area. */
static void keep_higher_areas(extraction *e, double highest)
{
    int32_t kept = 0;
    for (int32_t i = 0; i < e->area_count && !isinf(highest); i++) {
        const downward_area area = e->areas[i];
        if (highest <= e->plot[area.places.first] * e->ratio)
            e->areas[kept++] =
                (downward_area){area.places, greater_of(area.highest_since, highest)};
    }
    e->area_count = kept;
}

/* Whether a cluster's last row is as high as its first, and was reached from outside it. */
static bool ends_with_outsider(const extraction *e, interval c)
{
    const int64_t predecessor = e->graph->predecessor[e->graph->ordering[c.last]];
    const int32_t place = predecessor >= 0 && predecessor < e->rows ? e->places[predecessor] : -1;
    return !(e->plot[c.first] > e->plot[c.last]) && (place < c.first || place >= c.last);
}

/* Returns whether there is a cluster between two areas. Its higher side is cut down to about the
 * level of the other. */
static bool find_cluster(const extraction *e, downward_area down, interval up, interval *c)
{
    *c = (interval){down.places.first, up.last};
    const double start = e->plot[c->first], after = e->plot[c->last + 1];
    if (after * e->ratio < down.highest_since)
        return false;
    if (start * e->ratio >= after) {
        while (c->first < down.places.last && e->plot[c->first + 1] > after)
            c->first++;
    } else if (after * e->ratio >= start) {
        while (c->last > up.first && e->plot[c->last - 1] > start)
            c->last--;
    }
    while (e->options->predecessor_correction && c->last >= up.first && ends_with_outsider(e, *c))
        c->last--;
    const int64_t least =
        e->options->min_cluster_size ? e->options->min_cluster_size : e->options->min_samples;
    return c->last >= up.first && c->last - c->first + 1 >= least;
}

/* Inner clusters come first, and only one that overlaps no earlier one gets a label. */
static void add_cluster(extraction *e, interval c)
{
    if (e->count < e->capacity) {
        e->hierarchy[2 * e->count] = c.first;
        e->hierarchy[2 * e->count + 1] = c.last;
    }
    e->count++;
    if (c.first <= e->last_labelled)
        return;
    for (int32_t place = c.first; place <= c.last; place++)
        e->labels[e->graph->ordering[place]] = e->label_count;
    e->label_count++;
    e->last_labelled = c.last;
}

static accel_status extract_xi(job *j, arena *memory, extraction *e)
{
    e->plot = arena_alloc(memory, e->rows + 1, sizeof *e->plot);
    e->areas = arena_alloc(memory, e->rows, sizeof *e->areas);
    TRY(find_places(j, memory, e->graph->ordering, e->rows, &e->places));
    for (int64_t row = 0; row < e->rows; row++) {
        e->plot[e->places[row]] = e->graph->reachability[row];
        e->labels[row] = -1;
    }
    e->plot[e->rows] = INFINITY;
    double highest = 0;
    for (int32_t place = 0; place < e->rows; place++) {
        highest = greater_of(highest, e->plot[place]);
        const bool downward = is_steep(e, place, true);
        if (!downward && !is_steep(e, place, false))
            continue;
        TRY(job_check_cancel(j));
        keep_higher_areas(e, highest);
        const interval area = steep_area_from(e, place, downward);
        if (downward)
            e->areas[e->area_count++] = (downward_area){area, 0};
        interval c;
        for (int32_t i = e->area_count - 1; !downward && i >= 0; i--)
            if (find_cluster(e, e->areas[i], area, &c))
                add_cluster(e, c);
        place = area.last;
        highest = 0;
    }
    return ACCEL_OK;
}

accel_status optics_extract_xi(job *j, const accel_optics_graph *graph, int64_t rows,
                               const accel_optics_options *options, int64_t *labels,
                               int64_t *hierarchy, int64_t *count)
{
    if (!labels || (hierarchy && !count))
        return job_reject(j, "%s is null", labels ? "count" : "labels");
    if (!(options->xi >= 0 && options->xi < 1))
        return job_reject(j, "xi must be at least 0 and under 1, not %g", options->xi);
    if (options->min_samples < 2 || (options->min_cluster_size && options->min_cluster_size < 2))
        return job_reject(j, "min_samples and min_cluster_size must be at least 2");
    extraction e = {.options = options,
                    .graph = graph,
                    .rows = rows,
                    .ratio = 1 - options->xi,
                    .hierarchy = hierarchy,
                    .capacity = hierarchy ? *count : 0,
                    .labels = labels,
                    .last_labelled = -1};
    arena memory = {0};
    const accel_status status = extract_xi(j, &memory, &e);
    arena_release(&memory);
    if (status == ACCEL_OK && count)
        *count = e.count;
    return status;
}

accel_status optics_extract_dbscan(job *j, const accel_optics_graph *graph, int64_t rows,
                                   double eps, int64_t *labels)
{
    if (!labels)
        return job_reject(j, "labels is null");
    if (!(eps >= 0))
        return job_reject(j, "eps must be at least 0, not %g", eps);
    arena memory = {0};
    int32_t *places;
    const accel_status status = find_places(j, &memory, graph->ordering, rows, &places);
    arena_release(&memory);
    TRY(status);
    int64_t cluster = -1;
    for (int64_t place = 0; place < rows; place++) {
        const int64_t row = graph->ordering[place];
        const bool is_far = graph->reachability[row] > eps,
                   is_core = graph->core_distances[row] <= eps;
        cluster += is_far && is_core;
        labels[row] = is_far && !is_core ? -1 : cluster;
    }
    return ACCEL_OK;
}
