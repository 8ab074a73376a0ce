/* A libFuzzer target for the loader. It repairs each input's length and checksum, so that mutations
 * reach the parser, and predicts with whatever loads. `scripts/test fuzz` builds and runs it. */
#include "libaccel/core/checksum.h"

#include <accel.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LENGTH_OFFSET = 12,
    MIN_FILE_BYTES = 24,
    /* Enough for the packed and the predicated traversals. */
    ROWS = 200,
    MAX_FEATURES = 64
};

static accel_context *context;
static int file;
static char path[64];
static float cells[ROWS * MAX_FEATURES];

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void set_up(void)
{
    require(accel_context_create(&context) == ACCEL_OK &&
            accel_context_set_target(context, "cpu") == ACCEL_OK &&
            accel_context_set_threads(context, 1) == ACCEL_OK);
    require((file = memfd_create("model", 0)) >= 0);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    for (int i = 0; i < ROWS * MAX_FEATURES; i++)
        cells[i] = i % 11 == 10 ? NAN : (float)(i * 7 % 23) - 8;
}

static void put(uint8_t *to, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        to[i] = (uint8_t)(value >> 8 * i);
}

/* A row gets the same leaves alone, when the trees are traversed in place, as among many. */
static void predict_with(const accel_ensemble *e)
{
    const accel_matrix many = accel_matrix_f32(cells, ROWS, e->features);
    const accel_matrix one = accel_matrix_f32(cells, 1, e->features);
    const size_t trees = (size_t)e->tree_count, outputs = (size_t)e->outputs;
    int64_t *leaves = calloc(trees * ROWS, sizeof *leaves), *first = calloc(trees, sizeof *first);
    int64_t *classes = e->classes ? calloc(ROWS * outputs, sizeof *classes) : NULL;
    double *values = calloc(ROWS * outputs * (e->classes ? e->classes : 1), sizeof *values);
    require(accel_ensemble_predict(context, e, &many, NULL, values, classes) == ACCEL_OK &&
            accel_ensemble_apply(context, e, &many, leaves) == ACCEL_OK &&
            accel_ensemble_apply(context, e, &one, first) == ACCEL_OK);
    for (size_t t = 0; t < trees; t++)
        require(first[t] == leaves[t * ROWS]);
    free(leaves);
    free(first);
    free(classes);
    free(values);
}

/* Each category's label gives back its value. */
static void encode_with(const accel_model *m)
{
    for (int64_t f = 0; f < m->ensemble->features; f++) {
        double value;
        require(accel_model_encode(context, m, f, "2.5", &value) == ACCEL_OK &&
                accel_model_encode(context, m, f, NULL, &value) == ACCEL_OK &&
                (!m->feature_names || m->feature_names[f]));
        const accel_labels *labels = m->category_labels ? &m->category_labels[f] : NULL;
        double last = NAN;
        for (int64_t i = 0; labels && labels->type == ACCEL_LABEL_STRING && i < labels->count;
             i++) {
            require(accel_model_encode(context, m, f, labels->strings[i], &value) == ACCEL_OK &&
                    (i > 0 ? value > last : !isnan(value)));
            last = value;
        }
    }
}

/* A model may refuse the rows, or lack a link or a label. A class that it gives has a label. */
static void serve_with(const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    const int64_t rows = m->refuses_nan ? 1 : ROWS;
    const accel_matrix X = accel_matrix_f32(cells, rows, e->features);
    const size_t count = (size_t)(rows * e->outputs);
    int64_t *classes = e->classes ? calloc(count, sizeof *classes) : NULL;
    double *values = calloc(count * (e->classes ? e->classes : 1), sizeof *values);
    const accel_status status = accel_model_predict(context, m, &X, NULL, values, classes);
    require(status == ACCEL_OK ||
            (status == ACCEL_INVALID_ARGUMENT && *accel_context_error(context)));
    for (size_t i = 0; status == ACCEL_OK && classes && m->class_labels && i < count; i++) {
        const accel_labels *labels = &m->class_labels[i % e->outputs];
        require(classes[i] >= 0 && classes[i] < labels->count &&
                (labels->type != ACCEL_LABEL_STRING || labels->strings[classes[i]]));
    }
    free(classes);
    free(values);
}

static void load(const uint8_t *bytes, size_t size)
{
    require(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size);
    accel_forest *forest = NULL;
    const accel_status status = accel_forest_load(context, path, &forest);
    require(forest ? status == ACCEL_OK
                   : status == ACCEL_BAD_FILE && *accel_context_error(context));
    if (forest && accel_forest_ensemble(forest)->features <= MAX_FEATURES) {
        accel_model model;
        require(accel_forest_model(forest, &model, sizeof model) == ACCEL_OK);
        predict_with(model.ensemble);
        encode_with(&model);
        serve_with(&model);
    }
    accel_forest_destroy(forest);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!context)
        set_up();
    load(bytes, size);
    uint8_t *repaired = size < MIN_FILE_BYTES ? NULL : malloc(size);
    if (repaired) {
        memcpy(repaired, bytes, size);
        put(repaired + LENGTH_OFFSET, size, 8);
        put(repaired + size - 4, checksum(0, repaired, size - 4), 4);
        load(repaired, size);
        free(repaired);
    }
    return 0;
}
