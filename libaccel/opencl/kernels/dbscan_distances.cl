/* DBSCAN's distances: the normalized rows and their projections, the float32 filter's limits, and
 * the exact test. Each follows the function of spatial/ that its comment names. */
/* Covers the float32 arithmetic of a limit, which the host computes in float64. */
#define DBSCAN_MARGIN 0x1p-20f

/* ---- Normalized rows. Only cosine has `units` and `squares`; see spatial/metric.h. ---- */

bool dbscan_is_isolated(__global const dbscan_settings *s, __global const f64 *squares, size_t row)
{
    return s->isolates_zero_rows && squares[row] == F64_ZERO;
}

/* As metric_normalize(), with a work-item for each value of the rows from `first` to `end`. */
KERNEL void dbscan_normalize(__global const dbscan_settings *s, __global const uint *X,
                             __global const f64 *units, __global const f64 *squares,
                             __global const f64 *origin, __global float *normalized, int first,
                             int end)
{
    const size_t index = (size_t)first * s->width + get_global_id(0);
    const size_t row = index / s->width, column = index % s->width;
    if (row >= end)
        return;
    f64 value = f64_load(X, s->is_float64, index);
    if (s->is_cosine && squares[row] != F64_ZERO)
        value = f64_mul(value, f64_div(units[row], f64_sqrt(squares[row])));
    value = f64_mul(f64_sub(value, origin[column]), s->scale);
    float rounded = clamp(f64_to_float(value), -FILTER_CLAMP, FILTER_CLAMP);
    if (column == 0 && dbscan_is_isolated(s, squares, row))
        rounded += 4 * f64_to_float(s->scale);
    normalized[index] = rounded;
}

/* Writes an upper bound on the norm that metric_normalize() returns, for each row. */
KERNEL void dbscan_measure_norms(__global const dbscan_settings *s, __global const f64 *squares,
                                 __global const float *normalized, __global float *norms)
{
    const size_t row = get_global_id(0);
    if (row >= s->rows)
        return;
    const bool is_euclidean = s->power > 2 || s->norm == NORM_L2;
    float sum = 0;
    for (int c = 0; c < s->width; c++) {
        const float value = normalized[row * s->width + c];
        sum += is_euclidean ? value * value : fabs(value);
    }
    const float norm = (is_euclidean ? sqrt(sum) : sum) * (1 + s->relative);
    norms[row] = dbscan_is_isolated(s, squares, row) ? -1 : norm;
}

/* As projection_apply(). A work-group multiplies PANEL rows by PANEL directions. */
KERNEL void dbscan_project(__global const float *normalized, int width,
                           __global const float *directions, int count, __global float *coords,
                           int first, int end)
{
    /* The pitch avoids bank conflicts as the rows are transposed. */
    __local float stage[2][CHUNK][PANEL + 4];
    const int blocks = (count - 1) / PANEL + 1;
    const int row = first + get_group_id(0) / blocks * PANEL;
    const int direction = get_group_id(0) % blocks * PANEL;
    float4 sums[4] = {0, 0, 0, 0};
    for (int begin = 0; begin < width; begin += CHUNK) {
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = get_local_id(0); i < CHUNK * PANEL; i += GROUP_SIZE) {
            const int lane = i / CHUNK, c = begin + i % CHUNK;
            stage[0][i % CHUNK][lane] =
                c < width ? normalized[(size_t)min(row + lane, end - 1) * width + c] : 0;
            stage[1][i % CHUNK][lane] =
                c < width ? directions[(size_t)min(direction + lane, count - 1) * width + c] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int c = 0; c < CHUNK; c++) {
            const float4 rows = vload4(row_quad(), stage[0][c]);
            const float4 lanes = vload4(lane_quad(), stage[1][c]);
            sums[0] += rows.x * lanes;
            sums[1] += rows.y * lanes;
            sums[2] += rows.z * lanes;
            sums[3] += rows.w * lanes;
        }
    }
    /* The number of directions is a multiple of 4. */
    for (int i = 0; i < 4; i++)
        if (4 * row_quad() + i < end - row && direction + 4 * lane_quad() < count)
            vstore4(sums[i], lane_quad(),
                    coords + (size_t)(row + 4 * row_quad() + i) * count + direction);
}

/* ---- Limits ---- */

float dbscan_to_sum(__global const dbscan_settings *s, float distance)
{
    return s->norm == NORM_L2   ? distance * distance
           : s->norm == NORM_LP ? pow(distance, s->power)
                                : distance;
}

/* As radius_predicate_limits(): the inner and the outer limit on sums over normalized rows. */
float2 dbscan_limits(__global const dbscan_settings *s, float norm)
{
    if (norm < 0)
        return -1;
    const float slack = (FILTER_PER_NORM * norm + FILTER_FLOOR) * (1 + DBSCAN_MARGIN);
    const float low = (s->inner * (1 - DBSCAN_MARGIN) - slack) * (1 - s->relative);
    const float inner = low > 0 && s->relative < 1 ? dbscan_to_sum(s, low) : 0;
    const float outer = dbscan_to_sum(s, (1 + slack) * (1 + s->relative) * (1 + DBSCAN_MARGIN));
    return (float2)(inner > 0x1p-60f ? inner : -1, outer < 0x1p120f ? outer : INFINITY);
}

/* The limits on sums over the tree's coordinates. If those are projected, as projection_limit(). */
float2 dbscan_tree_limits(__global const dbscan_settings *s, float norm)
{
    if (s->directions == 0 || norm < 0)
        return dbscan_limits(s, norm);
    const float radius = (1 + FILTER_PER_NORM * norm + FILTER_FLOOR) * (1 + s->relative);
    const float error = sqrt((float)s->directions) * s->relative * (2 * norm + radius);
    const float limit = (radius + error) * s->spectral_norm * (1 + s->relative);
    return (float2)(-1, limit * limit * (1 + 4 * DBSCAN_MARGIN));
}

/* ---- One pair of rows, given by their ids ---- */

/* Sums the squared differences of two normalized rows, in one of `parts` parts of their columns. */
float dbscan_partial_sum(const dbscan_data *d, int a, int b, int part, int parts)
{
    const int width = d->settings->width;
    __global const float *left = d->normalized + (size_t)a * width;
    __global const float *right = d->normalized + (size_t)b * width;
    float4 sums = 0;
    for (int quad = part; quad < width / 4; quad += parts) {
        const float4 diff = vload4(quad, left) - vload4(quad, right);
        sums += diff * diff;
    }
    float sum = sums.x + sums.y + sums.z + sums.w;
    for (int c = width / 4 * 4 + part; c < width; c += parts)
        sum += (left[c] - right[c]) * (left[c] - right[c]);
    return sum;
}

f64 dbscan_cosine_distance(const dbscan_data *d, size_t a, size_t b)
{
    __global const dbscan_settings *s = d->settings;
    f64 product = F64_ZERO;
    for (int c = 0; c < s->width; c++) {
        const f64 left = f64_load(d->X, s->is_float64, a * s->width + c);
        const f64 right = f64_load(d->X, s->is_float64, b * s->width + c);
        product =
            f64_add(product, f64_mul(f64_mul(left, d->units[a]), f64_mul(right, d->units[b])));
    }
    const f64 squares = f64_mul(d->squares[a], d->squares[b]);
    const f64 cosine = f64_div(product, f64_sqrt(squares ? squares : F64_ONE));
    return f64_min(f64_sub(F64_ONE, cosine), F64(2.0f));
}

/* As radius_predicate_holds(), for every metric but haversine and NORM_LP. */
bool dbscan_is_within(const dbscan_data *d, size_t a, size_t b)
{
    __global const dbscan_settings *s = d->settings;
    if (s->is_cosine)
        return f64_less_equal(dbscan_cosine_distance(d, a, b), s->limit);
    f64 sum = F64_ZERO;
    for (int c = 0; c < s->width; c++) {
        f64 diff = f64_abs(f64_sub(f64_load(d->X, s->is_float64, a * s->width + c),
                                   f64_load(d->X, s->is_float64, b * s->width + c)));
        if (s->unit != F64_ONE)
            diff = f64_mul(diff, s->unit);
        if (s->norm == NORM_L2)
            diff = f64_mul(diff, diff);
        sum = s->norm == NORM_MAX ? f64_max(sum, diff) : f64_add(sum, diff);
    }
    return f64_less_equal(sum, s->limit);
}
