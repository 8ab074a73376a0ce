/* Histogram boosting, as boost.c lays it out. The constants are those of boost/histogram.h. */
#define MAX_BINS 256
#define QUAD_FEATURES 4
#define BAND_QUADS 2
/* A line of a histogram has gradients, hessians and rows, each for a band. */
#define LINE_QUADS (3 * BAND_QUADS)
#define QUAD_CELLS (MAX_BINS * QUAD_FEATURES)
#define ITEM_ROWS 16
#define GATHERED_ROWS 256

typedef struct {
    int begin, end, leaf;
} leaf_piece;

/* Each byte of the result is a feature's bin. */
uint read_quad(__global const uint *bins, int quads, int panel_bits, int quad, uint row)
{
    const size_t column = (size_t)(row >> panel_bits) * quads + quad;
    return bins[(column << panel_bits) + (row & ((1 << panel_bits) - 1))];
}

KERNEL void list_rows(__global int *order, int count)
{
    if (get_global_id(0) < count)
        order[get_global_id(0)] = get_global_id(0);
}

/* Moves `count` rows of the order to `to`: the left ones fill that run from its start, and the
 * right ones from its end. A group claims room for its rows, and keeps their order. */
KERNEL void split_rows(__global const uint *bins, int quads, int panel_bits, int feature,
                       __global int *order, int from, int count, int to, __global uint *tallies,
                       uint lefts_before, uint rights_before, uint set0, uint set1, uint set2,
                       uint set3, uint set4, uint set5, uint set6, uint set7)
{
    __local uint left_bins[MAX_BINS / 32];
    __local int lefts_ahead[GROUP_SIZE], starts[2];
    const int own = get_local_id(0), first = get_global_id(0) * ITEM_ROWS;
    const int own_count = clamp(count - first, 0, ITEM_ROWS);
    if (own == 0)
        vstore8((uint8)(set0, set1, set2, set3, set4, set5, set6, set7), 0, left_bins);
    barrier(CLK_LOCAL_MEM_FENCE);

    uint goes_left = 0;
    for (int i = 0; i < own_count; i++) {
        const uint quad =
            read_quad(bins, quads, panel_bits, feature / QUAD_FEATURES, order[from + first + i]);
        const uint bin = quad >> feature % QUAD_FEATURES * 8 & 0xFF;
        goes_left |= (left_bins[bin / 32] >> bin % 32 & 1) << i;
    }
    lefts_ahead[own] = popcount(goes_left);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (own == 0) {
        int lefts = 0;
        for (int item = 0; item < GROUP_SIZE; item++) {
            const int its = lefts_ahead[item];
            lefts_ahead[item] = lefts;
            lefts += its;
        }
        const int rights = min(count - first, GROUP_SIZE * ITEM_ROWS) - lefts;
        starts[0] = to + (atomic_add(&tallies[0], lefts) - lefts_before);
        starts[1] = to + count - rights - (atomic_add(&tallies[1], rights) - rights_before);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int left = starts[0] + lefts_ahead[own], right = starts[1] + own * ITEM_ROWS - lefts_ahead[own];
    for (int i = 0; i < own_count; i++) {
        const int side = goes_left >> i & 1;
        order[right + ((left - right) & -side)] = order[from + first + i];
        left += side;
        right += 1 - side;
    }
}

/* The sums of one quad of features, by bin and then feature. */
typedef struct {
    union {
        long2 whole[QUAD_CELLS];
        uint words[QUAD_CELLS][4]; /* low before high */
    } slopes;
    uint rows[QUAD_CELLS];
} quad_cells;

/* Whoever wraps the low word around carries for it, so the sum is exact in any order. */
void add_long_atomically(__local uint *words, long addend)
{
    const uint low = addend;
    const uint carry = low && atomic_add(&words[0], low) > ~low;
    const uint high = (uint)(addend >> 32) + carry;
    if (high)
        atomic_add(&words[1], high);
}

uint cell_of(uint quad, uint feature)
{
    return (quad >> feature * 8 & 0xFF) * QUAD_FEATURES + feature;
}

void write_line(__local const quad_cells *cells, int bin, int adds, __global long4 *line)
{
    const long8 slopes = vload8(bin, (__local const long *)cells->slopes.whole);
    const long4 rows = convert_long4(vload4(bin, cells->rows));
    line[0] = adds ? line[0] + slopes.even : slopes.even;
    line[BAND_QUADS] = adds ? line[BAND_QUADS] + slopes.odd : slopes.odd;
    line[2 * BAND_QUADS] = adds ? line[2 * BAND_QUADS] + rows : rows;
}

/* A group takes one quad of features and one part of the rows, and each part has its own copy of
 * the bands' lines. */
typedef struct {
    int quad, line_count;
    int begin, end; /* in the order */
    size_t first_line;
} count_task;

count_task find_task(int quads, int begin, int end, __global const int *band_starts,
                     __global const uchar *wanted, int first_band, int end_band)
{
    const int span_quads = (end_band - first_band) * BAND_QUADS;
    const int part = get_group_id(0) / span_quads, parts = get_num_groups(0) / span_quads;
    const int quad = first_band * BAND_QUADS + get_group_id(0) % span_quads,
              band = quad / BAND_QUADS;
    const int share = wanted[band] && quad < quads ? (end - begin + parts - 1) / parts : 0;
    const int span_start = band_starts[first_band], span_lines = band_starts[end_band] - span_start;
    const count_task task = {quad, band_starts[band + 1] - band_starts[band], begin + part * share,
                             min(end, begin + (part + 1) * share),
                             (size_t)part * span_lines + band_starts[band] - span_start};
    return task;
}

/* These two are shared among `workers` of the group's items. */
void clear_cells(__local quad_cells *cells, int line_count, int workers)
{
    for (int cell = get_local_id(0); cell < line_count * QUAD_FEATURES; cell += workers) {
        cells->slopes.whole[cell] = 0;
        cells->rows[cell] = 0;
    }
}

void write_lines(__local const quad_cells *cells, count_task task, int workers, int adds,
                 __global long4 *lines)
{
    lines += task.first_line * LINE_QUADS + task.quad % BAND_QUADS;
    for (int bin = get_local_id(0); bin < task.line_count; bin += workers)
        write_line(cells, bin, adds, lines + bin * LINE_QUADS);
}

/* The scales are powers of two, so their products are exact. Rows from `training` on are skipped.
 */
#define COUNT_PARAMETERS                                                                    \
    __global const uint *bins, int quads, int panel_bits, __global const float2 *slopes,    \
        float gradient_scale, float hessian_scale, int training, __global const int *order, \
        int begin, int end, __global const int *band_starts, __global const uchar *wanted,  \
        int first_band, int end_band, int adds, __global long4 *lines

KERNEL void count_bins_gpu(COUNT_PARAMETERS)
{
    __local quad_cells cells;
    const count_task task = find_task(quads, begin, end, band_starts, wanted, first_band, end_band);
    clear_cells(&cells, task.line_count, GROUP_SIZE);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = task.begin + get_local_id(0); i < task.end; i += GROUP_SIZE) {
        const int row = order[i];
        if (row >= training)
            continue;
        const uint quad = read_quad(bins, quads, panel_bits, task.quad, row);
        const long2 addend =
            convert_long2(rint(slopes[row] * (float2)(gradient_scale, hessian_scale)));
        for (int turn = 0; turn < QUAD_FEATURES; turn++) {
            /* Work-items start on different features, so fewer meet in a cell. */
            const int cell = cell_of(quad, (turn + get_local_id(0)) % QUAD_FEATURES);
            add_long_atomically(cells.slopes.words[cell], addend.x);
            add_long_atomically(cells.slopes.words[cell] + 2, addend.y);
            atomic_inc(&cells.rows[cell]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    write_lines(&cells, task, GROUP_SIZE, adds, lines);
}

/* As rint(), which a CPU's driver may leave as a call. Float32 has no fractions from 2^23 on. */
float2 round_to_even(float2 value)
{
    const float2 shift = as_float2(as_uint2(value) & 0x80000000 | as_uint(0x1p23f));
    return value * value < 0x1p46f ? value + shift - shift : value;
}

/* One item alone needs no atomics. It gathers rows first, so that their cache misses overlap. */
KERNEL void count_bins_cpu(COUNT_PARAMETERS)
{
    __local quad_cells cells;
    __local uint near_quads[GATHERED_ROWS];
    __local float2 near_slopes[GATHERED_ROWS];
    if (get_local_id(0) != 0)
        return;
    const count_task task = find_task(quads, begin, end, band_starts, wanted, first_band, end_band);
    clear_cells(&cells, task.line_count, 1);
    for (int first = task.begin; first < task.end; first += GATHERED_ROWS) {
        int count = 0;
        for (int i = first, last = min(first + GATHERED_ROWS, task.end); i < last; i++) {
            const int row = order[i];
            near_quads[count] = read_quad(bins, quads, panel_bits, task.quad, row);
            near_slopes[count] = slopes[row < training ? row : 0];
            count += row < training;
        }
        for (int i = 0; i < count; i++) {
            const uint quad = near_quads[i];
            const long2 addend = convert_long2(
                round_to_even(near_slopes[i] * (float2)(gradient_scale, hessian_scale)));
#pragma unroll
            for (int feature = 0; feature < QUAD_FEATURES; feature++) {
                cells.slopes.whole[cell_of(quad, feature)] += addend;
                cells.rows[cell_of(quad, feature)]++;
            }
        }
    }
    write_lines(&cells, task, 1, adds, lines);
}

/* Adds the later parts' sums to the first's. */
KERNEL void add_parts(__global long *sums, int count, int parts)
{
    const size_t own = get_global_id(0);
    if (own >= count)
        return;
    long total = 0;
    for (size_t part = 0; part < parts; part++)
        total += sums[part * count + own];
    sums[own] = total;
}

KERNEL void label_leaves(__global const leaf_piece *pieces, __global const int *order,
                         __global int *leaves)
{
    const leaf_piece p = pieces[get_group_id(0)];
    for (int i = p.begin + get_local_id(0); i < p.end; i += GROUP_SIZE)
        leaves[order[i]] = p.leaf;
}
