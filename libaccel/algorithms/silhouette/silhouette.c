#include "libaccel/algorithms/silhouette/silhouette.h"

#include "libaccel/algorithms/silhouette/cluster_sums.h"
#include "libaccel/spatial/distance_rows.h"

#include <inttypes.h>
#include <string.h>

static accel_status sort_by_label(cluster_sums *s, arena *memory, const int64_t *labels)
{
    const int64_t rows = s->rows, padded = round_up(rows, PANEL);
    sort_item *items = arena_alloc(memory, rows, 2 * sizeof *items);
    s->order = arena_alloc(memory, rows, sizeof *s->order);
    s->labels = arena_alloc(memory, rows, sizeof *s->labels);
    s->starts = arena_alloc(memory, rows + 1, sizeof *s->starts);
    s->own = arena_alloc(memory, padded, sizeof *s->own);
    s->nearest = arena_alloc(memory, padded, sizeof *s->nearest);
    TRY(job_check_memory(s->job, memory));
    for (int64_t row = 0; row < rows; row++) {
        if (labels[row] < INT32_MIN || labels[row] > INT32_MAX)
            return job_reject(s->job,
                              "labels[%" PRId64 "] is %" PRId64 ", which does not fit in 32 bits",
                              row, labels[row]);
        items[row] = sort_item_make((uint32_t)labels[row], row);
    }
    sort_in_place(items, items + rows, rows);
    for (int32_t at = 0; at < rows; at++) {
        if (at == 0 || sort_item_key(items[at]) != sort_item_key(items[at - 1]))
            s->starts[s->clusters++] = at;
        s->order[at] = sort_item_index(items[at]);
        s->labels[at] = s->clusters - 1;
        s->nearest[at] = INFINITY;
    }
    s->starts[s->clusters] = (int32_t)rows;
    if (s->clusters < 2 || s->clusters == rows)
        return job_reject(s->job,
                          "there are %d different labels, but there must be at least 2, and fewer "
                          "than the %" PRId64 " rows",
                          (int)s->clusters, rows);
    return ACCEL_OK;
}

typedef struct {
    const cluster_sums *sums;
    distance_rows distances;
    int32_t *row_labels;
    double *totals; /* a value for each cluster and thread, `totals_size` apart */
    int64_t totals_size;
    _Atomic int64_t negative_row;
} row_pass;

static void sum_rows(void *work, int64_t begin, int64_t end, int worker)
{
    row_pass *p = work;
    const cluster_sums *s = p->sums;
    double *totals = p->totals + worker * p->totals_size;
    for (int64_t at = begin; at < end; at++) {
        const distance_row r = distance_rows_read(&p->distances, s->order[at], worker);
        memset(totals, 0, (size_t)s->clusters * sizeof *totals);
        bool has_negative = false;
        for (int64_t i = 0; i < r.count; i++) {
            totals[p->row_labels[distance_row_index(r, i)]] += r.values[i];
            has_negative |= r.values[i] < 0;
        }
        if (has_negative)
            p->negative_row = s->order[at];
        for (int32_t cluster = 0; cluster < s->clusters; cluster++)
            take_cluster_sum(s, at, cluster, totals[cluster]);
    }
}

static accel_status sum_over_rows(const cluster_sums *s, arena *memory, const metric *m)
{
    job *j = s->job;
    row_pass p = {.sums = s, .totals_size = round_up(s->clusters, 16), .negative_row = -1};
    p.row_labels = arena_alloc(memory, s->rows, sizeof *p.row_labels);
    p.totals = arena_alloc(memory, j->threads, (size_t)p.totals_size * sizeof(double));
    TRY(distance_rows_create(&p.distances, j, memory, m));
    for (int64_t at = 0; at < s->rows; at++)
        p.row_labels[s->order[at]] = s->labels[at];
    TRY(job_parallel(j, s->rows, step_for_cost(s->rows), sum_rows, &p));
    if (p.negative_row >= 0)
        return job_reject(j, "the precomputed distances have a negative value in row %" PRId64,
                          (int64_t)p.negative_row);
    return ACCEL_OK;
}

static accel_status sum_distances(const cluster_sums *s, arena *memory, const metric *defined)
{
    if (!metric_has_points(defined))
        return sum_over_rows(s, memory, defined);
    metric m;
    point_panels points;
    TRY(metric_extend(&m, defined, s->job, memory, defined->X));
    TRY(point_panels_create(&points, s->job, memory, &m, s->order, s->rows));
    const bool has_few_means = m.kind == ACCEL_COSINE && s->clusters <= s->rows / 2;
    return (has_few_means ? sum_by_cluster_means : sum_over_pairs)(s, memory, &points);
}

static accel_status compute_samples(job *j, arena *memory, const metric *m, const int64_t *labels,
                                    double *samples)
{
    cluster_sums s = {.job = j, .rows = m->X->rows};
    TRY(sort_by_label(&s, memory, labels));
    TRY(sum_distances(&s, memory, m));
    for (int64_t at = 0; at < s.rows; at++) {
        const int32_t others = cluster_size(&s, s.labels[at]) - 1;
        const double own = s.own[at] / others, nearest = s.nearest[at];
        const double value = (nearest - own) / greater_of(own, nearest);
        samples[s.order[at]] = others && !isnan(value) ? value : 0;
    }
    return ACCEL_OK;
}

accel_status silhouette_samples(job *j, const table *X, const int64_t *labels,
                                const accel_silhouette_options *options, double *samples)
{
    if (!labels || !samples)
        return job_reject(j, "%s is null", labels ? "samples" : "labels");
    TRY(metric_check(j, X, options->metric, options->p));
    const metric m = metric_define(X, options->metric, options->p);
    arena memory = {0};
    const accel_status status = compute_samples(j, &memory, &m, labels, samples);
    arena_release(&memory);
    return status;
}
