/* Does the driver's work on the first OpenCL CPU device. */
#include "driver.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_PLATFORMS = 16
};

typedef struct compiled {
    struct compiled *next;
    cl_program program;
    size_t bytes;
    char spirv[];
} compiled;

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static compiled *modules;

static void require_or_abort(bool succeeded, const char *action)
{
    if (succeeded)
        return;
    (void)fprintf(stderr, "fake driver: could not %s\n", action);
    abort();
}

static void start(void)
{
    if (queue)
        return;
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS && !device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    require_or_abort(device, "find an OpenCL CPU device");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    require_or_abort(queue, "open the OpenCL CPU device");
}

static void finish(cl_int error, const char *action)
{
    require_or_abort(error == CL_SUCCESS && clFinish(queue) == CL_SUCCESS, action);
}

cl_mem engine_allocate(size_t bytes)
{
    start();
    const uint8_t garbage = 0xA5;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    finish(clEnqueueFillBuffer(queue, buffer, &garbage, 1, 0, bytes, 0, NULL, NULL), "allocate");
    return buffer;
}

/* Returns a file that holds the module as LLVM bitcode, or nothing if it is not valid. */
static int translate(const uint32_t *words, size_t bytes)
{
    const int in = memfd_create("spirv", MFD_CLOEXEC), out = memfd_create("bitcode", MFD_CLOEXEC);
    require_or_abort(in >= 0 && out >= 0 && pwrite(in, words, bytes, 0) == (ssize_t)bytes,
                     "store a module");
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    char *arguments[] = {TRANSLATOR, "-r", "/dev/stdin", "-o", "-", NULL};
    pid_t child;
    require_or_abort(posix_spawn(&child, TRANSLATOR, &files, NULL, arguments, environ) == 0 &&
                         waitpid(child, NULL, 0) == child,
                     "run " TRANSLATOR);
    posix_spawn_file_actions_destroy(&files);
    close(in);
    return out;
}

static cl_program compile(const uint32_t *words, size_t bytes)
{
    const int file = translate(words, bytes);
    const size_t length = (size_t)lseek(file, 0, SEEK_END);
    unsigned char *bitcode = mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bitcode == MAP_FAILED)
        return NULL;
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &length,
                                                   (const unsigned char **)&bitcode, NULL, NULL);
    munmap(bitcode, length);
    const cl_int error = clBuildProgram(program, 1, &device, "-x spir -spir-std=1.2", NULL, NULL);
    return error == CL_SUCCESS ? program : NULL;
}

cl_program engine_build(const uint32_t *words, size_t bytes)
{
    start();
    for (const compiled *c = modules; c; c = c->next)
        if (c->bytes == bytes && memcmp(c->spirv, words, bytes) == 0)
            return c->program;
    compiled *c = malloc(sizeof *c + bytes);
    require_or_abort(c, "keep a module");
    *c = (compiled){modules, compile(words, bytes), bytes};
    memcpy(c->spirv, words, bytes);
    modules = c;
    return c->program;
}

void engine_copy(const allocation *to, size_t to_offset, const allocation *from, size_t from_offset,
                 size_t bytes)
{
    char *target = to->address + to_offset, *source = from->address + from_offset;
    if (to->buffer && from->buffer)
        finish(clEnqueueCopyBuffer(queue, from->buffer, to->buffer, from_offset, to_offset, bytes,
                                   0, NULL, NULL),
               "copy");
    else if (to->buffer)
        finish(clEnqueueWriteBuffer(queue, to->buffer, CL_TRUE, to_offset, bytes, source, 0, NULL,
                                    NULL),
               "write");
    else if (from->buffer)
        finish(clEnqueueReadBuffer(queue, from->buffer, CL_TRUE, from_offset, bytes, target, 0,
                                   NULL, NULL),
               "read");
    else
        memcpy(target, source, bytes);
}

void engine_launch(const kernel *k, const ze_group_count_t *groups)
{
    for (cl_uint i = 0; i < k->needs.parameter_count; i++) {
        const kernel_value *value = &k->values[i];
        const void *bits = value->pointer ? (const void *)&value->pointer->buffer : &value->scalar;
        require_or_abort(clSetKernelArg(k->runnable, i, k->needs.parameters[i].bytes, bits) ==
                             CL_SUCCESS,
                         "set an argument");
    }
    const size_t group[] = {k->group[0], k->group[1], k->group[2]};
    const size_t items[] = {group[0] * groups->groupCountX, group[1] * groups->groupCountY,
                            group[2] * groups->groupCountZ};
    finish(clEnqueueNDRangeKernel(queue, k->runnable, 3, NULL, items, group, 0, NULL, NULL),
           "run a kernel");
}
