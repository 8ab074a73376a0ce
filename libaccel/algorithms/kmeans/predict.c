/* KMeans.predict and score: each new row's nearest fitted centre, and the inertia. */
#include "libaccel/algorithms/kmeans/few_rows.h"
#include "libaccel/algorithms/kmeans/kmeans.h"

static accel_status label_rows(kmeans_problem *p, arena *memory, const centres *c, int32_t *labels,
                               double *inertia)
{
    int32_t *found = arena_alloc(memory, p->X->rows, sizeof *found);
    TRY(job_check_memory(p->job, memory));
    TRY(problem_open_backend(p, memory, true));
    TRY(inertia ? problem_assign_and_score(p, c, false, found, inertia)
                : problem_assign(p, c, false, found));
    if (labels)
        memcpy(labels, found, (size_t)p->X->rows * sizeof *labels);
    return ACCEL_OK;
}

static accel_status predict(kmeans_problem *p, job *j, arena *memory, const table *X,
                            const accel_matrix *centers, const double *weights, int32_t *labels,
                            double *inertia)
{
    table given;
    TRY(problem_view_centres(j, memory, X, centers, &given));
    if (j->backend->on_host && !j->shards && few_rows_is_faster(j, X, &given)) {
        bool done;
        TRY(problem_init(p, j, X, weights, given.rows, 0));
        TRY(few_rows_predict(p, memory, &given, labels, inertia, &done));
        if (done)
            return ACCEL_OK;
    }
    centres c;
    TRY(table_check_values(j, "centers", &given));
    TRY(problem_init(p, j, X, weights, given.rows, given.range.largest));
    TRY(centres_load(j, memory, X, &given, &c));
    return label_rows(p, memory, &c, labels, inertia);
}

accel_status kmeans_predict(job *j, const table *X, const accel_matrix *centers,
                            const double *weights, int32_t *labels, double *inertia)
{
    if (!labels && !inertia)
        return job_reject(j, "labels and inertia are both null");
    arena memory = {0};
    kmeans_problem p = {0};
    const accel_status status = predict(&p, j, &memory, X, centers, weights, labels, inertia);
    arena_release(&memory);
    return status;
}
