/* Radius tests on a device: one work-group compares the normalized rows of two leaves. */
#include "libaccel/ops/radius.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <stdlib.h>

enum {
    MAX_PAIRS = 65536,
    /* Wide rows take smaller batches, so that a launch stays short. */
    BATCH_COLUMNS = 1 << 24
};

_Static_assert(sizeof(radius_answer) == (2 * PANEL + 1) * sizeof(uint32_t), "as the kernel writes");
_Static_assert(sizeof(leaf_pair) == 3 * sizeof(uint32_t), "as the kernel reads");

typedef struct {
    int64_t slots; /* a sort key: the queries' buffer slot, and then the targets' */
    int64_t index; /* in the batch */
} pair_slots;

/* The leaves that one side of a launch needs, from pages that are not on the device. They are
 * scattered, so a streaming buffer gets just those leaves, and not their whole pages. */
typedef struct {
    int32_t *leaves;
    int32_t *indices; /* by leaf: its index in `leaves`, if it is there */
    int64_t count;
} gather_list;

typedef struct {
    const job *job;
    const kd_tree *tree;
    paged_array leaves;
    device_buffer *pairs, *answers;
    /* For sorting a batch by page, when there is more than one. */
    pair_slots *order;
    leaf_pair *sorted_pairs;
    radius_answer *sorted_answers;
    gather_list gathered[2]; /* the queries and the targets */
} device_tree;

static void write_leaf(const void *source, int64_t leaf, void *panel, void *scratch)
{
    const device_tree *d = source;
    tree_normalized_panel(d->tree, d->job, leaf, panel, scratch);
}

static accel_status open_tree(job *j, arena *memory, const kd_tree *t, void **state, int64_t *batch)
{
    device_tree *d = arena_alloc_zeroed(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_tree){.job = j, .tree = t};
    *state = d;
    const int64_t answer_bytes = sizeof(radius_answer), width = t->metric->width;
    const int64_t cost = t->metric->norm == NORM_LP ? POWER_COST * width : width;
    const int64_t wanted =
        min(min(MAX_PAIRS, BATCH_COLUMNS / cost), (int64_t)t->leaves * t->leaves);
    *batch = max(2, min(wanted, device_buffer_budget(j) / answer_bytes));
    TRY(device_allocate(j, "the pairs", *batch * (int64_t)sizeof(leaf_pair), &d->pairs));
    TRY(device_allocate(j, "the answers", *batch * answer_bytes, &d->answers));
    const page_plan plan = {"the rows", t->leaves, panel_bytes(width + LIMIT_COLUMNS),
                            write_leaf, d,         .extra_streaming_buffers = 1};
    TRY(paged_array_create(&d->leaves, j, memory, &plan));
    if (d->leaves.count > 1) {
        d->order = arena_alloc(memory, *batch, sizeof *d->order);
        d->sorted_pairs = arena_alloc(memory, *batch, sizeof *d->sorted_pairs);
        d->sorted_answers = arena_alloc(memory, *batch, sizeof *d->sorted_answers);
    }
    for (int side = 0; side < 2 && d->leaves.resident < d->leaves.count; side++)
        d->gathered[side] =
            (gather_list){arena_alloc(memory, d->leaves.per_page, sizeof(int32_t)),
                          arena_alloc_zeroed(memory, t->leaves, sizeof(int32_t)), 0};
    return job_check_memory(j, memory);
}

/* Adds a leaf to its side's gather list, unless its page is on the device. Returns a number whose
 * remainder by the page length is the leaf's index in its buffer. */
static int32_t gather_leaf(device_tree *d, int side, int32_t leaf)
{
    gather_list *g = &d->gathered[side];
    if (leaf / d->leaves.per_page < d->leaves.resident)
        return leaf;
    if (g->indices[leaf] >= g->count || g->leaves[g->indices[leaf]] != leaf) {
        g->indices[leaf] = (int32_t)g->count;
        g->leaves[g->count++] = leaf;
    }
    return g->indices[leaf];
}

static accel_status fetch_side(job *j, device_tree *d, int side, int32_t leaf,
                               device_buffer **buffer)
{
    gather_list *g = &d->gathered[side];
    const int64_t count = g->count;
    g->count = 0;
    return count ? paged_array_gather(&d->leaves, j, side, g->leaves, count, buffer)
                 : paged_array_fetch(&d->leaves, j, leaf / d->leaves.per_page, buffer);
}

/* Tests pairs in one launch. Their queries must all lie in one page or all be on the gather list,
 * and likewise their targets. */
static accel_status test_together(job *j, device_tree *d, const leaf_pair *pairs, int64_t count,
                                  radius_answer *answers)
{
    const metric *m = d->tree->metric;
    device_buffer *queries, *targets;
    TRY(fetch_side(j, d, 0, pairs->queries, &queries));
    TRY(fetch_side(j, d, 1, pairs->targets, &targets));
    const kernel_argument arguments[] = {
        {.buffer = queries},
        {.buffer = targets},
        {.integer = (int32_t)d->leaves.per_page},
        {.integer = (int32_t)m->width},
        {.real = (float)m->power},
        {.buffer = d->pairs},
        {.buffer = d->answers},
    };
    TRY(device_write(j, d->pairs, 0, pairs, count * (int64_t)sizeof *pairs));
    const kernel_name name = kernel_for(j, "radius", m->norm);
    TRY(LAUNCH(j, name.text, count, arguments));
    return device_read(j, d->answers, answers, count * (int64_t)sizeof *answers);
}

static int compare_slots(const void *a, const void *b)
{
    const int64_t left = ((const pair_slots *)a)->slots, right = ((const pair_slots *)b)->slots;
    return (left > right) - (left < right);
}

static accel_status test_pairs(job *j, void *state, const leaf_pair *pairs, int64_t count,
                               radius_answer *answers)
{
    device_tree *d = state;
    const paged_array *pages = &d->leaves;
    if (pages->count == 1)
        return test_together(j, d, pairs, count, answers);

    for (int64_t i = 0; i < count; i++)
        d->order[i] = (pair_slots){paged_array_slot(pages, pairs[i].queries / pages->per_page) *
                                           pages->slots +
                                       paged_array_slot(pages, pairs[i].targets / pages->per_page),
                                   i};
    qsort(d->order, (size_t)count, sizeof *d->order, compare_slots);
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        for (; end < count && d->order[end].slots == d->order[begin].slots &&
               max(d->gathered[0].count, d->gathered[1].count) < pages->per_page;
             end++) {
            const leaf_pair pair = pairs[d->order[end].index];
            d->sorted_pairs[end - begin] = (leaf_pair){gather_leaf(d, 0, pair.queries),
                                                       gather_leaf(d, 1, pair.targets), pair.asked};
        }
        TRY(test_together(j, d, d->sorted_pairs, end - begin, d->sorted_answers));
        for (int64_t i = begin; i < end; i++)
            answers[d->order[i].index] = d->sorted_answers[i - begin];
    }
    return ACCEL_OK;
}

const radius_ops device_radius = {open_tree, test_pairs};
