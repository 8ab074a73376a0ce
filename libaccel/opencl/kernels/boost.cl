/* Histogram boosting, as boost.c lays it out. The constants are those of boost/histogram.h. */
#define MOST_BINS 256
#define QUAD_FEATURES 4
#define BAND_QUADS 2
/* A line of a histogram has gradients, hessians and rows, each for a band. */
#define LINE_QUADS (3 * BAND_QUADS)
#define QUAD_CELLS (MOST_BINS * QUAD_FEATURES)
#define ITEM_ROWS 16

typedef struct {
    int begin, end, leaf;
} leaf_piece;

/* `column` points into the first panel. Each byte of the result is a feature's bin. */
uint read_quad(__global const uint *column, int quads, uint row)
{
    return column[(size_t)(row / PANEL) * quads * PANEL + row % PANEL];
}

KERNEL void list_rows(__global int *order, int count)
{
    if (get_global_id(0) < count)
        order[get_global_id(0)] = get_global_id(0);
}

/* Moves `count` rows of the order to `to`: the left ones fill that run from its start, and the
 * right ones from its end. A group claims room for its rows, and keeps their order. */
KERNEL void split_rows(__global const uint *bins, int quads, int feature, __global int *order,
                       int from, int count, int to, __global uint *tallies, uint lefts_before,
                       uint rights_before, uint set0, uint set1, uint set2, uint set3, uint set4,
                       uint set5, uint set6, uint set7)
{
    __local uint left_bins[MOST_BINS / 32];
    __local int lefts_ahead[GROUP_SIZE], starts[2];
    const int own = get_local_id(0), first = get_global_id(0) * ITEM_ROWS;
    const int own_count = clamp(count - first, 0, ITEM_ROWS);
    if (own == 0)
        vstore8((uint8)(set0, set1, set2, set3, set4, set5, set6, set7), 0, left_bins);
    barrier(CLK_LOCAL_MEM_FENCE);

    bins += (size_t)(feature / QUAD_FEATURES) * PANEL;
    uint goes_left = 0;
    for (int i = 0; i < own_count; i++) {
        const uint quad = read_quad(bins, quads, order[from + first + i]);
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

__attribute__((always_inline)) void add_row(bool shared, __local quad_cells *cells, uint quad,
                                            long2 addend)
{
#pragma unroll
    for (uint i = 0; i < QUAD_FEATURES; i++) {
        /* Work-items start on different features, so fewer meet in a cell. */
        const uint feature = shared ? (i + get_local_id(0)) % QUAD_FEATURES : i;
        const uint cell = (quad >> feature * 8 & 0xFF) * QUAD_FEATURES + feature;
        if (shared) {
            add_long_atomically(cells->slopes.words[cell], addend.x);
            add_long_atomically(cells->slopes.words[cell] + 2, addend.y);
            atomic_inc(&cells->rows[cell]);
        } else {
            cells->slopes.whole[cell] += addend;
            cells->rows[cell]++;
        }
    }
}

void write_line(__local const quad_cells *cells, int bin, int adds, __global long4 *line)
{
    const long8 slopes = vload8(bin, (__local const long *)cells->slopes.whole);
    const long4 rows = convert_long4(vload4(bin, cells->rows));
    line[0] = adds ? line[0] + slopes.even : slopes.even;
    line[BAND_QUADS] = adds ? line[BAND_QUADS] + slopes.odd : slopes.odd;
    line[2 * BAND_QUADS] = adds ? line[2 * BAND_QUADS] + rows : rows;
}

#define COUNT_PARAMETERS                                                                       \
    __global const uint *bins, int quads, __global const float2 *slopes, float gradient_scale, \
        float hessian_scale, int training, __global const int *order, int begin, int end,      \
        __global const int *band_starts, __global const uchar *wanted, int first_band,         \
        int end_band, int adds, __global long4 *lines
#define COUNT_ARGUMENTS                                                                           \
    bins, quads, slopes, gradient_scale, hessian_scale, training, order, begin, end, band_starts, \
        wanted, first_band, end_band, adds, lines

/* A group takes one quad of features and one part of the rows, and each part has its own copy of
 * the bands' lines. `workers` of its items share the work. */
__attribute__((always_inline)) void count_quad(int workers, __local quad_cells *cells,
                                               COUNT_PARAMETERS)
{
    const int own = get_local_id(0), span_quads = (end_band - first_band) * BAND_QUADS;
    const int part = get_group_id(0) / span_quads, parts = get_num_groups(0) / span_quads;
    const int quad = first_band * BAND_QUADS + get_group_id(0) % span_quads;
    const int band = quad / BAND_QUADS, line_count = band_starts[band + 1] - band_starts[band];
    for (int cell = own; cell < line_count * QUAD_FEATURES; cell += workers) {
        cells->slopes.whole[cell] = 0;
        cells->rows[cell] = 0;
    }
    if (workers > 1)
        barrier(CLK_LOCAL_MEM_FENCE);

    const int share = wanted[band] && quad < quads ? (end - begin + parts - 1) / parts : 0;
    begin += part * share;
    end = min(end, begin + share);
    bins += (size_t)quad * PANEL;
    for (int i = begin + own; i < end; i += workers) {
        const int row = order[i];
        if (row >= training)
            continue;
        /* The scales are powers of two, so the products are exact. */
        const float2 scaled = slopes[row] * (float2)(gradient_scale, hessian_scale);
        add_row(workers > 1, cells, read_quad(bins, quads, row), convert_long2(rint(scaled)));
    }
    if (workers > 1)
        barrier(CLK_LOCAL_MEM_FENCE);

    const int span_start = band_starts[first_band], span_lines = band_starts[end_band] - span_start;
    lines += ((size_t)part * span_lines + band_starts[band] - span_start) * LINE_QUADS;
    for (int bin = own; bin < line_count; bin += workers)
        write_line(cells, bin, adds, lines + bin * LINE_QUADS + quad % BAND_QUADS);
}

KERNEL void count_bins(COUNT_PARAMETERS)
{
    __local quad_cells cells;
    count_quad(GROUP_SIZE, &cells, COUNT_ARGUMENTS);
}

/* A CPU runs a group's items in turn, so one item alone is as fast, and needs no atomics. */
KERNEL void count_bins_cpu(COUNT_PARAMETERS)
{
    __local quad_cells cells;
    if (get_local_id(0) == 0)
        count_quad(1, &cells, COUNT_ARGUMENTS);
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
