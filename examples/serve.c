/* Predicts with a model file, such as one from Python's sklearnpatch.export_forest(). Reads a row
 * from each line of standard input, and prints its predictions; or its labels, and then each
 * class's probability.
 *
 * Fields are separated by white space. A field that is empty, or holds a space or a quote, goes in
 * double quotes, and any quote inside it is doubled. A category is given by its name, "nan" is a
 * missing value, and a bare \N is a null, such as Python's None. With --header, the first line must
 * list the model's feature names.
 *
 *     cc serve.c $(pkg-config --cflags --libs accel) -o serve
 *     echo '5.1 "New York" 1.4 nan' | ./serve model.accel */
#include <accel.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Functions that can fail return what went wrong, or null. */
typedef const char *problem;

typedef struct {
    char *text;
    size_t length, capacity;
    bool quoted;
} field;

#define WHITE_SPACE " \t\r\n"

static bool is_space(int c)
{
    return c > 0 && strchr(WHITE_SPACE, c);
}

static problem append(field *f, int c)
{
    if (f->length == f->capacity) {
        char *larger = realloc(f->text, 2 * f->capacity + 64);
        if (!larger)
            return "out of memory";
        f->text = larger;
        f->capacity = 2 * f->capacity + 64;
    }
    f->text[f->length++] = (char)c;
    return NULL;
}

/* Skips white space, within the line unless `any_line`. Returns whether a field follows. */
static bool find_field(bool any_line)
{
    int c = getchar();
    while (is_space(c) && (any_line || c != '\n'))
        c = getchar();
    return ungetc(c, stdin) != EOF && c != '\n';
}

static problem read_field(field *f)
{
    int c = getchar();
    bool in_quotes = f->quoted = c == '"';
    f->length = 0;
    for (c = in_quotes ? getchar() : c; c != EOF; c = getchar()) {
        if (in_quotes && c == '"')
            in_quotes = (c = getchar()) == '"';
        if (!in_quotes && (c == EOF || is_space(c)))
            break;
        if (c == '\0' || (f->quoted && !in_quotes))
            return "a field has a zero byte, or text after its closing quote";
        if (append(f, c))
            return "out of memory";
    }
    (void)ungetc(c, stdin);
    return in_quotes ? "a quote is not closed" : append(f, '\0');
}

static problem check_header(const accel_model *model, field *f)
{
    const problem mismatch = "the header must list the model's feature names, in their order";
    if (!model->feature_names)
        return "the model has no feature names";
    for (int64_t column = 0; column < model->ensemble->features; column++) {
        const problem p = find_field(column == 0) ? read_field(f) : mismatch;
        if (p || strcmp(f->text, model->feature_names[column]) != 0)
            return p ? p : mismatch;
    }
    return find_field(false) ? mismatch : NULL;
}

static problem read_row(accel_context *context, const accel_model *model, field *f, double *row)
{
    const problem wrong_width = "a line needs one field for each feature";
    for (int64_t column = 0; column < model->ensemble->features; column++) {
        const problem p = find_field(false) ? read_field(f) : wrong_width;
        if (p)
            return p;
        const char *text = !f->quoted && strcmp(f->text, "\\N") == 0 ? NULL : f->text;
        if (accel_model_encode(context, model, column, text, &row[column]) != ACCEL_OK)
            return accel_context_error(context);
    }
    return find_field(false) ? wrong_width : NULL;
}

static void print_text(const char *text)
{
    const char *quote = !*text || strpbrk(text, "\"" WHITE_SPACE) ? "\"" : "";
    printf("%s", quote);
    for (; *text; text++)
        printf("%s%c", *text == '"' ? quote : "", *text);
    printf("%s", quote);
}

/* A whole number keeps its point, as in Python. */
static void print_real(double value)
{
    char digits[32];
    (void)snprintf(digits, sizeof digits, "%.17g", value);
    printf("%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

/* A class of a model that has no labels is printed as its number. */
static void print_label(const accel_model *model, int64_t output, int64_t class)
{
    const accel_labels *labels = model->class_labels ? &model->class_labels[output] : NULL;
    if (!labels || labels->type == ACCEL_LABEL_INTEGER)
        printf("%" PRId64, labels ? labels->integers[class] : class);
    else if (labels->type == ACCEL_LABEL_BOOLEAN)
        printf("%s", labels->integers[class] ? "True" : "False");
    else if (labels->type == ACCEL_LABEL_REAL)
        print_real(labels->reals[class]);
    else
        print_text(labels->strings[class]);
    printf(" ");
}

/* `width` values are stored for each output. One of several outputs may have fewer classes. */
static void print_row(const accel_model *model, const int64_t *classes, const double *values,
                      int64_t width)
{
    const int64_t outputs = model->ensemble->outputs;
    for (int64_t output = 0; classes && output < outputs; output++)
        print_label(model, output, classes[output]);
    for (int64_t output = 0; output < outputs; output++) {
        const int64_t count =
            model->class_labels && outputs > 1 ? model->class_labels[output].count : width;
        for (int64_t i = 0; i < count; i++)
            printf("%s%.17g", output || i ? " " : "", values[output * width + i]);
    }
    printf("\n");
}

static problem serve(accel_context *context, const accel_model *model, bool has_header)
{
    const accel_ensemble *trees = model->ensemble;
    const bool only_scores = model->link == ACCEL_LINK_UNKNOWN;
    if (only_scores)
        fprintf(stderr, "The file does not give its link, so these values are raw scores.\n");
    const int64_t width = trees->classes > (only_scores ? 2 : 0) ? trees->classes : 1;
    double *row = calloc((size_t)trees->features, sizeof *row);
    double *values = calloc((size_t)(trees->outputs * width), sizeof *values);
    int64_t *classes = trees->classes ? calloc((size_t)trees->outputs, sizeof *classes) : NULL;
    const accel_matrix X = accel_matrix_f64(row, 1, trees->features);
    field f = {NULL, 0, 0, false};
    problem p = row && values && (classes || !trees->classes) ? NULL : "out of memory";
    if (!p && has_header)
        p = check_header(model, &f);
    while (!p && find_field(true) && !(p = read_row(context, model, &f, row))) {
        accel_status status = ACCEL_OK;
        if (classes || !only_scores)
            status =
                accel_model_predict(context, model, &X, NULL, only_scores ? NULL : values, classes);
        if (status == ACCEL_OK && only_scores)
            status = accel_ensemble_predict(context, trees, &X, NULL, values, NULL);
        if (status == ACCEL_OK)
            print_row(model, classes, values, width);
        else
            p = accel_context_error(context);
    }
    free(f.text);
    free(row);
    free(values);
    free(classes);
    return p;
}

int main(int argc, char **argv)
{
    const bool has_header = argc == 3 && strcmp(argv[2], "--header") == 0;
    accel_context *context;
    if (argc != 2 + has_header || accel_context_create(&context) != ACCEL_OK) {
        fprintf(stderr, "usage: serve MODEL [--header] <ROWS\n");
        return 1;
    }
    accel_forest *forest = NULL;
    accel_model model;
    const problem p = accel_forest_load(context, argv[1], &forest) == ACCEL_OK &&
                              accel_forest_model(forest, &model, sizeof model) == ACCEL_OK
                          ? serve(context, &model, has_header)
                          : accel_context_error(context);
    if (p)
        fprintf(stderr, "%s\n", p);
    accel_forest_destroy(forest);
    accel_context_destroy(context);
    return p ? 1 : 0;
}
