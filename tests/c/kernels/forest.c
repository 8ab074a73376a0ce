/* The entries of tree_predict_kernels. All must give the same bits. */
#include "check.h"
#include "libaccel/ops/tree_predict_kernels.h"

/* Ascending thresholds. Some are whole numbers, and others are not float32 numbers. */
static void draw_thresholds(check_run *t, binned_feature *f)
{
    f->threshold_count = draw_size(t, f->categorical, MAX_PREDICATED_THRESHOLDS, 32);
    double *thresholds = guarded_alloc_zeroed(t, f->threshold_count + 1, sizeof *thresholds);
    float *thresholds_f32 = guarded_alloc(t, f->threshold_count, sizeof *thresholds_f32);
    for (int64_t i = 0; i < f->threshold_count; i++) {
        const double offset = f->categorical || one_in(t, 2) ? 0 : draw_unit(t);
        thresholds[i] =
            f->categorical ? (double)i : ((double)(i - (f->threshold_count >> 1)) + offset) / 16;
        const float nearest = (float)thresholds[i];
        thresholds_f32[i] = nearest > thresholds[i] ? nextafterf(nearest, -INFINITY) : nearest;
    }
    f->thresholds = thresholds;
    f->thresholds_f32 = thresholds_f32;
}

typedef struct {
    threshold_bins bins;
    accel_matrix X;
    int64_t begin;
} binning_problem;

static binning_problem draw_binning_problem(check_run *t)
{
    const int64_t count = draw_size(t, 1, 20, 16),
                  rows = draw_size(t, 1, PREDICATED_ROWS, PREDICATED_ROWS);
    const int64_t numeric = count - (one_in(t, 2) ? count / 3 : 0), width = 2 * count;
    const accel_type type = one_in(t, 2) ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
    const bool by_column = one_in(t, 3);
    void *values = draw_values(t, type, rows * width, draw_kind(t, NOT_FINITE));
    binning_problem p = {
        .X = {values, type, rows, width, by_column ? 1 : width, by_column ? rows : 1},
        .bins = {.feature_count = count, .columns = 1},
        .begin = draw_size(t, 0, rows - 1, 0)};
    threshold_bins *r = &p.bins;
    r->features = guarded_alloc_zeroed(t, count, sizeof *r->features);
    for (int64_t i = 0; i < count; i++) {
        binned_feature *f = &r->features[i];
        f->feature = 2 * i + draw_between(t, 0, 1);
        f->categorical = i >= numeric;
        draw_thresholds(t, f);
        const int64_t sides = f->categorical ? 1 : draw_size(t, 1, 3, 1);
        for (int side = 0; side < 2; side++)
            f->columns[side] = sides >> side & 1 ? (uint32_t)r->columns++ : 0;
        if (!f->categorical) {
            r->first_set_column = r->columns;
            r->max_thresholds = max(r->max_thresholds, f->threshold_count);
        }
        for (int64_t row = 0; row < rows; row++)
            if (one_in(t, 3))
                store_value(values, type, row * p.X.row_stride + f->feature * p.X.column_stride,
                            f->thresholds[draw_between(t, 0, f->threshold_count)]);
        t->work[INTEGER_STEPS] += 2 * rows * f->threshold_count;
    }
    t->work[LOADS] = t->work[STORES] = rows * count;
    return p;
}

static void check_bin_panels(check_run *t)
{
    const binning_problem p = draw_binning_problem(t);
    const int64_t size = round_up(p.X.rows - p.begin, PANEL) * p.bins.columns;
    uint32_t *panels = guarded_alloc(t, size, sizeof *panels);
    RUN(t, t->kernels->forest->bin_panels(&p.bins, &p.X, p.begin, p.X.rows, panels));
    SAME_ITEMS(t, panels, size);
}

static void check_bin_block(check_run *t)
{
    const binning_problem p = draw_binning_problem(t);
    int8_t *block = guarded_alloc(t, p.bins.columns, PREDICATED_ROWS);
    RUN(t, t->kernels->forest->bin_block(&p.bins, &p.X, p.begin, p.X.rows, block));
    SAME_ITEMS(t, block, p.bins.columns * PREDICATED_ROWS);
}

static void *draw_bytes(check_run *t, int64_t count)
{
    uint8_t *bytes = guarded_alloc(t, count, 1);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)draw_bits(t);
    return bytes;
}

static void check_traverse_predicated(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 8, 16);
    const int8_t *block = draw_bytes(t, columns * PREDICATED_ROWS);
    predicated_tree tree = {.split_count = draw_size(t, 0, MAX_PREDICATED_LEAVES - 1, 30)};
    tree.splits = guarded_alloc(t, tree.split_count, sizeof *tree.splits);
    const accel_category_set *sets = draw_bytes(t, tree.split_count * (int64_t)sizeof *sets);
    uint8_t expected[PREDICATED_ROWS] = {0};
    for (int64_t i = 0; i < tree.split_count; i++) {
        predicated_split *s = &tree.splits[i];
        s->set = one_in(t, 3) ? &sets[i] : NULL;
        s->column = (uint32_t)draw_between(t, 0, columns - 1);
        s->threshold = (int8_t)draw_between(t, INT8_MIN, INT8_MAX);
        s->label = expected[draw_between(t, 0, PREDICATED_ROWS - 1)];
        for (int row = 0; row < PREDICATED_ROWS; row++) {
            const int8_t bin = block[s->column * PREDICATED_ROWS + row];
            if (expected[row] == s->label &&
                (s->set ? set_has(s->set, (uint8_t)bin) : bin > s->threshold))
                expected[row] = (uint8_t)(i + 1);
        }
    }
    uint8_t *labels = guarded_alloc(t, PREDICATED_ROWS, 1);
    RUN(t, t->kernels->forest->traverse_predicated(&tree, block, labels));
    t->work[INTEGER_STEPS] = 3.0 * tree.split_count * PREDICATED_ROWS / sizeof(int32_t);
    SAME_ITEMS(t, labels, PREDICATED_ROWS);
    EXPECT(t, memcmp(labels, expected, PREDICATED_ROWS) == 0);
}

static void check_add_values(check_run *t)
{
    const int64_t rows = draw_size(t, 1, PREDICATED_ROWS, PREDICATED_ROWS),
                  padded = round_up(rows, PANEL);
    const value_kind kind = draw_kind(t, NOT_FINITE);
    predicated_tree tree = {.split_count = draw_size(t, 0, MAX_PREDICATED_LEAVES - 1, 30)};
    tree.values = draw_doubles(t, MAX_PREDICATED_LEAVES, kind);
    uint8_t *labels = guarded_alloc(t, PREDICATED_ROWS, 1);
    for (int row = 0; row < PREDICATED_ROWS; row++)
        labels[row] = (uint8_t)draw_between(t, 0, tree.split_count);
    double *sums = draw_doubles(t, padded, kind);
    RUN(t, t->kernels->forest->add_values(&tree, labels, rows, sums));
    t->work[LOADS] = rows;
    t->work[BYTES_STORED] = rows * sizeof *sums;
    SAME_VALUES(t, sums, ACCEL_FLOAT64, padded);
}

static const table_entry entries[] = {
    KERNEL(tree_predict_kernels, bin_panels),
    KERNEL(tree_predict_kernels, bin_block),
    KERNEL(tree_predict_kernels, traverse_predicated),
    KERNEL(tree_predict_kernels, add_values),
};
const checklist forest_checks = CHECKLIST(tree_predict_kernels, entries);
