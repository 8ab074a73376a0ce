/* Walks of packed trees on a device. A group's trees lie end to end, cut into slabs. */
#include "libaccel/forest/pack.h"
#include "libaccel/opencl/device.h"

enum {
    /* For a slab, a batch's keys, and its leaves. That many walks also suit one launch. */
    BUFFER_BYTES = 64 << 20,
    WORD = sizeof(uint32_t)
};

typedef struct {
    int32_t first_word, root;
} tree_entry;

typedef struct {
    int64_t panel_keys, slab_words;
    int64_t first_set_key; /* in a panel */
    device_buffer **slabs, *trees, *sets, *keys, *leaves;
    uint32_t *staged_words; /* a slab's */
    tree_entry *staged_trees;
    int64_t word_count, tree_count, row_count; /* those loaded */
} device_forest;

static accel_status load_sets(job *j, const ranking *r, device_forest *d)
{
    const int64_t bytes = r ? r->set_count * (int64_t)sizeof *r->sets : 0;
    d->first_set_key = bytes ? r->first_set_column * PANEL : d->panel_keys;
    TRY(device_allocate(j, "the sets of categories", greatest(bytes, WORD), &d->sets));
    return bytes ? device_write(j, d->sets, 0, r->sets, bytes) : ACCEL_OK;
}

static accel_status open_forest(job *j, arena *memory, descent_shape *shape, void **state)
{
    const int64_t room = least(j->session->largest_buffer, BUFFER_BYTES) / WORD;
    shape->trees = clamp(room / GROUP_SIZE, 1, shape->trees);
    const int64_t panels =
        clamp(room / greatest(shape->panel_keys, shape->trees * PANEL), 1, shape->rows / PANEL);
    shape->rows = panels * PANEL;
    const int64_t slab_pairs = clamp(room / PAIR_WORDS, 1, shape->pairs);

    device_forest *d = *state = arena_take(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_forest){.panel_keys = shape->panel_keys, .slab_words = slab_pairs * PAIR_WORDS};
    d->slabs =
        arena_take_zeroed(memory, divide_up(shape->pairs, slab_pairs), sizeof(device_buffer *));
    d->staged_words = arena_take(memory, d->slab_words, WORD);
    d->staged_trees = arena_take(memory, shape->trees, sizeof *d->staged_trees);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "the trees", shape->trees * (int64_t)sizeof(tree_entry), &d->trees));
    TRY(load_sets(j, shape->ranking, d));
    TRY(device_allocate(j, "the rows", panels * shape->panel_keys * WORD, &d->keys));
    return device_allocate(j, "the leaves", shape->rows * shape->trees * WORD, &d->leaves);
}

static int64_t last_slab(const device_forest *d)
{
    return (d->word_count - 1) / d->slab_words;
}

static accel_status send_last_slab(job *j, device_forest *d)
{
    const int64_t slab = last_slab(d);
    if (!d->slabs[slab])
        TRY(device_allocate(j, "the trees", d->slab_words * WORD, &d->slabs[slab]));
    return device_write(j, d->slabs[slab], 0, d->staged_words,
                        (d->word_count - slab * d->slab_words) * WORD);
}

static accel_status load_trees(job *j, void *state, const packed_tree *trees, int64_t count)
{
    device_forest *d = state;
    d->tree_count = count;
    d->word_count = 0;
    for (int64_t t = 0; t < count; t++) {
        d->staged_trees[t] = (tree_entry){(int32_t)d->word_count, (int32_t)packed_root(&trees[t])};
        const int64_t words = trees[t].pairs * PAIR_WORDS;
        for (int64_t done = 0, run; done < words; done += run) {
            const int64_t used = d->word_count % d->slab_words;
            run = least(words - done, d->slab_words - used);
            memcpy(d->staged_words + used, trees[t].words + done, (size_t)run * WORD);
            d->word_count += run;
            if (used + run == d->slab_words)
                TRY(send_last_slab(j, d));
        }
    }
    if (d->word_count % d->slab_words != 0)
        TRY(send_last_slab(j, d));
    return device_write(j, d->trees, 0, d->staged_trees, count * (int64_t)sizeof(tree_entry));
}

static accel_status load_rows(job *j, void *state, const uint32_t *panels, int64_t count)
{
    device_forest *d = state;
    d->row_count = count;
    return device_write(j, d->keys, 0, panels, divide_up(count, PANEL) * d->panel_keys * WORD);
}

static accel_status descend(job *j, void *state, int32_t *leaves)
{
    const device_forest *d = state;
    for (int64_t slab = last_slab(d); slab >= 0; slab--) {
        const kernel_argument arguments[] = {
            {.buffer = d->slabs[slab]},
            {.integer = (int32_t)(slab * d->slab_words)},
            {.integer = (int32_t)d->slab_words},
            {.integer = slab < last_slab(d)},
            {.buffer = d->trees},
            {.integer = (int32_t)d->tree_count},
            {.buffer = d->sets},
            {.integer = (int32_t)d->first_set_key},
            {.buffer = d->keys},
            {.integer = (int32_t)d->row_count},
            {.integer = (int32_t)d->panel_keys},
            {.buffer = d->leaves},
        };
        const kernel_launch launch = {"descend",
                                      divide_up(d->row_count, GROUP_SIZE) * d->tree_count,
                                      arguments, sizeof arguments / sizeof *arguments};
        TRY(device_launch(j, &launch));
    }
    return device_read(j, d->leaves, leaves, d->tree_count * d->row_count * WORD);
}

const descent_ops device_descent = {open_forest, load_trees, load_rows, descend};
