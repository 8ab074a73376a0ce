/* Scalar quantization of wide normalized rows, to one byte per value. k-means++ passes over all
 * rows for each seed, and is limited by memory bandwidth, so it prefilters with these codes.
 *
 * A value's *code* is its offset from its column's midpoint, in *steps* of one size for all
 * columns, clamped and rounded. Clamping never moves two rows apart, and each row records how far
 * rounding moved it, so the codes give a lower bound on every distance. */
#ifndef ACCEL_CPU_SCALAR_QUANTIZER_H
#define ACCEL_CPU_SCALAR_QUANTIZER_H

#include "libaccel/ops/nearest_centre.h"

enum {
    MAX_CODE = 127,
    /* Candidates are tested up to six at a time, so their arrays are padded with zeros. */
    PADDED_CANDIDATES = MAX_CANDIDATES + 6
};

/* PANEL quantized rows. Padding lanes repeat the last row. */
typedef struct quantized_panel {
    float squares[PANEL];     /* the squared norm of each row's codes */
    float errors[PANEL];      /* how far rounding moved each row, in steps */
    int8_t codes[][PANEL][2]; /* by pair of columns; a padding column holds 0 */
} quantized_panel;

typedef struct scalar_quantizer {
    int64_t columns, pairs;
    char *panels;
    float *midpoints;
    float per_step; /* steps per normalized unit; 0 if the codes are not usable */

    /* The candidates' 16-bit codes, in units of 1 / `subdivisions` of a step. */
    int16_t (*candidates)[PADDED_CANDIDATES][2];
    float subdivisions, candidate_error;
    float candidate_squares[PADDED_CANDIDATES];
} scalar_quantizer;

static inline int64_t quantized_row_bytes(int64_t columns)
{
    return (int64_t)sizeof(quantized_panel) / PANEL + round_up(columns, 2);
}

/* The panel that begins at a row. */
static inline quantized_panel *quantized_panel_at(const scalar_quantizer *s, int64_t row)
{
    return (quantized_panel *)(s->panels + row * quantized_row_bytes(s->columns));
}

/* Whether quantizing X speeds up choosing this many seeds. */
bool quantizer_is_worthwhile(const table *X, int64_t seeds);

/* Allocates everything but the panels, which the caller provides. Check the arena afterwards. */
scalar_quantizer quantizer_create(arena *memory, int64_t columns, void *panels);

/* Chooses the midpoints and the step size from a sample of the normalized rows. */
void quantizer_train(scalar_quantizer *s, const float *normalized, int64_t rows);

/* The normalized distance under which the codes are too coarse to be useful. */
double quantizer_resolution(const scalar_quantizer *s);

/* Encodes a normalized candidate as candidate number `index`. */
void quantizer_encode_candidate(scalar_quantizer *s, const float *normalized, int64_t index);

#endif
