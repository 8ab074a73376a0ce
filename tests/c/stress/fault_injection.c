#include "fault_injection.h"

#include "build_config.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#if ACCEL_HAVE_TBBMALLOC
#include <tbb/scalable_allocator.h>
#endif

static _Atomic int64_t grants = INT64_MAX, live;
static _Atomic bool is_persistent;
static _Atomic int thread_grants = INT_MAX, thread_refusals;

void fail_allocation_after(int64_t granted, bool persistent)
{
    is_persistent = persistent;
    grants = granted;
}

bool stop_failing_allocations(void)
{
    const bool refused = grants < 0;
    grants = INT64_MAX;
    return refused;
}

int64_t live_blocks(void)
{
    return live;
}

void limit_thread_starts(int granted)
{
    thread_grants = granted;
}

int refused_threads(void)
{
    return thread_refusals;
}

static bool refuses(void)
{
    const int64_t left = grants--;
    if (left > 0 || (left < 0 && !is_persistent))
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    live += block != NULL;
    return block;
}

/* Begins the definition of the function that the linker puts in place of `name`. */
#define WRAPPER(type, name, ...)    \
    __typeof__(name) __real_##name; \
    type __wrap_##name(__VA_ARGS__)

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.

WRAPPER(void *, calloc, size_t count, size_t size)
{
    return refuses() ? NULL : counted(__real_calloc(count, size));
}

WRAPPER(int, posix_memalign, void **block, size_t alignment, size_t bytes)
{
    const int error = refuses() ? ENOMEM : __real_posix_memalign(block, alignment, bytes);
    live += error == 0;
    return error;
}

WRAPPER(void, free, void *block)
{
    live -= block != NULL;
    __real_free(block);
}

WRAPPER(void *, mmap64, void *at, size_t bytes, int protection, int flags, int file, off_t offset)
{
    void *block =
        refuses() ? MAP_FAILED : __real_mmap64(at, bytes, protection, flags, file, offset);
    live += block != MAP_FAILED;
    return block;
}

WRAPPER(int, munmap, void *block, size_t bytes)
{
    live--;
    return __real_munmap(block, bytes);
}

WRAPPER(FILE *, fopen64, const char *path, const char *mode)
{
    return refuses() ? NULL : counted(__real_fopen64(path, mode));
}

WRAPPER(FILE *, fdopen, int file, const char *mode)
{
    return refuses() ? NULL : counted(__real_fdopen(file, mode));
}

WRAPPER(int, fclose, FILE *file)
{
    live--;
    return __real_fclose(file);
}

#if ACCEL_HAVE_TBBMALLOC
WRAPPER(void *, scalable_aligned_malloc, size_t bytes, size_t alignment)
{
    return refuses() ? NULL : counted(__real_scalable_aligned_malloc(bytes, alignment));
}

WRAPPER(void, scalable_aligned_free, void *block)
{
    live--;
    __real_scalable_aligned_free(block);
}
#endif

WRAPPER(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
        void *(*start)(void *), void *argument)
{
    if (thread_grants-- > 0)
        return __real_pthread_create(thread, attributes, start, argument);
    thread_refusals++;
    return EAGAIN;
}

// NOLINTEND(bugprone-reserved-identifier)
