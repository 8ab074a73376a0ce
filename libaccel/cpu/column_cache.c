#include "libaccel/cpu/column_cache.h"

#define KEPT_USE 0.95

column_cache column_cache_create(arena *memory, const binned_rows *rows)
{
    const column_cache c = {rows, arena_alloc_zeroed(memory, rows->features, sizeof *c.uses),
                            arena_alloc(memory, rows->spare_columns, sizeof *c.tenants),
                            arena_alloc(memory, rows->spare_columns, (size_t)rows->places)};
    for (int64_t column = 0; c.tenants && column < rows->spare_columns; column++)
        c.tenants[column] = -1;
    return c;
}

void column_cache_start_tree(const column_cache *c)
{
    for (int64_t feature = 0; c->rows->spare_columns && feature < c->rows->features; feature++)
        c->uses[feature] *= KEPT_USE;
}

typedef struct {
    spaced_bins from;
    uint8_t *to;
} packing;

static void pack_bins(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const packing p = *(const packing *)work;
    for (int64_t place = begin; place < end; place++)
        p.to[place] = p.from.bins[place * p.from.stride];
}

static double use_of(const column_cache *c, int64_t column)
{
    return c->tenants[column] < 0 ? -1 : c->uses[c->tenants[column]];
}

accel_status column_cache_fetch(job *j, const column_cache *c, int64_t feature, int64_t count,
                                spaced_bins *bins)
{
    const binned_rows *b = c->rows;
    if (b->columns) {
        *bins = (spaced_bins){b->columns + feature * b->places, 1};
        return ACCEL_OK;
    }
    const int64_t strip = feature / STRIP_FEATURES;
    *bins = (spaced_bins){b->strips + strip_offset(b, strip) + feature % STRIP_FEATURES,
                          strip_width(b, strip)};
    if (!b->spare_columns)
        return ACCEL_OK;
    c->uses[feature] += (double)count;
    int64_t column = 0;
    for (int64_t other = 1; other < b->spare_columns && c->tenants[column] != feature; other++)
        if (c->tenants[other] == feature || use_of(c, other) < use_of(c, column))
            column = other;
    uint8_t *packed = c->columns + column * b->places;
    if (c->tenants[column] != feature) {
        /* Packing costs about as much as splitting all rows. */
        if (c->uses[feature] < use_of(c, column) + (double)b->places)
            return ACCEL_OK;
        TRY(job_parallel(j, b->places, 1 << 16, pack_bins, &(packing){*bins, packed}));
        c->tenants[column] = feature;
    }
    *bins = (spaced_bins){packed, 1};
    return ACCEL_OK;
}
