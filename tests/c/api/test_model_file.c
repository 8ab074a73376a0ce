/* Saving and loading. Python's test_model_file.py checks the format against its description. */
#include "../support/random_trees.h"
#include "../support/support.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char path[] = "model";

static void enter_folder(void)
{
    set_up();
    cr_assert_eq(chdir(temporary_folder()), 0);
}

TestSuite(model_file, .init = enter_folder, .fini = tear_down, .timeout = 120);

static int files_in_folder(void)
{
    DIR *listing = opendir(".");
    int count = -2;
    while (listing && readdir(listing))
        count++;
    cr_assert(listing && closedir(listing) == 0);
    return count;
}

static size_t read_file(const char *name, uint8_t *bytes, size_t capacity)
{
    FILE *file = fopen(name, "rb");
    const size_t size = file ? fread(bytes, 1, capacity, file) : 0;
    cr_assert(file && fclose(file) == 0 && size < capacity);
    return size;
}

static void write_file(const uint8_t *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    const size_t written = file ? fwrite(bytes, 1, size, file) : 0;
    cr_assert(file && fclose(file) == 0 && written == size);
}

static void assert_refused(const char *name, const char *words)
{
    accel_forest *forest = NULL;
    ASSERT_STATUS(accel_forest_load(context, name, &forest), ACCEL_BAD_FILE);
    cr_assert_null(forest);
    assert_error_has(words);
}

static void assert_saved_as(const char *fixture)
{
    uint8_t before[8192], after[8192];
    const size_t size = read_file(fixture, before, sizeof before);
    cr_assert(read_file(path, after, sizeof after) == size && same_bytes(before, after, size));
}

static bool same_node(const accel_node *a, const accel_node *b)
{
    return same_bytes(a, b, offsetof(accel_node, missing_left) + 1);
}

Test(model_file, a_loaded_forest_is_the_one_saved)
{
    const accel_ensemble shapes[] = {
        {.tree_count = 1, .features = 1, .outputs = 1},
        {.tree_count = 9, .features = 5, .outputs = 2, .classes = 7},
        {0, NULL, 8, 5, 1, 2, ACCEL_BOOSTED, 0.7, .start = NULL},
        {0, NULL, 12, 5, 1, 3, ACCEL_BOOSTED, 0.3, .start = (const double[]){1, 2, 3}},
    };
    for (size_t s = 0; s < COUNT(shapes); s++) {
        const accel_ensemble e = random_ensemble(shapes[s], 300);
        accel_forest *forest = NULL;
        ASSERT_OK(accel_ensemble_save(context, &e, path));
        ASSERT_OK(accel_forest_load(context, path, &forest));
        const accel_ensemble *got = accel_forest_ensemble(forest);
        cr_assert(got->tree_count == e.tree_count && got->features == e.features &&
                  got->outputs == e.outputs && got->classes == e.classes &&
                  got->combination == e.combination && got->rate == e.rate);
        cr_assert(!e.start || same_bytes(got->start, e.start, 3 * sizeof(double)));
        for (int64_t t = 0; t < e.tree_count; t++) {
            const accel_tree *a = &e.trees[t], *b = &got->trees[t];
            cr_assert_eq(a->node_count, b->node_count);
            bool same = same_bytes(a->values, b->values,
                                   (size_t)(a->node_count * node_width(&e)) * sizeof(double));
            for (int64_t i = 0; i < a->node_count; i++)
                same &= same_node(&a->nodes[i], &b->nodes[i]);
            cr_assert(same);
        }
        const accel_matrix X = blobs(ACCEL_FLOAT32, 300, e.features, 50, 3);
        check_predictions(got, &X);
        accel_forest_destroy(forest);
    }
    cr_assert_eq(files_in_folder(), 1);
}

Test(model_file, the_format_1_fixture_loads_predicts_and_saves_as_it_was)
{
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_load(context, FIXTURES "/forest-1.accel", &forest));
    const accel_matrix X = accel_matrix_f32((const float[]){0, 0, 3, 0, 0, 9}, 3, 2);
    double shares[6];
    ASSERT_OK(
        accel_ensemble_predict(context, accel_forest_ensemble(forest), &X, NULL, shares, NULL));
    cr_assert(same_bytes(shares, (const double[]){1, 0, 0.625, 0.375, 0.5, 0.5}, sizeof shares));

    ASSERT_OK(accel_ensemble_save(context, accel_forest_ensemble(forest), path));
    accel_forest_destroy(forest);
    assert_saved_as(FIXTURES "/forest-1.accel");
}

Test(model_file, a_program_built_before_layouts_may_copy_a_loaded_ensemble)
{
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_load(context, FIXTURES "/forest-1.accel", &forest));
    accel_ensemble copy;
    memset(&copy, 0xA5, sizeof copy);
    memcpy(&copy, accel_forest_ensemble(forest), offsetof(accel_ensemble, layout));
    copy.tree_count = 1;
    const accel_matrix X = accel_matrix_f32((const float[]){3, 0}, 1, 2);
    double shares[2];
    ASSERT_OK(accel_ensemble_predict(context, &copy, &X, NULL, shares, NULL));
    cr_assert(shares[0] == 0.25 && shares[1] == 0.75);
    accel_forest_destroy(forest);
}

Test(model_file, each_fixture_saves_in_its_own_format)
{
    const char *fixtures[] = {FIXTURES "/boosted-1.accel", FIXTURES "/unrounded-2.accel",
                              FIXTURES "/categorical-3.accel", FIXTURES "/sets-3.accel"};
    for (size_t i = 0; i < COUNT(fixtures); i++) {
        accel_forest *forest = NULL;
        ASSERT_OK(accel_forest_load(context, fixtures[i], &forest));
        cr_assert_eq(accel_forest_ensemble(forest)->unrounded, i == 1);
        ASSERT_OK(accel_ensemble_save(context, accel_forest_ensemble(forest), path));
        assert_saved_as(fixtures[i]);
        accel_forest_destroy(forest);
    }
}

Test(model_file, a_model_saves_whole_and_its_ensemble_as_trees_alone)
{
    const char *fixtures[] = {FIXTURES "/named-3.accel", FIXTURES "/outputs-3.accel",
                              FIXTURES "/unrounded-2.accel", FIXTURES "/forest-1.accel"};
    for (size_t i = 0; i < COUNT(fixtures); i++) {
        accel_forest *forest = NULL;
        accel_model model;
        ASSERT_OK(accel_forest_load(context, fixtures[i], &forest));
        cr_assert_eq(accel_forest_model(forest, &model, sizeof model), ACCEL_OK);
        ASSERT_OK(accel_model_save(context, &model, path));
        assert_saved_as(fixtures[i]);
        ASSERT_OK(accel_ensemble_save(context, model.ensemble, path));
        uint8_t bytes[8192] = {0};
        read_file(path, bytes, sizeof bytes);
        cr_assert_eq(bytes[8], i % 2 ? 1 : 2);
        accel_forest_destroy(forest);
    }
}

Test(model_file, float64_splits_predict_alike_once_loaded)
{
    enum {
        ROWS = 300,
        CLASSES = 3
    };
    for (int64_t features = 2; features < 20; features += 11) {
        const accel_ensemble e = random_float64_ensemble(
            (accel_ensemble){.tree_count = 9, .features = features, .classes = CLASSES, .rate = 1},
            40, 99);
        accel_forest *forest = NULL;
        ASSERT_OK(accel_ensemble_save(context, &e, path));
        ASSERT_OK(accel_forest_load(context, path, &forest));
        const accel_ensemble *got = accel_forest_ensemble(forest);
        cr_assert(got->unrounded && !got->categories == !e.categories);
        const accel_matrix X = edge_case_rows(ACCEL_FLOAT64, ROWS, features);
        double before[ROWS * CLASSES], after[ROWS * CLASSES];
        ASSERT_OK(accel_ensemble_predict(context, &e, &X, NULL, before, NULL));
        ASSERT_OK(accel_ensemble_predict(context, got, &X, NULL, after, NULL));
        cr_assert(same_bytes(before, after, sizeof after));
        accel_forest_destroy(forest);
    }
}

Test(model_file, categorical_trees_load_as_they_were_saved)
{
    const accel_ensemble shape = {.tree_count = 6, .features = 21, .outputs = 2, .classes = 3};
    const accel_ensemble e = random_categorical(shape, 100, 0.5);
    accel_forest *forest = NULL;
    ASSERT_OK(accel_ensemble_save(context, &e, path));
    ASSERT_OK(accel_forest_load(context, path, &forest));
    const accel_ensemble *got = accel_forest_ensemble(forest);
    cr_assert(same_bytes(got->layout, e.layout, sizeof *e.layout));
    bool same = true;
    for (int64_t f = 0; f < e.features; f++) {
        const accel_category_list a = e.category_lists[f], b = got->category_lists[f];
        same &= a.count == b.count &&
                (!a.values || a.count == 0 || same_bytes(a.values, b.values, (size_t)a.count * 8));
    }
    for (int64_t t = 0; t < e.tree_count; t++)
        for (int64_t i = 0; i < e.trees[t].node_count; i++) {
            const accel_categorical_node a = node_of(&e, t, i), b = node_of(got, t, i);
            same &= same_node(&a.node, &b.node) && a.split_kind == b.split_kind &&
                    same_bytes(&a.categories, &b.categories, sizeof a.categories);
        }
    cr_assert(same);
    const accel_matrix X = categorical_rows(&e, ACCEL_FLOAT64, 300);
    check_predictions(got, &X);
    accel_forest_destroy(forest);
}

Test(model_file, float32_trees_with_shared_sets_stay_float32)
{
    accel_ensemble e = random_float64_ensemble(
        (accel_ensemble){.tree_count = 4, .features = 7, .rate = 1}, 40, 99);
    e.unrounded = false;
    accel_forest *forest = NULL;
    ASSERT_OK(accel_ensemble_save(context, &e, path));
    ASSERT_OK(accel_forest_load(context, path, &forest));
    const accel_ensemble *got = accel_forest_ensemble(forest);
    cr_assert(!got->unrounded && !got->layout && got->set_count == e.set_count);
    cr_assert(same_bytes(got->sets, e.sets, (size_t)e.set_count * sizeof *e.sets));
    cr_assert(same_bytes(got->categories[5], e.categories[5], sizeof(accel_bins)));
    accel_forest_destroy(forest);
}

Test(model_file, wide_nodes_with_no_categorical_feature_are_saved_in_format_1)
{
    const accel_ensemble shape = {.tree_count = 1, .features = 2, .outputs = 1};
    accel_ensemble e = random_categorical(shape, 0, 0);
    e.category_lists = (const accel_category_list[]){{-1, NULL}, {-1, NULL}};
    ASSERT_OK(accel_ensemble_save(context, &e, path));
    uint8_t bytes[1024] = {0};
    read_file(path, bytes, sizeof bytes);
    cr_assert_eq(bytes[8], 1);
}

Test(model_file, every_truncation_and_every_altered_byte_is_refused)
{
    uint8_t bytes[1024] = {0};
    const size_t size = read_file(FIXTURES "/forest-1.accel", bytes, sizeof bytes);
    for (size_t i = 0; i < size; i++) {
        write_file(bytes, i);
        assert_refused(path, "truncated");
        bytes[i] ^= 1 << i % 8;
        write_file(bytes, size);
        assert_refused(path, i < 8    ? "not a libaccel model"
                             : i < 12 ? "newer release"
                             : i < 20 ? "should have"
                                      : "checksum");
        bytes[i] ^= 1 << i % 8;
    }
    write_file(bytes, size + 1);
    assert_refused(path, "damaged");
}

Test(model_file, special_files_are_refused_and_left_alone)
{
    const accel_ensemble e = chain(2);
    assert_refused(path, "No such file");
    assert_refused(".", "regular");
    cr_assert_eq(mkfifo(path, 0600), 0);
    assert_refused(path, "regular");
    ASSERT_STATUS(accel_ensemble_save(context, &e, path), ACCEL_BAD_FILE);
    ASSERT_STATUS(accel_ensemble_save(context, &e, "absent/model"), ACCEL_BAD_FILE);
    ASSERT_STATUS(accel_ensemble_save(context, &e, ""), ACCEL_BAD_FILE);
    cr_assert_eq(files_in_folder(), 1);

    accel_forest *forest = NULL;
    ASSERT_INVALID(accel_ensemble_save(context, &e, NULL));
    ASSERT_INVALID(accel_ensemble_save(context, NULL, path));
    ASSERT_INVALID(accel_forest_load(context, NULL, &forest));
    ASSERT_INVALID(accel_forest_load(context, path, NULL));
}

Test(model_file, a_failed_save_leaves_the_old_file)
{
    const accel_ensemble old = chain(2), large = chain(100000), malformed = chain(3);
    ASSERT_OK(accel_ensemble_save(context, &old, path));
    ((accel_node *)malformed.trees[0].nodes)[4].right = 2;
    ASSERT_INVALID(accel_ensemble_save(context, &malformed, path));

    struct rlimit usual;
    cr_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, usual.rlim_max}), 0);
    const accel_status status = accel_ensemble_save(context, &large, path);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &usual), 0);
    ASSERT_STATUS(status, ACCEL_BAD_FILE);

    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_load(context, path, &forest));
    cr_assert_eq(accel_forest_ensemble(forest)->trees[0].node_count, 5);
    accel_forest_destroy(forest);
    cr_assert_eq(files_in_folder(), 1);
}

Test(model_file, a_replaced_file_keeps_its_permissions)
{
    const accel_ensemble e = chain(2);
    struct stat info;
    ASSERT_OK(accel_ensemble_save(context, &e, path));
    cr_assert_eq(chmod(path, 0600), 0);
    ASSERT_OK(accel_ensemble_save(context, &e, path));
    cr_assert(stat(path, &info) == 0 && (info.st_mode & 0777) == 0600);
}
