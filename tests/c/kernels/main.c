/* Compares every entry of every table of kernels, in each variant that this processor runs, with
 * the plain variant, which uses no intrinsic. check.h says how a check is written. */
#include "build_config.h"
#include "check.h"
#include "libaccel/cpu/backend.h"

#include <stdio.h>
#include <stdlib.h>

#define USAGE                                                                        \
    "usage: test_kernels [--bench | --digests] [NAME]\n"                             \
    "  NAME       only the kernels whose names, such as boost.flush, contain this\n" \
    "  --bench    print each kernel's time, and its share of the core's peak\n"      \
    "  --digests  also print a hash of each kernel's exact outputs, to compare between builds\n"

enum {
    SEEDS = 100,
    MAX_VARIANTS = MAX_INSTRUCTION_SETS + 3
};

typedef struct {
    const char *name;
    size_t offset; /* in host_kernels, of the pointer to the table */
    const checklist *checks;
    accel_type type;
} family;

static const family families[] = {
    {"table_f32", offsetof(host_kernels, table_f32), &table_checks, ACCEL_FLOAT32},
    {"table_f64", offsetof(host_kernels, table_f64), &table_checks, ACCEL_FLOAT64},
    {"layout", offsetof(host_kernels, layout), &layout_checks, ACCEL_FLOAT32},
    {"panels", offsetof(host_kernels, panels), &panel_checks, ACCEL_FLOAT32},
    {"points", offsetof(host_kernels, points), &point_checks, ACCEL_FLOAT64},
    {"codes", offsetof(host_kernels, codes), &code_checks, ACCEL_FLOAT32},
    {"f32", offsetof(host_kernels, f32), &typed_checks, ACCEL_FLOAT32},
    {"f64", offsetof(host_kernels, f64), &typed_checks, ACCEL_FLOAT64},
    {"nearest", offsetof(host_kernels, nearest), &nearest_checks, ACCEL_FLOAT32},
    {"trees", offsetof(host_kernels, trees), &tree_checks, ACCEL_FLOAT32},
    {"boost", offsetof(host_kernels, boost), &boost_checks, ACCEL_FLOAT32},
    {"forest", offsetof(host_kernels, forest), &forest_checks, ACCEL_FLOAT32},
};

_Static_assert(sizeof(host_kernels) == (1 + COUNT(families)) * sizeof(void *),
               "every table of host_kernels needs a family");

typedef struct {
    const host_kernels *kernels;
    double peaks[RESOURCE_COUNT]; /* per second */
} variant;

extern const host_kernels kernels_plain, kernels_lowered;
extern const struct code_kernels dot_codes_lowered;

/* The plain one comes first. The lowered one's speed means nothing. */
static variant variants[MAX_VARIANTS];
static int variant_count;

static void list_variants(bool for_timing)
{
    variants[variant_count++].kernels = &kernels_plain;
    int native = 0;
    while (cpu_kernels(native))
        native++;
    while (native-- > 0)
        variants[variant_count++].kernels = cpu_kernels(native);
    if (for_timing)
        return;
    variants[variant_count++].kernels = &kernels_lowered;
    static host_kernels with_dot_products;
    with_dot_products = kernels_lowered;
    with_dot_products.isa = "lowered_vnni";
    with_dot_products.codes = &dot_codes_lowered;
    variants[variant_count++].kernels = &with_dot_products;
}

/* ---- Testing ---- */

static bool is_accounted_for(const family *f, size_t offset)
{
    for (size_t i = 0; i < f->checks->count; i++)
        if (f->checks->entries[i].offset == offset)
            return true;
    return false;
}

static bool is_complete(const family *f)
{
    bool complete = true;
    for (size_t offset = 0; offset < f->checks->table_bytes; offset += sizeof(void *))
        if (!is_accounted_for(f, offset)) {
            printf("FAIL %s: entry %zu of the table, counting from 0, has no check\n", f->name,
                   offset / sizeof(void *));
            complete = false;
        }
    return complete;
}

static bool passes(const family *f, const table_entry *e, const char *name, bool prints_digest)
{
    reference_outputs plain = {0};
    bool failed[MAX_VARIANTS] = {false}, passed = true;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        for (int v = 0; v < variant_count; v++) {
            check_run t = {.kernels = variants[v].kernels,
                           .type = f->type,
                           .seed = random_bits(seed, 0),
                           .reference_outputs = &plain,
                           .is_reference = v == 0};
            run_check(&t, e->check);
            if (!t.failure[0] || failed[v])
                continue;
            printf("FAIL %s, %s, seed %d: %s\n", name, t.kernels->isa, (int)seed, t.failure);
            (void)fflush(stdout);
            failed[v] = true;
            passed = false;
        }
    if (prints_digest)
        printf("%s %016llx\n", name, (unsigned long long)plain.digest);
    free(plain.bytes);
    return passed;
}

/* ---- Timing ---- */

static const char *const resource_names[RESOURCE_COUNT] = {
    [MULTIPLY_ADDS] = "multiply-adds",
    [DOUBLE_STEPS] = "float64 steps",
    [INTEGER_STEPS] = "integer steps",
    [BYTES_LOADED] = "bytes loaded",
    [BYTES_STORED] = "bytes stored",
    [LOADS] = "loads",
    [STORES] = "stores",
};

peak_loop peak_plain, peak_baseline, peak_avx2, peak_avx512, peak_neon;

static peak_loop *peak_loop_of(const char *isa)
{
#if ACCEL_HAVE_X86
    if (strstr(isa, "avx2"))
        return peak_avx2;
    if (strstr(isa, "avx512"))
        return peak_avx512;
#elif ACCEL_HAVE_NEON
    if (strstr(isa, "neon"))
        return peak_neon;
#endif
    return strcmp(isa, "plain") == 0 ? peak_plain : peak_baseline;
}

static void print_heading(const char *title)
{
    printf("%-26s", title);
    for (int v = 0; v < variant_count; v++)
        printf("%17s", variants[v].kernels->isa);
}

static void measure_peaks(void)
{
    print_heading("Peak, per nanosecond");
    for (resource kind = 0; kind < RESOURCE_COUNT; kind++) {
        printf("\n%-26s", resource_names[kind]);
        for (variant *v = variants; v < variants + variant_count; v++) {
            peak_loop *loop = peak_loop_of(v->kernels->isa);
            check_run t = {.type = ACCEL_FLOAT32, .timed = true};
            double done;
            RUN(&t, done = loop(kind));
            v->peaks[kind] = done / t.watch.best_seconds;
            printf("%17.1f", v->peaks[kind] * 1e-9);
        }
    }
    printf("\n\n");
    print_heading("Nanoseconds, share of peak");
    printf("  bound of %s\n", variants[variant_count - 1].kernels->isa);
}

static void print_times(const family *f, const table_entry *e, const char *name)
{
    resource bound = 0;
    printf("%-26s", name);
    for (const variant *v = variants; v < variants + variant_count; v++) {
        reference_outputs unread = {0};
        check_run t = {.kernels = v->kernels,
                       .type = f->type,
                       .timed = true,
                       .reference_outputs = &unread,
                       .is_reference = true};
        run_check(&t, e->check);
        free(unread.bytes);
        for (resource kind = 0; kind < RESOURCE_COUNT; kind++)
            if (t.work[kind] / v->peaks[kind] > t.work[bound] / v->peaks[bound])
                bound = kind;
        const double seconds = t.watch.best_seconds;
        printf("%12.1f %3.0f%%", seconds * 1e9, 100 * t.work[bound] / v->peaks[bound] / seconds);
    }
    printf("  %s\n", resource_names[bound]);
}

int main(int argc, char **argv)
{
    const bool times = argc > 1 && strcmp(argv[1], "--bench") == 0;
    const bool prints_digests = argc > 1 && strcmp(argv[1], "--digests") == 0;
    const int name_index = 1 + (times || prints_digests);
    const char *wanted = argc > name_index ? argv[name_index] : "";
    if (argc > name_index + 1 || wanted[0] == '-') {
        (void)fputs(USAGE, stderr);
        return EXIT_FAILURE;
    }
    list_variants(times);
    if (times)
        measure_peaks();

    bool passed = true;
    int kernels = 0;
    for (const family *f = families; f < families + COUNT(families); f++) {
        passed &= is_complete(f);
        for (size_t i = 0; i < f->checks->count; i++) {
            const table_entry *e = &f->checks->entries[i];
            char name[64];
            (void)snprintf(name, sizeof name, "%s.%s", f->name, e->name);
            if (!e->check || !strstr(name, wanted))
                continue;
            kernels++;
            if (times)
                print_times(f, e, name);
            else
                passed &= passes(f, e, name, prints_digests);
        }
    }
    if (kernels == 0) {
        (void)fprintf(stderr, "No kernel's name contains '%s'.\n", wanted);
        return EXIT_FAILURE;
    }
    if (!times) {
        (void)fprintf(stderr, "%d kernels %s on:", kernels, passed ? "passed" : "were checked");
        for (int v = 0; v < variant_count; v++)
            (void)fprintf(stderr, " %s", variants[v].kernels->isa);
        (void)fputs("\n", stderr);
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
