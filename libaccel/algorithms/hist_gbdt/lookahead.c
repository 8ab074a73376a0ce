#include "libaccel/algorithms/hist_gbdt/lookahead.h"

#include <math.h>

#define NEAR_GAIN_RATIO 0.6

void lookahead_start_tree(lookahead *l, int64_t score)
{
    l->score = score;
    l->min_path_gain = INFINITY;
    l->waiting.count = 0;
}

accel_status lookahead_push(job *j, arena *memory, lookahead *l, int32_t node, double path_gain)
{
    if (!l->cutoffs)
        return ACCEL_OK;
    frontier *f = &l->waiting;
    f->heap = arena_reserve(memory, f->heap, &l->capacity, f->count + 1, sizeof *f->heap);
    TRY(job_check_memory(j, memory));
    frontier_push(f, node, path_gain);
    return ACCEL_OK;
}

bool lookahead_is_likely(const lookahead *l, int64_t remaining, int64_t ahead, bool is_cheap)
{
    const double path_gain = l->waiting.heap[0].gain, cutoff = l->cutoffs[l->score];
    if (ahead >= remaining)
        return false;
    if (path_gain >= cutoff)
        return cutoff > 0 || is_cheap;
    /* While the tree is far from full, a leaf nearly as good as the current one is likely to be
     * split too. */
    return is_cheap && 2 * ahead < remaining && path_gain >= NEAR_GAIN_RATIO * l->min_path_gain;
}

void lookahead_end_tree(lookahead *l, bool is_full)
{
    if (!l->cutoffs)
        return;
    double *cutoff = &l->cutoffs[l->score];
    const double found = is_full ? l->min_path_gain : 0;
    *cutoff = *cutoff > 0 && found > 0 ? sqrt(*cutoff) * sqrt(found) : found;
}
