#include "libaccel/core/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void job_set_error(job *j, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(j->error, sizeof j->error, format, arguments);
    va_end(arguments);
}

void job_log(const job *j, accel_log_level level, const char *format, ...)
{
    if (!j->callbacks.log || level > j->callbacks.log_level)
        return;
    char line[2 * MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    j->callbacks.log(j->callbacks.log_user, level, line);
}

void job_report(const job *j, accel_progress progress)
{
    if (j->callbacks.progress)
        j->callbacks.progress(j->callbacks.progress_user, &progress);
}

bool job_should_stop(job *j, int worker)
{
    if (worker == 0 && j->callbacks.cancel && !j->cancelled && seconds_now() >= j->next_poll) {
        if (j->callbacks.cancel(j->callbacks.cancel_user))
            j->cancelled = true;
        j->next_poll = seconds_now() + POLL_SECONDS;
    }
    return j->cancelled;
}

static accel_status cancel_status(job *j)
{
    return j->cancelled ? job_fail(j, ACCEL_CANCELLED, "cancelled by the caller") : ACCEL_OK;
}

accel_status job_check_cancel(job *j)
{
    (void)job_should_stop(j, 0);
    return cancel_status(j);
}

typedef struct {
    int64_t count, step;
    range_task task;
    void *work;
} ranges;

static void run_range(void *work, int64_t index, int worker)
{
    const ranges *r = work;
    r->task(r->work, index * r->step, min((index + 1) * r->step, r->count), worker);
}

accel_status job_parallel(job *j, int64_t count, int64_t step, range_task task, void *work)
{
    ranges r = {count, step, task, work};
    if (count > 0)
        j->run_tasks(j, divide_up(count, step), run_range, &r);
    return cancel_status(j);
}
