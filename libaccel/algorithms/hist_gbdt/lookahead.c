#include "libaccel/algorithms/hist_gbdt/lookahead.h"

#include <math.h>

#define NEAR 0.6

void lookahead_start_tree(lookahead *l, int64_t score)
{
    l->score = score;
    l->min_reach = INFINITY;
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

int32_t lookahead_next(lookahead *l, int64_t left, int64_t ahead)
{
    if (l->waiting.count == 0 || ahead >= left)
        return -1;
    /* While there is room to spare, a leaf nearly as good as the one in hand will follow it. */
    const double reach = l->waiting.heap[0].gain;
    const bool is_likely =
        reach >= l->bars[l->score] || (2 * ahead < left && reach >= NEAR * l->min_reach);
    return is_likely ? frontier_pop(&l->waiting) : -1;
}

void lookahead_end_tree(lookahead *l, bool is_full)
{
    if (!l->bars)
        return;
    double *bar = &l->bars[l->score];
    const double found = is_full ? l->min_reach : 0;
    *bar = *bar > 0 && found > 0 ? sqrt(*bar) * sqrt(found) : found;
}
