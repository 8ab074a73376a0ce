/* Closing the gaps in a table's columns, for a search with one radius.
 *
 * The float32 filter's error grows with a row's distance from the origin. So it cannot tell apart
 * rows that share a sentinel, a large group code or a timestamp, and leaves all their pairs to
 * float64. But no two neighbours lie either side of an interval of a column that holds no value and
 * is longer than the radius. Shortening such a gap to twice the radius keeps every pair of
 * neighbours at its distance, and every other pair beyond the radius, under any Minkowski metric.
 * The filter's bounds therefore still decide rightly, and no value is more than two radii for each
 * row from the origin. */
#ifndef ACCEL_SPATIAL_GAPS_H
#define ACCEL_SPATIAL_GAPS_H

#include "libaccel/spatial/radius_predicate.h"

/* Sets `m->closed`, if a sample of pairs shows that this would save time. `m` must be the
 * predicate's metric. */
accel_status gaps_close(metric *m, job *j, arena *memory, const radius_predicate *predicate);

#endif
