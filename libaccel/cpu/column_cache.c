#include "libaccel/cpu/column_cache.h"

#define USAGE_DECAY 0.95

column_cache column_cache_create(arena *memory, const binned_rows *rows)
{
    const column_cache c = {
        rows, arena_alloc_zeroed(memory, rows->features, sizeof *c.usage),
        arena_alloc(memory, rows->max_cached_columns, sizeof *c.cached_features),
        arena_alloc(memory, rows->max_cached_columns, (size_t)rows->padded_rows)};
    for (int64_t column = 0; c.cached_features && column < rows->max_cached_columns; column++)
        c.cached_features[column] = -1;
    return c;
}

void column_cache_start_tree(const column_cache *c)
{
    for (int64_t feature = 0; c->rows->max_cached_columns && feature < c->rows->features; feature++)
        c->usage[feature] *= USAGE_DECAY;
}

typedef struct {
    strided_bins from;
    uint8_t *to;
} packing;

static void pack_bins(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const packing p = *(const packing *)work;
    for (int64_t position = begin; position < end; position++)
        p.to[position] = p.from.bins[position * p.from.stride];
}

static double usage_of(const column_cache *c, int64_t column)
{
    return c->cached_features[column] < 0 ? -1 : c->usage[c->cached_features[column]];
}

accel_status column_cache_fetch(job *j, const column_cache *c, int64_t feature, int64_t count,
                                strided_bins *bins)
{
    const binned_rows *b = c->rows;
    if (b->columns) {
        *bins = (strided_bins){b->columns + feature * b->padded_rows, 1};
        return ACCEL_OK;
    }
    const int64_t block = feature / BLOCK_FEATURES;
    *bins = (strided_bins){b->feature_blocks + feature_block_offset(b, block) +
                               feature % BLOCK_FEATURES,
                           feature_block_width(b, block)};
    if (!b->max_cached_columns)
        return ACCEL_OK;
    c->usage[feature] += (double)count;
    int64_t column = 0;
    for (int64_t other = 1; other < b->max_cached_columns && c->cached_features[column] != feature;
         other++)
        if (c->cached_features[other] == feature || usage_of(c, other) < usage_of(c, column))
            column = other;
    uint8_t *packed = c->columns + column * b->padded_rows;
    if (c->cached_features[column] != feature) {
        /* Copying a column costs about as much as partitioning all rows. */
        if (c->usage[feature] < usage_of(c, column) + (double)b->padded_rows)
            return ACCEL_OK;
        TRY(job_parallel(j, b->padded_rows, 1 << 16, pack_bins, &(packing){*bins, packed}));
        c->cached_features[column] = feature;
    }
    *bins = (strided_bins){packed, 1};
    return ACCEL_OK;
}
