/* Bin edges are the midpoints between a feature's distinct values if those are few, and quantiles
 * otherwise. The formulas round as those of NumPy and scikit-learn 1.9 do. */
#include "libaccel/algorithms/hist_gbdt/bin_edges.h"

#include "libaccel/core/sortable_bits.h"
#include "libaccel/core/sorting.h"

#include <float.h>
#include <inttypes.h>

enum {
    MAX_SAMPLED = 200000,
    TILE_FEATURES = 4,
    PREFETCH_ROWS = 16
};

/* Edges are capped at this, so that an infinite threshold can mean "split missing values from all
 * others". */
#define MAX_EDGE 1e300

typedef struct {
    double *tile; /* [feature][sampled row] */
    sort_item *items, *temp;
    double *cumulative; /* of the weights, in order of value */
} bin_scratch;

typedef struct {
    const boost_problem *problem;
    const accel_matrix *X;
    row_subset sample;
    const double *weights; /* by row of X, or null */
    bin_scratch *per_worker;
    accel_bins *bins;
} binning;

/* A feature's sampled values, ascending, without NaN or rows of no weight. */
typedef struct {
    const double *values;
    const sort_item *order;
    int64_t count;
} sorted_values;

static double value_at(const sorted_values *s, int64_t rank)
{
    return s->values[sort_item_index(s->order[rank])];
}

/* Sorts values whose sortable bits have the same upper half. */
static void sort_lower_halves(const double *values, sort_item *items, sort_item *temp,
                              int64_t count)
{
    const uint32_t first = (uint32_t)sortable_from_double(values[sort_item_index(items[0])]);
    uint32_t differing = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t lower = (uint32_t)sortable_from_double(values[sort_item_index(items[i])]);
        items[i] = sort_item_make(lower, sort_item_index(items[i]));
        differing |= lower ^ first;
    }
    if (radix_sort(items, temp, count, differing) == temp)
        memcpy(items, temp, count * sizeof *items);
}

static sorted_values sort_values(const binning *b, const bin_scratch *w, const double *values)
{
    int64_t count = 0;
    for (int64_t i = 0; i < b->sample.count; i++) {
        w->items[count] = sort_item_make((uint32_t)(sortable_from_double(values[i]) >> 32), i);
        count += !isnan(values[i]) && (!b->weights || b->weights[subset_row(&b->sample, i)] != 0);
    }
    sort_item *sorted = radix_sort(w->items, w->temp, count, UINT32_MAX);
    sort_item *temp = sorted == w->items ? w->temp : w->items;
    for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
        while (end < count && sort_item_key(sorted[end]) == sort_item_key(sorted[begin]))
            end++;
        if (end - begin > 1)
            sort_lower_halves(values, sorted + begin, temp, end - begin);
    }
    return (sorted_values){values, sorted, count};
}

/* Inserts a value in order, unless it is NaN or present. Returns false if that would exceed
 * `max_count`. */
static bool insert_value(accel_bins *bins, double value, int64_t max_count)
{
    int64_t low = 0;
    for (int64_t length = bins->count; length > 0; length /= 2)
        low += bins->values[low + length / 2] < value ? (length + 1) / 2 : 0;
    if (isnan(value) || (low < bins->count && bins->values[low] == value))
        return true;
    if (bins->count == max_count)
        return false;
    memmove(bins->values + low + 1, bins->values + low, (bins->count++ - low) * sizeof value);
    bins->values[low] = value;
    return true;
}

/* An edge between -inf and +inf is NaN, and is left out. */
static void add_edge(accel_bins *edges, double edge)
{
    (void)insert_value(edges, edge > MAX_EDGE ? MAX_EDGE : edge, INT64_MAX);
}

/* Returns false if there are more than `max_bins` distinct values. */
static bool add_midpoints(const sorted_values *s, int64_t max_bins, accel_bins *edges)
{
    int64_t steps = 0;
    for (int64_t rank = 1; rank < s->count; rank++) {
        const double below = value_at(s, rank - 1), above = value_at(s, rank);
        if (below == above)
            continue;
        if (++steps == max_bins)
            return false;
        add_edge(edges, (below + above) / 2);
    }
    return true;
}

/* NumPy's "averaged_inverted_cdf": the value at which the distribution function passes `level`, or
 * the midpoint of two values if it equals `level` between them. */
static double unweighted_quantile(const sorted_values *s, double level)
{
    const double rank = (double)s->count * level - 1;
    const int64_t below = clamp((int64_t)rank, 0, s->count - 2);
    const double low = value_at(s, below), high = value_at(s, below + 1);
    return high - (high - low) * (rank == (double)below ? 0.5 : 0);
}

static double weighted_quantile(const sorted_values *s, const double *cumulative, double level)
{
    const double wanted = level * cumulative[s->count - 1];
    int64_t rank = 0;
    for (int64_t end = s->count; rank < end;) {
        const int64_t middle = rank + (end - rank) / 2;
        if (cumulative[middle] < wanted)
            rank = middle + 1;
        else
            end = middle;
    }
    rank = min(rank, s->count - 1);
    if (cumulative[rank] - wanted > DBL_EPSILON)
        return value_at(s, rank);
    return (value_at(s, rank) + value_at(s, min(rank + 1, s->count - 1))) / 2;
}

static void find_edges(const binning *b, const bin_scratch *w, const double *values,
                       accel_bins *edges)
{
    const int64_t max_bins = b->problem->options.max_bins;
    const sorted_values s = sort_values(b, w, values);
    if (add_midpoints(&s, max_bins, edges))
        return;
    double total = 0;
    for (int64_t rank = 0; b->weights && rank < s.count; rank++)
        w->cumulative[rank] = total +=
            b->weights[subset_row(&b->sample, sort_item_index(s.order[rank]))];
    edges->count = 0;
    for (int64_t bin = 1; bin < max_bins; bin++) {
        const double level = (double)bin * (100.0 / (double)max_bins) / 100;
        add_edge(edges, b->weights ? weighted_quantile(&s, w->cumulative, level)
                                   : unweighted_quantile(&s, level));
    }
}

/* Lists a feature's categories. Sets their count to -1 if there are too many. */
static void find_categories(const binning *b, int64_t feature, accel_bins *categories)
{
    for (int64_t row = 0; row < b->X->rows && categories->count >= 0; row++)
        if (!insert_value(categories, matrix_value(b->X, row, feature),
                          b->problem->options.max_bins))
            categories->count = -1;
}

static void bin_tile(void *work, int64_t begin, int64_t end, int worker)
{
    const binning *b = work;
    const bin_scratch *w = &b->per_worker[worker];
    const accel_matrix X = *b->X;
    const row_subset sample = b->sample;
    for (int64_t i = 0; i < sample.count; i++) {
        const int64_t later = subset_row(&sample, min(i + PREFETCH_ROWS, sample.count - 1));
        __builtin_prefetch((const char *)X.data + (later * X.row_stride + begin * X.column_stride) *
                                                      (int64_t)type_bytes(X.type));
        for (int64_t feature = begin; feature < end; feature++)
            w->tile[(feature - begin) * sample.count + i] =
                matrix_value(&X, subset_row(&sample, i), feature);
    }
    for (int64_t feature = begin; feature < end; feature++)
        if (is_categorical(b->problem, feature))
            find_categories(b, feature, &b->bins[feature]);
        else
            find_edges(b, w, w->tile + (feature - begin) * sample.count, &b->bins[feature]);
}

static accel_status choose_sample(job *j, arena *memory, binning *b)
{
    const accel_boosting_options *o = &b->problem->options;
    const row_subset *training = &b->problem->training;
    b->sample = *training;
    b->weights = o->edge_row_count ? NULL : training->examples->weights;
    if (!o->edge_row_count && training->count <= MAX_SAMPLED)
        return ACCEL_OK;
    b->sample.count = o->edge_row_count ? o->edge_row_count : MAX_SAMPLED;
    int32_t *rows = arena_alloc(memory, b->sample.count, sizeof *rows);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < b->sample.count; i++)
        rows[i] = (int32_t)(o->edge_row_count
                                ? o->edge_rows[i]
                                : subset_row(training, random_below(o->seed, i, training->count)));
    b->sample.rows = rows;
    return ACCEL_OK;
}

static accel_status find_bins(job *j, arena *memory, const boost_problem *p, accel_bins *bins)
{
    binning b = {p, p->training.examples->X, .bins = NULL};
    TRY(choose_sample(j, memory, &b));
    const int64_t tile = clamp(p->features / j->threads, 1, TILE_FEATURES), rows = b.sample.count;
    const int workers = job_workers(j, p->features, tile);
    b.bins = arena_alloc_zeroed(memory, p->features, sizeof *b.bins);
    b.per_worker = arena_alloc(memory, workers, sizeof *b.per_worker);
    for (int worker = 0; worker < workers && b.per_worker; worker++)
        b.per_worker[worker] =
            (bin_scratch){arena_alloc(memory, tile * rows, sizeof(double)),
                          arena_alloc(memory, rows, sizeof(sort_item)),
                          arena_alloc(memory, rows, sizeof(sort_item)),
                          arena_alloc(memory, b.weights ? rows : 0, sizeof(double))};
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, p->features, tile, bin_tile, &b));
    for (int64_t feature = 0; feature < p->features; feature++)
        if (b.bins[feature].count < 0)
            return job_reject(j, "feature %" PRId64 " has more categories than max_bins, %" PRId64,
                              feature, p->options.max_bins);
    memcpy(bins, b.bins, p->features * sizeof *bins);
    return ACCEL_OK;
}

accel_status find_bin_edges(job *j, const boost_problem *p, accel_bins *bins)
{
    arena memory = {.returns_pages = p->training.count > MAX_SAMPLED / 4};
    const accel_status status = find_bins(j, &memory, p, bins);
    arena_release(&memory);
    return status;
}
