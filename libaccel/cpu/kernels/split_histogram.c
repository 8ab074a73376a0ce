/* The fill_histogram() kernel of libaccel/ops/exact_trees_kernels.h. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/wide.h"

enum {
    BLOCK_ROWS = 256,
    AHEAD = 4
};

/* Additions to one cell wait for each other. So where a few ranks leave most buckets unused,
 * consecutive rows add to different copies of the used ones. Returns the number of copies. */
INLINE int32_t count_copies(const quantized_node *q, int32_t span)
{
    enum {
        MAX_COPIES = 4,
        ROWS_PER_FOLDED_CELL = 8
    };
    const bool pays_off = span <= (1 << q->bucket_bits) / MAX_COPIES &&
                          (int64_t)span * q->counter_count * ROWS_PER_FOLDED_CELL <= q->count;
    return pays_off ? MAX_COPIES : 1;
}

INLINE void fold_copies(const quantized_node *q, int32_t span, int32_t copies, int32_t *histogram)
{
    for (int64_t counter = 0; counter < q->counter_count; counter++) {
        int32_t *cells = histogram + (counter << q->bucket_bits);
        for (int32_t rank = 0; rank < span; rank++)
            for (int32_t copy = 1; copy < copies; copy++) {
                cells[rank] += cells[copy * span + rank];
                cells[copy * span + rank] = 0;
            }
    }
}

typedef struct {
    const quantized_node *node;
    const int32_t *ranks;
    bucket_map map;
    ints copy_starts;
} cell_map;

/* Writes the cells of one update, for `count` rows from `first` on. AHEAD more may be read. */
INLINE void find_cells(const cell_map *m, int32_t update, int32_t first, int32_t count,
                       int32_t *cells)
{
    const quantized_node *q = m->node;
    const int32_t base = m->map.lowest - ((1 << m->map.shift) - 1);
    const int32_t *counters = q->counters + update * q->stride + first;
    int32_t i = 0;
    for (; i < count; i += FLOATS) {
        const ints steps = (load_ints(m->ranks + first + i) - base) >> m->map.shift;
        store_ints(cells + i, ((steps * m->map.factor + 0xFFFF) >> 16) + m->copy_starts +
                                  (ints)((unsigneds)load_ints(counters + i) << q->bucket_bits));
    }
    store_ints(cells + i, (ints){0});
}

// NOLINTBEGIN(bugprone-macro-parentheses,clang-analyzer-core.*)
/* Loading the next cells early keeps their addresses from waiting on these stores. */
#define DEFINE_SCATTER(name, type)                                                         \
    INLINE void name(const int32_t *cells, const type *addends, int32_t count, type *sums) \
    {                                                                                      \
        int64_t next[AHEAD] = {cells[0], cells[1], cells[2], cells[3]}, i = 0;             \
        for (; i + AHEAD <= count; i += AHEAD) {                                           \
            UNROLL                                                                         \
            for (int k = 0; k < AHEAD; k++) {                                              \
                sums[next[k]] += addends[i + k];                                           \
                next[k] = cells[i + k + AHEAD];                                            \
                __asm__ volatile("" : "+r"(next[k]));                                      \
            }                                                                              \
        }                                                                                  \
        for (; i < count; i++)                                                             \
            sums[cells[i]] += addends[i];                                                  \
    }
DEFINE_SCATTER(scatter_add, int32_t)
DEFINE_SCATTER(scatter_add_pairs, uint64_t)
// NOLINTEND(bugprone-macro-parentheses,clang-analyzer-core.*)

/* Makes the first two updates of a regression, to the weight and to the positive or the negative
 * deviations, with one 64-bit addition for each row. Only the first `used` buckets are reached. */
INLINE void add_weights_and_deviations(const cell_map *m, int32_t used, int32_t *histogram)
{
    const quantized_node *q = m->node;
    const int32_t buckets = 1 << q->bucket_bits;
    /* By counter, so the first third is not used. The weight is in the lower half of each sum. */
    _Alignas(64) uint64_t sums[3 << MAX_BUCKET_BITS], addends[BLOCK_ROWS];
    _Alignas(64) int32_t cells[BLOCK_ROWS + FLOATS];
    uint64_t *positive = sums + buckets, *negative = positive + buckets;
    for (int32_t i = 0; i < used; i += DOUBLES) {
        store_longs(positive + i, (longs){0});
        store_longs(negative + i, (longs){0});
    }
    for (int32_t first = 0; first < q->count; first += BLOCK_ROWS) {
        const int32_t count = (int32_t)min(BLOCK_ROWS, q->count - first);
        const int32_t *weights = q->increments + first, *deviations = weights + q->stride;
        find_cells(m, 1, first, count, cells);
        for (int32_t i = 0; i < count; i += DOUBLES) {
            half_floats low, high;
            memcpy(&low, weights + i, sizeof low);
            memcpy(&high, deviations + i, sizeof high);
            store_longs(addends + i, (longs)interleave(low, high));
        }
        scatter_add_pairs(cells, addends, count, sums);
    }
    for (int32_t i = 0; i < used; i += FLOATS) {
        const longs a = load_longs(positive + i), b = load_longs(positive + i + DOUBLES);
        const longs c = load_longs(negative + i), d = load_longs(negative + i + DOUBLES);
        const ints evens = 2 * lane_numbers();
        store_floats((float *)histogram + i,
                     shuffle((floats)((words)a + (words)c), (floats)((words)b + (words)d), evens));
        store_floats((float *)histogram + buckets + i, shuffle((floats)a, (floats)b, evens + 1));
        store_floats((float *)histogram + 2 * buckets + i,
                     shuffle((floats)c, (floats)d, evens + 1));
    }
}

void PER_ISA(fill_histogram)(const quantized_node *shared, const int32_t *ranks, rank_range range,
                             int32_t *histogram)
{
    const quantized_node q = *shared;
    const int32_t span = range.highest - range.lowest + 1, copies = count_copies(&q, span);
    const cell_map m = {&q, ranks, map_buckets(range, q.bucket_bits),
                        (lane_numbers() & (copies - 1)) * span};
    for (int64_t cell = 0; cell < histogram_cells(&q); cell += FLOATS)
        store_ints(histogram + cell, (ints){0});
    const bool is_regression = q.term_count > 0 && q.terms[0].negative_counter != NO_COUNTER;
    if (is_regression)
        add_weights_and_deviations(&m,
                                   copies > 1 ? (int32_t)round_up(copies * span, FLOATS)
                                              : buckets_used(range, q.bucket_bits),
                                   histogram);
    for (int32_t first = 0; first < q.count; first += BLOCK_ROWS)
        for (int32_t update = 2 * is_regression; update < q.updates; update++) {
            const int32_t count = (int32_t)min(BLOCK_ROWS, q.count - first);
            _Alignas(64) int32_t cells[BLOCK_ROWS + FLOATS];
            find_cells(&m, update, first, count, cells);
            scatter_add(cells, q.increments + update * q.stride + first, count, histogram);
        }
    if (copies > 1)
        fold_copies(&q, span, copies, histogram);
}
