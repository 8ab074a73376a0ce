/* Preloaded, this shows a process the folder TEST_DEV when it searches /dev, and
 * TEST_KERNEL_RELEASE as the kernel's release. */
#include "harness.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

/* Meson builds with 64-bit file offsets, under which glob() is glob64(). */
EXPORTED int glob64(const char *pattern, int flags, int (*on_error)(const char *, int),
                    glob64_t *found)
{
    __typeof__(glob64) *real = (__typeof__(real))dlsym(RTLD_NEXT, "glob64");
    const char *folder = getenv("TEST_DEV");
    if (!folder || strncmp(pattern, "/dev/", strlen("/dev/")) != 0)
        return real(pattern, flags, on_error, found);
    char moved[PATH_MAX];
    (void)snprintf(moved, sizeof moved, "%s%s", folder, pattern + strlen("/dev"));
    return real(moved, flags, on_error, found);
}

EXPORTED int uname(struct utsname *system)
{
    const int status = REAL(uname)(system);
    const char *release = getenv("TEST_KERNEL_RELEASE");
    if (status == 0 && release)
        (void)snprintf(system->release, sizeof system->release, "%s", release);
    return status;
}
