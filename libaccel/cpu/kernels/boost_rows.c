/* Histogram boosting's passes over rows: binning, partitioning and building histograms. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/cpu/kernels/wide.h"

/* Returns how many of 16 ascending edges lie below the value. The last edge is never counted. */
INLINE int edges_below(const float *edges, floats shifted)
{
    uint32_t reached = 0;
    UNROLL
    for (int i = 0; i < 16; i += FLOATS)
        reached |= at_most(shifted, load_floats(edges + i)) << i;
    return __builtin_ctz(reached | 1U << 15);
}

void PER_ISA(bin_values)(const edge_table *f, const double *values, int64_t count, int missing,
                         uint8_t *bins)
{
    const double origin = f->origin;
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i];
        const floats shifted = splat(shifted_float32(value, origin));
        int bin = 16 * edges_below(f->coarse, shifted);
        bin += edges_below(f->fine + bin, shifted);
        /* Step past the edges that differ from the value only in float64. */
        while (f->edges[bin] < value)
            bin++;
        bins[i] = (uint8_t)(value == value ? bin : missing);
    }
}

/* Partitions 32 rows. Their sides are all looked up first, so no load waits for a store's
 * address. */
INLINE void partition_block(const uint16_t *rows, strided_bins column, const uint32_t *goes_left,
                            const compaction_table *compactions, uint16_t **left, uint16_t **right)
{
    uint32_t masks[4] = {0};
    UNROLL
    for (int i = 7; i >= 0; i--) {
        UNROLL
        for (int part = 0; part < 4; part++)
            masks[part] =
                2 * masks[part] + goes_left[column.bins[rows[8 * part + i] * column.stride]];
    }
    UNROLL
    for (int part = 0; part < 4; part++) {
        const uint32_t mask = masks[part];
        const sixteen_bytes eight = load_sixteen(rows + 8 * part);
        store_reordered(*left, eight, compactions->bytes[mask]);
        store_reordered(*right, eight, compactions->bytes[mask ^ 255]);
        *left += __builtin_popcount(mask);
        *right += 8 - __builtin_popcount(mask);
    }
}

INLINE int64_t partition(uint16_t *rows, int64_t count, strided_bins column,
                         const uint32_t *goes_left, const compaction_table *compactions,
                         uint16_t *temp)
{
    uint16_t *left = rows, *right = temp;
    int64_t i = 0;
    for (; LOOKS_UP_BYTES && i + 32 <= count; i += 32) {
        /* Rows ascend, so in a contiguous column every eighth row covers most of the coming cache
         * lines. */
        const int64_t distance = column.stride == 1 ? 192 : 64, step = column.stride == 1 ? 8 : 1;
        for (int64_t later = i + distance; later < min(i + distance + 32, count); later += step)
            __builtin_prefetch(column.bins + rows[later] * column.stride);
        partition_block(rows + i, column, goes_left, compactions, &left, &right);
    }
    for (; i < count; i++) {
        const uint16_t row = rows[i];
        const uint32_t side = goes_left[column.bins[row * column.stride]];
        *left = *right = row;
        left += side;
        right += 1 - side;
    }
    memcpy(left, temp, (size_t)(right - temp) * sizeof *temp);
    return left - rows;
}

int64_t PER_ISA(partition_rows)(uint16_t *rows, int64_t count, strided_bins column,
                                const uint32_t *goes_left, const compaction_table *compactions,
                                uint16_t *temp)
{
    if (column.stride == 1)
        return partition(rows, count, (strided_bins){column.bins, 1}, goes_left, compactions, temp);
    return partition(rows, count, column, goes_left, compactions, temp);
}

INLINE longs alternating(int64_t even, int64_t odd)
{
    longs v;
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++)
        v[lane] = lane % 2 ? odd : even;
    return v;
}

/* Quantizes the rows' gradient pairs into addends, and pads them with zeros to a multiple of
 * POSITION_PADDING. */
static void make_addends(const accumulate_problem *p, const int32_t *positions, int64_t count)
{
    const doubles scales = choose_doubles(alternating(-1, 0), splat_double(p->gradient_scale),
                                          splat_double(p->hessian_scale));
    const words shifts = (words)alternating(0, p->count_bits);
    const words one_row = (words)alternating(0, p->count_bits > 0);
    const gradient_pair *gpairs = p->gpairs;
    packed_bin *addends = p->scratch->addends;
    for (int64_t i = 0; i < count; i += DOUBLES / 2) {
        int64_t pairs __attribute__((vector_size(2 * FLOATS)));
        UNROLL
        for (int row = 0; row < DOUBLES / 2; row++) {
            int64_t pair;
            memcpy(&pair, gpairs + positions[i + row], sizeof pair);
            pairs[row] = pair;
        }
        const longs quantized = round_to_longs(widen_floats((const float *)&pairs) * scales);
        store_longs(addends + i, (longs)(((words)quantized << shifts) + one_row));
    }
    for (int64_t i = count; i % POSITION_PADDING; i++)
        addends[i] = (packed_bin){0};
}

/* Gathers the rows' bin indices into one array per feature tuple. */
static void gather_tuples(const accumulate_problem *p, const int32_t *positions, int64_t count)
{
    const uint8_t *bins = p->bins;
    const int64_t stride = p->stride, tuples = p->tuples;
    gather_scratch *scratch = p->scratch;
    for (int64_t i = 0; i < count; i += FLOATS) {
        const float *rows[FLOATS];
        UNROLL
        for (int row = 0; row < FLOATS; row++)
            rows[row] = (const float *)(bins + positions[i + row] * stride);
        for (int64_t tuple = 0; tuple < tuples; tuple += 4) {
            floats v[4];
            UNROLL
            for (int k = 0; k < 4; k++)
                v[k] = load_quads(rows + k, tuple);
            transpose_quads(v);
            UNROLL
            for (int k = 0; k < 4; k++)
                store_floats((float *)&scratch->tuples[tuple + k][i], v[k]);
        }
    }
}

/* Accumulates eight rows. `ahead` holds the next row's bin indices: loading them early keeps the
 * packed bins' addresses from waiting on earlier stores. */
INLINE void accumulate_eight(packed_bin (*packed)[TUPLE_FEATURES], const packed_bin *addends,
                             const uint8_t *bins, size_t ahead[TUPLE_FEATURES])
{
    UNROLL
    for (int row = 0; row < 8; row++) {
        const packed_bin addend = addends[row];
        UNROLL
        for (int feature = 0; feature < TUPLE_FEATURES; feature++) {
            packed_bin *entry = packed[ahead[feature]];
            /* Without this, the compiler spends a register or an addition on each feature's
             * offset. */
            __asm__ volatile("" : "+r"(entry));
            entry[feature] += addend;
            ahead[feature] = bins[(row + 1) * TUPLE_FEATURES + feature];
        }
    }
}

/* Accumulates a chunk of rows for one feature tuple, whose packed bins take 16 kB and so stay in
 * the L1 cache. For every eight rows, it prefetches `fetched` rows of the next chunk. */
static __attribute__((noinline)) void accumulate_tuple(const accumulate_problem *p, int64_t tuple,
                                                       int64_t count, const int32_t *next,
                                                       int64_t fetched)
{
    packed_bin(*packed)[TUPLE_FEATURES] = p->packed[tuple];
    __asm__("" : "+r"(packed));
    const uint8_t *bins = (const uint8_t *)p->scratch->tuples[tuple];
    size_t ahead[TUPLE_FEATURES] = {bins[0], bins[1], bins[2], bins[3]};
    for (const packed_bin *addends = p->scratch->addends, *end = addends + count; addends < end;
         addends += 8, bins += 8 * TUPLE_FEATURES) {
        for (const int32_t *stop = next + fetched; next < stop; next++) {
            __builtin_prefetch(p->bins + *next * p->stride, 0, 2);
            __builtin_prefetch(p->gpairs + *next, 0, 2);
        }
        accumulate_eight(packed, addends, bins, ahead);
    }
}

/* The same for two tuples with few bins. Consecutive rows often share such a bin, and each addition
 * to it waits for the last. Eight features give the processor enough to do meanwhile. */
static __attribute__((noinline)) void accumulate_two_tuples(const accumulate_problem *p,
                                                            int64_t tuple, int64_t count,
                                                            const int32_t *next, int64_t fetched)
{
    packed_bin(*packed)[TUPLE_FEATURES] = p->packed[tuple];
    __asm__("" : "+r"(packed));
    const uint8_t *bins = (const uint8_t *)p->scratch->tuples[tuple];
    for (const packed_bin *addends = p->scratch->addends, *end = addends + count; addends < end;
         addends += 8, bins += 8 * TUPLE_FEATURES) {
        for (const int32_t *stop = next + fetched; next < stop; next++) {
            __builtin_prefetch(p->bins + *next * p->stride, 0, 2);
            __builtin_prefetch(p->gpairs + *next, 0, 2);
        }
        UNROLL
        for (int row = 0; row < 8; row++) {
            const packed_bin addend = addends[row];
            size_t own[2 * TUPLE_FEATURES];
            UNROLL
            for (int i = 0; i < 2 * TUPLE_FEATURES; i++)
                own[i] = bins[i / TUPLE_FEATURES * sizeof p->scratch->tuples[0] +
                              row * TUPLE_FEATURES + i % TUPLE_FEATURES];
            UNROLL
            for (int i = 0; i < 2 * TUPLE_FEATURES; i++) {
                packed_bin *entry = packed[own[i]];
                __asm__ volatile("" : "+r"(entry));
                entry[i / TUPLE_FEATURES * MAX_BINS * TUPLE_FEATURES + i % TUPLE_FEATURES] +=
                    addend;
            }
        }
    }
}

static void accumulate_chunk(const accumulate_problem *p, int64_t count, const int32_t *next,
                             int64_t coming)
{
    const int64_t eights = divide_up(count, 8);
    for (int64_t tuple = 0, left = coming / eights, taken; tuple < p->tuples; tuple += taken) {
        taken = tuple >= p->narrow_from && tuple + 1 < p->tuples ? 2 : 1;
        const int64_t fetched = divide_up(taken * left, p->tuples - tuple);
        (taken == 2 ? accumulate_two_tuples : accumulate_tuple)(p, tuple, count, next, fetched);
        next += fetched * eights;
        left -= fetched;
    }
}

void PER_ISA(accumulate_packed_bins)(const accumulate_problem *p, const int32_t *positions,
                                     int64_t count)
{
    for (int64_t first = 0; first < count; first += GATHER_ROWS) {
        const int64_t rows = min(GATHER_ROWS, count - first);
        make_addends(p, positions + first, rows);
        gather_tuples(p, positions + first, round_up(rows, 8));
        accumulate_chunk(p, rows, positions + first + rows, min(count - first - rows, GATHER_ROWS));
    }
}

INLINE void store_or_add(int64_t *to, longs sums, bool adds)
{
    store_longs(to, adds ? load_longs(to) + sums : sums);
}

INLINE void flush(packed_bin (*packed)[MAX_BINS][TUPLE_FEATURES], int count_bits, bool adds,
                  histogram_bin *hist, int64_t count)
{
    const int64_t count_mask = ((int64_t)1 << count_bits) - 1;
    for (int64_t bin = 0; bin < count; bin++) {
        UNROLL
        for (int lane = 0; lane < GROUP_FEATURES; lane += DOUBLES) {
            const int later = lane + DOUBLES / 2;
            packed_bin *low = &packed[lane / TUPLE_FEATURES][bin][lane % TUPLE_FEATURES];
            packed_bin *high = &packed[later / TUPLE_FEATURES][bin][later % TUPLE_FEATURES];
            const longs a = load_longs(low), b = load_longs(high),
                        shared = alternate_longs(a, b, 1);
            store_longs(low, (longs){0});
            store_longs(high, (longs){0});
            store_or_add(hist[bin].gradients + lane, alternate_longs(a, b, 0), adds);
            store_or_add(hist[bin].hessians + lane, (longs)((words)shared >> count_bits), adds);
            store_or_add(hist[bin].rows + lane, shared & count_mask, adds);
        }
    }
}

void PER_ISA(flush_packed_bins)(packed_bin (*packed)[MAX_BINS][TUPLE_FEATURES], int count_bits,
                                bool adds, histogram_bin *hist, int64_t count)
{
    if (adds)
        flush(packed, count_bits, true, hist, count);
    else
        flush(packed, count_bits, false, hist, count);
}

void PER_ISA(add_histogram)(histogram_bin *hist, const histogram_bin *other, int64_t count,
                            bool subtracts)
{
    char *to = (char *)hist;
    const char *from = (const char *)other;
    for (size_t i = 0; i < count * sizeof *hist; i += sizeof(longs)) {
        const longs sums = load_longs(to + i), change = load_longs(from + i);
        store_longs(to + i, subtracts ? sums - change : sums + change);
    }
}
