#include "libaccel/algorithms/hist_gbdt/exchange.h"

#include "libaccel/core/shards.h"

enum {
    /* In bytes. Beyond this, bandwidth sets the time and a larger batch gains nothing. */
    MAX_MESSAGE_BYTES = 8 << 20
};

histogram_exchange exchange_create(arena *memory, const binned_rows *rows)
{
    const int64_t bytes = rows->group_offsets[rows->groups] * (int64_t)sizeof(histogram_bin);
    const int capacity = (int)clamp(MAX_MESSAGE_BYTES / bytes, 2, MAX_EXCHANGED);
    return (histogram_exchange){
        rows, capacity, .wanted = arena_alloc(memory, capacity * rows->groups, sizeof(bool)),
        .words = arena_alloc(memory, capacity, (size_t)bytes)};
}

void exchange_add(histogram_exchange *e, histogram_bin *histogram, const bool *wanted)
{
    memcpy(e->wanted + e->count * e->rows->groups, wanted, (size_t)e->rows->groups);
    e->histograms[e->count++] = histogram;
}

/* Copies a feature group's bins into the message if `packs`, and else out of it. Returns the next
 * word of the message. */
static int64_t *copy_group(histogram_bin *hist, int64_t count, int64_t lanes, int64_t *words,
                           bool packs)
{
    if (lanes == GROUP_FEATURES) {
        memcpy(packs ? (void *)words : hist, packs ? (void *)hist : words, count * sizeof *hist);
        return words + count * 3 * lanes;
    }
    for (histogram_bin *entry = hist; entry < hist + count; entry++) {
        int64_t *parts[] = {entry->gradients, entry->hessians, entry->rows};
        for (int part = 0; part < 3; part++, words += lanes) {
            if (!packs)
                memset(parts[part], 0, sizeof entry->rows);
            memcpy(packs ? words : parts[part], packs ? parts[part] : words, lanes * sizeof *words);
        }
    }
    return words;
}

/* Returns the number of words. */
static int64_t copy_batch(const histogram_exchange *e, bool packs)
{
    const binned_rows *b = e->rows;
    int64_t *words = e->words;
    for (int i = 0; i < e->count; i++)
        for (int64_t group = 0; group < b->groups; group++)
            if (e->wanted[i * b->groups + group])
                words = copy_group(
                    e->histograms[i] + b->group_offsets[group], group_bin_count(b, group),
                    min(GROUP_FEATURES, b->features - group * GROUP_FEATURES), words, packs);
    return words - e->words;
}

accel_status exchange_sum(job *j, histogram_exchange *e)
{
    if (e->count == 0)
        return ACCEL_OK;
    TRY(shards_sum_integers(j, e->words, copy_batch(e, true)));
    copy_batch(e, false);
    e->count = 0;
    return ACCEL_OK;
}
