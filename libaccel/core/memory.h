/* Arenas, from which all of the library's memory comes. Allocate several blocks, check `failed`
 * once with job_check_memory(), and release them all together. A zeroed arena is empty. */
#ifndef ACCEL_CORE_MEMORY_H
#define ACCEL_CORE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct arena {
    struct arena_block *blocks;
    bool failed; /* an allocation has returned null */
    /* Use mmap from 64 KiB up, not 4 MiB, so that more memory returns to the system on release. */
    bool returns_pages;
} arena;

/* Allocates rows x row_bytes, aligned to 64 bytes. Returns null only on failure, even for size
 * 0. */
void *arena_alloc(arena *memory, int64_t rows, size_t row_bytes);
void *arena_alloc_zeroed(arena *memory, int64_t rows, size_t row_bytes);
/* Grows an array. Returns `block` if it can hold `wanted` items, or else a larger copy; null on
 * failure. The old block stays in the arena. */
void *arena_reserve(arena *memory, void *block, int64_t *capacity, int64_t wanted,
                    size_t item_bytes);
/* Like asprintf(), but allocates from the arena. Returns null on failure. */
char *arena_format(arena *memory, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Moves every block of `other`, and its failure if any, into `memory`. */
void arena_adopt(arena *memory, arena *other);
void arena_release(arena *memory);

/* Maps the pages of any memory that is about to be filled. One system call is faster than a page
 * fault for each. */
void prefault(void *block, size_t bytes);

#endif
