/* The sizes of the calls that "auto" may send to a GPU, and the time that a size takes. */
#ifndef ACCEL_DISPATCH_COSTS_H
#define ACCEL_DISPATCH_COSTS_H

#include "libaccel/core/table.h"

/* The three amounts that a call's time grows with. */
typedef enum amount {
    STEPS,  /* that follow one another, such as iterations; each takes a GPU a few launches */
    VALUES, /* read, converted and copied once */
    TERMS,  /* of the algorithm's inner loop */
    AMOUNTS
} amount;

typedef struct call_size {
    double amounts[AMOUNTS];
} call_size;

/* The seconds that one of each amount takes, for one kind of call on one device. */
typedef struct call_speed {
    double seconds[AMOUNTS];
} call_speed;

double call_seconds(call_size size, call_speed speed);

typedef struct call_cost {
    const struct call_kind *kind; /* calibration.h */
    call_size size;
    double setup_values;    /* more VALUES for a GPU, unless the call has a cached session */
    double resident_bytes;  /* that must stay on the device, if nothing is to be streamed */
    double sampled_seconds; /* the CPU's time, if a sample has been timed; else 0 */
} call_cost;

/* These are also the sizes of the calibration's problems. */
call_size kmeans_size(int64_t rows, int64_t columns, const accel_kmeans_options *options,
                      int64_t iterations);
call_size search_size(int64_t rows, int64_t columns, int64_t queries, int64_t k);
call_size boosting_size(int64_t rows, int64_t columns, const accel_boosting_options *options);
call_size prediction_size(int64_t rows, const accel_ensemble *ensemble);

struct request;

/* Each estimates one kind of call. It returns false if the calibration's problem is unlike the
 * call, or if an argument is bad. X is dense.
 *
 * Bounds may spare the CPU nearly all the work of k-means or a search. If `sample_limit` is above
 * 0, the CPU kernels are timed on a small share of the rows, but only until it is clear that the
 * whole call would take that many seconds. Nothing is reported or changed, but the job may be
 * cancelled. */
bool kmeans_fit_cost(job *j, const table *X, const accel_kmeans_options *options,
                     double sample_limit, call_cost *cost);
bool search_cost(job *j, const table *queries, const struct request *r, double sample_limit,
                 call_cost *cost);
bool boosting_cost(const job *j, const table *X, const accel_boosting_options *options,
                   call_cost *cost);
bool prediction_cost(const table *X, const accel_ensemble *ensemble, call_cost *cost);

#endif
