/* Uniform rows have no clusters, so bounds skip little, and the times are those of the kernels. */
#include "dispatch/calibration_problems.h"

#include "libaccel/core/checksum.h"

static uint32_t digest(uint32_t before, const void *results, int64_t count, size_t item_bytes)
{
    return checksum(before, results, (size_t)count * item_bytes);
}

static accel_status fit_kmeans(accel_context *c, arena *memory, const accel_matrix *X,
                               bool is_light, timed_call *call)
{
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    options.clusters = is_light ? 2 : 128;
    options.max_iter = is_light ? 1 : 10;
    options.init = ACCEL_KMEANS_RANDOM;
    options.tol = 0;
    const int64_t count = options.clusters * X->columns;
    float *centers = arena_alloc(memory, count, sizeof *centers);
    int32_t *labels = arena_alloc(memory, X->rows, sizeof *labels);
    TRY(job_check_memory(&c->job, memory));
    accel_kmeans_summary summary;
    TRY(accel_kmeans_fit(c, X, &options, centers, labels, &summary));
    call->size = kmeans_size(X->rows, X->columns, &options, summary.iterations);
    call->digest =
        digest(digest(0, centers, count, sizeof *centers), labels, X->rows, sizeof *labels);
    return ACCEL_OK;
}

static accel_status search(accel_context *c, arena *memory, const accel_matrix *X, bool is_light,
                           timed_call *call)
{
    const int64_t k = 10;
    accel_matrix queries = *X;
    queries.rows = is_light ? 32 : X->rows / 4;
    int64_t *found = arena_alloc(memory, queries.rows * k, sizeof *found);
    TRY(job_check_memory(&c->job, memory));
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    options.borrow = true;
    accel_index *index;
    TRY(accel_index_create(c, X, &options, &index));
    const accel_status status = accel_index_nearest(c, index, &queries, k, found, NULL);
    accel_index_destroy(index);
    TRY(status);
    call->size = search_size(X->rows, X->columns, queries.rows, k);
    call->digest = digest(0, found, queries.rows * k, sizeof *found);
    return ACCEL_OK;
}

static accel_status fit_boosting(accel_context *c, arena *memory, const accel_matrix *X,
                                 bool is_light, timed_call *call)
{
    double *y = arena_alloc(memory, X->rows, sizeof *y);
    TRY(job_check_memory(&c->job, memory));
    const float *row = X->data;
    for (int64_t i = 0; i < X->rows; i++, row += X->columns)
        y[i] = (double)row[0] * row[1] + row[2] + row[3];
    accel_boosting_options options;
    accel_boosting_options_init(&options, sizeof options);
    options.rounds = is_light ? 1 : 10;
    options.max_leaf_nodes = is_light ? 2 : 31;
    accel_forest *forest;
    TRY(accel_boosting_fit(c, &(accel_examples){.X = X, .y = y}, &options, &forest));
    const accel_ensemble *e = accel_forest_ensemble(forest);
    for (const accel_tree *t = e->trees; t < e->trees + e->tree_count; t++)
        call->digest = digest(call->digest, t->values, t->node_count, sizeof *t->values);
    accel_forest_destroy(forest);
    call->size = boosting_size(X->rows, X->columns, &options);
    return ACCEL_OK;
}

/* The trees are complete, and take their thresholds and values from X. */
static accel_status predict(accel_context *c, arena *memory, const accel_matrix *X, bool is_light,
                            timed_call *call)
{
    const int64_t tree_count = is_light ? 1 : 128, splits = 63, node_count = 2 * splits + 1;
    accel_tree *trees = arena_alloc(memory, tree_count, sizeof *trees);
    accel_node *nodes = arena_alloc(memory, tree_count * node_count, sizeof *nodes);
    double *values = arena_alloc(memory, tree_count * node_count, sizeof *values);
    double *predictions = arena_alloc(memory, X->rows, sizeof *predictions);
    TRY(job_check_memory(&c->job, memory));
    for (int64_t i = 0; i < tree_count * node_count; i++) {
        const int64_t own = i % node_count;
        values[i] = ((const float *)X->data)[i];
        nodes[i] = own < splits ? (accel_node){2 * own + 1, 2 * own + 2, i % X->columns, values[i],
                                               .rows = 1}
                                : (accel_node){-1, -1, .rows = 1};
        if (own == 0)
            trees[i / node_count] = (accel_tree){nodes + i, values + i, node_count};
    }
    const accel_ensemble ensemble = {sizeof ensemble, trees, tree_count, X->columns, .outputs = 1};
    TRY(accel_ensemble_predict(c, &ensemble, X, NULL, predictions, NULL));
    call->size = prediction_size(X->rows, &ensemble);
    call->digest = digest(0, predictions, X->rows, sizeof *predictions);
    return ACCEL_OK;
}

const call_kind kmeans_calls = {"k-means", 5e-11, 64, 1 << 18, fit_kmeans};
const call_kind search_calls = {"neighbour search", 5e-11, 64, 1 << 16, search};
const call_kind boosting_calls = {"histogram boosting", 7e-10, 32, 1 << 20, fit_boosting};
const call_kind prediction_calls = {"tree prediction", 7e-10, 16, 1 << 20, predict};
