#include "libaccel/opencl/runtime/queues.h"

#include "libaccel/opencl/runtime/loader.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MAX_STAGING_BYTES = 16 << 20,
    STAGING_ALIGNMENT = 256,
    /* A launch counts as at least this fraction of `launch_terms`. */
    SHORT_LAUNCHES = 64
};

accel_status check_process(job *j)
{
    return drivers_are_inherited() ? job_fail(j, ACCEL_DEVICE_FAILURE, FORKED_PROBLEM) : ACCEL_OK;
}

/* ---- Creating and destroying ---- */

static accel_status create_queues(job *j)
{
    device_session *s = j->session;
    arena memory = {0};
    device_queues *q = arena_alloc_zeroed(&memory, 1, s->ops->queues_bytes);
    TRY(job_check_memory(j, &memory));
    *q = (device_queues){
        .device = s->device, .program = s->program, .memory = memory, .waited = s->last_event};
    s->queues = q;
    /* The copy queue's two buffers have this size, and the kernel queue's half of it. */
    const int64_t limit = min(s->device->largest_buffer / 4, (int64_t)s->device->info.memory / 256);
    const int64_t bytes = round_up(clamp(limit, 1, MAX_STAGING_BYTES), 2 * STAGING_ALIGNMENT);
    TRY(s->ops->start(j, 3 * bytes));
    char *next = q->pinned;
    for (int kind = 0; kind < QUEUE_KINDS; kind++) {
        command_queue *queue = &q->queue[kind];
        queue->staging_bytes = kind == COPY_QUEUE ? bytes : bytes / 2;
        for (int i = 0; i < 2; i++, next += queue->staging_bytes)
            queue->staging[i].bytes = next;
    }
    return ACCEL_OK;
}

accel_status queues_acquire(job *j)
{
    device_session *s = j->session;
    s->queues = atomic_exchange(&s->program->spare_queues, NULL);
    if (!s->queues)
        return create_queues(j);
    s->queues->waited = s->last_event;
    return ACCEL_OK;
}

void queues_release(device_session *s)
{
    device_queues *q = s->queues;
    /* Events and commands belong to the session. */
    q->unused_commands = NULL;
    for (command_queue *queue = q->queue; queue < q->queue + QUEUE_KINDS; queue++) {
        queue->awaited = 0;
        for (int i = 0; i < SUBMISSIONS; i++)
            queue->submissions[i].awaited_by = 0;
        for (int i = 0; i < 2; i++)
            queue->staging[i].used = queue->staging[i].last_use = 0;
    }
    for (device_kernel *kernel = q->kernels; kernel; kernel = kernel->next)
        kernel->launches = 0, kernel->seconds = 0;
    s->queues = NULL;
    queues_destroy(atomic_exchange(&s->program->spare_queues, q));
}

void queues_destroy(device_queues *queues)
{
    if (!queues)
        return;
    const runtime_ops *ops = queues->device->ops;
    /* The driver's queues may still refer to the kernels, so they go first. */
    ops->stop(queues);
    for (device_kernel *kernel = queues->kernels; kernel; kernel = kernel->next)
        if (kernel->handle)
            ops->release_kernel(kernel);
    arena_release(&queues->memory);
}

/* ---- Submitting and completing ---- */

static command_queue *queue_of(const job *j, queue_kind kind)
{
    return &j->session->queues->queue[kind];
}

static queue_kind other_kind(queue_kind kind)
{
    return kind == KERNEL_QUEUE ? COPY_QUEUE : KERNEL_QUEUE;
}

/* These two concern all of the queue's commands up to the event. */
static bool is_complete(const command_queue *queue, device_event event)
{
    return !queue->oldest || queue->oldest->event > event;
}

static bool is_submitted(const command_queue *queue, device_event event)
{
    return !queue->unsubmitted || queue->unsubmitted->event > event;
}

static bool is_in_flight(const command_queue *queue)
{
    return queue->completed < queue->submitted;
}

/* Asks about a queue's oldest submission. If it is complete, delivers what it read. */
static accel_status retire_oldest(job *j, queue_kind kind, bool block, bool *complete)
{
    device_session *s = j->session;
    command_queue *queue = queue_of(j, kind);
    const submission *oldest = &queue->submissions[queue->completed % SUBMISSIONS];
    const double start = seconds_now();
    TRY(s->ops->query(j, oldest, block, complete));
    s->counts.wait_seconds += block ? seconds_now() - start : 0;
    if (!*complete)
        return ACCEL_OK;
    for (int i = 0; i < oldest->count; i++) {
        device_command *c = queue->oldest;
        if (c->kind == COMMAND_READ)
            memcpy(c->copy.destination, c->copy.pinned, (size_t)c->copy.bytes);
        queue->oldest = c->next;
        c->next = s->queues->unused_commands;
        s->queues->unused_commands = c;
    }
    queue->terms_in_flight -= oldest->terms;
    queue->completed++;
    return ACCEL_OK;
}

/* Retires every complete submission, without blocking. */
static accel_status retire_complete(job *j)
{
    for (queue_kind kind = 0; kind < QUEUE_KINDS; kind++)
        for (bool complete = true; complete && is_in_flight(queue_of(j, kind));)
            TRY(retire_oldest(j, kind, false, &complete));
    return ACCEL_OK;
}

/* A GPU gets enough work to stay busy while the host prepares more, yet under a second's. */
static int64_t max_terms_in_flight(const device_session *s)
{
    return (s->device->is_gpu ? 8 : 2) * s->launch_terms;
}

/* A submission is reused only after the commands that wait for it, because reuse resets its
 * event. */
static bool can_submit(const job *j, queue_kind kind)
{
    const command_queue *queue = queue_of(j, kind), *other = queue_of(j, other_kind(kind));
    return queue->unsubmitted && is_submitted(other, queue->unsubmitted->after) &&
           queue->submitted - queue->completed < SUBMISSIONS &&
           queue->terms_in_flight < max_terms_in_flight(j->session) &&
           is_complete(other, queue->submissions[queue->submitted % SUBMISSIONS].awaited_by);
}

/* Returns the other queue's submission that a command must wait for, or null. */
static submission *find_awaited(const command_queue *queue, command_queue *other,
                                const device_command *c)
{
    if (c->after <= queue->awaited || is_complete(other, c->after))
        return NULL;
    int64_t i = other->completed;
    while (other->submissions[i % SUBMISSIONS].last < c->after)
        i++;
    return &other->submissions[i % SUBMISSIONS];
}

/* A submission ends after a read, so that a wait for the read covers no later work. It also ends
 * before a command that must wait for the other queue. */
static accel_status submit_next(job *j, queue_kind kind)
{
    command_queue *queue = queue_of(j, kind), *other = queue_of(j, other_kind(kind));
    device_command *c = queue->unsubmitted;
    submission *awaited = find_awaited(queue, other, c);
    if (awaited) {
        awaited->awaited_by = c->event;
        queue->awaited = awaited->last;
    }
    const int index = (int)(queue->submitted % SUBMISSIONS);
    submission *s = &queue->submissions[index];
    *s = (submission){.queue = kind, .index = index, .first = c};
    for (bool more = true; more;) {
        s->count++;
        s->terms += c->terms;
        s->last = c->event;
        more = c->kind != COMMAND_READ && s->count < SUBMISSION_COMMANDS &&
               s->terms < j->session->launch_terms;
        c = c->next;
        more = more && c && (c->after <= queue->awaited || is_complete(other, c->after));
    }
    queue->unsubmitted = c;
    queue->unsubmitted_count -= s->count;
    queue->terms_in_flight += s->terms;
    queue->submitted++;
    return j->session->ops->submit(j, s, awaited);
}

static accel_status submit_ready(job *j)
{
    while (can_submit(j, COPY_QUEUE) || can_submit(j, KERNEL_QUEUE))
        TRY(submit_next(j, can_submit(j, COPY_QUEUE) ? COPY_QUEUE : KERNEL_QUEUE));
    return ACCEL_OK;
}

/* Submits what it can. Completed submissions make room for more. */
static accel_status flush(job *j)
{
    TRY(submit_ready(j));
    if (!queue_of(j, KERNEL_QUEUE)->unsubmitted && !queue_of(j, COPY_QUEUE)->unsubmitted)
        return ACCEL_OK;
    TRY(retire_complete(j));
    return submit_ready(j);
}

/* Blocks until a queue's commands up to the event are complete. If it has none in flight, they are
 * held back by the other queue's. */
static accel_status complete_until(job *j, queue_kind kind, device_event event)
{
    const command_queue *queue = queue_of(j, kind);
    for (;;) {
        TRY(job_check_cancel(j));
        TRY(check_process(j));
        TRY(flush(j));
        if (is_complete(queue, event))
            return ACCEL_OK;
        bool complete;
        TRY(retire_oldest(j, is_in_flight(queue) ? kind : other_kind(kind), true, &complete));
    }
}

accel_status queues_enqueue(job *j, queue_kind kind, const device_command *command,
                            device_buffer *const *buffers, int buffer_count)
{
    device_session *s = j->session;
    command_queue *queue = queue_of(j, kind);
    device_command *c = s->queues->unused_commands;
    if (c)
        s->queues->unused_commands = c->next;
    else if (!(c = arena_alloc(&s->command_memory, 1, sizeof *c)))
        return job_check_memory(j, &s->command_memory);
    *c = *command;
    c->event = ++s->last_event;
    c->terms = max(c->terms, s->launch_terms / SHORT_LAUNCHES);
    for (int i = 0; i < buffer_count; i++) {
        c->after = max(c->after, buffers[i]->last_use[other_kind(kind)]);
        buffers[i]->last_use[kind] = c->event;
    }
    if (c->kind == COMMAND_WRITE || c->kind == COMMAND_READ) {
        staging_buffer *staging = &queue->staging[queue->current_staging];
        staging->used += round_up(c->copy.bytes, STAGING_ALIGNMENT);
        staging->last_use = c->event;
    }
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = c;
    queue->newest = c;
    if (!queue->unsubmitted)
        queue->unsubmitted = c;
    /* Short commands are gathered, because a submission costs more than a launch. */
    const bool is_due = ++queue->unsubmitted_count % (SUBMISSION_COMMANDS / 2) == 0 ||
                        kind == COPY_QUEUE || c->kind == COMMAND_READ ||
                        c->terms > s->launch_terms / SHORT_LAUNCHES;
    return is_due ? flush(j) : ACCEL_OK;
}

accel_status queues_stage(job *j, queue_kind kind, int64_t bytes, void **pinned)
{
    command_queue *queue = queue_of(j, kind);
    staging_buffer *staging = &queue->staging[queue->current_staging];
    if (!is_complete(queue, staging->last_use) && staging->used + bytes > queue->staging_bytes) {
        queue->current_staging ^= 1;
        staging = &queue->staging[queue->current_staging];
        TRY(retire_complete(j));
        const bool must_wait = !is_complete(queue, staging->last_use);
        j->session->counts.waits += must_wait;
        j->session->counts.staging_waits += must_wait;
        TRY(complete_until(j, kind, staging->last_use));
    }
    if (is_complete(queue, staging->last_use))
        staging->used = 0;
    *pinned = staging->bytes + staging->used;
    return ACCEL_OK;
}

device_event device_last_event(const job *j)
{
    return j->session->last_event;
}

accel_status device_wait(job *j, device_event event)
{
    device_queues *q = j->session->queues;
    if (event <= q->waited)
        return ACCEL_OK;
    j->session->counts.waits++;
    TRY(complete_until(j, KERNEL_QUEUE, event));
    TRY(complete_until(j, COPY_QUEUE, event));
    q->waited = event;
    return ACCEL_OK;
}
