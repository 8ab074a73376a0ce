/* The workloads of HDBSCAN, OPTICS, the silhouette and kernel density. */
#include "workloads.h"

enum {
    QUERIES = 200
};

static accel_status run_hdbscan(accel_context *c, const workload *w, void *out)
{
    const int64_t rows = w->X.rows;
    int64_t *labels = out;
    double *probabilities = (double *)(labels + rows), *medoid = probabilities + 3 * rows;
    accel_hdbscan_options o;
    accel_hdbscan_options_init(&o, sizeof o);
    o.metric = w->metric;
    o.linkage = (accel_merge *)(medoid + rows);
    if (w->cpu_only)
        return accel_hdbscan_csr(c, &w->csr, &o, labels, probabilities);
    accel_status status = accel_hdbscan(c, &w->X, &o, labels, probabilities);
    if (status == ACCEL_OK)
        status = accel_hdbscan_centers(c, &w->X, &o, w->other.data,
                                       (const double *)w->other.data + rows, 3, NULL, medoid);
    if (status == ACCEL_OK)
        status = accel_hdbscan_select(c, o.linkage, rows, &o, labels + 2 * rows, NULL);
    return status == ACCEL_OK ? accel_hdbscan_cut(c, o.linkage, rows, 0.2, 3, labels + 3 * rows)
                              : status;
}

static accel_status run_optics(accel_context *c, const workload *w, void *out)
{
    const int64_t rows = w->X.rows;
    int64_t *integers = out;
    double *reals = (double *)(integers + 4 * rows);
    const accel_optics_graph graph = {integers, reals, reals + rows, integers + rows};
    accel_optics_options o;
    accel_optics_options_init(&o, sizeof o);
    o.metric = w->metric;
    accel_status status =
        w->cpu_only ? accel_optics_csr(c, &w->csr, &o, &graph) : accel_optics(c, &w->X, &o, &graph);
    if (status == ACCEL_OK)
        status = accel_optics_xi(c, &graph, rows, &o, integers + 2 * rows, NULL, NULL);
    return status == ACCEL_OK ? accel_optics_dbscan(c, &graph, rows, 0.2, integers + 3 * rows)
                              : status;
}

static accel_status run_silhouette(accel_context *c, const workload *w, void *out)
{
    accel_silhouette_options o;
    accel_silhouette_options_init(&o, sizeof o);
    o.metric = w->metric;
    return w->cpu_only ? accel_silhouette_csr(c, &w->csr, w->other.data, &o, out)
                       : accel_silhouette(c, &w->X, w->other.data, &o, out);
}

/* `other` holds a label for each row, and then a probability. */
static void add_clusterings(workload **list, const char *name, accel_matrix X, accel_metric metric,
                            bool sparse)
{
    int64_t *labels = scratch(2 * X.rows, sizeof *labels);
    for (int64_t row = 0; row < X.rows; row++) {
        labels[row] = row % 3;
        ((double *)(labels + X.rows))[row] = uniform();
    }
    workload w = {name,
                  run_silhouette,
                  9 * X.rows * sizeof(double),
                  .X = X,
                  .other = {labels, ACCEL_FLOAT64},
                  .metric = metric};
    if (sparse)
        make_sparse(&w);
    add_workload(list, w);
    w.writes_as_it_goes = true;
    add_workload(list, w)->call = run_hdbscan;
    add_workload(list, w)->call = run_optics;
}

static accel_status sum_and_count(accel_context *c, const workload *w, void *out)
{
    accel_density_options o;
    accel_density_options_init(&o, sizeof o);
    accel_matrix queries = w->X;
    queries.rows = QUERIES;
    const accel_status status = accel_index_density(c, w->index, &queries, &o, out);
    return status == ACCEL_OK
               ? accel_index_count(c, w->index, &queries, &w->radius, 1, (int64_t *)out + QUERIES)
               : status;
}

/* An index of its own has no weighted tree yet in any call. */
static accel_status create_and_sum(accel_context *c, const workload *w, void *out)
{
    workload own = *w;
    accel_index *index = NULL;
    accel_status status = accel_index_create(c, &w->X, &w->index_options, &index);
    own.index = index;
    if (status == ACCEL_OK)
        status = sum_and_count(c, &own, out);
    accel_index_destroy(index);
    return status;
}

static void add_densities(workload **list, accel_matrix X, accel_metric metric)
{
    workload w = {
        "density", create_and_sum, 2 * QUERIES * sizeof(double), .writes_as_it_goes = true,
        .X = X,    .radius = 0.5};
    accel_index_options_init(&w.index_options, sizeof w.index_options);
    w.index_options.metric = metric;
    w.index_options.lazy = true;
    w.index_options.weights = random_weights(X.rows);
    add_workload(list, w);
    accel_index *shared;
    ASSERT_OK(accel_index_create(context, &X, &w.index_options, &shared));
    w.index = keep_index(shared);
    w.call = sum_and_count;
    add_workload(list, w);
}

workload *density_workloads(void)
{
    workload *list = NULL;
    add_clusterings(&list, "narrow", blobs(ACCEL_FLOAT32, 900, 2, 6, 1), ACCEL_EUCLIDEAN, false);
    add_clusterings(&list, "cosine", blobs(ACCEL_FLOAT64, 300, 50, 4, 1), ACCEL_COSINE, false);
    add_clusterings(&list, "sparse", blobs(ACCEL_FLOAT32, 400, 9, 4, 1), ACCEL_MANHATTAN, true);
    add_densities(&list, blobs(ACCEL_FLOAT64, 600, 2, 4, 1), ACCEL_HAVERSINE);
    return list;
}
