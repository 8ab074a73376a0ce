#include "libaccel/spatial/tree.h"

typedef struct {
    tree *tree;
    const job *job;
    float *keys, *norms; /* in row order */
    float *scratch;      /* for each worker */
    int64_t scratch_size;
    double *points; /* two for each thread, `points_size` apart */
    int64_t points_size;
    _Atomic bool zoomed;
} builder;

void tree_keys(const tree *t, const job *j, const metric *m, const int32_t *rows, int count,
               float *keys, float *norms, float *scratch)
{
    if (t->projection.count)
        projection_apply(&t->projection, j, m, rows, count, keys, norms, scratch);
    else
        for (int lane = 0; lane < count; lane++)
            norms[lane] = metric_normalize(m, rows[lane], keys + lane * t->columns);
}

static void compute_keys(void *work, int64_t begin, int64_t end, int worker)
{
    const builder *b = work;
    const tree *t = b->tree;
    for (int64_t first = begin * PANEL; first < min(end * PANEL, t->rows); first += PANEL) {
        const int count = (int)min(PANEL, t->rows - first);
        int32_t rows[PANEL];
        for (int lane = 0; lane < count; lane++)
            rows[lane] = (int32_t)(first + lane);
        tree_keys(t, b->job, t->metric, rows, count, b->keys + first * t->columns, b->norms + first,
                  b->scratch + worker * b->scratch_size);
    }
}

static void bound_rows(const builder *b, const entry *entries, int64_t count, float *box)
{
    const int64_t columns = b->tree->columns;
    float *highs = box + columns;
    for (int64_t i = 0; i < count; i++) {
        const float *key = b->keys + entry_row(entries[i]) * columns;
        for (int64_t c = 0; c < columns; c++) {
            box[c] = i > 0 && box[c] < key[c] ? box[c] : key[c];
            highs[c] = i > 0 && highs[c] > key[c] ? highs[c] : key[c];
        }
    }
}

static void zoom_if_blurred(void *state, node n, const entry *entries, int64_t count, int worker)
{
    builder *b = state;
    const tree *t = b->tree;
    double *points = b->points + worker * b->points_size;
    const zoom z = zoom_choose(t->metric, b->keys, b->norms, entries, count, points);
    if (z.scale == 0)
        return;
    t->zooms[split_index(n)] = z;
    b->zoomed = true;
    bound_rows(b, entries, count, tree_box(t, n));
    const metric zoomed = zoom_metric(t->metric, t->metric, z, points);
    for (int64_t i = 0; i < count; i++) {
        const int32_t row = entry_row(entries[i]);
        b->norms[row] = metric_normalize(&zoomed, row, b->keys + row * t->columns);
    }
}

/* A projection is kept only if it filters well as it is, and the rounding of an angle's own
 * definition is as coarse as any blur. */
static accel_status order_rows(builder *b, job *j, arena *memory, arena *scratch)
{
    tree *t = b->tree;
    const bool may_zoom = !t->ball && !t->projection.count && !metric_is_angular(t->metric);
    if (may_zoom) {
        t->zooms = arena_alloc_zeroed(memory, t->leaves, sizeof *t->zooms);
        b->points_size = round_up(2 * t->columns, 8);
        b->points = arena_alloc(scratch, j->threads, (size_t)b->points_size * sizeof(double));
        TRY(job_check_memory(j, memory));
        TRY(job_check_memory(j, scratch));
    }
    TRY(partition_rows(j, b->keys, t->rows, t->columns, t->order, t->splits,
                       may_zoom ? zoom_if_blurred : NULL, b));
    if (b->zoomed)
        job_log(j, ACCEL_LOG_DEBUG, "rows far from the others have frames of their own");
    else
        t->zooms = NULL;
    return ACCEL_OK;
}

/* The last leaf repeats its last row in the spare lanes, which leaves its box as it is. */
static int64_t row_in_lane(const tree *t, int64_t leaf, int lane)
{
    return t->order[min(leaf * PANEL + lane, t->rows - 1)];
}

void tree_image_panel(const tree *t, const job *j, int64_t leaf, float *panel, float *scratch)
{
    int32_t rows[PANEL];
    float norms[PANEL], *limits = panel + t->metric->width * PANEL;
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = (int32_t)row_in_lane(t, leaf, lane);
    metric_panel(t->metric, j, rows, panel, norms, scratch);
    for (int lane = 0; t->ball && lane < PANEL; lane++)
        ball_limits(t->ball, norms[lane], &limits[lane], &limits[PANEL + lane]);
}

static void gather_panel(const builder *b, int64_t leaf, float *panel)
{
    const tree *t = b->tree;
    float *limits = panel + t->columns * PANEL;
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        __builtin_prefetch(b->keys + row_in_lane(t, leaf + 1, lane) * t->columns);
        lanes[lane] = b->keys + row_in_lane(t, leaf, lane) * t->columns;
    }
    b->job->kernels->layout->transpose(lanes, t->columns, panel);
    for (int lane = 0; t->ball && lane < PANEL; lane++) {
        const float norm = b->norms[row_in_lane(t, leaf, lane)];
        if (t->projection.count) {
            limits[lane] = -1;
            limits[PANEL + lane] = tree_outer_limit(t, norm, 1);
        } else {
            ball_limits(t->ball, norm, &limits[lane], &limits[PANEL + lane]);
        }
    }
}

static void fill_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    const builder *b = work;
    const tree *t = b->tree;
    for (int64_t leaf = begin; leaf < end; leaf++) {
        float *panel = tree_panel(t, leaf);
        if (b->keys)
            gather_panel(b, leaf, panel);
        else
            tree_image_panel(t, b->job, leaf, panel, b->scratch + worker * b->scratch_size);
        if (!t->ball && t->extra)
            b->job->kernels->panels->square_panel(panel, t->columns, t->metric->relative);
        b->job->kernels->panels->bound_panel(panel, t->columns,
                                             tree_box(t, (node){(int32_t)leaf, (int32_t)leaf + 1}));
    }
}

static void merge_boxes(const tree *t, node n)
{
    if (node_is_leaf(n))
        return;
    merge_boxes(t, node_left(n));
    merge_boxes(t, node_right(n));
    const float *left = tree_box(t, node_left(n)), *right = tree_box(t, node_right(n));
    float *box = tree_box(t, n);
    split *s = &t->splits[split_index(n)];
    const float top = left[t->columns + s->column], bottom = right[s->column];
    s->value = 0.5F * (top + bottom);
    /* A key that both sides hold belongs with the side that holds no other. */
    if (top == right[t->columns + s->column] && left[s->column] < top)
        s->value = nextafterf(top, -INFINITY);
    if (tree_zoom(t, n))
        return;
    for (int64_t c = 0; c < t->columns; c++)
        box[c] = left[c] < right[c] ? left[c] : right[c];
    for (int64_t c = t->columns; c < 2 * t->columns; c++)
        box[c] = left[c] > right[c] ? left[c] : right[c];
}

static accel_status build(tree *t, job *j, arena *memory, arena *keys, arena *scratch)
{
    enum {
        NARROW = 8
    };
    const int64_t step = step_for_cost(PANEL * (t->metric->width + 16));
    builder b = {.tree = t, .job = j, .scratch_size = projection_scratch(t->metric)};
    b.scratch = arena_alloc(scratch, job_workers(j, t->leaves, step),
                            (size_t)b.scratch_size * sizeof(float));
    b.keys = arena_alloc(keys, t->rows, (size_t)t->columns * sizeof(float));
    b.norms = arena_alloc(keys, t->rows, sizeof(float));
    t->order = arena_alloc(memory, t->rows, sizeof *t->order);
    t->splits = arena_alloc(memory, t->leaves, sizeof *t->splits);
    t->boxes = arena_alloc(memory, 2 * (int64_t)t->leaves, 2 * (size_t)t->columns * sizeof(float));
    TRY(job_check_memory(j, scratch));
    TRY(job_check_memory(j, keys));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, t->leaves, step, compute_keys, &b));
    TRY(order_rows(&b, j, memory, scratch));

    /* Wide images are computed again, so that two copies never exist at once. */
    if (!t->projection.count && !t->zooms && t->columns > NARROW) {
        arena_release(keys);
        b.keys = NULL;
    }
    t->panels = arena_alloc(memory, t->leaves, (size_t)tree_panel_size(t) * sizeof(float));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, t->leaves, step, fill_leaves, &b));
    merge_boxes(t, tree_root(t));
    return ACCEL_OK;
}

static int64_t columns_of_squares(const tree *t)
{
    const bool multiplies = t->metric->norm == NORM_L2 && t->columns > DIRECT_COLUMNS;
    return multiplies ? divide_up(t->columns, STAGE_COLUMNS) : 0;
}

tree tree_outline(const metric *m)
{
    tree t = {.metric = m,
              .rows = m->X->rows,
              .leaves = (int32_t)divide_up(m->X->rows, PANEL),
              .columns = m->width};
    t.extra = columns_of_squares(&t);
    return t;
}

accel_status tree_build(tree *t, job *j, arena *memory, const metric *m, const ball *b)
{
    *t = tree_outline(m);
    t->ball = b;
    TRY(projection_choose(&t->projection, j, memory, m, b != NULL));
    if (t->projection.count)
        t->columns = t->projection.count;
    t->extra = b ? LIMIT_COLUMNS : columns_of_squares(t);
    if (t->projection.count)
        job_log(j, ACCEL_LOG_DEBUG, "searching along %d principal directions", (int)t->columns);
    arena keys = {0}, scratch = {0};
    const accel_status status = build(t, j, memory, &keys, &scratch);
    arena_release(&keys);
    arena_release(&scratch);
    return status;
}
