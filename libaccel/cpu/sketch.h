/* A *sketch* of wide rows' images, a byte to a value. k-means++ passes over all rows for each seed,
 * and reading them takes longer than the arithmetic does.
 *
 * A value's *code* is its distance from its column's middle, in steps, clamped and rounded.
 * Clamping brings no two rows farther apart, and each row records how far rounding moved it, so the
 * codes give a lower bound on every distance. */
#ifndef ACCEL_CPU_SKETCH_H
#define ACCEL_CPU_SKETCH_H

#include "libaccel/ops/nearest_centre.h"

enum {
    LARGEST_CODE = 127,
    /* Candidates are tried up to six at a time, and spare ones are zero. */
    CANDIDATE_ROOM = MAX_CANDIDATES + 6
};

/* PANEL rows, in steps. Spare lanes repeat the last row. */
typedef struct sketch_panel {
    float squares[PANEL]; /* of the codes */
    float errors[PANEL];
    int8_t codes[][PANEL][2]; /* by pair of columns; a spare column holds 0 */
} sketch_panel;

typedef struct sketch {
    int64_t columns, pairs;
    char *panels;
    float *middles;
    float per_step; /* from image units; 0 if there is no sketch */

    /* The candidates' codes, in finer steps. */
    int16_t (*candidates)[CANDIDATE_ROOM][2];
    float fineness, candidate_error;
    float candidate_squares[CANDIDATE_ROOM];
} sketch;

static inline int64_t sketch_row_bytes(int64_t columns)
{
    return (int64_t)sizeof(sketch_panel) / PANEL + round_up(columns, 2);
}

/* The panel that begins at a row. */
static inline sketch_panel *sketch_at(const sketch *s, int64_t row)
{
    return (sketch_panel *)(s->panels + row * sketch_row_bytes(s->columns));
}

bool sketch_repays(const table *X, int64_t seeds);

/* Takes all memory but that of the panels. Check the arena afterwards. */
sketch sketch_create(arena *memory, int64_t columns, void *panels);

/* Fits the steps to a sample of the images. */
void sketch_choose_steps(sketch *s, const float *images, int64_t rows);

/* In image units: the sketch tells little about a shorter distance. */
double sketch_resolution(const sketch *s);

void sketch_candidate(sketch *s, const float *image, int64_t index);

#endif
