/* k-means over shards, here threads that meet at a barrier, gives the bits of a single fit. */
#include "../support.h"
#include "libaccel/cpu/cpu.h"
#include "libaccel/cpu/pool.h"
#include "libaccel/kmeans/kmeans.h"
#include "libaccel/shards.h"

#include <pthread.h>

TestSuite(shards, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    SHARDS = 4,
    ROWS = 3000,
    COLUMNS = 29,
    CLUSTERS = 13
};

static pthread_barrier_t barrier;
static const void *offered[SHARDS];

static accel_status gather(job *j, const void *mine, size_t bytes, void *all)
{
    offered[j->shards->rank] = mine;
    pthread_barrier_wait(&barrier);
    for (int rank = 0; rank < SHARDS; rank++)
        memcpy((char *)all + rank * bytes, offered[rank], bytes);
    pthread_barrier_wait(&barrier);
    return ACCEL_OK;
}

/* Each shard starts from its own values, so each adds in a different order. */
static accel_status reduce(job *j, double *values, int64_t count, bool add)
{
    arena memory = {0};
    double *all = arena_take(&memory, SHARDS * count, sizeof *all);
    TRY(job_check_memory(j, &memory));
    (void)gather(j, values, (size_t)count * sizeof *values, all);
    for (int step = 1; step < SHARDS; step++)
        for (int64_t i = 0; i < count; i++) {
            const double other = all[(j->shards->rank + step) % SHARDS * count + i];
            values[i] = add ? values[i] + other : fmax(values[i], other);
        }
    arena_release(&memory);
    return ACCEL_OK;
}

static accel_status sum(job *j, double *values, int64_t count)
{
    return reduce(j, values, count, true);
}

static accel_status max(job *j, double *values, int64_t count)
{
    return reduce(j, values, count, false);
}

typedef struct {
    shards hook;
    job job;
    accel_matrix X;
    accel_kmeans_options options;
    double centers[CLUSTERS * COLUMNS];
    int32_t *labels;
    accel_kmeans_summary summary;
    accel_status status;
} shard;

static void *fit_shard(void *argument)
{
    shard *s = argument;
    table X;
    s->status = table_from_matrix(&s->job, NULL, "X", &s->X, &X);
    if (s->status == ACCEL_OK)
        s->status = kmeans_fit(&s->job, &X, &s->options, s->centers, s->labels, &s->summary);
    return NULL;
}

static void assert_split_changes_nothing(const accel_matrix *X, const accel_kmeans_options *options,
                                         const int64_t starts[SHARDS + 1])
{
    double *centers = scratch(CLUSTERS * COLUMNS, sizeof *centers);
    int32_t *expected = scratch(ROWS, sizeof *expected), *labels = scratch(ROWS, sizeof *labels);
    accel_kmeans_summary summary;
    ASSERT_OK(accel_kmeans_fit(context, X, options, centers, expected, &summary));

    shard *all = scratch(SHARDS, sizeof *all);
    pthread_t threads[SHARDS];
    pthread_barrier_init(&barrier, NULL, SHARDS);
    for (int rank = 0; rank < SHARDS; rank++) {
        shard *s = &all[rank];
        s->hook = (shards){NULL, rank, SHARDS, sum, max, gather};
        s->job = (job){.kernels = cpu_kernels(rank) ? cpu_kernels(rank) : cpu_kernels(0),
                       .backend = &cpu_backend,
                       .shards = &s->hook,
                       .threads = 1 + rank % 2,
                       .run_tasks = pool_run};
        s->X = *X;
        s->X.data = (const char *)X->data + starts[rank] * COLUMNS * type_bytes(X->type);
        s->X.rows = starts[rank + 1] - starts[rank];
        s->options = *options;
        s->options.weights = options->weights ? options->weights + starts[rank] : NULL;
        s->labels = labels + starts[rank];
        cr_assert_eq(pthread_create(&threads[rank], NULL, fit_shard, s), 0);
    }
    for (int rank = 0; rank < SHARDS; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&barrier);

    for (const shard *s = all; s < all + SHARDS; s++) {
        cr_assert_eq(s->status, ACCEL_OK, "%s", s->job.error);
        cr_assert(same_bytes(s->centers, centers, sizeof s->centers));
        cr_assert(same_bytes(&s->summary, &summary, sizeof summary));
    }
    cr_assert(same_bytes(labels, expected, ROWS * sizeof *labels));
}

static void check_splits(const accel_kmeans_options *options)
{
    static const int64_t splits[][SHARDS + 1] = {
        {0, 1, 40, 2777, ROWS}, {0, 0, 1501, 1501, ROWS}, {0, 2995, ROWS, ROWS, ROWS}};
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
        const accel_matrix X = blobs(type, ROWS, COLUMNS, 9, 12);
        store_value((void *)X.data, type, 2000 * COLUMNS, 1e12);
        for (size_t i = 0; i < COUNT(splits); i++)
            assert_split_changes_nothing(&X, options, splits[i]);
    }
}

static accel_kmeans_options options_for(accel_kmeans_init init)
{
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    options.clusters = CLUSTERS;
    options.init = init;
    options.tol = 1e-25;
    return options;
}

Test(shards, seeding_and_restarts)
{
    for (accel_kmeans_init init = ACCEL_KMEANS_PLUS_PLUS; init <= ACCEL_KMEANS_RANDOM; init++) {
        accel_kmeans_options options = options_for(init);
        options.n_init = 3;
        check_splits(&options);
    }
}

Test(shards, weights_of_many_sizes)
{
    double *weights = scratch(ROWS, sizeof *weights);
    for (int row = 0; row < ROWS; row++)
        weights[row] = row % 7 ? pow(10, 8 * uniform() - 4) : 0;
    accel_kmeans_options options = options_for(ACCEL_KMEANS_PLUS_PLUS);
    options.weights = weights;
    check_splits(&options);
}

Test(shards, empty_clusters_borrow_rows_from_any_shard)
{
    const int64_t repeated[CLUSTERS] = {5, 5, 5, 5, 5, 2999, 2999, 2999, 1600, 1600, 7, 8, 9};
    accel_kmeans_options options = options_for(ACCEL_KMEANS_ROWS);
    options.initial_rows = repeated;
    check_splits(&options);
}
