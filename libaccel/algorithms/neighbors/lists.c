/* Searches that return the neighbours themselves. */
#include "libaccel/algorithms/neighbors/weighted_tree.h"
#include "libaccel/ops/backend.h"

#include <string.h>

typedef struct {
    int64_t *indices;
    double *distances;
} matrices;

static void write_list(void *state, int64_t query, const neighbour *list, int64_t k, int worker)
{
    (void)worker;
    const matrices *out = state;
    for (int64_t i = 0; out->indices && i < k; i++)
        out->indices[query * k + i] = list[i].row;
    for (int64_t i = 0; out->distances && i < k; i++)
        out->distances[query * k + i] = list[i].distance;
}

accel_status find_nearest(job *j, const request *r, int64_t *indices, double *distances)
{
    TRY(request_check(j, r));
    if (!indices && !distances)
        return job_reject(j, "indices and distances are both null");
    matrices out = {indices, distances};
    return request_run(j, r, write_list, &out);
}

enum {
    FIRST_BLOCK_BYTES = 4096,
    LARGEST_BLOCK_BYTES = 16 << 20
};

/* Where one worker stores its lists. */
typedef struct {
    _Alignas(64) arena memory;
    char *free;
    int64_t free_bytes, block_bytes;
} list_storage;

typedef struct {
    const int32_t *rows; /* after as many distances, if the lists have them */
    int64_t count;
} stored_list;

struct accel_lists {
    arena memory; /* it holds this struct too */
    int64_t queries;
    bool has_distances;
    stored_list *lists;
    int storage_count;
    list_storage *storage;
};

static list_space allocate_list(void *state, int64_t query, int64_t count, int worker)
{
    const accel_lists *all = state;
    list_storage *s = &all->storage[worker];
    const int64_t distance_bytes = all->has_distances ? count * (int64_t)sizeof(double) : 0;
    const int64_t bytes = round_up(distance_bytes + count * (int64_t)sizeof(int32_t), 8);
    if (bytes > s->free_bytes) {
        s->block_bytes = clamp(2 * s->block_bytes, FIRST_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
        s->free_bytes = max(bytes, s->block_bytes);
        s->free = arena_alloc(&s->memory, s->free_bytes, 1);
    }
    if (count <= 0 || s->memory.failed)
        return (list_space){NULL, NULL};
    const list_space list = {(void *)(s->free + distance_bytes),
                             distance_bytes ? (void *)s->free : NULL};
    all->lists[query] = (stored_list){list.rows, count};
    s->free += bytes;
    s->free_bytes -= bytes;
    return list;
}

static void store_list(void *state, int64_t query, const neighbour *list, int64_t count, int worker)
{
    const list_space stored = allocate_list(state, query, count, worker);
    for (int64_t i = 0; stored.rows && i < count; i++)
        stored.rows[i] = list[i].row;
    for (int64_t i = 0; stored.distances && i < count; i++)
        stored.distances[i] = list[i].distance;
}

static void add_length(void *state, int64_t query, const neighbour *list, int64_t count, int worker)
{
    (void)query, (void)list, (void)worker;
    *(_Atomic int64_t *)state += count;
}

static bool can_walk(const job *j, const request *r)
{
    const accel_index *index = r->index;
    if (!j->backend->on_host || !index->list_length || r->queries->row_starts ||
        r->order != ACCEL_BY_ROW || index->metric.kind == ACCEL_COSINE)
        return false;
    /* Minkowski's radius test rescales extreme radii, which a walk does not. */
    for (int64_t i = 0; index->metric.norm == NORM_LP && i < r->radius_count; i++)
        if (!(fabs(log2(metric_reduce(&index->metric, r->radii[i]))) < 256))
            return false;
    return true;
}

/* Whether the lists are long enough for a walk. A large call tries a few of its queries, and a
 * small one goes by the call before it. */
static accel_status lists_are_long(job *j, const request *r, bool *are_long)
{
    enum {
        MAX_TRIED = 4,
        QUERIES_PER_TRIAL = 8,
        /* Boxes skip nearly all the rows that are not listed, up to this many columns. */
        NARROW = 4,
        SHORTEST_NARROW = 48
    };
    int64_t length = *r->index->list_length;
    const int64_t trials = min(r->queries->rows / QUERIES_PER_TRIAL, MAX_TRIED);
    if (trials > 0) {
        table queries = *r->queries;
        queries.rows = trials;
        queries.row_bytes *= r->queries->rows / trials;
        double radii[MAX_TRIED];
        for (int i = 0; i < trials; i++)
            radii[i] = r->radii[r->radius_count / trials * i];
        const request trial = {r->index, &queries, .radii = radii, .radius_count = trials};
        _Atomic int64_t total = 0;
        TRY(request_run(j, &trial, add_length, &total));
        length = total / trials;
    }
    const int64_t share = r->index->X.rows / (r->index->metric.width <= 4 * NARROW ? 128 : 16);
    *are_long = length >=
                (r->index->metric.width <= NARROW ? SHORTEST_NARROW : max(share, SHORTEST_NARROW));
    return ACCEL_OK;
}

static accel_status fill_lists(accel_lists *all, job *j, request r)
{
    all->lists = arena_alloc_zeroed(&all->memory, all->queries, sizeof *all->lists);
    all->storage = arena_alloc_zeroed(&all->memory, j->threads, sizeof *all->storage);
    TRY(job_check_memory(j, &all->memory));
    all->storage_count = j->threads;
    all->has_distances = r.order != ACCEL_ROWS_ONLY;
    r.order = all->has_distances ? r.order : ACCEL_BY_ROW;
    r.omits_distances = !all->has_distances;
    bool walks = false;
    /* A walk measures its distances one at a time, which is slow for wide rows. */
    if (can_walk(j, &r) && !(all->has_distances && metric_prefers_pairs(&r.index->metric)))
        TRY(lists_are_long(j, &r, &walks));
    TRY(walks ? list_by_walking(j, &r, allocate_list, all) : request_run(j, &r, store_list, all));
    for (int i = 0; i < all->storage_count; i++)
        TRY(job_check_memory(j, &all->storage[i].memory));
    if (r.index->list_length && all->queries)
        *r.index->list_length = lists_entries(all) / all->queries;
    return ACCEL_OK;
}

accel_status find_within(job *j, const request *r, accel_lists **lists)
{
    if (!r->radii || !lists)
        return job_reject(j, "%s is null", lists ? "radii" : "lists");
    TRY(request_check(j, r));
    arena memory = {0};
    accel_lists *all = arena_alloc(&memory, 1, sizeof *all);
    TRY(job_check_memory(j, &memory));
    *all = (accel_lists){.memory = memory, .queries = r->queries->rows};
    const accel_status status = fill_lists(all, j, *r);
    if (status == ACCEL_OK)
        *lists = all;
    else
        lists_destroy(all);
    return status;
}

int64_t lists_entries(const accel_lists *lists)
{
    int64_t entries = 0;
    for (int64_t query = 0; query < lists->queries; query++)
        entries += lists->lists[query].count;
    return entries;
}

bool lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices, double *distances)
{
    if (distances && !lists->has_distances)
        return false;
    int64_t at = 0;
    for (int64_t query = 0; query < lists->queries; query++) {
        const stored_list list = lists->lists[query];
        if (starts)
            starts[query] = at;
        if (list.count == 0)
            continue;
        for (int64_t i = 0; indices && i < list.count; i++)
            indices[at + i] = list.rows[i];
        if (distances)
            memcpy(distances + at, list.rows - 2 * list.count,
                   (size_t)list.count * sizeof *distances);
        at += list.count;
    }
    if (starts)
        starts[lists->queries] = at;
    return true;
}

void lists_destroy(accel_lists *lists)
{
    for (int i = 0; i < lists->storage_count; i++)
        arena_release(&lists->storage[i].memory);
    arena_release(&lists->memory);
}
