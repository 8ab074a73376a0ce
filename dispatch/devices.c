/* The public list of devices: the host, then each driver's. */
#include "build_config.h"
#include "dispatch/context.h"
#include "libaccel/cpu/cpu.h"
#include "libaccel/opencl/device.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#if ACCEL_HAVE_HWLOC
#include <hwloc.h>
#endif

static char host_name[256] = "host processor", host_vendor[64] = "unknown", host_driver[64];
static accel_device host = {"cpu", host_name, host_vendor, host_driver, 0, true};

static void read_topology(void)
{
#if ACCEL_HAVE_HWLOC
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return;
    if (hwloc_topology_load(topology) == 0) {
        hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
        const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
        const char *vendor = package ? hwloc_obj_get_info_by_name(package, "CPUVendor") : NULL;
        const int cores = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
        const int threads = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
        (void)snprintf(host_name, sizeof host_name, "%s, %d core%s, %d thread%s",
                       model ? model : "host processor", cores, cores == 1 ? "" : "s", threads,
                       threads == 1 ? "" : "s");
        if (vendor)
            (void)snprintf(host_vendor, sizeof host_vendor, "%s", vendor);
    }
    hwloc_topology_destroy(topology);
#endif
}

static void describe_host(void)
{
    read_topology();
    host.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    (void)snprintf(host_driver, sizeof host_driver, "libaccel %s, %s", ACCEL_VERSION,
                   cpu_kernels(0)->isa);
}

accel_status accel_get_device(accel_context *context, size_t index, const accel_device **device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRY(context_enter(context));
    if (!device)
        return job_reject(&context->job, "device is null");
    if (index == 0) {
        pthread_once(&once, describe_host);
        *device = &host;
        return ACCEL_OK;
    }
    const device_list *list = opencl_devices();
    if (index > (size_t)list->count)
        return job_fail(&context->job, ACCEL_NO_SUCH_DEVICE, "there is no device %zu%s%s", index,
                        list->problem ? ": " : "", list->problem ? list->problem : "");
    *device = &list->devices[index - 1]->info;
    return ACCEL_OK;
}
