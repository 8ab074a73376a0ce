/* HDBSCAN, OPTICS, the silhouette and kernel density, against their definitions. */
#include "../support/oracles.h"
#include "../support/support.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS = 300,
    MIN_SAMPLES = 5
};

static accel_matrix X;
static double (*distances)[ROWS], cores[ROWS], reals[2][ROWS];
static int64_t groups[ROWS], labels[ROWS], integers[2][ROWS];
static accel_merge linkage[ROWS - 1];
static accel_hdbscan_options hdbscan;
static accel_optics_options optics;
static accel_silhouette_options silhouette;
static accel_density_options density;
static const accel_optics_graph graph = {integers[0], reals[0], reals[1], integers[1]};
static accel_index *weighted_index;

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Three unit cubes, far apart. */
static void make_data(void)
{
    set_up();
    float *values = scratch(ROWS * 3, sizeof *values);
    for (int i = 0; i < ROWS * 3; i++) {
        groups[i / 3] = i / 3 % 3;
        {
            const int64_t group = groups[i / 3];
            values[i] = (float)(uniform() + 9 * (double)group);
        }
    }
    X = accel_matrix_f32(values, ROWS, 3);
    distances = scratch(ROWS, sizeof *distances);
    for (int a = 0; a < ROWS; a++) {
        double sorted[ROWS];
        for (int b = 0; b < ROWS; b++)
            sorted[b] = distances[a][b] = sqrt(squared_distance(&X, a, &X, b));
        qsort(sorted, ROWS, sizeof *sorted, compare_doubles);
        cores[a] = sorted[MIN_SAMPLES - 1];
    }
    accel_hdbscan_options_init(&hdbscan, sizeof hdbscan);
    hdbscan.min_cluster_size = 60;
    hdbscan.min_samples = MIN_SAMPLES;
    hdbscan.linkage = linkage;
    accel_optics_options_init(&optics, sizeof optics);
    accel_silhouette_options_init(&silhouette, sizeof silhouette);
    accel_density_options_init(&density, sizeof density);
}

static void release_data(void)
{
    accel_index_destroy(weighted_index);
    tear_down();
}

TestSuite(density, .init = make_data, .fini = release_data);

static void assert_labels_are_the_groups(void)
{
    cr_assert(labels[0] + labels[1] + labels[2] == 3 && labels[0] * labels[1] * labels[2] == 0);
    for (int row = 0; row < ROWS; row++)
        cr_assert_eq(labels[row], labels[groups[row]], "row %d", row);
}

/* Prim's algorithm. It writes the weights in ascending order. */
static void spanning_tree_weights(double *weights)
{
    double nearest[ROWS];
    for (int row = 0; row < ROWS; row++)
        nearest[row] = INFINITY;
    for (int added = 0, step = 0; step < ROWS - 1; step++) {
        nearest[added] = -1;
        int next = -1;
        for (int row = 0; row < ROWS; row++) {
            nearest[row] =
                fmin(nearest[row], fmax(distances[added][row], fmax(cores[added], cores[row])));
            next = nearest[row] >= 0 && (next < 0 || nearest[row] < nearest[next]) ? row : next;
        }
        weights[step] = nearest[added = next];
    }
    qsort(weights, ROWS - 1, sizeof *weights, compare_doubles);
}

Test(density, hdbscan_has_the_true_spanning_tree_on_each_target)
{
    double weights[ROWS - 1];
    spanning_tree_weights(weights);
    hdbscan.core_distances = reals[0];
    for (int target = 0; target < TARGET_COUNT; target++) {
        const char *device = use_target(target);
        ASSERT_OK(accel_hdbscan(context, &X, &hdbscan, labels, reals[1]));
        assert_ran_on(device);
        cr_assert(same_bytes(reals[0], cores, sizeof cores));
        for (int i = 0; i < ROWS - 1; i++)
            cr_assert_eq(linkage[i].distance, weights[i]);
        assert_labels_are_the_groups();
    }
    ASSERT_OK(accel_hdbscan_select(context, linkage, ROWS, &hdbscan, integers[0], reals[0]));
    cr_assert(same_bytes(integers[0], labels, sizeof labels) &&
              same_bytes(reals[0], reals[1], sizeof cores));
    ASSERT_OK(accel_hdbscan_cut(context, linkage, ROWS, 2, 5, labels));
    assert_labels_are_the_groups();
}

Test(density, centres_are_the_weighted_mean_and_the_most_central_row)
{
    double centroids[3][3], medoids[3][3], sums[3][4] = {0},
                                           least[3] = {INFINITY, INFINITY, INFINITY};
    int best[3] = {0};
    for (int row = 0; row < ROWS; row++)
        reals[0][row] = uniform();
    ASSERT_OK(
        accel_hdbscan_centers(context, &X, &hdbscan, groups, reals[0], 3, *centroids, *medoids));
    for (int row = 0; row < ROWS; row++) {
        double cost = 0;
        for (int other = row % 3; other < ROWS; other += 3)
            cost += reals[0][other] * distances[row][other];
        best[row % 3] = cost < least[row % 3] ? row : best[row % 3];
        least[row % 3] = fmin(least[row % 3], cost);
        for (int c = 0; c < 4; c++)
            sums[row % 3][c] += reals[0][row] * (c < 3 ? value_at(&X, row, c) : 1);
    }
    for (int i = 0; i < 9; i++) {
        cr_assert_float_eq(centroids[i / 3][i % 3], sums[i / 3][i % 3] / sums[i / 3][3], 1e-12);
        cr_assert_eq(medoids[i / 3][i % 3], value_at(&X, best[i / 3], i % 3));
    }
}

Test(density, optics_visits_the_least_reachable_row_on_each_target)
{
    for (int target = 0; target < TARGET_COUNT; target++) {
        const char *device = use_target(target);
        ASSERT_OK(accel_optics(context, &X, &optics, &graph));
        assert_ran_on(device);
        double reachability[ROWS];
        for (int row = 0; row < ROWS; row++)
            reachability[row] = INFINITY;
        for (int step = 0, next = 0; step < ROWS; step++) {
            const int row = next;
            cr_assert(graph.ordering[step] == row && graph.reachability[row] == reachability[row]);
            reachability[row] = -1;
            next = -1;
            for (int other = 0; other < ROWS; other++) {
                const double offered = rint(fmax(distances[row][other], cores[row]) * 1e15) / 1e15;
                reachability[other] = fmin(reachability[other], offered);
                next = reachability[other] >= 0 &&
                               (next < 0 || reachability[other] < reachability[next])
                           ? other
                           : next;
            }
        }
    }
    ASSERT_OK(accel_optics_dbscan(context, &graph, ROWS, 2, labels));
    assert_labels_are_the_groups();

    int64_t hierarchy[2][2] = {{-1, -1}, {-1, -1}}, count = 1;
    optics.xi = 0.8;
    ASSERT_OK(accel_optics_xi(context, &graph, ROWS, &optics, labels, *hierarchy, &count));
    assert_labels_are_the_groups();
    cr_assert(count == 4 && hierarchy[0][0] == 0 && hierarchy[0][1] == ROWS / 3 - 1 &&
              hierarchy[1][0] == -1);
}

Test(density, the_silhouette_takes_any_numbers_as_labels)
{
    for (int row = 0; row < ROWS; row++)
        labels[row] = row < ROWS / 2 ? INT32_MIN : 7;
    ASSERT_OK(accel_silhouette(context, &X, labels, &silhouette, reals[0]));
    for (int row = 0; row < ROWS; row++) {
        double means[2] = {0};
        for (int other = 0; other < ROWS; other++)
            means[labels[other] == labels[row]] +=
                distances[row][other] / (ROWS / 2.0 - (labels[other] == labels[row]));
        cr_assert_float_eq(reals[0][row], (means[0] - means[1]) / fmax(means[0], means[1]), 1e-12);
    }
}

static void index_with_weights(const accel_matrix *rows, const double *weights)
{
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    options.weights = weights;
    accel_index_destroy(weighted_index);
    ASSERT_OK(accel_index_create(context, rows, &options, &weighted_index));
}

Test(density, every_kernel_integrates_to_one)
{
    enum {
        STEPS = 20000
    };
    const double spheres[] = {2, 2 * M_PI, 4 * M_PI, 2 * M_PI * M_PI}, origins[8] = {0},
                 weights[] = {0.5, 3};
    double *values = scratch(STEPS, 4 * sizeof(double)), *logs = scratch(STEPS, sizeof *logs);
    for (int i = 0; i < STEPS; i++)
        values[4 * i] = (i + 0.5) / 1000;
    density.bandwidth = 0.5;
    for (int columns = 1; columns <= 4; columns++) {
        const accel_matrix rows = accel_matrix_f64(origins, 2, columns),
                           radii = {values, ACCEL_FLOAT64, STEPS, columns, 4, 1};
        index_with_weights(&rows, weights);
        for (density.kernel = ACCEL_GAUSSIAN; density.kernel <= ACCEL_COSINE_KERNEL;
             density.kernel++) {
            ASSERT_OK(accel_index_density(context, weighted_index, &radii, &density, logs));
            double integral = 0;
            for (int i = 0; i < STEPS; i++)
                integral +=
                    exp(logs[i]) * spheres[columns - 1] * pow(values[4 * i], columns - 1) / 1000;
            cr_assert_float_eq(integral, 1, 1e-4, "kernel %d in %d columns", density.kernel,
                               columns);
        }
    }
}

Test(density, sums_and_counts_are_over_all_the_rows)
{
    index_with_weights(&X, cores);
    density.unnormalized = true;
    ASSERT_OK(accel_index_density(context, weighted_index, &X, &density, reals[0]));
    ASSERT_OK(accel_index_count(context, weighted_index, &X, &(double){0.7}, 1, labels));
    for (int row = 0; row < ROWS; row++) {
        double sum = 0;
        for (int other = 0; other < ROWS; other++) {
            sum += cores[other] * exp(-distances[row][other] * distances[row][other] / 2);
            labels[row] -= distances[row][other] <= 0.7;
        }
        cr_assert(fabs(reals[0][row] - log(sum)) < 1e-9 && labels[row] == 0);
    }
}

Test(density, lists_of_rows_only_have_no_distances)
{
    index_with_weights(&X, NULL);
    accel_lists *lists;
    int64_t starts[ROWS + 1], *rows = scratch(ROWS * ROWS / 3, sizeof *rows);
    ASSERT_OK(
        accel_index_within(context, weighted_index, &X, &(double){2}, 1, ACCEL_ROWS_ONLY, &lists));
    cr_assert_eq(accel_lists_copy(lists, starts, rows, *distances), ACCEL_INVALID_ARGUMENT);
    ASSERT_OK(accel_lists_copy(lists, starts, rows, NULL));
    accel_lists_destroy(lists);
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < ROWS / 3; i++)
            cr_assert_eq(rows[starts[row] + i], groups[row] + 3 * i);
}

Test(density, hdbscan_refuses_bad_input)
{
#define FIT accel_hdbscan(context, &X, &hdbscan, labels, NULL)
#define SELECT accel_hdbscan_select(context, linkage, ROWS, &hdbscan, labels, NULL)
#define CENTRES accel_hdbscan_centers(context, &X, &hdbscan, groups, cores, 3, NULL, reals[0])
    ASSERT_REFUSES(hdbscan.min_cluster_size, 1, FIT, "min_cluster_size");
    ASSERT_REFUSES(hdbscan.min_samples, ROWS + 1, FIT, "min_samples");
    ASSERT_REFUSES(hdbscan.max_cluster_size, -1, FIT, "max_cluster_size");
    ASSERT_REFUSES(hdbscan.alpha, NAN, FIT, "alpha");
    ASSERT_REFUSES(hdbscan.cluster_selection_epsilon, -1, FIT, "epsilon");
    ASSERT_REFUSES(hdbscan.metric, ACCEL_PRECOMPUTED, FIT, "square");
    ASSERT_REFUSES(X.rows, 1, FIT, "2 rows");
    ASSERT_INVALID(accel_hdbscan(context, &X, &hdbscan, NULL, reals[0]));
    ASSERT_OK(FIT);
    ASSERT_REFUSES(linkage[9].left, ROWS + 9, SELECT, "does not exist");
    ASSERT_REFUSES(linkage[9].left, linkage[8].left, SELECT, "second time");
    ASSERT_REFUSES(linkage[9].size, ROWS, SELECT, "size");
    ASSERT_REFUSES(linkage[9].right, -1, accel_hdbscan_cut(context, linkage, ROWS, 9, 1, labels),
                   "does not exist");
    ASSERT_INVALID(accel_hdbscan_cut(context, linkage, 1, 9, 1, labels));
    ASSERT_INVALID(accel_hdbscan_cut(context, NULL, ROWS, 9, 1, labels));
    ASSERT_REFUSES(groups[4], 3, CENTRES, "row 4");
    ASSERT_REFUSES(cores[4], NAN, CENTRES, "row 4");
    ASSERT_REFUSES(X.rows, 2, CENTRES, "clusters");

    const accel_csr two_pairs = {(double[]){1, 1, 1, 1},     ACCEL_FLOAT64,          4, 4, 4,
                                 (int64_t[]){0, 1, 2, 3, 4}, (int32_t[]){1, 0, 3, 2}};
    hdbscan.metric = ACCEL_PRECOMPUTED;
    ASSERT_REFUSES(hdbscan.min_samples, 1,
                   accel_hdbscan_csr(context, &two_pairs, &hdbscan, labels, NULL), "2 components");
}

Test(density, the_others_refuse_bad_input)
{
#define ORDER accel_optics(context, &X, &optics, &graph)
#define XI accel_optics_xi(context, &graph, ROWS, &optics, labels, NULL, NULL)
#define SILHOUETTE accel_silhouette(context, &X, groups, &silhouette, reals[0])
#define DENSITY accel_index_density(context, weighted_index, &X, &density, reals[0])
    ASSERT_REFUSES(optics.min_samples, 1, ORDER, "min_samples");
    ASSERT_REFUSES(optics.max_eps, NAN, ORDER, "max_eps");
    ASSERT_INVALID(accel_optics(context, &X, &optics, &(accel_optics_graph){.ordering = labels}));
    ASSERT_OK(ORDER);
    ASSERT_REFUSES(optics.xi, 1, XI, "xi");
    ASSERT_REFUSES(integers[0][7], 0, XI, "each row once");
    ASSERT_REFUSES(integers[0][7], ROWS, accel_optics_dbscan(context, &graph, ROWS, 1, labels),
                   "each row once");

    ASSERT_REFUSES(groups[4], INT64_MAX, SILHOUETTE, "labels[4]");
    ASSERT_REFUSES(X.rows, 3, SILHOUETTE, "3 different labels");
    ASSERT_INVALID(accel_silhouette(context, &X, NULL, &silhouette, reals[0]));

    ASSERT_INVALID(DENSITY);
    index_with_weights(&X, NULL);
    ASSERT_REFUSES(density.bandwidth, 0, DENSITY, "bandwidth");
    ASSERT_REFUSES(density.rtol, -1, DENSITY, "rtol");
    ASSERT_REFUSES(X.columns, 2, DENSITY, "columns");
    ASSERT_INVALID(accel_index_count(context, weighted_index, &X, cores, 2, labels));
    cores[4] = -1;
    index_with_weights(&X, cores);
    ASSERT_INVALID(DENSITY);
    assert_error_has("weights");
}
