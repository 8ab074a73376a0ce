/* Distances from sparse rows to transposed centres, with a centre in each lane. */
#include "libaccel/cpu/kernels/typed.h"

/* Writes the estimates of `lanes` centres, a compile-time constant, from `first` on. Returns
 * |x|^2. */
INLINE double estimate_lanes(int lanes, const table *X, int64_t row, const transposed_centres *c,
                             int64_t first, double *estimates)
{
    const real *values = (const real *)X->data;
    doubles products[2 * SPARSE_LANES / DOUBLES] = {0};
    double squares = 0;
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++) {
        const double value = values[e], *column = c->by_column + X->indices[e] * c->width + first;
        squares += value * value;
        UNROLL
        for (int v = 0; v < lanes / DOUBLES; v++)
            products[v] += value * load_doubles(column + v * DOUBLES);
    }
    UNROLL
    for (int v = 0; v < lanes / DOUBLES; v++)
        store_doubles(estimates + first + v * DOUBLES,
                      (squares + load_doubles(c->squares + first + v * DOUBLES)) - 2 * products[v]);
    return squares;
}

static inline double estimate_row(const table *X, int64_t row, const transposed_centres *c,
                                  double *estimates)
{
    double squares = 0;
    int64_t first = 0;
    for (; first + 2 * SPARSE_LANES <= c->width; first += 2 * SPARSE_LANES)
        squares = estimate_lanes(2 * SPARSE_LANES, X, row, c, first, estimates);
    return first < c->width ? estimate_lanes(SPARSE_LANES, X, row, c, first, estimates) : squares;
}

double PER_TYPE(sparse_estimates)(const table *X, int64_t row, const transposed_centres *c,
                                  double *estimates)
{
    return estimate_row(X, row, c, estimates);
}

void PER_TYPE(sparse_labels)(const table *X, int64_t begin, int64_t end,
                             const transposed_centres *c, double error, double floor,
                             double *estimates, int32_t *labels)
{
    for (int64_t row = begin; row < end; row++) {
        const double squares = estimate_row(X, row, c, estimates);
        doubles ceiling = splat_double(INFINITY);
        for (int64_t i = 0; i < c->width; i += DOUBLES) {
            const doubles slack = error * (squares + load_doubles(c->squares + i));
            ceiling = smaller_doubles(load_doubles(estimates + i) + slack, ceiling);
        }
        ceiling = floor - broadcast_max(-ceiling);
        int64_t candidates = 0, last = 0;
        for (int64_t i = 0; i < c->width; i += DOUBLES) {
            const doubles slack = error * (squares + load_doubles(c->squares + i));
            const uint32_t lanes = doubles_at_most(load_doubles(estimates + i) - slack, ceiling);
            candidates += (lanes != 0) + ((lanes & (lanes - 1)) != 0);
            last += (i + __builtin_ctz(lanes | 1U << DOUBLES)) & -(int64_t)(lanes != 0);
        }
        labels[row] = candidates == 1 ? (int32_t)last : -1;
    }
}

/* As sparse_distance() for a vector of centres, with NaN where that would need exact sums. */
static doubles exact_lanes(const table *X, int64_t row, const transposed_centres *c, int64_t first)
{
    const real *values = (const real *)X->data;
    const doubles squares = load_doubles(c->squares + first), zero = {0}, one = splat_double(1);
    doubles stored = zero, covered = zero, covered_minor = zero, nonzeros = zero,
            dominant_count = zero;
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++) {
        const doubles value = load_doubles(c->by_column + X->indices[e] * c->width + first);
        const doubles difference = (double)values[e] - value, square = value * value;
        const longs dominant = square > DOMINANT_FRACTION * squares;
        stored += difference * difference;
        covered += square;
        covered_minor += choose_doubles(dominant, zero, square);
        nonzeros += choose_doubles(value != zero, one, zero);
        dominant_count += choose_doubles(dominant, one, zero);
    }
    const double threshold = cancellation_threshold(X, row);
    const doubles minor_squares = load_doubles(c->minor_squares + first);
    const doubles plain = stored + (squares - covered),
                  minor = stored + (minor_squares - covered_minor);
    const longs minor_suffices = (dominant_count == load_doubles(c->dominant_count + first)) &
                                 (minor >= threshold * minor_squares);
    const doubles partly = choose_doubles(plain >= threshold * squares, plain,
                                          choose_doubles(minor_suffices, minor, splat_double(NAN)));
    return choose_doubles(nonzeros == load_doubles(c->nonzeros + first), stored, partly);
}

bool PER_TYPE(sparse_transform)(const table *X, int64_t row, const transposed_centres *c,
                                double *estimates, void *distances)
{
    const double squares = estimate_row(X, row, c, estimates),
                 threshold = cancellation_threshold(X, row);
    bool complete = true;
    for (int64_t first = 0; first < c->count; first += DOUBLES) {
        doubles found = load_doubles(estimates + first);
        const longs cancelled = found < threshold * (squares + load_doubles(c->squares + first));
        if (any_lane(cancelled)) {
            found = choose_doubles(cancelled, exact_lanes(X, row, c, first), found);
            complete &= !any_lane(~(found >= 0));
        }
        store_doubles(estimates + first, square_root_doubles(found));
    }
    for (int64_t i = 0; i < c->count; i++)
        ((real *)distances)[i] = (real)estimates[i];
    return complete;
}
