#include "libaccel/core/sparse.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    POLL_SLICES = 1 << 12
};

/* CSR and CSC alike. In scipy's words, a *slice* is a row of the first or a column of the second,
 * and an index lies on the *minor* axis. */
typedef struct {
    const void *values;
    accel_type type;
    int64_t slices, minor_size, entries;
    const int64_t *starts;
    const int32_t *indices;
    const char *major, *minor; /* "row" and "column", in either order */
    bool any_order;
} compressed;

/* A branch-free check: every index is in range, and the indices increase except where a slice
 * starts. False only means that the slow check must decide. */
static bool structure_is_valid(const compressed *X)
{
    const int64_t *starts = X->starts, entries = starts[X->slices];
    const int32_t *indices = X->indices;
    int64_t signs = 0, non_increasing = 0;
    for (int64_t i = 0; i < X->slices; i++)
        signs |= starts[i + 1] | (int64_t)((uint64_t)starts[i + 1] - (uint64_t)starts[i]);
    if (signs < 0 || entries > X->entries || entries < 2)
        return false;
    const uint32_t size = (uint32_t)X->minor_size;
    uint32_t out_of_range = (uint32_t)indices[0] >= size;
    for (int64_t e = 1; e < entries; e++) {
        out_of_range |= (uint32_t)indices[e] >= size;
        non_increasing += indices[e] <= indices[e - 1];
    }
    for (int64_t i = 0; i < X->slices; i++) {
        const int64_t e = clamp(starts[i], 1, entries - 1);
        non_increasing -= (e == starts[i]) & (starts[i + 1] > e) & (indices[e] <= indices[e - 1]);
    }
    return !out_of_range && non_increasing == 0;
}

static accel_status check_increasing(job *j, const char *name, const compressed *X, int64_t slice)
{
    int32_t previous = -1;
    for (int64_t e = X->starts[slice]; e < X->starts[slice + 1]; previous = X->indices[e++])
        if (X->indices[e] <= previous || X->indices[e] >= X->minor_size)
            return job_reject(j,
                              "the %s indices of %s must increase strictly and lie in [0, "
                              "%" PRId64 "), but %s %" PRId64 " has %d",
                              X->minor, name, X->minor_size, X->major, slice, X->indices[e]);
    return ACCEL_OK;
}

/* `last_seen` holds, for each index, 1 + the last slice that had it. */
static accel_status check_distinct(job *j, const char *name, const compressed *X, int64_t slice,
                                   int32_t *restrict last_seen)
{
    for (int64_t e = X->starts[slice]; e < X->starts[slice + 1]; e++) {
        const int32_t index = X->indices[e];
        if (index < 0 || index >= X->minor_size || last_seen[index] > slice)
            return job_reject(j,
                              "the %s indices of %s must be distinct and lie in [0, "
                              "%" PRId64 "), but %s %" PRId64 " has %d",
                              X->minor, name, X->minor_size, X->major, slice, index);
        last_seen[index] = (int32_t)slice + 1;
    }
    return ACCEL_OK;
}

static accel_status check_structure(job *j, const char *name, const compressed *X)
{
    if (X->starts[0] != 0)
        return job_reject(j, "%s_starts of %s must begin with 0", X->major, name);
    if (!X->any_order && structure_is_valid(X))
        return ACCEL_OK;
    arena memory = {0};
    int32_t *last_seen =
        X->any_order ? arena_alloc_zeroed(&memory, X->minor_size, sizeof *last_seen) : NULL;
    accel_status status = job_check_memory(j, &memory);
    for (int64_t i = 0; status == ACCEL_OK && i < X->slices; i++)
        if (X->starts[i + 1] < X->starts[i] || X->starts[i + 1] > X->entries)
            status = job_reject(j, "%s_starts of %s decreases or passes entries at %s %" PRId64,
                                X->major, name, X->major, i);
        else
            status = last_seen ? check_distinct(j, name, X, i, last_seen)
                               : check_increasing(j, name, X, i);
    arena_release(&memory);
    return status;
}

/* `out` holds the same matrix, and receives the range of its values. */
static accel_status check(job *j, const char *name, const compressed *X, table *out)
{
    TRY(table_check_shape(j, name, X->values, X->type, out->rows, out->columns));
    if (X->entries < 0)
        return job_reject(j, "%s has a negative number of entries", name);
    if (!X->starts || (X->entries > 0 && (!X->values || !X->indices)))
        return job_reject(j, "the values, indices or %s_starts of %s are null", X->major, name);
    TRY(check_structure(j, name, X));
    return table_measure_values(j, name, X->values, X->type, X->starts[X->slices], &out->range);
}

static compressed compressed_of(const table *X, bool by_rows, int64_t entries)
{
    return by_rows ? (compressed){X->data,       X->type,    X->rows, X->columns, entries,
                                  X->row_starts, X->indices, "row",   "column",   false}
                   : (compressed){X->data,          X->type,    X->columns, X->rows, entries,
                                  X->column_starts, X->indices, "column",   "row",   false};
}

static accel_status read_csr(job *j, const char *name, const accel_csr *view, bool any_order,
                             table *out)
{
    if (!view)
        return job_reject(j, "%s is null", name);
    *out = (table){view->values,
                   view->type,
                   view->rows,
                   view->columns,
                   .row_starts = view->row_starts,
                   .indices = view->indices};
    compressed X = compressed_of(out, true, view->entries);
    X.any_order = any_order;
    return check(j, name, &X, out);
}

accel_status table_from_csr(job *j, const char *name, const accel_csr *view, table *out)
{
    return read_csr(j, name, view, false, out);
}

accel_status table_from_graph(job *j, const char *name, const accel_csr *view, table *out)
{
    return read_csr(j, name, view, true, out);
}

accel_status table_from_csc(job *j, const char *name, const accel_csc *view, table *out)
{
    if (!view)
        return job_reject(j, "%s is null", name);
    *out = (table){view->values,
                   view->type,
                   view->rows,
                   view->columns,
                   .column_starts = view->column_starts,
                   .indices = view->indices};
    const compressed X = compressed_of(out, false, view->entries);
    return check(j, name, &X, out);
}

static void *copy_array(arena *memory, const void *array, int64_t count, size_t size)
{
    void *copy = arena_alloc(memory, count, size);
    return copy && count ? memcpy(copy, array, (size_t)count * size) : copy;
}

accel_status table_copy_csr(job *j, arena *memory, table *X)
{
    const int64_t entries = table_entries(X);
    X->data = copy_array(memory, X->data, entries, type_bytes(X->type));
    X->indices = copy_array(memory, X->indices, entries, sizeof *X->indices);
    X->row_starts = copy_array(memory, X->row_starts, X->rows + 1, sizeof *X->row_starts);
    return job_check_memory(j, memory);
}

/* Turns CSR into CSC or the reverse, by a counting sort on the minor axis. */
static accel_status swap_axes(job *j, arena *memory, const table *X, table *out)
{
    const bool by_rows = X->row_starts != NULL;
    const compressed from = compressed_of(X, by_rows, table_entries(X));
    int64_t *starts = arena_alloc_zeroed(memory, from.minor_size + 2, sizeof *starts);
    int32_t *indices = arena_alloc(memory, from.entries, sizeof *indices);
    void *values = arena_alloc(memory, from.entries, type_bytes(from.type));
    TRY(job_check_memory(j, memory));
    for (int64_t e = 0; e < from.entries; e++)
        starts[(int64_t)from.indices[e] + 2]++;
    for (int64_t i = 2; i < from.minor_size + 2; i++)
        starts[i] += starts[i - 1];
    for (int64_t i = 0; i < from.slices; i++) {
        if (i % POLL_SLICES == POLL_SLICES - 1)
            TRY(job_check_cancel(j));
        for (int64_t e = from.starts[i], end = from.starts[i + 1]; e < end; e++) {
            const int64_t to = starts[from.indices[e] + 1]++;
            indices[to] = (int32_t)i;
            store_value(values, from.type, to, load_value(from.values, from.type, e));
        }
    }
    *out = (table){values,
                   X->type,
                   X->rows,
                   X->columns,
                   .row_starts = by_rows ? NULL : starts,
                   .indices = indices,
                   .range = X->range,
                   .column_starts = by_rows ? starts : NULL};
    return ACCEL_OK;
}

typedef struct {
    const table *X;
    int64_t *starts;
    int32_t *indices;
    void *values;
} compression;

static void count_nonzeros(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const compression *c = work;
    const table X = *c->X;
    for (int64_t row = begin; row < end; row++) {
        int64_t count = 0;
        for (int64_t column = 0; column < X.columns; column++)
            count += load_value(table_row(&X, row), X.type, column) != 0;
        c->starts[row + 1] = count;
    }
}

static void copy_nonzeros(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const compression c = *(const compression *)work;
    const table X = *c.X;
    for (int64_t row = begin; row < end; row++)
        for (int64_t column = 0, to = c.starts[row], last = c.starts[row + 1]; to < last;
             column++) {
            const double value = load_value(table_row(&X, row), X.type, column);
            c.indices[to] = (int32_t)column;
            store_value(c.values, X.type, to, value);
            /* The second test ends the loop even if another thread has changed X. */
            to += (value != 0) | (last - to == X.columns - column);
        }
}

static accel_status compress(job *j, arena *memory, const table *X, table *out)
{
    compression c = {X, .starts = arena_alloc_zeroed(memory, X->rows + 1, sizeof *c.starts)};
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, X->rows, step_for_cost(X->columns), count_nonzeros, &c));
    for (int64_t row = 0; row < X->rows; row++)
        c.starts[row + 1] += c.starts[row];
    c.indices = arena_alloc(memory, c.starts[X->rows], sizeof *c.indices);
    c.values = arena_alloc(memory, c.starts[X->rows], type_bytes(X->type));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, X->rows, step_for_cost(X->columns), copy_nonzeros, &c));
    *out = (table){c.values,
                   X->type,
                   X->rows,
                   X->columns,
                   .row_starts = c.starts,
                   .indices = c.indices,
                   .range = X->range};
    return ACCEL_OK;
}

accel_status table_as_csr(job *j, arena *memory, const table *X, table *out)
{
    if (!X->row_starts)
        return X->column_starts ? swap_axes(j, memory, X, out) : compress(j, memory, X, out);
    *out = *X;
    return ACCEL_OK;
}

accel_status table_as_csc(job *j, arena *memory, const table *X, table *out)
{
    if (X->row_starts)
        return swap_axes(j, memory, X, out);
    *out = *X;
    return ACCEL_OK;
}

accel_status table_check_float32(job *j, const table *X)
{
    return isinf((float)X->range.largest)
               ? job_reject(j, "X contains a value too large for float32")
               : ACCEL_OK;
}

accel_status table_take_rows(job *j, arena *memory, const table *X, const int32_t *rows,
                             int64_t count, table *out)
{
    const size_t bytes = type_bytes(X->type);
    *out = *X;
    out->rows = count;
    if (!X->row_starts) {
        out->row_bytes = X->columns * (int64_t)bytes;
        char *data = arena_alloc(memory, count, (size_t)out->row_bytes);
        TRY(job_check_memory(j, memory));
        for (int64_t i = 0; i < count; i++)
            memcpy(data + i * out->row_bytes, table_row(X, rows[i]), (size_t)out->row_bytes);
        out->data = data;
        return ACCEL_OK;
    }
    int64_t *starts = arena_alloc(memory, count + 1, sizeof *starts);
    TRY(job_check_memory(j, memory));
    starts[0] = 0;
    for (int64_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + X->row_starts[rows[i] + 1] - X->row_starts[rows[i]];
    char *values = arena_alloc(memory, starts[count], bytes);
    int32_t *indices = arena_alloc(memory, starts[count], sizeof *indices);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < count; i++) {
        const size_t from = (size_t)X->row_starts[rows[i]], to = (size_t)starts[i];
        const size_t length = (size_t)starts[i + 1] - to;
        if (length > 0) {
            memcpy(values + to * bytes, X->data + from * bytes, length * bytes);
            memcpy(indices + to, X->indices + from, length * sizeof *indices);
        }
    }
    out->data = values;
    out->row_starts = starts;
    out->indices = indices;
    return ACCEL_OK;
}
