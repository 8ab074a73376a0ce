/* All of the library's memory comes from arenas: take many blocks, check once, release together. */
#ifndef ACCEL_CORE_MEMORY_H
#define ACCEL_CORE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct arena {
    struct arena_block *blocks;
    bool failed; /* some request returned null */
    /* Even blocks of moderate size go back to the system when released, not to the allocator. */
    bool returns_pages;
} arena;

/* A block of rows x row_bytes, aligned to 64 bytes. Never null for a size of zero. */
void *arena_alloc(arena *memory, int64_t rows, size_t row_bytes);
void *arena_alloc_zeroed(arena *memory, int64_t rows, size_t row_bytes);
/* Returns `block`, or a larger copy if it has no room for `wanted` items; null on failure. The old
 * one stays in the arena. */
void *arena_reserve(arena *memory, void *block, int64_t *capacity, int64_t wanted,
                    size_t item_bytes);
/* The text that printf would give; null on failure. */
char *arena_format(arena *memory, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Moves every block of `other`, and its failure if any, into `memory`. */
void arena_adopt(arena *memory, arena *other);
void arena_release(arena *memory);

/* For any memory that is about to be filled: one call brings its pages sooner than their faults. */
void prefault(void *block, size_t bytes);

#endif
