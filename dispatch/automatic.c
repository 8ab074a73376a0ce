#include "dispatch/automatic.h"

#include "dispatch/device_files.h"
#include "dispatch/roster.h"

/* Measured figures; see "How auto chooses" in docs/devices.md. */
#define TERMS_PER_THREAD_SECOND 1.5e10
#define COPIED_BYTES_PER_SECOND 3e9
#define FIRST_USE_SECONDS 2.0
#define LATER_USE_SECONDS 0.02

static const offload_device *own_gpu(const job *j, int turn)
{
    const offload_device *gpu = roster_gpu_in_turn(turn), *other;
    char problems[MESSAGE_BYTES];
    roster_explain(NULL, problems, sizeof problems);
    if (*problems)
        job_log(j, ACCEL_LOG_DEBUG, "auto: %s", problems);
    for (size_t i = 0; (other = roster_device(i)); i++)
        if (other != gpu)
            job_log(j, ACCEL_LOG_DEBUG, "auto: %s is not %s", other->info.filter_string,
                    !other->is_gpu ? "a GPU"
                    : turn         ? "this shard's"
                                   : "gpu:0");
    return gpu;
}

static bool repays_a_gpu(const job *j, const table *X, double spared_terms)
{
    const double saved = spared_terms / (TERMS_PER_THREAD_SECOND * j->threads);
    const double bytes = (double)X->rows * (double)X->columns * sizeof(float);
    const double spent = (a_gpu_is_ready() ? LATER_USE_SECONDS : FIRST_USE_SECONDS) +
                         bytes / COPIED_BYTES_PER_SECOND;
    job_log(j, ACCEL_LOG_DEBUG, "auto: a GPU would save about %.3g s, and cost %.3g s", saved,
            spent);
    return saved > spent;
}

const offload_device *choose_automatically(const job *j, const algorithm *a, const table *X,
                                           const void *arguments, int gpu_turn, const char **reason)
{
    const offload_device *gpu = NULL;
    if (!has_gpu_device_file()) {
        job_log(j, ACCEL_LOG_DEBUG, "auto: /dev has no GPU's device file, so no driver was opened");
        *reason = "no GPU found";
    } else if (!a->spared_terms) {
        *reason = "no device step";
    } else if (X->row_starts) {
        *reason = "sparse input";
    } else if (!repays_a_gpu(j, X, a->spared_terms(X, arguments))) {
        *reason = "too little work for a GPU";
    } else {
        gpu = own_gpu(j, gpu_turn);
        *reason = gpu ? "enough work for a GPU" : "no GPU found";
    }
    return gpu;
}
