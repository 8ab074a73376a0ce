/* Nearest centres when some centres lie close together and far from the origin, as they do when
 * rows share a sentinel value or a group code, or when all the queries are far away. The float32
 * filter cannot tell such centres apart, and would leave every row to float64.
 *
 * So the centres are divided into *cells*, as in an inverted file index, and each cell has its own
 * row transform, whose origin is its first centre. A row is compared with only one cell's centres
 * if the triangle inequality rules out the others. No bounds are kept between passes. */
#ifndef ACCEL_CPU_CELLS_H
#define ACCEL_CPU_CELLS_H

#include "libaccel/cpu/nearest.h"

/* The squared radius that cells should have, in X's units; or 0 if a sample of the centres shows no
 * need for cells. The centres must be loaded, and `once` is the problem's. */
double cells_squared_radius(const nearest_centres *c, bool once);

/* Labels all rows and sets `done`, unless a sample shows that most rows belong to no one cell.
 * `transform` is the one under which the centres were loaded. */
accel_status cells_assign(job *j, const nearest_centres *c, const row_transform *transform,
                          double squared_radius, int32_t *labels, bool *done);

#endif
