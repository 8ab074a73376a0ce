/* Mini-batch k-means for C programs: draws the batches, reassigns centres and decides when to stop.
 * The Python adapter leaves those to scikit-learn's code, for its random draws. */
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/kmeans/problem.h"
#include "libaccel/core/sparse.h"

#include <inttypes.h>

enum {
    /* k-means++ sees this many times the rows of a batch, or the clusters if those are more. */
    SEEDING_BATCHES = 3,
    /* Centres are reassigned after this many rows for each cluster. */
    REASSIGNMENT_ROWS = 10
};

typedef struct {
    job *job;
    const table *X;
    const accel_minibatch_options *options;
    double *cumulative_weights; /* null without weights */
    uint64_t draws;
    void *centers;
    double *counts, *row;
    int64_t batch_rows, rows_since_reassignment;
} fit;

static int32_t draw_row(fit *f)
{
    const int64_t rows = f->X->rows;
    if (!f->cumulative_weights)
        return (int32_t)random_below(f->options->seed, f->draws++, rows);
    const double target =
        random_unit(f->options->seed, f->draws++) * f->cumulative_weights[rows - 1];
    int64_t low = 0;
    for (int64_t high = rows - 1; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (f->cumulative_weights[middle] > target)
            high = middle;
        else
            low = middle + 1;
    }
    return (int32_t)low;
}

static accel_status draw_batch(fit *f, arena *memory, int64_t count, table *batch)
{
    int32_t *rows = arena_alloc(memory, count, sizeof *rows);
    TRY(job_check_memory(f->job, memory));
    for (int64_t i = 0; i < count; i++)
        rows[i] = draw_row(f);
    return table_take_rows(f->job, memory, f->X, rows, count, batch);
}

static void move_to_row(const fit *f, int64_t cluster, const table *batch, int64_t row)
{
    table_read_row(batch, row, f->row);
    for (int64_t c = 0; c < batch->columns; c++)
        store_value(f->centers, batch->type, cluster * batch->columns + c, f->row[c]);
}

static accel_status seed(fit *f, arena *memory, const accel_kmeans_options *options)
{
    table sample;
    int64_t *rows = arena_alloc(memory, options->clusters, sizeof *rows);
    const int64_t wanted = SEEDING_BATCHES * max(f->batch_rows, options->clusters);
    TRY(draw_batch(f, memory, min(wanted, INT32_MAX), &sample));
    TRY(kmeans_plusplus(f->job, &sample, options, rows));
    for (int64_t cluster = 0; cluster < options->clusters; cluster++)
        move_to_row(f, cluster, &sample, rows[cluster]);
    return ACCEL_OK;
}

/* Moves the centres that few rows have chosen to the batch's first rows, and at most half of those.
 * They get the lowest count of the others, so that they are not moved again at once. */
static void reassign(const fit *f, const table *batch)
{
    const int64_t clusters = f->options->clusters;
    double highest = 0, lowest_kept = INFINITY;
    for (int64_t i = 0; i < clusters; i++)
        highest = greater_of(highest, f->counts[i]);
    const double limit = lesser_of(f->options->reassignment_ratio, 1) * highest;
    for (int64_t i = 0; i < clusters; i++)
        if (f->counts[i] >= limit)
            lowest_kept = lesser_of(lowest_kept, f->counts[i]);
    for (int64_t i = 0, moved = 0; i < clusters && moved < batch->rows / 2; i++)
        if (f->counts[i] < limit) {
            move_to_row(f, i, batch, moved++);
            f->counts[i] = lowest_kept;
        }
}

static accel_status step_on_batch(fit *f, arena *memory, double *inertia)
{
    const int64_t clusters = f->options->clusters;
    table batch;
    TRY(draw_batch(f, memory, f->batch_rows, &batch));
    TRY(minibatch_step(f->job, &batch, NULL, clusters, f->centers, f->counts, inertia));
    f->rows_since_reassignment += batch.rows;
    if (f->rows_since_reassignment >= REASSIGNMENT_ROWS * clusters) {
        reassign(f, &batch);
        f->rows_since_reassignment = 0;
    }
    return ACCEL_OK;
}

static accel_status iterate(fit *f)
{
    const accel_minibatch_options *o = f->options;
    const int64_t steps = min(o->max_iter, INT32_MAX) * f->X->rows / f->batch_rows;
    const double smoothing = lesser_of(2 * (double)f->batch_rows / (double)(f->X->rows + 1), 1);
    double average = 0, lowest = INFINITY;
    for (int64_t step = 0, best_step = 0; step < steps; step++) {
        arena memory = {0};
        double inertia = 0;
        const accel_status status = step_on_batch(f, &memory, &inertia);
        arena_release(&memory);
        TRY(status);
        TRY(job_check_cancel(f->job));
        job_report(f->job, (accel_progress){ACCEL_EVENT_ITERATION, 0, step, inertia, 0});
        /* The first batch measures only the starting centres. */
        if (step == 0)
            continue;
        average = step == 1 ? inertia : average + smoothing * (inertia - average);
        if (average < lowest) {
            lowest = average;
            best_step = step;
        } else if (step - best_step == o->max_no_improvement) {
            break;
        }
    }
    return ACCEL_OK;
}

static accel_status run(fit *f, arena *memory, void *centers, int32_t *labels, double *inertia)
{
    const accel_minibatch_options *o = f->options;
    const table *X = f->X;
    accel_kmeans_options seeding = {
        .clusters = o->clusters, .n_init = 1, .seed = ~o->seed, .weights = o->weights};
    kmeans_problem checked;
    TRY(problem_init_for_fit(&checked, f->job, X, &seeding));
    seeding.weights = NULL;
    f->centers = arena_alloc(memory, o->clusters * X->columns, type_bytes(X->type));
    f->counts = arena_alloc_zeroed(memory, o->clusters, sizeof *f->counts);
    f->row = arena_alloc(memory, X->columns, sizeof *f->row);
    if (o->weights)
        f->cumulative_weights = arena_alloc(memory, X->rows, sizeof(double));
    TRY(job_check_memory(f->job, memory));
    for (int64_t row = 0; o->weights && row < X->rows; row++)
        f->cumulative_weights[row] = o->weights[row] + (row ? f->cumulative_weights[row - 1] : 0);
    TRY(seed(f, memory, &seeding));
    TRY(iterate(f));
    const accel_matrix found = centers_view(X, f->centers, o->clusters);
    if (labels || inertia)
        TRY(kmeans_predict(f->job, X, &found, o->weights, labels, inertia));
    memcpy(centers, f->centers, (size_t)(o->clusters * X->columns) * type_bytes(X->type));
    return ACCEL_OK;
}

accel_status minibatch_fit(job *j, const table *X, const accel_minibatch_options *options,
                           void *centers, int32_t *labels, double *inertia)
{
    if (!centers)
        return job_reject(j, "centers is null");
    if (options->batch_rows < 1)
        return job_reject(j, "batch_rows must be at least 1, not %" PRId64, options->batch_rows);
    if (options->max_iter < 0 || options->max_no_improvement < 0 ||
        !(options->reassignment_ratio >= 0))
        return job_reject(j,
                          "max_iter, max_no_improvement and reassignment_ratio must be 0 or more");
    fit f = {j, X, options, .batch_rows = min(options->batch_rows, X->rows)};
    arena memory = {0};
    const accel_status status = run(&f, &memory, centers, labels, inertia);
    arena_release(&memory);
    return status;
}
