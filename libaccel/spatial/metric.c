#include "libaccel/spatial/metric.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

/* How far the float32 powers of the CPU and of any OpenCL device may move a Minkowski distance. */
#define POWER_ERROR 0x1p-13F

static double value_at(const metric *m, const void *row, int64_t column)
{
    return load_value(row, m->X->type, column);
}

void metric_point(const metric *m, int64_t row, double *out)
{
    const void *values = table_row(m->X, row);
    if (m->kind == ACCEL_HAVERSINE) {
        out[0] = m->row_cosines[row] * cos(value_at(m, values, 1));
        out[1] = m->row_cosines[row] * sin(value_at(m, values, 1));
        out[2] = sin(value_at(m, values, 0));
        return;
    }
    const double factor = metric_factor(m, row);
    for (int64_t c = 0; c < m->width; c++)
        out[c] = value_at(m, values, c) * factor;
}

static void read_point(const void *source, int64_t row, double *out)
{
    metric_point(source, row, out);
}

static double largest_magnitude(const metric *m, const void *values)
{
    enum {
        FEW_COLUMNS = 32
    };
    value_range range = {INFINITY, 0, true};
    if (m->width > FEW_COLUMNS)
        m->table_kernels->scan_range(values, m->width, &range);
    for (int64_t c = 0; m->width <= FEW_COLUMNS && c < m->width; c++) {
        const double size = fabs(value_at(m, values, c));
        range.largest = size > range.largest ? size : range.largest;
    }
    return range.largest;
}

double unit_for(double size)
{
    if (!(size >= 0x1p-900 && size <= 0x1p900))
        return size < DBL_MIN ? 0 : ldexp(1, -ilogb(fmax(size, 0x1p-900)));
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits = (2 * UINT64_C(1023) - (bits >> 52)) << 52;
    memcpy(&size, &bits, sizeof size);
    return size;
}

typedef struct {
    const job *job;
    const metric *metric;
} preparation;

/* Computes wide rows' squared norms, as each one's product with itself. */
static void square_in_pairs(const preparation *p, int64_t first, int64_t count)
{
    const metric *m = p->metric;
    row_pairs pairs = {.a_type = m->X->type, .b_type = m->X->type, .columns = m->width};
    double squares[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        const int64_t row = first + min(i, count - 1);
        pairs.a[i] = pairs.b[i] = table_row(m->X, row);
        pairs.a_units[i] = pairs.b_units[i] = m->row_units[row];
    }
    p->job->kernels->panels->sum_pairs(PAIR_PRODUCTS, &pairs, squares);
    memcpy(m->row_squares + first, squares, (size_t)count * sizeof *squares);
}

static void prepare_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const preparation *p = work;
    const metric *m = p->metric;
    for (int64_t row = begin; row < end; row++) {
        const void *values = table_row(m->X, row);
        if (m->kind == ACCEL_HAVERSINE) {
            m->row_cosines[row] = cos(value_at(m, values, 0));
            continue;
        }
        const double unit = m->row_units[row] = unit_for(largest_magnitude(m, values));
        if (metric_prefers_pairs(m)) {
            const int64_t waiting = (row - begin) % PAIRS + 1;
            if (waiting == PAIRS || row + 1 == end)
                square_in_pairs(p, row + 1 - waiting, waiting);
            continue;
        }
        double squares = 0;
        for (int64_t c = 0; c < m->width; c++)
            squares += (value_at(m, values, c) * unit) * (value_at(m, values, c) * unit);
        m->row_squares[row] = squares;
    }
}

accel_status metric_extend(metric *m, const metric *base, job *j, arena *memory, const table *X)
{
    *m = *base;
    m->X = X;
    m->kernels = kernels_for(j, X->type);
    m->table_kernels = table_kernels_for(j, X->type);
    m->point_kernels = kernels_for(j, ACCEL_FLOAT64);
    if (m->kind == ACCEL_HAVERSINE) {
        m->chord_error = fmax(m->chord_error, 0x1p-47 * (1 + X->range.largest));
        m->row_cosines = arena_alloc(memory, X->rows, sizeof(double));
    } else if (m->kind == ACCEL_COSINE) {
        m->chord_error = (double)(X->columns + 8) * 0x1p-49;
        m->row_units = arena_alloc(memory, X->rows, sizeof(double));
        m->row_squares = arena_alloc(memory, X->rows, sizeof(double));
    } else {
        return ACCEL_OK;
    }
    TRY(job_check_memory(j, memory));
    return job_parallel(j, X->rows, round_up(step_for_cost(4 * X->columns + 32), PAIRS),
                        prepare_rows, &(preparation){j, m});
}

/* Chooses the scale from a sample: the median of each point's largest distance from the origin in
 * any column, leaving out zeros. */
static double find_scale(const metric *m, double *point)
{
    double sizes[ORIGIN_SAMPLE];
    int count = 0;
    for (int s = 0; s < ORIGIN_SAMPLE && (count < 5 || count < m->X->rows / 32); s++) {
        metric_point(m, random_below(3, (uint64_t)s, m->X->rows), point);
        double size = 0;
        for (int64_t c = 0; c < m->width; c++) {
            const double diff = fabs(point[c] - m->transform.origin[c]);
            size = diff > size ? diff : size;
        }
        if (size == 0)
            continue;
        int at = count++;
        for (; at > 0 && sizes[at - 1] > size; at--)
            sizes[at] = sizes[at - 1];
        sizes[at] = size;
    }
    const double spread = count ? sizes[count / 2] : metric_is_angular(m) ? 1 : m->X->range.largest;
    return scale_for_spread(spread);
}

accel_status metric_check(job *j, const table *X, accel_metric kind, double p)
{
    if ((unsigned)kind > ACCEL_PRECOMPUTED)
        return job_reject(j, "metric is unknown: %d", (int)kind);
    if (kind == ACCEL_MINKOWSKI && !(p >= 1))
        return job_reject(j, "p must be at least 1, not %g", p);
    if (kind == ACCEL_HAVERSINE && X->columns != 2)
        return job_reject(j, "haversine needs 2 columns, but X has %" PRId64, X->columns);
    if (kind == ACCEL_PRECOMPUTED && X->rows != X->columns)
        return job_reject(j, "precomputed distances must be square, but X is %" PRId64 "x%" PRId64,
                          X->rows, X->columns);
    return ACCEL_OK;
}

metric metric_define(const table *X, accel_metric kind, double p)
{
    metric base = {.X = X, .kind = kind, .width = kind == ACCEL_HAVERSINE ? 3 : X->columns};
    base.power = kind == ACCEL_MINKOWSKI                                ? p
                 : kind == ACCEL_MANHATTAN || kind == ACCEL_PRECOMPUTED ? 1
                 : kind == ACCEL_CHEBYSHEV                              ? INFINITY
                                                                        : 2;
    base.norm = base.power == 2     ? NORM_L2
                : base.power == 1   ? NORM_L1
                : isinf(base.power) ? NORM_MAX
                                    : NORM_LP;
    base.relative = filter_relative_error(base.width) + (base.norm == NORM_LP ? POWER_ERROR : 0);
    if (base.norm == NORM_L2 || base.norm == NORM_LP)
        base.underflow = pow((double)base.width * 0x1p-1020, 1 / base.power);
    return base;
}

accel_status metric_create(metric *m, job *j, arena *memory, const table *X, accel_metric kind,
                           double p)
{
    TRY(metric_check(j, X, kind, p));
    const metric base = metric_define(X, kind, p);
    TRY(metric_extend(m, &base, j, memory, X));

    m->transform.origin = arena_alloc(memory, 2 * m->width, sizeof(double));
    TRY(job_check_memory(j, memory));
    TRY(row_transform_find_origin(j, read_point, m, X->rows, m->width, m->transform.origin));
    m->transform.scale = find_scale(m, m->transform.origin + m->width);
    return ACCEL_OK;
}

static inline __attribute__((always_inline)) double sum_terms(filter_norm norm, const metric *m,
                                                              const void *a, const metric *other,
                                                              const void *b, double unit,
                                                              double stop)
{
    const accel_type a_type = m->X->type, b_type = other->X->type;
    double sum = 0;
    for (int64_t first = 0; first < m->width && sum <= stop; first += 16)
        for (int64_t c = first; c < min(first + 16, m->width); c++) {
            const double diff = fabs(load_value(a, a_type, c) - load_value(b, b_type, c)) * unit;
            sum = norm == NORM_L2    ? sum + diff * diff
                  : norm == NORM_L1  ? sum + diff
                  : norm == NORM_MAX ? (diff > sum ? diff : sum)
                                     : sum + pow(diff, m->power);
        }
    return sum;
}

static double cosine(const metric *m, int64_t row, const metric *other, int64_t other_row)
{
    const void *a = table_row(m->X, row), *b = table_row(other->X, other_row);
    const double a_unit = m->row_units[row], b_unit = other->row_units[other_row];
    double product = 0;
    for (int64_t c = 0; c < m->width; c++)
        product += (value_at(m, a, c) * a_unit) * (value_at(other, b, c) * b_unit);
    return cosine_distance(product, m->row_squares[row] * other->row_squares[other_row]);
}

static double latitude_cosine(const metric *m, int64_t row)
{
    return m->row_cosines ? m->row_cosines[row] : cos(value_at(m, table_row(m->X, row), 0));
}

static double haversine(const metric *m, int64_t row, const metric *other, int64_t other_row)
{
    const void *a = table_row(m->X, row), *b = table_row(other->X, other_row);
    const double north = sin(0.5 * (value_at(m, a, 0) - value_at(other, b, 0)));
    const double east = sin(0.5 * (value_at(m, a, 1) - value_at(other, b, 1)));
    const double narrowing = latitude_cosine(m, row) * latitude_cosine(other, other_row);
    return fmax(north * north + narrowing * east * east, 0);
}

double metric_reduced(const metric *m, int64_t row, const metric *other, int64_t other_row,
                      double unit, double stop)
{
    if (m->kind == ACCEL_COSINE)
        return cosine(m, row, other, other_row);
    if (m->kind == ACCEL_HAVERSINE)
        return haversine(m, row, other, other_row);
    const void *a = table_row(m->X, row), *b = table_row(other->X, other_row);
    return m->norm == NORM_L2    ? sum_terms(NORM_L2, m, a, other, b, unit, stop)
           : m->norm == NORM_L1  ? sum_terms(NORM_L1, m, a, other, b, unit, stop)
           : m->norm == NORM_MAX ? sum_terms(NORM_MAX, m, a, other, b, unit, stop)
                                 : sum_terms(NORM_LP, m, a, other, b, unit, stop);
}

void metric_reduced_pairs(const job *j, const metric *m, const int32_t *rows, const metric *other,
                          const int32_t *other_rows, double *reduced)
{
    if (m->X->type == ACCEL_FLOAT64 && other->X->type == ACCEL_FLOAT32) {
        metric_reduced_pairs(j, other, other_rows, m, rows, reduced);
        return;
    }
    const bool by_angle = m->kind == ACCEL_COSINE;
    row_pairs pairs;
    pairs.a_type = m->X->type;
    pairs.b_type = other->X->type;
    pairs.columns = m->width;
    for (int i = 0; i < PAIRS; i++) {
        pairs.a[i] = table_row(m->X, rows[i]);
        pairs.b[i] = table_row(other->X, other_rows[i]);
        pairs.a_units[i] = by_angle ? m->row_units[rows[i]] : 1;
        pairs.b_units[i] = by_angle ? other->row_units[other_rows[i]] : 1;
    }
    j->kernels->panels->sum_pairs(by_angle ? PAIR_PRODUCTS : (pair_term)m->norm, &pairs, reduced);
    for (int i = 0; by_angle && i < PAIRS; i++)
        reduced[i] = cosine_distance(reduced[i],
                                     m->row_squares[rows[i]] * other->row_squares[other_rows[i]]);
}

/* Converts a distance to the units of the norm's sums. */
static double to_sum(const metric *m, double distance)
{
    return m->norm == NORM_L2   ? distance * distance
           : m->norm == NORM_LP ? pow(distance, m->power)
                                : distance;
}

double metric_reduce(const metric *m, double distance)
{
    if (m->kind == ACCEL_HAVERSINE)
        return distance < M_PI ? sin(0.5 * distance) * sin(0.5 * distance) : INFINITY;
    /* Rounding moves a cosine distance by under (2 x width + 5) x 2^-53. Allowing for that, and for
     * the rounding of the radius and of float64 rows scaled to unit length, keeps every pair at
     * exactly the radius inside it. */
    if (m->kind == ACCEL_COSINE)
        return distance + (double)(m->width + 8) * 0x1p-52;
    return to_sum(m, distance);
}

double metric_distance(const metric *m, double reduced)
{
    if (m->kind == ACCEL_HAVERSINE)
        return 2 * asin(sqrt(fmin(reduced, 1)));
    if (m->kind == ACCEL_COSINE)
        return reduced;
    return m->norm == NORM_L2   ? sqrt(reduced)
           : m->norm == NORM_LP ? pow(reduced, 1 / m->power)
                                : reduced;
}

double metric_norm_radius(const metric *m, double reduced)
{
    if (metric_is_angular(m))
        return sqrt(metric_squared_chord(m, reduced) + m->chord_error);
    return metric_distance(m, reduced) + m->underflow;
}

/* Overwrites the closed columns of a normalized row, and returns its new Euclidean norm. */
static float write_closed_columns(const metric *m, int64_t row, float *normalized)
{
    const closed_columns *closed = &m->closed;
    for (int64_t i = 0; i < closed->count; i++)
        normalized[closed->columns[i]] = closed->values[row * closed->count + i];
    double squares = 0;
    for (int64_t c = 0; c < m->width; c++)
        squares += (double)normalized[c] * normalized[c];
    return (float)sqrt(squares);
}

/* As metric_normalize(), but the norm is Euclidean. */
static float write_normalized(const metric *m, int64_t row, float *normalized)
{
    if (m->kind == ACCEL_HAVERSINE) {
        double point[3];
        metric_point(m, row, point);
        return m->point_kernels->normalize(point, 3, 1, &m->transform, normalized);
    }
    /* A zero row is at cosine distance 1 from all others. Its point is the centre of the sphere,
     * which is nearer than that to every row, and so keeps lower bounds true. */
    const double factor = metric_factor(m, row);
    const float norm =
        m->kernels->normalize(table_row(m->X, row), m->width, factor, &m->transform, normalized);
    if (factor == 0 && m->isolates_zero_rows) {
        normalized[0] += (float)(4 * m->transform.scale);
        return -1;
    }
    return m->closed.count ? write_closed_columns(m, row, normalized) : norm;
}

float metric_normalize(const metric *m, int64_t row, float *normalized)
{
    const float norm = write_normalized(m, row, normalized);
    if (m->power >= 2)
        return norm;
    /* The 1-norm bounds every other. */
    double sums[8] = {0}, sum = 0;
    int64_t c = 0;
    for (; c + 8 <= m->width; c += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += fabsf(normalized[c + lane]);
    for (int lane = 0; c > 0 && lane < 8; lane++)
        sum += sums[lane];
    for (; c < m->width; c++)
        sum += fabsf(normalized[c]);
    return (float)sum;
}

void metric_panel(const metric *m, const job *j, const int32_t *rows, float *panel, float *norms,
                  float *scratch)
{
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        table_prefetch(m->X, rows[min(lane + 4, PANEL - 1)]);
        lanes[lane] = scratch + lane * m->width;
        if (lane > 0 && rows[lane] == rows[lane - 1]) {
            lanes[lane] = lanes[lane - 1];
            if (norms)
                norms[lane] = norms[lane - 1];
        } else if (norms)
            norms[lane] = metric_normalize(m, rows[lane], scratch + lane * m->width);
        else
            (void)write_normalized(m, rows[lane], scratch + lane * m->width);
    }
    j->kernels->layout->transpose(lanes, m->width, panel);
}

float metric_outer_limit(const metric *m, float norm, double radius)
{
    const double limit = to_sum(m, (radius + filter_slack(norm)) * (1 + (double)m->relative));
    /* The CPU's approximate_pow() never returns under about 2^-125, so even equal rows sum to that
     * much for each column. */
    const double lowest = (double)m->width * 0x1p-100;
    return limit < lowest ? (float)lowest : limit < 0x1p120 ? (float)limit : INFINITY;
}
