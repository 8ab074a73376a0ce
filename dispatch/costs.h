/* What a call would cost on the CPU kernels and on a GPU, for the kinds of call that have been
 * faster on a real GPU. */
#ifndef ACCEL_DISPATCH_COSTS_H
#define ACCEL_DISPATCH_COSTS_H

#include "libaccel/core/table.h"

typedef struct call_cost {
    double cpu_seconds; /* on the CPU kernels, with the job's threads */
    /* On a GPU: */
    double host_seconds;   /* the host's share of the work, with the job's threads */
    double device_terms;   /* of float32 distances */
    double copied_bytes;   /* in both directions */
    double resident_bytes; /* that must stay on the device, if nothing is to be streamed */
} call_cost;

typedef struct device_speed {
    double terms_per_second, bytes_per_second;
} device_speed;

/* An H100's, under OpenCL. It stands for any GPU that has not been timed. */
static const device_speed reference_speed = {1e13, 3e9};

/* Whether a GPU of this speed would be faster, by more than the estimates' likely error. One that
 * is not ready must first be opened, and compile the kernels. */
bool gpu_is_faster(const call_cost *cost, device_speed speed, bool ready);
double gpu_seconds(const call_cost *cost, device_speed speed, bool ready);

struct request;

/* Each estimates one kind of call. It returns false if no GPU has been faster for a call like it,
 * or if an argument is bad. X is dense.
 *
 * The shape alone gives a high `cpu_seconds`, since the CPU's bounds may skip nearly all the work.
 * With `sampled`, the CPU kernels are timed on a small share of the rows. Nothing is reported or
 * changed, but the job may be cancelled. */
bool kmeans_fit_cost(job *j, const table *X, const accel_kmeans_options *options, bool sampled,
                     call_cost *cost);
bool search_cost(job *j, const table *queries, const struct request *r, bool sampled,
                 call_cost *cost);

#endif
