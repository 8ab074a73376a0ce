/* Lists the OpenCL devices, once for the process. */
#include "libaccel/opencl/api/cl_session.h"
#include "libaccel/opencl/api/devices.h"
#include "libaccel/opencl/runtime/loader.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PLATFORMS = 32
};

static device_list list;
static opencl_device devices[MAX_DEVICES];

/* `value` is left as it was if the driver does not answer. */
static void query(cl_device_id id, cl_device_info what, size_t bytes, void *value)
{
    opencl.GetDeviceInfo(id, what, bytes, value, NULL);
}

/* A driver returns a string only if all of it fits, so read it into a large buffer and truncate. */
static const char *query_text(cl_device_id id, cl_device_info what, char *text, size_t bytes)
{
    char whole[8192] = "";
    query(id, what, sizeof whole - 1, whole);
    const size_t length = strnlen(whole, bytes - 1);
    text[length] = '\0';
    return memcpy(text, whole, length);
}

static int64_t query_bytes(cl_device_id id, cl_device_info what)
{
    cl_ulong bytes = 0;
    query(id, what, sizeof bytes, &bytes);
    return (int64_t)bytes;
}

static int count_devices(bool gpus)
{
    int count = 0;
    for (int i = 0; i < list.count; i++)
        count += list.devices[i]->is_gpu == gpus;
    return count;
}

/* A version string is the prefix, "MAJOR.MINOR", and the vendor's own text. A string of any other
 * form is assumed to be new enough. */
static bool is_before_1_2(const char *version, const char *prefix)
{
    if (strncmp(version, prefix, strlen(prefix)) != 0)
        return false;
    char *rest;
    const long major = strtol(version + strlen(prefix), &rest, 10);
    return *rest == '.' && (major < 1 || (major == 1 && strtol(rest + 1, NULL, 10) < 2));
}

static const char *explain_unusable(cl_device_id id, device_texts *t)
{
    char version[96];
    if (is_before_1_2(query_text(id, CL_DEVICE_VERSION, version, sizeof version), "OpenCL ") ||
        is_before_1_2(query_text(id, CL_DEVICE_OPENCL_C_VERSION, version, sizeof version),
                      "OpenCL C "))
        return FORMAT_INTO(t->unusable, "its driver has %s, and libaccel needs 1.2", version);
    cl_bool available = CL_TRUE, compiles = CL_TRUE;
    query(id, CL_DEVICE_AVAILABLE, sizeof available, &available);
    query(id, CL_DEVICE_COMPILER_AVAILABLE, sizeof compiles, &compiles);
    return !available  ? "its driver says that it is not available"
           : !compiles ? "its driver has no compiler"
                       : NULL;
}

static void describe(offload_device *d, cl_device_id id, device_texts *t)
{
    cl_device_fp_config doubles = 0;
    cl_bool shares_memory = CL_FALSE;
    size_t largest_group = 0;
    query(id, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles);
    query(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof shares_memory, &shares_memory);
    query(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof largest_group, &largest_group);
    query(id, CL_DEVICE_UUID_KHR, sizeof d->identity.uuid, d->identity.uuid);
    query(id, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof d->identity.pci_address, d->identity.pci_address);
    d->info = (accel_device){
        .filter_string = FORMAT_INTO(t->filter_string, "opencl:%s:%d", d->is_gpu ? "gpu" : "cpu",
                                     count_devices(d->is_gpu)),
        .name = query_text(id, CL_DEVICE_NAME, t->name, sizeof t->name),
        .vendor = query_text(id, CL_DEVICE_VENDOR, t->vendor, sizeof t->vendor),
        .driver = query_text(id, CL_DRIVER_VERSION, t->driver, sizeof t->driver),
        .memory = (uint64_t)query_bytes(id, CL_DEVICE_GLOBAL_MEM_SIZE),
        .fp64 = doubles != 0,
        .unusable = explain_unusable(id, t)};
    d->is_integrated = d->is_gpu && shares_memory;
    d->largest_buffer = query_bytes(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    d->local_bytes = query_bytes(id, CL_DEVICE_LOCAL_MEM_SIZE);
    d->largest_group = (int64_t)largest_group;
}

static void add_device(cl_platform_id platform, cl_device_id id)
{
    cl_device_type type = 0;
    query(id, CL_DEVICE_TYPE, sizeof type, &type);
    if (!(type & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)))
        return;
    opencl_device *d = &devices[list.count];
    /* Simulators claim to be both. */
    *d = (opencl_device){.base = {.is_gpu = !(type & CL_DEVICE_TYPE_CPU),
                                  .ops = &opencl_runtime,
                                  .holders = d->holders},
                         .platform = platform,
                         .id = id};
    describe(&d->base, id, &d->texts);
    char version[256];
    query_text(id, CL_DEVICE_VERSION, version, sizeof version);
    const accel_device *info = &d->base.info;
    for (float64_kind kind = 0; kind < FLOAT64_KINDS; kind++) {
        const program_key key = {FORMAT_INTO(d->texts.environment[kind], "%s\n%s\n%s\n%s\n%s",
                                             version, info->vendor, info->name, info->driver,
                                             opencl_build_options(&d->base, kind)),
                                 {(const uint8_t *)device_program, strlen(device_program)}};
        d->holders[kind] =
            (program_holder){&opencl_program, kind, key, .lock = PTHREAD_MUTEX_INITIALIZER};
    }
    list.devices[list.count++] = &d->base;
}

static int is_vendor_file(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');
    return extension && strcmp(extension, ".icd") == 0;
}

static const char *explain_no_gpu(cl_uint platforms)
{
    const char *chosen = secure_getenv("OCL_ICD_VENDORS"), *folder = opencl_vendor_folder();
    const char *finding =
        platforms ? "no OpenCL platform has a GPU" : "no OpenCL platform is installed";
    struct dirent **files = NULL;
    const int count = scandir(folder, &files, is_vendor_file, alphasort);
    char names[128] = "";
    for (int i = 0; i < count; i++) {
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%.32s", i ? ", " : "",
                       files[i]->d_name);
        free(files[i]);
    }
    free(files);
    static char problem[MESSAGE_BYTES];
    if (count > 0)
        return FORMAT_INTO(problem, "%s (the vendor files in %s are %s)", finding, folder, names);
    if (count < 0 && folder == chosen) /* The variable may name a driver, not a folder. */
        return FORMAT_INTO(problem, "%s (OCL_ICD_VENDORS is %s)", finding, chosen);
    return FORMAT_INTO(problem, "%s (no vendor file in %s)", finding, folder);
}

/* Null if any GPU is usable. */
static const char *explain_unusable_gpus(void)
{
    static char problem[MESSAGE_BYTES];
    for (int i = 0; i < list.count; i++) {
        const accel_device *info = &list.devices[i]->info;
        if (list.devices[i]->is_gpu && !info->unusable)
            return NULL;
        if (list.devices[i]->is_gpu && !*problem)
            (void)FORMAT_INTO(problem, "%s is unusable: %s", info->filter_string, info->unusable);
    }
    return problem;
}

static void enumerate(void)
{
    list.problem = opencl_load();
    if (list.problem)
        return;
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (opencl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;
    for (int64_t p = 0; p < min(platform_count, MAX_PLATFORMS); p++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint count = 0;
        if (opencl.GetDeviceIDs(platforms[p], EVERY_DEVICE_TYPE, MAX_DEVICES, ids, &count) !=
            CL_SUCCESS)
            continue;
        for (int64_t i = 0; i < min(count, MAX_DEVICES) && list.count < MAX_DEVICES; i++)
            add_device(platforms[p], ids[i]);
    }
    list.problem = count_devices(true) ? explain_unusable_gpus() : explain_no_gpu(platform_count);
}

const device_list *opencl_devices(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, enumerate);
    return &list;
}
