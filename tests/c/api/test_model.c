/* Links, labels and names. Python's test_tree_export.py compares exports with scikit-learn. */
#include "../support/boosting.h"
#include "../support/random_trees.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(model, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 300
};

static accel_model model_of(const accel_forest *forest)
{
    accel_model m;
    cr_assert_eq(accel_forest_model(forest, &m, sizeof m), ACCEL_OK);
    return m;
}

static accel_forest *saved_and_loaded(const accel_model *m)
{
    const char *path = temporary_file();
    accel_forest *loaded = NULL;
    ASSERT_OK(accel_model_save(context, m, path));
    ASSERT_OK(accel_forest_load(context, path, &loaded));
    return loaded;
}

static double by_definition(accel_loss loss, int classes, const double *scores, int k)
{
    if (loss != ACCEL_LOSS_LOG)
        return loss == ACCEL_LOSS_POISSON || loss == ACCEL_LOSS_GAMMA ? exp(*scores) : *scores;
    double sum = classes == 2;
    for (int i = 0; i < (classes == 2 ? 1 : classes); i++)
        sum += exp(scores[i]);
    return (classes > 2 ? exp(scores[k]) : k ? exp(*scores) : 1) / sum;
}

static void check_fitted_link(accel_loss loss, int classes)
{
    boosting_case *c = boosting_problem(ROWS, loss, classes);
    c->options.rounds = 3;
    accel_forest *forest = NULL;
    ASSERT_OK(accel_boosting_fit(context, &c->examples, &c->options, &forest));
    const accel_model fitted = model_of(forest);
    accel_forest *loaded = saved_and_loaded(&fitted);
    const accel_model m = model_of(loaded);
    const int64_t width = row_width(m.ensemble), count = classes ? classes : 1;
    double *starts = scratch(ROWS * width, 8), *scores = scratch(ROWS * width, 8);
    double *values = scratch(ROWS * count, 8);
    for (int64_t i = 0; i < ROWS * width; i++)
        starts[i] = uniform();
    for (int target = 0; target < TARGET_COUNT; target++) {
        const char *name = use_target(target);
        ASSERT_OK(accel_ensemble_predict(context, fitted.ensemble, &c->X, starts, scores, NULL));
        ASSERT_OK(accel_model_predict(context, &m, &c->X, starts, values, NULL));
        assert_ran_on(name);
        bool close = true;
        for (int64_t i = 0; i < ROWS * count; i++)
            close &= fabs(values[i] - by_definition(loss, classes, scores + i / count * width,
                                                    (int)(i % count))) < 1e-12;
        cr_assert(close, "loss %d, %d classes", (int)loss, classes);
    }
    use_target(0);
    accel_forest_destroy(forest);
    accel_forest_destroy(loaded);
}

Test(model, a_fit_gives_its_link)
{
    for (accel_loss loss = ACCEL_LOSS_SQUARED; loss < ACCEL_LOSS_LOG; loss++)
        check_fitted_link(loss, 0);
    check_fitted_link(ACCEL_LOSS_LOG, 2);
    check_fitted_link(ACCEL_LOSS_LOG, 3);
}

/* The labels are in no order, and the categories that they stand for are not codes. */
Test(model, a_fitted_forest_can_be_given_labels_and_names)
{
    const double cells[] = {0, 0, 1, 0, 2, 0, 3, 0}, targets[] = {0, 1, 1, 0};
    const accel_matrix X = accel_matrix_f64(cells, 4, 2), y = accel_matrix_f64(targets, 4, 1);
    accel_forest_options options;
    accel_forest_options_init(&options, sizeof options);
    options.trees = 2;
    options.bootstrap_rows = 0;
    options.category_counts = (const int64_t[]){4, -1};
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
    accel_model own = model_of(forest);
    cr_assert(own.link == ACCEL_LINK_IDENTITY && !own.class_labels && !own.refuses_nan);
    accel_ensemble trees = *own.ensemble;
    trees.category_lists =
        (const accel_category_list[]){{4, (const double[]){-1, 5, 6, 90}}, {-1, NULL}};
    const char *const fruits[] = {"pear", NULL, "", "fig"};
    own.ensemble = &trees;
    own.refuses_nan = true;
    own.class_labels =
        &(accel_labels){ACCEL_LABEL_INTEGER, 2, .integers = (const int64_t[]){7, -9}};
    own.feature_names = (const char *const[]){"fruit", "weight"};
    own.category_labels = (const accel_labels[]){{ACCEL_LABEL_STRING, 4, .strings = fruits},
                                                 {ACCEL_LABEL_NONE, .count = 0}};
    accel_forest *loaded = saved_and_loaded(&own);
    accel_forest_destroy(forest);

    const accel_model m = model_of(loaded);
    cr_assert(strcmp(m.feature_names[1], "weight") == 0);
    double row[2] = {0, 0}, shares[2];
    const accel_matrix one = accel_matrix_f64(row, 1, 2);
    int64_t class;
    for (int i = 0; i < 4; i++) {
        ASSERT_OK(accel_model_encode(context, &m, 0, fruits[i], row));
        ASSERT_OK(accel_model_predict(context, &m, &one, NULL, shares, &class));
        cr_assert(m.class_labels->integers[class] == (targets[i] ? -9 : 7) && shares[class] == 1);
    }
    ASSERT_OK(accel_model_encode(context, &m, 0, "lime", row));
    ASSERT_INVALID(accel_model_predict(context, &m, &one, NULL, shares, &class));
    assert_error_has("feature 0 (fruit) is NaN or an unknown category in row 0");
    row[0] = 2;
    ASSERT_INVALID(accel_model_predict(context, &m, &one, NULL, shares, &class));
    assert_error_has("is an unknown category");
    ASSERT_OK(accel_ensemble_predict(context, m.ensemble, &one, NULL, shares, &class));
    accel_forest_destroy(loaded);
}

Test(model, text_is_read_as_a_number_unless_the_categories_are_strings)
{
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_load(context, FIXTURES "/named-3.accel", &forest));
    const accel_model m = model_of(forest);
    const struct {
        int64_t feature;
        const char *text;
        double value;
    } cases[] = {{0, "-1.5e2", -150}, {0, "True", 1},   {0, "false", 0}, {0, "-inf", -INFINITY},
                 {0, "", NAN},        {0, NULL, NAN},   {0, "nan", NAN}, {1, "pear", 1},
                 {1, "1", NAN},       {1, "Pear", NAN}, {1, NULL, 2},    {2, "25e-1", 0},
                 {2, NULL, 1},        {2, "nan", NAN},  {2, "0", NAN}};
    double value;
    for (size_t i = 0; i < COUNT(cases); i++) {
        ASSERT_OK(accel_model_encode(context, &m, cases[i].feature, cases[i].text, &value));
        cr_assert(isnan(cases[i].value) ? isnan(value) : value == cases[i].value, "case %zu", i);
    }
    value = 5;
    ASSERT_INVALID(accel_model_encode(context, &m, 0, "1 kg", &value));
    assert_error_has("feature 0 (age) needs a number, not \"1 kg\"");
    ASSERT_INVALID(accel_model_encode(context, &m, 2, "large", &value));
    ASSERT_INVALID(accel_model_encode(context, &m, 3, "1", &value));
    ASSERT_INVALID(accel_model_encode(context, &m, -1, "1", &value));
    ASSERT_INVALID(accel_model_encode(context, &m, 0, "1", NULL));
    ASSERT_INVALID(accel_model_encode(context, NULL, 0, "1", &value));
    cr_assert_eq(value, 5);
    accel_forest_destroy(forest);
}

Test(model, an_older_file_gives_classes_and_needs_its_link_for_probabilities)
{
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_load(context, FIXTURES "/unrounded-2.accel", &forest));
    accel_model m = model_of(forest);
    const accel_matrix X = accel_matrix_f64((const double[]){INFINITY, 0.5}, 1, 2);
    double shares[2];
    int64_t class;
    ASSERT_OK(accel_model_predict(context, &m, &X, NULL, NULL, &class));
    cr_assert_eq(class, 1);
    ASSERT_INVALID(accel_model_predict(context, &m, &X, NULL, shares, &class));
    assert_error_has("link is unknown");
    m.link = ACCEL_LINK_HALF_LOGIT;
    ASSERT_OK(accel_model_predict(context, &m, &X, NULL, shares, &class));
    cr_assert(fabs(shares[1] - 1 / (1 + exp(-4))) < 1e-15 && shares[0] == 1 - shares[1]);
    accel_forest_destroy(forest);
}

Test(model, malformed_views_are_refused)
{
    const accel_ensemble e = random_ensemble(
        (accel_ensemble){.tree_count = 1, .features = 1, .outputs = 1, .classes = 2}, 3);
    const accel_matrix X = accel_matrix_f64((const double[]){1, 2}, 1, 1);
    const size_t size = sizeof(accel_model);
    const accel_model malformed[] = {
        {0, .ensemble = &e},
        {size, .ensemble = NULL},
        {size, &e, .link = ACCEL_LINK_LOGIT},
        {size, &e, .class_labels = &(accel_labels){ACCEL_LABEL_STRING, .count = 2}},
        {size, &e, .class_labels = &(accel_labels){ACCEL_LABEL_REAL, 3, .reals = X.data}},
    };
    double shares[2];
    for (size_t i = 0; i < COUNT(malformed); i++) {
        ASSERT_INVALID(accel_model_predict(context, &malformed[i], &X, NULL, shares, NULL));
        ASSERT_INVALID(accel_model_save(context, &malformed[i], "absent/model"));
    }
    accel_model m = {size, &e, .refuses_nan = true};
    const accel_matrix wide = accel_matrix_f64(X.data, 1, 2);
    ASSERT_OK(accel_model_predict(context, &m, &X, NULL, shares, NULL));
    ASSERT_INVALID(accel_model_predict(context, &m, &wide, NULL, shares, NULL));
    ASSERT_INVALID(accel_model_predict(context, &m, NULL, NULL, shares, NULL));
    ASSERT_INVALID(accel_model_predict(context, &m, &X, NULL, NULL, NULL));
    ASSERT_INVALID(accel_model_predict(context, NULL, &X, NULL, shares, NULL));
    ASSERT_INVALID(accel_model_save(context, &m, NULL));
    cr_assert_eq(accel_forest_model(NULL, &m, size), ACCEL_INVALID_ARGUMENT);
}
