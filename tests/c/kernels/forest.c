/* The entries of tree_predict_kernels. All must give the same bits. */
#include "libaccel/ops/tree_predict_kernels.h"
#include "trial.h"

/* Ascending edges. Some are whole numbers, and others are not float32 numbers. */
static void draw_edges(trial *t, ranked_feature *f)
{
    f->edge_count = draw_size(t, f->categorical, MAX_SIEVE_EDGES, 32);
    double *edges = take_zeroed(t, f->edge_count + 1, sizeof *edges);
    float *low_edges = take(t, f->edge_count, sizeof *low_edges);
    for (int64_t i = 0; i < f->edge_count; i++) {
        const double offset = f->categorical || one_in(t, 2) ? 0 : draw_unit(t);
        edges[i] = f->categorical ? (double)i : ((double)(i - (f->edge_count >> 1)) + offset) / 16;
        const float nearest = (float)edges[i];
        low_edges[i] = nearest > edges[i] ? nextafterf(nearest, -INFINITY) : nearest;
    }
    f->edges = edges;
    f->low_edges = low_edges;
}

typedef struct {
    ranking ranking;
    accel_matrix X;
    int64_t begin;
} ranking_problem;

static ranking_problem draw_ranking_problem(trial *t)
{
    const int64_t count = draw_size(t, 1, 20, 16), rows = draw_size(t, 1, SIEVE_ROWS, SIEVE_ROWS);
    const int64_t numeric = count - (one_in(t, 2) ? count / 3 : 0), width = 2 * count;
    const accel_type type = one_in(t, 2) ? ACCEL_FLOAT64 : ACCEL_FLOAT32;
    const bool by_column = one_in(t, 3);
    void *values = draw_values(t, type, rows * width, draw_kind(t, NOT_FINITE));
    ranking_problem p = {
        .X = {values, type, rows, width, by_column ? 1 : width, by_column ? rows : 1},
        .ranking = {.feature_count = count, .columns = 1},
        .begin = draw_size(t, 0, rows - 1, 0)};
    ranking *r = &p.ranking;
    r->features = take_zeroed(t, count, sizeof *r->features);
    for (int64_t i = 0; i < count; i++) {
        ranked_feature *f = &r->features[i];
        f->feature = 2 * i + draw_between(t, 0, 1);
        f->categorical = i >= numeric;
        draw_edges(t, f);
        const int64_t sides = f->categorical ? 1 : draw_size(t, 1, 3, 1);
        for (int side = 0; side < 2; side++)
            f->columns[side] = sides >> side & 1 ? (uint32_t)r->columns++ : 0;
        if (!f->categorical) {
            r->first_set_column = r->columns;
            r->max_edges = max(r->max_edges, f->edge_count);
        }
        for (int64_t row = 0; row < rows; row++)
            if (one_in(t, 3))
                store_value(values, type, row * p.X.row_stride + f->feature * p.X.column_stride,
                            f->edges[draw_between(t, 0, f->edge_count)]);
        t->work[INTEGER_STEPS] += 2 * rows * f->edge_count;
    }
    t->work[LOADS] = t->work[STORES] = rows * count;
    return p;
}

static void check_rank_panels(trial *t)
{
    const ranking_problem p = draw_ranking_problem(t);
    const int64_t size = round_up(p.X.rows - p.begin, PANEL) * p.ranking.columns;
    uint32_t *panels = take(t, size, sizeof *panels);
    RUN(t, t->kernels->forest->rank_panels(&p.ranking, &p.X, p.begin, p.X.rows, panels));
    SAME_ITEMS(t, panels, size);
}

static void check_rank_block(trial *t)
{
    const ranking_problem p = draw_ranking_problem(t);
    int8_t *block = take(t, p.ranking.columns, SIEVE_ROWS);
    RUN(t, t->kernels->forest->rank_block(&p.ranking, &p.X, p.begin, p.X.rows, block));
    SAME_ITEMS(t, block, p.ranking.columns * SIEVE_ROWS);
}

static void *draw_bytes(trial *t, int64_t count)
{
    uint8_t *bytes = take(t, count, 1);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)draw_bits(t);
    return bytes;
}

static void check_sift(trial *t)
{
    const int64_t columns = draw_size(t, 1, 8, 16);
    const int8_t *block = draw_bytes(t, columns * SIEVE_ROWS);
    sieve_tree tree = {.split_count = draw_size(t, 0, MAX_SIEVE_LEAVES - 1, 30)};
    tree.splits = take(t, tree.split_count, sizeof *tree.splits);
    const accel_category_set *sets = draw_bytes(t, tree.split_count * (int64_t)sizeof *sets);
    uint8_t expected[SIEVE_ROWS] = {0};
    for (int64_t i = 0; i < tree.split_count; i++) {
        sieve_split *s = &tree.splits[i];
        s->set = one_in(t, 3) ? &sets[i] : NULL;
        s->column = (uint32_t)draw_between(t, 0, columns - 1);
        s->limit = (int8_t)draw_between(t, INT8_MIN, INT8_MAX);
        s->label = expected[draw_between(t, 0, SIEVE_ROWS - 1)];
        for (int row = 0; row < SIEVE_ROWS; row++) {
            const int8_t key = block[s->column * SIEVE_ROWS + row];
            if (expected[row] == s->label &&
                (s->set ? set_has(s->set, (uint8_t)key) : key > s->limit))
                expected[row] = (uint8_t)(i + 1);
        }
    }
    uint8_t *labels = take(t, SIEVE_ROWS, 1);
    RUN(t, t->kernels->forest->sift(&tree, block, labels));
    t->work[INTEGER_STEPS] = 3.0 * tree.split_count * SIEVE_ROWS / sizeof(int32_t);
    SAME_ITEMS(t, labels, SIEVE_ROWS);
    EXPECT(t, memcmp(labels, expected, SIEVE_ROWS) == 0);
}

static void check_add_values(trial *t)
{
    const int64_t rows = draw_size(t, 1, SIEVE_ROWS, SIEVE_ROWS), padded = round_up(rows, PANEL);
    const value_kind kind = draw_kind(t, NOT_FINITE);
    sieve_tree tree = {.split_count = draw_size(t, 0, MAX_SIEVE_LEAVES - 1, 30)};
    tree.values = draw_doubles(t, MAX_SIEVE_LEAVES, kind);
    uint8_t *labels = take(t, SIEVE_ROWS, 1);
    for (int row = 0; row < SIEVE_ROWS; row++)
        labels[row] = (uint8_t)draw_between(t, 0, tree.split_count);
    double *sums = draw_doubles(t, padded, kind);
    RUN(t, t->kernels->forest->add_values(&tree, labels, rows, sums));
    t->work[LOADS] = rows;
    t->work[BYTES_STORED] = rows * sizeof *sums;
    SAME_VALUES(t, sums, ACCEL_FLOAT64, padded);
}

static const table_entry entries[] = {
    KERNEL(tree_predict_kernels, rank_panels),
    KERNEL(tree_predict_kernels, rank_block),
    KERNEL(tree_predict_kernels, sift),
    KERNEL(tree_predict_kernels, add_values),
};
const checklist forest_checks = CHECKLIST(tree_predict_kernels, entries);
