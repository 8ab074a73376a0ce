#include "libaccel/core/memory.h"

#include "build_config.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* AddressSanitizer sees only the C library's allocator. */
#ifdef __SANITIZE_ADDRESS__
#define USE_TBBMALLOC 0
#define MAPPED_BYTES SIZE_MAX
#define RETURNED_BYTES SIZE_MAX
#else
#define USE_TBBMALLOC ACCEL_HAVE_TBBMALLOC
/* Blocks this large are mapped, so they get huge pages and go back to the system when released. */
#define MAPPED_BYTES ((size_t)4 << 20)
/* The same threshold, for an arena with `returns_pages`. */
#define RETURNED_BYTES ((size_t)64 << 10)
#endif

#if USE_TBBMALLOC
#include <limits.h>
#include <pthread.h>
#include <tbb/scalable_allocator.h>
#endif

enum {
    ALIGNMENT = 64
};

typedef enum block_source {
    FROM_MMAP,
    FROM_TBBMALLOC,
    FROM_C_LIBRARY
} block_source;

typedef struct arena_block {
    struct arena_block *next;
    size_t bytes;
    block_source source;
} arena_block;

#if USE_TBBMALLOC
/* tbbmalloc does not guard against fork: a child inherits any lock that another thread held, in an
 * allocation or as that thread ended. So a child never enters it. It allocates from the C library,
 * and leaves the inherited blocks unfreed, in pages that it shares with its parent. */
static bool is_forked;

static _Atomic bool has_key;
static _Atomic pthread_key_t cache_key;

/* tbbmalloc keeps a thread's caches under a pthread key that it does not publish. This allocates,
 * and finds that key by seeing which one a thread's first allocation sets. Linux gives null for a
 * key that was never created. */
__attribute__((noinline)) static void *allocate_and_find_key(size_t bytes)
{
    static _Thread_local bool has_allocated;
    if (has_allocated)
        return scalable_aligned_malloc(bytes, ALIGNMENT);
    bool was_set[PTHREAD_KEYS_MAX];
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++)
        was_set[key] = pthread_getspecific(key) != NULL;
    void *block = scalable_aligned_malloc(bytes, ALIGNMENT);
    has_allocated = block != NULL;
    int newly_set = 0;
    pthread_key_t found = 0;
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++)
        if (!was_set[key] && pthread_getspecific(key)) {
            found = key;
            newly_set++;
        }
    if (newly_set == 1) {
        cache_key = found;
        has_key = true;
    }
    return block;
}

/* Runs in a forked child. Clearing the key stops tbbmalloc from taking its locks to free the
 * thread's caches when the child exits. */
static void leave_tbbmalloc(void)
{
    is_forked = true;
    if (has_key)
        (void)pthread_setspecific(cache_key, NULL);
}

__attribute__((constructor)) static void register_fork_handler(void)
{
    (void)pthread_atfork(NULL, NULL, leave_tbbmalloc);
}
#endif

static block_source source_for(const arena *memory, size_t bytes)
{
    if (bytes >= (memory->returns_pages ? RETURNED_BYTES : MAPPED_BYTES))
        return FROM_MMAP;
#if USE_TBBMALLOC
    if (!is_forked)
        return FROM_TBBMALLOC;
#endif
    return FROM_C_LIBRARY;
}

static void *allocate(size_t bytes, block_source source)
{
#if USE_TBBMALLOC
    if (source == FROM_TBBMALLOC)
        return has_key ? scalable_aligned_malloc(bytes, ALIGNMENT) : allocate_and_find_key(bytes);
#endif
    void *block = NULL;
    if (source == FROM_MMAP) {
        block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return NULL;
#ifdef MADV_HUGEPAGE
        if (bytes >= MAPPED_BYTES)
            (void)madvise(block, bytes, MADV_HUGEPAGE);
#endif
        return block;
    }
    return posix_memalign(&block, ALIGNMENT, bytes) == 0 ? block : NULL;
}

static void deallocate(arena_block *block)
{
    if (block->source == FROM_MMAP)
        (void)munmap(block, block->bytes);
    else if (block->source == FROM_C_LIBRARY)
        free(block);
#if USE_TBBMALLOC
    else if (!is_forked)
        scalable_aligned_free(block);
#endif
}

void *arena_alloc(arena *memory, int64_t rows, size_t row_bytes)
{
    size_t bytes = 0;
    const bool possible =
        !__builtin_mul_overflow(rows, row_bytes, &bytes) && bytes < PTRDIFF_MAX - ALIGNMENT;
    const block_source source = source_for(memory, bytes);
    arena_block *block = possible ? allocate(bytes + ALIGNMENT, source) : NULL;
    if (!block) {
        memory->failed = true;
        return NULL;
    }
    *block = (arena_block){memory->blocks, bytes + ALIGNMENT, source};
    memory->blocks = block;
    return (char *)block + ALIGNMENT;
}

void *arena_alloc_zeroed(arena *memory, int64_t rows, size_t row_bytes)
{
    void *data = arena_alloc(memory, rows, row_bytes);
    if (data && memory->blocks->source != FROM_MMAP)
        memset(data, 0, (size_t)rows * row_bytes);
    return data;
}

void *arena_reserve(arena *memory, void *block, int64_t *capacity, int64_t wanted,
                    size_t item_bytes)
{
    if (block && wanted <= *capacity)
        return block;
    void *larger = arena_alloc(memory, 2 * wanted, item_bytes);
    if (larger && block)
        memcpy(larger, block, (size_t)*capacity * item_bytes);
    *capacity = larger ? 2 * wanted : 0;
    return larger;
}

char *arena_format(arena *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(memory, 1, bytes);
    if (!text)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void arena_adopt(arena *memory, arena *other)
{
    arena_block **end = &other->blocks;
    while (*end)
        end = &(*end)->next;
    *end = memory->blocks;
    memory->blocks = other->blocks;
    memory->failed |= other->failed;
    *other = (arena){0};
}

void arena_release(arena *memory)
{
    /* The arena may itself live in one of its blocks. */
    arena_block *block = memory->blocks;
    *memory = (arena){0};
    while (block) {
        arena_block *next = block->next;
        deallocate(block);
        block = next;
    }
}

void prefault(void *block, size_t bytes)
{
#ifdef MADV_POPULATE_WRITE
    /* A multiple of every page size. */
    const size_t granule = (size_t)64 << 10, skipped = (0 - (uintptr_t)block) % granule;
    if (bytes >= skipped + granule)
        (void)madvise((char *)block + skipped, (bytes - skipped) / granule * granule,
                      MADV_POPULATE_WRITE);
#else
    (void)block;
    (void)bytes;
#endif
}
