/* The process's worker threads: one parallel loop, safe under fork and under concurrent callers. */
#ifndef ACCEL_CPU_POOL_H
#define ACCEL_CPU_POOL_H

#include "libaccel/core/job.h"

enum {
    POOL_MAX_THREADS = 1024
};

/* Between these, the calling thread counts against every job's thread budget. They nest. */
void pool_enter(void);
void pool_leave(void);

/* A job's run_tasks. The caller always works, so the loop ends even if no thread can be started.
 * Workers join it only while the process's busy threads, callers included, fit the job's budget,
 * and leave between tasks once they do not. */
void pool_run(job *j, int64_t count, void (*task)(void *, int64_t, int), void *work);

#endif
