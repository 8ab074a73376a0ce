/* KMeans.transform: the Euclidean distance from each row to every fitted centre. */
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/kmeans/problem.h"
#include "libaccel/spatial/sparse_scan.h"

typedef struct {
    job *job;
    const table *X, *given;
    void *distances;
    int64_t tile_rows, tile_centres;
    centres centres; /* this and the rest are for sparse rows */
    sparse_scan scan;
    const double *row_squares;
} transform_job;

static void transform_dense_tiles(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const transform_job *t = work;
    const int64_t centre_tiles = divide_up(t->given->rows, TRANSFORM_CENTRES);
    for (int64_t tile = begin; tile < end; tile++) {
        const int64_t row = tile / centre_tiles * t->tile_rows;
        kernels_for(t->job, t->X->type)
            ->transform(t->X, row, min(row + t->tile_rows, t->X->rows), t->given,
                        tile % centre_tiles * TRANSFORM_CENTRES, t->distances);
    }
}

static accel_status transform_dense(transform_job *t)
{
    const table *X = t->X;
    const int64_t centre_tiles = divide_up(t->given->rows, TRANSFORM_CENTRES);
    /* Make tiles of equal size, enough for every thread, and small enough that a call on wide rows
     * can be cancelled promptly. */
    const int64_t longest = clamp((1 << 24) / X->columns, 16, MAX_TRANSFORM_ROWS);
    const int64_t parts =
        max(divide_up(X->rows, longest), divide_up(t->job->threads, centre_tiles));
    t->tile_rows = round_up(divide_up(X->rows, parts), 4);
    const int64_t step =
        step_for_cost((t->tile_rows + 4) * TRANSFORM_CENTRES * (X->columns + 4) / 4);
    return job_parallel(t->job, divide_up(X->rows, t->tile_rows) * centre_tiles, step,
                        transform_dense_tiles, t);
}

/* Stores one distance, from its estimate unless cancellation has made that inaccurate. */
static inline void store_sparse(const transform_job *t, int64_t row, double squares, int64_t index,
                                double estimate)
{
    const centres *c = &t->centres;
    const bool accurate =
        estimate >= cancellation_threshold(t->X, row) * (squares + c->norms[index].squares);
    store_value(t->distances, t->X->type, row * c->count + index,
                sqrt(accurate ? estimate : sparse_distance(t->X, row, c, index)));
}

static void transform_sparse_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const transform_job *t = work;
    const int64_t count = t->centres.count;
    for (int64_t row = begin; row < end; row++) {
        void *distances = (char *)t->distances + row * count * (int64_t)type_bytes(t->X->type);
        if (t->scan.lanes.by_column &&
            kernels_for(t->job, t->X->type)
                ->sparse_transform(t->X, row, &t->scan.lanes, sparse_scan_scratch(&t->scan, worker),
                                   distances))
            continue;
        double squares;
        const double *estimates = sparse_scan_row(&t->scan, row, worker, &squares);
        for (int64_t i = 0; i < count; i++)
            store_sparse(t, row, squares, i, estimates[i]);
    }
}

/* For few sparse rows: each task compares its own centres with all the rows. */
static void transform_sparse_centres(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const transform_job *t = work;
    for (int64_t first = begin; first < end; first += t->tile_centres) {
        const int64_t count = min(t->tile_centres, end - first);
        for (int64_t i = first; i < first + count; i++)
            centres_refresh(&t->centres, i);
        for (int64_t row = 0; row < t->X->rows; row++) {
            double estimates[SPARSE_GROUP];
            sparse_group_estimates(t->X, row, t->row_squares[row], &t->centres, first, count,
                                   estimates);
            for (int64_t i = 0; i < count; i++)
                store_sparse(t, row, t->row_squares[row], first + i, estimates[i]);
        }
    }
}

static accel_status transform_sparse(transform_job *t, arena *memory)
{
    job *j = t->job;
    const table *X = t->X;
    const int64_t count = t->given->rows;
    if (!sparse_rows_are_few(X)) {
        TRY(centres_load(j, memory, X, t->given, &t->centres));
        TRY(sparse_scan_create(&t->scan, j, memory, X, count));
        TRY(sparse_scan_load(&t->scan, &t->centres));
        return job_parallel(j, X->rows, t->scan.step, transform_sparse_rows, t);
    }
    t->centres = centres_in_place(memory, X, t->given);
    t->row_squares = sparse_row_squares(memory, X);
    TRY(job_check_memory(j, memory));
    t->tile_centres = min(divide_up(count, j->threads), SPARSE_GROUP);
    return job_parallel(j, count, round_up(step_for_cost(sparse_centre_cost(X)), t->tile_centres),
                        transform_sparse_centres, t);
}

static accel_status transform(job *j, arena *memory, const table *X, const accel_matrix *centers,
                              void *distances)
{
    table given;
    kmeans_problem p;
    TRY(problem_view_centres(j, memory, X, centers, &given));
    TRY(table_check_values(j, "centers", &given));
    TRY(problem_init(&p, j, X, NULL, given.rows, given.range.largest));
    transform_job t = {j, X, &given, .distances = distances};
    return X->row_starts ? transform_sparse(&t, memory) : transform_dense(&t);
}

accel_status kmeans_transform(job *j, const table *X, const accel_matrix *centers, void *distances)
{
    if (!distances)
        return job_reject(j, "distances is null");
    arena memory = {0};
    const accel_status status = transform(j, &memory, X, centers, distances);
    arena_release(&memory);
    return status;
}
