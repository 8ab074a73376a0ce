#include "libaccel/algorithms/exact_trees/splitter.h"

#include <stdlib.h>

enum {
    CACHED_KEYS = 1 << 16,
    GROUP_CELLS = 1 << 17,
    /* With this many regression outputs and no more rows than this, buckets rule too little out. */
    MANY_OUTPUTS = 16,
    FEW_ROWS = 256
};

void search_create(split_search *s, const tree_problem *p, arena *memory)
{
    const int64_t rows = p->view.rows, width = problem_width(p);
    const int64_t group = min(GROUP_ORDERINGS, 2 * p->options.max_features);
    *s = (split_search){.problem = p};
    ledger_create(&s->ledger, p, memory);
    draws_create(&s->draws, p, memory);
    s->orderings = arena_alloc(memory, 2 * p->options.max_features, sizeof *s->orderings);
    s->cell_room = group_cell_room(p);
    s->group.histograms = arena_alloc(memory, s->cell_room, sizeof(int32_t));
    s->group.ranges = arena_alloc(memory, group, sizeof *s->group.ranges);
    s->summaries = arena_alloc(memory, group, sizeof *s->summaries);
    s->bounds = arena_alloc(memory, group << MAX_BUCKET_BITS, sizeof *s->bounds);
    s->bucket_weights = arena_alloc(memory, group << MAX_BUCKET_BITS, sizeof *s->bucket_weights);
    s->carries = arena_alloc(memory, width, sizeof *s->carries);
    s->key_room = max(CACHED_KEYS, rows + 2 * ROW_PADDING);
    s->keys = arena_alloc(memory, s->key_room, sizeof *s->keys);
    s->left.sums = arena_alloc(memory, width, sizeof *s->left.sums);
    s->items = arena_alloc(memory, rows, sizeof *s->items);
    s->spare_items = arena_alloc(memory, rows, sizeof *s->spare_items);
    s->scratch = arena_alloc(memory, 2 * width, sizeof *s->scratch);
    if (has_category_sets(p)) {
        s->categorical_features = arena_alloc(memory, p->options.max_features, sizeof(int32_t));
        s->draw_positions = arena_alloc(memory, p->view.columns, sizeof(int32_t));
        s->categories = category_search_create(memory);
    } else if (p->options.category_counts) {
        s->sides = arena_alloc(memory, rows + ROW_PADDING, sizeof *s->sides);
    }
}

int64_t group_cell_room(const tree_problem *p)
{
    return max(GROUP_CELLS, max_planes(p) << MIN_BUCKET_BITS);
}

int32_t *search_keys(split_search *s, int32_t index)
{
    if (index < s->cached_start || index >= s->cached_start + s->cached_count) {
        const node_image *image = &s->ledger.image;
        const key_source source = columns_source(s->problem->X, s->orderings[index], image->count);
        s->problem->kernels->gather(&source, image->rows, image->count, s->keys);
        s->cached_start = index;
        s->cached_count = 1;
    }
    return s->keys + (index - s->cached_start) * s->key_stride;
}

static bool sides_are_large_enough(const split_search *s)
{
    const ledger *l = &s->ledger;
    const int64_t fewest = s->problem->options.min_samples_leaf;
    const int64_t lighter = min(s->left.weight, l->total.weight - s->left.weight);
    return lighter > 0 && (double)lighter * l->weight_unit >= l->min_leaf_weight &&
           (fewest == 1 || min(s->left.rows, l->count - s->left.rows) >= fewest);
}

static bool is_monotonic(const split_search *s, int32_t feature, double *middle)
{
    const int8_t *directions = s->problem->options.monotonic;
    if (!directions || !directions[feature])
        return true;
    double values[2];
    side_values(&s->ledger, &s->left, values);
    *middle = values[0] / 2 + values[1] / 2;
    return fmin(values[0], values[1]) >= s->allowed.lower &&
           fmax(values[0], values[1]) <= s->allowed.upper &&
           (values[0] - values[1]) * directions[feature] <= 0;
}

/* Missing values alone on the left are the mirror image of a split that is tried earlier. */
static bool has_gap(const split_search *s, int32_t feature, const int32_t *keys, int32_t key,
                    int32_t next_key)
{
    const column *c = &s->problem->X->columns[feature];
    if (key == 0)
        return false;
    if (next_key != UNKNOWN_KEY)
        return keys_are_apart(c, key, next_key);
    /* Reading a column's values is likely to miss the cache, and a small node's keys are at hand.
     */
    return (s->ledger.count > SMALL_NODE && keys_are_apart(c, key, key + 1)) ||
           keys_are_apart(c, key, s->problem->kernels->key_after(keys, s->ledger.count, key));
}

static bool precedes_best(const split_search *s, int32_t index, int32_t key)
{
    const best_split *best = &s->best;
    if (s->categorical_count && best->ordering >= 0 && index != best->ordering)
        return search_tries_first(s, index, best->ordering);
    return (index < best->ordering) | ((index == best->ordering) & (key < best->key));
}

/* For a split whose sides are large enough. */
static inline bool take_if_better(split_search *s, verdict v, int32_t index, const int32_t *keys,
                                  int32_t key, int32_t next_key)
{
    best_split *best = &s->best;
    const bool earlier = precedes_best(s, index, key);
    if (!((v.score > best->verdict.score) | ((v.score == best->verdict.score) & earlier)))
        return false;
    const int32_t feature = s->orderings[index].feature;
    double middle = 0;
    const bool needs_gap =
        s->problem->options.splitter == ACCEL_BEST_SPLITS && index < s->ordering_count;
    if (!is_monotonic(s, feature, &middle) ||
        (needs_gap && !has_gap(s, feature, keys, key, next_key)))
        return false;
    const double gain = screened_gain(&s->ledger, v.score);
    const float floor = gain > 0 ? (float)(gain * (1 - 0x1p-20)) : 0;
    *best = (best_split){v, index, key, s->left.weight, floor, 0, middle};
    return true;
}

bool search_offer(split_search *s, int32_t index, const int32_t *keys, int32_t key,
                  int32_t next_key)
{
    return sides_are_large_enough(s) &&
           take_if_better(s, judge_split(&s->ledger, &s->left, s->best.verdict.score, s->scratch),
                          index, keys, key, next_key);
}

bool search_offer_estimated(split_search *s, const estimate *e, int32_t index, const int32_t *keys,
                            int32_t key, int32_t next_key)
{
    if (!e->is_exact)
        return search_offer(s, index, keys, key, next_key);
    return sides_are_large_enough(s) &&
           take_if_better(s, judge_by_squares(&s->ledger, &s->left, e->left, e->right), index, keys,
                          key, next_key);
}

static bool spans_a_gap(const column *c, key_source source, const int32_t *rows, int32_t count)
{
    int32_t lowest = INT32_MAX, highest = 0;
    for (int32_t i = 0; i < count; i++) {
        const int32_t stored = source_key(&source, rows[i]),
                      key = stored ? stored : source.zero_key;
        lowest = key < lowest ? key : lowest;
        highest = key > highest ? key : highest;
        if (highest - lowest > c->reach)
            return true;
    }
    return highest != lowest && keys_are_apart(c, lowest, highest);
}

/* Most features show at once that they vary. For the others, several rows are read between
 * branches, so that their cache misses overlap. */
static inline __attribute__((always_inline)) bool varies(const column *c, key_source source,
                                                         const int32_t *rows, int32_t count)
{
    enum {
        TOGETHER = 8
    };
    const int32_t first = source_key(&source, rows[0]);
    if (c->reach > 0) {
        const int32_t last = source_key(&source, rows[count - 1]);
        return (!source.zero_key && abs(first - last) > c->reach) ||
               spans_a_gap(c, source, rows, count);
    }
    int32_t differences = first ^ source_key(&source, rows[count - 1]), i = 1;
    for (; !differences && i + TOGETHER < count; i += TOGETHER)
        for (int r = 0; r < TOGETHER; r++)
            differences |= first ^ source_key(&source, rows[i + r]);
    if (differences)
        return true;
    for (; i < count - 1; i++)
        differences |= first ^ source_key(&source, rows[i]);
    return differences;
}

/* The last two arguments are constants. */
static inline __attribute__((always_inline)) void draw_with_keys_of(split_search *s, int key_bytes,
                                                                    bool categories)
{
    const ranked_columns *X = s->problem->X;
    const int32_t *rows = s->ledger.image.rows, count = s->ledger.count;
    const column_layout layout = columns_layout(X, count);
    feature_draws draws = s->draws;
    ordering *next = s->orderings;
    const int64_t *category_counts = s->problem->options.category_counts;
    int32_t categorical_count = 0;
    for (int32_t feature; (feature = draws_next(&draws)) >= 0;) {
        const column *c = columns_draw(X, &draws, feature);
        key_source source = layout_source(X, layout, (ordering){feature, 0});
        source.key_bytes = key_bytes;
        const bool constant = column_is_constant(c) || !varies(c, source, rows, count);
        draws_report(&draws, constant);
        if (constant)
            continue;
        /* Features come in random order, so no branch asks which kind this is. */
        const bool numeric = !categories || category_counts[feature] < 0;
        if (categories) {
            s->draw_positions[feature] = draws.drawn;
            s->categorical_features[categorical_count] = feature;
            categorical_count += !numeric;
        }
        *next = (ordering){feature, c->distinct + 1};
        next += numeric;
        if (c->has_missing && numeric)
            *next++ = (ordering){feature, 0};
    }
    s->draws = draws;
    s->ordering_count = (int32_t)(next - s->orderings);
    s->categorical_count = categorical_count;
    for (int32_t i = 0; i < categorical_count; i++)
        *next++ = (ordering){s->categorical_features[i], 0};
}

static inline __attribute__((always_inline)) void draw_by_key_bytes(split_search *s,
                                                                    bool categories)
{
    const int key_bytes = s->problem->X->key_bytes;
    if (key_bytes == 1)
        draw_with_keys_of(s, 1, categories);
    else if (key_bytes == 2)
        draw_with_keys_of(s, 2, categories);
    else
        draw_with_keys_of(s, 4, categories);
}

static void draw_orderings(split_search *s)
{
    if (s->categories)
        draw_by_key_bytes(s, true);
    else
        draw_by_key_bytes(s, false);
}

/* A backend counts the categorical features too, so each of their keys needs a bucket. */
static void screen_categories(split_search *s)
{
    node_image *image = &s->ledger.image;
    s->screened_count += s->categorical_count;
    for (int32_t index = s->ordering_count; index < s->screened_count; index++)
        while (s->problem->X->columns[s->orderings[index].feature].distinct >> image->bucket_bits)
            image->bucket_bits++;
}

bool search_start(split_search *s, interval allowed, bool by_buckets)
{
    s->allowed = allowed;
    s->best = (best_split){.verdict.score = -INFINITY, .ordering = -1};
    s->ordering_count = s->categorical_count = s->cached_count = s->group_start = s->group.count =
        0;
    if (!ledger_quantise(&s->ledger, s->worker))
        return false;
    if (s->problem->options.splitter == ACCEL_RANDOM_SPLITS) {
        search_at_random(s);
        return false;
    }
    draw_orderings(s);
    s->screened_count = s->ordering_count;
    if (s->ledger.count > 2 || by_buckets || s->categorical_count)
        ledger_describe(&s->ledger);
    if (s->categorical_count)
        search_start_categories(s);
    const bool has_ties = search_has_category_ties(s);
    if (has_ties || (s->ledger.count <= SMALL_NODE && !by_buckets)) {
        search_small_node(s);
        if (has_ties)
            search_order_category_ties(s);
        if (s->categorical_count)
            search_categorical_features(s);
        return false;
    }
    /* Categories go first here, since their best split spares the sorting of many buckets. */
    if (by_buckets)
        screen_categories(s);
    else if (s->categorical_count)
        search_categorical_features(s);
    const tree_problem *p = s->problem;
    if (by_buckets || p->classes || p->outputs < MANY_OUTPUTS || s->ledger.count > FEW_ROWS)
        return true;
    search_by_sorting(s);
    return false;
}
