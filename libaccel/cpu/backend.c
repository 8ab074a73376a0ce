/* The CPU backend's table of operations, and the choice of kernels for this processor. */
#include "libaccel/cpu/backend.h"

#include "build_config.h"
#include "libaccel/ops/radius.h"

#if ACCEL_HAVE_NEON
#include <sys/auxv.h>
#endif

extern const host_kernels kernels_baseline, kernels_avx2, kernels_avx512, kernels_neon;

const host_kernels *cpu_kernels(int index)
{
    const host_kernels *usable[3];
    int count = 0;
#if ACCEL_HAVE_X86
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        usable[count++] = &kernels_avx512;
    if (avx2)
        usable[count++] = &kernels_avx2;
#elif ACCEL_HAVE_NEON
    if (getauxval(AT_HWCAP) & HWCAP_ASIMD)
        usable[count++] = &kernels_neon;
#endif
    usable[count++] = &kernels_baseline;
    return index < count ? usable[index] : NULL;
}

static accel_status open_radius(job *j, arena *memory, const kd_tree *t, void **state,
                                int64_t *batch)
{
    (void)j;
    (void)memory;
    *state = (void *)t;
    *batch = 1;
    return ACCEL_OK;
}

static accel_status test_radius(job *j, void *state, const leaf_pair *pairs, int64_t count,
                                radius_answer *answers)
{
    const kd_tree *t = state;
    for (int64_t i = 0; i < count; i++) {
        const radius_queries queries = tree_leaf_queries(t, pairs[i].queries);
        j->kernels->panels->radius_tile(&queries, pairs[i].asked, tree_panel(t, pairs[i].targets),
                                        &answers[i]);
    }
    return ACCEL_OK;
}

static const radius_ops cpu_radius = {open_radius, test_radius};

const backend cpu_backend = {.on_host = true,
                             .split_histogram = &cpu_split_histogram,
                             .dense_nearest = &cpu_dense_nearest,
                             .sparse_nearest = &cpu_sparse_nearest,
                             .radius = &cpu_radius,
                             .gradient_histogram = &cpu_gradient_histogram};
