/* The neighbour index against the float64 definition, and its argument checks. */
#include "../support/oracles.h"
#include "../support/support.h"

#include <math.h>
#include <string.h>

TestSuite(neighbors, .init = set_up, .fini = tear_down, .timeout = 120);

static accel_index *index_of(const accel_matrix *X, bool borrow)
{
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    options.borrow = borrow;
    accel_index *index = NULL;
    ASSERT_OK(accel_index_create(context, X, &options, &index));
    assert_ran_on("cpu");
    return index;
}

/* The next row after `previous` in order of distance and then row; -1 starts, and ends. */
static int64_t next_nearest(const accel_matrix *X, const double *squared, int64_t previous)
{
    int64_t next = -1;
    for (int64_t row = 0; row < X->rows; row++) {
        const bool later = previous < 0 || squared[row] > squared[previous] ||
                           (squared[row] == squared[previous] && row > previous);
        if (later && !isnan(squared[row]) && (next < 0 || squared[row] < squared[next]))
            next = row;
    }
    return next;
}

static void check_searches(const accel_index *index, const accel_matrix *X,
                           const accel_matrix *queries, int64_t k, const char *target)
{
    const int64_t count = queries ? queries->rows : X->rows;
    int64_t *indices = scratch(count * k, sizeof *indices);
    double *distances = scratch(count * k, sizeof *distances);
    ASSERT_OK(accel_index_nearest(context, index, queries, k, indices, distances));
    assert_ran_on(target);

    const double radius = distances[k - 1];
    accel_lists *lists = NULL;
    ASSERT_OK(accel_index_within(context, index, queries, &radius, 1, ACCEL_BY_ROW, &lists));
    int64_t *starts = scratch(count + 1, sizeof *starts);
    int64_t *members = scratch(accel_lists_entries(lists), sizeof *members), wrong = 0, at = 0;
    ASSERT_OK(accel_lists_copy(lists, starts, members, NULL));
    accel_lists_destroy(lists);

    double *squared = scratch(X->rows, sizeof *squared);
    for (int64_t q = 0; q < count; q++) {
        for (int64_t row = 0; row < X->rows; row++) {
            const bool self = !queries && row == q;
            squared[row] = self ? NAN : squared_distance(queries ? queries : X, q, X, row);
            if (squared[row] <= radius * radius) {
                wrong += at >= starts[count] || members[at] != row;
                at++;
            }
        }
        wrong += starts[q + 1] != at;
        for (int64_t i = 0, row = -1; i < k; i++) {
            row = next_nearest(X, squared, row);
            wrong += indices[q * k + i] != row || distances[q * k + i] != sqrt(squared[row]);
        }
    }
    cr_assert_eq(wrong, 0, "%s, %d columns, k = %d", target, (int)X->columns, (int)k);
}

Test(neighbors, searches_match_the_definition)
{
    static const int64_t shapes[][2] = {{70, 1}, {333, 3}, {500, 33}, {2100, 60}};
    for (size_t s = 0; s < COUNT(shapes); s++) {
        const accel_matrix X =
            blobs(s % 2 ? ACCEL_FLOAT32 : ACCEL_FLOAT64, shapes[s][0], shapes[s][1], 5, 1);
        const accel_matrix queries = blobs(ACCEL_FLOAT64, 41, X.columns, 5, 1);
        accel_index *index = index_of(&X, s % 2);
        for (int t = 0; t < TARGET_COUNT; t++) {
            const char *target = use_target(t);
            check_searches(index, &X, &queries, 1, target);
            check_searches(index, &X, &queries, 69, target);
            check_searches(index, &X, NULL, 3, target);
        }
        accel_index_destroy(index);
    }
}

Test(neighbors, any_layout_may_be_borrowed)
{
    const accel_matrix X = blobs(ACCEL_FLOAT32, 100, 7, 3, 1);
    for (layout how = 0; how < LAYOUT_COUNT; how++) {
        const accel_matrix view = with_layout(&X, how);
        accel_index *index = index_of(&view, true);
        check_searches(index, &X, &view, 4, "cpu");
        accel_index_destroy(index);
    }
}

Test(neighbors, an_index_keeps_its_own_copy_unless_it_borrows)
{
    double rows[] = {0, 10, 20};
    const double point = 19;
    const accel_matrix X = accel_matrix_f64(rows, 3, 1), query = accel_matrix_f64(&point, 1, 1);
    accel_index *owner = index_of(&X, false), *borrower = index_of(&X, true);
    rows[0] = rows[1] = rows[2] = NAN;
    int64_t nearest;
    ASSERT_OK(accel_index_nearest(context, owner, &query, 1, &nearest, NULL));
    cr_assert_eq(nearest, 2);
    ASSERT_INVALID(accel_index_nearest(context, borrower, &query, 1, &nearest, NULL));
    accel_index_destroy(owner);
    accel_index_destroy(borrower);
}

Test(neighbors, votes)
{
    const double rows[] = {0, 1, 3, 100}, points[] = {2.5, 1}, values[] = {8, 16, 32, 0};
    const int64_t labels[] = {1, 1, 0, 2};
    const accel_matrix X = accel_matrix_f64(rows, 4, 1), queries = accel_matrix_f64(points, 2, 1);
    const accel_matrix y = accel_matrix_f64(values, 4, 1);
    accel_index *index = index_of(&X, false);
    for (int t = 0; t < TARGET_COUNT; t++) {
        use_target(t);
        int64_t predicted[2];
        double shares[6], means[2];
        ASSERT_OK(accel_index_classify(context, index, &queries, 2, ACCEL_UNIFORM, labels, 3,
                                       predicted, shares));
        cr_assert(predicted[0] == 0 && predicted[1] == 1);
        cr_assert(same_bytes(shares, (double[]){0.5, 0.5, 0, 0, 1, 0}, sizeof shares));
        ASSERT_OK(
            accel_index_regress(context, index, &queries, 2, ACCEL_INVERSE_DISTANCE, &y, means));
        cr_assert_float_eq(means[0], 28, 1e-13);
        cr_assert_eq(means[1], 16);
    }
    accel_index_destroy(index);
}

Test(neighbors, bad_arguments)
{
    const double rows[] = {0, 1, 2, 3, 4, 5}, spoilt[] = {0, NAN, 0}, radii[] = {1, -1, 1};
    const int64_t labels[] = {0, 1, 2};
    const accel_matrix X = accel_matrix_f64(rows, 3, 2), narrow = accel_matrix_f64(rows, 2, 1);
    const accel_matrix with_nan = accel_matrix_f64(spoilt, 1, 2);
    const accel_matrix nan_targets = accel_matrix_f64(spoilt, 3, 1);
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    accel_index *index = NULL;
    ASSERT_INVALID(accel_index_create(context, NULL, &options, &index));
    ASSERT_INVALID(accel_index_create(context, &with_nan, &options, &index));
    ASSERT_INVALID(accel_index_create(context, &X, NULL, &index));
    ASSERT_INVALID(accel_index_create(context, &X, &options, NULL));
    options.metric = ACCEL_HAVERSINE;
    ASSERT_INVALID(accel_index_create(context, &narrow, &options, &index));
    options.metric = ACCEL_MINKOWSKI;
    options.p = 0.5;
    ASSERT_INVALID(accel_index_create(context, &X, &options, &index));
    cr_assert_null(index);

    index = index_of(&X, false);
    int64_t integers[9];
    double reals[9];
    accel_lists *lists = NULL;
    ASSERT_INVALID(accel_index_nearest(context, NULL, &X, 1, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, NULL, NULL, 1, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, index, &narrow, 1, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, index, &with_nan, 1, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, index, &X, 0, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, index, &X, 4, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, index, NULL, 3, integers, reals));
    ASSERT_INVALID(accel_index_nearest(context, index, &X, 1, NULL, NULL));
    ASSERT_INVALID(accel_index_within(context, index, &X, NULL, 1, ACCEL_BY_ROW, &lists));
    ASSERT_INVALID(accel_index_within(context, index, &X, radii, 2, ACCEL_BY_ROW, &lists));
    ASSERT_INVALID(accel_index_within(context, index, &X, radii, 3, ACCEL_BY_ROW, &lists));
    ASSERT_INVALID(accel_index_within(context, index, &X, spoilt + 1, 1, ACCEL_BY_ROW, &lists));
    ASSERT_INVALID(accel_index_within(context, index, &X, radii, 1, ACCEL_BY_ROW, NULL));
    ASSERT_INVALID(
        accel_index_classify(context, index, &X, 1, ACCEL_UNIFORM, NULL, 3, integers, NULL));
    ASSERT_INVALID(
        accel_index_classify(context, index, &X, 1, ACCEL_UNIFORM, labels, 2, integers, NULL));
    ASSERT_INVALID(accel_index_regress(context, index, &X, 1, ACCEL_UNIFORM, &narrow, reals));
    ASSERT_INVALID(accel_index_regress(context, index, &X, 1, ACCEL_UNIFORM, &nan_targets, reals));
    ASSERT_INVALID(accel_index_regress(context, index, &X, 1, ACCEL_UNIFORM, &X, NULL));
    cr_assert_null(lists);
    cr_assert_eq(accel_lists_copy(NULL, integers, NULL, NULL), ACCEL_INVALID_ARGUMENT);
    accel_index_destroy(index);
    accel_index_destroy(NULL);
    accel_lists_destroy(NULL);
}

static accel_index_options lazy_options(void)
{
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    options.borrow = options.lazy = true;
    return options;
}

Test(neighbors, a_lazy_index_follows_its_rows_or_says_that_it_cannot)
{
    const accel_matrix X = blobs(ACCEL_FLOAT64, 700, 3, 4, 1),
                       few = blobs(ACCEL_FLOAT64, 5, 3, 4, 1);
    const accel_index_options options = lazy_options();
    double *values = (double *)X.data;
    accel_index *index = NULL, *eager = index_of(&X, true);
    bool current = false;
    ASSERT_OK(accel_index_create(context, &X, &options, &index));
    memcpy(values, few.data, 3 * sizeof *values);
    ASSERT_OK(accel_index_is_current(context, index, &current));
    cr_assert(current);
    check_searches(index, &X, &few, 3, "cpu");
    check_searches(index, &X, NULL, 3, "cpu");
    for (int64_t at = 0; at < 3 * X.rows; at++) {
        for (int turn = 0; turn < 2; turn++) {
            values[at] = -values[at];
            ASSERT_OK(accel_index_is_current(context, index, &current));
            cr_assert_eq(current, turn == 1);
        }
    }
    ASSERT_INVALID(accel_index_is_current(context, eager, &current));
    ASSERT_INVALID(accel_index_is_current(context, NULL, &current));
    ASSERT_INVALID(accel_index_is_current(context, index, NULL));
    accel_index_destroy(index);
    accel_index_destroy(eager);
}

static accel_binary_tree allocate_tree(const accel_matrix *X, int64_t nodes, bool balls)
{
    return (accel_binary_tree){sizeof(accel_binary_tree),
                               balls,
                               nodes,
                               scratch(X->rows, sizeof(int64_t)),
                               scratch(nodes, sizeof(accel_binary_tree_node)),
                               scratch((balls ? 1 : 2) * nodes * X->columns, sizeof(double))};
}

Test(neighbors, an_exported_tree_serves_another_index)
{
    const accel_matrix X = blobs(ACCEL_FLOAT32, 520, 3, 4, 1),
                       few = blobs(ACCEL_FLOAT64, 9, 3, 4, 1);
    accel_index *index = NULL;
    for (int64_t nodes = 1; nodes < 2 * X.rows; nodes = 2 * nodes + 1)
        for (int balls = 0; balls < 2; balls++) {
            const accel_binary_tree tree = allocate_tree(&X, nodes, balls);
            accel_index_options options = lazy_options();
            options.tree = &tree;
            for (int lazy = 0; lazy < 2; lazy++) {
                options.lazy = lazy;
                ASSERT_OK(accel_index_create(context, &X, &options, &index));
                check_searches(index, &X, &few, 4, "cpu");
                check_searches(index, &X, &X, 4, "cpu");
                accel_index_destroy(index);
            }
        }
}

Test(neighbors, bad_trees_are_refused)
{
    const accel_matrix X = blobs(ACCEL_FLOAT64, 100, 2, 4, 1);
    accel_index *other = NULL;
    accel_index_options options = lazy_options();
    options.lazy = false;
    accel_binary_tree tree;
    options.tree = &tree;
    static const int64_t counts[] = {2, 6, 255};
    for (size_t i = 0; i < COUNT(counts); i++) {
        tree = allocate_tree(&X, counts[i], false);
        ASSERT_INVALID(accel_index_create(context, &X, &options, &other));
    }
    tree = allocate_tree(&X, 3, false);
    ASSERT_OK(accel_index_create(context, &X, &options, &other));
    accel_index_destroy(other);

    options.lazy = true;
    for (options.metric = ACCEL_COSINE; options.metric <= ACCEL_HAVERSINE; options.metric++)
        ASSERT_INVALID(accel_index_create(context, &X, &options, &other));
    options.metric = ACCEL_EUCLIDEAN;
    ASSERT_OK(accel_index_create(context, &X, &options, &other));
    tree.order[7] = -1;
    int64_t nearest[100];
    ASSERT_INVALID(accel_index_nearest(context, other, &X, 1, nearest, NULL));
    accel_index_destroy(other);
}
