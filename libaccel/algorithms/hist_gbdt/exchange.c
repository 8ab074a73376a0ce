#include "libaccel/algorithms/hist_gbdt/exchange.h"

#include "libaccel/core/shards.h"

enum {
    /* A longer message gains nothing: its time is that of its bytes. */
    MESSAGE_ROOM = 8 << 20
};

histogram_exchange exchange_create(arena *memory, const binned_rows *rows)
{
    const int64_t bytes = rows->band_starts[rows->bands] * (int64_t)sizeof(histogram_line);
    const int room = (int)clamp(MESSAGE_ROOM / bytes, 2, MAX_EXCHANGED);
    return (histogram_exchange){rows, room,
                                .wanted = arena_alloc(memory, room * rows->bands, sizeof(bool)),
                                .words = arena_alloc(memory, room, (size_t)bytes)};
}

void exchange_add(histogram_exchange *e, histogram_line *histogram, const bool *wanted)
{
    memcpy(e->wanted + e->count * e->rows->bands, wanted, (size_t)e->rows->bands);
    e->histograms[e->count++] = histogram;
}

static int64_t *move_band(histogram_line *lines, int64_t count, int64_t lanes, int64_t *words,
                          bool packs)
{
    if (lanes == BAND_FEATURES) {
        memcpy(packs ? (void *)words : lines, packs ? (void *)lines : words, count * sizeof *lines);
        return words + count * 3 * lanes;
    }
    for (histogram_line *line = lines; line < lines + count; line++) {
        int64_t *parts[] = {line->gradients, line->hessians, line->rows};
        for (int part = 0; part < 3; part++, words += lanes) {
            if (!packs)
                memset(parts[part], 0, sizeof line->rows);
            memcpy(packs ? words : parts[part], packs ? parts[part] : words, lanes * sizeof *words);
        }
    }
    return words;
}

/* Returns the number of words. */
static int64_t move_all(const histogram_exchange *e, bool packs)
{
    const binned_rows *b = e->rows;
    int64_t *words = e->words;
    for (int i = 0; i < e->count; i++)
        for (int64_t band = 0; band < b->bands; band++)
            if (e->wanted[i * b->bands + band])
                words =
                    move_band(e->histograms[i] + b->band_starts[band], band_lines(b, band),
                              min(BAND_FEATURES, b->features - band * BAND_FEATURES), words, packs);
    return words - e->words;
}

accel_status exchange_sum(job *j, histogram_exchange *e)
{
    if (e->count == 0)
        return ACCEL_OK;
    TRY(shards_sum_integers(j, e->words, move_all(e, true)));
    move_all(e, false);
    e->count = 0;
    return ACCEL_OK;
}
