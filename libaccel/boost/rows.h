#ifndef ACCEL_BOOST_ROWS_H
#define ACCEL_BOOST_ROWS_H

#include "libaccel/boost/histogram.h"
#include "libaccel/boost/problem.h"

/* Bins the problem's rows by its options' bins. */
accel_status rows_bin(job *j, arena *memory, const boost_problem *p, binned_rows *rows);

#endif
