#include "libaccel/search/metric.h"

#include <inttypes.h>

/* How far the float32 powers of the CPU and of any OpenCL device may move a Minkowski distance. */
#define POWER_ERROR 0x1p-13F

static double value_at(const metric *m, const void *row, int64_t column)
{
    return load_value(row, m->X->type, column);
}

static double cosine_factor(const metric *m, int64_t row)
{
    return m->row_squares[row] > 0 ? m->row_units[row] / sqrt(m->row_squares[row]) : 0;
}

static void unit_vector(const metric *m, int64_t row, double *out)
{
    const void *values = table_row(m->X, row);
    if (m->kind == ACCEL_HAVERSINE) {
        out[0] = m->row_cosines[row] * cos(value_at(m, values, 1));
        out[1] = m->row_cosines[row] * sin(value_at(m, values, 1));
        out[2] = sin(value_at(m, values, 0));
        return;
    }
    for (int64_t c = 0; c < m->width; c++)
        out[c] = value_at(m, values, c) * cosine_factor(m, row);
}

static bool is_angular(const metric *m)
{
    return m->kind == ACCEL_COSINE || m->kind == ACCEL_HAVERSINE;
}

static void read_point(const void *source, int64_t row, double *out)
{
    const metric *m = source;
    if (is_angular(m))
        unit_vector(m, row, out);
    else
        table_read_row(m->X, row, out);
}

static void prepare_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const metric *m = work;
    for (int64_t row = begin; row < end; row++) {
        const void *values = table_row(m->X, row);
        if (m->kind == ACCEL_HAVERSINE) {
            m->row_cosines[row] = cos(value_at(m, values, 0));
            continue;
        }
        value_range range = {INFINITY, 0, true};
        m->kernels->survey(values, m->width, &range);
        const double unit = ldexp(1, -ilogb(fmax(range.largest, 0x1p-900)));
        double squares = 0;
        for (int64_t c = 0; c < m->width; c++)
            squares += (value_at(m, values, c) * unit) * (value_at(m, values, c) * unit);
        m->row_units[row] = unit;
        m->row_squares[row] = squares;
    }
}

/* The definition's own rounding can move a squared chord by `error`. */
static void set_chord(metric *m, double squared, double error)
{
    m->inner = sqrt(fmax(squared - error, 0));
    m->outer = sqrt(squared + error);
}

static accel_status define_angular(metric *m, job *j, arena *memory, double eps)
{
    const table *X = m->X;
    if (m->kind == ACCEL_HAVERSINE) {
        if (X->columns != 2)
            return job_reject(j, "haversine needs 2 columns, but X has %" PRId64, X->columns);
        m->width = 3;
        m->limit = eps < M_PI ? sin(0.5 * eps) * sin(0.5 * eps) : INFINITY;
        set_chord(m, 4 * fmin(m->limit, 2), 0x1p-47 * (1 + X->range.largest));
        m->row_cosines = arena_take(memory, X->rows, sizeof(double));
    } else {
        m->limit = eps < 2 ? eps : INFINITY;
        set_chord(m, 2 * fmin(m->limit, 4), (double)(X->columns + 8) * 0x1p-49);
        m->row_units = arena_take(memory, X->rows, sizeof(double));
        m->row_squares = arena_take(memory, X->rows, sizeof(double));
    }
    TRY(job_check_memory(j, memory));
    return job_parallel(j, X->rows, step_for_cost(4 * X->columns + 32), prepare_rows, m);
}

static void define_minkowski(metric *m, double eps)
{
    m->norm = m->power == 2     ? NORM_L2
              : m->power == 1   ? NORM_L1
              : isinf(m->power) ? NORM_MAX
                                : NORM_LP;
    m->limit = m->norm == NORM_L2 ? eps * eps : m->norm == NORM_LP ? pow(eps, m->power) : eps;
    if (m->norm != NORM_L1 && m->norm != NORM_MAX && !(m->limit > 1e-290 && m->limit < 1e290)) {
        m->unit = 1 / eps;
        m->limit = 1;
    }
    m->inner = m->outer = eps;
}

/* Differences of rows scaled by a power of two carry only relative error; those of rows scaled to
 * unit length also carry the rounding of each row. */
static void set_rough_limits(metric *m)
{
    const bool repays = m->norm == NORM_L2 && m->width >= 16;
    if (!repays || m->outer < 0x1p-80 || m->outer > 0x1p80)
        return;
    m->rough_unit = ldexp(1, -ilogb(m->outer));
    const double relative = m->relative;
    const double slack = FILTER_FLOOR + (is_angular(m) ? 0x1p-21 * m->rough_unit : 0);
    const double inner = (m->inner * m->rough_unit - slack) * (1 - relative);
    const double outer = (m->outer * m->rough_unit + slack) * (1 + relative);
    m->rough_inner = inner > 0 ? inner * inner : -1;
    m->rough_outer = outer * outer;
}

accel_status metric_create(metric *m, job *j, arena *memory, const table *X, accel_metric kind,
                           double p, double eps)
{
    if ((unsigned)kind > ACCEL_HAVERSINE)
        return job_reject(j, "metric is unknown: %d", (int)kind);
    if (!(eps > 0) || isinf(eps))
        return job_reject(j, "eps must be positive and finite, not %g", eps);
    if (eps < 0x1p-1000)
        return job_fail(j, ACCEL_UNSUPPORTED, "eps is under %g", 0x1p-1000);
    if (kind == ACCEL_MINKOWSKI && !(p >= 1))
        return job_reject(j, "p must be at least 1, not %g", p);
    *m = (metric){.X = X, .kernels = kernels_for(j, X->type), .kind = kind, .unit = 1};
    m->point_kernels = kernels_for(j, ACCEL_FLOAT64);
    m->width = X->columns;
    m->power = kind == ACCEL_MINKOWSKI   ? p
               : kind == ACCEL_MANHATTAN ? 1
               : kind == ACCEL_CHEBYSHEV ? INFINITY
                                         : 2;
    if (is_angular(m))
        TRY(define_angular(m, j, memory, eps));
    else
        define_minkowski(m, eps);
    m->relative = filter_relative(m->width) + (m->norm == NORM_LP ? POWER_ERROR : 0);
    set_rough_limits(m);

    /* The outer radius becomes 1, so powers of distances near it stay in range. */
    m->frame.scale = 1 / m->outer;
    m->inner /= m->outer;
    m->outer = 1;
    m->frame.origin = arena_take(memory, m->width, sizeof(double));
    TRY(job_check_memory(j, memory));
    return frame_find_origin(j, read_point, m, X->rows, m->width, m->frame.origin);
}

static bool within_minkowski(const metric *m, const void *a, const void *b)
{
    double sum = 0;
    for (int64_t c = 0; c < m->width && sum <= m->limit; c++) {
        const double gap = fabs(value_at(m, a, c) - value_at(m, b, c)) * m->unit;
        switch (m->norm) {
        case NORM_L2:
            sum += gap * gap;
            break;
        case NORM_L1:
            sum += gap;
            break;
        case NORM_MAX:
            sum = gap;
            break;
        case NORM_LP:
            sum += pow(gap, m->power);
            break;
        }
    }
    return sum <= m->limit;
}

static bool within_cosine(const metric *m, int64_t a, int64_t b)
{
    const double squares = m->row_squares[a] * m->row_squares[b];
    if (squares == 0)
        return 1 <= m->limit;
    double product = 0;
    for (int64_t c = 0; c < m->width; c++)
        product += (value_at(m, table_row(m->X, a), c) * m->row_units[a]) *
                   (value_at(m, table_row(m->X, b), c) * m->row_units[b]);
    return 1 - product / sqrt(squares) <= m->limit;
}

static bool within_haversine(const metric *m, int64_t a, int64_t b)
{
    const void *first = table_row(m->X, a), *second = table_row(m->X, b);
    const double north = sin(0.5 * (value_at(m, first, 0) - value_at(m, second, 0)));
    const double east = sin(0.5 * (value_at(m, first, 1) - value_at(m, second, 1)));
    return north * north + m->row_cosines[a] * m->row_cosines[b] * east * east <= m->limit;
}

static bool fits_float32(double factor)
{
    return factor > 0x1p-100 && factor < 0x1p100;
}

bool metric_neighbours(const metric *m, int64_t a, int64_t b)
{
    const void *first = table_row(m->X, a), *second = table_row(m->X, b);
    if (m->rough_unit > 0) {
        const double a_factor = m->rough_unit * (is_angular(m) ? cosine_factor(m, a) : 1);
        const double b_factor = m->rough_unit * (is_angular(m) ? cosine_factor(m, b) : 1);
        if (fits_float32(a_factor) && fits_float32(b_factor)) {
            const double rough = m->kernels->rough_distance(first, a_factor, second, b_factor,
                                                            m->width, m->rough_outer);
            if (rough > m->rough_outer || rough <= m->rough_inner)
                return rough <= m->rough_inner;
        }
    }
    if (m->kind == ACCEL_COSINE)
        return within_cosine(m, a, b);
    if (m->kind == ACCEL_HAVERSINE)
        return within_haversine(m, a, b);
    return within_minkowski(m, first, second);
}

float metric_embed(const metric *m, int64_t row, float *image)
{
    const void *values = table_row(m->X, row);
    if (m->kind == ACCEL_HAVERSINE) {
        double point[3];
        unit_vector(m, row, point);
        return m->point_kernels->embed(point, 3, 1, &m->frame, image);
    }
    const double factor = m->kind == ACCEL_COSINE ? cosine_factor(m, row) : 1;
    const float norm = m->kernels->embed(values, m->width, factor, &m->frame, image);
    if (factor == 0 && m->limit < 1) {
        /* A zero row is at cosine distance 1 from all others. From eps = 1 up, the centre of the
         * sphere is rightly near everything; below that, the row goes out of everyone's reach. */
        image[0] += (float)(4 * m->frame.scale);
        return -1;
    }
    if (m->power >= 2)
        return norm;
    /* The 1-norm bounds every other. */
    double sum = 0;
    for (int64_t c = 0; c < m->width; c++)
        sum += fabsf(image[c]);
    return (float)sum;
}

void metric_limits(const metric *m, float norm, float *inner, float *outer)
{
    const double relative = m->relative;
    double low = (m->inner - filter_slack(norm)) * (1 - relative);
    double high = (m->outer + filter_slack(norm)) * (1 + relative);
    const bool settles = low > 0 && relative < 1;
    if (m->norm == NORM_L2) {
        low *= low;
        high *= high;
    } else if (m->norm == NORM_LP) {
        low = settles ? pow(low, m->power) : 0;
        high = pow(high, m->power);
    }
    /* Terms that underflow could matter to a smaller sum. */
    *inner = norm >= 0 && settles && low > 0x1p-60 ? (float)low : -1;
    *outer = norm < 0 ? -1 : high < 0x1p120 ? (float)high : INFINITY;
}
