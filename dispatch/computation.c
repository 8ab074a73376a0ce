#include "dispatch/computation.h"

#include "dispatch/automatic.h"
#include "libaccel/core/sparse.h"
#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/cores.h"
#include "libaccel/cpu/pool.h"
#include "libaccel/opencl/ops/backend.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    accel_context *context;
    const algorithm *algorithm;
    void *arguments;
    table X;
} call;

static void set_thread_limits(accel_context *c)
{
    int budget = c->thread_budget;
    if (!budget)
        budget = (int)max(c->threads, c->default_threads ? c->default_threads : cores_usable());
    c->job.thread_budget = (int)min(budget, POOL_MAX_THREADS);
    c->job.threads = (int)min(c->threads ? c->threads : budget, c->job.thread_budget);
}

static accel_status start_job(accel_context *c)
{
    TRY(environment_check(c));
    set_thread_limits(c);
    job *j = &c->job;
    j->kernels = c->kernels;
    j->run_tasks = pool_run;
    j->callbacks = c->callbacks;
    j->shards = c->shard.count > 1 ? &c->shard : NULL;
    j->next_poll = j->shared_seconds = 0;
    j->shared_loops = 0;
    j->cancelled = false;
    return job_check_cancel(j);
}

static accel_status run_on_cpu(const call *k)
{
    accel_context *c = k->context;
    job *j = &c->job;
    j->backend = &cpu_backend;
    TRY(k->algorithm->run(j, &k->X, k->arguments));
    c->run.device = "cpu";
    (void)snprintf(c->description, sizeof c->description, "CPU [cpu, %s, %d thread%s]",
                   j->kernels->isa, j->threads, j->threads == 1 ? "" : "s");
    return ACCEL_OK;
}

static accel_status run_in_session(const call *k, const offload_device *device)
{
    job *j = &k->context->job;
    const double start = seconds_now();
    if (k->algorithm->choose_cache)
        TRY(k->algorithm->choose_cache(j, device, k->arguments));
    TRY(session_begin(j, device, k->context->device_settings, k->algorithm->cache));
    j->backend = &device_backend;
    TRY(k->algorithm->run(j, &k->X, k->arguments));
    /* The outputs are written, so it is too late to cancel. */
    job_commit(j);
    TRY(device_finish(j));
    device_log_counts(j, seconds_now() - start);
    return ACCEL_OK;
}

static bool is_device_error(accel_status status)
{
    return status == ACCEL_UNSUPPORTED || status == ACCEL_NO_SUCH_DEVICE ||
           status == ACCEL_DEVICE_FAILURE;
}

/* If the status is one that a device causes, records the device as the error's origin, and puts its
 * name before the message. `device` may be null. */
static accel_status attribute_to_device(accel_context *c, const offload_device *device,
                                        accel_status status)
{
    if (!device || !is_device_error(status))
        return status;
    job *j = &c->job;
    const char *name = device->info.filter_string;
    char cause[MESSAGE_BYTES];
    memcpy(cause, j->error, sizeof cause);
    job_set_error(j, "%s: %s", name, cause);
    c->error_info =
        (accel_error_info){ACCEL_ORIGIN_DEVICE, name, j->error + strlen(name) + strlen(": ")};
    return status;
}

static accel_status run_on_device(const call *k, const offload_device *device)
{
    accel_context *c = k->context;
    job *j = &c->job;
    const accel_status status = run_in_session(k, device);
    session_end(j, status, k->algorithm->cache);
    TRY(attribute_to_device(c, device, status));
    c->run.device = device->info.filter_string;
    (void)snprintf(c->description, sizeof c->description, "%s [%s, %.200s]",
                   device->is_gpu ? "GPU" : "CPU", c->run.device, device->info.name);
    return ACCEL_OK;
}

static accel_status choose_device_and_run(const call *k)
{
    accel_context *c = k->context;
    job *j = &c->job;
    const offload_device *device = NULL;
    accel_status status = ACCEL_OK;
    c->run.reason = "requested";
    c->awaits_start_up = false;
    if (c->target.kind == TARGET_AUTO)
        status = choose_automatically(c, k->algorithm, &k->X, k->arguments, &device);
    else if (c->target.kind != TARGET_CPU)
        status = target_find(j, &c->target, c->shard.gpu_index, &device);
    status = attribute_to_device(c, device, status);

    if (status == ACCEL_OK && device && !k->algorithm->has_device_step) {
        device = NULL;
        c->run.reason = "no device step";
    }
    if (status == ACCEL_OK && !device)
        return run_on_cpu(k);
    /* One shard cannot start again on the CPU: the others are part of the way through the fit. */
    if (status == ACCEL_OK && j->shards)
        return run_on_device(k, device);
    if (status == ACCEL_OK)
        status = run_on_device(k, device);
    if (!is_device_error(status) || !(c->host_fallback || c->target.kind == TARGET_AUTO))
        return status;

    (void)snprintf(c->reason, sizeof c->reason, "fallback: %s", j->error);
    c->run.reason = c->reason;
    context_clear_error(c);
    return run_on_cpu(k);
}

static accel_status copy_shape(job *j, const accel_matrix *view, table *X)
{
    TRY(table_check_view(j, "X", view));
    *X = (table){.type = view->type, .rows = view->rows, .columns = view->columns};
    return ACCEL_OK;
}

accel_status describe_rows(job *j, int64_t rows, int64_t least, table *description)
{
    if (rows < least || rows > INT32_MAX)
        return job_reject(j, "rows is %" PRId64 "; it must be from %" PRId64 " to %d", rows, least,
                          INT32_MAX);
    *description = (table){.type = ACCEL_FLOAT64, .rows = rows, .columns = 1};
    return ACCEL_OK;
}

static accel_status check_and_run(call *k, arena *memory, input rows)
{
    job *j = &k->context->job;
    TRY(start_job(k->context));
    if (k->algorithm->prepare)
        TRY(k->algorithm->prepare(j, k->arguments));
    const char *name = rows.name ? rows.name : "X";
    if (rows.checked)
        k->X = *rows.checked;
    else if (rows.unread)
        TRY(copy_shape(j, rows.unread, &k->X));
    else if (rows.csr && rows.metric && *rows.metric == ACCEL_PRECOMPUTED)
        TRY(table_from_graph(j, name, rows.csr, &k->X));
    else if (rows.csr)
        TRY(table_from_csr(j, name, rows.csr, &k->X));
    else if (rows.csc)
        TRY(table_from_csc(j, name, rows.csc, &k->X));
    else
        TRY(table_from_matrix(j, memory, name, rows.dense, &k->X));
    return choose_device_and_run(k);
}

static void log_run(const call *k)
{
    const accel_run *run = &k->context->run;
    const job *j = &k->context->job;
    const bool in_milliseconds = run->seconds < 1;
    job_log(j, ACCEL_LOG_DEBUG, "%.3f ms in %" PRId64 " loops that threads shared",
            1e3 * j->shared_seconds, j->shared_loops);
    job_log(j, ACCEL_LOG_INFO, "%s: running on %s (%s) %" PRId64 "x%" PRId64 " %s, %.1f %s",
            k->algorithm->name, run->description, run->reason, k->X.rows, k->X.columns,
            k->X.type == ACCEL_FLOAT32 ? "float32" : "float64",
            in_milliseconds ? 1e3 * run->seconds : run->seconds, in_milliseconds ? "ms" : "s");
}

accel_status compute(accel_context *context, const algorithm *a, input rows, void *arguments)
{
    TRY(context_enter(context));
    const double start = seconds_now();
    context->run = (accel_run){.description = context->description};
    arena memory = {0};
    call k = {.context = context, .algorithm = a, .arguments = arguments};
    pool_enter();
    const accel_status status = check_and_run(&k, &memory, rows);
    pool_leave();
    arena_release(&memory);
    TRY(status);
    context->run.seconds = seconds_now() - start;
    if (context->awaits_start_up)
        credit_start_up(context->run.seconds);
    log_run(&k);
    return ACCEL_OK;
}
