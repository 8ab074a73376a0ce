/* A k-means fit over shards equals a single fit, to the bit. */
#include "../support/support.h"
#include "accel_cluster.h"
#include "cluster.h"
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/core/table.h"

#include <math.h>

TestSuite(shards, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 3000,
    COLUMNS = 29,
    CLUSTERS = 13,
    RANGES = 6
};

typedef struct {
    accel_matrix X;
    accel_kmeans_options options;
    double centers[CLUSTERS * COLUMNS];
    int32_t *labels;
    accel_kmeans_summary summary;
    accel_row_range row_ranges[RANGES];
    int64_t range_count;
} shard;

/* Row range i has the rows from starts[i], and is held by ranks[i]. */
typedef struct {
    int64_t starts[RANGES + 1];
    int ranks[RANGES];
} placement;

static accel_status fit_shard(job *j, int rank, void *all)
{
    shard *s = (shard *)all + rank;
    accel_shard hook = *j->shards;
    hook.row_ranges = s->row_ranges;
    hook.own_ranges = s->range_count;
    hook.all_ranges = RANGES;
    job own = *j;
    own.shards = &hook;
    j = &own;
    table X;
    TRY(table_from_matrix(j, NULL, "X", &s->X, &X));
    return kmeans_fit(j, &X, &s->options, s->centers, s->labels, &s->summary);
}

static void take_rows(const accel_matrix *X, const double *weights, const placement *l, int rank,
                      shard *s)
{
    const size_t row_bytes = COLUMNS * type_bytes(X->type);
    char *rows = scratch(ROWS, row_bytes);
    double *own_weights = scratch(ROWS, sizeof *own_weights);
    s->X = *X;
    s->X.data = rows;
    s->X.rows = 0;
    s->options.weights = weights ? own_weights : NULL;
    s->labels = scratch(ROWS, sizeof *s->labels);
    for (int i = 0; i < RANGES; i++) {
        if (l->ranks[i] != rank)
            continue;
        const int64_t first = l->starts[i], count = l->starts[i + 1] - first, at = s->X.rows;
        memcpy(rows + at * row_bytes, (const char *)X->data + first * row_bytes, count * row_bytes);
        if (weights)
            memcpy(own_weights + at, weights + first, count * sizeof *weights);
        s->row_ranges[s->range_count++] = (accel_row_range){at, at + count, first, i};
        s->X.rows += count;
    }
}

static void assert_split_changes_nothing(const accel_matrix *X, const accel_kmeans_options *options,
                                         const placement *l)
{
    double *centers = scratch(CLUSTERS * COLUMNS, sizeof *centers);
    int32_t *expected = scratch(ROWS, sizeof *expected);
    accel_kmeans_summary summary;
    ASSERT_OK(accel_kmeans_fit(context, X, options, centers, expected, &summary));

    shard *all = scratch(SHARDS, sizeof *all);
    for (int rank = 0; rank < SHARDS; rank++) {
        all[rank] = (shard){.options = *options};
        take_rows(X, options->weights, l, rank, &all[rank]);
    }
    run_on_shards(fit_shard, all);

    for (const shard *s = all; s < all + SHARDS; s++) {
        cr_assert(same_bytes(s->centers, centers, sizeof s->centers));
        cr_assert(same_bytes(&s->summary, &summary, sizeof summary));
        for (const accel_row_range *t = s->row_ranges; t < s->row_ranges + s->range_count; t++)
            cr_assert(same_bytes(s->labels + t->begin, expected + t->first_row,
                                 (t->end - t->begin) * sizeof *expected));
    }
}

static void check_splits(const accel_kmeans_options *options)
{
    static const placement splits[] = {{{0, 1, 40, 41, 900, 2777, ROWS}, {0, 1, 2, 2, 2, 3}},
                                       {{0, 300, 1501, 1502, 2000, 2999, ROWS}, {3, 1, 3, 1, 3, 1}},
                                       {{0, 1, 2, 3, 4, 2995, ROWS}, {0, 0, 0, 0, 0, 1}}};
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
        const accel_matrix X = blobs(type, ROWS, COLUMNS, 9, 12);
        store_value((void *)X.data, type, 2000 * COLUMNS, 1e12);
        for (size_t i = 0; i < COUNT(splits); i++)
            assert_split_changes_nothing(&X, options, &splits[i]);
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

Test(shards, empty_clusters_take_rows_from_any_shard)
{
    const int64_t repeated[CLUSTERS] = {5, 5, 5, 5, 5, 2999, 2999, 2999, 1600, 1600, 7, 8, 9};
    accel_kmeans_options options = options_for(ACCEL_KMEANS_ROWS);
    options.initial_rows = repeated;
    check_splits(&options);
}
