/* Walks of packed trees on a device. A group's splits lie end to end, in slabs. */
#include "libaccel/forest/walk.h"
#include "libaccel/opencl/device.h"

#include <string.h>

enum {
    /* For a batch's rows, and for its leaves. That many walks also suit one launch. */
    BATCH_BYTES = 64 << 20
};

typedef struct {
    int32_t first_split, root;
} tree_entry;

typedef struct {
    int64_t columns, slab_splits;
    device_buffer **slabs, *trees, *rows, *leaves;
    packed_split *staged_splits; /* a slab's */
    tree_entry *staged_trees;
    int64_t split_count, tree_count, row_count; /* those loaded */
} device_forest;

static accel_status open_forest(job *j, arena *memory, descent_shape *shape, void **state)
{
    if (shape->nodes > INT32_MAX)
        return job_fail(j, ACCEL_UNSUPPORTED, "the trees are too large for a device");
    const int64_t word = sizeof(int32_t), split_bytes = sizeof(packed_split);
    const int64_t room = least(j->session->largest_buffer, BATCH_BYTES);
    shape->trees = clamp(room / (GROUP_SIZE * word), 1, shape->trees);
    shape->rows = clamp(room / (greatest(shape->columns, shape->trees) * word), 1, shape->rows);
    const int64_t slab_splits = clamp(room / split_bytes, 1, shape->nodes);

    device_forest *d = *state = arena_take(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_forest){.columns = shape->columns, .slab_splits = slab_splits};
    d->slabs =
        arena_take_zeroed(memory, divide_up(shape->nodes, slab_splits), sizeof(device_buffer *));
    d->staged_splits = arena_take(memory, slab_splits, sizeof *d->staged_splits);
    d->staged_trees = arena_take(memory, shape->trees, sizeof *d->staged_trees);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "the splits", slab_splits * split_bytes, &d->slabs[0]));
    TRY(device_allocate(j, "the trees", shape->trees * (int64_t)sizeof(tree_entry), &d->trees));
    TRY(device_allocate(j, "the rows", shape->rows * shape->columns * word, &d->rows));
    return device_allocate(j, "the leaves", shape->rows * shape->trees * word, &d->leaves);
}

/* Sends the slab that holds the last split so far. */
static accel_status send_slab(job *j, device_forest *d)
{
    const int64_t slab = (d->split_count - 1) / d->slab_splits, bytes = sizeof(packed_split);
    if (!d->slabs[slab])
        TRY(device_allocate(j, "the splits", d->slab_splits * bytes, &d->slabs[slab]));
    return device_write(j, d->slabs[slab], 0, d->staged_splits,
                        (d->split_count - slab * d->slab_splits) * bytes);
}

static accel_status load_trees(job *j, void *state, const packed_tree *trees, int64_t count)
{
    device_forest *d = state;
    d->tree_count = count;
    d->split_count = 0;
    for (int64_t t = 0; t < count; t++) {
        d->staged_trees[t] = (tree_entry){(int32_t)d->split_count, trees[t].root};
        for (int64_t done = 0, run; done < trees[t].count; done += run) {
            const int64_t used = d->split_count % d->slab_splits;
            run = least(trees[t].count - done, d->slab_splits - used);
            memcpy(d->staged_splits + used, trees[t].splits + done,
                   (size_t)run * sizeof(packed_split));
            d->split_count += run;
            if (used + run == d->slab_splits)
                TRY(send_slab(j, d));
        }
    }
    if (d->split_count % d->slab_splits != 0)
        TRY(send_slab(j, d));
    return device_write(j, d->trees, 0, d->staged_trees, count * (int64_t)sizeof(tree_entry));
}

static accel_status load_rows(job *j, void *state, const float *rows, int64_t count)
{
    device_forest *d = state;
    d->row_count = count;
    return device_write(j, d->rows, 0, rows, count * d->columns * (int64_t)sizeof *rows);
}

static accel_status descend(job *j, void *state, int32_t *leaves)
{
    const device_forest *d = state;
    const int64_t last = greatest(0, d->split_count - 1) / d->slab_splits;
    for (int64_t slab = last; slab >= 0; slab--) {
        const kernel_argument arguments[] = {
            {.buffer = d->slabs[slab]},
            {.integer = (int32_t)(slab * d->slab_splits)},
            {.integer = slab < last},
            {.buffer = d->trees},
            {.integer = (int32_t)d->tree_count},
            {.buffer = d->rows},
            {.integer = (int32_t)d->row_count},
            {.integer = (int32_t)d->columns},
            {.buffer = d->leaves},
        };
        const kernel_launch launch = {"descend",
                                      divide_up(d->row_count, GROUP_SIZE) * d->tree_count,
                                      arguments, sizeof arguments / sizeof *arguments};
        TRY(device_launch(j, &launch));
    }
    return device_read(j, d->leaves, leaves,
                       d->tree_count * d->row_count * (int64_t)sizeof *leaves);
}

const descent_ops device_descent = {open_forest, load_trees, load_rows, descend};
