/* Builds the kernels with OpenCL. */
#include "libaccel/opencl/api/cl_session.h"

static accel_status create_context(job *j, const offload_device *device, built_program *p)
{
    const opencl_device *d = (const opencl_device *)device;
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)d->platform, 0};
    cl_int error;
    p->context = opencl.CreateContext(properties, 1, &d->id, NULL, NULL, &error);
    return opencl_check(j, "open the device", error);
}

static accel_status report_build(job *j, cl_device_id id, cl_program program, cl_int error)
{
    size_t bytes = 0;
    opencl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    arena memory = {0};
    char *log = arena_alloc_zeroed(&memory, 1, bytes + 1);
    if (log)
        opencl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    job_set_error(j, "OpenCL could not build the kernels: error %d: %s", error, log ? log : "");
    arena_release(&memory);
    return ACCEL_DEVICE_FAILURE;
}

static accel_status build(job *j, const offload_device *device, byte_span binary, built_program *p)
{
    cl_device_id id = ((const opencl_device *)device)->id;
    const char *source = device_program;
    cl_int error;
    cl_program program = binary.count
                             ? opencl.CreateProgramWithBinary(p->context, 1, &id, &binary.count,
                                                              &binary.bytes, NULL, &error)
                             : opencl.CreateProgramWithSource(p->context, 1, &source, NULL, &error);
    TRY(opencl_check(j, "load the kernels", error));
    error = opencl.BuildProgram(program, 1, &id, opencl_build_options(device, p->holder->kind),
                                NULL, NULL);
    if (error != CL_SUCCESS) {
        const accel_status status = report_build(j, id, program, error);
        opencl.ReleaseProgram(program);
        p->rejected = error != CL_OUT_OF_HOST_MEMORY && error != CL_OUT_OF_RESOURCES;
        return status;
    }
    p->module = program;
    return ACCEL_OK;
}

static byte_span export_binary(const built_program *p, arena *memory)
{
    size_t count = 0;
    if (opencl.GetProgramInfo(p->module, CL_PROGRAM_BINARY_SIZES, sizeof count, &count, NULL) !=
        CL_SUCCESS)
        return (byte_span){0};
    uint8_t *bytes = arena_alloc(memory, 1, count);
    if (!bytes || opencl.GetProgramInfo(p->module, CL_PROGRAM_BINARIES, sizeof bytes, &bytes,
                                        NULL) != CL_SUCCESS)
        return (byte_span){0};
    return (byte_span){bytes, count};
}

static void destroy(built_program *p)
{
    if (p->last_kernels)
        opencl.ReleaseEvent(p->last_kernels);
    if (p->module)
        opencl.ReleaseProgram(p->module);
    if (p->context)
        opencl.ReleaseContext(p->context);
}

const program_ops opencl_program = {create_context, build, export_binary, destroy};
