/* Predicts with a model file, such as one from Python's sklearnpatch.export_forest(). Reads rows of
 * numbers from standard input, and prints each one's classes, if any, and then its values.
 * A category is given as its value if it is a number, and else as its position among the column's
 * sorted categories; "nan" is a missing value.
 *
 *     cc serve.c $(pkg-config --cflags --libs accel) -o serve
 *     echo 5.1 3.5 1.4 0.2 | ./serve iris.accel */
#include <accel.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int64_t values_per_row(const accel_ensemble *model)
{
    if (model->combination == ACCEL_BOOSTED)
        return model->classes > 2 ? model->classes : 1;
    return model->outputs * (model->classes ? model->classes : 1);
}

/* Returns how many numbers it read. */
static int64_t read_row(double *row, int64_t columns)
{
    char word[64], *end;
    for (int64_t column = 0; column < columns; column++) {
        if (scanf("%63s", word) != 1)
            return column;
        row[column] = strtod(word, &end);
        if (*end)
            return -1;
    }
    return columns;
}

/* Returns what went wrong, or null. */
static const char *serve(accel_context *context, const accel_ensemble *model)
{
    const int64_t width = values_per_row(model), outputs = model->outputs;
    double *row = calloc((size_t)model->features, sizeof *row);
    double *values = calloc((size_t)width, sizeof *values);
    int64_t *classes = calloc((size_t)outputs, sizeof *classes), count;
    const accel_matrix X = accel_matrix_f64(row, 1, model->features);
    const char *problem = row && values && classes ? NULL : "out of memory";
    while (!problem && (count = read_row(row, model->features)) != 0) {
        if (count != model->features) {
            problem = "a row needs a number for each feature";
        } else if (accel_ensemble_predict(context, model, &X, NULL, values,
                                          model->classes ? classes : NULL) != ACCEL_OK) {
            problem = accel_context_error(context);
        } else {
            for (int64_t output = 0; model->classes && output < outputs; output++)
                printf("%" PRId64 " ", classes[output]);
            for (int64_t i = 0; i < width; i++)
                printf("%.17g%c", values[i], i + 1 < width ? ' ' : '\n');
        }
    }
    free(row);
    free(values);
    free(classes);
    return problem;
}

int main(int argc, char **argv)
{
    accel_context *context;
    if (argc != 2 || accel_context_create(&context) != ACCEL_OK) {
        fprintf(stderr, "usage: serve MODEL <ROWS\n");
        return 1;
    }
    accel_forest *forest = NULL;
    const char *problem = accel_forest_load(context, argv[1], &forest) == ACCEL_OK
                              ? serve(context, accel_forest_ensemble(forest))
                              : accel_context_error(context);
    if (problem)
        fprintf(stderr, "%s\n", problem);
    accel_forest_destroy(forest);
    accel_context_destroy(context);
    return problem ? 1 : 0;
}
