/* Nearest centres for dense rows on the CPU: the data that nearest.c passes to the vector kernels.
 *
 * Each row keeps an upper bound on the distance to its centre and, for each group of centres, a
 * lower bound on the distance to the group's other members. As centres move the bounds loosen, and
 * a row is measured again only when they cross. One group is Hamerly's method, and groups of one
 * are Elkan's. Wider rows get more groups, since their distances cost more to recompute. */
#ifndef ACCEL_CPU_NEAREST_H
#define ACCEL_CPU_NEAREST_H

#include "libaccel/cpu/scalar_quantizer.h"

enum {
    MAX_BLOCK_ROWS = 2048,
    /* Normalized rows are read in whole vectors, so their arrays end with this much padding. */
    WIDEST_VECTOR = 16,
    /* A tile scores this many centres between updates of its running minima. */
    TILE_CENTRES = 48
};

/* The centres, prepared for the float32 filter. Distances here are between normalized rows. */
typedef struct nearest_centres {
    const job *job;
    const table *X;
    const centres *exact;
    double scale;   /* the row transform's */
    float relative; /* filter_relative_error() */
    int64_t count, columns;
    float *normalized;
    float *squares; /* the normalized centres' squared norms */
    float largest_norm;
    int64_t groups, group_size;
    int64_t bounds_size; /* lower bounds per row: `groups`, padded to whole vectors if over 1 */
    float *drifts, *group_drifts; /* upper bounds on each centre's and each group's last move */
} nearest_centres;

/* Up to MAX_BLOCK_ROWS normalized rows, with their bounds and labels. */
typedef struct nearest_block {
    int64_t first_row;
    const uint16_t *offsets; /* of its rows from `first_row`; null if they are consecutive */
    int count;
    const float *normalized, *norms;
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

/* Rows per block: about `wanted`, but few enough that a call can be cancelled promptly. */
static inline int64_t nearest_block_rows(const nearest_centres *c, int64_t wanted)
{
    const int64_t cancellable = ((int64_t)1 << 29) / (c->columns * c->count);
    return clamp(round_up(min(wanted, cancellable), PANEL), PANEL, MAX_BLOCK_ROWS);
}

/* The capacity of a list of centres that is written and read in whole vectors. */
static inline int64_t candidate_capacity(const nearest_centres *c)
{
    return round_up(c->count + c->group_size + WIDEST_VECTOR, PANEL);
}

/* Whether a tile keeps every centre's score. With wide centres that is cheaper than reading them
 * all again for a row that the filter leaves undecided. */
static inline bool keeps_all_scores(const nearest_centres *c)
{
    return c->columns >= 4 * PANEL && c->count > TILE_CENTRES;
}

static inline int64_t scored_centres(const nearest_centres *c)
{
    return keeps_all_scores(c) ? c->count : TILE_CENTRES;
}

/* The number of scratch floats that the kernels need for one block. */
static inline int64_t nearest_scratch(const nearest_centres *c)
{
    return PANEL * (c->columns + scored_centres(c) + c->groups) + 3 * candidate_capacity(c);
}

/* The candidates of one k-means++ step, prepared for the prefilter. */
typedef struct prefilter_candidates {
    int64_t count, columns;
    const float *by_column; /* normalized, as [column][lanes] */
    int64_t lanes;          /* `count`, padded to whole vectors */
    double scale;
    float relative;
    /* For each seed: no candidate wins any of its rows within this squared distance, in X's
     * units. */
    const double *safe;
    float squares[MAX_CANDIDATES]; /* the normalized candidates' squared norms */
    const scalar_quantizer *quantizer;
    /* The codes are used only for rows beyond this squared distance from their seeds. */
    double quantized_beyond;
} prefilter_candidates;

typedef struct nearest_kernels {
    int vector_floats;
    /* These two do the work of the nearest_centre_ops of the same names, for one block. */
    void (*assign)(const nearest_centres *c, const nearest_block *block, bool resume);
    void (*prefilter)(const prefilter_candidates *c, const nearest_block *block,
                      const seeding_step *step, uint32_t *masks);
    /* Writes the codes of a block's rows. */
    void (*quantize_block)(const scalar_quantizer *s, const nearest_block *block);
} nearest_kernels;

#endif
