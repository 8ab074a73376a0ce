/* Radix selection on the residuals' sortable bits. Each pass sums, by their next digit, the weights
 * of the rows that may still be a leaf's quantile. Threads and shards exchange only integer sums
 * and one extreme per leaf. */
#include "libaccel/algorithms/hist_gbdt/quantiles.h"

#include "libaccel/core/shards.h"
#include "libaccel/core/sortable_bits.h"

enum {
    CHUNK_ROWS = 16384,
    WIDEST_DIGIT = 11
};

typedef struct {
    uint64_t key;
    int32_t row, leaf;
} candidate;

typedef struct {
    uint64_t prefix;       /* of the quantile's key, with the undecided bits zero */
    int64_t target_weight; /* the cumulative weight to reach among the candidates */
    int64_t tied;          /* the total weight of the candidates */
    double fraction;       /* of the way to the next residual */
} selection;

typedef struct {
    const residuals *residuals;
    double weight_scale;
    candidate *candidates; /* each chunk's remaining ones are at its front */
    int64_t *kept;         /* by chunk */
    selection *selections;
    int decided, digit_bits;
    int64_t *weights;    /* [worker][leaf][digit] */
    uint64_t *next_keys; /* [worker][leaf]: the lowest key above the candidates' */
} radix_select;

static int64_t weight_at(const radix_select *s, int64_t row)
{
    const double *weights = s->residuals->weights;
    /* A positive weight never rounds to 0, or a leaf of light rows would have no quantile. */
    return weights ? max((int64_t)(weights[row] * s->weight_scale + 0.5), weights[row] > 0) : 1;
}

static void list_candidates(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const radix_select *s = work;
    const residuals r = *s->residuals;
    for (int64_t row = begin; row < end; row++)
        s->candidates[row] = (candidate){sortable_from_double(r.y[row] - r.scores[row]),
                                         (int32_t)row, r.leaves[row]};
    s->kept[begin / CHUNK_ROWS] = end - begin;
}

/* Drops the candidates that do not match their leaf's prefix, and sums the others' weights by
 * digit. */
static void filter_candidates(void *work, int64_t begin, int64_t end, int worker)
{
    const radix_select s = *(const radix_select *)work;
    const int64_t leaves = s.residuals->leaf_count;
    const uint64_t decided = s.decided ? UINT64_MAX << (64 - s.decided) : 0;
    int64_t *weights = s.weights + (worker * leaves << s.digit_bits);
    uint64_t *next_keys = s.next_keys + worker * leaves;
    for (int64_t chunk = begin; chunk < end; chunk++) {
        candidate *candidates = s.candidates + chunk * CHUNK_ROWS;
        int64_t kept = s.decided ? 0 : s.kept[chunk];
        for (int64_t i = 0; s.decided && i < s.kept[chunk]; i++) {
            const candidate c = candidates[i];
            const uint64_t prefix = s.selections[c.leaf].prefix;
            const uint64_t above = c.key | ((uint64_t)((c.key & decided) > prefix) - 1);
            if (above < next_keys[c.leaf])
                next_keys[c.leaf] = above;
            candidates[kept] = c;
            kept += (c.key & decided) == prefix;
        }
        s.kept[chunk] = kept;
        for (const candidate *c = candidates; s.digit_bits && c < candidates + kept; c++)
            weights[((int64_t)c->leaf << s.digit_bits) +
                    (int64_t)(c->key << s.decided >> (64 - s.digit_bits))] += weight_at(&s, c->row);
    }
}

static void set_target(const radix_select *s, selection *leaf, const int64_t *weights, double level)
{
    int64_t total = 0;
    for (int64_t digit = 0; digit < 1 << s->digit_bits; digit++)
        total += weights[digit];
    if (s->residuals->weights) {
        leaf->target_weight = clamp((int64_t)ceil(level * (double)total), 1, total);
        return;
    }
    const double rank = (double)(total - 1) * level;
    leaf->target_weight = (int64_t)rank + 1;
    leaf->fraction = rank - floor(rank);
}

static void decide_digit(const radix_select *s, selection *leaf, const int64_t *weights)
{
    uint64_t digit = 0;
    for (; digit + 1 < 1U << s->digit_bits && weights[digit] < leaf->target_weight; digit++)
        leaf->target_weight -= weights[digit];
    leaf->tied = weights[digit];
    leaf->prefix |= digit << (64 - s->decided - s->digit_bits);
}

static accel_status select_keys(job *j, radix_select *s, int workers, double level)
{
    const int64_t leaves = s->residuals->leaf_count;
    const int64_t chunks = divide_up(s->residuals->rows, CHUNK_ROWS);
    TRY(job_parallel(j, s->residuals->rows, CHUNK_ROWS, list_candidates, s));
    while (s->digit_bits) {
        const int64_t entries = leaves << s->digit_bits;
        memset(s->weights, 0, workers * entries * sizeof *s->weights);
        TRY(job_parallel(j, chunks, 1, filter_candidates, s));
        for (int worker = 1; worker < workers; worker++)
            for (int64_t i = 0; i < entries; i++)
                s->weights[i] += s->weights[worker * entries + i];
        TRY(shards_sum_integers(j, s->weights, entries));
        for (int64_t leaf = 0; leaf < leaves; leaf++) {
            if (s->decided == 0)
                set_target(s, &s->selections[leaf], s->weights + (leaf << s->digit_bits), level);
            decide_digit(s, &s->selections[leaf], s->weights + (leaf << s->digit_bits));
        }
        s->decided += s->digit_bits;
        s->digit_bits = (int)min(s->digit_bits, 64 - s->decided);
    }
    return job_parallel(j, chunks, 1, filter_candidates, s);
}

static double interpolate(const selection *s, double next, bool median)
{
    const double low = double_from_sortable(s->prefix),
                 high = s->target_weight < s->tied ? low : next;
    if (s->fraction == 0)
        return low;
    if (median)
        return (low + high) / 2;
    return s->fraction < 0.5 ? low + (high - low) * s->fraction
                             : high - (high - low) * (1 - s->fraction);
}

static accel_status find(job *j, arena *memory, const residuals *r, double level, bool median,
                         double *quantiles)
{
    const int workers = job_workers(j, r->rows, CHUNK_ROWS);
    const int64_t leaves = r->leaf_count;
    const int bits = (int)clamp(ilogb((double)r->all_rows / (double)leaves) - 3, 2, WIDEST_DIGIT);
    radix_select s = {.residuals = r,
                      .weight_scale = ldexp(1, (int)min(60 - ilogb(r->total_weight), 1023)),
                      .candidates = arena_alloc(memory, r->rows, sizeof *s.candidates),
                      .kept = arena_alloc(memory, divide_up(r->rows, CHUNK_ROWS), sizeof *s.kept),
                      .selections = arena_alloc_zeroed(memory, leaves, sizeof *s.selections),
                      .digit_bits = bits,
                      .weights = arena_alloc(memory, workers * leaves << bits, sizeof *s.weights),
                      .next_keys = arena_alloc(memory, workers * leaves, sizeof *s.next_keys)};
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < workers * leaves; i++)
        s.next_keys[i] = sortable_from_double(INFINITY);
    TRY(select_keys(j, &s, workers, 100 * level / 100));

    for (int64_t leaf = 0; leaf < leaves; leaf++) {
        quantiles[leaf] = -INFINITY;
        for (int worker = 0; worker < workers; worker++)
            quantiles[leaf] =
                fmax(quantiles[leaf], -double_from_sortable(s.next_keys[worker * leaves + leaf]));
    }
    TRY(shards_max(j, quantiles, leaves));
    for (int64_t leaf = 0; leaf < leaves; leaf++)
        quantiles[leaf] = interpolate(&s.selections[leaf], -quantiles[leaf], median);
    return ACCEL_OK;
}

accel_status quantiles_find(job *j, const residuals *r, double level, bool median,
                            double *quantiles)
{
    arena memory = {0};
    const accel_status status = find(j, &memory, r, level, median, quantiles);
    arena_release(&memory);
    return status;
}
