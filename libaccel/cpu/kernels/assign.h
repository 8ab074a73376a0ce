/* What the two halves of the assign() kernel share: assign.c, which measures rows against every
 * centre, and assign_bounds.c, which spares most rows that. */
#ifndef ACCEL_CPU_KERNELS_ASSIGN_H
#define ACCEL_CPU_KERNELS_ASSIGN_H

#include "libaccel/cpu/kernels/routines.h"

typedef uint16_t row_index;

static inline const float *normalized_row(const nearest_centres *c, const nearest_block *b, int row)
{
    return b->normalized + row * c->columns;
}

/* Labels a row by its float64 distance to every centre. */
void PER_ISA(refine_row)(const nearest_centres *c, const nearest_block *b, int row);

/* Updates the bounds, and relabels the rows that need few distances. Lists the rows that need all
 * of them, and returns their number. */
int PER_ISA(update_bounds)(const nearest_centres *c, const nearest_block *b, row_index *rows);

#endif
