/* A class criterion's score, kept up to date as rows move left, in a time that the number of
 * classes does not add to. Unless it is exact, it only rules splits out. */
#ifndef ACCEL_EXACT_TREES_RUNNING_SCORE_H
#define ACCEL_EXACT_TREES_RUNNING_SCORE_H

#include "libaccel/algorithms/exact_trees/criteria.h"

/* The score depends on each side's sum of a *term* of its class weights: n^2, or n log n. */
typedef struct estimate {
    bool entropy;
    bool is_exact; /* `left` and `right` are the sums that judge_by_squares() takes */
    double left, right;
    double room; /* more than the rounding in either */
} estimate;

static inline double n_log_n(const ledger *l, int64_t n)
{
    return n < TABULATED_COUNTS ? l->problem->n_log_n[n] : (double)n * log((double)n);
}

static inline double estimate_term(const estimate *e, const ledger *l, int64_t n)
{
    return e->entropy ? n_log_n(l, n) : (double)n * (double)n;
}

/* Whole numbers under 2^53 add without rounding, in any order. */
static inline bool has_exact_squares(const ledger *l)
{
    const tree_problem *p = l->problem;
    return p->options.criterion == ACCEL_GINI && p->outputs == 1 && l->total.weight < 1 << 26;
}

/* For a tally to which up to `moves` rows will be added. */
static inline estimate estimate_start(const ledger *l, const tally *left, int64_t moves)
{
    estimate e = {.entropy = l->problem->options.criterion == ACCEL_ENTROPY};
    for (int32_t slot = 0; slot < l->slots; slot++) {
        e.left += estimate_term(&e, l, left->sums[slot]);
        e.right += estimate_term(&e, l, l->total.sums[slot] - left->sums[slot]);
    }
    const double outputs = l->problem->outputs;
    const double largest = outputs * estimate_term(&e, l, l->total.weight);
    e.room = 0x1p-48 * ((double)moves * outputs + l->slots + 16) * largest;
    e.is_exact = has_exact_squares(l);
    return e;
}

/* In place of tally_add(). */
static inline void estimate_add(estimate *e, const ledger *l, tally *left, int32_t place)
{
    const int64_t weight = l->row_weights[place];
    for (int64_t output = 0; output < l->problem->outputs; output++) {
        const int32_t slot = l->image.planes[output * l->image.stride + place];
        const int64_t here = left->sums[slot], there = l->total.sums[slot] - here;
        e->left += estimate_term(e, l, here + weight) - estimate_term(e, l, here);
        e->right += estimate_term(e, l, there - weight) - estimate_term(e, l, there);
        left->sums[slot] += weight;
    }
    left->weight += weight;
    left->rows++;
}

/* Whether the tally's score is surely under `bar`. */
static inline bool estimate_falls_short(const estimate *e, const ledger *l, const tally *left,
                                        double bar)
{
    const double outputs = l->problem->outputs;
    const int64_t right_weight = l->total.weight - left->weight;
    if (e->entropy) {
        const double sides = outputs * (n_log_n(l, left->weight) + n_log_n(l, right_weight));
        return e->left + e->right + 2 * e->room - sides < bar * M_LN2 * outputs;
    }
    return (e->left + e->room) * (double)right_weight +
               (e->right + e->room) * (double)left->weight <
           outputs * (bar + (double)l->total.weight) * (double)left->weight * (double)right_weight;
}

#endif
