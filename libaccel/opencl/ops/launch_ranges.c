#include "libaccel/opencl/ops/launch_ranges.h"

#include <string.h>

accel_status launch_ranges(job *j, const range_kernel *kernel, const kernel_argument *arguments,
                           int argument_count)
{
    kernel_argument all[MAX_KERNEL_ARGUMENTS];
    memcpy(all, arguments, (size_t)argument_count * sizeof *all);
    const int64_t limit = j->session->launch_terms, end = kernel->first + kernel->count;
    const int64_t step = max(limit / kernel->terms_each / kernel->per_group, 1) * kernel->per_group;
    for (int64_t begin = kernel->first; begin < end; begin += step) {
        const int64_t count = min(step, end - begin), terms = count * kernel->terms_each;
        const int64_t groups = divide_up(count, kernel->per_group) * max(kernel->column_groups, 1);
        all[argument_count] = (kernel_argument){.integer = (int32_t)begin};
        all[argument_count + 1] = (kernel_argument){.integer = (int32_t)(begin + count)};
        const kernel_launch launch = {kernel->name,
                                      kernel->max_groups ? min(groups, kernel->max_groups) : groups,
                                      all,
                                      argument_count + 2,
                                      kernel->group_size,
                                      terms};
        TRY(device_launch(j, &launch));
    }
    return ACCEL_OK;
}
