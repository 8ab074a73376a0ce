/* Reads and initialises options structs. Each starts with its size, so a program built against one
 * release works with another. */
#ifndef ACCEL_DISPATCH_OPTIONS_H
#define ACCEL_DISPATCH_OPTIONS_H

#include "libaccel/core/job.h"

/* Fills the caller's `size` bytes: with the defaults, and with zeros past their end. */
accel_status options_init(void *options, size_t size, const void *defaults);

/* Copies the caller's options to `complete`, with defaults for the fields that they lack. */
accel_status options_read(job *j, const void *options, const void *defaults, void *complete);

#endif
