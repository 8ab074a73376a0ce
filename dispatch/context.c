#include "dispatch/context.h"

#include "build_config.h"
#include "libaccel/cpu/cores.h"

#include <stdlib.h>

const char *accel_version(void)
{
    return ACCEL_VERSION;
}

const char *accel_status_string(accel_status status)
{
    static const char *const words[] = {
        [ACCEL_OK] = "success",
        [ACCEL_INVALID_ARGUMENT] = "invalid argument",
        [ACCEL_UNSUPPORTED] = "unsupported",
        [ACCEL_NO_SUCH_DEVICE] = "no such device",
        [ACCEL_OUT_OF_MEMORY] = "out of memory",
        [ACCEL_DEVICE_FAILURE] = "device failure",
        [ACCEL_CANCELLED] = "cancelled",
        [ACCEL_BAD_FILE] = "bad file",
    };
    return (size_t)status < sizeof words / sizeof *words ? words[status] : "unknown status";
}

accel_status accel_context_create(accel_context **context)
{
    if (!context)
        return ACCEL_INVALID_ARGUMENT;
    *context = calloc(1, sizeof **context);
    if (!*context)
        return ACCEL_OUT_OF_MEMORY;
    environment_read(*context);
    return ACCEL_OK;
}

void accel_context_destroy(accel_context *context)
{
    free(context);
}

const char *accel_context_error(const accel_context *context)
{
    return context ? context->job.error : "context is null";
}

const accel_error_info *accel_context_error_info(const accel_context *context)
{
    return context && context->job.error[0] ? &context->error_info : NULL;
}

const accel_run *accel_context_last_run(const accel_context *context)
{
    return context && context->run.device ? &context->run : NULL;
}

accel_status accel_context_set_target(accel_context *context, const char *text)
{
    TRY(context_enter(context));
    if (!text)
        return job_reject(&context->job, "target is null");
    if (!target_parse(text, &context->target))
        return job_reject(&context->job, "'%.200s' is not a target; use " TARGET_FORMS, text);
    context->malformed[VARIABLE_TARGET][0] = '\0';
    return ACCEL_OK;
}

accel_status accel_context_set_host_fallback(accel_context *context, bool allowed)
{
    TRY(context_enter(context));
    context->host_fallback = allowed;
    return ACCEL_OK;
}

accel_status accel_context_set_threads(accel_context *context, int threads)
{
    TRY(context_enter(context));
    if (threads < 0)
        return job_reject(&context->job, "threads is %d; it must be at least 0", threads);
    context->threads = threads;
    return ACCEL_OK;
}

accel_status accel_context_set_thread_budget(accel_context *context, int threads)
{
    TRY(context_enter(context));
    if (threads < 0)
        return job_reject(&context->job, "the budget is %d threads; it must be at least 0",
                          threads);
    context->thread_budget = threads;
    return ACCEL_OK;
}

void accel_context_set_shard(accel_context *context, const accel_shard *shard)
{
    context->shard = *shard;
    context->callbacks.progress_skips_inertia = shard->progress_skips_inertia;
}

int accel_usable_cores(void)
{
    return cores_usable();
}

accel_status accel_context_set_log(accel_context *context, accel_log_level level,
                                   accel_log_callback callback, void *user)
{
    TRY(context_enter(context));
    if (callback && level != ACCEL_LOG_INFO && level != ACCEL_LOG_DEBUG)
        return job_reject(&context->job, "%d is not a log level", (int)level);
    context->callbacks.log = callback;
    context->callbacks.log_user = user;
    context->callbacks.log_level = level;
    context->malformed[VARIABLE_VERBOSE][0] = '\0';
    return ACCEL_OK;
}

accel_status accel_context_set_progress(accel_context *context, accel_progress_callback callback,
                                        void *user)
{
    TRY(context_enter(context));
    context->callbacks.progress = callback;
    context->callbacks.progress_user = user;
    return ACCEL_OK;
}

accel_status accel_context_set_cancel(accel_context *context, accel_cancel_callback callback,
                                      void *user)
{
    TRY(context_enter(context));
    context->callbacks.cancel = callback;
    context->callbacks.cancel_user = user;
    return ACCEL_OK;
}
