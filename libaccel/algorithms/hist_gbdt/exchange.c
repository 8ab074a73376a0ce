#include "libaccel/algorithms/hist_gbdt/exchange.h"

#include "libaccel/core/shards.h"

enum {
    /* In bytes. Beyond this, bandwidth sets the time and a larger batch gains nothing. */
    MAX_MESSAGE_BYTES = 8 << 20
};

histogram_exchange exchange_create(arena *memory, const binned_rows *rows, int64_t all_rows)
{
    const int64_t bytes = rows->group_offsets[rows->groups] * (int64_t)sizeof(histogram_bin);
    const int capacity = (int)clamp(MAX_MESSAGE_BYTES / bytes, 2, MAX_EXCHANGED);
    return (histogram_exchange){rows, capacity, .pairs_counts = all_rows <= INT32_MAX,
                                .wanted =
                                    arena_alloc(memory, capacity * rows->groups, sizeof(bool)),
                                .words = arena_alloc(memory, capacity, (size_t)bytes)};
}

void exchange_add(histogram_exchange *e, histogram_bin *histogram, const histogram_bin *parent,
                  const bool *wanted)
{
    memcpy(e->wanted + e->count * e->rows->groups, wanted, (size_t)e->rows->groups);
    e->parents[e->count] = parent;
    e->histograms[e->count++] = histogram;
}

/* A place in the message. */
typedef struct {
    int64_t *words;
    int64_t *counts; /* a word whose upper half is free for the next row count; or null */
} cursor;

/* Copies a feature group's bins into the message if `packs`, and else out of it. */
static inline __attribute__((always_inline)) cursor copy_group(const histogram_exchange *e,
                                                               cursor at, int index, int64_t group,
                                                               bool packs)
{
    const binned_rows *b = e->rows;
    const int64_t lanes = min(GROUP_FEATURES, b->features - group * GROUP_FEATURES);
    const histogram_bin *parent = e->parents[index];
    const bool pairs_counts = e->pairs_counts;
    for (int64_t bin = b->group_offsets[group], end = b->group_offsets[group + 1]; bin < end;
         bin++) {
        histogram_bin *h = &e->histograms[index][bin];
        if (!packs)
            *h = (histogram_bin){0};
        for (int64_t lane = 0; lane < lanes; lane++) {
            if (parent && parent[bin].rows[lane] == 0)
                continue;
            if (packs) {
                at.words[0] = h->gradients[lane];
                at.words[1] = h->hessians[lane];
                if (at.counts)
                    *at.counts += h->rows[lane] << 32;
                else
                    at.words[2] = h->rows[lane];
            } else {
                h->gradients[lane] = at.words[0];
                h->hessians[lane] = at.words[1];
                h->rows[lane] = at.counts      ? *at.counts >> 32
                                : pairs_counts ? at.words[2] & INT32_MAX
                                               : at.words[2];
            }
            at = at.counts ? (cursor){at.words + 2, NULL}
                           : (cursor){at.words + 3, pairs_counts ? at.words + 2 : NULL};
        }
    }
    return at;
}

/* Returns the number of words. */
static inline __attribute__((always_inline)) int64_t copy_batch(const histogram_exchange *e,
                                                                bool packs)
{
    cursor at = {e->words, NULL};
    for (int i = 0; i < e->count; i++)
        for (int64_t group = 0; group < e->rows->groups; group++)
            if (e->wanted[i * e->rows->groups + group])
                at = copy_group(e, at, i, group, packs);
    return at.words - e->words;
}

static accel_status sum_during(job *j, int64_t *words, int64_t count, const overlapped_work *work)
{
    const accel_shard *s = j->shards;
    const size_t bytes = (size_t)count * sizeof *words;
    TRY(shards_status(j, s->start_reduce(s->user, ACCEL_SUM_INT64, words, bytes)));
    const accel_status status = work->run(j, work->user);
    const bool summed = s->wait_reduce(s->user, words, bytes);
    return status == ACCEL_OK ? shards_status(j, summed) : status;
}

accel_status exchange_sum(job *j, histogram_exchange *e, const overlapped_work *work)
{
    if (e->count == 0)
        return ACCEL_OK;
    const int64_t count = copy_batch(e, true);
    TRY(work ? sum_during(j, e->words, count, work) : shards_sum_integers(j, e->words, count));
    copy_batch(e, false);
    e->count = 0;
    return ACCEL_OK;
}
