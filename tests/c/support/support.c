#include "support.h"

#include "oracles.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

accel_context *context;

static void **allocations;
static size_t allocation_count;
static const char *folder;

void set_up(void)
{
    unsetenv("ACCEL_TARGET");
    unsetenv("ACCEL_VERBOSE");
    unsetenv("ACCEL_NUM_THREADS");
    setenv("ACCEL_CACHE_DIR", "/dev/null", 1);
    renew_context();
    use_target(0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void tear_down(void)
{
    if (folder)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    accel_context_destroy(context);
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
    free(allocations);
}

void renew_context(void)
{
    accel_context_destroy(context);
    cr_assert_eq(accel_context_create(&context), ACCEL_OK);
}

const char *test_device(void)
{
    const char *device = getenv("ACCEL_TEST_DEVICE");
    return device ? device : "opencl:cpu:0";
}

bool has_test_device(void)
{
    return strcmp(test_device(), "cpu") != 0;
}

const char *require_device(void)
{
    if (!has_test_device())
        cr_skip_test("it needs a device");
    return use_target(1);
}

const char *use_target(int index)
{
    const char *target = index == 0 ? "cpu" : test_device();
    ASSERT_OK(accel_context_set_target(context, target));
    return target;
}

void assert_status(accel_status status, accel_status expected, const char *file, int line)
{
    const char *message = accel_context_error(context);
    cr_assert_eq(status, expected, "%s:%d: expected \"%s\", not \"%s\" (%s)", file, line,
                 accel_status_string(expected), accel_status_string(status), message);
    cr_assert_eq(message[0] == '\0', status == ACCEL_OK, "%s:%d: the message is \"%s\"", file, line,
                 message);
}

void assert_error_has(const char *words)
{
    cr_assert(strstr(accel_context_error(context), words), "%s", accel_context_error(context));
}

void assert_ran_on(const char *device)
{
    const accel_run *run = accel_context_last_run(context);
    cr_assert_str_eq(run ? run->device : "nowhere", device);
}

bool same_bytes(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size) == 0;
}

void *scratch(int64_t count, size_t size)
{
    void **grown = realloc(allocations, (allocation_count + 1) * sizeof *allocations);
    void *memory = calloc(count, size);
    if (!grown || !memory)
        abort();
    allocations = grown;
    return allocations[allocation_count++] = memory;
}

const char *temporary_folder(void)
{
    static char pattern[] = "/tmp/accel-test-XXXXXX";
    if (!folder)
        folder = mkdtemp(pattern);
    cr_assert_not_null(folder);
    return folder;
}

const char *temporary_file(void)
{
    char *path = scratch(PATH_MAX, 1);
    (void)snprintf(path, PATH_MAX, "%s/XXXXXX", temporary_folder());
    cr_assert_eq(close(mkstemp(path)), 0);
    return path;
}

double uniform(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11U) * 0x1p-53;
}

void set_value(void *data, accel_type type, int64_t index, double value)
{
    if (type == ACCEL_FLOAT32)
        ((float *)data)[index] = (float)value;
    else
        ((double *)data)[index] = value;
}

accel_matrix blobs(accel_type type, int64_t rows, int64_t columns, int groups, double spread)
{
    double *middles = scratch(groups * columns, sizeof *middles);
    for (int64_t i = 0; i < groups * columns; i++)
        middles[i] = 10 * uniform();
    void *data = scratch(rows * columns, type_size(type));
    for (int64_t row = 0; row < rows; row++) {
        const double *middle = middles + (int64_t)(uniform() * groups) * columns;
        for (int64_t column = 0; column < columns; column++) {
            double offset = spread * (uniform() + uniform() - 1);
            set_value(data, type, row * columns + column, middle[column] + offset);
        }
    }
    return (accel_matrix){data, type, rows, columns, columns, 1};
}

accel_matrix with_layout(const accel_matrix *X, layout how)
{
    const int64_t strides[LAYOUT_COUNT][2] = {
        [PADDED_ROWS] = {X->columns + 3, 1},
        [COLUMN_MAJOR] = {1, X->rows},
        [REVERSED_ROWS] = {-X->columns, 1},
        [REVERSED_BOTH] = {-2 * X->columns, -2},
    };
    accel_matrix view = *X;
    view.row_stride = strides[how][0];
    view.column_stride = strides[how][1];

    int64_t down = (X->rows - 1) * view.row_stride, across = (X->columns - 1) * view.column_stride;
    int64_t span = llabs(down) + llabs(across) + 1;
    int64_t origin = (down < 0 ? -down : 0) + (across < 0 ? -across : 0);
    char *data = scratch(span, type_size(X->type));
    for (int64_t i = 0; i < span; i++)
        set_value(data, X->type, i, NAN);
    for (int64_t row = 0; row < X->rows; row++)
        for (int64_t column = 0; column < X->columns; column++)
            set_value(data, X->type, origin + row * view.row_stride + column * view.column_stride,
                      value_at(X, row, column));
    view.data = data + origin * type_size(X->type);
    return view;
}

accel_matrix sparsify(const accel_matrix *X, accel_csr *csr)
{
    void *dense = scratch(X->rows * X->columns, type_size(X->type));
    void *values = scratch(X->rows * X->columns, type_size(X->type));
    int32_t *indices = scratch(X->rows * X->columns, sizeof *indices);
    int64_t *row_starts = scratch(X->rows + 1, sizeof *row_starts);
    int64_t entries = 0;
    for (int64_t row = 1; row < X->rows; row++) {
        for (int32_t column = 0; column < X->columns; column++) {
            if (uniform() > 1.0 / 3)
                continue;
            set_value(dense, X->type, row * X->columns + column, value_at(X, row, column));
            set_value(values, X->type, entries, value_at(X, row, column));
            indices[entries++] = column;
        }
        row_starts[row + 1] = entries;
    }
    *csr = (accel_csr){values, X->type, X->rows, X->columns, entries, row_starts, indices};
    return (accel_matrix){dense, X->type, X->rows, X->columns, X->columns, 1};
}
