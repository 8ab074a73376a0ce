/* Best splits on categories. With two classes or one output, a best split sends left the categories
 * that have the lowest mean targets (Breiman et al., 1984), so only those *cuts* are tried.
 *
 * Ordering tied categories as scikit-learn does takes a sort of all the feature's categories. But
 * gain is convex as tied categories move left, so cuts between them seldom matter, and the ties are
 * broken only if a bound on those cuts reaches the best split. */
#include "libaccel/algorithms/exact_trees/splitter.h"

/* A cut's key is the number of categories on its left, plus this if missing values are there too.
 * So keys follow the order in which scikit-learn tries the cuts. */
enum {
    MISSING_LEFT = 512
};

/* With no more rows than this, and this many features to search, a bound on all splits pays. */
enum {
    FEW_ROWS = 8,
    FEW_FEATURES = 3,
    /* Up to this sum of whole weights, other subsets trail the best cut by more than rounding. */
    LIGHT_NODE = 4096
};

/* The cuts between ranks. The first has no category on its left, and the last has them all. */
typedef struct {
    int32_t count, passes; /* a second pass has the missing values on the left */
    int32_t ends[MAX_CATEGORY_KEYS + 1];
    category_sums lefts[MAX_CATEGORY_KEYS + 1];
    double gains[2][MAX_CATEGORY_KEYS + 1]; /* by pass; screen.h's formula, without its scale */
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
    /* Tied categories share the entry of their rank, and leave those after it empty. */
    category_sums by_rank[MAX_CATEGORY_KEYS + 1];
    memset(by_rank, 0, (size_t)(count + 1) * sizeof *by_rank);
    for (int32_t i = 0; i < count; i++)
        by_rank[stats->ranks[i]] = add_sums(by_rank[stats->ranks[i]], stats->sums[i]);

    category_sums left = {0};
    int32_t listed = 1;
    cuts->ends[0] = 0;
    cuts->lefts[0] = left;
    for (int32_t end = 1; end <= count; end++) {
        cuts->lefts[listed] = left = add_sums(left, by_rank[end - 1]);
        cuts->ends[listed] = end;
        listed += (by_rank[end].weight > 0) | (end == count);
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

/* Tied means are not quite equal, so a cut among them can pass the convex bound by this much. */
static double tie_slack(const category_stats *stats)
{
    return 3 * (stats->mean_range + stats->tie_width) * stats->tie_width *
           (double)stats->total.weight;
}

/* The least gain of a cut of exact sums that could replace the best split. */
static double gain_floor(const split_search *s)
{
    return (s->best.floor - (double)s->ledger.image.absolute_margin) *
           s->categories->gain_per_bound;
}

/* Offers the cuts whose gains are from `low` to under `high`, and reach the floor. */
static bool offer_cuts(split_search *s, int32_t index, const category_stats *stats,
                       const cut_list *cuts, double low, double high)
{
    bool taken = false;
    double floor = fmax(low, gain_floor(s));
    for (int32_t pass = 0; pass < cuts->passes; pass++)
        for (int32_t i = 1; i < cuts->count; i++) {
            if (cuts->gains[pass][i] < floor || cuts->gains[pass][i] >= high)
                continue;
            const category_sums left =
                pass ? add_sums(cuts->lefts[i], stats->missing) : cuts->lefts[i];
            s->left.rows = left.rows;
            s->left.weight = left.weight;
            s->left.sums[0] = left.weight - left.sum;
            s->left.sums[s->problem->classes > 0] = left.sum;
            if (search_offer(s, index, NULL, pass * MISSING_LEFT + cuts->ends[i], UNKNOWN_KEY)) {
                taken = true;
                floor = fmax(low, gain_floor(s));
            }
        }
    return taken;
}

/* The likeliest go first, so that they raise the floor for the others. */
static bool offer_all_cuts(split_search *s, int32_t index, const category_stats *stats,
                           const cut_list *cuts)
{
    const double guess = GUESS_SHARE * cuts->highest_gain;
    const bool taken = offer_cuts(s, index, stats, cuts, guess, INFINITY);
    return (gain_floor(s) < guess && offer_cuts(s, index, stats, cuts, 0, guess)) || taken;
}

/* The first and last ranks whose tied categories may have a cut among them that reaches the floor.
 * Such a cut is at least the lightest row away from the cut on either side. */
static key_range ranks_in_doubt(const split_search *s, const category_stats *stats,
                                const cut_list *cuts)
{
    const ledger *l = &s->ledger;
    const double floor = gain_floor(s) - tie_slack(stats);
    const double lightest = fmax(0.999 * l->lightest_row / l->weight_unit - 1, 0.999);
    key_range doubted = {INT32_MAX, -1};
    for (int32_t pass = 0; pass < cuts->passes; pass++)
        for (int32_t i = 0; i + 1 < cuts->count; i++) {
            const double before = cuts->gains[pass][i], after = cuts->gains[pass][i + 1];
            const double highest = before > after ? before : after;
            if ((highest < floor) | (cuts->ends[i + 1] - cuts->ends[i] == 1))
                continue;
            const double weight = (double)(cuts->lefts[i + 1].weight - cuts->lefts[i].weight);
            if (highest - fabs(after - before) * (lightest / weight) >= floor)
                doubted = (key_range){(int32_t)min(doubted.lowest, cuts->ends[i]),
                                      (int32_t)max(doubted.highest, cuts->ends[i])};
        }
    return doubted;
}

/* For exact sums in `current`. They become `best` if one of their cuts is taken. */
static void search_stats(split_search *s, int32_t index)
{
    category_search *c = s->categories;
    category_stats *stats = c->current;
    cut_list cuts;
    category_stats_rank(stats, s->problem, c->transform);
    list_cuts(stats, &cuts);
    if (cuts.highest_gain + tie_slack(stats) < gain_floor(s))
        return;
    bool taken = offer_all_cuts(s, index, stats, &cuts);
    if (cuts.count <= stats->count) {
        const key_range doubted = ranks_in_doubt(s, stats, &cuts);
        if (doubted.lowest <= doubted.highest) {
            category_stats_break_ties(stats, s->problem, c->transform, doubted.lowest,
                                      doubted.highest);
            list_cuts(stats, &cuts);
            taken |= offer_all_cuts(s, index, stats, &cuts);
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

void search_start_categories(split_search *s)
{
    const ledger *l = &s->ledger;
    const double amount_per_weight = l->whole ? 1 : 0x1p-32;
    const double amount_per_sum =
        s->problem->classes ? amount_per_weight : l->amount_scale * l->sum_unit;
    s->categories->transform = mean_transform_of(l);
    s->categories->gain_per_bound =
        amount_per_weight /
        (amount_per_sum * amount_per_sum * l->image.channels->scale * l->image.margin);
}

/* A score that no split of the node exceeds. In a node of a few rows, most features give each row a
 * category of its own, and so reach the score of the best of all subsets of rows. */
static double highest_possible_score(const split_search *s)
{
    const ledger *l = &s->ledger;
    if (histogram_is_exact(l))
        return 0;
    if (l->count == 2)
        return -INFINITY; /* all its splits score the same */
    if (l->count > FEW_ROWS || l->total.weight > LIGHT_NODE ||
        s->categorical_count < FEW_FEATURES || s->problem->options.criterion != ACCEL_SQUARED_ERROR)
        return INFINITY;
    cut_list cuts;
    category_stats_of_each_row(s->categories->current, l);
    category_stats_rank(s->categories->current, s->problem, s->categories->transform);
    list_cuts(s->categories->current, &cuts);
    return cuts.count > l->count ? cuts.highest_gain : INFINITY;
}

static void search_rows(split_search *s, int32_t index)
{
    category_stats_from_rows(s->categories->current, &s->ledger, s->orderings[index].feature,
                             search_keys(s, index), &s->categories->table);
    search_stats(s, index);
}

void search_categorical_features(split_search *s)
{
    const int32_t end = s->ordering_count + s->categorical_count;
    const double highest = highest_possible_score(s);
    for (int32_t index = s->ordering_count; index < end && !search_should_stop(s); index++) {
        const best_split *best = &s->best;
        if (best->ordering >= 0 && best->verdict.score >= highest &&
            !search_tries_first(s, index, best->ordering))
            return;
        search_rows(s, index);
    }
}

/* Bounds every split of rounded sums, as a screen would. The best cut bounds all subsets of those
 * sums. A subset's true d is within twice the slack of theirs, once they are centred, and its
 * lighter side weighs at least as much as the lightest category. */
static double bound_rounded_sums(const split_search *s, category_stats *stats)
{
    const node_image *image = &s->ledger.image;
    double lightest = INFINITY;
    for (int32_t i = 0; i < stats->count; i++)
        lightest = fmin(lightest, (double)stats->sums[i].weight);
    if (lightest <= 2 * image->weight_slack)
        return INFINITY;
    cut_list cuts;
    category_stats_rank(stats, s->problem, (mean_transform){0});
    list_cuts(stats, &cuts);
    const double root = (sqrt(cuts.highest_gain + tie_slack(stats)) +
                         2 * image->channels->slack * sqrt(2 / lightest)) /
                        (1 - image->weight_slack / lightest);
    return image->channels->scale * root * root * image->margin + image->absolute_margin;
}

void search_category_histogram(split_search *s, int32_t index, const int32_t *histogram,
                               key_range range)
{
    category_stats *stats = s->categories->current;
    category_stats_from_histogram(stats, &s->ledger, s->orderings[index].feature, histogram, range);
    if (histogram_is_exact(&s->ledger))
        search_stats(s, index);
    else if (bound_rounded_sums(s, stats) >= s->best.floor)
        search_rows(s, index);
}

void search_finish_categories(split_search *s, accel_category_set *set, uint8_t *goes_right)
{
    const category_search *c = s->categories;
    const int32_t end = s->best.key % MISSING_LEFT;
    *set = category_stats_set(c->best, s->problem, c->transform, end);
    for (int32_t i = 0; i < c->best->count; i++)
        goes_right[c->best->keys[i]] = c->best->ranks[i] >= end;
    goes_right[0] = s->best.key < MISSING_LEFT;
}
