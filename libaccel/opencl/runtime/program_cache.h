/* The disk cache of compiled programs. Any failure here only means that the caller compiles
 * again. */
#ifndef ACCEL_OPENCL_RUNTIME_PROGRAM_CACHE_H
#define ACCEL_OPENCL_RUNTIME_PROGRAM_CACHE_H

#include "libaccel/core/memory.h"

typedef struct byte_span {
    const uint8_t *bytes;
    size_t count;
} byte_span;

/* Everything that decides what a driver compiles. */
typedef struct program_key {
    const char *environment; /* the device, its driver and the build options */
    byte_span source;
} program_key;

/* Returns the cached binary. It is empty unless an undamaged entry has exactly this key. */
byte_span program_cache_load(const program_key *key, arena *memory);

/* Stores a binary atomically, so no reader sees part of an entry. Returns whether it was stored. */
bool program_cache_store(const program_key *key, byte_span binary);

#endif
