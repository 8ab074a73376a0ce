#include "libaccel/algorithms/tree_predict/results.h"

#include "libaccel/core/table.h"
#include "libaccel/model/ensemble.h"

#include <string.h>

void results_start(const results *r, int64_t begin, int64_t end)
{
    if (!r->sums || mean_copies_leaves(r->request.ensemble))
        return;
    const double *start = r->request.ensemble->start;
    const size_t bytes = (size_t)r->width * sizeof(double);
    double *sums = r->sums + begin * r->width;
    if (r->request.starts)
        memmove(sums, r->request.starts + begin * r->width, (size_t)(end - begin) * bytes);
    else if (!start)
        memset(sums, 0, (size_t)(end - begin) * bytes);
    else if (r->width == 1)
        for (int64_t row = 0; row < end - begin; row++)
            sums[row] = *start;
    else
        for (int64_t row = begin; row < end; row++, sums += r->width)
            memcpy(sums, start, bytes);
}

static void store_leaves(const results *r, int64_t tree, int64_t first_row, int64_t count,
                         const int32_t *leaves)
{
    int64_t *out = r->request.leaves + tree * r->request.X->rows + first_row;
    for (int64_t row = 0; row < count; row++)
        out[row] = leaves[row];
}

static inline void add_leaves(double *restrict sums, const double *restrict values, int64_t width,
                              const int32_t *leaves, int64_t count)
{
    for (int64_t row = 0; row < count; row++)
        for (int64_t k = 0; k < width; k++)
            sums[row * width + k] += values[leaves[row] * width + k];
}

void results_add_tree(const results *r, int64_t tree, const double *values, int64_t first_row,
                      int64_t count, const int32_t *leaves)
{
    if (!r->sums) {
        store_leaves(r, tree, first_row, count, leaves);
        return;
    }
    const int64_t width = r->width;
    double *sums = r->sums + first_row * width;
    if (r->request.ensemble->combination == ACCEL_BOOSTED) {
        const double rate = r->request.ensemble->rate;
        sums += tree % width;
        for (int64_t row = 0; row < count; row++)
            sums[row * width] += rate * values[leaves[row]];
    } else if (width == 1) {
        add_leaves(sums, values, 1, leaves, count);
    } else if (width == 2) {
        add_leaves(sums, values, 2, leaves, count);
    } else if (mean_copies_leaves(r->request.ensemble)) {
        for (int64_t row = 0; row < count; row++)
            memcpy(sums + row * width, values + leaves[row] * width, (size_t)width * sizeof *sums);
    } else {
        for (int64_t row = 0; row < count; row++)
            prefetch_bytes(values + leaves[row] * width, width * (int64_t)sizeof *values);
        add_leaves(sums, values, width, leaves, count);
    }
}

void results_add_row_values(const results *r, int64_t tree, const double *row_values,
                            int64_t first_row, int64_t count, const int32_t *leaves)
{
    if (!r->sums) {
        store_leaves(r, tree, first_row, count, leaves);
        return;
    }
    const accel_ensemble *e = r->request.ensemble;
    const double rate = e->combination == ACCEL_BOOSTED ? e->rate : 1;
    double *sums = r->sums + first_row * r->width + tree % r->width;
    for (int64_t row = 0; row < count; row++)
        sums[row * r->width] += rate * row_values[row];
}

static int64_t argmax(const double *values, int64_t count)
{
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        best = values[k] > values[best] ? k : best;
    return best;
}

void results_finish(const results *r, int64_t begin, int64_t end)
{
    const accel_ensemble *e = r->request.ensemble;
    if (r->sums && e->combination == ACCEL_MEAN && e->tree_count > 1)
        for (int64_t i = begin * r->width; i < end * r->width; i++)
            r->sums[i] /= (double)e->tree_count;
    if (!r->sums || !r->request.classes)
        return;
    const bool single_score = e->combination == ACCEL_BOOSTED && r->width == 1;
    for (int64_t i = begin * e->outputs; i < end * e->outputs; i++)
        r->request.classes[i] = !single_score  ? argmax(r->sums + i * e->classes, e->classes)
                                : e->unrounded ? r->sums[i] > 0
                                               : r->sums[i] >= 0;
}
