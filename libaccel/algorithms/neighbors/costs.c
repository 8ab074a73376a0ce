/* What brute force costs for each query, in nanoseconds on one core with AVX2. */
#include "libaccel/algorithms/neighbors/search.h"
#include "libaccel/spatial/code_kernels.h"

double pair_cost(const metric *m)
{
    return 0.25 * (double)m->width + 20;
}

static double exact_cost(const metric *m)
{
    return (double)m->X->rows * ((m->kind == ACCEL_COSINE ? 0.055 : 0.09) * (double)m->width + 4);
}

static double products_cost(const metric *m, int64_t k)
{
    return (double)m->X->rows * (0.022 * (double)m->width + 0.5) + (double)k * pair_cost(m);
}

/* It counts encoding the rows, and that about four times k rows pass the filter. */
double code_cost(const metric *m, int64_t queries, int64_t k)
{
    const double width = (double)m->width;
    if (m->norm != NORM_L2 || m->width < MIN_CODE_COLUMNS || m->width > MAX_CODE_COLUMNS)
        return INFINITY;
    const double batch = (double)min(queries, brute_force_batch(m->X->rows, k));
    return (double)m->X->rows * (code_pair_cost(m->width) + (0.7 * width + 60) / batch) +
           4 * (double)k * pair_cost(m);
}

bool prefers_codes(const metric *m, int64_t queries, int64_t k)
{
    return code_cost(m, queries, k) < brute_force_cost(m, queries, k);
}

bool prefers_exact_distances(const metric *m, int64_t k)
{
    return m->norm != NORM_L2 || exact_cost(m) < products_cost(m, k);
}

double brute_force_cost(const metric *m, int64_t queries, int64_t k)
{
    if (m->kind == ACCEL_HAVERSINE || m->norm == NORM_LP)
        return INFINITY;
    const double panels = (double)m->X->rows * (double)m->width / (double)queries;
    return panels + (prefers_exact_distances(m, k) ? exact_cost(m) : products_cost(m, k));
}

/* A tree may skip nearly all rows, so this counts only those that it would be offered: about
 * k (1 + ln(rows / k)) if they are wide, each with a heap's work, and else about 2k. */
bool prefers_brute_force(const metric *m, int64_t queries, int64_t k)
{
    if (k < 1 || k > m->X->rows)
        return false;
    const double surplus = m->width > DIRECT_COLUMNS ? 2 * log((double)m->X->rows / (double)k) : 1;
    return brute_force_cost(m, queries, k) < (1 + surplus) * (double)k * pair_cost(m);
}
