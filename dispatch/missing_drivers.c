#include "dispatch/missing_drivers.h"

#include "dispatch/device_files.h"
#include "libaccel/opencl/runtime/loader.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <string.h>

#define NVIDIA_DRIVER "libnvidia-opencl.so"

static bool has_gpu(const device_list *list, const char *vendor)
{
    for (int i = 0; i < list->count; i++)
        if (list->devices[i]->is_gpu && strstr(list->devices[i]->info.vendor, vendor))
            return true;
    return false;
}

static bool names_nvidia_driver(const char *path)
{
    char library[PATH_MAX];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool named = fgets(library, sizeof library, file) && strstr(library, NVIDIA_DRIVER);
    (void)fclose(file);
    return named;
}

static bool has_nvidia_vendor_file(void)
{
    char pattern[PATH_MAX];
    glob_t files = {0};
    bool found = false;
    if (glob(FORMAT_INTO(pattern, "%s/*.icd", opencl_vendor_folder()), 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc && !found; i++)
            found = names_nvidia_driver(files.gl_pathv[i]);
    globfree(&files);
    return found;
}

/* A driver that opens is left open, as a loader would leave it. */
static bool has_nvidia_driver(void)
{
    return dlopen(NVIDIA_DRIVER ".1", RTLD_LAZY | RTLD_LOCAL) != NULL;
}

void explain_missing_driver(const device_list *opencl, char *text, size_t bytes)
{
    *text = '\0';
    if (drivers_are_inherited() || has_gpu(opencl, "NVIDIA"))
        return;
    if (is_wsl2()) {
        if (has_device_file("dxg") && !has_gpu(opencl, ""))
            (void)snprintf(text, bytes,
                           "under WSL2, NVIDIA's driver has no OpenCL, and its Linux driver must "
                           "not be installed; an Intel GPU needs intel-opencl-icd here, and a "
                           "recent driver in Windows");
    } else if (!has_nvidia_driver()) {
        if (has_device_file("nvidiactl"))
            (void)snprintf(text, bytes,
                           "there is an NVIDIA GPU but no " NVIDIA_DRIVER ".1; a container gets it "
                           "if NVIDIA_DRIVER_CAPABILITIES includes compute");
    } else if (!has_nvidia_vendor_file()) {
        (void)snprintf(text, bytes,
                       "NVIDIA's driver is installed, but no vendor file names it, as in many "
                       "containers: write the line " NVIDIA_DRIVER ".1 to %s/nvidia.icd",
                       opencl_vendor_folder());
    }
}
