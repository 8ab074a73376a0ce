/* Finds the lightest edge between every two components, in one pass over the tiles of their rows.
 * Where boxes skip little, that costs half as much as one search, and serves all later rounds.
 * Float32 products filter the pairs, by the test in cpu/kernels/products.c. */
#include "libaccel/algorithms/hdbscan/boruvka.h"

#include <pthread.h>

enum {
    MOST_TASK_LEAVES = 4
};

/* A place is a row's index once the rows are sorted by component. Duplicates have none. */
typedef struct {
    const boruvka *state;
    const metric *metric;
    int32_t places, leaves;
    int32_t *rows, *positions, *components; /* by place; `rows` fills its last panel */
    float *panels, *norms;                  /* as metric_panel() and square_panel() write them */
    int64_t panel_size;
    float *scratch; /* for each worker, the normalized rows of a task */
    /* By [lower component][higher component]. */
    edge *edges;
    _Atomic double *weights;
    pthread_mutex_t lock; /* for writing those */
} table_pass;

/* Pairs of places that wait for their exact distances. */
typedef struct {
    int32_t from[PAIRS], to[PAIRS];
    int count;
} waiting_pairs;

static int64_t cell_of(const table_pass *t, int32_t from, int32_t to)
{
    return (int64_t)t->components[from] * t->state->component_count + t->components[to];
}

static void measure_pairs(table_pass *t, waiting_pairs *w)
{
    const boruvka *b = t->state;
    const metric *m = t->metric;
    int32_t rows[PAIRS], other_rows[PAIRS];
    double reduced[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        rows[i] = t->rows[w->from[min(i, w->count - 1)]];
        other_rows[i] = t->rows[w->to[min(i, w->count - 1)]];
    }
    metric_reduced_pairs(b->job, m, rows, m, other_rows, reduced);
    pthread_mutex_lock(&t->lock);
    for (int i = 0; i < w->count; i++) {
        const int64_t cell = cell_of(t, w->from[i], w->to[i]);
        const edge e = edge_between(b, t->positions[w->from[i]], t->positions[w->to[i]],
                                    metric_distance(m, reduced[i]));
        if (!edge_is_lighter(b, e, t->edges[cell]))
            continue;
        t->edges[cell] = e;
        atomic_store_explicit(&t->weights[cell], e.weight, memory_order_relaxed);
    }
    pthread_mutex_unlock(&t->lock);
    w->count = 0;
}

/* Half of each lane's deflated squared norm. */
static const float *half_squares(const table_pass *t, int32_t leaf)
{
    return t->panels + (leaf + 1) * t->panel_size - PANEL;
}

/* Filters the pairs of one place and a leaf, given their products. */
static void filter_pairs(table_pass *t, int32_t from, int32_t leaf, const float *products,
                         waiting_pairs *w)
{
    const boruvka *b = t->state;
    const float own = half_squares(t, from / PANEL)[from % PANEL], *others = half_squares(t, leaf);
    double weight = -1;
    float least = INFINITY;
    for (int32_t to = leaf * PANEL, component = -1;
         to < min((leaf + 1) * (int64_t)PANEL, t->places); to++) {
        if (t->components[to] != component) {
            component = t->components[to];
            weight = atomic_load_explicit(&t->weights[cell_of(t, from, to)], memory_order_relaxed);
            const double reduced = metric_reduce(t->metric, weight * b->alpha);
            least =
                b->cores[t->positions[from]] > weight
                    ? INFINITY
                    : own - 0.5F * metric_outer_limit(t->metric, t->norms[from],
                                                      metric_normalized_radius(t->metric, reduced));
        }
        if (products[to % PANEL] - others[to % PANEL] < least ||
            b->cores[t->positions[to]] > weight)
            continue;
        w->from[w->count] = from;
        w->to[w->count++] = to;
        if (w->count == PAIRS) {
            measure_pairs(t, w);
            component = -1;
        }
    }
}

/* Each later leaf is read once for the whole range. */
static void measure_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    table_pass *t = work;
    job *j = t->state->job;
    const int64_t width = t->metric->width;
    const int32_t first = (int32_t)begin * PANEL, last = (int32_t)min(end * PANEL, t->places);
    float *rows = t->scratch + worker * width * MOST_TASK_LEAVES * PANEL;
    for (int32_t place = first; place < last; place++)
        (void)metric_normalize(t->metric, t->rows[place], rows + (place - first) * width);
    waiting_pairs w = {.count = 0};
    float products[MOST_TASK_LEAVES * PANEL][PANEL];
    for (int32_t leaf = (int32_t)begin, count = 0; leaf < t->leaves && !job_should_stop(j, worker);
         leaf++) {
        const int32_t highest = t->components[min((leaf + 1) * (int64_t)PANEL, t->places) - 1];
        while (first + count < last && t->components[first + count] < highest)
            count++;
        j->kernels->panels->multiply(t->panels + leaf * t->panel_size, PANEL, width, rows, count,
                                     *products);
        for (int32_t i = 0; i < count; i++)
            filter_pairs(t, first + i, leaf, products[i], &w);
    }
    if (w.count)
        measure_pairs(t, &w);
}

static void fill_panels(void *work, int64_t begin, int64_t end, int worker)
{
    const table_pass *t = work;
    const job *j = t->state->job;
    const metric *m = t->metric;
    for (int64_t leaf = begin; leaf < end; leaf++) {
        float *panel = t->panels + leaf * t->panel_size;
        metric_panel(m, j, t->rows + leaf * PANEL, panel, t->norms + leaf * PANEL,
                     t->scratch + worker * m->width * MOST_TASK_LEAVES * PANEL);
        j->kernels->panels->square_panel(panel, m->width, m->relative);
    }
}

static accel_status sort_by_component(table_pass *t, arena *memory)
{
    const boruvka *b = t->state;
    sort_item *items = arena_alloc(memory, b->rows, 2 * sizeof *items);
    t->rows = arena_alloc(memory, round_up(b->rows, PANEL), sizeof *t->rows);
    t->positions = arena_alloc(memory, b->rows, sizeof *t->positions);
    t->components = arena_alloc(memory, b->rows, sizeof *t->components);
    TRY(job_check_memory(b->job, memory));
    for (int64_t position = 0; position < b->rows; position++)
        if (!b->is_duplicate[position])
            items[t->places++] = sort_item_make((uint32_t)b->components[position], position);
    sort_in_place(items, items + b->rows, t->places);
    t->leaves = (int32_t)divide_up(t->places, PANEL);
    for (int32_t place = 0; place < t->places; place++) {
        t->positions[place] = sort_item_index(items[place]);
        t->components[place] = (int32_t)sort_item_key(items[place]);
    }
    for (int64_t place = 0; place < (int64_t)t->leaves * PANEL; place++)
        t->rows[place] = b->order[t->positions[min(place, t->places - 1)]];
    return ACCEL_OK;
}

static accel_status fill_table(table_pass *t, arena *memory)
{
    job *j = t->state->job;
    const int64_t count = t->state->component_count, width = t->metric->width;
    TRY(sort_by_component(t, memory));
    const int64_t step = clamp(t->leaves / (8 * j->threads), 1, MOST_TASK_LEAVES);
    t->panel_size = (width + divide_up(width, STAGE_COLUMNS)) * PANEL;
    t->panels = arena_alloc(memory, t->leaves, (size_t)t->panel_size * sizeof(float));
    t->norms = arena_alloc(memory, t->leaves, PANEL * sizeof(float));
    t->scratch = arena_alloc(memory, job_workers(j, t->leaves, step) * width,
                             MOST_TASK_LEAVES * PANEL * sizeof(float));
    t->weights = arena_alloc(memory, count * count, sizeof *t->weights);
    TRY(job_check_memory(j, memory));
    for (int64_t cell = 0; cell < count * count; cell++) {
        t->edges[cell] = NO_EDGE;
        atomic_init(&t->weights[cell], cell / count < cell % count ? INFINITY : -1);
    }
    TRY(job_parallel(j, t->leaves, step, fill_panels, t));
    return job_parallel(j, t->leaves, step, measure_leaves, t);
}

accel_status edge_table_create(const boruvka *b, arena *memory, const metric *m, edge_table *edges)
{
    edges->count = (int64_t)b->component_count * b->component_count;
    edges->edges = arena_alloc(memory, edges->count, sizeof *edges->edges);
    TRY(job_check_memory(b->job, memory));
    table_pass t = {
        .state = b, .metric = m, .edges = edges->edges, .lock = PTHREAD_MUTEX_INITIALIZER};
    arena scratch = {0};
    const accel_status status = fill_table(&t, &scratch);
    arena_release(&scratch);
    pthread_mutex_destroy(&t.lock);
    return status;
}

void edge_table_offer(const boruvka *b, const edge_table *edges)
{
    for (const edge *e = edges->edges; e < edges->edges + edges->count; e++)
        if (e->to >= 0 && b->components[e->from] != b->components[e->to]) {
            offer_edge(b, *e);
            offer_edge(b, (edge){e->weight, e->distance, e->to, e->from});
        }
}
