/* The splitter finds one node's split. Gain bounds only choose the candidates: each is scored
 * exactly by splitter_try(). */
#ifndef ACCEL_EXACT_TREES_SPLITTER_H
#define ACCEL_EXACT_TREES_SPLITTER_H

#include "libaccel/algorithms/exact_trees/absolute_error.h"
#include "libaccel/algorithms/exact_trees/category_stats.h"
#include "libaccel/algorithms/exact_trees/criteria.h"
#include "libaccel/algorithms/exact_trees/draws.h"
#include "libaccel/algorithms/exact_trees/node_columns.h"
#include "libaccel/algorithms/exact_trees/running_score.h"
#include "libaccel/algorithms/exact_trees/sparse_entries.h"
#include "libaccel/core/sorting.h"
#include "libaccel/ops/split_histogram.h"

/* The bounds that monotonic constraints put on a node's *first value*: its mean or median
 * target, or its fraction of class 0. */
typedef struct interval {
    double lower, upper;
} interval;

typedef struct best_split {
    split_score score;
    int32_t order; /* an index into the splitter's `orders`, or -1 */
    int32_t rank;  /* the highest that goes left; on categories, a cut's number or a seed */
    int64_t left_weight;
    float cutoff;     /* a split whose gain bound is lower cannot replace this one */
    double threshold; /* only for a random split, or one on a feature with no ranks */
    double middle;    /* between the sides' first values; only under monotonic constraints */
} best_split;

/* What best splits on categories need. */
typedef struct category_search {
    category_stats *current, *best; /* of the current feature, and of the best split's */
    mean_transform transform;
    double gain_per_bound; /* from the units of gain bounds to those of cut_gain() */
    category_stats stats[2];
    category_table table;
} category_search;

/* What a sparse X needs. */
typedef struct sparse_search {
    node_entries entries;
    running_score empty_score; /* of the node, with no row on the left */
    int64_t unpolled;          /* entries searched since the last check for cancellation */
} sparse_search;

typedef struct splitter {
    const tree_problem *problem;
    int worker; /* the thread that is searching */
    node_stats node;
    feature_draws draws;
    interval allowed; /* for the sides' first values */
    feature_order *orders;
    int32_t order_count;
    /* For best splits, each categorical feature has one entry after those of the numeric ones. */
    int32_t categorical_count;
    int32_t *categorical_features; /* as they are drawn */
    int32_t *draw_positions;       /* by feature, if some are categorical or X is sparse */
    category_search *categories;
    sparse_search *sparse;
    int32_t *sides; /* for random splits on categories: those of the node's rows */
    best_split best;

    /* A large node's orders are searched in groups. This holds the current group's histograms. */
    histogram_request group;
    int32_t group_start, histogram_count; /* categorical features count only with a backend */
    int64_t cell_capacity;
    bucket_summary *summaries;
    float *bounds;
    int32_t *bucket_weights, *carries;

    /* The cached ranks of `cached_count` orders, from `cached_start` on. */
    int32_t *ranks;
    int64_t rank_capacity, rank_stride;
    int32_t cached_start, cached_count;

    split_stats left;
    sort_item *items, *scratch_items;
    double *scratch;
} splitter;

enum {
    /* The most orders that are bounded at a time. */
    GROUP_ORDERS = 64,
    UNKNOWN_RANK = 0
};

static inline float max_float(float a, float b)
{
    return a > b ? a : b;
}

/* A guess at the best gain is lowered by this factor, so that rounding seldom puts it out of
 * reach. */
#define GUESS_FACTOR 0.999F

/* Checks for cancellation between passes over a node. A cancelled search ends early, with any split
 * or none. */
static inline bool splitter_should_stop(const splitter *s)
{
    enum {
        LONG_PASS = 1 << 15
    };
    const quantized_node *q = &s->node.quantized;
    return (int64_t)q->count * q->updates > LONG_PASS &&
           job_should_stop(s->problem->job, s->worker);
}

/* Whether scikit-learn would try order `index` before `other`. It needs `draw_positions`. */
static inline bool splitter_tries_first(const splitter *s, int32_t index, int32_t other)
{
    const int32_t own_feature = s->orders[index].feature, feature = s->orders[other].feature;
    return own_feature != feature ? s->draw_positions[own_feature] < s->draw_positions[feature]
                                  : index < other;
}

/* Features with no ranks have the two orders from this index on. */
static inline int32_t sparse_orders_start(const tree_problem *p)
{
    return (int32_t)(2 * p->options.max_features);
}

/* The most cells in a group's histograms. */
int64_t max_group_cells(const tree_problem *p);

/* Whole cache lines. Only a lone tree's splitter has several workers. */
static inline int64_t carries_per_worker(const tree_problem *p)
{
    return round_up(problem_width(p), 16);
}

/* `samples` is where the builder keeps each tree's. */
void splitter_create(splitter *s, const tree_problem *p, sample *samples, arena *memory);

/* Starts the search, after node_stats_compute(). Returns true if the node must now be searched
 * group by group, and false if the search is complete. `by_buckets` asks for groups however small
 * the node is. */
bool splitter_start(splitter *s, interval allowed, bool by_buckets);

/* Sets `group` to the next one, or returns false if none is left. Fill its histograms, here or on a
 * backend, and then search it. */
bool splitter_next_group(splitter *s);
void splitter_fill_group(splitter *s);
void splitter_search_group(splitter *s);

/* These two need node_stats_prepare_bounds(), unless the node has two rows. */
void splitter_search_small_node(splitter *s);
void splitter_search_by_sorting(splitter *s);
/* Does the whole search, for random splits. */
void splitter_search_random(splitter *s);

/* Takes the place of node_stats_quantize() for a sparse X. */
bool splitter_start_sparse(splitter *s);
/* Takes the place of draws_next() for a sparse X: returns only features that have ranks, and
 * searches the others as it draws them. */
int32_t splitter_draw_dense_feature(splitter *s);

/* Turns a node's ranks into 0 on the left of a random split on categories, and 1 on the right. */
void hash_sides(const tree_problem *p, feature_order by, uint32_t seed, const int32_t *ranks,
                int32_t count, int32_t *sides);

/* Returns null, with `memory` failed, if out of memory. */
category_search *category_search_create(arena *memory);
/* Call it after node_stats_prepare_bounds(), and before either of the next two. */
void splitter_start_categories(splitter *s);
/* Tries the best splits of all the categorical features drawn, or of one whose histogram a backend
 * has filled. */
void splitter_search_categories(splitter *s);
void splitter_search_category_histogram(splitter *s, int32_t index, const int32_t *histogram,
                                        rank_range range);
/* Whether the node needs splitter_order_category_ties(). If so, it is searched without buckets. */
bool splitter_has_category_ties(const splitter *s);
/* Decides whether the best numeric split beats an equal categorical one. Call it after the numeric
 * features are searched, and before the categorical ones. */
void splitter_order_category_ties(splitter *s);
/* For a best split on categories, writes its set, and `goes_right` for each rank in the node. */
void splitter_finish_categories(splitter *s, accel_category_set *set, uint8_t *goes_right);

/* The ranks of the node's rows under order `index`, valid until the next call. */
int32_t *splitter_ranks(splitter *s, int32_t index);

/* Scores the split whose left side is `s->left`: the rows up to `rank`, under order `index`. It
 * becomes the best, and true is returned, if it is allowed and either scores higher, or scores the
 * same and comes earlier. `next` is the node's next higher rank, or UNKNOWN_RANK. */
bool splitter_try(splitter *s, int32_t index, const int32_t *ranks, int32_t rank, int32_t next);
/* The same, but an exact running score saves the pass over the classes. That matters where many
 * splits tie, as all do when each row has its own class. */
bool splitter_try_running(splitter *s, const running_score *running, int32_t index,
                          const int32_t *ranks, int32_t rank, int32_t next);

#endif
