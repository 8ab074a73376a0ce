/* The "auto" target. */
#ifndef ACCEL_DISPATCH_AUTOMATIC_H
#define ACCEL_DISPATCH_AUTOMATIC_H

#include "dispatch/computation.h"

/* Sets `gpu`, or leaves it null for the CPU kernels, and gives the context's run the reason. If a
 * GPU fails while it is being timed, `gpu` is that one. */
accel_status choose_automatically(accel_context *c, const algorithm *a, const table *X,
                                  const void *arguments, const offload_device **gpu);

#endif
