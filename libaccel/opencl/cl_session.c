#include "libaccel/opencl/cl_session.h"

#include "libaccel/opencl/cl_blast.h"

enum {
    /* The most local memory that any kernel declares, rounded up. */
    LOCAL_BYTES = 8192
};

struct device_buffer {
    cl_mem handle;
    struct device_buffer *next;
};

typedef struct {
    device_session base;
    const opencl_device *device;
    cl_command_queue queue;
    device_buffer *buffers;
    arena memory;
} opencl_session;

static accel_status check(job *j, const char *action, cl_int error)
{
    if (error == CL_SUCCESS)
        return ACCEL_OK;
    const bool exhausted = error == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                           error == CL_OUT_OF_RESOURCES || error == CL_OUT_OF_HOST_MEMORY;
    return job_fail(j, ACCEL_DEVICE_FAILURE, "OpenCL could not %s: error %d%s", action, error,
                    exhausted ? " (out of memory or resources)" : "");
}

static accel_status allocate(job *j, int64_t bytes, device_buffer **out)
{
    opencl_session *s = (opencl_session *)j->session;
    device_buffer *buffer = arena_take(&s->memory, 1, sizeof *buffer);
    TRY(job_check_memory(j, &s->memory));
    cl_int error;
    buffer->handle =
        opencl.CreateBuffer(s->device->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &error);
    TRY(check(j, "allocate a buffer", error));
    buffer->next = s->buffers;
    *out = s->buffers = buffer;
    return ACCEL_OK;
}

static accel_status write_buffer(job *j, device_buffer *to, int64_t offset, const void *from,
                                 int64_t bytes)
{
    const opencl_session *s = (opencl_session *)j->session;
    return check(j, "copy to the device",
                 opencl.EnqueueWriteBuffer(s->queue, to->handle, CL_TRUE, (size_t)offset,
                                           (size_t)bytes, from, 0, NULL, NULL));
}

static accel_status read_buffer(job *j, device_buffer *from, void *to, int64_t bytes)
{
    const opencl_session *s = (opencl_session *)j->session;
    return check(j, "copy from the device",
                 opencl.EnqueueReadBuffer(s->queue, from->handle, CL_TRUE, 0, (size_t)bytes, to, 0,
                                          NULL, NULL));
}

/* Unlike clFinish, this reports a kernel that ended abnormally. */
static accel_status await(job *j, cl_event done)
{
    const cl_int error = opencl.WaitForEvents(1, &done);
    opencl.ReleaseEvent(done);
    return check(j, "run a kernel", error);
}

static accel_status run_kernel(job *j, cl_kernel kernel, const kernel_launch *launch)
{
    const opencl_session *s = (opencl_session *)j->session;
    for (cl_uint i = 0; i < (cl_uint)launch->argument_count; i++) {
        const kernel_argument *a = &launch->arguments[i];
        TRY(check(j, "set a kernel's argument",
                  a->buffer ? opencl.SetKernelArg(kernel, i, sizeof(cl_mem), &a->buffer->handle)
                            : opencl.SetKernelArg(kernel, i, sizeof a->integer, &a->integer)));
    }
    const size_t group = GROUP_SIZE, items = (size_t)launch->groups * group;
    cl_event done;
    TRY(check(
        j, "start a kernel",
        opencl.EnqueueNDRangeKernel(s->queue, kernel, 1, NULL, &items, &group, 0, NULL, &done)));
    return await(j, done);
}

static accel_status launch_kernel(job *j, const kernel_launch *launch)
{
    const opencl_session *s = (opencl_session *)j->session;
    cl_int error;
    cl_kernel kernel = opencl.CreateKernel(s->device->program, launch->name, &error);
    TRY(check(j, "create a kernel", error));
    const accel_status status = run_kernel(j, kernel, launch);
    opencl.ReleaseKernel(kernel);
    return status;
}

static accel_status multiply(job *j, const matrix_product *p)
{
    opencl_session *s = (opencl_session *)j->session;
    cl_event done;
    TRY(check(
        j, "run CLBlast",
        clblast_multiply(&s->queue, p, p->left->handle, p->right->handle, p->out->handle, &done)));
    return await(j, done);
}

static void close_session(device_session *session)
{
    opencl_session *s = (opencl_session *)session;
    for (const device_buffer *buffer = s->buffers; buffer; buffer = buffer->next)
        opencl.ReleaseMemObject(buffer->handle);
    if (s->queue)
        opencl.ReleaseCommandQueue(s->queue);
    arena memory = s->memory; /* it holds the session itself */
    arena_release(&memory);
}

static const runtime_ops operations = {allocate,     write_buffer, read_buffer,  launch_kernel,
                                       clblast_load, multiply,     close_session};

static accel_status report_build(job *j, const opencl_device *d, cl_program program, cl_int error)
{
    size_t bytes = 0;
    opencl.GetProgramBuildInfo(program, d->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    arena memory = {0};
    char *log = arena_take_zeroed(&memory, 1, bytes + 1);
    if (log)
        opencl.GetProgramBuildInfo(program, d->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    job_set_error(j, "OpenCL could not build the kernels: error %d: %s", error, log ? log : "");
    arena_release(&memory);
    return ACCEL_DEVICE_FAILURE;
}

static accel_status prepare_device(job *j, opencl_device *d)
{
    cl_int error = CL_SUCCESS;
    if (!d->context)
        d->context = opencl.CreateContext(NULL, 1, &d->id, NULL, NULL, &error);
    TRY(check(j, "open the device", error));
    if (d->program)
        return ACCEL_OK;
    const char *source = device_program;
    cl_program program = opencl.CreateProgramWithSource(d->context, 1, &source, NULL, &error);
    TRY(check(j, "load the kernels", error));
    /* Some drivers print their warnings, and the library must stay silent. */
    error = opencl.BuildProgram(program, 1, &d->id, "-w", NULL, NULL);
    if (error != CL_SUCCESS) {
        const accel_status status = report_build(j, d, program, error);
        opencl.ReleaseProgram(program);
        return status;
    }
    d->program = program;
    return ACCEL_OK;
}

accel_status opencl_open(job *j, const offload_device *device)
{
    opencl_device *d = (opencl_device *)device;
    if (opencl_inherited())
        return job_fail(j, ACCEL_DEVICE_FAILURE,
                        "OpenCL was opened before this process was forked, and does not survive a "
                        "fork; start worker processes with spawn or forkserver");
    if (d->largest_group < GROUP_SIZE || d->local_bytes < LOCAL_BYTES)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernels need work-groups of %d with %d bytes of local memory",
                        GROUP_SIZE, LOCAL_BYTES);

    const double start = seconds_now();
    pthread_mutex_lock(&d->lock);
    const accel_status prepared = prepare_device(j, d);
    pthread_mutex_unlock(&d->lock);
    TRY(prepared);

    arena memory = {0};
    opencl_session *s = arena_take(&memory, 1, sizeof *s);
    TRY(job_check_memory(j, &memory));
    *s = (opencl_session){.base = {.ops = &operations,
                                   .free_bytes = (int64_t)device->info.memory,
                                   .largest_buffer = (int64_t)d->largest_buffer,
                                   .launch_terms = (int64_t)1 << (device->is_gpu ? 36 : 30),
                                   .is_gpu = device->is_gpu,
                                   .compile_seconds = seconds_now() - start},
                          .device = d,
                          .memory = memory};
    j->session = &s->base;
    cl_int error;
    s->queue = opencl.CreateCommandQueue(d->context, d->id, 0, &error);
    return check(j, "create a queue", error);
}
