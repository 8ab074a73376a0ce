/* Prediction on a device, from trees that stay there between calls. */
#include "../support/random_trees.h"
#include "../support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(resident_models, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 70,
    FEATURES = 6
};

static int hits;

static void count_hits(void *user, accel_log_level level, const char *line)
{
    (void)user, (void)level;
    hits += strstr(line, "already on the device") != NULL;
}

/* Predicts on the device, and returns whether the trees were already there. */
static bool was_resident(const accel_ensemble *e, const accel_matrix *X)
{
    require_device();
    ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_DEBUG, count_hits, NULL));
    hits = 0;
    double *values = scratch(X->rows * row_width(e), sizeof *values);
    ASSERT_OK(accel_ensemble_predict(context, e, X, NULL, values, NULL));
    const bool resident = hits > 0;
    check_predictions(e, X);
    return resident;
}

static accel_ensemble boosted_shape(int64_t classes)
{
    return (accel_ensemble){.tree_count = 6,
                            .features = FEATURES,
                            .outputs = 1,
                            .classes = classes,
                            .combination = ACCEL_BOOSTED,
                            .rate = 0.3};
}

static accel_forest *saved_and_loaded(const accel_ensemble *e)
{
    const char *path = temporary_file();
    accel_forest *forest = NULL;
    ASSERT_OK(accel_ensemble_save(context, e, path));
    ASSERT_OK(accel_forest_load(context, path, &forest));
    return forest;
}

Test(resident_models, a_forest_stays_until_it_is_destroyed)
{
    const accel_ensemble e = random_ensemble(boosted_shape(3), 20);
    const accel_matrix X = blobs(ACCEL_FLOAT32, ROWS, FEATURES, 5, 3);
    for (int i = 0; i < 2; i++) {
        accel_forest *forest = saved_and_loaded(&e);
        cr_assert(!was_resident(accel_forest_ensemble(forest), &X));
        cr_assert(was_resident(accel_forest_ensemble(forest), &X));
        accel_forest_destroy(forest);
    }
}

Test(resident_models, a_changed_view_of_a_forest_is_another_model)
{
    const accel_ensemble e = random_ensemble(boosted_shape(0), 20);
    const accel_matrix X = blobs(ACCEL_FLOAT32, ROWS, FEATURES, 5, 3);
    accel_forest *forest = saved_and_loaded(&e);
    accel_ensemble views[5];
    for (size_t i = 0; i < COUNT(views); i++)
        views[i] = *accel_forest_ensemble(forest);
    views[1].tree_count--;
    views[2].tree_count--, views[2].trees++;
    views[3].rate = 0.5;
    views[4].start = (const double[]){4};
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < COUNT(views); i++)
            cr_assert_eq(was_resident(&views[i], &X), round == 1);
    accel_forest_destroy(forest);
}

Test(resident_models, edited_categories_and_sets_take_effect)
{
    const accel_ensemble e = random_float64_ensemble(boosted_shape(0), 20, 50);
    const accel_matrix X = edge_case_rows(ACCEL_FLOAT64, ROWS, FEATURES);
    cr_assert(!was_resident(&e, &X));
    ((accel_category_set *)e.sets)[e.set_count - 1].words[0] ^= 1;
    cr_assert(!was_resident(&e, &X));
    for (int f = 0; f < FEATURES; f++)
        if (e.categories[f])
            ((accel_bins *)e.categories[f])->values[0] -= 1;
    cr_assert(!was_resident(&e, &X));
    cr_assert(was_resident(&e, &X));
}

Test(resident_models, the_least_recently_used_of_many_models_goes)
{
    const accel_ensemble kept = chain(2);
    accel_ensemble other = chain(3);
    other.combination = ACCEL_BOOSTED;
    const accel_matrix X = accel_matrix_f32((const float[]){1}, 1, 1);
    for (int i = 0; i < 70; i++) {
        other.rate = i;
        cr_assert(!was_resident(&other, &X));
        cr_assert_eq(was_resident(&kept, &X), i > 0);
    }
    other.rate = 0;
    cr_assert(!was_resident(&other, &X));
}

Test(resident_models, any_kind_of_tree_may_span_pages)
{
    const accel_ensemble mean = {.tree_count = 5, .features = FEATURES, .outputs = 2, .classes = 3};
    const accel_ensemble hashed = random_categorical(mean, 60, 0.5);
    const accel_ensemble binned = random_float64_ensemble(boosted_shape(3), 60, 50);
    static const char *const limits[] = {"3000", "20000", "150000"};
    for (size_t i = 0; i < COUNT(limits); i++) {
        setenv("ACCEL_DEVICE_MAX_MEMORY", limits[i], 1);
        renew_context();
        require_device();
        for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
            const accel_matrix coded = categorical_rows(&hashed, type, 9);
            const accel_matrix edges = edge_case_rows(type, 9, FEATURES);
            check_predictions(&hashed, &coded);
            check_predictions(&binned, &edges);
        }
    }
}

Test(resident_models, scores_may_replace_their_starts_in_any_batch)
{
    setenv("ACCEL_DEVICE_MAX_BUFFER", "600", 1);
    renew_context();
    const accel_ensemble e = random_ensemble(boosted_shape(3), 20);
    const accel_matrix X = blobs(ACCEL_FLOAT32, ROWS, FEATURES, 5, 3);
    double starts[3 * ROWS], expected[3 * ROWS];
    for (size_t i = 0; i < COUNT(starts); i++)
        starts[i] = uniform();
    ASSERT_OK(accel_ensemble_predict(context, &e, &X, starts, expected, NULL));
    require_device();
    ASSERT_OK(accel_ensemble_predict(context, &e, &X, starts, starts, NULL));
    cr_assert(same_bytes(starts, expected, sizeof starts));
}

Test(resident_models, negative_zero_has_the_cpus_sign)
{
    const accel_matrix X = blobs(ACCEL_FLOAT32, 1, FEATURES, 5, 3);
    for (int outputs = 1; outputs <= 3; outputs++) {
        const accel_ensemble e = random_ensemble(
            (accel_ensemble){.tree_count = 1, .features = FEATURES, .outputs = outputs}, 3);
        for (int64_t i = 0; i < e.trees[0].node_count * outputs; i++)
            ((double *)e.trees[0].values)[i] = -0.0;
        double values[2][3] = {0};
        for (int t = 0; t < TARGET_COUNT; t++) {
            use_target(t);
            ASSERT_OK(accel_ensemble_predict(context, &e, &X, NULL, values[t], NULL));
            cr_assert(same_bytes(values[0], values[t], sizeof values[0]));
        }
    }
}

Test(resident_models, a_model_refuses_the_same_values_on_each_target)
{
    accel_ensemble e = chain(2);
    const accel_bins levels = {.count = 2, .values = {1, 2}};
    e.combination = ACCEL_BOOSTED;
    e.unrounded = true;
    e.features = 2;
    e.categories = (const accel_bins *const[]){NULL, &levels};
    const struct {
        double row[2];
        bool refuses_nan;
        const char *words; /* null if it is accepted */
    } cases[] = {{{INFINITY, 2}, true, NULL},
                 {{NAN, 3}, false, NULL},
                 {{NAN, 2}, true, "is NaN in row 0"},
                 {{0, 3}, true, "an unknown category"},
                 {{0, -INFINITY}, false, "an infinite category"}};
    for (int t = 0; t < TARGET_COUNT; t++)
        for (size_t i = 0; i < COUNT(cases); i++) {
            use_target(t);
            const accel_model m = {sizeof m, &e, .link = ACCEL_LINK_IDENTITY,
                                   .refuses_nan = cases[i].refuses_nan,
                                   .refuses_infinite_categories = true};
            const accel_matrix X = accel_matrix_f64(cases[i].row, 1, 2);
            double value;
            ASSERT_STATUS(accel_model_predict(context, &m, &X, NULL, &value, NULL),
                          cases[i].words ? ACCEL_INVALID_ARGUMENT : ACCEL_OK);
            if (cases[i].words)
                assert_error_has(cases[i].words);
        }
}
