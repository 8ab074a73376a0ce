/* Best splits on categories. With two classes or one output, a best split sends left the categories
 * that have the lowest mean targets (Breiman et al., 1984), so only those *cuts* are tried.
 *
 * Ordering tied categories as scikit-learn does takes a sort of all the feature's categories. But
 * gain is convex as tied categories move left, so cuts between them seldom matter, and the ties are
 * broken only if a bound on those cuts reaches the best split. */
#include "libaccel/algorithms/exact_trees/splitter.h"

/* A cut is identified, in best_split's `rank`, by the number of categories on its left, plus this
 * if missing values are there too. These numbers rise in the order in which scikit-learn tries the
 * cuts. */
enum {
    MISSING_LEFT = 512
};

/* highest_possible_score() pays off with at most this many rows and at least this many features. */
enum {
    FEW_ROWS = 8,
    FEW_FEATURES = 3,
    /* Up to this sum of integer weights, other subsets trail the best cut by more than rounding. */
    LIGHT_NODE = 4096
};

/* The cuts between positions. The first has no category on its left, and the last has them all. */
typedef struct {
    int32_t count, passes; /* a second pass has the missing values on the left */
    int32_t ends[MAX_CATEGORY_RANKS + 1];
    category_sums lefts[MAX_CATEGORY_RANKS + 1];
    double gains[2][MAX_CATEGORY_RANKS + 1]; /* by pass; exact_trees_kernels.h's, unscaled */
    double highest_gain;
} cut_list;

static category_sums add_sums(category_sums a, category_sums b)
{
    return (category_sums){a.weight + b.weight, a.sum + b.sum, a.rows + b.rows};
}

static double cut_gain(category_sums left, category_sums total)
{
    const double left_weight = (double)left.weight;
    const double right_weight = (double)(total.weight - left.weight);
    const double gap =
        (double)left.sum * right_weight - (double)(total.sum - left.sum) * left_weight;
    const double product = left_weight * right_weight * (double)total.weight;
    return gap * gap / (product > 1 ? product : 1);
}

static void list_cuts(const category_stats *stats, cut_list *cuts)
{
    const int32_t count = stats->count;
    /* Tied categories share the entry at their position, and leave those after it empty. */
    category_sums by_position[MAX_CATEGORY_RANKS + 1];
    memset(by_position, 0, (size_t)(count + 1) * sizeof *by_position);
    for (int32_t i = 0; i < count; i++)
        by_position[stats->positions[i]] =
            add_sums(by_position[stats->positions[i]], stats->sums[i]);

    category_sums left = {0};
    int32_t listed = 1;
    cuts->ends[0] = 0;
    cuts->lefts[0] = left;
    for (int32_t end = 1; end <= count; end++) {
        cuts->lefts[listed] = left = add_sums(left, by_position[end - 1]);
        cuts->ends[listed] = end;
        listed += (by_position[end].weight > 0) | (end == count);
    }
    cuts->count = listed;
    cuts->passes = stats->missing.weight ? 2 : 1;
    double highest = 0;
    for (int32_t pass = 0; pass < cuts->passes; pass++) {
        const category_sums start = pass ? stats->missing : (category_sums){0};
        for (int32_t i = 0; i < listed; i++) {
            const double gain = cut_gain(add_sums(start, cuts->lefts[i]), stats->total);
            cuts->gains[pass][i] = gain;
            highest = gain > highest ? gain : highest;
        }
    }
    cuts->highest_gain = highest;
}

/* Tied means are not quite equal, so a cut among them can exceed the convex bound by this much. */
static double tie_error(const category_stats *stats)
{
    return 3 * (stats->mean_range + stats->tie_width) * stats->tie_width *
           (double)stats->total.weight;
}

/* The splitter's cutoff in the units of cut_gain(): the lowest gain that could replace the best
 * split. */
static double gain_cutoff(const splitter *s)
{
    return (s->best.cutoff - (double)s->node.quantized.absolute_margin) *
           s->categories->gain_per_bound;
}

/* Tries the cuts whose gains lie in [low, high) and reach the cutoff. Returns whether one became
 * the best split. */
static bool try_cuts(splitter *s, int32_t index, const category_stats *stats, const cut_list *cuts,
                     double low, double high)
{
    bool taken = false;
    double cutoff = fmax(low, gain_cutoff(s));
    for (int32_t pass = 0; pass < cuts->passes; pass++)
        for (int32_t i = 1; i < cuts->count; i++) {
            if (cuts->gains[pass][i] < cutoff || cuts->gains[pass][i] >= high)
                continue;
            const category_sums left =
                pass ? add_sums(cuts->lefts[i], stats->missing) : cuts->lefts[i];
            s->left.rows = left.rows;
            s->left.weight = left.weight;
            s->left.sums[0] = left.weight - left.sum;
            s->left.sums[s->problem->classes > 0] = left.sum;
            if (splitter_try(s, index, NULL, pass * MISSING_LEFT + cuts->ends[i], UNKNOWN_RANK)) {
                taken = true;
                cutoff = fmax(low, gain_cutoff(s));
            }
        }
    return taken;
}

/* The cuts with the highest gains go first, so that they raise the cutoff for the others. */
static bool try_all_cuts(splitter *s, int32_t index, const category_stats *stats,
                         const cut_list *cuts)
{
    const double guess = GUESS_FACTOR * cuts->highest_gain;
    const bool taken = try_cuts(s, index, stats, cuts, guess, INFINITY);
    return (gain_cutoff(s) < guess && try_cuts(s, index, stats, cuts, 0, guess)) || taken;
}

/* The first and last positions whose tied categories may have a cut among them that reaches the
 * cutoff. Such a cut differs from the cut on either side by at least the lightest row's weight. */
static rank_range uncertain_positions(const splitter *s, const category_stats *stats,
                                      const cut_list *cuts)
{
    const node_stats *node = &s->node;
    const double cutoff = gain_cutoff(s) - tie_error(stats);
    const double lightest = fmax(0.999 * node->min_row_weight / node->weight_unit - 1, 0.999);
    rank_range uncertain = {INT32_MAX, -1};
    for (int32_t pass = 0; pass < cuts->passes; pass++)
        for (int32_t i = 0; i + 1 < cuts->count; i++) {
            const double before = cuts->gains[pass][i], after = cuts->gains[pass][i + 1];
            const double highest = before > after ? before : after;
            if ((highest < cutoff) | (cuts->ends[i + 1] - cuts->ends[i] == 1))
                continue;
            const double weight = (double)(cuts->lefts[i + 1].weight - cuts->lefts[i].weight);
            if (highest - fabs(after - before) * (lightest / weight) >= cutoff)
                uncertain = (rank_range){(int32_t)min(uncertain.lowest, cuts->ends[i]),
                                         (int32_t)max(uncertain.highest, cuts->ends[i])};
        }
    return uncertain;
}

/* Searches the cuts of `current`, whose sums must be exact. It is swapped with `best` if one of
 * them becomes the best split. */
static void search_stats(splitter *s, int32_t index)
{
    category_search *c = s->categories;
    category_stats *stats = c->current;
    cut_list cuts;
    category_stats_order(stats, s->problem, c->transform);
    list_cuts(stats, &cuts);
    if (cuts.highest_gain + tie_error(stats) < gain_cutoff(s))
        return;
    bool taken = try_all_cuts(s, index, stats, &cuts);
    if (cuts.count <= stats->count) {
        const rank_range uncertain = uncertain_positions(s, stats, &cuts);
        if (uncertain.lowest <= uncertain.highest) {
            category_stats_break_ties(stats, s->problem, c->transform, uncertain.lowest,
                                      uncertain.highest);
            list_cuts(stats, &cuts);
            taken |= try_all_cuts(s, index, stats, &cuts);
        }
    }
    if (taken) {
        c->current = c->best;
        c->best = stats;
    }
}

category_search *category_search_create(arena *memory)
{
    category_search *c = arena_alloc_zeroed(memory, 1, sizeof *c);
    if (c) {
        c->current = &c->stats[0];
        c->best = &c->stats[1];
    }
    return c;
}

void splitter_start_categories(splitter *s)
{
    const node_stats *node = &s->node;
    const double increment_per_weight = node->integer_weights ? 1 : 0x1p-32;
    const double increment_per_sum =
        s->problem->classes ? increment_per_weight : node->increment_scale * node->sum_unit;
    s->categories->transform = mean_transform_of(node);
    s->categories->gain_per_bound =
        increment_per_weight / (increment_per_sum * increment_per_sum *
                                node->quantized.terms->scale * node->quantized.margin);
}

/* A score that no split of the node exceeds. In a node of a few rows, most features give each row a
 * category of its own, and so reach the score of the best of all subsets of rows. */
static double highest_possible_score(const splitter *s)
{
    const node_stats *node = &s->node;
    if (histogram_is_exact(node))
        return 0;
    if (node->count == 2)
        return -INFINITY; /* all its splits score the same */
    if (node->count > FEW_ROWS || node->total.weight > LIGHT_NODE ||
        s->categorical_count < FEW_FEATURES || s->problem->options.criterion != ACCEL_SQUARED_ERROR)
        return INFINITY;
    cut_list cuts;
    category_stats_of_each_row(s->categories->current, node);
    category_stats_order(s->categories->current, s->problem, s->categories->transform);
    list_cuts(s->categories->current, &cuts);
    return cuts.count > node->count ? cuts.highest_gain : INFINITY;
}

static void search_rows(splitter *s, int32_t index)
{
    category_stats_from_rows(s->categories->current, &s->node, s->orders[index].feature,
                             splitter_ranks(s, index), &s->categories->table);
    search_stats(s, index);
}

void splitter_search_categories(splitter *s)
{
    const int32_t end = s->order_count + s->categorical_count;
    const double highest = highest_possible_score(s);
    for (int32_t index = s->order_count; index < end && !splitter_should_stop(s); index++) {
        const best_split *best = &s->best;
        if (best->order >= 0 && best->score.value >= highest &&
            !splitter_tries_first(s, index, best->order))
            return;
        search_rows(s, index);
    }
}

/* Bounds the gain of every split, in the units of the kernels' bounds, from rounded sums. The best
 * cut bounds all subsets of those sums. Once the sums are centred, a subset's true d is within
 * twice `max_error` of theirs, and its lighter side weighs at least as much as the lightest
 * category. */
static double bound_rounded_sums(const splitter *s, category_stats *stats)
{
    const quantized_node *q = &s->node.quantized;
    double lightest = INFINITY;
    for (int32_t i = 0; i < stats->count; i++)
        lightest = fmin(lightest, (double)stats->sums[i].weight);
    if (lightest <= 2 * q->weight_error)
        return INFINITY;
    cut_list cuts;
    category_stats_order(stats, s->problem, (mean_transform){0});
    list_cuts(stats, &cuts);
    const double root = (sqrt(cuts.highest_gain + tie_error(stats)) +
                         2 * q->terms->max_error * sqrt(2 / lightest)) /
                        (1 - q->weight_error / lightest);
    return q->terms->scale * root * root * q->margin + q->absolute_margin;
}

void splitter_search_category_histogram(splitter *s, int32_t index, const int32_t *histogram,
                                        rank_range range)
{
    category_stats *stats = s->categories->current;
    category_stats_from_histogram(stats, &s->node, s->orders[index].feature, histogram, range);
    if (histogram_is_exact(&s->node))
        search_stats(s, index);
    else if (bound_rounded_sums(s, stats) >= s->best.cutoff)
        search_rows(s, index);
}

void splitter_finish_categories(splitter *s, accel_category_set *set, uint8_t *goes_right)
{
    const category_search *c = s->categories;
    const int32_t end = s->best.rank % MISSING_LEFT;
    *set = category_stats_set(c->best, s->problem, c->transform, end);
    for (int32_t i = 0; i < c->best->count; i++)
        goes_right[c->best->ranks[i]] = c->best->positions[i] >= end;
    goes_right[0] = s->best.rank < MISSING_LEFT;
}
