/* Finding one node's split. Screens only nominate: every candidate goes through search_offer(). */
#ifndef ACCEL_EXACT_TREES_SPLITTER_H
#define ACCEL_EXACT_TREES_SPLITTER_H

#include "libaccel/algorithms/exact_trees/category_stats.h"
#include "libaccel/algorithms/exact_trees/criteria.h"
#include "libaccel/algorithms/exact_trees/draws.h"
#include "libaccel/algorithms/exact_trees/node_columns.h"
#include "libaccel/algorithms/exact_trees/running_score.h"
#include "libaccel/core/sorting.h"
#include "libaccel/ops/split_histogram.h"

typedef struct interval {
    double lower, upper;
} interval;

typedef struct best_split {
    verdict verdict;
    int32_t ordering; /* an index into the search's, or -1 */
    int32_t key;      /* the highest that goes left; on categories, it names a cut or is a seed */
    int64_t left_weight;
    float floor;      /* no split with a lower bound than this can replace it */
    double threshold; /* only for a random split */
    double middle;    /* between the sides' first values; only under monotonic constraints */
} best_split;

/* What best splits on categories need. */
typedef struct category_search {
    category_stats *current, *best; /* of the feature in hand, and of the best split's */
    mean_transform transform;
    double gain_per_bound; /* from a screen's units to a cut's */
    category_stats stats[2];
    category_table table;
} category_search;

typedef struct split_search {
    const tree_problem *problem;
    int worker; /* the thread that is searching */
    ledger ledger;
    feature_draws draws;
    interval allowed; /* for the sides' first values */
    ordering *orderings;
    int32_t ordering_count;
    /* For best splits, each categorical feature has one entry after those of the numeric ones. */
    int32_t categorical_count;
    int32_t *categorical_features; /* as they are drawn */
    int32_t *draw_positions;       /* by feature, if some are categorical */
    category_search *categories;
    int32_t *sides; /* for random splits on categories: those of the node's rows */
    best_split best;

    /* A large node's orderings are screened in groups. This is the current one. */
    histogram_request group;
    int32_t group_start, screened_count; /* the categorical are screened only by a backend */
    int64_t cell_room;
    bucket_summary *summaries;
    float *bounds;
    int32_t *bucket_weights, *carries;

    /* Keys of `cached_count` orderings, from `cached_start` on. */
    int32_t *keys;
    int64_t key_room, key_stride;
    int32_t cached_start, cached_count;

    tally left;
    sort_item *items, *spare_items;
    double *scratch;
} split_search;

enum {
    /* Orderings that are screened at a time. */
    GROUP_ORDERINGS = 64,
    UNKNOWN_KEY = 0
};

static inline float higher(float a, float b)
{
    return a > b ? a : b;
}

/* A screen's best guess is lowered by this factor, so that rounding seldom leaves it unmet. */
#define GUESS_SHARE 0.999F

/* To ask between passes over a node. A cancelled search ends early, with any split or none. */
static inline bool search_should_stop(const split_search *s)
{
    enum {
        LONG_PASS = 1 << 15
    };
    const node_image *image = &s->ledger.image;
    return (int64_t)image->count * image->layers > LONG_PASS &&
           job_should_stop(s->problem->job, s->worker);
}

/* Whether scikit-learn would try one ordering before another, if some are categorical. */
static inline bool search_tries_first(const split_search *s, int32_t index, int32_t other)
{
    const int32_t own_feature = s->orderings[index].feature, feature = s->orderings[other].feature;
    return own_feature != feature ? s->draw_positions[own_feature] < s->draw_positions[feature]
                                  : index < other;
}

/* The most cells in a group's histograms. */
int64_t group_cell_room(const tree_problem *p);

void search_create(split_search *s, const tree_problem *p, arena *memory);

/* Starts on the ledger's measured node. True if it must now be searched group by group, which
 * `by_buckets` asks for however small it is; otherwise the search is complete. */
bool search_start(split_search *s, interval allowed, bool by_buckets);

/* Sets `group` to the next one, if there is any. Fill its histograms, then settle it. */
bool search_next_group(split_search *s);
void search_fill_group(split_search *s);
void search_settle_group(split_search *s);

/* The node must be described, unless it has two rows. */
void search_small_node(split_search *s);
void search_by_sorting(split_search *s);
void search_at_random(split_search *s);

/* Turns a node's keys into 0 on the left of a random split on categories, and 1 on the right. */
void hash_sides(const tree_problem *p, ordering by, uint32_t seed, const int32_t *keys,
                int32_t count, int32_t *sides);

/* Null, with `memory` failed, if there is none. */
category_search *category_search_create(arena *memory);
/* For a described node, before either of the next two. */
void search_start_categories(split_search *s);
/* Offers the best splits of all categorical features drawn, or of one that a backend has counted.
 */
void search_categorical_features(split_search *s);
void search_category_histogram(split_search *s, int32_t index, const int32_t *histogram,
                               key_range range);
/* Whether the node is one for the next function. Its rows are then searched without buckets. */
bool search_has_category_ties(const split_search *s);
/* Call it once the numeric features have been searched, and before the categorical ones are. */
void search_order_category_ties(split_search *s);
/* For a best split on categories: its set, and a flag for each key that the node has. */
void search_finish_categories(split_search *s, accel_category_set *set, uint8_t *goes_right);

/* The keys of one of the orderings, valid until the next call. */
int32_t *search_keys(split_search *s, int32_t index);

/* Takes the split of `s->left` if it is allowed, and better than the best or equal and earlier. */
bool search_offer(split_search *s, int32_t index, const int32_t *keys, int32_t key,
                  int32_t next_key);
/* The same. An exact estimate spares the pass over the classes, which matters where many splits
 * tie: with a class for each row, all do. */
bool search_offer_estimated(split_search *s, const estimate *e, int32_t index, const int32_t *keys,
                            int32_t key, int32_t next_key);

#endif
