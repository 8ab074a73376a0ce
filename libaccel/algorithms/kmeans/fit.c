/* Lloyd's algorithm, restarted n_init times. */
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/kmeans/seeding.h"
#include "libaccel/algorithms/kmeans/sums.h"
#include "libaccel/algorithms/kmeans/top_rows.h"
#include "libaccel/core/shards.h"

#include <inttypes.h>

typedef struct {
    centres centres;
    int32_t *labels;
    double inertia;
    int64_t iterations;
} solution;

typedef struct {
    kmeans_problem problem;
    const accel_kmeans_options *options;
    double tolerance;
    cluster_sums sums;
    /* Null unless the backend keeps the sums, and the labels until a run's last pass. */
    const lloyd_ops *loops;
    solution current, best;
    /* Scratch, with one entry for each cluster (two in `per_cluster`). */
    int32_t *empty_clusters;
    scored_row *farthest;
    double *per_cluster;
} fit;

static double distance_to_own_centre(const void *context, int64_t row)
{
    const fit *f = context;
    return centres_distance(f->problem.job, f->problem.X, row, &f->current.centres,
                            f->current.labels[row]);
}

/* Moves the centres to their clusters' means. As in scikit-learn, each empty cluster is first given
 * one of the rows that are farthest from their centres, unless every row lies on its centre. The
 * relocation holds for this update only. */
static accel_status update_centres(fit *f, double *shift)
{
    const kmeans_problem *p = &f->problem;
    int64_t relocations = 0;
    for (int32_t cluster = 0; cluster < p->clusters; cluster++)
        if (sums_weight(&f->sums, cluster) == 0)
            f->empty_clusters[relocations++] = cluster;
    if (relocations > 0 && f->loops) {
        job_log(p->job, ACCEL_LOG_DEBUG, "the host looks for rows for %" PRId64 " empty clusters",
                relocations);
        TRY(f->loops->read_labels(p->job, p->backend_state, f->current.labels));
        sums_set_labels(&f->sums, f->current.labels);
    }
    if (relocations > 0) {
        TRY(top_rows(p, distance_to_own_centre, f, relocations, f->farthest));
        if (f->farthest[0].score == 0)
            relocations = 0;
        for (int64_t i = 0; i < relocations; i++) {
            const int64_t row = problem_local_row(p, f->farthest[i].row);
            if (row >= 0)
                sums_move_row(&f->sums, row, f->empty_clusters[i]);
        }
        TRY(sums_allreduce(&f->sums));
    }
    for (int32_t cluster = 0; cluster < p->clusters; cluster++)
        if (sums_weight(&f->sums, cluster) < 0)
            return job_fail(p->job, ACCEL_UNSUPPORTED, "a cluster's total weight is negative");
    TRY(sums_move_centres(&f->sums, &f->current.centres, shift));
    for (int64_t i = 0; i < relocations; i++) {
        const int64_t row = problem_local_row(p, f->farthest[i].row);
        if (row >= 0)
            sums_move_row(&f->sums, row, f->current.labels[row]);
    }
    return ACCEL_OK;
}

static bool reports_inertia(const job *j)
{
    return j->callbacks.progress && !j->callbacks.progress_skips_inertia;
}

static void report_iteration(const fit *f, int64_t run, double inertia)
{
    job_report(f->problem.job,
               (accel_progress){ACCEL_EVENT_ITERATION, run, f->current.iterations, inertia, 0});
}

/* The first half of an iteration: labels the rows, and moves them between the sums. */
static accel_status update_sums(fit *f, int64_t run, int64_t *moved)
{
    const kmeans_problem *p = &f->problem;
    solution *s = &f->current;
    const bool resume = s->iterations > 0;
    double inertia = NAN;
    if (!resume) {
        sums_clear(&f->sums);
        TRY(job_check_cancel(p->job));
    }
    TRY(reports_inertia(p->job)
            ? problem_assign_and_score(p, &s->centres, resume, s->labels, &inertia)
            : problem_assign(p, &s->centres, resume, s->labels));
    report_iteration(f, run, inertia);
    return sums_update(&f->sums, s->labels, moved);
}

/* As update_sums(), in the backend. Unless the host has a part in every iteration, the backend
 * first runs whole iterations until one has an empty cluster. If none has, this sets `*ended`. */
static accel_status iterate_in_backend(fit *f, int64_t run, int64_t *moved, bool *ended)
{
    const kmeans_problem *p = &f->problem;
    job *j = p->job;
    solution *s = &f->current;
    const bool needs_host = j->shards || j->callbacks.progress || p->negative_weights;
    double inertia = NAN;
    const lloyd_request request = {s->iterations > 0,
                                   needs_host ? 0 : f->options->max_iter - s->iterations,
                                   f->tolerance, reports_inertia(j) ? &inertia : NULL};
    lloyd_outcome outcome;
    TRY(f->loops->iterate(j, p->backend_state, &s->centres, &request, &outcome));
    s->iterations += outcome.iterations;
    *ended = !outcome.sums;
    if (*ended)
        return ACCEL_OK;
    report_iteration(f, run, inertia);
    return sums_load(&f->sums, &outcome, moved);
}

/* Runs Lloyd's iterations until no label changes, the shift is within tolerance, or max_iter. */
static accel_status iterate(fit *f, int64_t run)
{
    const kmeans_problem *p = &f->problem;
    solution *s = &f->current;
    TRY(job_check_cancel(p->job));
    for (s->iterations = 0; s->iterations < f->options->max_iter;) {
        int64_t moved = 0;
        bool ended = false;
        TRY(f->loops ? iterate_in_backend(f, run, &moved, &ended) : update_sums(f, run, &moved));
        if (ended)
            break;
        const int64_t iteration = s->iterations++;
        double shift;
        TRY(update_centres(f, &shift));
        if (moved == 0 || shift <= f->tolerance) {
            const accel_event end = moved == 0 ? ACCEL_EVENT_STABLE : ACCEL_EVENT_WITHIN_TOLERANCE;
            job_report(p->job, (accel_progress){end, run, iteration, shift, f->tolerance});
            break;
        }
    }
    return ACCEL_OK;
}

static accel_status run_once(fit *f, int64_t run)
{
    const kmeans_problem *p = &f->problem;
    solution *s = &f->current;
    TRY(seed_centres(p, f->options, run, &s->centres, s->labels));
    job_report(p->job, (accel_progress){.event = ACCEL_EVENT_STARTED, .run = run});
    TRY(iterate(f, run));

    /* The labels and inertia must match the centres as returned, so round those first. */
    if (p->X->type == ACCEL_FLOAT32)
        for (int64_t cluster = 0; cluster < p->clusters; cluster++) {
            double *centre = centre_at(&s->centres, cluster);
            for (int64_t c = 0; c < p->X->columns; c++)
                centre[c] = (float)centre[c];
            centres_refresh(&s->centres, cluster);
        }
    return problem_assign_and_score(p, &s->centres, s->iterations > 0, s->labels, &s->inertia);
}

/* Whether some current cluster spans two of the best solution's: if none does, a lower inertia is
 * only the same clustering, renumbered. */
static accel_status differs_from_best(fit *f, bool *differs)
{
    const int64_t clusters = f->problem.clusters;
    double *highest = f->per_cluster, *negated_lowest = f->per_cluster + clusters;
    for (int64_t i = 0; i < 2 * clusters; i++)
        f->per_cluster[i] = -INFINITY;
    for (int64_t row = 0; row < f->problem.X->rows; row++) {
        const int32_t cluster = f->current.labels[row];
        const double other = f->best.labels[row];
        if (other > highest[cluster])
            highest[cluster] = other;
        if (-other > negated_lowest[cluster])
            negated_lowest[cluster] = -other;
    }
    TRY(shards_max(f->problem.job, f->per_cluster, 2 * clusters));
    *differs = false;
    for (int64_t cluster = 0; cluster < clusters; cluster++)
        *differs |= highest[cluster] > -negated_lowest[cluster];
    return ACCEL_OK;
}

/* Counts the best solution's clusters that have a row on some shard. */
static accel_status count_distinct(fit *f, int64_t *distinct)
{
    const int64_t clusters = f->problem.clusters;
    memset(f->per_cluster, 0, (size_t)clusters * sizeof *f->per_cluster);
    for (int64_t row = 0; row < f->problem.X->rows; row++)
        f->per_cluster[f->best.labels[row]] = 1;
    TRY(shards_max(f->problem.job, f->per_cluster, clusters));
    *distinct = 0;
    for (int64_t cluster = 0; cluster < clusters; cluster++)
        *distinct += f->per_cluster[cluster] != 0;
    return ACCEL_OK;
}

static solution create_solution(arena *memory, const kmeans_problem *p)
{
    solution s = {.centres = centres_create(memory, p->X, p->clusters)};
    s.labels = arena_alloc(memory, p->X->rows, sizeof *s.labels);
    return s;
}

static accel_status reserve_backend_sums(fit *f)
{
    const kmeans_problem *p = &f->problem;
    bool reserved;
    TRY(p->ops->loops->reserve_sums(p->job, p->backend_state, &f->sums.values, &f->sums.weights,
                                    &reserved));
    if (reserved)
        f->loops = p->ops->loops;
    else
        job_log(p->job, ACCEL_LOG_DEBUG, "the host keeps the clusters' sums, for lack of room");
    return ACCEL_OK;
}

static accel_status find_best(fit *f, arena *memory, accel_kmeans_summary *summary)
{
    kmeans_problem *p = &f->problem;
    TRY(problem_open_backend(p, memory, false));
    f->current = create_solution(memory, p);
    if (f->options->n_init > 1)
        f->best = create_solution(memory, p);
    f->empty_clusters = arena_alloc(memory, p->clusters, sizeof *f->empty_clusters);
    f->farthest = arena_alloc(memory, p->clusters, sizeof *f->farthest);
    f->per_cluster = arena_alloc(memory, 2 * p->clusters, sizeof *f->per_cluster);
    TRY(sums_create(&f->sums, memory, p));
    if (p->ops->loops)
        TRY(reserve_backend_sums(f));
    f->tolerance = f->options->tol;
    if (f->options->tol > 0 && !f->options->absolute_tol) {
        TRY(mean_variance(p, &f->tolerance));
        f->tolerance *= f->options->tol;
    }

    for (int64_t run = 0; run < f->options->n_init; run++) {
        TRY(run_once(f, run));
        bool improves = run == 0;
        if (run > 0 && f->current.inertia < f->best.inertia)
            TRY(differs_from_best(f, &improves));
        if (improves) {
            const solution previous = f->best;
            f->best = f->current;
            f->current = previous;
        }
    }
    *summary = (accel_kmeans_summary){f->best.inertia, f->tolerance, f->best.iterations, 0};
    return count_distinct(f, &summary->distinct_clusters);
}

accel_status kmeans_fit(job *j, const table *X, const accel_kmeans_options *options, void *centers,
                        int32_t *labels, accel_kmeans_summary *summary)
{
    if (!centers)
        return job_reject(j, "centers is null");
    fit f = {.options = options};
    TRY(problem_init_for_fit(&f.problem, j, X, options));
    arena memory = {0};
    accel_kmeans_summary found;
    const accel_status status = find_best(&f, &memory, &found);
    if (status == ACCEL_OK) {
        for (int64_t i = 0; i < options->clusters * X->columns; i++)
            store_value(centers, X->type, i, f.best.centres.values[i]);
        if (labels)
            memcpy(labels, f.best.labels, (size_t)X->rows * sizeof *labels);
        if (summary)
            *summary = found;
    }
    arena_release(&memory);
    return status;
}
