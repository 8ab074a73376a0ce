/* Whether a numeric or a categorical feature makes a split that both can make, in regression.
 *
 * Here the two tie exactly. scikit-learn's float64 sums round otherwise for each order of the rows,
 * and it takes the highest score. All categorical features give one order, by target, and each
 * numeric feature gives its own, so a numeric one wins more often than the draws alone would say.
 * The two kinds send unseen rows different ways, so that share shows in a forest's error. To have
 * the same share, the tie is decided by the same rounding. */
#include "libaccel/algorithms/exact_trees/chunks.h"
#include "libaccel/algorithms/exact_trees/splitter.h"

enum {
    /* In larger nodes the two kinds seldom make the same split. */
    MAX_TIED_ROWS = 16
};

typedef struct {
    int32_t count;
    double targets[MAX_TIED_ROWS], weights[MAX_TIED_ROWS];
    double sum, weight;
} node_rows;

/* The proxy improvement of squared error, with the left rows added in the order of `values`. */
static double rounded_score(const node_rows *node, uint32_t left, const double *values)
{
    int order[MAX_TIED_ROWS], count = 0;
    while (left) {
        const int row = take_lane(&left);
        int at = count++;
        for (; at > 0 && values[order[at - 1]] > values[row]; at--)
            order[at] = order[at - 1];
        order[at] = row;
    }
    double sum = 0, weight = 0;
    for (int i = 0; i < count; i++) {
        sum += node->weights[order[i]] * node->targets[order[i]];
        weight += node->weights[order[i]];
    }
    const double right_sum = node->sum - sum;
    return sum * sum / weight + right_sum * right_sum / (node->weight - weight);
}

/* The rows that these keys put on the left if they can part `side` from the others, or else 0. */
static uint32_t left_of_same_split(const int32_t *keys, int32_t count, uint32_t side)
{
    int32_t lowest[2] = {INT32_MAX, INT32_MAX}, highest[2] = {0, 0};
    for (int32_t row = 0; row < count; row++) {
        const uint32_t own = side >> row & 1;
        lowest[own] = keys[row] < lowest[own] ? keys[row] : lowest[own];
        highest[own] = keys[row] > highest[own] ? keys[row] : highest[own];
    }
    if (highest[1] < lowest[0])
        return side;
    return highest[0] < lowest[1] ? side ^ first_lanes(count) : 0;
}

static uint32_t side_of_lower_mean(const node_rows *node, uint32_t side)
{
    double excess = 0;
    for (uint32_t rows = side; rows;) {
        const int row = take_lane(&rows);
        excess += node->weights[row] * (node->targets[row] * node->weight - node->sum);
    }
    return excess < 0 ? side : side ^ first_lanes(node->count);
}

bool search_has_category_ties(const split_search *s)
{
    /* A root is left to a backend, which searches the features in another order. */
    const ledger *l = &s->ledger;
    return s->categorical_count && !s->problem->classes && l->count <= MAX_TIED_ROWS &&
           l->count < l->tree_rows;
}

void search_order_category_ties(split_search *s)
{
    const ledger *l = &s->ledger;
    const int32_t count = l->count;
    if (s->best.ordering < 0)
        return;
    node_rows node = {.count = count};
    uint32_t side = 0;
    const int32_t *best_keys = search_keys(s, s->best.ordering);
    for (int32_t row = 0; row < count; row++) {
        node.targets[row] = target_of(l, l->samples + row, 0);
        node.weights[row] = l->samples[row].weight;
        node.sum += node.weights[row] * node.targets[row];
        node.weight += node.weights[row];
        side |= (uint32_t)(best_keys[row] <= s->best.key) << row;
    }
    const double categorical = rounded_score(&node, side_of_lower_mean(&node, side), node.targets);

    /* The best split stands for all the numeric ones: it goes before every categorical feature if
     * one of them scores higher, and else where the first that scores the same was drawn. */
    int32_t position = INT32_MAX;
    uint32_t lone_rows = 0; /* those that have been on the left alone, which has only one order */
    for (int32_t index = s->best.ordering; index < s->ordering_count && position >= 0; index++) {
        const int32_t *keys = search_keys(s, index);
        const uint32_t left = left_of_same_split(keys, count, side);
        if (!left || left & lone_rows)
            continue;
        double values[MAX_TIED_ROWS];
        for (int32_t row = 0; row < count; row++)
            values[row] = keys[row];
        const double numeric = rounded_score(&node, left, values);
        if (numeric > categorical)
            position = -1;
        else if (numeric == categorical)
            position = (int32_t)min(position, s->draw_positions[s->orderings[index].feature]);
        lone_rows |= left & (left - 1) ? 0 : left;
        if (lone_rows == first_lanes(count))
            break;
    }
    s->draw_positions[s->orderings[s->best.ordering].feature] = position;
}
