/* Binned rows and their histograms, and what a backend does with them. */
#ifndef ACCEL_OPS_GRADIENT_HISTOGRAM_H
#define ACCEL_OPS_GRADIENT_HISTOGRAM_H

#include "libaccel/model/ensemble.h"
#include "libaccel/ops/backend.h"

enum {
    /* With more, a word has room to count so few rows that counting them apart is quicker. */
    SHARED_HESSIAN_BITS = 41,
    MAX_BINS = 256,     /* of a feature, with the one for missing values */
    BAND_FEATURES = 8,  /* share a histogram's lines, and are searched together */
    STRIP_FEATURES = 32 /* are stored together, row by row */
};

/* A row's *place* is its number among the training rows, or from `validation_begin` on among the
 * validation rows. The places in between hold bin 0, and belong to no leaf. */
typedef struct binned_rows {
    int64_t features, bands;
    int64_t training, validation_begin, places;
    /* Band b has lines band_starts[b] up to band_starts[b + 1] of a histogram: one for each bin of
     * its finest feature, and then the one that all its features use for missing values. */
    const int64_t *band_starts;
    const int64_t *has_missing; /* by feature: whether any shard has a training row that lacks it */
    /* The bins, in one or both of two layouts. A device reads the first and the CPU needs the
     * second, though it splits leaves sooner with both. */
    const uint8_t *columns; /* [feature][place] */
    /* [strip][place][strip_width()]. Features past the last hold 0, and 32 bytes past the end can
     * be read. */
    const uint8_t *strips;
    int64_t strip_places;  /* all places, or only the training rows if there are columns too */
    int64_t spare_columns; /* without columns: how many features the CPU may copy into one */
} binned_rows;

static inline int64_t band_lines(const binned_rows *b, int64_t band)
{
    return b->band_starts[band + 1] - b->band_starts[band];
}

static inline int missing_bin(const binned_rows *b, int64_t feature)
{
    return (int)band_lines(b, feature / BAND_FEATURES) - 1;
}

/* A power of two, so that no row straddles a cache line. */
static inline int64_t strip_width(const binned_rows *b, int64_t strip)
{
    int64_t width = 4;
    while (width < min(STRIP_FEATURES, b->features - strip * STRIP_FEATURES))
        width *= 2;
    return width;
}

static inline int64_t strip_offset(const binned_rows *b, int64_t strip)
{
    return strip * b->strip_places * STRIP_FEATURES;
}

/* The first two derivatives of a row's weighted loss. */
typedef struct slope {
    float gradient, hessian;
} slope;

/* A slope counts as itself times these powers of two, rounded to the nearest integer, or the even
 * one. The magnitudes of all rows' integers sum to under 2^63. */
typedef struct slope_units {
    double gradient_scale, hessian_scale; /* both are normal float32 numbers too */
    int hessian_bits; /* every hessian counts from 0 to 2^this; 64 if some are negative */
} slope_units;

/* One bin of each feature of a band. The lanes past the last feature may hold any sums of rows. */
typedef struct histogram_line {
    int64_t gradients[BAND_FEATURES], hessians[BAND_FEATURES], rows[BAND_FEATURES];
} histogram_line;

static inline void set_add(accel_category_set *set, int member)
{
    set->words[member / 32] |= 1U << member % 32;
}

/* Is shown a band's finished lines, on any thread. */
typedef void (*band_visitor)(void *user, int64_t band, const histogram_line *lines, int worker);

/* A request for the histogram of a leaf's training rows. */
typedef struct count_request {
    int32_t leaf;
    const bool *wanted; /* for each band; the others' lines may be left with anything in them */
    /* Only a backend `on_host` gets a visitor, and then perhaps nothing to write into. */
    histogram_line *into;
    band_visitor visit;
    void *user;
} count_request;

/* A backend keeps the rows of each leaf of the tree that is growing. */
typedef struct gradient_histogram_ops {
    /* Trees have about `max_leaves` at most. There may be no rows, of either kind. */
    accel_status (*open)(job *j, arena *memory, const binned_rows *rows, int64_t max_leaves,
                         void **state);
    /* Puts all rows in leaf 0. `slopes` has one for each training row, and outlasts the tree. */
    accel_status (*start_tree)(job *j, void *state, const slope *slopes, const slope_units *units);
    /* Moves the rows whose bins are not in `left` to a new leaf, which takes the next number. */
    accel_status (*split)(job *j, void *state, int32_t leaf, int64_t feature,
                          const accel_category_set *left);
    accel_status (*count)(job *j, void *state, const count_request *t);
    /* Writes the leaf at each place; at those between the two kinds of row, 0 or nothing. */
    accel_status (*label)(job *j, void *state, int32_t *leaves);
} gradient_histogram_ops;

#endif
