/* k-means over shards gives the bits of a single fit. */
#include "../support.h"
#include "cluster.h"
#include "libaccel/kmeans/kmeans.h"
#include "libaccel/table.h"

#include <math.h>

TestSuite(shards, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 3000,
    COLUMNS = 29,
    CLUSTERS = 13
};

typedef struct {
    accel_matrix X;
    accel_kmeans_options options;
    double centers[CLUSTERS * COLUMNS];
    int32_t *labels;
    accel_kmeans_summary summary;
} shard;

static accel_status fit_shard(job *j, int rank, void *all)
{
    shard *s = (shard *)all + rank;
    table X;
    TRY(table_from_matrix(j, NULL, "X", &s->X, &X));
    return kmeans_fit(j, &X, &s->options, s->centers, s->labels, &s->summary);
}

static void assert_split_changes_nothing(const accel_matrix *X, const accel_kmeans_options *options,
                                         const int64_t starts[SHARDS + 1])
{
    double *centers = scratch(CLUSTERS * COLUMNS, sizeof *centers);
    int32_t *expected = scratch(ROWS, sizeof *expected), *labels = scratch(ROWS, sizeof *labels);
    accel_kmeans_summary summary;
    ASSERT_OK(accel_kmeans_fit(context, X, options, centers, expected, &summary));

    shard *all = scratch(SHARDS, sizeof *all);
    for (int rank = 0; rank < SHARDS; rank++) {
        shard *s = &all[rank];
        s->X = *X;
        s->X.data = (const char *)X->data + starts[rank] * COLUMNS * type_bytes(X->type);
        s->X.rows = starts[rank + 1] - starts[rank];
        s->options = *options;
        s->options.weights = options->weights ? options->weights + starts[rank] : NULL;
        s->labels = labels + starts[rank];
    }
    run_on_shards(fit_shard, all);

    for (const shard *s = all; s < all + SHARDS; s++) {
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
