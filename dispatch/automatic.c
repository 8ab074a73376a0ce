#include "dispatch/automatic.h"

#include "libaccel/opencl/device.h"

#include <glob.h>
#include <pthread.h>

/* Measured figures; see "How auto chooses" in docs/devices.md. */
#define TERMS_PER_THREAD_SECOND 1.5e10
#define COPIED_BYTES_PER_SECOND 3e9
#define FIRST_USE_SECONDS 2.0
#define LATER_USE_SECONDS 0.02

static bool has_gpu_node;
static _Atomic bool gpu_chosen_before;

/* Every Linux GPU driver has one of these files, and looking costs far less than loading one. */
static void look_for_gpu_nodes(void)
{
    glob_t nodes = {0};
    has_gpu_node = glob("/dev/{dri/renderD*,nvidiactl,kfd,dxg,mali*,kgsl-*}",
                        GLOB_BRACE | GLOB_NOSORT, NULL, &nodes) == 0;
    globfree(&nodes);
}

static const offload_device *first_gpu(const job *j)
{
    const device_list *list = opencl_devices();
    if (list->problem)
        job_log(j, ACCEL_LOG_DEBUG, "auto: %s", list->problem);
    for (int i = 0; i < list->count; i++) {
        if (list->devices[i]->is_gpu)
            return list->devices[i];
        job_log(j, ACCEL_LOG_DEBUG, "auto: %s is not a GPU", list->devices[i]->info.filter_string);
    }
    return NULL;
}

static bool repays_a_gpu(const job *j, const table *X, double spared_terms)
{
    const double saved = spared_terms / (TERMS_PER_THREAD_SECOND * j->threads);
    const double bytes = (double)X->rows * (double)X->columns * sizeof(float);
    const double spent = (gpu_chosen_before ? LATER_USE_SECONDS : FIRST_USE_SECONDS) +
                         bytes / COPIED_BYTES_PER_SECOND;
    job_log(j, ACCEL_LOG_DEBUG, "auto: a GPU would save about %.3g s, and cost %.3g s", saved,
            spent);
    return saved > spent;
}

const offload_device *choose_automatically(const job *j, const algorithm *a, const table *X,
                                           const void *arguments, const char **reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_gpu_nodes);
    const offload_device *gpu = NULL;
    if (!has_gpu_node) {
        job_log(j, ACCEL_LOG_DEBUG, "auto: /dev has no GPU's device file, so no driver was opened");
        *reason = "no GPU found";
    } else if (!a->spared_terms) {
        *reason = "no device step";
    } else if (X->row_starts) {
        *reason = "sparse input";
    } else if (!repays_a_gpu(j, X, a->spared_terms(X, arguments))) {
        *reason = "too little work for a GPU";
    } else {
        gpu = first_gpu(j);
        gpu_chosen_before = true;
        *reason = gpu ? "enough work for a GPU" : "no GPU found";
    }
    return gpu;
}
