/* Drawing a node's features without replacement, from the stream that scikit-learn's trees use. A
 * constant feature uses up a draw, and drawing goes on until one varies. */
#ifndef ACCEL_EXACT_TREES_DRAWS_H
#define ACCEL_EXACT_TREES_DRAWS_H

#include "libaccel/algorithms/exact_trees/problem.h"

/* `features` is a permutation that is kept from node to node. It has four runs: features known to
 * be constant in an ancestor, those found constant here, those not drawn, and those drawn that
 * vary. */
typedef struct feature_draws {
    uint32_t state;
    int32_t *features;
    int32_t feature_count, wanted;
    int32_t known, constants, undrawn_end; /* where the first three runs end */
    int32_t known_drawn, drawn, last;
} feature_draws;

#define DRAW_LIMIT 0x7FFFFFFF

static inline void draws_create(feature_draws *d, const tree_problem *p, arena *memory)
{
    *d = (feature_draws){.features = arena_alloc(memory, p->view.columns, sizeof *d->features),
                         .feature_count = (int32_t)p->view.columns,
                         .wanted = (int32_t)p->options.max_features};
}

static inline void draws_start_tree(feature_draws *d, uint32_t seed)
{
    d->state = seed ? seed : 1;
    for (int32_t f = 0; f < d->feature_count; f++)
        d->features[f] = f;
}

static inline void draws_start_node(feature_draws *d, int32_t known_constants)
{
    d->known = d->constants = known_constants;
    d->undrawn_end = d->feature_count;
    d->known_drawn = d->drawn = 0;
}

/* Marsaglia's xorshift32, from 0 to DRAW_LIMIT. */
static inline uint32_t draws_number(feature_draws *d)
{
    d->state ^= d->state << 13;
    d->state ^= d->state >> 17;
    d->state ^= d->state << 5;
    return d->state & DRAW_LIMIT;
}

/* Draws a feature, or returns -1 when the node has drawn enough. Call draws_report() before the
 * next draw. */
static inline int32_t draws_next(feature_draws *d)
{
    while (d->undrawn_end > d->constants &&
           (d->drawn < d->wanted || d->undrawn_end == d->feature_count)) {
        const int32_t known_left = d->known - d->known_drawn;
        const int32_t choices = known_left + d->undrawn_end - d->constants;
        const int32_t choice = (int32_t)(draws_number(d) % (uint32_t)choices);
        d->drawn++;
        if (choice >= known_left) {
            d->last = d->constants + choice - known_left;
            return d->features[d->last];
        }
        d->known_drawn++;
    }
    return -1;
}

/* Like draws_next(), but it reports each feature whose mark is at most `min_mark` as constant, and
 * draws again. Which draws fall on known constants is unpredictable, so no branch depends on it. */
static inline int32_t draws_next_marked(feature_draws *draws, const int32_t *marks,
                                        int32_t min_mark)
{
    feature_draws d = *draws;
    const int32_t last_draw = d.undrawn_end == d.feature_count ? d.feature_count : d.wanted;
    int32_t *features = d.features, known_left = d.known - d.known_drawn, found = -1;
    while (d.undrawn_end > d.constants && d.drawn < last_draw) {
        const uint32_t choices = (uint32_t)(d.feature_count - d.drawn++);
        const int32_t choice = (int32_t)(draws_number(&d) % choices);
        const int32_t is_new = choice >= known_left;
        d.last = d.constants + ((choice - known_left) & -is_new);
        const int32_t feature = features[d.last];
        if ((marks[feature] & -is_new) > min_mark) {
            found = feature;
            break;
        }
        features[d.last] = features[d.constants];
        features[d.constants] = feature;
        d.constants += is_new;
        known_left -= 1 - is_new;
    }
    d.known_drawn = d.known - known_left;
    *draws = d;
    return found;
}

/* Places a random split's threshold in [low, high), given a draws_number(). */
static inline double threshold_from_draw(uint32_t number, double low, double high)
{
    const double threshold = (high - low) * number / DRAW_LIMIT + low;
    return threshold == high ? low : threshold;
}

/* For prefetching: guesses the next feature to be drawn, or -1. The guess is right if the last one
 * drawn varies and the next draw does not fall on its index. */
static inline int32_t draws_guess_next(feature_draws d)
{
    d.undrawn_end--;
    return draws_next(&d);
}

/* Records whether the last feature drawn is constant in this node. */
static inline void draws_report(feature_draws *d, bool constant)
{
    const int32_t index = constant ? d->constants++ : --d->undrawn_end;
    const int32_t feature = d->features[d->last];
    d->features[d->last] = d->features[index];
    d->features[index] = feature;
}

#endif
