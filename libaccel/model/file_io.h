/* Reading and replacing files. An I/O error gives ACCEL_BAD_FILE, with the system's reason. */
#ifndef ACCEL_MODEL_FILE_IO_H
#define ACCEL_MODEL_FILE_IO_H

#include "libaccel/core/job.h"

#include <stdio.h>

/* Opens a regular file. The caller closes it, unless this fails. */
accel_status file_open_regular(job *j, const char *path, FILE **file, int64_t *size);
accel_status file_read_exactly(job *j, FILE *file, void *bytes, int64_t count);

/* Calls `fill` to write a temporary file beside `path`, syncs it, and renames it to `path`. */
accel_status file_replace_atomically(job *j, const char *path, void (*fill)(FILE *, const void *),
                                     const void *source);

#endif
