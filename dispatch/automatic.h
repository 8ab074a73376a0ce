/* The "auto" target: chooses between the CPU and a GPU for each call. */
#ifndef ACCEL_DISPATCH_AUTOMATIC_H
#define ACCEL_DISPATCH_AUTOMATIC_H

#include "dispatch/computation.h"

/* Sets `gpu`, or leaves it null to choose the CPU, and records the reason in the context. If a GPU
 * fails during calibration, this returns the error with `gpu` set to that GPU. */
accel_status choose_automatically(accel_context *c, const algorithm *a, const table *X,
                                  const void *arguments, const offload_device **gpu);

/* Records the time of a call that was too short to repay a GPU's start-up. Later calls count it
 * towards that, so a script of many such calls also gets the GPU. */
void credit_start_up(double seconds);

#endif
