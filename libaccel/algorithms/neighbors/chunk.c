#include "libaccel/algorithms/neighbors/chunk.h"

#include <string.h>

enum {
    CHUNK_BYTES = 8 << 20
};

static kd_node find_start_node(const chunk *c, int64_t index, int worker)
{
    const search_state *s = c->search;
    const int32_t enough = s->k ? s->leaves_for_k : 1;
    const float *point = c->coords + index * s->tree->columns;
    kd_node n = tree_root(s->tree);
    while (n.end - n.first >= 2 * enough) {
        const local_transform *local = tree_local_transform(s->tree, n);
        if (local) {
            query_view *view = &c->views[worker];
            query_view_set_transform(view, s, local);
            (void)metric_normalize(&view->queries, chunk_query(c, index), view->normalized);
            point = view->normalized;
        }
        n = tree_sends_right(s->tree, n, point) ? node_right(n) : node_left(n);
    }
    return n;
}

static void locate(void *work, int64_t begin, int64_t end, int worker)
{
    const chunk *c = work;
    const search_state *s = c->search;
    for (int64_t first = begin; first < end; first += PANEL) {
        const int count = (int)min(PANEL, end - first);
        int32_t rows[PANEL];
        for (int lane = 0; lane < count; lane++)
            rows[lane] = chunk_query(c, first + lane);
        tree_coordinates(s->tree, s->job, s->queries, rows, count,
                         c->coords + first * s->tree->columns, c->norms + first,
                         c->scratch + worker * projection_scratch(s->queries));
        for (int64_t i = first; i < first + count; i++)
            c->start_nodes[i] = find_start_node(c, i, worker);
    }
}

/* A counting sort, with neighbouring leaves in one bucket if there are many more leaves than
 * queries. */
static void sort_by_start_node(const chunk *c)
{
    int shift = 0;
    while (c->search->tree->leaves >> shift > 2 * c->count)
        shift++;
    const int32_t buckets = (c->search->tree->leaves >> shift) + 1;
    memset(c->bucket_starts, 0, (size_t)(buckets + 1) * sizeof *c->bucket_starts);
    for (int64_t i = 0; i < c->count; i++)
        c->bucket_starts[(c->start_nodes[i].first >> shift) + 1]++;
    for (int32_t b = 0; b < buckets; b++)
        c->bucket_starts[b + 1] += c->bucket_starts[b];
    for (int64_t i = 0; i < c->count; i++)
        c->sorted[c->bucket_starts[c->start_nodes[i].first >> shift]++] = (int32_t)i;
}

static int64_t locate_step(const kd_tree *t)
{
    return round_up(step_for_cost(4 * t->metric->width + 64), PANEL);
}

accel_status chunk_create(chunk *c, const search_state *s, arena *memory)
{
    job *j = s->job;
    const kd_tree *t = s->tree;
    const int64_t key_bytes = t->columns * (int64_t)sizeof(float);
    const int64_t capacity = min(s->active->count, max(CHUNK_BYTES / (key_bytes + 24), 1024));
    *c = (chunk){.search = s, .capacity = capacity};
    c->coords = arena_alloc(memory, capacity, (size_t)key_bytes);
    c->norms = arena_alloc(memory, capacity, sizeof *c->norms);
    c->start_nodes = arena_alloc(memory, capacity, sizeof *c->start_nodes);
    c->sorted = arena_alloc(memory, capacity, sizeof *c->sorted);
    c->bucket_starts =
        arena_alloc(memory, min(2 * capacity, t->leaves) + 2, sizeof *c->bucket_starts);
    c->scratch =
        arena_alloc(memory, t->projection.count ? job_workers(j, capacity, locate_step(t)) : 0,
                    (size_t)projection_scratch(t->metric) * sizeof(float));
    const int views = t->local_transforms ? job_workers(j, capacity, 1) : 0;
    c->views = views ? arena_alloc(memory, views, sizeof *c->views) : NULL;
    TRY(job_check_memory(j, memory));
    for (int w = 0; w < views; w++) {
        c->views[w].origin = arena_alloc(memory, t->columns, sizeof(double));
        c->views[w].normalized = arena_alloc(memory, t->columns, sizeof(float));
    }
    return job_check_memory(j, memory);
}

accel_status chunk_load(chunk *c, int64_t first)
{
    const search_state *s = c->search;
    c->first = first;
    c->count = min(c->capacity, s->active->count - first);
    TRY(job_parallel(s->job, c->count, locate_step(s->tree), locate, c));
    sort_by_start_node(c);
    return ACCEL_OK;
}
