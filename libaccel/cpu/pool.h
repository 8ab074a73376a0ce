/* The process's thread pool. It runs parallel loops for concurrent callers, and is safe under
 * fork. */
#ifndef ACCEL_CPU_POOL_H
#define ACCEL_CPU_POOL_H

#include "libaccel/core/job.h"

enum {
    POOL_MAX_THREADS = 1024
};

/* Between these two calls, the calling thread counts as busy in every job's thread budget. They may
 * be nested. */
void pool_enter(void);
void pool_leave(void);

/* Runs `count` tasks; this is a job's `run_tasks`. The caller works too, so the loop finishes even
 * if no thread can be started. Workers join only while the process's busy threads, callers
 * included, fit the job's budget. If the budget is exceeded, they leave between tasks. */
void pool_run(job *j, int64_t count, void (*task)(void *, int64_t, int), void *work);

#endif
