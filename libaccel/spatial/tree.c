#include "libaccel/spatial/tree.h"

typedef struct {
    kd_tree *tree;
    const job *job;
    float *coords, *norms; /* in row order */
    float *scratch;        /* for each worker */
    int64_t scratch_size;
    double *points; /* two for each thread, `points_size` apart */
    int64_t points_size;
    _Atomic bool has_local;
} builder;

void tree_coordinates(const kd_tree *t, const job *j, const metric *m, const int32_t *rows,
                      int count, float *coords, float *norms, float *scratch)
{
    if (t->projection.count)
        projection_apply(&t->projection, j, m, rows, count, coords, norms, scratch);
    else
        for (int lane = 0; lane < count; lane++)
            norms[lane] = metric_normalize(m, rows[lane], coords + lane * t->columns);
}

static void compute_coordinates(void *work, int64_t begin, int64_t end, int worker)
{
    const builder *b = work;
    const kd_tree *t = b->tree;
    for (int64_t first = begin * PANEL; first < min(end * PANEL, t->rows); first += PANEL) {
        const int count = (int)min(PANEL, t->rows - first);
        int32_t rows[PANEL];
        for (int lane = 0; lane < count; lane++)
            rows[lane] = (int32_t)(first + lane);
        tree_coordinates(t, b->job, t->metric, rows, count, b->coords + first * t->columns,
                         b->norms + first, b->scratch + worker * b->scratch_size);
    }
}

static void bound_rows(const builder *b, const sort_item *items, int64_t count, float *box)
{
    const int64_t columns = b->tree->columns;
    float *highs = box + columns;
    for (int64_t i = 0; i < count; i++) {
        const float *point = b->coords + sort_item_index(items[i]) * columns;
        for (int64_t c = 0; c < columns; c++) {
            box[c] = i > 0 && box[c] < point[c] ? box[c] : point[c];
            highs[c] = i > 0 && highs[c] > point[c] ? highs[c] : point[c];
        }
    }
}

static void add_local_transform_if_needed(void *state, kd_node n, const sort_item *items,
                                          int64_t count, int worker)
{
    builder *b = state;
    const kd_tree *t = b->tree;
    double *points = b->points + worker * b->points_size;
    const local_transform local =
        local_transform_choose(t->metric, b->coords, b->norms, items, count, points);
    if (local.scale == 0)
        return;
    t->local_transforms[split_index(n)] = local;
    b->has_local = true;
    bound_rows(b, items, count, tree_box(t, n));
    const metric transformed = local_transform_metric(t->metric, t->metric, local, points);
    for (int64_t i = 0; i < count; i++) {
        const int32_t row = sort_item_index(items[i]);
        b->norms[row] = metric_normalize(&transformed, row, b->coords + row * t->columns);
    }
}

/* Two kinds of index have no use for local transforms. A projection is kept only if it filters well
 * as it is, and the exact angular distances round as coarsely as the filter does. */
static accel_status order_rows(builder *b, job *j, arena *memory, arena *scratch)
{
    kd_tree *t = b->tree;
    const bool may_use_local =
        !t->predicate && !t->projection.count && !metric_is_angular(t->metric);
    if (may_use_local) {
        t->local_transforms = arena_alloc_zeroed(memory, t->leaves, sizeof *t->local_transforms);
        b->points_size = round_up(2 * t->columns, 8);
        b->points = arena_alloc(scratch, j->threads, (size_t)b->points_size * sizeof(double));
        TRY(job_check_memory(j, memory));
        TRY(job_check_memory(j, scratch));
    }
    TRY(kd_partition(j, b->coords, t->rows, t->columns, t->order, t->splits,
                     may_use_local ? add_local_transform_if_needed : NULL, b));
    if (b->has_local)
        job_log(j, ACCEL_LOG_DEBUG, "rows far from the others have local transforms");
    else
        t->local_transforms = NULL;
    return ACCEL_OK;
}

/* The last leaf repeats its last row in the unused lanes, which leaves its box as it is. */
static int64_t row_in_lane(const kd_tree *t, int64_t leaf, int lane)
{
    return t->order[min(leaf * PANEL + lane, t->rows - 1)];
}

/* Writes a leaf's normalized rows as a panel, and after them its limits if the tree has a
 * predicate. `scratch` holds PANEL normalized rows. */
static void normalize_panel(const kd_tree *t, const job *j, int64_t leaf, float *panel,
                            float *scratch)
{
    int32_t rows[PANEL];
    float norms[PANEL], *limits = panel + t->metric->width * PANEL;
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = (int32_t)row_in_lane(t, leaf, lane);
    metric_panel(t->metric, j, rows, panel, norms, scratch);
    for (int lane = 0; t->predicate && lane < PANEL; lane++)
        radius_predicate_limits(t->predicate, norms[lane], &limits[lane], &limits[PANEL + lane]);
}

static void gather_panel(const builder *b, int64_t leaf, float *panel)
{
    const kd_tree *t = b->tree;
    float *limits = panel + t->columns * PANEL;
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        __builtin_prefetch(b->coords + row_in_lane(t, leaf + 1, lane) * t->columns);
        lanes[lane] = b->coords + row_in_lane(t, leaf, lane) * t->columns;
    }
    b->job->kernels->layout->transpose(lanes, t->columns, panel);
    for (int lane = 0; t->predicate && lane < PANEL; lane++) {
        const float norm = b->norms[row_in_lane(t, leaf, lane)];
        if (t->projection.count) {
            limits[lane] = -1;
            limits[PANEL + lane] = tree_outer_limit(t, norm, 1);
        } else {
            radius_predicate_limits(t->predicate, norm, &limits[lane], &limits[PANEL + lane]);
        }
    }
}

static void fill_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    const builder *b = work;
    const kd_tree *t = b->tree;
    for (int64_t leaf = begin; leaf < end; leaf++) {
        float *panel = tree_panel(t, leaf);
        if (b->coords)
            gather_panel(b, leaf, panel);
        else
            normalize_panel(t, b->job, leaf, panel, b->scratch + worker * b->scratch_size);
        if (!t->predicate && t->extra_columns)
            b->job->kernels->panels->square_panel(panel, t->columns, t->metric->relative);
        b->job->kernels->panels->bound_panel(
            panel, t->columns, tree_box(t, (kd_node){(int32_t)leaf, (int32_t)leaf + 1}));
    }
}

static void merge_boxes(const kd_tree *t, kd_node n)
{
    if (node_is_leaf(n))
        return;
    merge_boxes(t, node_left(n));
    merge_boxes(t, node_right(n));
    const float *left = tree_box(t, node_left(n)), *right = tree_box(t, node_right(n));
    float *box = tree_box(t, n);
    kd_split *s = &t->splits[split_index(n)];
    const float top = left[t->columns + s->column], bottom = right[s->column];
    s->value = 0.5F * (top + bottom);
    /* A value that both sides hold belongs with the side that holds no other. */
    if (top == right[t->columns + s->column] && left[s->column] < top)
        s->value = nextafterf(top, -INFINITY);
    if (tree_local_transform(t, n))
        return;
    for (int64_t c = 0; c < t->columns; c++)
        box[c] = left[c] < right[c] ? left[c] : right[c];
    for (int64_t c = t->columns; c < 2 * t->columns; c++)
        box[c] = left[c] > right[c] ? left[c] : right[c];
}

static accel_status build(kd_tree *t, job *j, arena *memory, arena *coords, arena *scratch)
{
    enum {
        NARROW = 8
    };
    const int64_t step = step_for_cost(PANEL * (t->metric->width + 16));
    builder b = {.tree = t, .job = j, .scratch_size = projection_scratch(t->metric)};
    b.scratch = arena_alloc(scratch, job_workers(j, t->leaves, step),
                            (size_t)b.scratch_size * sizeof(float));
    b.coords = arena_alloc(coords, t->rows, (size_t)t->columns * sizeof(float));
    b.norms = arena_alloc(coords, t->rows, sizeof(float));
    t->order = arena_alloc(memory, t->rows, sizeof *t->order);
    t->splits = arena_alloc(memory, t->leaves, sizeof *t->splits);
    t->boxes = arena_alloc(memory, 2 * (int64_t)t->leaves, 2 * (size_t)t->columns * sizeof(float));
    TRY(job_check_memory(j, scratch));
    TRY(job_check_memory(j, coords));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, t->leaves, step, compute_coordinates, &b));
    TRY(order_rows(&b, j, memory, scratch));

    /* Wide rows are normalized again, so that two copies never exist at once. */
    if (!t->projection.count && !t->local_transforms && t->columns > NARROW) {
        arena_release(coords);
        b.coords = NULL;
    }
    t->panels = arena_alloc(memory, t->leaves, (size_t)tree_panel_size(t) * sizeof(float));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, t->leaves, step, fill_leaves, &b));
    merge_boxes(t, tree_root(t));
    return ACCEL_OK;
}

static int64_t columns_of_squares(const kd_tree *t)
{
    const bool multiplies = t->metric->norm == NORM_L2 && t->columns > DIRECT_COLUMNS;
    return multiplies ? divide_up(t->columns, STAGE_COLUMNS) : 0;
}

kd_tree tree_sizes_only(const metric *m)
{
    kd_tree t = {.metric = m,
                 .rows = m->X->rows,
                 .leaves = (int32_t)divide_up(m->X->rows, PANEL),
                 .columns = m->width};
    t.extra_columns = columns_of_squares(&t);
    return t;
}

accel_status tree_build(kd_tree *t, job *j, arena *memory, const metric *m,
                        const radius_predicate *predicate)
{
    *t = tree_sizes_only(m);
    t->predicate = predicate;
    TRY(projection_choose(&t->projection, j, memory, m, predicate != NULL));
    if (t->projection.count)
        t->columns = t->projection.count;
    t->extra_columns = predicate ? LIMIT_COLUMNS : columns_of_squares(t);
    if (t->projection.count)
        job_log(j, ACCEL_LOG_DEBUG, "searching along %d principal directions", (int)t->columns);
    arena coords = {0}, scratch = {0};
    const accel_status status = build(t, j, memory, &coords, &scratch);
    arena_release(&coords);
    arena_release(&scratch);
    return status;
}
