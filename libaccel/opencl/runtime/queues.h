/* The two in-order queues that a call's commands run on, with their pinned memory and kernels.
 *
 * A driver cannot cancel work. So commands stay in the host's lists until the driver holds little
 * enough, and go to it in *submissions*: runs of consecutive commands on one queue. Every enqueue
 * and every wait submits what it can. */
#ifndef ACCEL_OPENCL_RUNTIME_QUEUES_H
#define ACCEL_OPENCL_RUNTIME_QUEUES_H

#include "libaccel/opencl/runtime/runtime.h"

enum {
    SUBMISSION_COMMANDS = 32,
    /* Each queue uses this many submissions in turn. */
    SUBMISSIONS = 8
};

typedef struct device_command {
    enum {
        COMMAND_WRITE,
        COMMAND_READ,
        COMMAND_LAUNCH,
        COMMAND_MULTIPLY
    } kind;
    device_event event;
    device_event after; /* the other queue's last command that uses the same buffers */
    int64_t terms;
    union {
        struct {
            device_buffer *buffer;
            int64_t offset, bytes;
            void *pinned;
            void *destination; /* of a read: where the bytes go once they are in `pinned` */
        } copy;
        struct {
            const device_kernel *kernel;
            int64_t groups;
            int group_size, argument_count;
            kernel_argument arguments[MAX_KERNEL_ARGUMENTS];
        } launch;
        matrix_product product;
    };
    struct device_command *next;
} device_command;

typedef struct submission {
    queue_kind queue;
    int index; /* under SUBMISSIONS; an API keeps its own handles by queue and index */
    const device_command *first;
    int count;
    int64_t terms;
    device_event last;
    device_event awaited_by; /* the other queue's last command that waits for this submission */
} submission;

/* Pinned memory that copies pass through. It is filled from the start, and is reused once the last
 * command that uses it is complete. */
typedef struct staging_buffer {
    char *bytes;
    int64_t used;
    device_event last_use;
} staging_buffer;

typedef struct command_queue {
    /* The commands not known to be complete, oldest first, and the first that is not submitted. */
    device_command *oldest, *newest, *unsubmitted;
    int64_t unsubmitted_count;
    submission submissions[SUBMISSIONS];
    int64_t submitted, completed; /* counts of submissions */
    int64_t terms_in_flight;
    device_event awaited; /* the other queue's commands up to this precede any new submission */
    staging_buffer staging[2];
    int64_t staging_bytes; /* of each */
    int current_staging;
} command_queue;

/* Each API's own struct starts with this one. */
typedef struct device_queues {
    const offload_device *device;
    const built_program *program;
    arena memory; /* this struct itself is allocated from it */
    char *pinned;
    device_kernel *kernels;
    command_queue queue[QUEUE_KINDS];
    device_command *unused_commands; /* in the session's `command_memory` */
    void *staged;                    /* by the last device_stage() */
    queue_kind staged_queue;
    device_event waited; /* the host has waited for all commands up to this */
} device_queues;

/* A kernel argument as both APIs take it. */
static inline size_t argument_bytes(const kernel_argument *a)
{
    return a->buffer ? sizeof a->buffer->handle : a->is_wide ? sizeof(int64_t) : sizeof(int32_t);
}

static inline const void *argument_value(const kernel_argument *a)
{
    return a->buffer ? (const void *)&a->buffer->handle : (const void *)&a->integer;
}

/* Gives the job's session the program's spare queues, or new ones. */
accel_status queues_acquire(job *j);
/* Makes a session's queues the program's spare ones. All their commands must be complete. */
void queues_release(device_session *s);
/* Waits for the commands that the driver holds, and drops the others. `queues` may be null. */
void queues_destroy(device_queues *queues);

/* Adds a command that uses these buffers, and gives it an event. */
accel_status queues_enqueue(job *j, queue_kind kind, const device_command *command,
                            device_buffer *const *buffers, int buffer_count);
/* Returns room in a queue's staging buffers, for the next command enqueued there. */
accel_status queues_stage(job *j, queue_kind kind, int64_t bytes, void **pinned);

/* Fails in a forked child. A callback may fork in the middle of a call. */
accel_status check_process(job *j);

#endif
