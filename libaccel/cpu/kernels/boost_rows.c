/* Passes over rows: binning, partitioning, and counting into histograms. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/cpu/kernels/wide.h"

/* How many of 16 ascending images, the last of which is not, lie below one. */
INLINE int images_below(const float *images, floats image)
{
    uint32_t reached = 0;
    UNROLL
    for (int i = 0; i < 16; i += FLOATS)
        reached |= at_most(image, load_floats(images + i)) << i;
    return __builtin_ctz(reached | 1U << 15);
}

void PER_ISA(bin_values)(const edge_finder *f, const double *values, int64_t count, int missing,
                         uint8_t *bins)
{
    const double origin = f->origin;
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i];
        const floats image = splat(edge_image(value, origin));
        int bin = 16 * images_below(f->coarse, image);
        bin += images_below(f->fine + bin, image);
        /* Edges with the same image as the value. */
        while (f->edges[bin] < value)
            bin++;
        bins[i] = (uint8_t)(value == value ? bin : missing);
    }
}

/* Moves 32 rows. Their sides are all looked up first, so no load waits for a store's address. */
INLINE void partition_block(const uint16_t *rows, spaced_bins column, const uint32_t *goes_left,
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

INLINE int64_t partition(uint16_t *rows, int64_t count, spaced_bins column,
                         const uint32_t *goes_left, const compaction_table *compactions,
                         uint16_t *spare)
{
    uint16_t *left = rows, *right = spare;
    int64_t i = 0;
    for (; LOOKS_UP_BYTES && i + 32 <= count; i += 32) {
        /* Rows ascend, so in a packed column a few of them name most of the lines to come. */
        const int64_t lead = column.stride == 1 ? 192 : 64, step = column.stride == 1 ? 8 : 1;
        for (int64_t later = i + lead; later < min(i + lead + 32, count); later += step)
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
    memcpy(left, spare, (size_t)(right - spare) * sizeof *spare);
    return left - rows;
}

int64_t PER_ISA(partition_rows)(uint16_t *rows, int64_t count, spaced_bins column,
                                const uint32_t *goes_left, const compaction_table *compactions,
                                uint16_t *spare)
{
    if (column.stride == 1)
        return partition(rows, count, (spaced_bins){column.bins, 1}, goes_left, compactions, spare);
    return partition(rows, count, column, goes_left, compactions, spare);
}

INLINE longs alternating(int64_t even, int64_t odd)
{
    longs v;
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++)
        v[lane] = lane % 2 ? odd : even;
    return v;
}

/* Rows past `count`, up to a whole number of vectors, add nothing. */
static void make_addends(const count_problem *p, const int32_t *places, int64_t count)
{
    const doubles scales = choose_doubles(alternating(-1, 0), splat_double(p->gradient_scale),
                                          splat_double(p->hessian_scale));
    const words shifts = (words)alternating(0, p->count_bits);
    const words one_row = (words)alternating(0, p->count_bits > 0);
    const slope *slopes = p->slopes;
    cell *addends = p->scratch->addends;
    for (int64_t i = 0; i < count; i += DOUBLES / 2) {
        int64_t pairs __attribute__((vector_size(2 * FLOATS)));
        UNROLL
        for (int row = 0; row < DOUBLES / 2; row++) {
            int64_t pair;
            memcpy(&pair, slopes + places[i + row], sizeof pair);
            pairs[row] = pair;
        }
        const longs counted = round_to_longs(widen_floats((const float *)&pairs) * scales);
        store_longs(addends + i, (longs)(((words)counted << shifts) + one_row));
    }
    for (int64_t i = count; i % PLACE_PADDING; i++)
        addends[i] = (cell){0};
}

/* Lays out the rows' bins quad by quad. */
static void gather_quads(const count_problem *p, const int32_t *places, int64_t count)
{
    const uint8_t *bins = p->bins;
    const int64_t stride = p->stride, quads = p->quads;
    count_scratch *scratch = p->scratch;
    for (int64_t i = 0; i < count; i += FLOATS) {
        const float *rows[FLOATS];
        UNROLL
        for (int row = 0; row < FLOATS; row++)
            rows[row] = (const float *)(bins + places[i + row] * stride);
        for (int64_t quad = 0; quad < quads; quad += 4) {
            floats v[4];
            UNROLL
            for (int k = 0; k < 4; k++)
                v[k] = load_quads(rows + k, quad);
            transpose_quads(v);
            UNROLL
            for (int k = 0; k < 4; k++)
                store_floats((float *)&scratch->quads[quad + k][i], v[k]);
        }
    }
}

/* Counts eight rows. `ahead` holds the next row's bins: loading them early keeps the cells'
 * addresses from waiting on earlier stores. */
INLINE void count_eight(cell (*cells)[QUAD], const cell *addends, const uint8_t *bins,
                        size_t ahead[QUAD])
{
    UNROLL
    for (int row = 0; row < 8; row++) {
        const cell addend = addends[row];
        UNROLL
        for (int feature = 0; feature < QUAD; feature++) {
            cell *line = cells[ahead[feature]];
            /* Or the compiler spends a register, or an addition, on each feature's offset. */
            __asm__ volatile("" : "+r"(line));
            line[feature] += addend;
            ahead[feature] = bins[(row + 1) * QUAD + feature];
        }
    }
}

/* A quad's cells take 16 kB, so they stay in the first cache for a chunk of rows. Meanwhile this
 * fetches `fetched` rows of the next chunk for each eight of its own. */
static __attribute__((noinline)) void count_quad(const count_problem *p, int64_t quad,
                                                 int64_t count, const int32_t *next,
                                                 int64_t fetched)
{
    cell(*cells)[QUAD] = p->cells[quad];
    __asm__("" : "+r"(cells));
    const uint8_t *bins = (const uint8_t *)p->scratch->quads[quad];
    size_t ahead[QUAD] = {bins[0], bins[1], bins[2], bins[3]};
    for (const cell *addends = p->scratch->addends, *end = addends + count; addends < end;
         addends += 8, bins += 8 * QUAD) {
        for (const int32_t *stop = next + fetched; next < stop; next++) {
            __builtin_prefetch(p->bins + *next * p->stride, 0, 2);
            __builtin_prefetch(p->slopes + *next, 0, 2);
        }
        count_eight(cells, addends, bins, ahead);
    }
}

static void count_chunk(const count_problem *p, int64_t count, const int32_t *next, int64_t coming)
{
    const int64_t eights = divide_up(count, 8);
    for (int64_t quad = 0, left = coming / eights; quad < p->quads; quad++) {
        const int64_t fetched = divide_up(left, p->quads - quad);
        count_quad(p, quad, count, next, fetched);
        next += fetched * eights;
        left -= fetched;
    }
}

void PER_ISA(count_rows)(const count_problem *p, const int32_t *places, int64_t count)
{
    for (int64_t first = 0; first < count; first += COUNT_CHUNK) {
        const int64_t rows = min(COUNT_CHUNK, count - first);
        make_addends(p, places + first, rows);
        gather_quads(p, places + first, round_up(rows, 8));
        count_chunk(p, rows, places + first + rows, min(count - first - rows, COUNT_CHUNK));
    }
}

INLINE void settle(int64_t *to, longs sums, bool adds)
{
    store_longs(to, adds ? load_longs(to) + sums : sums);
}

INLINE void drain(cell (*cells)[MAX_BINS][QUAD], int count_bits, bool adds, histogram_line *lines,
                  int64_t count)
{
    const int64_t count_mask = ((int64_t)1 << count_bits) - 1;
    for (int64_t bin = 0; bin < count; bin++) {
        UNROLL
        for (int lane = 0; lane < BAND_FEATURES; lane += DOUBLES) {
            const int later = lane + DOUBLES / 2;
            cell *low = &cells[lane / QUAD][bin][lane % QUAD];
            cell *high = &cells[later / QUAD][bin][later % QUAD];
            const longs a = load_longs(low), b = load_longs(high),
                        packed = alternate_longs(a, b, 1);
            store_longs(low, (longs){0});
            store_longs(high, (longs){0});
            settle(lines[bin].gradients + lane, alternate_longs(a, b, 0), adds);
            settle(lines[bin].hessians + lane, (longs)((words)packed >> count_bits), adds);
            settle(lines[bin].rows + lane, packed & count_mask, adds);
        }
    }
}

void PER_ISA(drain_cells)(cell (*cells)[MAX_BINS][QUAD], int count_bits, bool adds,
                          histogram_line *lines, int64_t count)
{
    if (adds)
        drain(cells, count_bits, true, lines, count);
    else
        drain(cells, count_bits, false, lines, count);
}

void PER_ISA(add_histogram)(histogram_line *lines, const histogram_line *other, int64_t count,
                            bool subtracts)
{
    char *to = (char *)lines;
    const char *from = (const char *)other;
    for (size_t i = 0; i < count * sizeof *lines; i += sizeof(longs)) {
        const longs sums = load_longs(to + i), change = load_longs(from + i);
        store_longs(to + i, subtracts ? sums - change : sums + change);
    }
}
