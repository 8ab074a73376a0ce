/* The kernels of the 8-bit filter. They are compiled again, with DOT_PRODUCTS defined, for each
 * extension that adds the products of four bytes to a 32-bit lane. */
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/cpu/kernels/routines.h"

enum {
    SEGMENT_WORDS = SEGMENT_COLUMNS / 4,
    MAX_ROWS = 6,
    PANEL_OFFSET = MULTIPLIES_SIGNED_BYTES ? 0 : CODE_LIMIT
};

/* Returns segment `first` of a row. The last one is copied to `padded`, and filled with zeros. */
INLINE const float *segment_at(const float *normalized, int64_t columns, int64_t first,
                               const float *padded)
{
    return first + SEGMENT_COLUMNS <= columns ? normalized + first : padded;
}

/* Gives each lane the total of its half of a segment. */
INLINE floats total_halves(floats v)
{
    UNROLL
    for (int distance = FLOATS / 2; distance > 2; distance /= 2)
        v += swap_lanes(v, distance);
    return v + swap_lanes(v, 1);
}

/* The steps in one normalized unit. Rounding adds under 3 to the norm of half a segment. The cap
 * keeps a step's square from underflowing. */
INLINE float choose_steps(const float *normalized, int64_t columns, const float *padded)
{
    floats largest = {0}, halves = {0};
    for (int64_t first = 0; first < columns; first += SEGMENT_COLUMNS) {
        const float *values = segment_at(normalized, columns, first, padded);
        floats squares = {0}, peak = {0};
        UNROLL
        for (int c = 0; c < SEGMENT_COLUMNS; c += FLOATS) {
            const floats square = load_floats(values + c) * load_floats(values + c);
            squares += square;
            peak = larger(peak, square);
        }
        largest = larger(largest, peak);
        halves = larger(halves, total_halves(squares));
    }
    const float by_code = 1.0F / (CODE_LIMIT * CODE_LIMIT),
                by_norm = 1.0F / ((MAX_CODE_NORM - 3) * (MAX_CODE_NORM - 3));
    return 1 / sqrtf(max_of(larger(larger(largest * by_code, halves * by_norm), splat(0x1p-100F))));
}

/* Writes the word from which a segment's sums start. Lanes 0 and 2 hold the terms of its halves. */
INLINE void write_cancellation(floats halves, float *word)
{
#ifdef DOT_PRODUCTS
    const int32_t cancel[] = {(int32_t)(halves[0] + halves[2])};
#else
    const uint16_t cancel[] = {(uint16_t)(int32_t)halves[0], (uint16_t)(int32_t)halves[2]};
#endif
    memcpy(word, cancel, sizeof cancel);
}

static void encode(const float *normalized, int64_t columns, float *row)
{
    float padded[SEGMENT_COLUMNS] = {0};
    const int64_t tail = columns % SEGMENT_COLUMNS;
    memcpy(padded, normalized + columns - tail, (size_t)tail * sizeof *padded);
    const float steps = choose_steps(normalized, columns, padded), step = 1 / steps;

    int8_t *codes = (int8_t *)(row + CODE_HEADER);
    floats squares = {0}, errors = {0};
    for (int64_t first = 0; first < columns; first += SEGMENT_COLUMNS) {
        const float *values = segment_at(normalized, columns, first, padded);
        floats sums = {0}, own_squares = {0}, own_errors = {0};
        for (int64_t c = 0; c < min(SEGMENT_COLUMNS, columns - first); c += FLOATS) {
            const floats exact = load_floats(values + c) * steps;
            const floats rounded = exact + 0x1.8p23F - 0x1.8p23F;
            sums += rounded;
            own_squares = multiply_add(rounded, rounded, own_squares);
            own_errors = multiply_add(exact - rounded, exact - rounded, own_errors);
            store_narrowed(codes + first + c, __builtin_convertvector(rounded, ints));
        }
        squares += own_squares;
        errors += own_errors;
        write_cancellation(total_halves(sums) * -PANEL_OFFSET,
                           row + code_end(columns) + first / SEGMENT_COLUMNS);
    }
    const float square = sum_of(squares);
    row[CODE_STEP] = step;
    row[CODE_SQUARE] = square * step * step * CODE_DEFLATION;
    /* The second term covers the roundings of the normalized row, of `exact` and of the step. */
    row[CODE_ERROR] =
        (sqrtf(sum_of(errors)) * (1 + 0x1p-10F) + sqrtf(square) * 0x1p-21F) * step + FILTER_FLOOR;
}

static void make_panel(const float *rows, int64_t count, int64_t columns, float *panel)
{
    const int64_t words = code_panel_words(columns);
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        lanes[lane] = rows + min(lane, count - 1) * code_row_words(columns);
    PER_ISA(transpose)(lanes, words / PANEL, panel);
    for (int64_t at = (int64_t)CODE_HEADER * PANEL; at < words; at += FLOATS)
        store_floats(panel + at, (floats)((unsigned_bytes)load_bytes(panel + at) + PANEL_OFFSET));
}

INLINE ints splat_word(const float *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return splat_int(word);
}

INLINE ints add_products(ints sums, unsigned_bytes codes, bytes own)
{
#ifdef DOT_PRODUCTS
    return add_dot_products(sums, codes, own);
#else
    return (ints)add_byte_products((shorts)sums, codes, own);
#endif
}

INLINE ints widen_sums(ints sums)
{
#ifdef DOT_PRODUCTS
    return sums;
#else
    return multiply_pairs(sums, splat_int(0x10001));
#endif
}

/* Some rows against a panel. The output is `masks` if there are `limits`, and else `bounds`. */
typedef struct {
    const float *panel, *rows, *limits;
    int64_t columns, count;
    float *bounds;
    panel_mask *masks;
} code_problem;

/* Two vectors of lanes by `height` rows, some of which may not exist. `height` and `compares` are
 * constants. */
INLINE void code_tile(const code_problem *p, int height, bool compares, int64_t first, int lane)
{
    const float *rows[MAX_ROWS], *lanes = p->panel + lane;
    UNROLL
    for (int r = 0; r < height; r++)
        rows[r] = p->rows + min(first + r, p->count - 1) * code_row_words(p->columns);
    /* There are no registers left for these. */
    volatile ints earlier[MAX_ROWS][2];
    ints sums[MAX_ROWS][2];
    const int64_t end = code_panel_words(p->columns) / PANEL;
    for (int64_t word = CODE_HEADER, cancel = code_end(p->columns);; cancel++) {
        const bool is_first = word == CODE_HEADER;
        UNROLL
        for (int r = 0; r < height; r++)
            sums[r][0] = sums[r][1] = splat_word(rows[r] + cancel);
        for (const int64_t stop = min(word + SEGMENT_WORDS, end); word < stop; word++) {
            const unsigned_bytes codes[] = {
                (unsigned_bytes)load_bytes(lanes + word * PANEL),
                (unsigned_bytes)load_bytes(lanes + word * PANEL + FLOATS)};
            UNROLL
            for (int r = 0; r < height; r++) {
                const bytes own = (bytes)splat_word(rows[r] + word);
                sums[r][0] = add_products(sums[r][0], codes[0], own);
                sums[r][1] = add_products(sums[r][1], codes[1], own);
            }
        }
        UNROLL
        for (int i = 0; i < 2 * height; i++)
            sums[i / 2][i % 2] = widen_sums(sums[i / 2][i % 2]);
        if (!is_first) {
            UNROLL
            for (int i = 0; i < 2 * height; i++)
                sums[i / 2][i % 2] += earlier[i / 2][i % 2];
        }
        if (word == end)
            break;
        UNROLL
        for (int i = 0; i < 2 * height; i++)
            earlier[i / 2][i % 2] = sums[i / 2][i % 2];
    }
    UNROLL
    for (int r = 0; r < height; r++) {
        const float *row = rows[r];
        if (first + r >= p->count)
            return;
        const float reach =
            compares ? (p->limits[first + r] + row[CODE_ERROR]) * (1 + 0x1p-20F) : 0;
        panel_mask mask = 0;
        UNROLL
        for (int v = 0; v < 2; v++) {
            const float *other = lanes + v * FLOATS;
            const floats error = load_floats(other + CODE_ERROR * PANEL);
            const floats square =
                multiply_add(to_floats(sums[r][v]) * load_floats(other + CODE_STEP * PANEL),
                             splat(-2 * row[CODE_STEP]),
                             load_floats(other + CODE_SQUARE * PANEL) + row[CODE_SQUARE]);
            if (compares)
                mask |= at_most(square, (error + reach) * (error + reach)) << v * FLOATS;
            else
                store_floats(p->bounds + (first + r) * PANEL + lane + v * FLOATS,
                             square_root(larger(square, splat(0))) - (error + row[CODE_ERROR]));
        }
        if (compares)
            p->masks[first + r] = (lane ? p->masks[first + r] : 0) | mask << lane;
    }
}

INLINE void code_tiles(const code_problem *p, bool compares)
{
    for (int64_t first = 0; first < p->count; first += MAX_ROWS)
        for (int lane = 0; lane < PANEL; lane += 2 * FLOATS)
            if (p->count - first > 2)
                code_tile(p, MAX_ROWS, compares, first, lane);
            else
                code_tile(p, 2, compares, first, lane);
}

static void bound_distances(const float *panel, int64_t columns, const float *rows, int64_t count,
                            float *bounds)
{
    code_tiles(&(code_problem){panel, rows, NULL, columns, count, bounds, NULL}, false);
}

static void find_candidates(const float *panel, int64_t columns, const float *rows, int64_t count,
                            const float *limits, panel_mask *masks)
{
    code_tiles(&(code_problem){panel, rows, limits, columns, count, NULL, masks}, true);
}

#ifdef DOT_PRODUCTS
const code_kernels PER_ISA(dot_codes) = {encode, make_panel, bound_distances, find_candidates};
#else
const code_kernels PER_ISA(codes) = {encode, make_panel, bound_distances, find_candidates};
#endif
