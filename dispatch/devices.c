/* The public list of devices: the host, then each driver's. */
#include "build_config.h"
#include "dispatch/context.h"
#include "dispatch/device_registry.h"
#include "dispatch/topology.h"
#include "libaccel/cpu/backend.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static char host_name[256], host_driver[64];
static accel_device host = {
    .filter_string = "cpu", .name = host_name, .driver = host_driver, .fp64 = true};

static void describe_host(void)
{
    const topology *t = host_topology();
    if (t->cores)
        (void)snprintf(host_name, sizeof host_name, "%s, %d core%s, %d thread%s", t->model,
                       t->cores, t->cores == 1 ? "" : "s", t->threads, t->threads == 1 ? "" : "s");
    else
        (void)snprintf(host_name, sizeof host_name, "%s", t->model);
    host.vendor = t->vendor;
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
    const offload_device *found = registry_device(index - 1);
    if (!found) {
        char cause[MESSAGE_BYTES];
        registry_explain(NULL, cause, sizeof cause);
        return job_fail(&context->job, ACCEL_NO_SUCH_DEVICE, "there is no device %zu%s%s", index,
                        *cause ? ": " : "", cause);
    }
    *device = &found->info;
    return ACCEL_OK;
}
