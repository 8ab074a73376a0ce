/* Mini-batch and bisecting k-means, and k-means++ alone. */
#include "../support/oracles.h"
#include "../support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 900,
    COLUMNS = 2,
    GROUPS = 3
};

static accel_matrix X, found;
static double values[ROWS][COLUMNS], centers[GROUPS][COLUMNS], weights[ROWS], inertia;
static int32_t labels[ROWS];
static accel_kmeans_options kmeans;
static accel_minibatch_options minibatch;

/* Three unit squares, far apart. */
static void make_data(void)
{
    set_up();
    for (int row = 0; row < ROWS; row++) {
        weights[row] = row % 5;
        for (int c = 0; c < COLUMNS; c++)
            values[row][c] = uniform() + 50 * (row % GROUPS) * (row % GROUPS);
    }
    X = accel_matrix_f64(*values, ROWS, COLUMNS);
    found = accel_matrix_f64(*centers, GROUPS, COLUMNS);
    accel_kmeans_options_init(&kmeans, sizeof kmeans);
    accel_minibatch_options_init(&minibatch, sizeof minibatch);
    kmeans.clusters = minibatch.clusters = GROUPS;
    kmeans.weights = minibatch.weights = weights;
    minibatch.batch_rows = 100;
}

TestSuite(kmeans_variants, .init = make_data, .fini = tear_down);

static void assert_groups_are_found(void)
{
    double expected = 0;
    cr_assert(labels[0] != labels[1] && labels[1] != labels[2] && labels[0] != labels[2]);
    for (int row = 0; row < ROWS; row++) {
        cr_assert_eq(labels[row], labels[row % GROUPS]);
        expected += weights[row] * squared_distance(&X, row, &found, labels[row]);
    }
    cr_assert_float_eq(inertia, expected, 1e-9);
    /* The weights average 2, and a unit square's variance is 1/6. */
    cr_assert_float_eq(inertia, 2.0 * ROWS / 6, 30);
}

Test(kmeans_variants, the_fits_find_the_groups)
{
    for (int target = 0; target < TARGET_COUNT; target++) {
        const char *device = use_target(target);
        ASSERT_OK(accel_minibatch_kmeans_fit(context, &X, &minibatch, centers, labels, &inertia));
        assert_ran_on(device);
        assert_groups_are_found();
        ASSERT_OK(
            accel_bisecting_kmeans_fit(context, &X, &kmeans, target, centers, labels, &inertia));
        assert_groups_are_found();
    }
}

Test(kmeans_variants, each_batch_frees_the_device_memory_of_the_last)
{
    setenv("ACCEL_DEVICE_MAX_MEMORY", "20000", 1);
    renew_context();
    const char *device = require_device();
    minibatch.max_iter = 5;
    minibatch.max_no_improvement = 100;
    ASSERT_OK(accel_minibatch_kmeans_fit(context, &X, &minibatch, centers, labels, &inertia));
    assert_ran_on(device);
    assert_groups_are_found();
}

Test(kmeans_variants, sparse_rows_give_the_centres_of_dense_ones)
{
    accel_csr csr;
    const accel_matrix dense = sparsify(&X, &csr);
    double other[GROUPS][COLUMNS];
    ASSERT_OK(accel_minibatch_kmeans_fit(context, &dense, &minibatch, centers, NULL, NULL));
    ASSERT_OK(accel_minibatch_kmeans_fit_csr(context, &csr, &minibatch, other, NULL, NULL));
    cr_assert(same_bytes(centers, other, sizeof other));
    ASSERT_OK(accel_bisecting_kmeans_fit(context, &dense, &kmeans, 0, centers, NULL, NULL));
    ASSERT_OK(accel_bisecting_kmeans_fit_csr(context, &csr, &kmeans, 0, other, NULL, NULL));
    cr_assert(same_bytes(centers, other, sizeof other));
}

Test(kmeans_variants, a_step_averages_each_centre_with_its_rows)
{
    const accel_matrix batch = accel_matrix_f32((const float[]){1, 4, 9}, 3, 1);
    float moved[] = {0, 10, 100};
    double counts[] = {1, 0, 5};
    ASSERT_OK(accel_minibatch_kmeans_step(context, &batch, (const double[]){2, 1, 4}, 3, moved,
                                          counts, &inertia));
    cr_assert(moved[0] == 1.5F && moved[1] == 9 && moved[2] == 100);
    cr_assert(counts[0] == 4 && counts[1] == 4 && counts[2] == 5 && inertia == 22);
}

Test(kmeans_variants, plusplus_gives_the_rows_that_a_fit_starts_from)
{
    int64_t rows[GROUPS];
    kmeans.max_iter = 0;
    kmeans.local_trials = 7;
    ASSERT_OK(accel_kmeans_plusplus(context, &X, &kmeans, rows));
    ASSERT_OK(accel_kmeans_fit(context, &X, &kmeans, centers, NULL, NULL));
    for (int i = 0; i < GROUPS; i++)
        cr_assert(weights[rows[i]] > 0 && same_bytes(centers[i], values[rows[i]], sizeof *centers));
}

/* The first three weights sum to a tie, which rounds down to even unless the fourth breaks it. */
Test(kmeans_variants, a_draw_scales_the_correctly_rounded_total)
{
    const double draw = 0.5;
    X.rows = 4;
    kmeans.clusters = kmeans.draw_count = 1;
    kmeans.draws = &draw;
    for (int target = 0; target < TARGET_COUNT; target++) {
        use_target(target);
        for (int i = 0; i < 128; i++) {
            const double scale = ldexp(1, i / 4);
            weights[0] = weights[2] = scale / 2;
            weights[1] = scale * 0x1p-53;
            weights[3] = scale * (double[]){0, 0x1p-62, 0x1p-64, 0x1p-200}[i % 4];
            int64_t row;
            ASSERT_OK(accel_kmeans_plusplus(context, &X, &kmeans, &row));
            cr_assert_eq(row, i % 4 ? 2 : 1);
        }
    }
}

Test(kmeans_variants, equal_rows_can_be_bisected)
{
    memset(values, 0, sizeof values);
    ASSERT_OK(accel_bisecting_kmeans_fit(context, &X, &kmeans, 0, centers, labels, &inertia));
    cr_assert_eq(inertia, 0);
}

Test(kmeans_variants, bad_input_is_refused)
{
    double counts[GROUPS] = {0};
    int64_t rows[GROUPS];
#define MINIBATCH accel_minibatch_kmeans_fit(context, &X, &minibatch, centers, NULL, NULL)
#define STEP accel_minibatch_kmeans_step(context, &X, weights, GROUPS, centers, counts, NULL)
#define BISECT accel_bisecting_kmeans_fit(context, &X, &kmeans, 0, centers, NULL, NULL)
    ASSERT_REFUSES(minibatch.batch_rows, 0, MINIBATCH, "batch_rows");
    ASSERT_REFUSES(minibatch.clusters, INT64_MAX, MINIBATCH, "clusters");
    ASSERT_REFUSES(minibatch.reassignment_ratio, NAN, MINIBATCH, "reassignment_ratio");
    ASSERT_REFUSES(weights[3], -1, MINIBATCH, "negative");
    ASSERT_REFUSES(weights[3], -1, STEP, "negative");
    ASSERT_REFUSES(counts[1], NAN, STEP, "counts");
    ASSERT_REFUSES(centers[1][1], NAN, STEP, "NaN");
    ASSERT_REFUSES(kmeans.init, ACCEL_KMEANS_ROWS, BISECT, "init");
    ASSERT_REFUSES(X.rows, GROUPS, BISECT, "positive weights");
    ASSERT_REFUSES(kmeans.local_trials, -1, accel_kmeans_plusplus(context, &X, &kmeans, rows),
                   "local_trials");
    ASSERT_INVALID(accel_kmeans_plusplus(context, &X, &kmeans, NULL));
    cr_assert(counts[0] == 0 && centers[0][0] == 0);
}
