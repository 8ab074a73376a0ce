/* Rows as packed trees see them. A *key* is an integer that orders as its float32 value does, so
 * one unsigned comparison makes any split, on any device.
 *
 * A panel holds PANEL rows, column by column. Column 0 is all zeros, and column 1 + f has feature
 * f, with NaN as the greatest key. If X has a NaN, the features follow again with it as the least.
 * A categorical feature's key, in its first column, is its code plus one, or 0 if it is missing.
 */
#ifndef ACCEL_TREE_PREDICT_ENCODED_ROWS_H
#define ACCEL_TREE_PREDICT_ENCODED_ROWS_H

#include "libaccel/core/panel.h"
#include "libaccel/core/sortable_bits.h"
#include "libaccel/core/table.h"
#include "libaccel/model/ensemble.h"

typedef uint32_t row_key;

enum {
    INFINITY_BITS = 0x7F800000
};

typedef struct key_layout {
    int64_t features;
    bool missing; /* whether X has a NaN */
} key_layout;

/* Rejects infinity, and a numeric feature's value that rounds to it. */
accel_status keys_survey(job *j, const accel_ensemble *e, const accel_matrix *X,
                         key_layout *layout);

/* Fills the panels of rows [begin, end). The last row also stands in the spare lanes. */
void keys_write(const job *j, const accel_ensemble *e, const accel_matrix *X, key_layout layout,
                int64_t begin, int64_t end, row_key *panels);

static inline int64_t keys_per_panel(key_layout layout)
{
    return (1 + (layout.missing ? 2 : 1) * layout.features) * PANEL;
}

static inline int64_t key_column(key_layout layout, int64_t feature, bool missing_left)
{
    return 1 + feature + (layout.missing & missing_left) * layout.features;
}

static inline bool bits_are_nan(int32_t bits)
{
    return (bits & INT32_MAX) > INFINITY_BITS;
}

/* The greatest key that goes left. No value is at most a threshold of NaN. */
static inline row_key threshold_key(double threshold)
{
    const float nearest = (float)threshold;
    return isnan(nearest) ? 0 : sortable_from_bits(float_bits(nearest)) - (nearest > threshold);
}

#endif
