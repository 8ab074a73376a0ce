#include "dispatch/device_files.h"

#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

static bool any_found;

/* Every Linux GPU driver has one of these. The caller frees `files` in any case. */
static bool find_files(glob_t *files)
{
    *files = (glob_t){0};
    return glob("/dev/{dri/renderD*,nvidiactl,kfd,dxg,mali*,kgsl-*}", GLOB_BRACE, NULL, files) == 0;
}

bool has_device_file(const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/dev/%s", name);
    glob_t files = {0};
    const bool found = glob(path, 0, NULL, &files) == 0;
    globfree(&files);
    return found;
}

bool is_wsl2(void)
{
    struct utsname system;
    return has_device_file("dxg") ||
           (uname(&system) == 0 && strstr(system.release, "microsoft-standard"));
}

static void search_once(void)
{
    glob_t files;
    any_found = find_files(&files);
    globfree(&files);
}

bool has_gpu_device_file(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search_once);
    return any_found;
}

static void explain_no_permission(const char *path, char *text, size_t bytes)
{
    const mode_t read_write = S_IRGRP | S_IWGRP;
    struct stat status;
    struct group entry, *group = NULL;
    char strings[4096];
    if (stat(path, &status) == 0 && (status.st_mode & read_write) == read_write)
        getgrgid_r(status.st_gid, &entry, strings, sizeof strings, &group);
    if (group)
        (void)snprintf(text, bytes, "no permission on %s (it is for the group %s)", path,
                       group->gr_name);
    else
        (void)snprintf(text, bytes, "no permission on %s", path);
}

void explain_device_files(char *text, size_t bytes)
{
    glob_t files;
    *text = '\0';
    if (is_wsl2() && !has_device_file("dxg")) {
        (void)snprintf(text, bytes,
                       "there is no /dev/dxg, through which WSL2 reaches a GPU: update the GPU's "
                       "driver in Windows, or give the container /dev/dxg and /usr/lib/wsl");
        return;
    }
    if (!find_files(&files))
        (void)snprintf(text, bytes,
                       "/dev has no GPU's device file, such as the render node dri/renderD128");
    for (size_t i = 0; i < files.gl_pathc && !*text; i++)
        if (faccessat(AT_FDCWD, files.gl_pathv[i], R_OK | W_OK, AT_EACCESS) != 0)
            explain_no_permission(files.gl_pathv[i], text, bytes);
    globfree(&files);
}
