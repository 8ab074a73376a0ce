#include "libaccel/algorithms/exact_trees/splitter.h"

#include <stdlib.h>

enum {
    CACHED_RANKS = 1 << 16,
    GROUP_CELLS = 1 << 17,
    /* With at least this many regression outputs and at most this many rows, buckets rule out too
     * few splits, so the rows are sorted instead. */
    MANY_OUTPUTS = 16,
    FEW_ROWS = 256
};

void splitter_create(splitter *s, const tree_problem *p, sample *samples, arena *memory)
{
    const int64_t rows = p->view.rows, width = problem_width(p);
    const int64_t group = min(GROUP_ORDERS, 2 * p->options.max_features);
    *s = (splitter){.problem = p};
    node_stats_create(&s->node, p, memory);
    draws_create(&s->draws, p, memory);
    s->orders = arena_alloc(memory, (int64_t)sparse_orders_start(p) + 2, sizeof *s->orders);
    s->cell_capacity = max_group_cells(p);
    s->group.histograms = arena_alloc(memory, s->cell_capacity, sizeof(int32_t));
    s->group.ranges = arena_alloc(memory, group, sizeof *s->group.ranges);
    s->summaries = arena_alloc(memory, group, sizeof *s->summaries);
    s->bounds = arena_alloc(memory, group << MAX_BUCKET_BITS, sizeof *s->bounds);
    s->bucket_weights = arena_alloc(memory, group << MAX_BUCKET_BITS, sizeof *s->bucket_weights);
    s->carries =
        arena_alloc(memory, (p->options.trees == 1 ? p->job->threads : 1) * carries_per_worker(p),
                    sizeof *s->carries);
    s->rank_capacity = max(CACHED_RANKS, rows + 2 * ROW_PADDING);
    s->ranks = arena_alloc(memory, s->rank_capacity, sizeof *s->ranks);
    s->left.sums = arena_alloc(memory, width, sizeof *s->left.sums);
    s->items = arena_alloc(memory, rows, sizeof *s->items);
    s->scratch_items = arena_alloc(memory, rows, sizeof *s->scratch_items);
    s->scratch = arena_alloc(memory, 2 * width, sizeof *s->scratch);
    if (has_category_sets(p)) {
        s->categorical_features = arena_alloc(memory, p->options.max_features, sizeof(int32_t));
        s->draw_positions = arena_alloc(memory, p->view.columns, sizeof(int32_t));
        s->categories = category_search_create(memory);
    } else if (p->options.category_counts) {
        s->sides = arena_alloc(memory, rows + ROW_PADDING, sizeof *s->sides);
    } else if (p->sparse) {
        s->draw_positions = arena_alloc(memory, p->view.columns, sizeof(int32_t));
        s->sparse = arena_alloc_zeroed(memory, 1, sizeof *s->sparse);
        if (s->sparse)
            node_entries_create(&s->sparse->entries, p, samples, memory);
    }
}

int64_t max_group_cells(const tree_problem *p)
{
    return max(GROUP_CELLS, max_counters(p) << MIN_BUCKET_BITS);
}

int32_t *splitter_ranks(splitter *s, int32_t index)
{
    if (index < s->cached_start || index >= s->cached_start + s->cached_count) {
        const quantized_node *q = &s->node.quantized;
        const rank_source source = columns_source(s->problem->X, s->orders[index], q->count);
        s->problem->kernels->gather(&source, q->rows, q->count, s->ranks);
        s->cached_start = index;
        s->cached_count = 1;
    }
    return s->ranks + (index - s->cached_start) * s->rank_stride;
}

static bool sides_are_large_enough(const splitter *s)
{
    const node_stats *node = &s->node;
    const int64_t min_rows = s->problem->options.min_samples_leaf;
    const int64_t lighter = min(s->left.weight, node->total.weight - s->left.weight);
    return lighter > 0 && (double)lighter * node->weight_unit >= node->min_leaf_weight &&
           (min_rows == 1 || min(s->left.rows, node->count - s->left.rows) >= min_rows);
}

static bool is_monotonic(const splitter *s, int32_t feature, double *middle)
{
    const int8_t *directions = s->problem->options.monotonic;
    if (!directions || !directions[feature])
        return true;
    double values[2];
    side_values(&s->node, &s->left, values);
    *middle = values[0] / 2 + values[1] / 2;
    return fmin(values[0], values[1]) >= s->allowed.lower &&
           fmax(values[0], values[1]) <= s->allowed.upper &&
           (values[0] - values[1]) * directions[feature] <= 0;
}

/* Whether the values on either side of a split are over FEATURE_THRESHOLD apart. It rejects missing
 * values alone on the left, which mirrors a split that is tried earlier. */
static bool has_gap(const splitter *s, int32_t feature, const int32_t *ranks, int32_t rank,
                    int32_t next)
{
    const column *c = &s->problem->X->columns[feature];
    if (rank == 0)
        return false;
    if (next != UNKNOWN_RANK)
        return ranks_are_apart(c, rank, next);
    /* A column's values are likely to miss the cache, so a small node scans its own ranks first. */
    return (s->node.count > SMALL_NODE && ranks_are_apart(c, rank, rank + 1)) ||
           ranks_are_apart(c, rank, s->problem->kernels->next_rank(ranks, s->node.count, rank));
}

static bool precedes_best(const splitter *s, int32_t index, int32_t rank)
{
    const best_split *best = &s->best;
    if ((s->categorical_count || s->sparse) && best->order >= 0 && index != best->order)
        return splitter_tries_first(s, index, best->order);
    return (index < best->order) | ((index == best->order) & (rank < best->rank));
}

static float cutoff_for(const splitter *s, double score)
{
    const double gain = gain_from_score(&s->node, score);
    return gain > 0 ? (float)(gain * (1 - 0x1p-20)) : 0;
}

/* For a split whose sides are large enough. */
static inline bool take_if_better(splitter *s, split_score score, int32_t index,
                                  const int32_t *ranks, int32_t rank, int32_t next)
{
    best_split *best = &s->best;
    const bool earlier = precedes_best(s, index, rank);
    if (!((score.value > best->score.value) | ((score.value == best->score.value) & earlier)))
        return false;
    const int32_t feature = s->orders[index].feature;
    double middle = 0;
    const bool needs_gap =
        s->problem->options.splitter == ACCEL_BEST_SPLITS && index < s->order_count;
    if (!is_monotonic(s, feature, &middle) ||
        (needs_gap && !has_gap(s, feature, ranks, rank, next)))
        return false;
    *best = (best_split){score, index, rank, s->left.weight, cutoff_for(s, score.value), 0, middle};
    return true;
}

bool splitter_try(splitter *s, int32_t index, const int32_t *ranks, int32_t rank, int32_t next)
{
    return sides_are_large_enough(s) &&
           take_if_better(s, score_split(&s->node, &s->left, s->best.score.value, s->scratch),
                          index, ranks, rank, next);
}

bool splitter_try_running(splitter *s, const running_score *running, int32_t index,
                          const int32_t *ranks, int32_t rank, int32_t next)
{
    if (!running->is_exact)
        return splitter_try(s, index, ranks, rank, next);
    return sides_are_large_enough(s) &&
           take_if_better(s, score_by_squares(&s->node, &s->left, running->left, running->right),
                          index, ranks, rank, next);
}

static bool spans_a_gap(const column *c, rank_source source, const int32_t *rows, int32_t count)
{
    int32_t lowest = INT32_MAX, highest = 0;
    for (int32_t i = 0; i < count; i++) {
        const int32_t stored = source_rank(&source, rows[i]),
                      rank = stored ? stored : source.zero_rank;
        lowest = rank < lowest ? rank : lowest;
        highest = rank > highest ? rank : highest;
        if (highest - lowest > c->close_span)
            return true;
    }
    return highest != lowest && ranks_are_apart(c, lowest, highest);
}

/* Most features show at once that they vary. For the others, several rows are read between
 * branches, so that their cache misses overlap. */
static inline __attribute__((always_inline)) bool varies(const column *c, rank_source source,
                                                         const int32_t *rows, int32_t count)
{
    enum {
        BATCH = 8
    };
    const int32_t first = source_rank(&source, rows[0]);
    if (c->close_span > 0) {
        const int32_t last = source_rank(&source, rows[count - 1]);
        return (!source.zero_rank && abs(first - last) > c->close_span) ||
               spans_a_gap(c, source, rows, count);
    }
    int32_t differences = first ^ source_rank(&source, rows[count - 1]), i = 1;
    for (; !differences && i + BATCH < count; i += BATCH)
        for (int r = 0; r < BATCH; r++)
            differences |= first ^ source_rank(&source, rows[i + r]);
    if (differences)
        return true;
    for (; i < count - 1; i++)
        differences |= first ^ source_rank(&source, rows[i]);
    return differences;
}

static inline int32_t draw_dense_feature(splitter *s, feature_draws *draws)
{
    s->draws = *draws;
    const int32_t feature = splitter_draw_dense_feature(s);
    *draws = s->draws;
    return feature;
}

/* Draws the node's features, and lists the orders to search. The last three arguments are
 * compile-time constants. */
static inline __attribute__((always_inline)) void draw_features_with(splitter *s, int rank_bytes,
                                                                     bool categories, bool sparse)
{
    const ranked_columns *X = s->problem->X;
    const int32_t *rows = s->node.quantized.rows, count = s->node.count;
    const column_layout layout = columns_layout(X, count);
    feature_draws draws = s->draws;
    feature_order *next = s->orders;
    const int64_t *category_counts = s->problem->options.category_counts;
    int32_t categorical_count = 0;
    for (int32_t feature;
         (feature = sparse ? draw_dense_feature(s, &draws) : draws_next(&draws)) >= 0;) {
        const column *c = columns_draw(X, &draws, feature);
        rank_source source = layout_source(X, layout, (feature_order){feature, 0});
        source.rank_bytes = rank_bytes;
        const bool constant = column_is_constant(c) || !varies(c, source, rows, count);
        draws_report(&draws, constant);
        if (constant)
            continue;
        /* Features come in random order, so a branch on their kind would be mispredicted. */
        const bool numeric = !categories || category_counts[feature] < 0;
        if (categories) {
            s->draw_positions[feature] = draws.drawn;
            s->categorical_features[categorical_count] = feature;
            categorical_count += !numeric;
        }
        *next = (feature_order){feature, c->distinct + 1};
        next += numeric;
        if (c->has_missing && numeric)
            *next++ = (feature_order){feature, 0};
    }
    s->draws = draws;
    s->order_count = (int32_t)(next - s->orders);
    s->categorical_count = categorical_count;
    for (int32_t i = 0; i < categorical_count; i++)
        *next++ = (feature_order){s->categorical_features[i], 0};
}

static inline __attribute__((always_inline)) void draw_by_rank_bytes(splitter *s, bool categories,
                                                                     bool sparse)
{
    const int rank_bytes = s->problem->X->rank_bytes;
    if (rank_bytes == 1)
        draw_features_with(s, 1, categories, sparse);
    else if (rank_bytes == 2)
        draw_features_with(s, 2, categories, sparse);
    else
        draw_features_with(s, 4, categories, sparse);
}

static void draw_features(splitter *s)
{
    if (s->categories)
        draw_by_rank_bytes(s, true, false);
    else if (s->sparse)
        draw_by_rank_bytes(s, false, true);
    else
        draw_by_rank_bytes(s, false, false);
}

/* A backend fills the categorical features' histograms too, so each of their ranks needs a
 * bucket. */
static void add_category_histograms(splitter *s)
{
    quantized_node *q = &s->node.quantized;
    s->histogram_count += s->categorical_count;
    for (int32_t index = s->order_count; index < s->histogram_count; index++)
        while (s->problem->X->columns[s->orders[index].feature].distinct >> q->bucket_bits)
            q->bucket_bits++;
}

bool splitter_start(splitter *s, interval allowed, bool by_buckets)
{
    s->allowed = allowed;
    s->best = (best_split){.score.value = -INFINITY, .order = -1};
    s->order_count = s->categorical_count = s->cached_count = s->group_start = s->group.count = 0;
    if (!(s->sparse ? splitter_start_sparse(s) : node_stats_quantize(&s->node, s->worker)))
        return false;
    if (s->problem->options.splitter == ACCEL_RANDOM_SPLITS) {
        splitter_search_random(s);
        return false;
    }
    draw_features(s);
    /* Absolute error has no gain bounds. */
    if (s->node.absolute)
        splitter_search_by_sorting(s);
    if (s->node.absolute || (s->sparse && s->order_count == 0))
        return false;
    s->histogram_count = s->order_count;
    if (s->node.count > 2 || by_buckets || s->categorical_count)
        node_stats_prepare_bounds(&s->node);
    /* A split on a feature with no ranks was found before the bounds had their units. */
    if (s->best.order >= 0)
        s->best.cutoff = cutoff_for(s, s->best.score.value);
    if (s->categorical_count)
        splitter_start_categories(s);
    const bool has_ties = splitter_has_category_ties(s);
    if (has_ties || (s->node.count <= SMALL_NODE && !by_buckets)) {
        splitter_search_small_node(s);
        if (has_ties)
            splitter_order_category_ties(s);
        if (s->categorical_count)
            splitter_search_categories(s);
        return false;
    }
    /* Categories go first here, since their best split saves sorting many buckets. */
    if (by_buckets)
        add_category_histograms(s);
    else if (s->categorical_count)
        splitter_search_categories(s);
    const tree_problem *p = s->problem;
    if (by_buckets || p->classes || p->outputs < MANY_OUTPUTS || s->node.count > FEW_ROWS)
        return true;
    splitter_search_by_sorting(s);
    return false;
}
