/* Ranks of rows, and the sieve: see forest/ranking.h and forest/sieve.h. */
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/ops/tree_predict_kernels.h"

#define UNROLL_PANEL _Pragma("GCC unroll 32")

enum {
    /* The features of a panel that are gathered together. */
    GATHERED = 16,
    /* Up to this many edges for each lane of a vector, trying all beats a search. */
    EDGES_PER_LANE = 12,
    /* As many vectors of labels as stay in registers. */
    SIFTED = SIEVE_ROWS / BYTES < 8 ? SIEVE_ROWS / BYTES : 8
};

typedef union {
    float f32[PANEL];
    double f64[PANEL];
} panel_column;

/* ---- Ranks ---- */

INLINE void count_below_floats(const ranked_feature *f, const float *values, int32_t *ranks)
{
    ints counts[PANEL_VECTORS] = {0};
    for (int64_t i = 0; i < f->edge_count; i++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            counts[v] -= load_floats(values + v * FLOATS) > f->low_edges[i];
    }
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        store_ints(ranks + v * FLOATS, counts[v]);
}

INLINE void count_below_doubles(const ranked_feature *f, const double *values, int32_t *ranks)
{
    longs counts[2 * PANEL_VECTORS] = {0};
    for (int64_t i = 0; i < f->edge_count; i++) {
        UNROLL
        for (int v = 0; v < 2 * PANEL_VECTORS; v++)
            counts[v] -= load_doubles(values + v * DOUBLES) > f->edges[i];
    }
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        store_ints(
            ranks + v * FLOATS,
            (ints)shuffle((floats)counts[2 * v], (floats)counts[2 * v + 1], 2 * lane_numbers()));
}

/* The binary searches of a few lanes advance together, with no branch. There is at least one edge.
 */
INLINE void search_edges(const ranked_feature *f, const panel_column *values, accel_type type,
                         int32_t *ranks)
{
    enum {
        ABREAST = 8
    };
    for (int first = 0; first < PANEL; first += ABREAST) {
        const double *at[ABREAST];
        double value[ABREAST];
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            at[i] = f->edges;
            value[i] = load_value(values, type, first + i);
        }
        for (int64_t left = f->edge_count; left > 1; left -= left / 2) {
            UNROLL
            for (int i = 0; i < ABREAST; i++)
                at[i] += left / 2 & -(int64_t)(at[i][left / 2 - 1] < value[i]);
        }
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            ranks[first + i] = (int32_t)(at[i] - f->edges) + (*at[i] < value[i]);
    }
}

INLINE void rank_column(const ranked_feature *f, const panel_column *values, accel_type type,
                        int32_t *ranks)
{
    if (f->edge_count > EDGES_PER_LANE * (type == ACCEL_FLOAT32 ? FLOATS : DOUBLES))
        search_edges(f, values, type, ranks);
    else if (type == ACCEL_FLOAT32)
        count_below_floats(f, values->f32, ranks);
    else
        count_below_doubles(f, values->f64, ranks);
}

/* `keys` points at the panel's part of column 0, in a sieve's block if `narrow`. */
INLINE void store_keys(void *keys, bool narrow, int64_t column, const int32_t *ranks, int bias)
{
    if (narrow)
        for (int lane = 0; lane < PANEL; lane++)
            ((int8_t *)keys)[column * SIEVE_ROWS + lane] = (int8_t)(ranks[lane] - bias);
    else
        memcpy((uint32_t *)keys + column * PANEL, ranks, PANEL * sizeof *ranks);
}

INLINE void write_columns(const ranked_feature *f, const panel_column *values, accel_type type,
                          void *keys, bool narrow)
{
    int32_t ranks[PANEL];
    rank_column(f, values, type, ranks);
    if (f->categorical) {
        for (int lane = 0; lane < PANEL; lane++)
            ranks[lane] = (int32_t)category_at(f->edges, f->edge_count, ranks[lane],
                                               load_value(values, type, lane));
        store_keys(keys, narrow, f->columns[false], ranks, 0);
        return;
    }
    /* No edge is below NaN, so its rank is already the least. */
    if (f->columns[true])
        store_keys(keys, narrow, f->columns[true], ranks, RANK_BIAS);
    if (f->columns[false]) {
        for (int lane = 0; lane < PANEL; lane++)
            ranks[lane] |= -(isnan(load_value(values, type, lane)) != 0);
        store_keys(keys, narrow, f->columns[false], ranks, RANK_BIAS);
    }
}

/* The last row also stands in the spare lanes. */
INLINE void rank_panel(const ranking *r, const accel_matrix *X, accel_type type, int64_t first,
                       int64_t last, void *keys, bool narrow)
{
    const accel_matrix v = *X;
    const int64_t size = (int64_t)type_bytes(type);
    const int64_t ahead = first + 2 * PANEL <= v.rows ? PANEL * v.row_stride * size : 0;
    for (int64_t done = 0; done < r->feature_count; done += GATHERED) {
        const ranked_feature *features = r->features + done;
        const int64_t count = min(GATHERED, r->feature_count - done);
        int64_t offsets[GATHERED];
        for (int i = 0; i < GATHERED; i++)
            offsets[i] = features[min(i, count - 1)].feature * v.column_stride * size;
        panel_column values[GATHERED];
        for (int lane = 0; lane < PANEL; lane++) {
            const char *row = (const char *)v.data + min(first + lane, last) * v.row_stride * size;
            __builtin_prefetch(row + ahead + offsets[0], 0, 2);
            __builtin_prefetch(row + ahead + offsets[GATHERED / 2], 0, 2);
            UNROLL
            for (int i = 0; i < GATHERED; i++)
                memcpy((char *)&values[i] + lane * size, row + offsets[i], (size_t)size);
        }
        for (int64_t i = 0; i < count; i++)
            write_columns(&features[i], &values[i], type, keys, narrow);
    }
}

INLINE void rank_any_panel(const ranking *r, const accel_matrix *X, int64_t first, int64_t last,
                           void *keys, bool narrow)
{
    if (X->type == ACCEL_FLOAT32)
        rank_panel(r, X, ACCEL_FLOAT32, first, last, keys, narrow);
    else
        rank_panel(r, X, ACCEL_FLOAT64, first, last, keys, narrow);
}

static void rank_panels(const ranking *r, const accel_matrix *X, int64_t begin, int64_t end,
                        uint32_t *panels)
{
    for (int64_t first = begin; first < end; first += PANEL, panels += r->columns * PANEL) {
        memset(panels, 0, PANEL * sizeof *panels);
        rank_any_panel(r, X, first, end - 1, panels, false);
    }
}

static void rank_block(const ranking *r, const accel_matrix *X, int64_t begin, int64_t end,
                       int8_t *block)
{
    for (int64_t first = begin; first < end; first += PANEL)
        rank_any_panel(r, X, first, end - 1, block + (first - begin), true);
}

/* ---- The sieve ---- */

INLINE void sift_part(const sieve_tree *tree, const int8_t *part, uint8_t *out)
{
    bytes labels[SIFTED] = {0};
    unsigned_bytes fresh = {0};
    for (const sieve_split *s = tree->splits; s < tree->splits + tree->split_count; s++) {
        const int8_t *keys = part + (size_t)s->column * SIEVE_ROWS;
        const bytes old = splat_byte((int8_t)s->label), limit = splat_byte(s->limit);
        fresh += 1;
        if (s->set) {
            UNROLL
            for (int v = 0; v < SIFTED; v++)
                labels[v] = replace_if_over(labels[v], old, (bytes)fresh, (bytes){0},
                                            members_of(s->set->words, keys + v * BYTES));
        } else {
            UNROLL
            for (int v = 0; v < SIFTED; v++)
                labels[v] = replace_if_over(labels[v], old, (bytes)fresh,
                                            load_bytes(keys + v * BYTES), limit);
        }
    }
    UNROLL
    for (int v = 0; v < SIFTED; v++)
        store_ints((int32_t *)(out + v * BYTES), (ints)labels[v]);
}

static void sift(const sieve_tree *tree, const int8_t *block, uint8_t *labels)
{
    for (int first = 0; first < SIEVE_ROWS; first += SIFTED * BYTES)
        sift_part(tree, block + first, labels + first);
}

static void add_values(const sieve_tree *tree, const uint8_t *labels, int64_t rows, double *sums)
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

const tree_predict_kernels PER_ISA(forest) = {rank_panels, rank_block, sift, add_values};
