#include "libaccel/opencl/api/cl_session.h"

#include "libaccel/opencl/api/cl_blast.h"
#include "libaccel/opencl/runtime/queues.h"

/* Every command has an event, because only its own event tells whether it ended abnormally. */
typedef struct {
    cl_event events[SUBMISSION_COMMANDS];
    cl_uint count;
} event_list;

typedef struct {
    device_queues base;
    cl_command_queue queues[QUEUE_KINDS];
    event_list submitted[QUEUE_KINDS][SUBMISSIONS];
    cl_mem pinned;
} opencl_queues;

static opencl_queues *queues_of(const job *j)
{
    return (opencl_queues *)j->session->queues;
}

static event_list *events_of(const job *j, const submission *s)
{
    return &queues_of(j)->submitted[s->queue][s->index];
}

static cl_device_id device_of(const job *j)
{
    return ((const opencl_device *)j->session->device)->id;
}

/* OpenCL 1.2 has no call for pinned memory. NVIDIA's and AMD's drivers pin a mapped buffer that was
 * created with CL_MEM_ALLOC_HOST_PTR. */
static accel_status start(job *j, int64_t pinned_bytes)
{
    opencl_queues *q = queues_of(j);
    cl_context context = j->session->program->context;
    cl_int error;
    for (int kind = 0; kind < QUEUE_KINDS; kind++) {
        q->queues[kind] = opencl.CreateCommandQueue(context, device_of(j), 0, &error);
        TRY(opencl_check(j, "create a queue", error));
    }
    q->pinned = opencl.CreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                    (size_t)pinned_bytes, NULL, &error);
    TRY(opencl_check(j, "allocate host memory for copies", error));
    q->base.pinned = opencl.EnqueueMapBuffer(q->queues[COPY_QUEUE], q->pinned, CL_TRUE,
                                             CL_MAP_READ | CL_MAP_WRITE, 0, (size_t)pinned_bytes, 0,
                                             NULL, NULL, &error);
    return opencl_check(j, "map host memory for copies", error);
}

static accel_status allocate(job *j, int64_t bytes, device_buffer *buffer)
{
    cl_int error;
    buffer->handle = opencl.CreateBuffer(j->session->program->context, CL_MEM_READ_WRITE,
                                         (size_t)bytes, NULL, &error);
    return opencl_check(j, "allocate a buffer", error);
}

static accel_status query_kernel(job *j, cl_kernel kernel, cl_kernel_work_group_info what,
                                 size_t bytes, void *value)
{
    return opencl_check(
        j, "ask what a kernel needs",
        opencl.GetKernelWorkGroupInfo(kernel, device_of(j), what, bytes, value, NULL));
}

static accel_status create_kernel(job *j, device_kernel *kernel)
{
    cl_int error;
    kernel->handle = opencl.CreateKernel(j->session->program->module, kernel->name, &error);
    TRY(opencl_check(j, "create a kernel", error));
    cl_ulong local_bytes;
    size_t group;
    TRY(query_kernel(j, kernel->handle, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                     &local_bytes));
    TRY(query_kernel(j, kernel->handle, CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group));
    kernel->local_bytes = (int64_t)local_bytes;
    kernel->largest_group = (int64_t)group;
    return ACCEL_OK;
}

static accel_status enqueue_launch(job *j, cl_command_queue queue, const device_command *c,
                                   cl_event *done)
{
    cl_kernel kernel = c->launch.kernel->handle;
    for (cl_uint i = 0; i < (cl_uint)c->launch.argument_count; i++) {
        const kernel_argument *a = &c->launch.arguments[i];
        TRY(opencl_check(j, "set a kernel's argument",
                         opencl.SetKernelArg(kernel, i, argument_bytes(a), argument_value(a))));
    }
    const size_t group = (size_t)c->launch.group_size, items = (size_t)c->launch.groups * group;
    return opencl_check(
        j, "start a kernel",
        opencl.EnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, done));
}

static accel_status enqueue(job *j, cl_command_queue queue, const device_command *c, cl_event *done)
{
    const matrix_product *p = &c->product;
    switch (c->kind) {
    case COMMAND_WRITE:
        return opencl_check(j, "copy to the device",
                            opencl.EnqueueWriteBuffer(queue, c->copy.buffer->handle, CL_FALSE,
                                                      (size_t)c->copy.offset, (size_t)c->copy.bytes,
                                                      c->copy.pinned, 0, NULL, done));
    case COMMAND_READ:
        return opencl_check(j, "copy from the device",
                            opencl.EnqueueReadBuffer(queue, c->copy.buffer->handle, CL_FALSE,
                                                     (size_t)c->copy.offset, (size_t)c->copy.bytes,
                                                     c->copy.pinned, 0, NULL, done));
    case COMMAND_MULTIPLY:
        return opencl_check(
            j, "run CLBlast",
            clblast_multiply(&queue, p, p->left->handle, p->right->handle, p->out->handle, done));
    default:
        return enqueue_launch(j, queue, c, done);
    }
}

/* Another queue may wait for an event only once its own queue has been flushed. */
static accel_status enqueue_submission(job *j, const submission *s, const submission *awaited)
{
    cl_command_queue queue = queues_of(j)->queues[s->queue];
    if (awaited) {
        const cl_event *last = &events_of(j, awaited)->events[awaited->count - 1];
        TRY(opencl_check(j, "order two queues",
                         opencl.EnqueueBarrierWithWaitList(queue, 1, last, NULL)));
    }
    event_list *list = events_of(j, s);
    for (const device_command *c = s->first; list->count < (cl_uint)s->count; c = c->next) {
        TRY(enqueue(j, queue, c, &list->events[list->count]));
        list->count++;
    }
    return opencl_check(j, "start its commands", opencl.Flush(queue));
}

/* Enqueues a submission to start after the previous kernels of every call that shares the program,
 * and records where it ends. */
static accel_status enqueue_after_other_calls(job *j, const submission *s,
                                              const submission *awaited)
{
    built_program *program = j->session->program;
    cl_command_queue queue = queues_of(j)->queues[s->queue];
    cl_event previous = program->last_kernels, end;
    if (previous)
        TRY(opencl_check(j, "order two calls",
                         opencl.EnqueueBarrierWithWaitList(queue, 1, &previous, NULL)));
    TRY(enqueue_submission(j, s, awaited));
    TRY(opencl_check(j, "order two calls",
                     opencl.EnqueueBarrierWithWaitList(queue, 0, NULL, &end)));
    program->last_kernels = end;
    if (previous)
        opencl.ReleaseEvent(previous);
    return opencl_check(j, "start its commands", opencl.Flush(queue));
}

/* A CPU device runs one kernel at a time, which already has all its cores. PoCL 3.1 can abort if
 * two queues run the same kernel with different numbers of work-groups. */
static accel_status submit(job *j, const submission *s, const submission *awaited)
{
    static pthread_mutex_t last_kernels_lock = PTHREAD_MUTEX_INITIALIZER;
    if (j->session->device->is_gpu || s->queue != KERNEL_QUEUE)
        return enqueue_submission(j, s, awaited);
    pthread_mutex_lock(&last_kernels_lock);
    const accel_status status = enqueue_after_other_calls(j, s, awaited);
    pthread_mutex_unlock(&last_kernels_lock);
    return status;
}

static void release_events(event_list *list)
{
    while (list->count > 0)
        opencl.ReleaseEvent(list->events[--list->count]);
}

static accel_status query(job *j, const submission *s, bool block, bool *complete)
{
    event_list *list = events_of(j, s);
    cl_int status = CL_COMPLETE; /* positive while it runs, and negative if it failed */
    if (!block)
        TRY(opencl_check(j, "run its commands",
                         opencl.GetEventInfo(list->events[list->count - 1],
                                             CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                                             &status, NULL)));
    *complete = status <= CL_COMPLETE;
    if (!*complete)
        return ACCEL_OK;
    const cl_int error = opencl.WaitForEvents(list->count, list->events);
    release_events(list);
    return opencl_check(j, "run its commands", error);
}

static void release_buffer(const built_program *program, device_buffer *buffer)
{
    (void)program;
    opencl.ReleaseMemObject(buffer->handle);
}

static void release_kernel(device_kernel *kernel)
{
    opencl.ReleaseKernel(kernel->handle);
}

static void stop(device_queues *queues)
{
    opencl_queues *q = (opencl_queues *)queues;
    for (int kind = 0; kind < QUEUE_KINDS && q->queues[kind]; kind++)
        opencl.Finish(q->queues[kind]);
    if (queues->pinned) {
        opencl.EnqueueUnmapMemObject(q->queues[COPY_QUEUE], q->pinned, queues->pinned, 0, NULL,
                                     NULL);
        opencl.Finish(q->queues[COPY_QUEUE]);
    }
    if (q->pinned)
        opencl.ReleaseMemObject(q->pinned);
    for (int kind = 0; kind < QUEUE_KINDS && q->queues[kind]; kind++) {
        for (int i = 0; i < SUBMISSIONS; i++)
            release_events(&q->submitted[kind][i]);
        opencl.ReleaseCommandQueue(q->queues[kind]);
    }
}

const runtime_ops opencl_runtime = {.queues_bytes = sizeof(opencl_queues),
                                    .start = start,
                                    .allocate = allocate,
                                    .create_kernel = create_kernel,
                                    .submit = submit,
                                    .query = query,
                                    .load_multiply = clblast_load,
                                    .release_buffer = release_buffer,
                                    .release_kernel = release_kernel,
                                    .stop = stop};
