/* The workloads of k-means, DBSCAN and nearest neighbours. */
#include "workloads.h"

#include <stdlib.h>
#include <string.h>

/* ---- k-means ---- */

static size_t centre_bytes(const workload *w)
{
    return (size_t)(w->kmeans.clusters * w->X.columns) * sizeof(double);
}

static accel_status fit_kmeans(accel_context *c, const workload *w, void *out)
{
    accel_kmeans_summary *summary = out;
    char *centres = (char *)(summary + 1);
    int32_t *labels = (int32_t *)(centres + centre_bytes(w));
    return w->cpu_only ? accel_kmeans_fit_csr(c, &w->csr, &w->kmeans, centres, labels, summary)
                       : accel_kmeans_fit(c, &w->X, &w->kmeans, centres, labels, summary);
}

static accel_status predict_kmeans(accel_context *c, const workload *w, void *out)
{
    double *inertia = out;
    int32_t *labels = (int32_t *)(inertia + 1);
    const double *weights = w->kmeans.weights;
    return w->cpu_only ? accel_kmeans_predict_csr(c, &w->csr, &w->other, weights, labels, inertia)
                       : accel_kmeans_predict(c, &w->X, &w->other, weights, labels, inertia);
}

static accel_status transform_kmeans(accel_context *c, const workload *w, void *out)
{
    return w->cpu_only ? accel_kmeans_transform_csr(c, &w->csr, &w->other, out)
                       : accel_kmeans_transform(c, &w->X, &w->other, out);
}

static workload *add_kmeans(workload **list, const char *name, accel_matrix X, int64_t clusters)
{
    workload *w = add_workload(list, (workload){name, fit_kmeans, .X = X});
    accel_kmeans_options_init(&w->kmeans, sizeof w->kmeans);
    w->kmeans.clusters = clusters;
    w->kmeans.max_iter = 4;
    w->output_bytes = sizeof(accel_kmeans_summary) + centre_bytes(w) + X.rows * sizeof(int32_t);
    return w;
}

static void add_uses_of_centres(workload **list, const workload *fit)
{
    workload w = *fit;
    w.other = blobs(w.X.type, w.kmeans.clusters, w.X.columns, 3, 2);
    w.call = predict_kmeans;
    add_workload(list, w);
    w.call = transform_kmeans;
    w.output_bytes = (size_t)(w.X.rows * w.other.rows) * sizeof(double);
    add_workload(list, w);
}

workload *kmeans_workloads(void)
{
    workload *list = NULL;
    add_uses_of_centres(&list, add_kmeans(&list, "narrow", blobs(ACCEL_FLOAT32, 6000, 3, 5, 2), 5));
    add_uses_of_centres(&list, add_kmeans(&list, "wide", blobs(ACCEL_FLOAT64, 400, 70, 9, 3), 40));

    const accel_matrix grouped = blobs(ACCEL_FLOAT64, 600, 20, 4, 2);
    for (int64_t row = 0; row < grouped.rows; row++)
        ((double *)grouped.data)[row * grouped.row_stride] = 1e9 * (double)(row % 3);
    add_kmeans(&list, "far-off groups", grouped, 12);

    const accel_matrix X = blobs(ACCEL_FLOAT64, 300, 12, 4, 2);
    workload *w = add_kmeans(&list, "weighted, by column", with_layout(&X, COLUMN_MAJOR), 4);
    w->kmeans.weights = random_weights(X.rows);
    w->kmeans.init = ACCEL_KMEANS_RANDOM;
    w->kmeans.n_init = 2;
    add_uses_of_centres(&list, w);

    w = add_kmeans(&list, "empty clusters", X, 4);
    w->kmeans.init = ACCEL_KMEANS_CENTERS;
    w->kmeans.initial_centers = scratch(4 * X.columns, sizeof(double));

    add_uses_of_centres(&list, make_sparse(add_kmeans(&list, "sparse", X, 4)));
    return list;
}

/* ---- DBSCAN ---- */

static accel_status run_dbscan(accel_context *c, const workload *w, void *out)
{
    int64_t *labels = out;
    uint8_t *is_core = (uint8_t *)(labels + w->X.rows);
    return w->cpu_only ? accel_dbscan_csr(c, &w->csr, &w->dbscan, labels, is_core)
                       : accel_dbscan(c, &w->X, &w->dbscan, labels, is_core);
}

static workload *add_dbscan(workload **list, const char *name, accel_matrix X, accel_metric metric,
                            double eps)
{
    workload *w = add_workload(list, (workload){name, run_dbscan, 9 * X.rows, .X = X});
    accel_dbscan_options_init(&w->dbscan, sizeof w->dbscan);
    w->dbscan.metric = metric;
    w->dbscan.eps = eps;
    w->dbscan.p = 3;
    return w;
}

workload *dbscan_workloads(void)
{
    workload *list = NULL;
    const accel_matrix X = blobs(ACCEL_FLOAT64, 300, 2, 4, 1);
    add_dbscan(&list, "narrow", blobs(ACCEL_FLOAT32, 3000, 2, 4, 2), ACCEL_EUCLIDEAN, 0.12);
    add_dbscan(&list, "projected", blobs(ACCEL_FLOAT32, 2100, 64, 200, 1), ACCEL_EUCLIDEAN, 4.5);
    add_dbscan(&list, "tiny eps", X, ACCEL_EUCLIDEAN, 1e-30);
    add_dbscan(&list, "cosine", blobs(ACCEL_FLOAT32, 300, 20, 4, 1), ACCEL_COSINE, 0.003);
    add_dbscan(&list, "haversine", X, ACCEL_HAVERSINE, 0.15);
    add_dbscan(&list, "by column", with_layout(&X, COLUMN_MAJOR), ACCEL_MINKOWSKI, 0.2);
    add_dbscan(&list, "weighted", X, ACCEL_MANHATTAN, 0.3)->dbscan.weights = random_weights(X.rows);
    make_sparse(
        add_dbscan(&list, "sparse", blobs(ACCEL_FLOAT32, 1200, 9, 4, 1), ACCEL_COSINE, 0.01));
    make_sparse(
        add_dbscan(&list, "graph", blobs(ACCEL_FLOAT64, 500, 500, 500, 0), ACCEL_PRECOMPUTED, 0.2));
    return list;
}

/* ---- Nearest neighbours ---- */

enum {
    QUERIES = 70,
    CLASSES = 3
};

static accel_status create_index(accel_context *c, const workload *w, void *out)
{
    return accel_index_create(c, &w->X, &w->index_options, out);
}

static void digest_index(accel_context *c, const workload *w, void *out)
{
    accel_index *index = *(accel_index **)out;
    accel_matrix queries = w->X;
    queries.rows = QUERIES;
    int64_t nearest[QUERIES][2] = {0};
    (void)accel_index_nearest(c, index, &queries, 2, *nearest, NULL);
    accel_index_destroy(index);
    *(uint64_t *)out = add_to_digest(0, nearest, sizeof nearest);
}

static const accel_matrix *queries_of(const workload *w)
{
    return w->X.data ? &w->X : NULL;
}

static accel_status find_nearest(accel_context *c, const workload *w, void *out)
{
    double *distances = (double *)((char *)out + w->output_bytes / 2);
    return accel_index_nearest(c, w->index, queries_of(w), w->k, out, distances);
}

static accel_status classify(accel_context *c, const workload *w, void *out)
{
    return accel_index_classify(c, w->index, &w->X, w->k, ACCEL_INVERSE_DISTANCE, w->other.data,
                                CLASSES, out, (double *)out + QUERIES);
}

static accel_status regress(accel_context *c, const workload *w, void *out)
{
    return accel_index_regress(c, w->index, &w->X, w->k, ACCEL_UNIFORM, &w->other, out);
}

static accel_status find_within(accel_context *c, const workload *w, void *out)
{
    return accel_index_within(c, w->index, &w->X, &w->radius, 1, w->order, out);
}

static void digest_lists(accel_context *c, const workload *w, void *out)
{
    (void)c, (void)w;
    accel_lists *lists = *(accel_lists **)out;
    const size_t count = QUERIES + 1 + (size_t)accel_lists_entries(lists);
    int64_t *numbers = calloc(count, sizeof *numbers);
    if (!numbers || accel_lists_copy(lists, numbers, numbers + QUERIES + 1, NULL) != ACCEL_OK)
        abort();
    accel_lists_destroy(lists);
    *(uint64_t *)out = add_to_digest(0, numbers, count * sizeof *numbers);
    free(numbers);
}

/* Returns a search of the index, for the caller to complete. */
static workload add_index(workload **list, const char *name, accel_matrix X, accel_metric metric,
                          double radius)
{
    workload *w = add_workload(list, (workload){name, create_index, 8, digest_index, .X = X});
    accel_index_options_init(&w->index_options, sizeof w->index_options);
    w->index_options.metric = metric;
    w->index_options.borrow = metric == ACCEL_EUCLIDEAN;
    accel_index *index;
    ASSERT_OK(create_index(context, w, &index));

    workload search = {
        name, find_within, 8, digest_lists, .X = X, .index = keep_index(index), .radius = radius};
    search.X.rows = QUERIES;
    add_workload(list, search);
    add_workload(list, search)->order = ACCEL_BY_DISTANCE;
    search.call = find_nearest;
    search.digest = NULL;
    search.writes_as_it_goes = true;
    search.k = 5;
    search.output_bytes = 16 * QUERIES * search.k;
    return *add_workload(list, search);
}

static void add_other_searches(workload **list, workload search, int64_t rows)
{
    int64_t *labels = scratch(rows, sizeof *labels);
    for (int64_t row = 0; row < rows; row++)
        labels[row] = row % CLASSES;
    workload *w = add_workload(list, search);
    w->call = classify;
    w->other.data = labels;
    w = add_workload(list, search);
    w->call = regress;
    w->other = blobs(ACCEL_FLOAT32, rows, 2, 1, 1);
    w = add_workload(list, search);
    w->X.data = NULL;
    w->k = 70;
    w->output_bytes = 16 * rows * w->k;
}

/* An index of its own is as lazy in each call. */
static accel_status create_and_search(accel_context *c, const workload *w, void *out)
{
    accel_index *index = NULL;
    accel_status status = accel_index_create(c, &w->other, &w->index_options, &index);
    workload search = *w;
    search.index = index;
    if (status == ACCEL_OK)
        status = (w->k ? find_nearest : find_within)(c, &search, out);
    accel_index_destroy(index);
    return status;
}

/* Adds a create_and_search() workload, and the same search of one index that all its calls share.
 */
static void add_with_own_and_shared_index(workload **list, workload w)
{
    add_workload(list, w);
    accel_index *shared;
    ASSERT_OK(accel_index_create(context, &w.other, &w.index_options, &shared));
    w.index = keep_index(shared);
    w.call = find_nearest;
    add_workload(list, w);
}

static void add_lazy_searches(workload **list, accel_matrix X, accel_metric metric, double radius)
{
    workload w = {"scanning", create_and_search, 8, digest_lists, .X = X,
                  .other = X, .radius = radius};
    accel_index_options_init(&w.index_options, sizeof w.index_options);
    w.index_options.metric = metric;
    w.index_options.lazy = true;
    w.X.rows = QUERIES;
    add_workload(list, w);
    w.k = 5;
    w.digest = NULL;
    w.writes_as_it_goes = true;
    w.output_bytes = 16 * X.rows * w.k;
    add_workload(list, w);

    w.name = "built by a search";
    w.index_options.ties = ACCEL_TIES_SCRAMBLED;
    w.X.rows = X.rows;
    add_with_own_and_shared_index(list, w);
}

/* Half of the rows lie together and far away, where float32 cannot tell them apart. */
static accel_matrix with_far_groups(accel_matrix X)
{
    for (int64_t row = 0; row < X.rows; row += 2)
        ((double *)X.data)[row * X.columns] = row % 3 ? 1e12 : -1e12;
    return X;
}

/* The filter postpones these queries to the float64 tree, or to brute force. */
static void add_far_search(workload **list, int64_t columns, accel_metric metric)
{
    const accel_matrix X = blobs(ACCEL_FLOAT64, 1500, columns, 1, 1);
    workload w = {"far queries",
                  create_and_search,
                  .X = blobs(ACCEL_FLOAT64, QUERIES, columns, 1, 1),
                  .other = X,
                  .k = 5,
                  .writes_as_it_goes = true};
    for (int64_t i = 0; i < QUERIES * columns; i++)
        ((double *)w.X.data)[i] += 1e8;
    w.output_bytes = 16 * QUERIES * w.k;
    accel_index_options_init(&w.index_options, sizeof w.index_options);
    w.index_options.metric = metric;
    add_with_own_and_shared_index(list, w);
}

/* Indexes `other`, or the CSR rows if that is empty, and searches for the CSR rows. */
static accel_status search_sparse(accel_context *c, const workload *w, void *out)
{
    accel_index *index = NULL;
    accel_status status = w->other.data
                              ? accel_index_create(c, &w->other, &w->index_options, &index)
                              : accel_index_create_csr(c, &w->csr, &w->index_options, &index);
    accel_csr queries = w->csr;
    queries.rows = w->X.rows;
    if (status == ACCEL_OK)
        status = accel_index_nearest_csr(c, index, &queries, w->k, out, NULL);
    accel_index_destroy(index);
    return status;
}

static workload *add_sparse_search(workload **list, accel_matrix X, accel_metric metric,
                                   int64_t queries)
{
    workload *w = add_workload(list, (workload){"sparse", search_sparse, .X = X, .k = 5});
    accel_index_options_init(&w->index_options, sizeof w->index_options);
    w->index_options.metric = metric;
    w->index_options.lazy = true;
    w->output_bytes = (size_t)(queries * w->k) * sizeof(int64_t);
    w->writes_as_it_goes = true;
    make_sparse(w)->X.rows = queries;
    return w;
}

static void add_sparse_searches(workload **list)
{
    const accel_matrix X = blobs(ACCEL_FLOAT64, 400, 12, 4, 1);
    add_sparse_search(list, X, ACCEL_MANHATTAN, 1);
    add_sparse_search(list, X, ACCEL_COSINE, QUERIES);
    add_sparse_search(list, X, ACCEL_EUCLIDEAN, QUERIES)->other = X;
}

workload *neighbour_workloads(void)
{
    workload *list = NULL;
    const accel_matrix X = blobs(ACCEL_FLOAT64, 200, 2, 4, 1);
    add_other_searches(&list, add_index(&list, "narrow", X, ACCEL_EUCLIDEAN, 1), X.rows);
    add_index(&list, "haversine, by column", with_layout(&X, COLUMN_MAJOR), ACCEL_HAVERSINE, 0.1);
    add_index(&list, "cosine", blobs(ACCEL_FLOAT32, 300, 20, 4, 1), ACCEL_COSINE, 0.003);
    add_index(&list, "manhattan", blobs(ACCEL_FLOAT32, 300, 20, 4, 1), ACCEL_MANHATTAN, 8);
    add_index(&list, "projected", blobs(ACCEL_FLOAT32, 2100, 64, 200, 1), ACCEL_EUCLIDEAN, 4.5);
    add_lazy_searches(&list, blobs(ACCEL_FLOAT32, 560, 20, 20, 1), ACCEL_COSINE, 0.003);
    add_far_search(&list, 3, ACCEL_EUCLIDEAN);
    add_far_search(&list, 20, ACCEL_EUCLIDEAN);
    add_far_search(&list, 70, ACCEL_MANHATTAN);
    add_index(&list, "copies", blobs(ACCEL_FLOAT32, 300, 3, 2, 0), ACCEL_EUCLIDEAN, 0);
    add_index(&list, "blurred", with_far_groups(blobs(ACCEL_FLOAT64, 3000, 3, 1, 1)),
              ACCEL_EUCLIDEAN, 0.1);
    add_sparse_searches(&list);
    return list;
}

workload *large_distance_workloads(void)
{
    workload *list = NULL;
    const accel_matrix X = blobs(ACCEL_FLOAT32, 20000, 16, 30, 3);
    workload *w = add_kmeans(&list, "tall, by column", with_layout(&X, COLUMN_MAJOR), 12);
    add_uses_of_centres(&list, w);
    w = add_kmeans(&list, "tall, with empty clusters", X, 4);
    w->kmeans.init = ACCEL_KMEANS_CENTERS;
    w->kmeans.initial_centers = scratch(4 * X.columns, sizeof(double));
    add_uses_of_centres(&list, make_sparse(add_kmeans(&list, "tall and sparse", X, 4)));
    add_uses_of_centres(
        &list, add_kmeans(&list, "many centres", blobs(ACCEL_FLOAT32, 300, 600, 9, 3), 128));

    add_index(&list, "tall", X, ACCEL_MANHATTAN, 15);
    workload *lazy = NULL;
    add_lazy_searches(&lazy, X, ACCEL_EUCLIDEAN, 5);
    for (; lazy; lazy = lazy->next)
        if (lazy->X.rows == QUERIES)
            add_workload(&list, *lazy);
    return list;
}
