/* Size limits, beyond those on a matrix's rows and columns. Each is checked before any data is read
 * or any device is opened, and docs/c-api.md lists them all. */
#ifndef ACCEL_CORE_SIZE_LIMITS_H
#define ACCEL_CORE_SIZE_LIMITS_H

#include "libaccel/core/job.h"

#include <inttypes.h>

enum {
    /* With this many values in a node, the cells of a histogram still fit in 32 bits. */
    MAX_NODE_VALUES = 1 << 24,
    MAX_BOOSTING_CLASSES = 1 << 24,
    /* Row numbers are 32 bits, and arrays over rows are padded. */
    MAX_BOOSTING_ROWS = INT32_MAX - 64
};

/* Fails with the status `failure` if `size` is over `limit`. */
static inline accel_status check_limit(job *j, accel_status failure, const char *name, int64_t size,
                                       int64_t limit)
{
    if (size <= limit)
        return ACCEL_OK;
    return job_fail(j, failure, "%s is %" PRId64 ", over the limit of %" PRId64, name, size, limit);
}

#endif
