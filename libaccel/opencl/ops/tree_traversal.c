/* Traversing packed trees on a device. A group's trees are concatenated, and cut into pages. */
#include "libaccel/ops/tree_traversal.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <string.h>

enum {
    /* The limit for each buffer: a page of trees, a batch's rows, and its leaves. It also keeps one
     * launch to a suitable length. */
    BUFFER_BYTES = 64 << 20,
    WORD = sizeof(uint32_t)
};

typedef struct {
    uint32_t first_word, root, first_set_word;
} tree_entry;

typedef struct {
    int64_t panel_size;
    paged_array pairs;
    device_buffer *trees, *sets, *encoded, *leaves;
    uint32_t *staged_words, *staged_sets; /* a group's */
    tree_entry *staged_trees;
    int64_t tree_count, row_count; /* those loaded */
} device_forest;

/* Allocates the buffer of category sets. Trees with float64 splits share theirs, which are uploaded
 * here; other trees' are uploaded with each group. */
static accel_status open_sets(job *j, const traversal_shape *shape, device_forest *d)
{
    const accel_category_set *shared = shape->shared_sets;
    const int64_t bytes = shared ? shape->shared_set_count * (int64_t)sizeof *shared
                                 : shape->pairs * shape->set_words * WORD;
    TRY(device_allocate(j, "the sets of categories", max(bytes, WORD), &d->sets));
    return shared && bytes ? device_write(j, d->sets, 0, shared, bytes) : ACCEL_OK;
}

static accel_status open_forest(job *j, arena *memory, traversal_shape *shape, void **state)
{
    const int64_t buffer_words = min(device_buffer_budget(j), BUFFER_BYTES) / WORD;
    shape->trees = clamp(buffer_words / GROUP_SIZE, 1, shape->trees);
    const int64_t panels =
        clamp(buffer_words / max(shape->panel_size, shape->trees * PANEL), 1, shape->rows / PANEL);
    shape->rows = panels * PANEL;
    /* A group's sets are not cut into pages, since a node and its set must be there together. */
    if (shape->set_words)
        shape->pairs = clamp(buffer_words / shape->set_words, shape->max_tree_nodes, shape->pairs);

    device_forest *d = *state = arena_alloc(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_forest){.panel_size = shape->panel_size};
    d->staged_words = arena_alloc(memory, shape->pairs, PAIR_WORDS * WORD);
    d->staged_sets = arena_alloc(memory, shape->pairs * shape->set_words, WORD);
    d->staged_trees = arena_alloc(memory, shape->trees, sizeof *d->staged_trees);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "the trees", shape->trees * (int64_t)sizeof(tree_entry), &d->trees));
    TRY(open_sets(j, shape, d));
    TRY(device_allocate(j, "the rows", panels * shape->panel_size * WORD, &d->encoded));
    TRY(device_allocate(j, "the leaves", shape->rows * shape->trees * WORD, &d->leaves));
    const page_plan plan = {"the trees", shape->pairs, PAIR_WORDS * WORD, .source = d->staged_words,
                            .max_per_page = BUFFER_BYTES / WORD / PAIR_WORDS};
    return paged_array_create(&d->pairs, j, memory, &plan);
}

static accel_status load_trees(job *j, void *state, const packed_tree *trees, int64_t count)
{
    device_forest *d = state;
    d->tree_count = count;
    int64_t pairs = 0, set_words = 0;
    for (int64_t t = 0; t < count; t++) {
        d->staged_trees[t] = (tree_entry){(uint32_t)(pairs * PAIR_WORDS), packed_root(&trees[t]),
                                          (uint32_t)set_words};
        memcpy(d->staged_words + pairs * PAIR_WORDS, trees[t].words,
               (size_t)trees[t].pairs * PAIR_WORDS * WORD);
        memcpy(d->staged_sets + set_words, trees[t].sets, (size_t)trees[t].set_words * WORD);
        pairs += trees[t].pairs;
        set_words += trees[t].set_words;
    }
    if (set_words)
        TRY(device_write(j, d->sets, 0, d->staged_sets, set_words * WORD));
    paged_array_renew(&d->pairs, pairs);
    return device_write(j, d->trees, 0, d->staged_trees, count * (int64_t)sizeof(tree_entry));
}

static accel_status load_rows(job *j, void *state, const uint32_t *panels, int64_t count)
{
    device_forest *d = state;
    d->row_count = count;
    return device_write(j, d->encoded, 0, panels, divide_up(count, PANEL) * d->panel_size * WORD);
}

static accel_status traverse(job *j, void *state, int32_t *leaves)
{
    const device_forest *d = state;
    const int64_t last = (d->pairs.plan.items - 1) / d->pairs.per_page,
                  page_words = d->pairs.per_page * PAIR_WORDS;
    /* Children precede their parents, so going through the pages backwards finishes every path. */
    for (int64_t page = last; page >= 0; page--) {
        device_buffer *words;
        TRY(paged_array_fetch(&d->pairs, j, page, &words));
        const kernel_argument arguments[] = {
            {.buffer = words},
            {.integer = (int32_t)(page * page_words)},
            {.integer = (int32_t)page_words},
            {.integer = page < last},
            {.buffer = d->trees},
            {.integer = (int32_t)d->tree_count},
            {.buffer = d->sets},
            {.buffer = d->encoded},
            {.integer = (int32_t)d->row_count},
            {.integer = (int32_t)d->panel_size},
            {.buffer = d->leaves},
        };
        TRY(LAUNCH(j, "traverse_trees", divide_up(d->row_count, GROUP_SIZE) * d->tree_count,
                   arguments));
    }
    return device_read(j, d->leaves, leaves, d->tree_count * d->row_count * WORD);
}

const traversal_ops device_traversal = {open_forest, load_trees, load_rows, traverse};
