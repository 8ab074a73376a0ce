/* Searching a node of up to SMALL_NODE rows, whose sides are bit masks. */
#include "libaccel/algorithms/exact_trees/splitter.h"

/* With a class for each row, most splits tie, and the rows' weights are the classes'. The tally's
 * sums are left out: only monotonic constraints read them, and those allow two classes. */
static bool offer_distinct_classes(split_search *s, int32_t index, const int32_t *keys, int32_t key,
                                   uint32_t side)
{
    const ledger *l = &s->ledger;
    int64_t weight = 0, left_squares = 0, squares = 0;
    for (int32_t row = 0; row < l->count; row++) {
        const int64_t own = l->row_weights[row], on_left = -(int64_t)(side >> row & 1);
        weight += own & on_left;
        left_squares += own * own & on_left;
        squares += own * own;
    }
    s->left.rows = __builtin_popcount(side);
    s->left.weight = weight;
    const estimate e = {
        .is_exact = true, .left = (double)left_squares, .right = (double)(squares - left_squares)};
    return search_offer_estimated(s, &e, index, keys, key, UNKNOWN_KEY);
}

static bool offer_side(split_search *s, int32_t index, const int32_t *keys, int32_t key,
                       uint32_t side)
{
    const ledger *l = &s->ledger;
    if (l->slots > 2 && l->slots == l->count && has_exact_squares(l))
        return offer_distinct_classes(s, index, keys, key, side);
    tally_clear(&s->left, &s->ledger);
    while (side)
        tally_add(&s->left, &s->ledger, take_lane(&side));
    return search_offer(s, index, keys, key, UNKNOWN_KEY);
}

/* All splits of two rows score the same, so the first that is allowed wins. */
static void search_pair(split_search *s)
{
    for (int32_t index = 0; index < s->ordering_count && s->best.ordering < 0; index++) {
        const int32_t *keys = search_keys(s, index);
        const int lower = keys[1] < keys[0];
        if (keys[0] != keys[1])
            (void)offer_side(s, index, keys, keys[lower], lane_bit(lower));
    }
}

/* Offers the cached orderings' splits whose bounds reach a floor. `*best_side` follows the best. */
static void offer_reaching(split_search *s, float floor, uint32_t *best_side)
{
    const exact_trees_kernels *kernels = s->problem->kernels;
    const int32_t count = s->ledger.count;
    for (int32_t i = 0, index = s->cached_start; i < s->cached_count; i++, index++) {
        const int32_t *keys = s->keys + i * SMALL_NODE;
        const float *bounds = s->bounds + i * SMALL_NODE;
        for (uint32_t rows = kernels->reaching(bounds, count, floor); rows;) {
            const int row = take_lane(&rows);
            const uint32_t side = kernels->up_to(keys, count, keys[row]);
            const bool repeats = side == *best_side || (side ^ first_lanes(count)) == *best_side;
            if (bounds[row] < floor || (repeats && index > s->best.ordering))
                continue;
            rows &= ~side | kernels->up_to(keys, count, keys[row] - 1);
            if (offer_side(s, index, keys, keys[row], side)) {
                *best_side = side;
                floor = higher(floor, s->best.floor);
            }
        }
    }
}

void search_small_node(split_search *s)
{
    const tree_problem *p = s->problem;
    const node_image *image = &s->ledger.image;
    if (image->count == 2) {
        search_pair(s);
        return;
    }
    s->key_stride = SMALL_NODE;
    const column_layout layout = columns_layout(p->X, image->count);
    uint32_t best_side = 0;
    for (int32_t first = 0; first < s->ordering_count; first += GROUP_ORDERINGS) {
        s->cached_start = first;
        s->cached_count = (int32_t)min(GROUP_ORDERINGS, s->ordering_count - first);
        for (int32_t i = 0; i < s->cached_count; i++) {
            const key_source source = layout_source(p->X, layout, s->orderings[first + i]);
            p->kernels->gather(&source, image->rows, image->count, s->keys + i * SMALL_NODE);
        }
        const float guess =
            GUESS_SHARE * p->kernels->bound_rows(image, s->keys, s->cached_count, s->bounds);
        offer_reaching(s, higher(guess, s->best.floor), &best_side);
        if (s->best.floor < guess)
            offer_reaching(s, s->best.floor, &best_side);
    }
}
