/* The process's worker threads: one parallel loop, safe under fork and under concurrent callers. */
#ifndef ACCEL_POOL_H
#define ACCEL_POOL_H

#include "libaccel/job.h"

/* A job's run_tasks. The caller works too, so the loop ends even if no thread can be started. */
void pool_run(job *j, int64_t count, void (*task)(void *, int64_t, int), void *work);

/* How many cores this thread may run on. */
int pool_usable_cores(void);

#endif
