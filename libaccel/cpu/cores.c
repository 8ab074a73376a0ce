#include "libaccel/cpu/cores.h"

#include "libaccel/core/numbers.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads a file's first two numbers. Each is 0 if it is missing or is a word, such as "max". */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2])
{
    char path[2 * PATH_MAX], line[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        (void)fclose(file);
    }
    char *rest = NULL;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t quota_of_group(const char *folder, bool unified)
{
    int64_t quota[2], period[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    period[0] = quota[1];
    if (!unified)
        read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? 1 + (quota[0] - 1) / period[0] : INT_MAX;
}

/* The lowest quota of a control group and its ancestors. In a container, the group's own folder is
 * often missing, and its files are in the root folder. */
static int64_t quota_with_ancestors(const char *root, char *group, bool unified)
{
    int64_t lowest = INT_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, unified ? "" : "/cpu",
                       group);
        lowest = min(lowest, quota_of_group(folder, unified));
    }
    return lowest;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

int cores_in_quota(const char *root)
{
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    if (!groups)
        return INT_MAX;
    int64_t lowest = INT_MAX;
    /* Each line is number:controllers:path. The unified hierarchy names no controllers. */
    while (fgets(line, sizeof line, groups)) {
        char *group = line;
        (void)strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        const bool unified = !*controllers;
        if (unified || lists_cpu(controllers))
            lowest = min(lowest, quota_with_ancestors(root, group, unified));
    }
    (void)fclose(groups);
    return (int)lowest;
}

static int process_quota;

static void read_process_quota(void)
{
    process_quota = cores_in_quota("");
}

int cores_usable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_process_quota);
    cpu_set_t allowed;
    const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                              ? CPU_COUNT(&allowed)
                              : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)clamp(cores, 1, process_quota);
}
