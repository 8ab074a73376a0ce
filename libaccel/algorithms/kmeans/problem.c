#include "libaccel/algorithms/kmeans/problem.h"

#include "libaccel/core/shards.h"

#include <inttypes.h>

int64_t problem_local_row(const kmeans_problem *p, int64_t row)
{
    for (int64_t i = 0; i < problem_range_count(p); i++) {
        const accel_row_range s = problem_row_range(p, i);
        if (row >= s.first_row && row - s.first_row < s.end - s.begin)
            return s.begin + row - s.first_row;
    }
    return -1;
}

int64_t problem_global_row(const kmeans_problem *p, int64_t row)
{
    int64_t low = 0;
    for (int64_t high = problem_range_count(p); high - low > 1;) {
        const int64_t middle = (low + high) / 2;
        if (problem_row_range(p, middle).begin <= row)
            low = middle;
        else
            high = middle;
    }
    const accel_row_range s = problem_row_range(p, low);
    return s.first_row + row - s.begin;
}

/* Combines all shards' ranges in one reduction, with the minima negated. */
static accel_status allreduce_ranges(kmeans_problem *p)
{
    const value_range values = p->X->range;
    const value_range weights = p->X->rows ? p->weights.range : (value_range){INFINITY, 0, true};
    double maxima[] = {-values.smallest,          values.largest,
                       -weights.smallest,         weights.largest,
                       p->weights.values != NULL, p->weights.negative};
    TRY(shards_max(p->job, maxima, sizeof maxima / sizeof *maxima));
    p->value_range = (value_range){-maxima[0], maxima[1], true};
    p->weight_range = (value_range){-maxima[2], maxima[3], true};
    p->unit_weights = maxima[4] == 0;
    p->negative_weights = maxima[5] != 0;
    return ACCEL_OK;
}

accel_status problem_init(kmeans_problem *p, job *j, const table *X, const double *weights,
                          int64_t clusters, double given)
{
    *p = (kmeans_problem){.job = j, .X = X, .clusters = clusters, .total_rows = X->rows};
    TRY(weights_check(j, weights, X->rows, &p->weights));
    TRY(shards_sum_integers(j, &p->total_rows, 1));
    TRY(allreduce_ranges(p));
    p->magnitude = fmax(p->value_range.largest, given);
    const double size = fmax(p->magnitude, 1), cells = (double)p->total_rows * (double)X->columns;
    if (size * size * cells * fmax(p->weight_range.largest, 1) > 1e290)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "values or weights are so large that squared distances overflow float64");
    return ACCEL_OK;
}

accel_status problem_view_centres(job *j, arena *memory, const table *X, const accel_matrix *view,
                                  table *given)
{
    TRY(table_view(j, memory, "centers", view, given));
    if (given->columns != X->columns)
        return job_reject(j, "X has %" PRId64 " columns, but centers has %" PRId64, X->columns,
                          given->columns);
    return ACCEL_OK;
}

static accel_status check_options(job *j, const accel_kmeans_options *o)
{
    if (o->clusters < 1)
        return job_reject(j, "clusters must be from 1 to the number of rows, not %" PRId64,
                          o->clusters);
    if (o->max_iter < 0)
        return job_reject(j, "max_iter must not be negative, but is %" PRId64, o->max_iter);
    if (o->n_init < 1)
        return job_reject(j, "n_init must be at least 1, not %" PRId64, o->n_init);
    if (!(o->tol >= 0) || isinf(o->tol))
        return job_reject(j, "tol must be finite and not negative, but is %g", o->tol);
    if (o->local_trials < 0)
        return job_reject(j, "local_trials must not be negative, but is %" PRId64, o->local_trials);
    if (o->local_trials > MAX_CANDIDATES)
        return job_fail(j, ACCEL_UNSUPPORTED, "local_trials is over %d", MAX_CANDIDATES);
    if ((unsigned)o->init > ACCEL_KMEANS_ROWS)
        return job_reject(j, "init is unknown: %d", (int)o->init);
    if (o->init == ACCEL_KMEANS_CENTERS && !o->initial_centers)
        return job_reject(j, "initial_centers is null");
    if (o->init == ACCEL_KMEANS_ROWS && !o->initial_rows)
        return job_reject(j, "initial_rows is null");
    return ACCEL_OK;
}

static accel_status check_draws(job *j, const accel_kmeans_options *o)
{
    const int64_t each = seeding_draws(o);
    if (o->draw_count / each < o->n_init)
        return job_reject(j, "draw_count is %" PRId64 ", but each run needs %" PRId64 " draws",
                          o->draw_count, each);
    for (int64_t i = 0; i < each * o->n_init; i++)
        if (!(o->draws[i] >= 0 && o->draws[i] < 1))
            return job_reject(j, "draws must lie in [0, 1), but one is %g", o->draws[i]);
    return ACCEL_OK;
}

static accel_status check_starts(const kmeans_problem *p, const accel_kmeans_options *o)
{
    if (o->init == ACCEL_KMEANS_ROWS) {
        for (int64_t i = 0; i < o->n_init * o->clusters; i++)
            if (o->initial_rows[i] < 0 || o->initial_rows[i] >= p->total_rows)
                return job_reject(p->job, "initial_rows names row %" PRId64 ", which X lacks",
                                  o->initial_rows[i]);
    } else if (o->init != ACCEL_KMEANS_CENTERS && p->negative_weights) {
        return job_reject(p->job, "negative weights cannot be used to draw starting centres");
    }
    return o->init == ACCEL_KMEANS_PLUS_PLUS && o->draws ? check_draws(p->job, o) : ACCEL_OK;
}

accel_status problem_init_for_fit(kmeans_problem *p, job *j, const table *X,
                                  const accel_kmeans_options *options)
{
    TRY(check_options(j, options));
    TRY(problem_init(p, j, X, options->weights, options->clusters, 0));
    if (options->clusters > p->total_rows)
        return job_reject(j, "clusters is %" PRId64 ", but X has only %" PRId64 " rows",
                          options->clusters, p->total_rows);
    if (p->weight_range.largest == 0)
        return job_reject(j, "weights are all zero");
    if (options->init == ACCEL_KMEANS_CENTERS) {
        const accel_matrix view = accel_matrix_f64(options->initial_centers,
                                                   options->n_init * options->clusters, X->columns);
        table given;
        TRY(table_from_matrix(j, NULL, "initial_centers", &view, &given));
        TRY(problem_init(p, j, X, options->weights, options->clusters, given.range.largest));
    }
    p->candidates = options->init == ACCEL_KMEANS_PLUS_PLUS ? seeding_trials(options) : 0;
    return check_starts(p, options);
}

accel_status problem_open_backend(kmeans_problem *p, arena *memory, bool once)
{
    const backend *b = p->job->backend;
    p->ops = p->X->row_starts ? b->sparse_nearest : b->dense_nearest;
    if (!p->ops)
        return job_fail(p->job, ACCEL_UNSUPPORTED, "sparse input runs only on cpu");
    const nearest_problem problem = {p->X, p->clusters,       p->magnitude,
                                     once, p->weights.values, p->candidates};
    return p->ops->open(p->job, memory, &problem, &p->backend_state);
}

accel_status problem_assign_and_score(const kmeans_problem *p, const centres *c, bool resume,
                                      int32_t *labels, double *inertia)
{
    if (p->ops->loops)
        return p->ops->loops->assign_and_score(p->job, p->backend_state, c, resume, labels,
                                               inertia);
    TRY(problem_assign(p, c, resume, labels));
    return centres_inertia(p->job, p->X, &p->weights, c, labels, inertia);
}

accel_status problem_fetch_rows(const kmeans_problem *p, const int64_t *rows, int64_t count,
                                const centres *out)
{
    for (int64_t i = 0; i < count; i++) {
        TRY(job_check_cancel(p->job));
        const int64_t row = problem_local_row(p, rows[i]);
        if (row >= 0)
            table_read_row(p->X, row, centre_at(out, i));
        else
            memset(centre_at(out, i), 0, (size_t)out->columns * sizeof(double));
    }
    TRY(shards_sum(p->job, out->values, count * out->columns));
    for (int64_t i = 0; i < count; i++) {
        TRY(job_check_cancel(p->job));
        centres_refresh(out, i);
    }
    return ACCEL_OK;
}
