/* One step of mini-batch k-means (Sculley). A centre adds its rows in their order, in float64. */
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/kmeans/problem.h"

#include <inttypes.h>

typedef struct {
    const table *X;
    row_weights weights;
    void *centers;
    double *counts;
    int32_t *first_rows, *next_rows; /* a linked list of each cluster's rows, which ends at -1 */
    double *sums;                    /* a centre for each worker */
} step;

static void add_row(const table *X, int64_t row, double weight, double *restrict sums)
{
    if (X->row_starts) {
        for (int64_t at = X->row_starts[row]; at < X->row_starts[row + 1]; at++)
            sums[X->indices[at]] += weight * load_value(X->data, X->type, at);
        return;
    }
    const void *values = table_row(X, row);
    const accel_type type = X->type;
    for (int64_t c = 0, columns = X->columns; c < columns; c++)
        sums[c] += weight * load_value(values, type, c);
}

static void move_centres(void *work, int64_t begin, int64_t end, int worker)
{
    const step *s = work;
    const accel_type type = s->X->type;
    const int64_t columns = s->X->columns;
    double *restrict sums = s->sums + worker * columns;
    for (int64_t cluster = begin; cluster < end; cluster++) {
        double added = 0;
        for (int32_t row = s->first_rows[cluster]; row >= 0; row = s->next_rows[row])
            added += weight_of(&s->weights, row);
        if (added == 0)
            continue;
        void *centre = (char *)s->centers + (size_t)(cluster * columns) * type_bytes(type);
        const double count = s->counts[cluster], scale = 1 / (count + added);
        for (int64_t c = 0; c < columns; c++)
            sums[c] = load_value(centre, type, c) * count;
        for (int32_t row = s->first_rows[cluster]; row >= 0; row = s->next_rows[row])
            add_row(s->X, row, weight_of(&s->weights, row), sums);
        for (int64_t c = 0; c < columns; c++)
            store_value(centre, type, c, sums[c] * scale);
        s->counts[cluster] = count + added;
    }
}

static accel_status take_step(step *s, job *j, arena *memory, int64_t clusters, double *inertia)
{
    const table *X = s->X;
    const int64_t cost = X->columns + X->rows * table_row_cost(X) / clusters;
    const int workers = job_workers(j, clusters, step_for_cost(cost));
    s->first_rows = arena_alloc(memory, clusters, sizeof *s->first_rows);
    s->next_rows = arena_alloc(memory, X->rows, sizeof *s->next_rows);
    s->sums = arena_alloc(memory, workers * X->columns, sizeof *s->sums);
    TRY(job_check_memory(j, memory));
    const accel_matrix centers = centers_view(X, s->centers, clusters);
    int32_t *labels = s->next_rows;
    TRY(kmeans_predict(j, X, &centers, s->weights.values, labels, inertia));
    memset(s->first_rows, -1, (size_t)clusters * sizeof *s->first_rows);
    for (int32_t row = (int32_t)X->rows - 1; row >= 0; row--) {
        const int32_t cluster = labels[row];
        s->next_rows[row] = s->first_rows[cluster];
        s->first_rows[cluster] = row;
    }
    /* Not cancellable, so that the centres move all together. */
    const job_callbacks callbacks = j->callbacks;
    job_commit(j);
    const accel_status status = job_parallel(j, clusters, step_for_cost(cost), move_centres, s);
    j->callbacks = callbacks;
    return status;
}

accel_status minibatch_step(job *j, const table *X, const double *weights, int64_t clusters,
                            void *centers, double *counts, double *inertia)
{
    if (!centers || !counts)
        return job_reject(j, "%s is null", centers ? "counts" : "centers");
    if (clusters < 1 || clusters > INT32_MAX)
        return job_reject(j, "clusters must be from 1 to %d, not %" PRId64, INT32_MAX, clusters);
    for (int64_t i = 0; i < clusters; i++)
        if (!(counts[i] >= 0) || isinf(counts[i]))
            return job_reject(j, "counts must be finite and not negative, but one is %g",
                              counts[i]);
    step s = {X, .centers = centers, .counts = counts};
    TRY(weights_check(j, weights, X->rows, &s.weights));
    if (s.weights.negative)
        return job_reject(j, "weights must not be negative");
    arena memory = {0};
    const accel_status status = take_step(&s, j, &memory, clusters, inertia);
    arena_release(&memory);
    return status;
}
