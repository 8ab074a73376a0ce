/* Searching a node of up to SMALL_NODE rows, whose sides are bit masks. */
#include "libaccel/algorithms/exact_trees/splitter.h"

/* For a node in which each row has its own class: most splits tie, and the rows' weights are the
 * classes'. It leaves `s->left.sums` unset. Only monotonic constraints read those, and they allow
 * at most two classes. */
static bool try_distinct_classes(splitter *s, int32_t index, const int32_t *ranks, int32_t rank,
                                 uint32_t side)
{
    const node_stats *node = &s->node;
    int64_t weight = 0, left_squares = 0, squares = 0;
    for (int32_t row = 0; row < node->count; row++) {
        const int64_t own = node->row_weights[row], on_left = -(int64_t)(side >> row & 1);
        weight += own & on_left;
        left_squares += own * own & on_left;
        squares += own * own;
    }
    s->left.rows = __builtin_popcount(side);
    s->left.weight = weight;
    const running_score running = {
        .is_exact = true, .left = (double)left_squares, .right = (double)(squares - left_squares)};
    return splitter_try_running(s, &running, index, ranks, rank, UNKNOWN_RANK);
}

static bool try_side(splitter *s, int32_t index, const int32_t *ranks, int32_t rank, uint32_t side)
{
    const node_stats *node = &s->node;
    if (node->slots > 2 && node->slots == node->count && has_exact_squares(node))
        return try_distinct_classes(s, index, ranks, rank, side);
    split_stats_clear(&s->left, &s->node);
    while (side)
        split_stats_add(&s->left, &s->node, take_lane(&side));
    return splitter_try(s, index, ranks, rank, UNKNOWN_RANK);
}

/* All splits of two rows score the same, so the first that is allowed wins. */
static void search_pair(splitter *s)
{
    for (int32_t index = 0; index < s->order_count; index++) {
        const int32_t *ranks = splitter_ranks(s, index);
        const int lower = ranks[1] < ranks[0];
        if (ranks[0] != ranks[1] && try_side(s, index, ranks, ranks[lower], lane_bit(lower)))
            return;
    }
}

/* Tries the cached orders' splits whose bounds reach the cutoff. `*best_side` tracks the best
 * split's left side. */
static void try_above_cutoff(splitter *s, float cutoff, uint32_t *best_side)
{
    const exact_trees_kernels *kernels = s->problem->kernels;
    const int32_t count = s->node.count;
    for (int32_t i = 0, index = s->cached_start; i < s->cached_count; i++, index++) {
        const int32_t *ranks = s->ranks + i * SMALL_NODE;
        const float *bounds = s->bounds + i * SMALL_NODE;
        for (uint32_t rows = kernels->mask_at_least(bounds, count, cutoff); rows;) {
            const int row = take_lane(&rows);
            const uint32_t side = kernels->mask_up_to(ranks, count, ranks[row]);
            const bool repeats = side == *best_side || (side ^ first_lanes(count)) == *best_side;
            if (bounds[row] < cutoff || (repeats && index > s->best.order))
                continue;
            rows &= ~side | kernels->mask_up_to(ranks, count, ranks[row] - 1);
            if (try_side(s, index, ranks, ranks[row], side)) {
                *best_side = side;
                cutoff = max_float(cutoff, s->best.cutoff);
            }
        }
    }
}

void splitter_search_small_node(splitter *s)
{
    const tree_problem *p = s->problem;
    const quantized_node *q = &s->node.quantized;
    if (q->count == 2) {
        search_pair(s);
        return;
    }
    s->rank_stride = SMALL_NODE;
    const column_layout layout = columns_layout(p->X, q->count);
    uint32_t best_side = 0;
    for (int32_t first = 0; first < s->order_count; first += GROUP_ORDERS) {
        s->cached_start = first;
        s->cached_count = (int32_t)min(GROUP_ORDERS, s->order_count - first);
        for (int32_t i = 0; i < s->cached_count; i++) {
            const rank_source source = layout_source(p->X, layout, s->orders[first + i]);
            p->kernels->gather(&source, q->rows, q->count, s->ranks + i * SMALL_NODE);
        }
        const float guess =
            GUESS_FACTOR * p->kernels->bound_rows(q, s->ranks, s->cached_count, s->bounds);
        try_above_cutoff(s, max_float(guess, s->best.cutoff), &best_side);
        if (s->best.cutoff < guess)
            try_above_cutoff(s, s->best.cutoff, &best_side);
    }
}
