#include "libaccel/opencl/api/cl_session.h"

#include "libaccel/opencl/api/cl_blast.h"

typedef struct {
    device_session base;
    cl_command_queue queue;
} opencl_session;

static opencl_session *session_of(const job *j)
{
    return (opencl_session *)j->session;
}

static cl_device_id device_of(const job *j)
{
    return ((const opencl_device *)j->session->device)->id;
}

static accel_status start(job *j)
{
    cl_int error;
    session_of(j)->queue =
        opencl.CreateCommandQueue(j->session->program->context, device_of(j), 0, &error);
    return opencl_check(j, "create a queue", error);
}

static accel_status allocate(job *j, int64_t bytes, device_buffer *buffer)
{
    cl_int error;
    buffer->handle = opencl.CreateBuffer(j->session->program->context, CL_MEM_READ_WRITE,
                                         (size_t)bytes, NULL, &error);
    return opencl_check(j, "allocate a buffer", error);
}

static accel_status write_buffer(job *j, device_buffer *to, int64_t offset, const void *from,
                                 int64_t bytes)
{
    return opencl_check(j, "copy to the device",
                        opencl.EnqueueWriteBuffer(session_of(j)->queue, to->handle, CL_TRUE,
                                                  (size_t)offset, (size_t)bytes, from, 0, NULL,
                                                  NULL));
}

static accel_status read_buffer(job *j, device_buffer *from, void *to, int64_t bytes)
{
    return opencl_check(j, "copy from the device",
                        opencl.EnqueueReadBuffer(session_of(j)->queue, from->handle, CL_TRUE, 0,
                                                 (size_t)bytes, to, 0, NULL, NULL));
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

/* Unlike clFinish, this reports a kernel that ended abnormally. */
static accel_status await(job *j, cl_event done)
{
    const cl_int error = opencl.WaitForEvents(1, &done);
    opencl.ReleaseEvent(done);
    return opencl_check(j, "run a kernel", error);
}

static accel_status launch_kernel(job *j, const device_kernel *kernel, const kernel_launch *launch)
{
    for (cl_uint i = 0; i < (cl_uint)launch->argument_count; i++) {
        const kernel_argument *a = &launch->arguments[i];
        TRY(opencl_check(
            j, "set a kernel's argument",
            a->buffer ? opencl.SetKernelArg(kernel->handle, i, sizeof(cl_mem), &a->buffer->handle)
                      : opencl.SetKernelArg(kernel->handle, i, sizeof a->integer, &a->integer)));
    }
    const size_t group = GROUP_SIZE, items = (size_t)launch->groups * group;
    cl_event done;
    TRY(opencl_check(j, "start a kernel",
                     opencl.EnqueueNDRangeKernel(session_of(j)->queue, kernel->handle, 1, NULL,
                                                 &items, &group, 0, NULL, &done)));
    return await(j, done);
}

static accel_status multiply(job *j, const matrix_product *p)
{
    cl_event done;
    TRY(opencl_check(j, "run CLBlast",
                     clblast_multiply(&session_of(j)->queue, p, p->left->handle, p->right->handle,
                                      p->out->handle, &done)));
    return await(j, done);
}

static void release_buffer(job *j, device_buffer *buffer)
{
    (void)j;
    opencl.ReleaseMemObject(buffer->handle);
}

static void release_kernel(device_kernel *kernel)
{
    opencl.ReleaseKernel(kernel->handle);
}

static void stop(job *j)
{
    if (session_of(j)->queue)
        opencl.ReleaseCommandQueue(session_of(j)->queue);
}

const runtime_ops opencl_runtime = {.session_bytes = sizeof(opencl_session),
                                    .start = start,
                                    .allocate = allocate,
                                    .write = write_buffer,
                                    .read = read_buffer,
                                    .create_kernel = create_kernel,
                                    .launch = launch_kernel,
                                    .load_multiply = clblast_load,
                                    .multiply = multiply,
                                    .release_buffer = release_buffer,
                                    .release_kernel = release_kernel,
                                    .stop = stop};
