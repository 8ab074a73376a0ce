/* The part of OpenCL 1.2's binary interface that libaccel uses, and CLBlast's one function, so that
 * a build needs neither's headers. tests/c/internal/test_opencl_api.c checks it against them. */
#ifndef ACCEL_OPENCL_API_CL_API_H
#define ACCEL_OPENCL_API_CL_API_H

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint, cl_bool, cl_device_info, cl_kernel_work_group_info;
typedef uint64_t cl_ulong, cl_device_type, cl_device_fp_config;
typedef intptr_t cl_context_properties;

// NOLINTBEGIN(bugprone-reserved-identifier): the specification chooses these names.
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_program *cl_program;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;
// NOLINTEND(bugprone-reserved-identifier)

/* Each name takes the prefix CL_. */
#define OPENCL_CONSTANTS(EACH)                           \
    EACH(SUCCESS, 0)                                     \
    EACH(DEVICE_NOT_AVAILABLE, -2)                       \
    EACH(MEM_OBJECT_ALLOCATION_FAILURE, -4)              \
    EACH(OUT_OF_RESOURCES, -5)                           \
    EACH(OUT_OF_HOST_MEMORY, -6)                         \
    EACH(BUILD_PROGRAM_FAILURE, -11)                     \
    EACH(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14) \
    EACH(INVALID_OPERATION, -59)                         \
    EACH(FALSE, 0)                                       \
    EACH(TRUE, 1)                                        \
    EACH(COMPLETE, 0)                                    \
    EACH(MEM_READ_WRITE, 1)                              \
    EACH(MEM_ALLOC_HOST_PTR, 16)                         \
    EACH(MAP_READ, 1)                                    \
    EACH(MAP_WRITE, 2)                                   \
    EACH(DEVICE_TYPE_CPU, 2)                             \
    EACH(DEVICE_TYPE_GPU, 4)                             \
    EACH(DEVICE_TYPE, 0x1000)                            \
    EACH(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)             \
    EACH(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)              \
    EACH(DEVICE_GLOBAL_MEM_SIZE, 0x101F)                 \
    EACH(DEVICE_LOCAL_MEM_SIZE, 0x1023)                  \
    EACH(DEVICE_AVAILABLE, 0x1027)                       \
    EACH(DEVICE_COMPILER_AVAILABLE, 0x1028)              \
    EACH(DEVICE_NAME, 0x102B)                            \
    EACH(DEVICE_VENDOR, 0x102C)                          \
    EACH(DRIVER_VERSION, 0x102D)                         \
    EACH(DEVICE_VERSION, 0x102F)                         \
    EACH(DEVICE_DOUBLE_FP_CONFIG, 0x1032)                \
    EACH(DEVICE_HOST_UNIFIED_MEMORY, 0x1035)             \
    EACH(DEVICE_OPENCL_C_VERSION, 0x103D)                \
    EACH(DEVICE_UUID_KHR, 0x106A)                        \
    EACH(CONTEXT_PLATFORM, 0x1084)                       \
    EACH(PROGRAM_BINARY_SIZES, 0x1165)                   \
    EACH(PROGRAM_BINARIES, 0x1166)                       \
    EACH(PROGRAM_BUILD_LOG, 0x1183)                      \
    EACH(KERNEL_WORK_GROUP_SIZE, 0x11B0)                 \
    EACH(KERNEL_LOCAL_MEM_SIZE, 0x11B2)                  \
    EACH(EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)         \
    EACH(DEVICE_PCI_BUS_INFO_KHR, 0x410F)

/* Khronos's headers, if they came first, have defined these. */
#ifndef CL_SUCCESS
enum {
#define DEFINE(name, value) CL_##name = (value),
    OPENCL_CONSTANTS(DEFINE)
#undef DEFINE
};
#endif

#define EVERY_DEVICE_TYPE UINT32_MAX

/* The last parameters of a query: the buffer's size, the buffer, and the size of the answer. */
#define QUERY_TAIL size_t, void *, size_t *
/* The last parameters of a command: the events that it waits for, and the one that it returns. */
#define COMMAND_TAIL cl_uint, const cl_event *, cl_event *

/* The result, the name without its prefix cl, and the parameters. */
#define OPENCL_FUNCTIONS(EACH)                                                                     \
    EACH(cl_int, GetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *)                             \
    EACH(cl_int, GetDeviceIDs, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *) \
    EACH(cl_int, GetDeviceInfo, cl_device_id, cl_device_info, QUERY_TAIL)                          \
    EACH(cl_context, CreateContext, const cl_context_properties *, cl_uint, const cl_device_id *,  \
         void (*)(const char *, const void *, size_t, void *), void *, cl_int *)                   \
    EACH(cl_int, ReleaseContext, cl_context)                                                       \
    EACH(cl_program, CreateProgramWithSource, cl_context, cl_uint, const char **, const size_t *,  \
         cl_int *)                                                                                 \
    EACH(cl_program, CreateProgramWithBinary, cl_context, cl_uint, const cl_device_id *,           \
         const size_t *, const unsigned char **, cl_int *, cl_int *)                               \
    EACH(cl_int, BuildProgram, cl_program, cl_uint, const cl_device_id *, const char *,            \
         void (*)(cl_program, void *), void *)                                                     \
    EACH(cl_int, GetProgramInfo, cl_program, cl_uint, QUERY_TAIL)                                  \
    EACH(cl_int, GetProgramBuildInfo, cl_program, cl_device_id, cl_uint, QUERY_TAIL)               \
    EACH(cl_int, ReleaseProgram, cl_program)                                                       \
    EACH(cl_command_queue, CreateCommandQueue, cl_context, cl_device_id, cl_ulong, cl_int *)       \
    EACH(cl_int, ReleaseCommandQueue, cl_command_queue)                                            \
    EACH(cl_mem, CreateBuffer, cl_context, cl_ulong, size_t, void *, cl_int *)                     \
    EACH(cl_int, ReleaseMemObject, cl_mem)                                                         \
    EACH(cl_int, EnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t,            \
         const void *, COMMAND_TAIL)                                                               \
    EACH(cl_int, EnqueueReadBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, void *,     \
         COMMAND_TAIL)                                                                             \
    EACH(cl_kernel, CreateKernel, cl_program, const char *, cl_int *)                              \
    EACH(cl_int, GetKernelWorkGroupInfo, cl_kernel, cl_device_id, cl_kernel_work_group_info,       \
         QUERY_TAIL)                                                                               \
    EACH(cl_int, ReleaseKernel, cl_kernel)                                                         \
    EACH(cl_int, SetKernelArg, cl_kernel, cl_uint, size_t, const void *)                           \
    EACH(cl_int, EnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, const size_t *,       \
         const size_t *, const size_t *, COMMAND_TAIL)                                             \
    EACH(void *, EnqueueMapBuffer, cl_command_queue, cl_mem, cl_bool, cl_ulong, size_t, size_t,    \
         COMMAND_TAIL, cl_int *)                                                                   \
    EACH(cl_int, EnqueueUnmapMemObject, cl_command_queue, cl_mem, void *, COMMAND_TAIL)            \
    EACH(cl_int, Flush, cl_command_queue)                                                          \
    EACH(cl_int, Finish, cl_command_queue)                                                         \
    EACH(cl_int, EnqueueBarrierWithWaitList, cl_command_queue, COMMAND_TAIL)                       \
    EACH(cl_int, GetEventInfo, cl_event, cl_uint, QUERY_TAIL)                                      \
    EACH(cl_int, WaitForEvents, cl_uint, const cl_event *)                                         \
    EACH(cl_int, ReleaseEvent, cl_event)

enum {
    BLAS_COLUMN_MAJOR = 102,
    BLAS_AS_GIVEN = 111,
    BLAS_TRANSPOSED = 112
};

/* A matrix is a buffer, an offset and a leading dimension. */
#define BLAS_MATRIX cl_mem, size_t, size_t
typedef int clblast_sgemm(unsigned layout, unsigned left_form, unsigned right_form, size_t m,
                          size_t n, size_t k, float alpha, BLAS_MATRIX, BLAS_MATRIX, float beta,
                          BLAS_MATRIX, cl_command_queue *, cl_event *);

#endif
