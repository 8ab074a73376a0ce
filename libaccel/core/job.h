/* One computation: where it runs, how it reports, and why it failed. */
#ifndef ACCEL_CORE_JOB_H
#define ACCEL_CORE_JOB_H

#include "accel.h"
#include "libaccel/core/memory.h"
#include "libaccel/core/numbers.h"

#define TRY(call)                        \
    do {                                 \
        const accel_status tried = call; \
        if (tried != ACCEL_OK)           \
            return tried;                \
    } while (0)

enum {
    MESSAGE_BYTES = 1024
};

typedef struct job_callbacks {
    accel_log_callback log;
    void *log_user;
    accel_log_level log_level;
    accel_progress_callback progress;
    void *progress_user;
    bool brief_progress; /* spares the passes that only measure what is reported */
    accel_cancel_callback cancel;
    void *cancel_user;
} job_callbacks;

typedef struct job {
    const struct host_kernels *kernels; /* the host's share of the work, under any backend */
    const struct backend *backend;
    struct device_session *session;   /* the backend's open device, if it has one */
    const struct accel_shard *shards; /* null when all rows are here */
    int threads;
    int thread_budget; /* for all of the process's jobs together; 0 for none */
    /* Runs the tasks on up to `threads` threads, until job_should_stop(). */
    void (*run_tasks)(struct job *job, int64_t count, void (*task)(void *, int64_t, int),
                      void *work);
    double shared_seconds; /* in loops that had tasks for several threads */
    int64_t shared_loops;
    job_callbacks callbacks;
    double next_poll;
    _Atomic bool cancelled;
    char error[MESSAGE_BYTES];
} job;

double seconds_now(void);

void job_set_error(job *j, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Records the message and evaluates to `status`. */
#define job_fail(j, status, ...) (job_set_error(j, __VA_ARGS__), status)
#define job_reject(j, ...) job_fail(j, ACCEL_INVALID_ARGUMENT, __VA_ARGS__)

void job_log(const job *j, accel_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void job_report(const job *j, accel_progress progress);
/* For tasks to ask now and then. Worker 0 is the calling thread, and polls the caller. */
bool job_should_stop(job *j, int worker);
/* The same for the calling thread, as a status. */
accel_status job_check_cancel(job *j);

/* From now on the job cannot be cancelled, so that its outputs are written whole. */
static inline void job_commit(job *j)
{
    j->callbacks.cancel = NULL;
}

static inline accel_status job_check_memory(job *j, const arena *memory)
{
    return memory->failed ? job_fail(j, ACCEL_OUT_OF_MEMORY, "out of host memory") : ACCEL_OK;
}

/* `worker` is under job_workers(), and no two tasks run at once with the same one. */
typedef void (*range_task)(void *work, int64_t begin, int64_t end, int worker);

/* Covers [0, count) with ranges that start at the multiples of `step`. Fails only if cancelled. */
accel_status job_parallel(job *j, int64_t count, int64_t step, range_task task, void *work);

static inline int job_workers(const job *j, int64_t count, int64_t step)
{
    return (int)clamp(divide_up(count, step), 1, j->threads);
}

/* A step for items of about `cost` operations, long enough to repay waking a thread. */
static inline int64_t step_for_cost(int64_t cost)
{
    return max(1, 65536 / (cost + 8));
}

#endif
