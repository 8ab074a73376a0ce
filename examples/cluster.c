/* Clusters six points with DBSCAN and with k-means, on the target named on the command line.
 *
 *     cc cluster.c $(pkg-config --cflags --libs accel) -o cluster
 *     ./cluster gpu:0 */
#include <accel.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    ROWS = 6,
    COLUMNS = 2,
    CLUSTERS = 3
};

static const float points[ROWS * COLUMNS] = {1, 2, 2, 2, 2, 3, 8, 7, 8, 8, 25, 80};

static accel_status run_dbscan(accel_context *context, const accel_matrix *X)
{
    accel_dbscan_options options;
    accel_dbscan_options_init(&options, sizeof options);
    options.eps = 3;
    options.min_samples = 2;

    int64_t labels[ROWS];
    accel_status status = accel_dbscan(context, X, &options, labels, NULL);
    if (status != ACCEL_OK)
        return status;

    printf("DBSCAN on %s: labels", accel_context_last_run(context)->device);
    for (int row = 0; row < ROWS; row++)
        printf(" %" PRId64, labels[row]);
    printf("\n");
    return ACCEL_OK;
}

static accel_status run_kmeans(accel_context *context, const accel_matrix *X)
{
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    options.clusters = CLUSTERS;
    options.n_init = 4;

    float centers[CLUSTERS][COLUMNS];
    accel_kmeans_summary summary;
    accel_status status = accel_kmeans_fit(context, X, &options, centers, NULL, &summary);
    if (status != ACCEL_OK)
        return status;

    printf("k-means on %s: inertia %.3f, centres", accel_context_last_run(context)->device,
           summary.inertia);
    for (int cluster = 0; cluster < CLUSTERS; cluster++)
        printf(" (%.2f, %.2f)", centers[cluster][0], centers[cluster][1]);
    printf("\n");
    return ACCEL_OK;
}

int main(int argc, char **argv)
{
    accel_context *context;
    accel_status status = accel_context_create(&context);
    if (status != ACCEL_OK) {
        fprintf(stderr, "%s\n", accel_status_string(status));
        return 1;
    }

    accel_matrix X = accel_matrix_f32(points, ROWS, COLUMNS);
    if (argc > 1)
        status = accel_context_set_target(context, argv[1]);
    if (status == ACCEL_OK)
        status = run_dbscan(context, &X);
    if (status == ACCEL_OK)
        status = run_kmeans(context, &X);
    if (status != ACCEL_OK)
        fprintf(stderr, "%s: %s\n", accel_status_string(status), accel_context_error(context));

    accel_context_destroy(context);
    return status == ACCEL_OK ? 0 : 1;
}
