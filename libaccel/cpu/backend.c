/* The CPU backend's table of operations, and the choice of kernels for this processor. */
#include "libaccel/cpu/backend.h"

#include "build_config.h"

#include <pthread.h>

#if ACCEL_HAVE_X86
#include <cpuid.h>
#elif ACCEL_HAVE_NEON
#include <sys/auxv.h>
#endif

extern const host_kernels kernels_baseline, kernels_avx2, kernels_avx512, kernels_neon;
extern const struct code_kernels dot_codes_avx2, dot_codes_avx512, dot_codes_neon;

static host_kernels usable[MAX_INSTRUCTION_SETS];
static int usable_count;

/* Lists a set, after its extension with dot products if `dot_codes` is not null. */
static void add_set(const host_kernels *set, const char *extension,
                    const struct code_kernels *dot_codes)
{
    if (dot_codes) {
        usable[usable_count] = *set;
        usable[usable_count].isa = extension;
        usable[usable_count++].codes = dot_codes;
    }
    usable[usable_count++] = *set;
}

static void list_usable(void)
{
#if ACCEL_HAVE_X86
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        add_set(&kernels_avx512, "avx512_vnni",
                __builtin_cpu_supports("avx512vnni") ? &dot_codes_avx512 : NULL);
    /* Older releases of Clang have no name for AVX-VNNI in __builtin_cpu_supports(). */
    unsigned features = 0, unused;
    (void)__get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    if (avx2)
        add_set(&kernels_avx2, "avx2_vnni", features & bit_AVXVNNI ? &dot_codes_avx2 : NULL);
#elif ACCEL_HAVE_NEON
    if (getauxval(AT_HWCAP) & HWCAP_ASIMD)
        add_set(&kernels_neon, "neon_dotprod",
                getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &dot_codes_neon : NULL);
#endif
    add_set(&kernels_baseline, NULL, NULL);
}

const host_kernels *cpu_kernels(int index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, list_usable);
    return index < usable_count ? &usable[index] : NULL;
}

const backend cpu_backend = {.on_host = true,
                             .split_histogram = &cpu_split_histogram,
                             .dense_nearest = &cpu_dense_nearest,
                             .sparse_nearest = &cpu_sparse_nearest,
                             .gradient_histogram = &cpu_gradient_histogram};
