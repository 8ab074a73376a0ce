#include "libaccel/boost/lookahead.h"

#include <math.h>

void lookahead_start_tree(lookahead *l, int64_t score)
{
    l->score = score;
    l->least_reach = INFINITY;
    l->waiting.count = 0;
}

accel_status lookahead_offer(job *j, arena *memory, lookahead *l, int32_t node, double reach)
{
    if (!l->bars)
        return ACCEL_OK;
    frontier *f = &l->waiting;
    f->heap = arena_reserve(memory, f->heap, &l->capacity, f->count + 1, sizeof *f->heap);
    TRY(job_check_memory(j, memory));
    frontier_push(f, node, reach);
    return ACCEL_OK;
}

int32_t lookahead_next(lookahead *l, int64_t left, int64_t ahead, int64_t batch)
{
    if (l->waiting.count == 0 || batch >= left || ahead >= 2 * left)
        return -1;
    /* Near the end few better leaves can still appear, whatever the last tree's bar was. */
    const bool is_likely =
        l->waiting.heap[0].gain >= l->bars[l->score] || (left <= 8 && 2 * batch < left);
    return is_likely ? frontier_pop(&l->waiting) : -1;
}

void lookahead_end_tree(lookahead *l, bool is_full)
{
    if (l->bars)
        l->bars[l->score] = is_full ? l->least_reach : 0;
}
