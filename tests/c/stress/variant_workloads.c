/* The workloads of mini-batch and bisecting k-means, and of imputation. */
#include "workloads.h"

#include <math.h>

enum {
    CLUSTERS = 4
};

static accel_status run_minibatch(accel_context *c, const workload *w, void *out)
{
    accel_minibatch_options o;
    accel_minibatch_options_init(&o, sizeof o);
    o.clusters = CLUSTERS;
    o.batch_rows = 200;
    o.max_iter = 1;
    o.weights = w->kmeans.weights;
    return w->cpu_only ? accel_minibatch_kmeans_fit_csr(c, &w->csr, &o, out, NULL, NULL)
                       : accel_minibatch_kmeans_fit(c, &w->X, &o, out, NULL, NULL);
}

static accel_status run_bisecting(accel_context *c, const workload *w, void *out)
{
    const accel_bisecting_strategy by = ACCEL_BIGGEST_INERTIA;
    return w->cpu_only ? accel_bisecting_kmeans_fit_csr(c, &w->csr, &w->kmeans, by, out, NULL, NULL)
                       : accel_bisecting_kmeans_fit(c, &w->X, &w->kmeans, by, out, NULL, NULL);
}

static accel_status run_impute(accel_context *c, const workload *w, void *out)
{
    accel_impute_options o;
    accel_impute_options_init(&o, sizeof o);
    return accel_knn_impute(c, &w->X, &w->X, &o, out);
}

workload *variant_workloads(void)
{
    enum {
        ROWS = 600,
        COLUMNS = 9
    };
    workload *list = NULL;
    for (int sparse = 0; sparse < 2; sparse++) {
        workload w = {"k-means variant", run_minibatch, sizeof(double[CLUSTERS][COLUMNS]),
                      .X = blobs(ACCEL_FLOAT64, ROWS, COLUMNS, CLUSTERS, 1)};
        accel_kmeans_options_init(&w.kmeans, sizeof w.kmeans);
        w.kmeans.clusters = CLUSTERS;
        w.kmeans.weights = random_weights(ROWS);
        if (sparse)
            make_sparse(&w);
        add_workload(&list, w);
        add_workload(&list, w)->call = run_bisecting;
    }
    const accel_matrix X = blobs(ACCEL_FLOAT32, ROWS, COLUMNS, CLUSTERS, 1);
    for (int i = 0; i < ROWS * COLUMNS; i += 7)
        set_value((void *)X.data, X.type, i, NAN);
    add_workload(&list, (workload){"impute", run_impute, sizeof(float[ROWS][COLUMNS]),
                                   .writes_as_it_goes = true, .X = X});
    return list;
}
