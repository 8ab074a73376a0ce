/* Searches that return the neighbours themselves. */
#include "libaccel/algorithms/neighbors/neighbors.h"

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
    const double *distances; /* followed by as many int32 rows */
    int64_t count;
} stored_list;

struct accel_lists {
    arena memory; /* it holds this struct too */
    int64_t queries;
    stored_list *lists;
    int storage_count;
    list_storage *storage;
};

static void store_list(void *state, int64_t query, const neighbour *list, int64_t count, int worker)
{
    const accel_lists *all = state;
    list_storage *s = &all->storage[worker];
    const int64_t bytes = round_up(count * (int64_t)(sizeof(double) + sizeof(int32_t)), 8);
    if (bytes > s->free_bytes) {
        s->block_bytes = clamp(2 * s->block_bytes, FIRST_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
        s->free_bytes = max(bytes, s->block_bytes);
        s->free = arena_alloc(&s->memory, s->free_bytes, 1);
    }
    if (count == 0 || s->memory.failed)
        return;
    double *distances = (void *)s->free;
    int32_t *rows = (void *)(distances + count);
    for (int64_t i = 0; i < count; i++) {
        distances[i] = list[i].distance;
        rows[i] = list[i].row;
    }
    all->lists[query] = (stored_list){distances, count};
    s->free += bytes;
    s->free_bytes -= bytes;
}

static accel_status fill_lists(accel_lists *all, job *j, const request *r)
{
    all->lists = arena_alloc_zeroed(&all->memory, all->queries, sizeof *all->lists);
    all->storage = arena_alloc_zeroed(&all->memory, j->threads, sizeof *all->storage);
    TRY(job_check_memory(j, &all->memory));
    all->storage_count = j->threads;
    TRY(request_run(j, r, store_list, all));
    for (int i = 0; i < all->storage_count; i++)
        TRY(job_check_memory(j, &all->storage[i].memory));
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
    const accel_status status = fill_lists(all, j, r);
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

void lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices, double *distances)
{
    int64_t at = 0;
    for (int64_t query = 0; query < lists->queries; query++) {
        const stored_list list = lists->lists[query];
        if (starts)
            starts[query] = at;
        if (list.count == 0)
            continue;
        const int32_t *rows = (const void *)(list.distances + list.count);
        for (int64_t i = 0; indices && i < list.count; i++)
            indices[at + i] = rows[i];
        if (distances)
            memcpy(distances + at, list.distances, (size_t)list.count * sizeof *distances);
        at += list.count;
    }
    if (starts)
        starts[lists->queries] = at;
}

void lists_destroy(accel_lists *lists)
{
    for (int i = 0; i < lists->storage_count; i++)
        arena_release(&lists->storage[i].memory);
    arena_release(&lists->memory);
}
