/* Validating an accel_ensemble, and reading its nodes and splits in any of their layouts. */
#ifndef ACCEL_MODEL_ENSEMBLE_H
#define ACCEL_MODEL_ENSEMBLE_H

#include "libaccel/model/node_layout.h"

#include <math.h>

enum {
    MAX_CATEGORIES = 255,
    NO_CATEGORY = MAX_CATEGORIES, /* the bin of a missing or unknown category */
    SET_WORDS = 8,                /* in an accel_category_set */
    MISSING_CODE = -1             /* the code of a missing or unknown category */
};

/* Checks the counts and the combination, on which the sizes below rely. */
accel_status ensemble_check_shape(job *j, const accel_ensemble *e);
/* Checks everything but the nodes, which prediction checks as it reads them. */
accel_status ensemble_check(job *j, const accel_ensemble *e);
/* Rejects the first malformed node, if there is one. */
accel_status ensemble_check_nodes(job *j, const accel_ensemble *e);
/* For a caller that has met a malformed node: names the first one in the error. Always fails. */
accel_status ensemble_report_malformed(job *j, const accel_ensemble *e);

/* Whether a split's feature is in range and its children are later nodes of the tree. The second
 * condition ensures that every traversal ends. */
static inline bool split_is_valid(int64_t index, int64_t left, int64_t right, int64_t feature,
                                  int64_t node_count, int64_t features)
{
    const uint64_t first = (uint64_t)index + 1, later = (uint64_t)node_count - first;
    return ((uint64_t)left - first < later) & ((uint64_t)right - first < later) &
           ((uint64_t)feature < (uint64_t)features);
}

static inline int64_t values_per_node(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED ? 1 : e->outputs * max(1, e->classes);
}

static inline int64_t values_per_row(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED && e->classes > 2 ? e->classes : values_per_node(e);
}

/* The mean of one tree is its leaf. Several values are copied, which is faster than adding them to
 * zero, and keeps the sign of -0.0. */
static inline bool mean_copies_leaves(const accel_ensemble *e)
{
    return e->combination == ACCEL_MEAN && e->tree_count == 1 && values_per_node(e) > 2;
}

int64_t ensemble_node_count(const accel_ensemble *e);

static inline const accel_node_layout *layout_of(const accel_ensemble *e)
{
    return e->layout ? e->layout : &numeric_layout;
}

/* Whether the nodes' values come from the reader, and not from the trees' arrays. */
static inline bool reader_gives_values(const accel_ensemble *e)
{
    return e->reader && values_per_node(e) == 1;
}

/* Copies a node to `*node`. Returns its value, which is meaningful if values_per_node() is 1. */
static inline double ensemble_read_node(const accel_ensemble *e, int64_t tree, int64_t index,
                                        accel_node *node)
{
    if (e->reader)
        return e->reader(e->user, tree, index, node);
    if (e->layout)
        node_read(e->layout, node_at(e->layout, e->trees[tree].nodes, index), node);
    else
        *node = e->trees[tree].nodes[index];
    return e->trees[tree].values[index * values_per_node(e)];
}

/* Returns a feature's entry in `e->categories`, or null if it has none. */
static inline const accel_bins *categories_of(const accel_ensemble *e, int64_t feature)
{
    return e->categories ? e->categories[feature] : NULL;
}

/* With `e->categories`, a categorical split's threshold must be an index into `e->sets`. */
static inline bool is_set_index(const accel_ensemble *e, double threshold)
{
    return threshold >= 0 && threshold < (double)e->set_count &&
           threshold == (double)(int64_t)threshold;
}

/* False if no feature is categorical. */
static inline bool may_have_categories(const accel_ensemble *e)
{
    return e->categories || e->category_lists;
}

/* Returns a feature's categories, from whichever field of the ensemble has them. The count is -1
 * for a numeric feature. */
static inline accel_category_list category_list_of(const accel_ensemble *e, int64_t feature)
{
    if (e->category_lists)
        return e->category_lists[feature];
    const accel_bins *bins = categories_of(e, feature);
    return bins ? (accel_category_list){bins->count, bins->values}
                : (accel_category_list){-1, NULL};
}

/* The test that a split makes, in one form for all the ways in which an ensemble can store it. */
typedef struct split_rule {
    int kind; /* an accel_split_kind; UNKNOWN_SPLIT_KIND if the split is malformed */
    accel_category_list categories; /* its feature's */
    const char *set;                /* an accel_category_set, perhaps unaligned */
} split_rule;

/* Returns the rule of a node whose layout has a split kind. `feature` must be in range. */
static inline split_rule rule_from_split_kind(const accel_ensemble *e, const char *node,
                                              int64_t feature)
{
    const accel_category_list list = category_list_of(e, feature);
    const int kind = node_split_kind(e->layout, node);
    const bool matches_feature =
        ((kind == ACCEL_SPLIT_NUMERIC) == (list.count < 0)) &
        ((kind != ACCEL_SPLIT_BITSET) | (list.count <= MAX_BITSET_CATEGORIES));
    return (split_rule){matches_feature ? kind : UNKNOWN_SPLIT_KIND, list,
                        node + e->layout->categories};
}

/* Returns a split's rule. `feature` must be in range. */
static inline split_rule ensemble_rule(const accel_ensemble *e, int64_t tree, int64_t index,
                                       int64_t feature, double threshold)
{
    if (e->layout && has_split_kinds(e->layout))
        return rule_from_split_kind(e, node_at(e->layout, e->trees[tree].nodes, index), feature);
    if (!categories_of(e, feature))
        return (split_rule){.kind = ACCEL_SPLIT_NUMERIC};
    if (!is_set_index(e, threshold))
        return (split_rule){.kind = UNKNOWN_SPLIT_KIND};
    return (split_rule){ACCEL_SPLIT_BITSET, category_list_of(e, feature),
                        (const char *)&e->sets[(int64_t)threshold]};
}

/* A faster ensemble_rule(), for a node in an array of an ensemble that has no categories. */
static inline split_rule numeric_rule(const accel_node_layout *layout, const char *node)
{
    const bool numeric = node_split_kind(layout, node) == ACCEL_SPLIT_NUMERIC;
    return (split_rule){.kind = numeric ? ACCEL_SPLIT_NUMERIC : UNKNOWN_SPLIT_KIND};
}

/* Validates a split and returns its rule, whose kind is UNKNOWN_SPLIT_KIND if it is malformed. */
static inline split_rule checked_rule(const accel_ensemble *e, int64_t tree, int64_t index,
                                      const accel_node *n)
{
    if (!split_is_valid(index, n->left, n->right, n->feature, e->trees[tree].node_count,
                        e->features))
        return (split_rule){.kind = UNKNOWN_SPLIT_KIND};
    return ensemble_rule(e, tree, index, n->feature, n->threshold);
}

static inline bool ensemble_split_is_valid(const accel_ensemble *e, int64_t tree, int64_t index,
                                           const accel_node *n)
{
    return checked_rule(e, tree, index, n).kind != UNKNOWN_SPLIT_KIND;
}

static inline uint32_t rule_set_word(const split_rule *rule, int64_t word)
{
    uint32_t bits;
    memcpy(&bits, rule->set + word * (int64_t)sizeof bits, sizeof bits);
    return bits;
}

/* Returns how many of the ascending `sorted` are less than `value`, by branchless binary search. */
static inline int64_t count_below(const double *sorted, int64_t count, double value)
{
    if (count == 0)
        return 0;
    const double *at = sorted;
    for (; count > 1; count -= count / 2)
        at += count / 2 & -(int64_t)(at[count / 2 - 1] < value);
    return at - sorted + (*at < value);
}

/* Returns a value's category code, or NO_CATEGORY. `bin` is how many categories are less than
 * it. */
static inline int64_t category_from_bin(const double *categories, int64_t count, int64_t bin,
                                        double value)
{
    /* An accel_bins always has a first value to read. */
    const bool within = bin < count;
    return (within & (categories[within ? bin : 0] == value)) ? bin : NO_CATEGORY;
}

/* Returns a value's position among the categories, or MISSING_CODE. */
static inline int64_t category_code(accel_category_list list, double value)
{
    if (list.count == 0)
        return MISSING_CODE;
    /* Categories are most often consecutive whole numbers, which need no search. */
    const double offset = list.values ? value - list.values[0] : value;
    const int64_t guess = offset >= 0 && offset < (double)list.count ? (int64_t)offset : 0;
    if (!list.values)
        return (double)guess == value ? guess : MISSING_CODE;
    if (list.values[guess] == value)
        return guess;
    const int64_t bin = count_below(list.values, list.count, value);
    return bin < list.count && list.values[bin] == value ? bin : MISSING_CODE;
}

/* Applies a valid categorical split to a value. */
static inline bool category_goes_left(const split_rule *rule, bool missing_left, double value)
{
    const int64_t code = category_code(rule->categories, value);
    if (code == MISSING_CODE)
        return missing_left;
    if (rule->kind == ACCEL_SPLIT_HASH)
        return hash_sends_left(rule_set_word(rule, 0), (uint32_t)code);
    return rule_set_word(rule, code / 32) >> code % 32 & 1;
}

#endif
