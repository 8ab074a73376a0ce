#include "dispatch/target.h"

#include "libaccel/opencl/device.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LEVEL_ZERO "level_zero:"

int64_t parse_count(const char *text)
{
    const size_t digits = strspn(text, "0123456789");
    return digits == 0 || digits > 18 || text[digits] ? -1 : strtoll(text, NULL, 10);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool target_parse(const char *text, target *out)
{
    static const target words[] = {
        {TARGET_AUTO, 0, "auto"}, {TARGET_CPU, 0, "cpu"}, {TARGET_GPU, 0, "gpu"}};
    static const target numbered[] = {{TARGET_GPU, 0, "gpu:"},
                                      {TARGET_DEVICE, 0, "opencl:gpu:"},
                                      {TARGET_DEVICE, 0, "opencl:cpu:"},
                                      {TARGET_DEVICE, 0, LEVEL_ZERO "gpu:"}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcmp(text, words[i].text) == 0) {
            *out = words[i];
            return true;
        }
    for (size_t i = 0; i < sizeof numbered / sizeof *numbered; i++) {
        const size_t length = strlen(numbered[i].text);
        const int64_t index = starts_with(text, numbered[i].text) ? parse_count(text + length) : -1;
        if (index >= 0 && index <= INT_MAX) {
            *out = numbered[i];
            out->index = (int)index;
            (void)snprintf(out->text + length, sizeof out->text - length, "%d", out->index);
            return true;
        }
    }
    return false;
}

static accel_status report_missing(job *j, const target *wanted, const device_list *list)
{
    char existing[MESSAGE_BYTES / 2] = "cpu";
    for (int i = 0; i < list->count; i++) {
        const size_t used = strlen(existing);
        (void)snprintf(existing + used, sizeof existing - used, ", %s (%s)",
                       list->devices[i]->info.filter_string, list->devices[i]->info.name);
    }
    const char *cause = starts_with(wanted->text, LEVEL_ZERO)
                            ? "this libaccel was built without Level Zero"
                            : list->problem;
    return job_fail(j, ACCEL_NO_SUCH_DEVICE, "no device matches '%s'%s%s; the devices are: %s",
                    wanted->text, cause ? ": " : "", cause ? cause : "", existing);
}

accel_status target_find(job *j, const target *wanted, const offload_device **device)
{
    const device_list *list = opencl_devices();
    int gpus = 0;
    for (int i = 0; i < list->count; i++) {
        const offload_device *candidate = list->devices[i];
        if (wanted->kind == TARGET_GPU ? candidate->is_gpu && gpus++ == wanted->index
                                       : strcmp(candidate->info.filter_string, wanted->text) == 0) {
            *device = candidate;
            return ACCEL_OK;
        }
    }
    return report_missing(j, wanted, list);
}
