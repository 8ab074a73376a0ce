/* Whole files. Each failure to reach one is ACCEL_BAD_FILE, with the system's reason. */
#ifndef ACCEL_MODEL_FILE_IO_H
#define ACCEL_MODEL_FILE_IO_H

#include "libaccel/core/job.h"

#include <stdio.h>

/* Opens a regular file. The caller closes it, unless this fails. */
accel_status storage_open(job *j, const char *path, FILE **file, int64_t *size);
accel_status storage_read(job *j, FILE *file, void *bytes, int64_t count);

/* Has `fill` write a new file beside `path`, and renames it once it is on the disk. */
accel_status storage_replace(job *j, const char *path, void (*fill)(FILE *, const void *),
                             const void *source);

#endif
