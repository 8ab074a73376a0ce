/* Radius tests on a device: one work-group compares the whole images of two leaves. */
#include "libaccel/opencl/device.h"
#include "libaccel/opencl/slabs.h"
#include "libaccel/search/tree.h"

#include <stdlib.h>

enum {
    MOST_PAIRS = 65536,
    /* Wide rows take smaller batches, so that a launch stays short. */
    BATCH_COLUMNS = 1 << 24
};

_Static_assert(sizeof(radius_answer) == (2 * PANEL + 1) * sizeof(uint32_t), "as the kernel writes");
_Static_assert(sizeof(leaf_pair) == 3 * sizeof(uint32_t), "as the kernel reads");

typedef struct {
    int64_t slabs; /* the queries' slab x the number of slabs + the targets' */
    int64_t index; /* in the batch */
} route;

typedef struct {
    const job *job;
    const tree *tree;
    slabs leaves;
    device_buffer *pairs, *answers;
    /* For sorting a batch by slab, when there is more than one. */
    route *routes;
    leaf_pair *routed_pairs;
    radius_answer *routed_answers;
} device_tree;

static void write_leaf(const void *source, int64_t leaf, float *panel, float *scratch)
{
    const device_tree *d = source;
    tree_image_panel(d->tree, d->job, leaf, panel, scratch);
}

static accel_status open_tree(job *j, arena *memory, const tree *t, void **state, int64_t *batch)
{
    device_tree *d = arena_take_zeroed(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_tree){.job = j, .tree = t};
    *state = d;
    const int64_t answer_bytes = sizeof(radius_answer), width = t->metric->width;
    const int64_t cost = t->metric->norm == NORM_LP ? POWER_COST * width : width;
    const int64_t wanted =
        least(least(MOST_PAIRS, BATCH_COLUMNS / cost), (int64_t)t->leaves * t->leaves);
    *batch = greatest(2, least(wanted, j->session->largest_buffer / answer_bytes));
    TRY(slabs_create(&d->leaves, j, memory, t->leaves, width + LIMIT_COLUMNS, t->leaves));
    TRY(device_allocate(j, "the pairs", *batch * (int64_t)sizeof(leaf_pair), &d->pairs));
    TRY(device_allocate(j, "the answers", *batch * answer_bytes, &d->answers));
    if (d->leaves.count > 1) {
        d->routes = arena_take(memory, *batch, sizeof *d->routes);
        d->routed_pairs = arena_take(memory, *batch, sizeof *d->routed_pairs);
        d->routed_answers = arena_take(memory, *batch, sizeof *d->routed_answers);
        TRY(job_check_memory(j, memory));
    }
    return slabs_fill(&d->leaves, j, write_leaf, d);
}

/* All the pairs' queries lie in one slab, and so do their targets. */
static accel_status test_together(job *j, const device_tree *d, const leaf_pair *pairs,
                                  int64_t count, radius_answer *answers)
{
    static const char *const kernels[] = {[NORM_L2] = "radius_l2",
                                          [NORM_L1] = "radius_l1",
                                          [NORM_MAX] = "radius_max",
                                          [NORM_LP] = "radius_lp"};
    const metric *m = d->tree->metric;
    const kernel_argument arguments[] = {
        {.buffer = d->leaves.buffers[pairs->queries / d->leaves.per_slab]},
        {.buffer = d->leaves.buffers[pairs->targets / d->leaves.per_slab]},
        {.integer = (int32_t)d->leaves.per_slab},
        {.integer = (int32_t)m->width},
        {.real = (float)m->power},
        {.buffer = d->pairs},
        {.buffer = d->answers},
    };
    const kernel_launch launch = {kernels[m->norm], count, arguments, 7};
    TRY(device_write(j, d->pairs, 0, pairs, count * (int64_t)sizeof *pairs));
    TRY(device_launch(j, &launch));
    return device_read(j, d->answers, answers, count * (int64_t)sizeof *answers);
}

static int compare_routes(const void *a, const void *b)
{
    const int64_t left = ((const route *)a)->slabs, right = ((const route *)b)->slabs;
    return (left > right) - (left < right);
}

static accel_status test_pairs(job *j, void *state, const leaf_pair *pairs, int64_t count,
                               radius_answer *answers)
{
    const device_tree *d = state;
    const slabs *s = &d->leaves;
    if (s->count == 1)
        return test_together(j, d, pairs, count, answers);

    for (int64_t i = 0; i < count; i++)
        d->routes[i] =
            (route){pairs[i].queries / s->per_slab * s->count + pairs[i].targets / s->per_slab, i};
    qsort(d->routes, (size_t)count, sizeof *d->routes, compare_routes);
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        for (; end < count && d->routes[end].slabs == d->routes[begin].slabs; end++)
            d->routed_pairs[end - begin] = pairs[d->routes[end].index];
        TRY(test_together(j, d, d->routed_pairs, end - begin, d->routed_answers));
        for (int64_t i = begin; i < end; i++)
            answers[d->routes[i].index] = d->routed_answers[i - begin];
    }
    return ACCEL_OK;
}

const radius_ops device_radius = {open_tree, test_pairs, NULL};
