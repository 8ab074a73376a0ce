#include "libaccel/model/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NAME_ATTEMPTS = 100
};

static accel_status system_failure(job *j, const char *action)
{
    const accel_status status = errno == ENOMEM ? ACCEL_OUT_OF_MEMORY : ACCEL_BAD_FILE;
    return job_fail(j, status, "cannot %s: %m", action);
}

static accel_status refuse_special_file(job *j)
{
    return job_fail(j, ACCEL_BAD_FILE, "not a regular file");
}

accel_status file_open_regular(job *j, const char *path, FILE **file, int64_t *size)
{
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return system_failure(j, "open the file");
    struct stat info;
    accel_status status;
    if (fstat(descriptor, &info) != 0) {
        status = system_failure(j, "examine the file");
    } else if (!S_ISREG(info.st_mode)) {
        status = refuse_special_file(j);
    } else if (!(*file = fdopen(descriptor, "rb"))) {
        status = system_failure(j, "read the file");
    } else {
        *size = info.st_size;
        return ACCEL_OK;
    }
    (void)close(descriptor);
    return status;
}

accel_status file_read_exactly(job *j, FILE *file, void *bytes, int64_t count)
{
    if (fread(bytes, 1, (size_t)count, file) == (size_t)count)
        return ACCEL_OK;
    return ferror(file) ? system_failure(j, "read the file")
                        : job_fail(j, ACCEL_BAD_FILE, "the file was truncated as it was read");
}

/* Creates a temporary file. Unlike mkstemp(), it leaves the permissions to the umask. */
static FILE *create_in(const char *folder, char name[PATH_MAX])
{
    static _Atomic unsigned serial;
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        if (snprintf(name, PATH_MAX, "%s/.accel-%d-%u.part", folder, (int)getpid(), serial++) >=
            PATH_MAX) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        FILE *file = fopen(name, "wbxe");
        if (file || errno != EEXIST)
            return file;
    }
    return NULL;
}

static accel_status close_durably(job *j, FILE *file)
{
    const bool stored = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    const accel_status status = stored ? ACCEL_OK : system_failure(j, "write the file");
    return fclose(file) != 0 && stored ? system_failure(j, "write the file") : status;
}

/* Makes a rename durable. Errors are ignored: some file systems cannot sync a folder, and the file
 * is complete either way. */
static void sync_folder(const char *folder)
{
    const int descriptor = open(folder, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (descriptor >= 0) {
        (void)fsync(descriptor);
        (void)close(descriptor);
    }
}

accel_status file_replace_atomically(job *j, const char *path, void (*fill)(FILE *, const void *),
                                     const void *source)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return refuse_special_file(j);
    char copy[PATH_MAX], temporary[PATH_MAX];
    if (snprintf(copy, sizeof copy, "%s", path) >= PATH_MAX)
        return job_fail(j, ACCEL_BAD_FILE, "the path is too long");
    const char *folder = dirname(copy);
    FILE *file = create_in(folder, temporary);
    if (!file)
        return system_failure(j, "create the file");
    if (exists)
        (void)fchmod(fileno(file), old.st_mode & ACCESSPERMS);

    fill(file, source);
    accel_status status = close_durably(j, file);
    if (status == ACCEL_OK && rename(temporary, path) != 0)
        status = system_failure(j, "put the file in place");
    if (status == ACCEL_OK)
        sync_folder(folder);
    else
        (void)unlink(temporary);
    return status;
}
