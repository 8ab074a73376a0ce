/* Reading the fields of a model file that is in memory. */
#ifndef ACCEL_MODEL_MODEL_READER_H
#define ACCEL_MODEL_MODEL_READER_H

#include "libaccel/model/model_format.h"

#include <inttypes.h>

/* The unread part of a buffer. The read_* functions below do not check bounds: call require_items()
 * first. All fields are little-endian. */
typedef struct {
    const uint8_t *next, *end;
} byte_reader;

static inline uint64_t read_uint(byte_reader *r, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t)r->next[i] << 8 * i;
    r->next += bytes;
    return value;
}

static inline int32_t read_int(byte_reader *r)
{
    return (int32_t)read_uint(r, 4);
}

static inline double read_real(byte_reader *r)
{
    const uint64_t bits = read_uint(r, REAL_BYTES);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline void read_reals(byte_reader *r, double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = read_real(r);
}

/* Fails unless `count` items of `bytes` each remain. `items` names them in the message. */
static inline accel_status require_items(job *j, const byte_reader *r, const char *items,
                                         int64_t count, int64_t bytes)
{
    if (count < 0 || count > (r->end - r->next) / bytes)
        return job_reject(j, "it is too short for %" PRId64 " %s", count, items);
    return ACCEL_OK;
}

/* Fails if any bytes remain. `last` names the item before them in the message. */
static inline accel_status require_end(job *j, const byte_reader *r, const char *last)
{
    if (r->next != r->end)
        return job_reject(j, "%td bytes follow its last %s", r->end - r->next, last);
    return ACCEL_OK;
}

/* Reads the sections from LINK on, for trees of a valid shape. A section that the file lacks is
 * null. The caller then checks the model. */
accel_status read_model_sections(job *j, byte_reader sections[SECTION_COUNT], arena *memory,
                                 const accel_ensemble *e, accel_model *m);

#endif
