/* The "auto" target. */
#ifndef ACCEL_AUTOMATIC_H
#define ACCEL_AUTOMATIC_H

#include "dispatch/computation.h"

/* Returns a GPU, or null for the CPU kernels, and a static reason for either. */
const offload_device *choose_automatically(const job *j, const algorithm *a, const table *X,
                                           const void *arguments, int gpu_turn,
                                           const char **reason);

#endif
