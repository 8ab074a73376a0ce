/* Lists the OpenCL devices, once for the process. */
#include "libaccel/opencl/cl_session.h"
#include "libaccel/opencl/device.h"

#include <stdio.h>

enum {
    MOST_PLATFORMS = 32,
    MOST_DEVICES = 128,
    FILTER_STRING_BYTES = 32
};

static const offload_device *found[MOST_DEVICES];
static device_list list = {.devices = found};
static arena storage;

/* `value` is left as it was if the driver does not answer. */
static void query(cl_device_id id, cl_device_info what, size_t bytes, void *value)
{
    opencl.GetDeviceInfo(id, what, bytes, value, NULL);
}

static const char *query_text(cl_device_id id, cl_device_info what)
{
    size_t bytes = 0;
    opencl.GetDeviceInfo(id, what, 0, NULL, &bytes);
    char *text = arena_take_zeroed(&storage, 1, bytes + 1);
    if (!text)
        return "";
    query(id, what, bytes, text);
    return text;
}

static void add_device(cl_device_id id)
{
    cl_device_type type = 0;
    query(id, CL_DEVICE_TYPE, sizeof type, &type);
    if (!(type & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)))
        return;
    opencl_device *d = arena_take_zeroed(&storage, 1, sizeof *d);
    char *filter_string = arena_take(&storage, 1, FILTER_STRING_BYTES);
    if (!d || !filter_string)
        return;

    /* Simulators claim to be both. */
    const bool is_gpu = !(type & CL_DEVICE_TYPE_CPU);
    int index = 0;
    for (int i = 0; i < list.count; i++)
        index += found[i]->is_gpu == is_gpu;
    (void)snprintf(filter_string, FILTER_STRING_BYTES, "opencl:%s:%d", is_gpu ? "gpu" : "cpu",
                   index);
    cl_ulong memory = 0;
    cl_device_fp_config doubles = 0;
    query(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory, &memory);
    query(id, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles);
    query(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof d->largest_buffer, &d->largest_buffer);
    query(id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof d->local_bytes, &d->local_bytes);
    query(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof d->largest_group, &d->largest_group);
    const accel_device info = {filter_string,
                               query_text(id, CL_DEVICE_NAME),
                               query_text(id, CL_DEVICE_VENDOR),
                               query_text(id, CL_DRIVER_VERSION),
                               memory,
                               doubles != 0};
    d->base = (offload_device){info, is_gpu, opencl_open};
    d->id = id;
    pthread_mutex_init(&d->lock, NULL);
    found[list.count++] = &d->base;
}

static void enumerate(void)
{
    list.problem = opencl_load();
    if (list.problem)
        return;
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (opencl.GetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;
    for (int64_t p = 0; p < least(platform_count, MOST_PLATFORMS); p++) {
        cl_device_id ids[MOST_DEVICES];
        cl_uint count = 0;
        if (opencl.GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) !=
            CL_SUCCESS)
            continue;
        for (int64_t i = 0; i < least(count, MOST_DEVICES) && list.count < MOST_DEVICES; i++)
            add_device(ids[i]);
    }
    if (list.count == 0)
        list.problem = platform_count == 0 ? "no OpenCL platform is installed"
                                           : "no OpenCL platform has a device";
}

const device_list *opencl_devices(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, enumerate);
    return &list;
}
