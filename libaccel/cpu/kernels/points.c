/* Kernels on panels of float64 points. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/wide.h"

enum {
    VECTORS = PANEL / DOUBLES,
    /* The vectors of sums that fit in registers beside their operands. */
    HELD = VECTORS < 8 ? VECTORS : 8
};

INLINE doubles add_gap(filter_norm norm, doubles sum, doubles gap)
{
    return norm == NORM_L2   ? sum + gap * gap
           : norm == NORM_L1 ? sum + absolute_doubles(gap)
                             : larger_doubles(absolute_doubles(gap), sum);
}

INLINE panel_mask sum_point(filter_norm norm, const double *panel, int64_t columns,
                            const double *point, int64_t stride, const double *limits, double *out)
{
    panel_mask within = 0;
    for (int first = 0; first < PANEL; first += HELD * DOUBLES) {
        doubles sums[HELD] = {0};
        for (int64_t c = 0; c < columns; c++) {
            const doubles value = splat_double(point[c * stride]);
            const double *lanes = panel + c * PANEL + first;
            UNROLL
            for (int v = 0; v < HELD; v++)
                sums[v] = add_gap(norm, sums[v], value - load_doubles(lanes + v * DOUBLES));
        }
        UNROLL
        for (int v = 0; v < HELD; v++) {
            const int lane = first + v * DOUBLES;
            store_doubles(out + lane, sums[v]);
            if (limits)
                within |= doubles_at_most(sums[v], load_doubles(limits + lane)) << lane;
        }
    }
    return within;
}

static panel_mask sum_point_by_norm(filter_norm norm, const double *panel, int64_t columns,
                                    const double *point, int64_t stride, const double *limits,
                                    double *sums)
{
    return norm == NORM_L2   ? sum_point(NORM_L2, panel, columns, point, stride, limits, sums)
           : norm == NORM_L1 ? sum_point(NORM_L1, panel, columns, point, stride, limits, sums)
                             : sum_point(NORM_MAX, panel, columns, point, stride, limits, sums);
}

static panel_mask mean_shared_squares(const double *panel, const double *values,
                                      const int32_t *columns, int64_t count, double limit,
                                      double *means)
{
    enum {
        HELD_SUMS = 4 /* in registers, each with its count */
    };
    panel_mask within = 0;
    for (int first = 0; first < PANEL; first += HELD_SUMS * DOUBLES) {
        doubles sums[HELD_SUMS] = {0};
        longs shared[HELD_SUMS] = {0};
        for (int64_t i = 0; i < count; i++) {
            const double *lanes = panel + (int64_t)columns[i] * PANEL + first;
            UNROLL
            for (int v = 0; v < HELD_SUMS; v++) {
                const doubles gap = values[i] - load_doubles(lanes + v * DOUBLES);
                const longs is_shared = gap <= INFINITY;
                sums[v] += (doubles)((longs)(gap * gap) & is_shared);
                shared[v] -= is_shared;
            }
        }
        UNROLL
        for (int v = 0; v < HELD_SUMS; v++) {
            const int lane = first + v * DOUBLES;
            const doubles mean = sums[v] / longs_to_doubles(shared[v]);
            store_doubles(means + lane, mean);
            within |= doubles_at_most(mean, splat_double(limit)) << lane;
        }
    }
    return within;
}

enum {
    GROUP_QUERIES = 4,
    GROUP_VECTORS = DOUBLES == 8 ? 4 : 2,
    GROUP_SUMS = GROUP_QUERIES * GROUP_VECTORS,
    /* This much of two panels stays in the first cache. */
    BLOCK_COLUMNS = 48
};

/* Adds the columns from `begin` to `end` to the products of a group of queries. */
INLINE void multiply_group(const double *queries, const int *group, const double *targets,
                           int64_t begin, int64_t end, point_tile *tile)
{
    for (int lane = 0; lane < PANEL; lane += GROUP_VECTORS * DOUBLES) {
        doubles sums[GROUP_SUMS] = {0};
        UNROLL
        for (int i = 0; i < GROUP_SUMS; i++)
            if (begin > 0)
                sums[i] = load_doubles(tile->values[group[i / GROUP_VECTORS]] + lane +
                                       i % GROUP_VECTORS * DOUBLES);
        for (int64_t at = begin * PANEL; at < end * PANEL; at += PANEL) {
            UNROLL
            for (int i = 0; i < GROUP_SUMS; i++)
                sums[i] = multiply_add_doubles(
                    splat_double(queries[at + group[i / GROUP_VECTORS]]),
                    load_doubles(targets + at + lane + i % GROUP_VECTORS * DOUBLES), sums[i]);
        }
        UNROLL
        for (int i = 0; i < GROUP_SUMS; i++)
            store_doubles(tile->values[group[i / GROUP_VECTORS]] + lane +
                              i % GROUP_VECTORS * DOUBLES,
                          sums[i]);
    }
}

/* An estimate is out by under (columns + 4) x 2^-52 of the two squared norms, and by what
 * underflows. One that overflows fails the comparison too. */
static panel_mask estimate_tile(const double *queries, panel_mask asked, const double *targets,
                                int64_t columns, point_tile *tile)
{
    int lanes[PANEL], count = 0;
    for (panel_mask left = asked; left;)
        lanes[count++] = take_lane(&left);
    for (int i = count; i % GROUP_QUERIES; i++)
        lanes[i] = lanes[count - 1];
    for (int64_t begin = 0; begin < columns; begin += BLOCK_COLUMNS)
        for (int first = 0; first < count; first += GROUP_QUERIES)
            multiply_group(queries, lanes + first, targets, begin,
                           min(begin + BLOCK_COLUMNS, columns), tile);

    const double share = (double)(columns + 4) * (0x1p-52 / ESTIMATE_ERROR);
    panel_mask doubtful = 0;
    for (int i = 0; i < count; i++) {
        const double own = queries[columns * PANEL + lanes[i]];
        double *sums = tile->values[lanes[i]];
        longs sure = splat_long(-1);
        UNROLL
        for (int lane = 0; lane < PANEL; lane += DOUBLES) {
            const doubles squares = own + load_doubles(targets + columns * PANEL + lane);
            const doubles sum =
                multiply_add_doubles(load_doubles(sums + lane), splat_double(-2), squares);
            sure &=
                sum > multiply_add_doubles(squares, splat_double(share), splat_double(0x1p-900));
            store_doubles(sums + lane, sum);
        }
        set_lane(&doubtful, lanes[i], any_lane(~sure));
    }
    return doubtful;
}

/* Adds up a panel's lanes by halves, which is one order for every width of vector. */
INLINE double total_of(doubles v[VECTORS])
{
    UNROLL
    for (int half = VECTORS / 2; half > 0; half /= 2) {
        UNROLL
        for (int i = 0; i < half; i++)
            v[i] += v[i + half];
    }
    UNROLL
    for (int distance = FLOATS / 2; distance > 1; distance /= 2)
        v[0] += (doubles)swap_lanes((floats)v[0], distance);
    return v[0][0];
}

static void total_tile(point_tile *tile, bool takes_roots)
{
    memset(tile->column_totals, 0, sizeof tile->column_totals);
    for (int row = 0; row < PANEL; row++) {
        doubles values[VECTORS];
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            double *value = tile->values[row] + v * DOUBLES;
            double *total = tile->column_totals + v * DOUBLES;
            values[v] =
                takes_roots ? square_root_doubles(load_doubles(value)) : load_doubles(value);
            store_doubles(value, values[v]);
            store_doubles(total, load_doubles(total) + values[v]);
        }
        tile->row_totals[row] = total_of(values);
    }
}

/* NaN is not at most anything, and a minimum passes over it if it is the first argument. */
INLINE doubles nan_where(longs mask, doubles v)
{
    return (doubles)((longs)v | mask);
}

INLINE panel_mask reach_labelled_box(filter_norm norm, labelled_queries *q, const double *box,
                                     double floor, double label)
{
    panel_mask reached = 0;
    for (int first = 0; first < PANEL; first += HELD * DOUBLES) {
        doubles sums[HELD] = {0};
        for (int64_t c = 0; c < q->columns; c++) {
            const doubles low = splat_double(box[c]), high = splat_double(box[q->columns + c]);
            UNROLL
            for (int v = 0; v < HELD; v++) {
                const doubles value = load_doubles(q->panel + c * PANEL + first + v * DOUBLES);
                const doubles nearest = smaller_doubles(larger_doubles(value, low), high);
                sums[v] = add_gap(norm, sums[v], value - nearest);
            }
        }
        UNROLL
        for (int v = 0; v < HELD; v++) {
            const int lane = first + v * DOUBLES;
            const doubles sum = larger_doubles(sums[v], splat_double(floor));
            const doubles limit = load_doubles(q->limits + lane);
            const longs other = load_doubles(q->labels + lane) != label;
            const doubles left_out =
                choose_doubles(other & (sum > limit), sum, splat_double(INFINITY));
            store_doubles(q->lowest + lane,
                          smaller_doubles(left_out, load_doubles(q->lowest + lane)));
            reached |= doubles_at_most(nan_where(~other, sum), limit) << lane;
        }
    }
    return reached;
}

static panel_mask reach_labelled_box_by_norm(labelled_queries *q, const double *box, double floor,
                                             double label)
{
    return q->norm == NORM_L2   ? reach_labelled_box(NORM_L2, q, box, floor, label)
           : q->norm == NORM_L1 ? reach_labelled_box(NORM_L1, q, box, floor, label)
                                : reach_labelled_box(NORM_MAX, q, box, floor, label);
}

static panel_mask reach_labelled_lanes(labelled_queries *q, int query, const double *sums,
                                       double factor, const double *floors, const double *labels)
{
    const doubles limit = splat_double(q->limits[query]);
    doubles lowest = splat_double(q->lowest[query]);
    panel_mask reached = 0;
    UNROLL
    for (int lane = 0; lane < PANEL; lane += DOUBLES) {
        const doubles sum =
            larger_doubles(factor * load_doubles(sums + lane), load_doubles(floors + lane));
        const doubles other = nan_where(load_doubles(labels + lane) == q->labels[query], sum);
        lowest = smaller_doubles(other, lowest);
        reached |= doubles_at_most(other, limit) << lane;
    }
    q->lowest[query] = -broadcast_max(-lowest)[0];
    return reached;
}

static bool lower_reachabilities(const reachability_offer *offer, const double *sums,
                                 const double *floors, double *reachabilities, double *predecessors,
                                 double *limits)
{
    const reachability_offer o = *offer;
    longs changed = {0};
    for (int lane = 0; lane < PANEL; lane += DOUBLES) {
        const doubles sum = load_doubles(sums + lane), limit = load_doubles(limits + lane);
        const longs within = sum <= limit;
        if (!any_lane(within))
            continue;
        const doubles distance = o.takes_roots ? square_root_doubles(sum) : sum;
        doubles offered =
            larger_doubles(o.alpha == 1 ? distance : distance / o.alpha,
                           larger_doubles(load_doubles(floors + lane), splat_double(o.core)));
        if (o.rounding) {
            const doubles scaled = offered * REACHABILITY_SCALE;
            offered = choose_doubles(scaled < 0x1p52, scaled + 0x1p52 - 0x1p52, scaled) /
                      REACHABILITY_SCALE;
        }
        const doubles before = load_doubles(reachabilities + lane),
                      step = load_doubles(predecessors + lane);
        const longs takes = within & ((offered < before) | ((offered == before) & (step > o.step)));
        store_doubles(reachabilities + lane, choose_doubles(takes, offered, before));
        store_doubles(predecessors + lane, choose_doubles(takes, splat_double(o.step), step));
        /* The constant covers underflow. */
        const doubles farthest =
            (offered + (o.rounding + 0x1p-1000)) * o.alpha * REACHABILITY_MARGIN;
        const doubles useful = o.takes_roots ? farthest * farthest : farthest;
        store_doubles(limits + lane, choose_doubles(takes, smaller_doubles(useful, limit), limit));
        changed |= takes;
    }
    return any_lane(changed);
}

static panel_mask find_extremes(const double *reachabilities, const double *floors,
                                const double *limits, double extremes[3])
{
    doubles waiting[VECTORS], least = splat_double(INFINITY), greatest = splat_double(-1),
                              limit = greatest;
    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        const doubles value = load_doubles(reachabilities + v * DOUBLES);
        waiting[v] = nan_where(value < 0, value);
        least = smaller_doubles(waiting[v], least);
        greatest =
            larger_doubles(nan_where(value <= load_doubles(floors + v * DOUBLES), value), greatest);
        limit = larger_doubles(load_doubles(limits + v * DOUBLES), limit);
    }
    least = -broadcast_max(-least);
    extremes[0] = least[0];
    extremes[1] = broadcast_max(greatest)[0];
    extremes[2] = broadcast_max(limit)[0];
    panel_mask lanes = 0;
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        lanes |= doubles_at_most(waiting[v], least) << v * DOUBLES;
    return lanes;
}

static double sum_exponentials(const double *values, const double *log_weights, double factor,
                               double *shift)
{
    doubles terms[VECTORS], largest = splat_double(*shift);
    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        terms[v] =
            load_doubles(log_weights + v * DOUBLES) - factor * load_doubles(values + v * DOUBLES);
        largest = larger_doubles(terms[v], largest);
    }
    largest = broadcast_max(largest);
    *shift = largest[0];
    /* Terms under e^-700 cannot change a sum that includes 1, and would be slow as subnormals. */
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        terms[v] = larger_doubles(terms[v] - largest, splat_double(-700));
    UNROLL
    for (int v = 0; v < VECTORS; v += MAX_EXPONENTIALS)
        exponentiate(terms + v, MAX_EXPONENTIALS);
    return total_of(terms);
}

const point_panel_kernels PER_ISA(points) = {
    .sum_point = sum_point_by_norm,
    .mean_shared_squares = mean_shared_squares,
    .estimate_tile = estimate_tile,
    .total_tile = total_tile,
    .reach_labelled_box = reach_labelled_box_by_norm,
    .reach_labelled_lanes = reach_labelled_lanes,
    .lower_reachabilities = lower_reachabilities,
    .find_extremes = find_extremes,
    .sum_exponentials = sum_exponentials,
};
