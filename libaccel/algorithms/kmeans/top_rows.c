#include "libaccel/algorithms/kmeans/top_rows.h"

#include "libaccel/core/shards.h"

#include <stdlib.h>

static bool better(scored_row a, scored_row b)
{
    return a.score > b.score || (a.score == b.score && a.row > b.row);
}

static int best_first(const void *a, const void *b)
{
    const scored_row first = *(const scored_row *)a, second = *(const scored_row *)b;
    return better(second, first) - better(first, second);
}

/* Replaces the heap's worst row, which is at the root, if `entry` is better. */
static void offer(scored_row *heap, int64_t count, scored_row entry)
{
    if (!better(entry, heap[0]))
        return;
    int64_t at = 0;
    for (int64_t child = 1; child < count; child = 2 * at + 1) {
        child += child + 1 < count && better(heap[child], heap[child + 1]);
        if (!better(entry, heap[child]))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = entry;
}

typedef struct {
    const kmeans_problem *problem;
    row_scorer score;
    const void *context;
    int64_t count;
    scored_row *heaps; /* one for each worker */
} ranking;

static void rank_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const ranking *r = work;
    for (int64_t row = begin; row < end; row++)
        offer(r->heaps + worker * r->count, r->count,
              (scored_row){r->score(r->context, row), problem_global_row(r->problem, row)});
}

static accel_status rank(ranking *r, arena *memory, scored_row *top)
{
    job *j = r->problem->job;
    const table *X = r->problem->X;
    const int64_t step = step_for_cost(table_row_cost(X)), count = r->count;
    const int workers = job_workers(j, X->rows, step);
    const size_t bytes = (size_t)count * sizeof *top;
    r->heaps = arena_alloc(memory, workers, bytes);
    scored_row *all = arena_alloc(memory, shards_count(j), bytes);
    TRY(job_check_memory(j, memory));

    for (int64_t i = 0; i < workers * count; i++)
        r->heaps[i] = (scored_row){-INFINITY, -1};
    TRY(job_parallel(j, X->rows, step, rank_rows, r));
    for (int64_t i = count; i < workers * count; i++)
        offer(r->heaps, count, r->heaps[i]);
    TRY(shards_gather(j, r->heaps, bytes, all));
    qsort(all, (size_t)(shards_count(j) * count), sizeof *all, best_first);
    memcpy(top, all, bytes);
    return ACCEL_OK;
}

accel_status top_rows(const kmeans_problem *p, row_scorer score, const void *context, int64_t count,
                      scored_row *top)
{
    arena memory = {0};
    ranking r = {p, score, context, count, NULL};
    const accel_status status = rank(&r, &memory, top);
    arena_release(&memory);
    return status;
}
