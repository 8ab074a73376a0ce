/* What fitted centres say about new rows. */
#include "libaccel/kmeans/kmeans.h"
#include "libaccel/kmeans/problem.h"
#include "libaccel/sparse_scan.h"

#include <inttypes.h>

typedef struct {
    const table *given; /* null when the centres are used in place */
    const centres *centres;
} loading;

static void load_range(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const loading *l = work;
    for (int64_t i = begin; i < end; i++) {
        if (l->given)
            table_read_row(l->given, i, centre_at(l->centres, i));
        centres_refresh(l->centres, i);
    }
}

static accel_status load_centres(kmeans_problem *p, job *j, arena *memory, const table *X,
                                 const accel_matrix *view, const double *weights, centres *c)
{
    table given;
    TRY(table_from_matrix(j, memory, "centers", view, &given));
    if (given.columns != X->columns)
        return job_reject(j, "X has %" PRId64 " columns, but centers has %" PRId64, X->columns,
                          given.columns);
    TRY(problem_init(p, j, X, weights, given.rows, given.range.largest));
    const bool in_place =
        given.type == ACCEL_FLOAT64 && given.row_bytes == X->columns * (int64_t)sizeof(double);
    *c = in_place ? centres_around(memory, X, given.rows, (double *)given.data)
                  : centres_create(memory, X, given.rows);
    TRY(job_check_memory(j, memory));
    loading l = {in_place ? NULL : &given, c};
    return job_parallel(j, given.rows, step_for_cost(X->columns), load_range, &l);
}

static accel_status label_rows(kmeans_problem *p, arena *memory, const centres *c, int32_t *labels,
                               double *inertia)
{
    int32_t *found = arena_take(memory, p->X->rows, sizeof *found);
    TRY(job_check_memory(p->job, memory));
    TRY(problem_open_backend(p, memory, true));
    TRY(problem_assign(p, c, false, found));
    if (inertia)
        TRY(centres_inertia(p->job, p->X, &p->weights, c, found, inertia));
    if (labels)
        memcpy(labels, found, (size_t)p->X->rows * sizeof *labels);
    return ACCEL_OK;
}

accel_status kmeans_predict(job *j, const table *X, const accel_matrix *centers,
                            const double *weights, int32_t *labels, double *inertia)
{
    if (!labels && !inertia)
        return job_reject(j, "labels and inertia are both null");
    arena memory = {0};
    kmeans_problem p = {0};
    centres c;
    accel_status status = load_centres(&p, j, &memory, X, centers, weights, &c);
    if (status == ACCEL_OK)
        status = label_rows(&p, &memory, &c, labels, inertia);
    problem_close_backend(&p);
    arena_release(&memory);
    return status;
}

typedef struct {
    const job *job;
    const table *X;
    const centres *centres;
    void *distances;
    double *strips;
    sparse_scan scan;
} transformation;

static void transform_dense(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const transformation *t = work;
    kernels_for(t->job, t->X->type)
        ->transform(t->X, begin, end, t->strips, t->centres->count, t->distances);
}

static void transform_sparse(void *work, int64_t begin, int64_t end, int worker)
{
    const transformation *t = work;
    const centres *c = t->centres;
    for (int64_t row = begin; row < end; row++) {
        void *distances = (char *)t->distances + row * c->count * (int64_t)type_bytes(t->X->type);
        if (t->scan.lanes.by_column &&
            kernels_for(t->job, t->X->type)
                ->sparse_roots(t->X, row, &t->scan.lanes, sparse_scan_scratch(&t->scan, worker),
                               distances))
            continue;
        double squares;
        const double *estimates = sparse_scan_row(&t->scan, row, worker, &squares);
        for (int64_t i = 0; i < c->count; i++) {
            const double distance =
                estimates[i] >= surviving_share(t->X, row) * (squares + c->norms[i].squares)
                    ? estimates[i]
                    : sparse_distance(t->X, row, c, i);
            store_value(distances, t->X->type, i, sqrt(distance));
        }
    }
}

static accel_status transform(job *j, arena *memory, transformation *t)
{
    const table *X = t->X;
    const centres *c = t->centres;
    if (X->row_starts) {
        TRY(sparse_scan_create(&t->scan, j, memory, X, c->count));
        TRY(sparse_scan_load(&t->scan, c));
        return job_parallel(j, X->rows, t->scan.step, transform_sparse, t);
    }
    t->strips =
        arena_take_zeroed(memory, round_up(c->count, STRIP), (size_t)c->columns * sizeof(double));
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < c->count; i++) {
        double *lane = t->strips + i / STRIP * STRIP * c->columns + i % STRIP;
        for (int64_t column = 0; column < c->columns; column++)
            lane[column * STRIP] = centre_at(c, i)[column];
    }
    const int64_t step = round_up(4 * step_for_cost(c->count * (c->columns + 4)), 48);
    return job_parallel(j, X->rows, step, transform_dense, t);
}

accel_status kmeans_transform(job *j, const table *X, const accel_matrix *centers, void *distances)
{
    if (!distances)
        return job_reject(j, "distances is null");
    arena memory = {0};
    kmeans_problem p;
    centres c;
    transformation t = {.job = j, .X = X, .centres = &c, .distances = distances};
    accel_status status = load_centres(&p, j, &memory, X, centers, NULL, &c);
    if (status == ACCEL_OK)
        status = transform(j, &memory, &t);
    arena_release(&memory);
    return status;
}
