/* An entry is a header, the key's environment and source, and the binary. It holds the whole key,
 * so two keys that share a file name only evict each other. */
#include "libaccel/opencl/runtime/program_cache.h"

#include "libaccel/core/checksum.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_ENTRY_BYTES = 256 << 20,
    PARTS = 3
};

typedef struct {
    char format[8];
    uint32_t part_bytes[PARTS];
    uint32_t checksum; /* of the parts */
} entry_header;

typedef struct {
    entry_header header;
    byte_span parts[PARTS];
} entry;

static entry make_entry(const program_key *key, byte_span binary)
{
    entry e = {.header.format = "accelp1",
               .parts = {{(const uint8_t *)key->environment, strlen(key->environment)},
                         key->source,
                         binary}};
    for (int i = 0; i < PARTS; i++) {
        e.header.part_bytes[i] = (uint32_t)e.parts[i].count;
        e.header.checksum = checksum(e.header.checksum, e.parts[i].bytes, e.parts[i].count);
    }
    return e;
}

static bool find_path(const program_key *key, char path[PATH_MAX])
{
    static const struct {
        const char *variable, *below;
        bool must_be_absolute;
    } folders[] = {{"ACCEL_CACHE_DIR", "", false},
                   {"XDG_CACHE_HOME", "/libaccel", true},
                   {"HOME", "/.cache/libaccel", true}};
    const uint32_t name = make_entry(key, (byte_span){(const uint8_t *)"", 0}).header.checksum;
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        const char *folder = secure_getenv(folders[i].variable);
        if (folder && *folder && (*folder == '/' || !folders[i].must_be_absolute))
            return snprintf(path, PATH_MAX, "%s%s/%08" PRIx32 ".program", folder, folders[i].below,
                            name) < PATH_MAX;
    }
    return false;
}

/* An entry is code that will run, so only this user may have written it. */
static bool is_trusted(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH)) && status->st_size <= MAX_ENTRY_BYTES;
}

static byte_span read_file(const char *path, arena *memory)
{
    byte_span contents = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return contents;
    struct stat status;
    if (fstat(file, &status) == 0 && is_trusted(&status)) {
        const size_t count = (size_t)status.st_size;
        uint8_t *bytes = arena_alloc(memory, 1, count);
        if (bytes && read(file, bytes, count) == status.st_size)
            contents = (byte_span){bytes, count};
    }
    close(file);
    return contents;
}

byte_span program_cache_load(const program_key *key, arena *memory)
{
    const byte_span none = {0};
    char path[PATH_MAX];
    const byte_span file = find_path(key, path) ? read_file(path, memory) : none;
    const size_t environment_bytes = strlen(key->environment);
    const size_t start = sizeof(entry_header) + environment_bytes + key->source.count;
    if (file.count <= start)
        return none;
    /* Some drivers read a binary in place, so copy it to an aligned block. */
    uint8_t *bytes = arena_alloc(memory, 1, file.count - start);
    if (!bytes)
        return none;
    const byte_span binary = {memcpy(bytes, file.bytes + start, file.count - start),
                              file.count - start};
    const entry expected = make_entry(key, binary);
    const uint8_t *environment = file.bytes + sizeof expected.header;
    const bool matches =
        memcmp(file.bytes, &expected.header, sizeof expected.header) == 0 &&
        memcmp(environment, key->environment, environment_bytes) == 0 &&
        memcmp(environment + environment_bytes, key->source.bytes, key->source.count) == 0;
    return matches ? binary : none;
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool write_entry(int file, const entry *e)
{
    bool written = write(file, &e->header, sizeof e->header) == sizeof e->header;
    for (int i = 0; i < PARTS && written; i++)
        written = write(file, e->parts[i].bytes, e->parts[i].count) == (ssize_t)e->parts[i].count;
    return written;
}

bool program_cache_store(const program_key *key, byte_span binary)
{
    char path[PATH_MAX], temporary[PATH_MAX + sizeof ".XXXXXX"];
    if (binary.count == 0 || binary.count > MAX_ENTRY_BYTES || !find_path(key, path))
        return false;
    make_parents(path);
    (void)snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    const int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return false;
    const entry e = make_entry(key, binary);
    const bool written = write_entry(file, &e);
    if (close(file) == 0 && written && rename(temporary, path) == 0)
        return true;
    (void)unlink(temporary);
    return false;
}
