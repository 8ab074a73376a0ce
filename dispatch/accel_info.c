/* accel-info: prints the version, the build's features and the devices. */
#include "accel.h"
#include "build_config.h"

#include <stdio.h>

static const char *yes_or_no(bool answer)
{
    return answer ? "yes" : "no";
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        (void)fprintf(stderr, "usage: %s\nPrints libaccel's version, features and devices.\n",
                      argv[0]);
        return 2;
    }
    accel_context *context;
    const accel_status status = accel_context_create(&context);
    if (status != ACCEL_OK) {
        (void)fprintf(stderr, "accel-info: %s\n", accel_status_string(status));
        return 1;
    }
    printf("libaccel %s\nbuilt with opencl: %s, clblast: %s, hwloc: %s, tbbmalloc: %s\n",
           accel_version(), yes_or_no(ACCEL_HAVE_OPENCL), yes_or_no(ACCEL_HAVE_CLBLAST),
           yes_or_no(ACCEL_HAVE_HWLOC), yes_or_no(ACCEL_HAVE_TBBMALLOC));
    size_t count = 0;
    for (const accel_device *d; accel_get_device(context, count, &d) == ACCEL_OK; count++)
        printf("\n%s\n  name:    %s\n  vendor:  %s\n  driver:  %s\n  memory:  %.1f GiB\n"
               "  float64: %s\n",
               d->filter_string, d->name, d->vendor, d->driver, (double)d->memory / 0x1p30,
               yes_or_no(d->fp64));
    if (count == 1)
        printf("\n%s\n", accel_context_error(context));
    accel_context_destroy(context);
    return 0;
}
