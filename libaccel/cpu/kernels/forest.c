/* Binning rows, and the predicated traversal of small trees: see ops/tree_predict_kernels.h. */
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/ops/tree_predict_kernels.h"

#define UNROLL_PANEL _Pragma("GCC unroll 32")

enum {
    /* The features of a panel that are gathered together. */
    GATHERED_FEATURES = 16,
    /* Up to this many thresholds for each vector lane, comparing with all beats binary search. */
    THRESHOLDS_PER_LANE = 12,
    /* As many vectors of labels as stay in registers. */
    LABEL_VECTORS = PREDICATED_ROWS / BYTES < 8 ? PREDICATED_ROWS / BYTES : 8
};

typedef union {
    float f32[PANEL];
    double f64[PANEL];
} panel_column;

/* ---- Binning ---- */

INLINE void count_below_floats(const binned_feature *f, const float *values, int32_t *bin_indices)
{
    ints counts[PANEL_VECTORS] = {0};
    for (int64_t i = 0; i < f->threshold_count; i++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            counts[v] -= load_floats(values + v * FLOATS) > f->thresholds_f32[i];
    }
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        store_ints(bin_indices + v * FLOATS, counts[v]);
}

INLINE void count_below_doubles(const binned_feature *f, const double *values, int32_t *bin_indices)
{
    longs counts[2 * PANEL_VECTORS] = {0};
    for (int64_t i = 0; i < f->threshold_count; i++) {
        UNROLL
        for (int v = 0; v < 2 * PANEL_VECTORS; v++)
            counts[v] -= load_doubles(values + v * DOUBLES) > f->thresholds[i];
    }
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        store_ints(
            bin_indices + v * FLOATS,
            (ints)shuffle((floats)counts[2 * v], (floats)counts[2 * v + 1], 2 * lane_numbers()));
}

/* Runs the branchless binary searches of several lanes together. Needs at least one threshold. */
INLINE void search_thresholds(const binned_feature *f, const panel_column *values, accel_type type,
                              int32_t *bin_indices)
{
    enum {
        INTERLEAVED = 8
    };
    for (int first = 0; first < PANEL; first += INTERLEAVED) {
        const double *at[INTERLEAVED];
        double value[INTERLEAVED];
        UNROLL
        for (int i = 0; i < INTERLEAVED; i++) {
            at[i] = f->thresholds;
            value[i] = load_value(values, type, first + i);
        }
        for (int64_t left = f->threshold_count; left > 1; left -= left / 2) {
            UNROLL
            for (int i = 0; i < INTERLEAVED; i++)
                at[i] += left / 2 & -(int64_t)(at[i][left / 2 - 1] < value[i]);
        }
        UNROLL
        for (int i = 0; i < INTERLEAVED; i++)
            bin_indices[first + i] = (int32_t)(at[i] - f->thresholds) + (*at[i] < value[i]);
    }
}

INLINE void bin_column(const binned_feature *f, const panel_column *values, accel_type type,
                       int32_t *bin_indices)
{
    if (f->threshold_count > THRESHOLDS_PER_LANE * (type == ACCEL_FLOAT32 ? FLOATS : DOUBLES))
        search_thresholds(f, values, type, bin_indices);
    else if (type == ACCEL_FLOAT32)
        count_below_floats(f, values->f32, bin_indices);
    else
        count_below_doubles(f, values->f64, bin_indices);
}

/* `out` is the panel's first row in column 0. It lies in a block of bytes if `narrow`. */
INLINE void store_bins(void *out, bool narrow, int64_t column, const int32_t *bin_indices, int bias)
{
    if (narrow)
        for (int lane = 0; lane < PANEL; lane++)
            ((int8_t *)out)[column * PREDICATED_ROWS + lane] = (int8_t)(bin_indices[lane] - bias);
    else
        memcpy((uint32_t *)out + column * PANEL, bin_indices, PANEL * sizeof *bin_indices);
}

INLINE void write_columns(const binned_feature *f, const panel_column *values, accel_type type,
                          void *out, bool narrow)
{
    int32_t bin_indices[PANEL];
    bin_column(f, values, type, bin_indices);
    if (f->categorical) {
        for (int lane = 0; lane < PANEL; lane++)
            bin_indices[lane] =
                (int32_t)category_from_bin(f->thresholds, f->threshold_count, bin_indices[lane],
                                           load_value(values, type, lane));
        store_bins(out, narrow, f->columns[false], bin_indices, 0);
        return;
    }
    /* No threshold is below NaN, so its bin index is already the smallest. */
    if (f->columns[true])
        store_bins(out, narrow, f->columns[true], bin_indices, BIN_BIAS);
    if (f->columns[false]) {
        for (int lane = 0; lane < PANEL; lane++)
            bin_indices[lane] |= -(isnan(load_value(values, type, lane)) != 0);
        store_bins(out, narrow, f->columns[false], bin_indices, BIN_BIAS);
    }
}

/* Bins rows [first, last]. Unused lanes repeat the last row. */
INLINE void bin_panel(const threshold_bins *bins, const accel_matrix *X, accel_type type,
                      int64_t first, int64_t last, void *out, bool narrow)
{
    const accel_matrix v = *X;
    const int64_t size = (int64_t)type_bytes(type);
    const int64_t ahead = first + 2 * PANEL <= v.rows ? PANEL * v.row_stride * size : 0;
    for (int64_t done = 0; done < bins->feature_count; done += GATHERED_FEATURES) {
        const binned_feature *features = bins->features + done;
        const int64_t count = min(GATHERED_FEATURES, bins->feature_count - done);
        int64_t offsets[GATHERED_FEATURES];
        for (int i = 0; i < GATHERED_FEATURES; i++)
            offsets[i] = features[min(i, count - 1)].feature * v.column_stride * size;
        panel_column values[GATHERED_FEATURES];
        for (int lane = 0; lane < PANEL; lane++) {
            const char *row = (const char *)v.data + min(first + lane, last) * v.row_stride * size;
            __builtin_prefetch(row + ahead + offsets[0], 0, 2);
            __builtin_prefetch(row + ahead + offsets[GATHERED_FEATURES / 2], 0, 2);
            UNROLL
            for (int i = 0; i < GATHERED_FEATURES; i++)
                memcpy((char *)&values[i] + lane * size, row + offsets[i], (size_t)size);
        }
        for (int64_t i = 0; i < count; i++)
            write_columns(&features[i], &values[i], type, out, narrow);
    }
}

INLINE void bin_any_panel(const threshold_bins *bins, const accel_matrix *X, int64_t first,
                          int64_t last, void *out, bool narrow)
{
    if (X->type == ACCEL_FLOAT32)
        bin_panel(bins, X, ACCEL_FLOAT32, first, last, out, narrow);
    else
        bin_panel(bins, X, ACCEL_FLOAT64, first, last, out, narrow);
}

static void bin_panels(const threshold_bins *bins, const accel_matrix *X, int64_t begin,
                       int64_t end, uint32_t *panels)
{
    for (int64_t first = begin; first < end; first += PANEL, panels += bins->columns * PANEL) {
        memset(panels, 0, PANEL * sizeof *panels);
        bin_any_panel(bins, X, first, end - 1, panels, false);
    }
}

static void bin_block(const threshold_bins *bins, const accel_matrix *X, int64_t begin, int64_t end,
                      int8_t *block)
{
    for (int64_t first = begin; first < end; first += PANEL)
        bin_any_panel(bins, X, first, end - 1, block + (first - begin), true);
}

/* ---- Predicated traversal ---- */

INLINE void traverse_block_part(const predicated_tree *tree, const int8_t *part, uint8_t *out)
{
    bytes labels[LABEL_VECTORS] = {0};
    unsigned_bytes new_label = {0};
    for (const predicated_split *s = tree->splits; s < tree->splits + tree->split_count; s++) {
        const int8_t *bins = part + (size_t)s->column * PREDICATED_ROWS;
        const bytes old = splat_byte((int8_t)s->label), threshold = splat_byte(s->threshold);
        new_label += 1;
        if (s->set) {
            UNROLL
            for (int v = 0; v < LABEL_VECTORS; v++)
                labels[v] = replace_if_over(labels[v], old, (bytes)new_label, (bytes){0},
                                            members_of(s->set->words, bins + v * BYTES));
        } else {
            UNROLL
            for (int v = 0; v < LABEL_VECTORS; v++)
                labels[v] = replace_if_over(labels[v], old, (bytes)new_label,
                                            load_bytes(bins + v * BYTES), threshold);
        }
    }
    UNROLL
    for (int v = 0; v < LABEL_VECTORS; v++)
        store_ints((int32_t *)(out + v * BYTES), (ints)labels[v]);
}

static void traverse_predicated(const predicated_tree *tree, const int8_t *block, uint8_t *labels)
{
    for (int first = 0; first < PREDICATED_ROWS; first += LABEL_VECTORS * BYTES)
        traverse_block_part(tree, block + first, labels + first);
}

static void add_values(const predicated_tree *tree, const uint8_t *labels, int64_t rows,
                       double *sums)
{
    const double *values = tree->values;
    for (int64_t first = 0; first < rows; first += PANEL) {
        UNROLL
        for (int64_t row = first; row < first + PANEL; row += DOUBLES) {
            doubles found;
            UNROLL
            for (int lane = 0; lane < DOUBLES; lane++)
                found[lane] = values[labels[row + lane]];
            store_doubles(sums + row, load_doubles(sums + row) + found);
        }
    }
}

const tree_predict_kernels PER_ISA(forest) = {bin_panels, bin_block, traverse_predicated,
                                              add_values};
