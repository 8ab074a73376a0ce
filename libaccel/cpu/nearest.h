/* Nearest centres for dense rows: what the loop over blocks hands to the vector kernels.
 *
 * Each row keeps an upper bound on the distance to its centre and, for each group of centres, a
 * lower bound on the distance to the group's other members. As centres move the bounds loosen, and
 * a row is looked at again only when they cross. One group is Hamerly's method, and groups of one
 * are Elkan's; wider rows get more groups, since their distances cost more to redo. */
#ifndef ACCEL_CPU_NEAREST_H
#define ACCEL_CPU_NEAREST_H

#include "libaccel/cpu/sketch.h"

enum {
    MAX_BLOCK_ROWS = 2048,
    /* Images are read a whole vector at a time, so their arrays end with this many spare floats. */
    WIDEST_VECTOR = 16,
    /* A tile handles this many centres between visits to its running minima. */
    TILE_CENTRES = 48
};

/* All distances here are in image units. */
typedef struct nearest_centres {
    const job *job;
    const table *X;
    const centres *exact;
    double scale;
    float relative;
    int64_t count, columns;
    float *images;
    float *squares; /* of the images' norms */
    float largest_norm;
    int64_t groups, group_size;
    int64_t bounds_size; /* lower bounds to a row: `groups`, padded to whole vectors if over 1 */
    float *drifts, *group_drifts; /* upper bounds on the last move */
} nearest_centres;

typedef struct nearest_block {
    int64_t first_row;
    const uint16_t *offsets; /* of its rows from that one; null if they are consecutive */
    int count;
    const float *images, *norms;
    float *upper, *lower;
    int32_t *labels;
    float *scratch; /* nearest_scratch() floats */
} nearest_block;

static inline float nearest_largest_norm(const nearest_centres *c)
{
    float largest = 0;
    for (int64_t i = 0; i < c->count; i++)
        largest = c->squares[i] > largest ? c->squares[i] : largest;
    return sqrtf(largest);
}

/* For a list of centres that is written and read in whole vectors. */
static inline int64_t rival_room(const nearest_centres *c)
{
    return round_up(c->count + c->group_size + WIDEST_VECTOR, PANEL);
}

/* Wide centres are costly to read again for a doubtful row, so a tile keeps all their scores. */
static inline bool keeps_all_scores(const nearest_centres *c)
{
    return c->columns >= 4 * PANEL && c->count > TILE_CENTRES;
}

static inline int64_t scored_centres(const nearest_centres *c)
{
    return keeps_all_scores(c) ? c->count : TILE_CENTRES;
}

static inline int64_t nearest_scratch(const nearest_centres *c)
{
    return PANEL * (c->columns + scored_centres(c) + c->groups) + 3 * rival_room(c);
}

typedef struct screen_candidates {
    int64_t count, columns;
    const float *by_column; /* their images, as [column][lanes] */
    int64_t lanes;          /* `count`, padded to whole vectors */
    double scale;
    float relative;
    /* For each seed: its rows within this squared distance, in X's units, cannot change hands. */
    const double *safe;
    float squares[MAX_CANDIDATES]; /* of their images' norms */
    const sketch *sketch;
    double sketched_from; /* it serves rows past this squared distance from their seeds */
} screen_candidates;

typedef struct nearest_kernels {
    int vector_floats;
    void (*assign)(const nearest_centres *c, const nearest_block *block, bool resume);
    void (*screen)(const screen_candidates *c, const nearest_block *block, const seeding_step *step,
                   uint32_t *masks);
    void (*sketch_block)(const sketch *s, const nearest_block *block);
} nearest_kernels;

#endif
