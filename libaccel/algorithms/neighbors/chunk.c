#include "libaccel/algorithms/neighbors/chunk.h"

#include <string.h>

enum {
    CHUNK_BYTES = 8 << 20
};

static node find_home(const chunk *c, int64_t index, int worker)
{
    const hunt *h = c->hunt;
    const int32_t enough = h->k ? h->telling_leaves : 1;
    const float *key = c->keys + index * h->tree->columns;
    node n = tree_root(h->tree);
    while (n.end - n.first >= 2 * enough) {
        const zoom *z = tree_zoom(h->tree, n);
        if (z) {
            lens *l = &c->lenses[worker];
            lens_focus(l, h, z);
            (void)metric_normalize(&l->queries, chunk_query(c, index), l->image);
            key = l->image;
        }
        n = tree_sends_right(h->tree, n, key) ? node_right(n) : node_left(n);
    }
    return n;
}

static void locate(void *work, int64_t begin, int64_t end, int worker)
{
    const chunk *c = work;
    const hunt *h = c->hunt;
    for (int64_t first = begin; first < end; first += PANEL) {
        const int count = (int)min(PANEL, end - first);
        int32_t rows[PANEL];
        for (int lane = 0; lane < count; lane++)
            rows[lane] = chunk_query(c, first + lane);
        tree_keys(h->tree, h->job, h->queries, rows, count, c->keys + first * h->tree->columns,
                  c->norms + first, c->scratch + worker * projection_scratch(h->queries));
        for (int64_t i = first; i < first + count; i++)
            c->homes[i] = find_home(c, i, worker);
    }
}

static void sort_by_home(const chunk *c)
{
    int shift = 0;
    while (c->hunt->tree->leaves >> shift > 2 * c->count)
        shift++;
    const int32_t buckets = (c->hunt->tree->leaves >> shift) + 1;
    memset(c->bucket_starts, 0, (size_t)(buckets + 1) * sizeof *c->bucket_starts);
    for (int64_t i = 0; i < c->count; i++)
        c->bucket_starts[(c->homes[i].first >> shift) + 1]++;
    for (int32_t b = 0; b < buckets; b++)
        c->bucket_starts[b + 1] += c->bucket_starts[b];
    for (int64_t i = 0; i < c->count; i++)
        c->sorted[c->bucket_starts[c->homes[i].first >> shift]++] = (int32_t)i;
}

static int64_t locate_step(const tree *t)
{
    return round_up(step_for_cost(4 * t->metric->width + 64), PANEL);
}

accel_status chunk_create(chunk *c, const hunt *h, arena *memory)
{
    job *j = h->job;
    const tree *t = h->tree;
    const int64_t key_bytes = t->columns * (int64_t)sizeof(float);
    const int64_t room = min(h->queries->X->rows, max(CHUNK_BYTES / (key_bytes + 24), 1024));
    *c = (chunk){.hunt = h, .room = room};
    c->keys = arena_alloc(memory, room, (size_t)key_bytes);
    c->norms = arena_alloc(memory, room, sizeof *c->norms);
    c->homes = arena_alloc(memory, room, sizeof *c->homes);
    c->sorted = arena_alloc(memory, room, sizeof *c->sorted);
    c->bucket_starts = arena_alloc(memory, min(2 * room, t->leaves) + 2, sizeof *c->bucket_starts);
    c->scratch = arena_alloc(memory, t->projection.count ? job_workers(j, room, locate_step(t)) : 0,
                             (size_t)projection_scratch(t->metric) * sizeof(float));
    const int lenses = t->zooms ? job_workers(j, room, 1) : 0;
    c->lenses = lenses ? arena_alloc(memory, lenses, sizeof *c->lenses) : NULL;
    TRY(job_check_memory(j, memory));
    for (int w = 0; w < lenses; w++) {
        c->lenses[w].origin = arena_alloc(memory, t->columns, sizeof(double));
        c->lenses[w].image = arena_alloc(memory, t->columns, sizeof(float));
    }
    return job_check_memory(j, memory);
}

accel_status chunk_load(chunk *c, int64_t first)
{
    const hunt *h = c->hunt;
    c->first = first;
    c->count = min(c->room, h->queries->X->rows - first);
    TRY(job_parallel(h->job, c->count, locate_step(h->tree), locate, c));
    sort_by_home(c);
    return ACCEL_OK;
}
