/* The rounds of Boruvka's algorithm. Most edges come from the neighbour lists that gave the core
 * distances, and a search finds the rest. */
#include "libaccel/algorithms/hdbscan/boruvka.h"

#include "libaccel/algorithms/neighbors/core_distances.h"
#include "libaccel/core/union_find.h"

#include <inttypes.h>

typedef enum {
    NO_TIE,
    TIE,
    ONLY_COPIES
} tie_evidence;

typedef struct {
    boruvka state;
    const metric *metric;
    int32_t *positions; /* by row */
    /* Each position's nearest neighbours. A list that is shorter than `listed` repeats its last. */
    int64_t listed;
    int32_t *neighbours;
    double *distances;
    /* By component. */
    set_parent *parents;
    int32_t *numbers, *sizes;
    edge *edges; /* the result so far */
    int64_t edge_count;
    /* The ways to find the other edges. Each is made when it is first needed. */
    arena *memory, search_memory;
    edge_search *search;
    distance_rows distance_rows;
    edge_table table;
    uint8_t *ties; /* by position, a tie_evidence */
} spanning;

/* Looks for two rows that differ, but are equally far, among the nearest few that differ. */
static tie_evidence find_tie(const spanning *s, const neighbour *list, int64_t count)
{
    const table *X = s->metric->X;
    if (list[count - 1].distance == 0)
        return ONLY_COPIES;
    for (int64_t i = 1, distinct = 1; i < count && distinct < s->listed; i++) {
        const bool is_equally_far = list[i].distance == list[i - 1].distance;
        if (is_equally_far && list[i].distance > 0 &&
            (X->row_starts || !rows_are_equal(X, list[i].row, list[i - 1].row)))
            return TIE;
        distinct += !is_equally_far;
    }
    return NO_TIE;
}

static void keep_neighbours(void *state, int64_t query, const neighbour *list, int64_t count,
                            int worker)
{
    (void)worker;
    const spanning *s = state;
    const int64_t position = s->positions[query];
    for (int64_t i = 0; i < s->listed; i++) {
        s->neighbours[position * s->listed + i] = s->positions[list[min(i, count - 1)].row];
        s->distances[position * s->listed + i] = list[min(i, count - 1)].distance;
    }
    s->ties[position] = (uint8_t)find_tie(s, list, count);
    s->state.unlisted[position] = list[min(s->listed, count) - 1].distance;
}

static void add_edge(spanning *s, edge e)
{
    const boruvka *b = &s->state;
    const int32_t from = set_find(s->parents, b->components[e.from]);
    const int32_t to = set_find(s->parents, b->components[e.to]);
    if (from == to)
        return;
    set_join(s->parents, from, to);
    s->edges[s->edge_count++] = (edge){e.weight, e.distance, b->order[e.from], b->order[e.to]};
}

/* Joins each row to its original, so that no search meets the many ties that equal rows make.
 * Cosine's rows of zeros, which are 1 apart, are joined to the first of them. */
static void join_duplicates(spanning *s, const int32_t *originals)
{
    const boruvka *b = &s->state;
    const metric *m = s->metric;
    for (int32_t row = 0, first_zero = -1; row < b->rows; row++) {
        const bool is_zero = m->kind == ACCEL_COSINE && m->row_squares[row] == 0;
        first_zero = is_zero && first_zero < 0 ? row : first_zero;
        const int32_t other = is_zero ? first_zero : originals[row], position = s->positions[row];
        b->is_duplicate[position] = other < row;
        if (other < row)
            add_edge(s, edge_between(b, position, s->positions[other], is_zero));
    }
}

/* Numbers the components that the last edges have made. */
static void renumber_components(spanning *s)
{
    boruvka *b = &s->state;
    int32_t count = 0;
    for (int32_t old = 0; old < b->component_count; old++) {
        const int32_t parent = atomic_load_explicit(&s->parents[old], memory_order_relaxed);
        s->numbers[old] = parent == old ? count++ : s->numbers[parent];
    }
    b->component_count = count;
    for (int32_t component = 0; component < count; component++) {
        atomic_init(&s->parents[component], component);
        s->sizes[component] = 0;
        b->lightest[component] = NO_EDGE;
    }
    for (int64_t position = 0; position < b->rows; position++) {
        b->components[position] = s->numbers[b->components[position]];
        s->sizes[b->components[position]] += !b->is_duplicate[position];
    }
    b->largest = 0;
    for (int32_t component = 0; component < count; component++)
        b->largest = s->sizes[component] > s->sizes[b->largest] ? component : b->largest;
}

/* Replaces each choice that now lies within its component, by the lightest listed edge. */
static void choose_listed_edges(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const spanning *s = work;
    const boruvka *b = &s->state;
    for (int32_t from = (int32_t)begin; from < end; from++) {
        edge choice = b->choices[from];
        if (choice.to < 0 || b->components[choice.to] != b->components[from])
            continue;
        choice = NO_EDGE;
        for (int64_t at = from * s->listed; !b->is_duplicate[from] && at < (from + 1) * s->listed;
             at++) {
            const int32_t to = s->neighbours[at];
            if (b->components[to] == b->components[from] || b->is_duplicate[to])
                continue;
            const edge e = edge_between(b, from, to, s->distances[at]);
            if (edge_is_lighter(b, e, choice))
                choice = e;
        }
        b->choices[from] = choice;
    }
}

static void find_lightest_choices(const boruvka *b)
{
    for (int64_t position = 0; position < b->rows; position++) {
        edge *lightest = &b->lightest[b->components[position]];
        if (b->choices[position].to >= 0 && edge_is_lighter(b, b->choices[position], *lightest))
            *lightest = b->choices[position];
    }
    for (int32_t component = 0; component < b->component_count; component++)
        atomic_init(&b->upper_bounds[component], b->lightest[component].weight);
}

/* Whether a table of edges would cost less than this round's search and those after it. Its memory
 * must stay linear in the rows. */
static accel_status prefers_table(spanning *s, int64_t searching_rows, bool *prefers)
{
    enum {
        FEWEST_COLUMNS = 48,
        CELLS_PER_ROW = 4,
        /* With more rows, a search for a sample of them shows how much the boxes skip. */
        FEW_ROWS = 4096,
        SAMPLE_STRIDE = 32
    };
    const boruvka *b = &s->state;
    *prefers = s->metric->width >= FEWEST_COLUMNS && s->metric->norm == NORM_L2 &&
               (int64_t)b->component_count * b->component_count <= CELLS_PER_ROW * b->rows;
    int64_t table_pairs = 0, rows = 0;
    for (int32_t component = 0; *prefers && component < b->component_count; component++) {
        table_pairs += rows * s->sizes[component];
        rows += s->sizes[component];
    }
    *prefers &= searching_rows * rows >= table_pairs / 4;
    if (!*prefers || rows <= FEW_ROWS)
        return ACCEL_OK;
    int64_t sampled_pairs;
    if (!s->search)
        TRY(edge_search_create(b, &s->search_memory, s->metric, &s->search));
    TRY(edge_search_run(s->search, SAMPLE_STRIDE, &sampled_pairs));
    *prefers = sampled_pairs >= table_pairs / 4 / SAMPLE_STRIDE;
    return ACCEL_OK;
}

static accel_status find_unlisted_edges(spanning *s)
{
    const boruvka *b = &s->state;
    int64_t searching_rows = 0;
    for (int32_t position = 0; position < b->rows; position++)
        searching_rows += may_have_lightest_edge(b, position);
    if (searching_rows == 0)
        return ACCEL_OK;
    if (!metric_has_points(s->metric)) {
        if (!s->distance_rows.metric)
            TRY(distance_rows_create(&s->distance_rows, b->job, s->memory, s->metric));
        return edge_scan_run(b, &s->distance_rows);
    }
    bool needs_table = false;
    if (!s->table.edges)
        TRY(prefers_table(s, searching_rows, &needs_table));
    if (needs_table) {
        arena_release(&s->search_memory);
        TRY(edge_table_create(b, s->memory, s->metric, &s->table));
    }
    if (s->table.edges) {
        edge_table_offer(b, &s->table);
        return ACCEL_OK;
    }
    if (!s->search)
        TRY(edge_search_create(b, &s->search_memory, s->metric, &s->search));
    return edge_search_run(s->search, 1, &(int64_t){0});
}

static accel_status run_rounds(spanning *s, const int32_t *originals)
{
    boruvka *b = &s->state;
    job *j = b->job;
    if (metric_has_points(s->metric))
        join_duplicates(s, originals);
    while (s->edge_count < b->rows - 1) {
        renumber_components(s);
        TRY(job_parallel(j, b->rows, step_for_cost(4 * s->listed), choose_listed_edges, s));
        find_lightest_choices(b);
        TRY(find_unlisted_edges(s));
        find_lightest_choices(b);
        const int64_t before = s->edge_count;
        for (int32_t component = 0; component < b->component_count; component++)
            if (component != b->largest && b->lightest[component].to >= 0)
                add_edge(s, b->lightest[component]);
        if (s->edge_count == before)
            return job_reject(j, "the graph must be connected, but it has %" PRId64 " components",
                              b->rows - s->edge_count);
    }
    return ACCEL_OK;
}

static accel_status allocate(spanning *s, arena *memory)
{
    boruvka *b = &s->state;
    const int64_t rows = b->rows;
    b->cores = arena_alloc(memory, rows, sizeof *b->cores);
    b->components = arena_alloc(memory, rows, sizeof *b->components);
    b->is_duplicate = arena_alloc_zeroed(memory, rows, sizeof *b->is_duplicate);
    b->unlisted = arena_alloc(memory, rows, sizeof *b->unlisted);
    b->choices = arena_alloc(memory, rows, sizeof *b->choices);
    b->lower_bounds = arena_alloc_zeroed(memory, rows, sizeof *b->lower_bounds);
    b->lightest = arena_alloc(memory, rows, sizeof *b->lightest);
    b->upper_bounds = arena_alloc(memory, rows, sizeof *b->upper_bounds);
    s->ties = arena_alloc(memory, rows, sizeof *s->ties);
    s->positions = arena_alloc(memory, rows, sizeof *s->positions);
    s->neighbours = arena_alloc(memory, rows, (size_t)s->listed * sizeof *s->neighbours);
    s->distances = arena_alloc(memory, rows, (size_t)s->listed * sizeof *s->distances);
    s->parents = arena_alloc(memory, rows, sizeof *s->parents);
    s->numbers = arena_alloc(memory, rows, sizeof *s->numbers);
    s->sizes = arena_alloc(memory, rows, sizeof *s->sizes);
    return job_check_memory(b->job, memory);
}

/* Whether so many distances tie that the choice among equal edges shapes the clusters. A
 * list of only copies shows nothing, but if most are such, the data is likely to be rounded. */
static bool has_many_ties(const spanning *s)
{
    enum {
        ROWS_PER_TIE = 16
    };
    int64_t counts[ONLY_COPIES + 1] = {0};
    for (int64_t position = 0; position < s->state.rows; position++)
        counts[s->ties[position]]++;
    return counts[TIE] * (ROWS_PER_TIE - 1) > counts[NO_TIE] ||
           2 * counts[ONLY_COPIES] > s->state.rows;
}

accel_status span_by_boruvka(job *j, arena *memory, const accel_index *index, int64_t min_samples,
                             double alpha, spanning_tree *tree)
{
    enum {
        /* A search costs more in more columns, so longer lists pay there. */
        FEWEST_LISTED = 6,
        MOST_LISTED = 10
    };
    const int32_t rows = (int32_t)index->X.rows;
    spanning s = {
        .state = {.job = j,
                  .rows = rows,
                  .alpha = alpha,
                  .component_count = rows,
                  .is_graph = index->metric.kind == ACCEL_PRECOMPUTED && index->X.row_starts},
        .metric = &index->metric,
        .listed = clamp(2 * index->metric.width, FEWEST_LISTED, MOST_LISTED),
        .edges = tree->edges,
        .memory = memory};
    boruvka *b = &s.state;
    TRY(allocate(&s, memory));
    const bool has_tree = metric_has_points(s.metric);
    b->order = has_tree ? index->tree.order : s.positions;
    for (int32_t position = 0; position < rows; position++) {
        s.positions[has_tree ? b->order[position] : position] = position;
        b->components[position] = position;
        atomic_init(&s.parents[position], position);
        /* An edge to itself is within its component, so the first round replaces it. */
        b->choices[position] = (edge){.from = position, .to = position};
    }
    TRY(find_core_distances(j, index, min_samples, tree->core_distances, tree->originals, s.listed,
                            keep_neighbours, &s));
    tree->is_by_prim = !b->is_graph && has_many_ties(&s);
    if (tree->is_by_prim)
        return ACCEL_OK;
    for (int32_t position = 0; position < rows; position++)
        b->cores[position] = tree->core_distances[b->order[position]];
    const accel_status status = run_rounds(&s, tree->originals);
    arena_release(&s.search_memory);
    return status;
}
