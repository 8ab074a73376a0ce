#include "libaccel/spatial/radius_predicate.h"

/* Differences of rows scaled by a power of two carry only relative error; those of rows scaled to
 * unit length also carry the rounding of each row. */
static void set_rough_limits(radius_predicate *p, double inner, double outer)
{
    const metric *m = p->metric;
    const bool pays = m->norm == NORM_L2 && m->width >= 16;
    if (!pays || outer < 0x1p-80 || outer > 0x1p80)
        return;
    p->rough_unit = ldexp(1, -ilogb(outer));
    const double relative = m->relative;
    const double slack = FILTER_FLOOR + (metric_is_angular(m) ? 0x1p-21 * p->rough_unit : 0);
    const double low = (inner * p->rough_unit - slack) * (1 - relative);
    const double high = (outer * p->rough_unit + slack) * (1 + relative);
    p->rough_inner = low > 0 ? low * low : -1;
    p->rough_outer = high * high;
}

accel_status radius_check(job *j, double eps)
{
    return eps > 0 && !isinf(eps) ? ACCEL_OK
                                  : job_reject(j, "eps must be positive and finite, not %g", eps);
}

accel_status radius_predicate_create(radius_predicate *p, job *j, metric *m, double eps)
{
    TRY(radius_check(j, eps));
    if (eps < 0x1p-1000)
        return job_fail(j, ACCEL_UNSUPPORTED, "eps is under %g", 0x1p-1000);
    *p = (radius_predicate){.metric = m, .unit = 1, .limit = metric_reduce(m, eps)};
    double inner = eps, outer = eps;
    if (metric_is_angular(m)) {
        inner = sqrt(fmax(metric_squared_chord(m, p->limit) - m->chord_error, 0));
        outer = metric_norm_radius(m, p->limit);
        /* A zero row is at distance 1 from every row, so under a smaller radius it has no
         * neighbours. */
        m->isolates_zero_rows = p->limit < 1;
    } else if (m->underflow > 0 && !(p->limit > 1e-290 && p->limit < 1e290)) {
        p->unit = 1 / eps;
        p->limit = 1;
    }
    set_rough_limits(p, inner, outer);
    /* The outer radius becomes 1, so powers of distances near it stay in range. */
    m->transform.scale = 1 / outer;
    p->inner = inner / outer;
    return ACCEL_OK;
}

static bool fits_float32(double factor)
{
    return factor > 0x1p-100 && factor < 0x1p100;
}

bool radius_predicate_holds(const radius_predicate *p, int64_t row, int64_t other)
{
    const metric *m = p->metric;
    if (p->rough_unit > 0) {
        const double factor = p->rough_unit * metric_factor(m, row);
        const double other_factor = p->rough_unit * metric_factor(m, other);
        if (fits_float32(factor) && fits_float32(other_factor)) {
            const double rough =
                m->kernels->rough_distance(table_row(m->X, row), factor, table_row(m->X, other),
                                           other_factor, m->width, p->rough_outer);
            if (rough > p->rough_outer || rough <= p->rough_inner)
                return rough <= p->rough_inner;
        }
    }
    return metric_reduced(m, row, m, other, p->unit, p->limit) <= p->limit;
}

void radius_predicate_limits(const radius_predicate *p, float norm, float *inner, float *outer)
{
    const metric *m = p->metric;
    const double relative = m->relative;
    double low = (p->inner - filter_slack(norm)) * (1 - relative);
    const bool can_accept = norm >= 0 && low > 0 && relative < 1;
    if (can_accept)
        low = m->norm == NORM_L2 ? low * low : m->norm == NORM_LP ? pow(low, m->power) : low;
    /* Terms that underflow could matter to a smaller sum. */
    *inner = can_accept && low > 0x1p-60 ? (float)low : -1;
    *outer = norm < 0 ? -1 : metric_outer_limit(m, norm, 1);
}
