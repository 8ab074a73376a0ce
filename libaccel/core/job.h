/* A job is the state of one computation: its backend, threads, callbacks and error message. Nearly
 * every internal function takes one. */
#ifndef ACCEL_CORE_JOB_H
#define ACCEL_CORE_JOB_H

#include "accel.h"
#include "libaccel/core/memory.h"
#include "libaccel/core/numbers.h"

/* Returns from the enclosing function if `call` fails. */
#define TRY(call)                        \
    do {                                 \
        const accel_status tried = call; \
        if (tried != ACCEL_OK)           \
            return tried;                \
    } while (0)

enum {
    MESSAGE_BYTES = 1024
};

/* The time between calls of the cancel callback. */
#define POLL_SECONDS 0.05

typedef struct job_callbacks {
    accel_log_callback log;
    void *log_user;
    accel_log_level log_level;
    accel_progress_callback progress;
    void *progress_user;
    bool progress_skips_inertia; /* skip the passes that only compute a reported objective */
    accel_cancel_callback cancel;
    void *cancel_user;
} job_callbacks;

typedef struct job {
    const struct host_kernels *kernels; /* the CPU kernels, which every backend's host code uses */
    const struct backend *backend;
    struct device_session *session;   /* the backend's open device, if it has one */
    const struct accel_shard *shards; /* null unless the fit is distributed */
    int threads;
    int thread_budget; /* for all of the process's jobs together; 0 for none */
    /* Runs the tasks on up to `threads` threads, until job_should_stop(). */
    void (*run_tasks)(struct job *job, int64_t count, void (*task)(void *, int64_t, int),
                      void *work);
    double shared_seconds; /* time spent in parallel loops, for the log */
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
/* Returns whether the job is cancelled. Long tasks call this regularly. On worker 0, which is the
 * calling thread, it also polls the cancel callback. */
bool job_should_stop(job *j, int worker);
/* The same check for the calling thread: returns ACCEL_CANCELLED or ACCEL_OK. */
accel_status job_check_cancel(job *j);

/* Turns off cancellation for the rest of the job, so that its outputs are written completely. */
static inline void job_commit(job *j)
{
    j->callbacks.cancel = NULL;
}

/* Fails if any allocation from the arena has failed. */
static inline accel_status job_check_memory(job *j, const arena *memory)
{
    return memory->failed ? job_fail(j, ACCEL_OUT_OF_MEMORY, "out of host memory") : ACCEL_OK;
}

/* Processes the items in [begin, end). `worker` is a worker slot, in [0, job_workers()). No two
 * tasks run at once in the same slot, so it can index scratch memory. */
typedef void (*range_task)(void *work, int64_t begin, int64_t end, int worker);

/* A parallel for loop: runs `task` on [0, count), in ranges of `step` items that start at multiples
 * of `step`, which is positive unless `count` is 0. Fails only if the job is cancelled. */
accel_status job_parallel(job *j, int64_t count, int64_t step, range_task task, void *work);

/* The number of worker slots that job_parallel() may use for this loop. */
static inline int job_workers(const job *j, int64_t count, int64_t step)
{
    return (int)clamp(divide_up(count, step), 1, j->threads);
}

/* A step for items that cost about `cost` operations each, large enough to be worth waking a
 * thread. */
static inline int64_t step_for_cost(int64_t cost)
{
    return max(1, 65536 / (cost + 8));
}

#endif
