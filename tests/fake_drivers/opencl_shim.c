/* A fake OpenCL loader, loaded through ACCEL_OPENCL_LOADER. It shows the real loader's CPU device
 * as the fake GPU, and fails on request. What it does not define is the real loader's. */
#include "fake_gpu.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Any failure but that of an allocation or a build loses the device, until a context is made. */
static _Atomic bool lost;
static _Thread_local bool is_from_binary;

static bool loses_device(const char *step)
{
    if (step_fails(step))
        lost = true;
    return lost;
}

static void *refuse(cl_int *error, cl_int cause)
{
    *error = cause;
    return NULL;
}

static void *counted(void *object)
{
    count_objects(object != NULL);
    return object;
}

static cl_int count_event(cl_int error, const cl_event *done)
{
    count_objects(done && error == CL_SUCCESS);
    return error;
}

static cl_int answer(const void *value, size_t bytes, size_t capacity, void *out, size_t *needed)
{
    if (needed)
        *needed = bytes;
    if (out && capacity < bytes)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, bytes);
    return CL_SUCCESS;
}

#define ANSWER(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), capacity, out, needed)

static cl_device_id first_device;

EXPORTED cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                               cl_device_id *devices, cl_uint *count)
{
    (void)type;
    forbid_forked_use();
    const cl_int error =
        REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, capacity, devices, count);
    if (error == CL_SUCCESS && devices && !first_device)
        first_device = devices[0];
    return error;
}

/* The variable that replaces this answer of the first device, if it is set. */
static const char *replacement(cl_device_id device, cl_device_info what)
{
    if (device != first_device)
        return NULL;
    switch (what) {
    case CL_DEVICE_VERSION:
        return getenv("TEST_OPENCL_FIRST_VERSION");
    case CL_DEVICE_OPENCL_C_VERSION:
        return getenv("TEST_OPENCL_FIRST_C_VERSION");
    case CL_DEVICE_AVAILABLE:
        return getenv("TEST_OPENCL_FIRST_IS_UNAVAILABLE");
    case CL_DEVICE_COMPILER_AVAILABLE:
        return getenv("TEST_OPENCL_FIRST_LACKS_COMPILER");
    default:
        return NULL;
    }
}

EXPORTED cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t capacity,
                                void *out, size_t *needed)
{
    forbid_forked_use();
    const char *text = replacement(device, what);
    if (text && (what == CL_DEVICE_VERSION || what == CL_DEVICE_OPENCL_C_VERSION))
        return answer(text, strlen(text) + 1, capacity, out, needed);
    if (text)
        return ANSWER(cl_bool, CL_FALSE);
    char version[32] = "";
    switch (what) {
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_NAME:
        return answer("Test \"GPU\"", sizeof "Test \"GPU\"", capacity, out, needed);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return ANSWER(cl_bool, FAKE_GPU_IS_INTEGRATED);
    case CL_DEVICE_LOCAL_MEM_SIZE:
        return ANSWER(cl_ulong, FAKE_GPU_LOCAL_BYTES);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
        return ANSWER(size_t, FAKE_GPU_LARGEST_GROUP);
    case CL_DRIVER_VERSION:
        (void)snprintf(version, sizeof version, "%ld", FAKE_GPU_DRIVER_VERSION);
        return answer(version, strlen(version) + 1, capacity, out, needed);
    case CL_DEVICE_UUID_KHR:
        return setting("TEST_OPENCL_GIVES_UUID", 0)
                   ? answer(FAKE_GPU_UUID, sizeof FAKE_GPU_UUID, capacity, out, needed)
                   : CL_INVALID_VALUE;
    case CL_DEVICE_PCI_BUS_INFO_KHR:
        return ANSWER(cl_device_pci_bus_info_khr,
                      .pci_bus = setting("TEST_OPENCL_PCI_BUS", FAKE_GPU_PCI_BUS));
    default:
        return REAL(clGetDeviceInfo)(device, what, capacity, out, needed);
    }
}

/* One real context and program serve throughout, because PoCL is slow to make them again. */
EXPORTED cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                                    const cl_device_id *devices,
                                    void (*notify)(const char *, const void *, size_t, void *),
                                    void *user, cl_int *error)
{
    static cl_context context;
    if (step_fails("context"))
        return refuse(error, CL_DEVICE_NOT_AVAILABLE);
    lost = false;
    *error = CL_SUCCESS;
    if (!context)
        context = REAL(clCreateContext)(properties, count, devices, notify, user, error);
    return counted(context);
}

static cl_program program;
static const char *program_text;
static bool is_built;

static cl_program load_program(cl_context context, const char *text, cl_int *error)
{
    *error = CL_SUCCESS;
    if (!program) {
        program_text = strdup(text);
        program = REAL(clCreateProgramWithSource)(context, 1, &text, NULL, error);
    }
    return strcmp(text, program_text) == 0 ? counted(program) : refuse(error, CL_INVALID_VALUE);
}

EXPORTED cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                              const size_t *lengths, cl_int *error)
{
    (void)count, (void)lengths;
    is_from_binary = false;
    return step_fails("source") ? refuse(error, CL_OUT_OF_HOST_MEMORY)
                                : load_program(context, texts[0], error);
}

/* PoCL takes half a minute to give a real binary. Ours is a format byte and the source. */
static bool uses_real_binaries(void)
{
    return setting("TEST_OPENCL_REAL_BINARIES", 0);
}

EXPORTED cl_program clCreateProgramWithBinary(cl_context context, cl_uint count,
                                              const cl_device_id *devices, const size_t *lengths,
                                              const unsigned char **binaries, cl_int *statuses,
                                              cl_int *error)
{
    is_from_binary = true;
    if (uses_real_binaries())
        return counted(REAL(clCreateProgramWithBinary)(context, count, devices, lengths, binaries,
                                                       statuses, error));
    if (step_fails("binary") || binaries[0][0] != FAKE_GPU_BINARY_FORMAT ||
        binaries[0][lengths[0] - 1])
        return refuse(error, CL_INVALID_BINARY);
    return load_program(context, (const char *)binaries[0] + 1, error);
}

EXPORTED cl_int clGetProgramInfo(cl_program asked, cl_program_info what, size_t capacity, void *out,
                                 size_t *needed)
{
    if (step_fails("export"))
        return CL_OUT_OF_HOST_MEMORY;
    if (uses_real_binaries())
        return REAL(clGetProgramInfo)(asked, what, capacity, out, needed);
    if (what == CL_PROGRAM_BINARY_SIZES)
        return ANSWER(size_t, strlen(program_text) + 2);
    char *binary = *(char **)out;
    binary[0] = (char)FAKE_GPU_BINARY_FORMAT;
    memcpy(binary + 1, program_text, strlen(program_text) + 1);
    return CL_SUCCESS;
}

EXPORTED cl_int clBuildProgram(cl_program asked, cl_uint count, const cl_device_id *devices,
                               const char *options, void (*notify)(cl_program, void *), void *user)
{
    if (step_fails(is_from_binary ? "link" : "compile"))
        return CL_OUT_OF_HOST_MEMORY;
    if (!is_from_binary && FAKE_GPU_REJECTS_SOURCE)
        return CL_BUILD_PROGRAM_FAILURE;
    if (asked == program && is_built)
        return CL_SUCCESS;
    const cl_int error = REAL(clBuildProgram)(asked, count, devices, options, notify, user);
    is_built |= asked == program && error == CL_SUCCESS;
    return error;
}

EXPORTED cl_int clGetProgramBuildInfo(cl_program asked, cl_device_id device,
                                      cl_program_build_info what, size_t capacity, void *out,
                                      size_t *needed)
{
    (void)asked, (void)device, (void)what;
    return answer(FAKE_GPU_BUILD_LOG, sizeof FAKE_GPU_BUILD_LOG, capacity, out, needed);
}

EXPORTED cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                               cl_command_queue_properties properties,
                                               cl_int *error)
{
    return loses_device("queue")
               ? refuse(error, CL_OUT_OF_RESOURCES)
               : counted(REAL(clCreateCommandQueue)(context, device, properties, error));
}

EXPORTED cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                               cl_int *error)
{
    return step_fails("allocate") || lost
               ? refuse(error, CL_MEM_OBJECT_ALLOCATION_FAILURE)
               : counted(REAL(clCreateBuffer)(context, flags, bytes, host, error));
}

EXPORTED cl_kernel clCreateKernel(cl_program from, const char *name, cl_int *error)
{
    return loses_device("kernel") ? refuse(error, CL_OUT_OF_RESOURCES)
                                  : counted(REAL(clCreateKernel)(from, name, error));
}

EXPORTED cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                         cl_kernel_work_group_info what, size_t capacity, void *out,
                                         size_t *needed)
{
    if (loses_device("query"))
        return CL_OUT_OF_RESOURCES;
    return what == CL_KERNEL_WORK_GROUP_SIZE
               ? ANSWER(size_t, FAKE_GPU_KERNEL_GROUP)
               : REAL(clGetKernelWorkGroupInfo)(kernel, device, what, capacity, out, needed);
}

EXPORTED cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value)
{
    return loses_device("argument") ? CL_OUT_OF_RESOURCES
                                    : REAL(clSetKernelArg)(kernel, index, bytes, value);
}

EXPORTED cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem to, cl_bool blocking,
                                     size_t offset, size_t bytes, const void *from, cl_uint count,
                                     const cl_event *awaited, cl_event *done)
{
    if (loses_device("copy"))
        return CL_OUT_OF_RESOURCES;
    return count_event(
        REAL(clEnqueueWriteBuffer)(queue, to, blocking, offset, bytes, from, count, awaited, done),
        done);
}

EXPORTED cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool blocking,
                                    size_t offset, size_t bytes, void *to, cl_uint count,
                                    const cl_event *awaited, cl_event *done)
{
    if (loses_device("copy"))
        return CL_OUT_OF_RESOURCES;
    return count_event(
        REAL(clEnqueueReadBuffer)(queue, from, blocking, offset, bytes, to, count, awaited, done),
        done);
}

EXPORTED cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                       const size_t *offset, const size_t *items,
                                       const size_t *group, cl_uint count, const cl_event *awaited,
                                       cl_event *done)
{
    if (loses_device("launch"))
        return CL_OUT_OF_RESOURCES;
    const cl_int error = launch_is_skipped()
                             ? REAL(clEnqueueMarkerWithWaitList)(queue, count, awaited, done)
                             : REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset,
                                                            items, group, count, awaited, done);
    return count_event(error, done);
}

EXPORTED cl_int clFlush(cl_command_queue queue)
{
    return loses_device("submit") ? CL_OUT_OF_RESOURCES : REAL(clFlush)(queue);
}

EXPORTED cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    const bool fails = loses_device("wait");
    const cl_int error = REAL(clWaitForEvents)(count, events);
    return fails ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : error;
}

#define RELEASE(name, type, is_shared)                        \
    EXPORTED cl_int name(type object)                         \
    {                                                         \
        forbid_forked_use();                                  \
        count_objects(-1);                                    \
        return (is_shared) ? CL_SUCCESS : REAL(name)(object); \
    }

RELEASE(clReleaseContext, cl_context, true)
RELEASE(clReleaseProgram, cl_program, object == program)
RELEASE(clReleaseCommandQueue, cl_command_queue, false)
RELEASE(clReleaseMemObject, cl_mem, false)
RELEASE(clReleaseKernel, cl_kernel, false)
RELEASE(clReleaseEvent, cl_event, false)
