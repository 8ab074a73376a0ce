/* Breaks the tie, in regression, when a numeric and a categorical feature make the same split.
 *
 * In fixed point the two tie exactly. scikit-learn's float64 sums round differently for each order
 * of the rows, and it takes the highest score. All categorical features give one order, by target,
 * and each numeric feature gives its own, so a numeric one wins more often than the order of the
 * draws would suggest. The two kinds send unseen rows different ways, so how often each wins
 * affects a forest's error. To match that rate, the tie is decided by the same rounding. */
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
} tied_rows;

/* The proxy improvement of squared error, with the left rows added in the order of `values`. */
static double rounded_score(const tied_rows *tied, uint32_t left, const double *values)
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
        sum += tied->weights[order[i]] * tied->targets[order[i]];
        weight += tied->weights[order[i]];
    }
    const double right_sum = tied->sum - sum;
    return sum * sum / weight + right_sum * right_sum / (tied->weight - weight);
}

/* If a split on these ranks can separate the rows in `side` from the others, returns the mask of
 * its left side. Otherwise returns 0. */
static uint32_t left_of_same_split(const int32_t *ranks, int32_t count, uint32_t side)
{
    int32_t lowest[2] = {INT32_MAX, INT32_MAX}, highest[2] = {0, 0};
    for (int32_t row = 0; row < count; row++) {
        const uint32_t own = side >> row & 1;
        lowest[own] = ranks[row] < lowest[own] ? ranks[row] : lowest[own];
        highest[own] = ranks[row] > highest[own] ? ranks[row] : highest[own];
    }
    if (highest[1] < lowest[0])
        return side;
    return highest[0] < lowest[1] ? side ^ first_lanes(count) : 0;
}

static uint32_t side_of_lower_mean(const tied_rows *tied, uint32_t side)
{
    double excess = 0;
    for (uint32_t rows = side; rows;) {
        const int row = take_lane(&rows);
        excess += tied->weights[row] * (tied->targets[row] * tied->weight - tied->sum);
    }
    return excess < 0 ? side : side ^ first_lanes(tied->count);
}

bool splitter_has_category_ties(const splitter *s)
{
    /* Roots are excluded: a backend may search them, and takes the features in another order. */
    const node_stats *node = &s->node;
    return s->categorical_count && !s->problem->classes && node->count <= MAX_TIED_ROWS &&
           node->count < node->tree_rows;
}

void splitter_order_category_ties(splitter *s)
{
    const node_stats *node = &s->node;
    const int32_t count = node->count;
    if (s->best.order < 0)
        return;
    tied_rows tied = {.count = count};
    uint32_t side = 0;
    const int32_t *best_ranks = splitter_ranks(s, s->best.order);
    for (int32_t row = 0; row < count; row++) {
        tied.targets[row] = target_of(node, node->samples + row, 0);
        tied.weights[row] = node->samples[row].weight;
        tied.sum += tied.weights[row] * tied.targets[row];
        tied.weight += tied.weights[row];
        side |= (uint32_t)(best_ranks[row] <= s->best.rank) << row;
    }
    const double categorical = rounded_score(&tied, side_of_lower_mean(&tied, side), tied.targets);

    /* Set the best split's draw position, on behalf of all the numeric features that make the same
     * split. It precedes every categorical feature if one of them scores higher. Otherwise it takes
     * the position of the first that scores the same. */
    int32_t position = INT32_MAX;
    uint32_t lone_rows = 0; /* rows already tried alone on the left, which has one order */
    for (int32_t index = s->best.order; index < s->order_count && position >= 0; index++) {
        const int32_t *ranks = splitter_ranks(s, index);
        const uint32_t left = left_of_same_split(ranks, count, side);
        if (!left || left & lone_rows)
            continue;
        double values[MAX_TIED_ROWS];
        for (int32_t row = 0; row < count; row++)
            values[row] = ranks[row];
        const double numeric = rounded_score(&tied, left, values);
        if (numeric > categorical)
            position = -1;
        else if (numeric == categorical)
            position = (int32_t)min(position, s->draw_positions[s->orders[index].feature]);
        lone_rows |= left & (left - 1) ? 0 : left;
        if (lone_rows == first_lanes(count))
            break;
    }
    s->draw_positions[s->orders[s->best.order].feature] = position;
}
