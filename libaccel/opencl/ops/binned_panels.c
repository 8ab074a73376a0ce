#include "libaccel/opencl/ops/binned_panels.h"

#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    /* Long columns suit a CPU's prefetching. */
    MAX_PANEL_BITS = 12,
    MAX_PANEL_BYTES = 1 << 20,
    /* A leaf's rows are cut into parts until there are this many work-groups, or parts are this
     * short. Each part ends by adding its whole histogram to global memory. */
    GPU_WORK_GROUPS = 1024,
    GPU_PART_ROWS = 2048,
    CPU_WORK_GROUPS = 64,
    CPU_PART_ROWS = 16384
};

binned_panels binned_panels_plan(const job *j, const binned_rows *rows, int64_t extra_bytes)
{
    binned_panels panels = {rows, .tuples = divide_up(rows->features, TUPLE_FEATURES)};
    const int64_t row_bytes = panels.tuples * (int64_t)sizeof(uint32_t);
    const int64_t fitting =
        min(device_buffer_budget(j), MAX_PANEL_BYTES) / max(row_bytes, extra_bytes);
    while (panels.bits < MAX_PANEL_BITS && 2 << panels.bits <= min(fitting, rows->padded_rows))
        panels.bits++;
    panels.count = divide_up(rows->padded_rows, 1 << panels.bits);
    panels.panel_bytes = row_bytes << panels.bits;
    return panels;
}

accel_status binned_panels_open(job *j, arena *memory, binned_panels *panels)
{
    const binned_rows *b = panels->rows;
    if (b->group_offsets[b->groups] > INT32_MAX)
        return job_fail(j, ACCEL_UNSUPPORTED, "a histogram has over 2^31 bins");
    int32_t *offsets = arena_alloc(memory, b->groups + 1, sizeof *offsets);
    TRY(job_check_memory(j, memory));
    for (int64_t group = 0; group <= b->groups; group++)
        offsets[group] = (int32_t)b->group_offsets[group];
    const int64_t bytes = (b->groups + 1) * (int64_t)sizeof *offsets;
    TRY(device_allocate(j, "the feature groups", bytes, &panels->group_offsets));
    return device_write(j, panels->group_offsets, 0, offsets, bytes);
}

/* The last tuple is filled with copies of the last column. With zeros, every row would update the
 * same bin. */
void binned_panels_write(const void *source, int64_t index, void *panel, void *scratch)
{
    (void)scratch;
    const binned_panels *panels = source;
    const binned_rows *b = panels->rows;
    const int64_t height = 1 << panels->bits, first = index * height;
    const int64_t count = min(height, b->padded_rows - first);
    for (int64_t tuple = 0; tuple < panels->tuples; tuple++) {
        const uint8_t *from[TUPLE_FEATURES];
        for (int i = 0; i < TUPLE_FEATURES; i++)
            from[i] = b->columns +
                      min(tuple * TUPLE_FEATURES + i, b->features - 1) * b->padded_rows + first;
        uint32_t *restrict words = (uint32_t *)panel + tuple * height;
        for (int64_t row = 0; row < count; row++)
            words[row] = from[0][row] | (uint32_t)from[1][row] << 8 | (uint32_t)from[2][row] << 16 |
                         (uint32_t)from[3][row] << 24;
        for (int64_t row = count; row < height; row++)
            words[row] = 0;
    }
}

accel_status launch_histograms(job *j, const binned_panels *panels, const histogram_launch *h)
{
    const bool is_gpu = j->session->is_gpu;
    const int64_t first_tuple = h->first_group * GROUP_TUPLES;
    const int64_t tuples = min(h->end_group * GROUP_TUPLES, panels->tuples) - first_tuple;
    const int64_t part_rows = is_gpu ? GPU_PART_ROWS : CPU_PART_ROWS;
    const int64_t parts = clamp(h->max_task_rows / part_rows, 1,
                                divide_up(is_gpu ? GPU_WORK_GROUPS : CPU_WORK_GROUPS, tuples));
    const kernel_argument arguments[] = {
        {.buffer = h->bins},
        {.integer = (int32_t)panels->tuples},
        {.integer = (int32_t)panels->bits},
        {.buffer = h->gpairs},
        {.integer = (int32_t)h->training},
        {.buffer = h->order},
        {.buffer = h->tasks},
        {.buffer = panels->group_offsets},
        {.buffer = h->wanted},
        {.integer = (int32_t)first_tuple},
        {.integer = (int32_t)tuples},
        {.integer = (int32_t)parts},
        {.integer = (int32_t)part_rows},
        {.integer = (int32_t)h->first_bin},
        {.integer = (int32_t)h->slot_bins},
        {.buffer = h->hist},
    };
    const int64_t values = h->task_count * h->max_task_rows * tuples * TUPLE_FEATURES;
    return LAUNCH(j, is_gpu ? "build_gradient_histogram_gpu" : "build_gradient_histogram_cpu",
                  h->task_count * parts * tuples, arguments,
                  .group_size = is_gpu ? LARGE_GROUP_SIZE : GROUP_SIZE,
                  .terms = values * TERMS_PER_BIN_INDEX);
}
