/* accel-info: prints the version, the build's features, the devices, and why a GPU is absent. */
#include "build_config.h"
#include "dispatch/device_files.h"
#include "dispatch/device_registry.h"
#include "dispatch/topology.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define USAGE                      \
    "usage: accel-info [--json]\n" \
    "Prints libaccel's version, features and devices, and why a GPU is absent.\n"

static const struct {
    const char *name;
    bool built;
} features[] = {{"opencl", ACCEL_HAVE_OPENCL},
                {"level_zero", ACCEL_HAVE_LEVEL_ZERO},
                {"clblast", ACCEL_HAVE_CLBLAST},
                {"hwloc", ACCEL_HAVE_HWLOC},
                {"tbbmalloc", ACCEL_HAVE_TBBMALLOC}};

enum {
    FEATURE_COUNT = sizeof features / sizeof *features
};

static const char *yes_or_no(bool answer)
{
    return answer ? "yes" : "no";
}

static const char *true_or_false(bool answer)
{
    return answer ? "true" : "false";
}

static void print_device(const accel_device *d)
{
    printf("\n%s\n  name:    %s\n  vendor:  %s\n  driver:  %s\n  memory:  %.1f GiB\n"
           "  float64: %s\n",
           d->filter_string, d->name, d->vendor, d->driver, (double)d->memory / 0x1p30,
           yes_or_no(d->fp64));
    if (d->unusable)
        printf("  unusable: %s\n", d->unusable);
}

static void print_topology(const topology *t)
{
    if (!t->threads) {
        printf("  layout:  unknown%s\n", ACCEL_HAVE_HWLOC ? "" : ": built without hwloc");
        return;
    }
    printf("  layout:  packages %d, NUMA nodes %d, cores %d, threads %d\n  caches: ", t->packages,
           t->numa_nodes, t->cores, t->threads);
    for (int i = 0; i < CACHE_LEVELS; i++)
        printf("%s L%d %" PRIu64 " KiB", i ? "," : "", i + 1, t->cache_bytes[i] >> 10);
    printf("\n");
}

static void print_limits(const offload_device *d)
{
    printf("  limits:  buffer %.1f GiB, local memory %" PRId64 " KiB, work-group %" PRId64 "\n",
           (double)d->largest_buffer / 0x1p30, d->local_bytes >> 10, d->largest_group);
    const int index = registry_gpu_index(d);
    if (index < 0)
        return;
    printf("  card:    gpu:%d, %s", index, d->is_integrated ? "integrated" : "discrete");
    if (registry_gpu(index) != d)
        printf("; that target uses %s", registry_gpu(index)->info.filter_string);
    printf("\n");
}

static void print_text(const accel_device *host)
{
    printf("libaccel %s\nbuilt with", accel_version());
    for (int i = 0; i < FEATURE_COUNT; i++)
        printf("%s %s: %s", i ? "," : "", features[i].name, yes_or_no(features[i].built));
    printf("\n");
    print_device(host);
    print_topology(host_topology());
    const offload_device *d;
    for (size_t i = 0; (d = registry_device(i)); i++) {
        print_device(&d->info);
        print_limits(d);
    }

    const char *heading = registry_gpu(0) ? "\nIf a GPU is missing:\n" : "\nNo GPU was found:\n";
    for (int i = -1; i < API_COUNT; i++) {
        char problem[MESSAGE_BYTES];
        if (i < 0)
            explain_device_files(problem, sizeof problem);
        else
            registry_explain_api(&driver_apis[i], problem, sizeof problem);
        if (*problem) {
            printf("%s  %s\n", heading, problem);
            heading = "";
        }
    }
}

/* A driver's text need not be UTF-8, so it is read as Latin-1. */
static void print_json_text(const char *before, const char *key, const char *text)
{
    printf("%s\"%s\": ", before, key);
    if (!text) {
        printf("null");
        return;
    }
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            printf("\\u%04x", *c);
        else
            putchar(*c);
    putchar('"');
}

static void open_json_device(const accel_device *d)
{
    print_json_text("\n    {", "filter_string", d->filter_string);
    print_json_text(", ", "name", d->name);
    print_json_text(", ", "vendor", d->vendor);
    print_json_text(", ", "driver", d->driver);
    printf(", \"memory\": %" PRIu64 ", \"fp64\": %s", d->memory, true_or_false(d->fp64));
    print_json_text(", ", "unusable", d->unusable);
}

static void print_json_limits(const offload_device *d)
{
    printf(", \"largest_buffer\": %" PRId64 ", \"local_memory\": %" PRId64
           ", \"largest_work_group\": %" PRId64,
           d->largest_buffer, d->local_bytes, d->largest_group);
    if (d->is_gpu && !d->info.unusable)
        printf(", \"gpu\": %d, \"integrated\": %s", registry_gpu_index(d),
               true_or_false(d->is_integrated));
}

static void print_json_topology(const topology *t)
{
    if (!t->threads) {
        printf("null");
        return;
    }
    printf("{\"packages\": %d, \"numa_nodes\": %d, \"cores\": %d, \"threads\": %d, \"caches\": [",
           t->packages, t->numa_nodes, t->cores, t->threads);
    for (int i = 0; i < CACHE_LEVELS; i++)
        printf("%s%" PRIu64, i ? ", " : "", t->cache_bytes[i]);
    printf("]}");
}

static void print_json(const accel_device *host)
{
    print_json_text("{\n  ", "version", accel_version());
    printf(",\n  \"features\": {");
    for (int i = 0; i < FEATURE_COUNT; i++)
        printf("%s\"%s\": %s", i ? ", " : "", features[i].name, true_or_false(features[i].built));
    printf("},\n  \"topology\": ");
    print_json_topology(host_topology());
    printf(",\n  \"devices\": [");
    open_json_device(host);
    const offload_device *d;
    for (size_t i = 0; (d = registry_device(i)); i++) {
        printf("},");
        open_json_device(&d->info);
        print_json_limits(d);
    }

    char problem[MESSAGE_BYTES];
    explain_device_files(problem, sizeof problem);
    print_json_text("}\n  ],\n  \"problems\": {\n    ", "device_files", *problem ? problem : NULL);
    for (int i = 0; i < API_COUNT; i++) {
        registry_explain_api(&driver_apis[i], problem, sizeof problem);
        print_json_text(",\n    ", driver_apis[i].name, *problem ? problem : NULL);
    }
    printf("\n  }\n}\n");
}

int main(int argc, char **argv)
{
    const bool json = argc == 2 && strcmp(argv[1], "--json") == 0;
    if (argc > 1 && !json) {
        (void)fputs(USAGE, stderr);
        return 2;
    }
    accel_context *context;
    const accel_device *host;
    accel_status status = accel_context_create(&context);
    if (status == ACCEL_OK)
        status = accel_get_device(context, 0, &host);
    accel_context_destroy(context);
    if (status != ACCEL_OK) {
        (void)fprintf(stderr, "accel-info: %s\n", accel_status_string(status));
        return 1;
    }
    (json ? print_json : print_text)(host);
    return fflush(stdout) == 0 ? 0 : 1;
}
