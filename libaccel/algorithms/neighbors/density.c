/* Kernel density estimation: the weighted sum of a kernel over the rows, for each query.
 *
 * A query walks the tree, the nearer child first. The error that it may make is shared among the
 * rows by weight. It skips a node whose kernel values are all under that share, which grows with
 * the sum so far. It takes a whole node at its middle value if the values differ by less. */
#include "libaccel/algorithms/neighbors/weighted_tree.h"

#include <float.h>

/* The relative error that skipping may always make. */
#define LEAST_RTOL 0x1p-33

enum {
    /* Bounding a node's values costs as much as summing about this many leaves. */
    BOUNDED_LEAVES = 4,
    /* Without a tolerance that seldom succeeds, so only the root and nodes this large are tried. */
    RARELY_BOUNDED_LEAVES = 128
};

typedef struct {
    accel_kernel kernel;
    double bandwidth;
    bool is_smooth;         /* the kernel is over 0 everywhere */
    int64_t bounded_leaves; /* the fewest in a node that may be taken whole */
    double rtol, atol;      /* for the unnormalized sum */
    bool normalizes;
    double log_volume; /* of the kernel */
    double *log_densities;
} density;

typedef struct {
    const density *density;
    const tree_walk *walk;
    /* The sum so far is exp(shift) x `sum`, to within exp(shift) x `error`. */
    double shift, sum, error;
    /* These are renewed only when the sum has doubled, since they are costly. */
    double renewed_sum;
    double log_allowance; /* the error that each unit of weight may make */
    double limit;         /* rows with greater sums are skipped */
} estimate;

/* For a kernel that is not smooth. */
static inline double kernel_value(accel_kernel kernel, double distance, double bandwidth)
{
    if (kernel == ACCEL_COSINE_KERNEL)
        return distance < bandwidth ? cos(0.5 * M_PI * distance / bandwidth) : 0;
    if (kernel == ACCEL_TOPHAT)
        return distance < bandwidth;
    const double ratio = distance / bandwidth;
    return greater_of(kernel == ACCEL_LINEAR ? 1 - ratio : (1 - ratio) * (1 + ratio), 0);
}

static double log_kernel(const density *d, double distance)
{
    const double ratio = distance / d->bandwidth;
    return d->kernel == ACCEL_GAUSSIAN      ? -0.5 * ratio * ratio
           : d->kernel == ACCEL_EXPONENTIAL ? -ratio
                                            : log(kernel_value(d->kernel, distance, d->bandwidth));
}

static void raise_shift(estimate *e, double shift)
{
    if (shift <= e->shift)
        return;
    const double factor = exp(e->shift - shift);
    e->sum *= factor;
    e->error *= factor;
    e->renewed_sum *= factor;
    e->shift = shift;
}

/* Adds exp(log_scale) x value, which may be out by exp(log_scale) x error. */
static void add_scaled(estimate *e, double log_scale, double value, double error)
{
    raise_shift(e, log_scale);
    const double factor = log_scale == e->shift ? 1 : exp(log_scale - e->shift);
    e->sum += factor * value;
    e->error += factor * error;
}

/* Half of rtol goes here, and add_whole_node() uses the other half. Skipping makes no use of atol,
 * so that a density that is over 0 stays so. */
static void renew_allowance(estimate *e)
{
    const density *d = e->density;
    const weighted_tree *t = e->walk->tree;
    const double log_weight = log(t->node_weights[node_index(walk_root(e->walk))]);
    const double rtol = greater_of(d->rtol / 2, LEAST_RTOL);
    const double relative = e->shift + log(rtol * greater_of(e->sum - e->error, 0)) - log_weight;
    e->log_allowance = d->atol > 0 ? greater_of(relative, log(d->atol) - log_weight) : relative;
    e->renewed_sum = e->sum;
    const double decay = greater_of(-relative, 0);
    const double bandwidths = !d->is_smooth                 ? 1
                              : d->kernel == ACCEL_GAUSSIAN ? sqrt(2 * decay)
                                                            : decay;
    e->limit = point_limit(&t->points, bandwidths * d->bandwidth);
}

static bool add_whole_node(estimate *e, kd_node n, double nearest)
{
    const density *d = e->density;
    const weighted_tree *t = e->walk->tree;
    const double farthest = point_distance_bound(&t->points, walk_node_sum(e->walk, n, true), true);
    if (!d->is_smooth && farthest >= d->bandwidth)
        return false;
    const double log_high = log_kernel(d, point_distance_bound(&t->points, nearest, false));
    const double low = exp(log_kernel(d, farthest) - log_high), error = (1 - low) / 2;
    if (!(error <= d->rtol / 2 * low + exp(e->log_allowance - log_high)))
        return false;
    add_scaled(e, log_high + log(t->node_weights[node_index(n)]), (1 + low) / 2, error);
    return true;
}

/* Replaces a leaf's sums by distances. Those that are skipped may become infinite. Chords are out
 * by about 2^-52, which only a narrow or a bounded kernel would show. */
static void take_distances(const estimate *e, int64_t leaf, double *values)
{
    const point_panels *p = &e->walk->tree->points;
    const metric *m = p->metric;
    for (int lane = 0; p->has_exact_sums && p->norm == NORM_L2 && lane < PANEL; lane++)
        values[lane] = sqrt(values[lane]);
    const bool uses_chords =
        m->kind == ACCEL_HAVERSINE && e->density->is_smooth && e->density->bandwidth >= 0x1p-12;
    for (int lane = 0; !p->has_exact_sums && lane < PANEL; lane++) {
        if (values[lane] > e->limit || lane >= point_lanes(p, leaf))
            values[lane] = INFINITY;
        else if (uses_chords && values[lane] < 3)
            values[lane] = metric_distance(m, values[lane] / 4);
        else
            values[lane] = metric_distance(
                m, point_reduced(p, e->walk->queries, e->walk->query, leaf * PANEL + lane, 0));
    }
}

static void add_leaf(estimate *e, int64_t leaf)
{
    const density *d = e->density;
    const weighted_tree *t = e->walk->tree;
    const bool is_gaussian = d->kernel == ACCEL_GAUSSIAN;
    const bool has_squares = is_gaussian && t->points.has_exact_sums && t->points.norm == NORM_L2;
    double values[PANEL];
    walk_leaf_sums(e->walk, leaf, values);
    if (!has_squares)
        take_distances(e, leaf, values);
    if (!d->is_smooth) {
        double sum = 0;
        for (int lane = 0; lane < PANEL; lane++)
            sum += t->weights[leaf * PANEL + lane] *
                   kernel_value(d->kernel, values[lane], d->bandwidth);
        add_scaled(e, 0, sum, 0);
        return;
    }
    for (int lane = 0; is_gaussian && !has_squares && lane < PANEL; lane++)
        values[lane] *= values[lane];
    const double factor = is_gaussian ? 0.5 / (d->bandwidth * d->bandwidth) : 1 / d->bandwidth;
    double shift = e->shift;
    const double sum = e->walk->job->kernels->points->sum_exponentials(
        values, t->log_weights + leaf * PANEL, greater_of(lesser_of(factor, DBL_MAX), DBL_MIN),
        &shift);
    add_scaled(e, shift, shift > -DBL_MAX ? sum : 0, 0);
}

static void add_node(estimate *e, kd_node n, double nearest)
{
    if (e->sum > 2 * e->renewed_sum)
        renew_allowance(e);
    if (nearest > e->limit || e->walk->tree->node_weights[node_index(n)] == 0)
        return;
    if (node_is_leaf(n)) {
        add_leaf(e, n.first);
        return;
    }
    if (n.end - n.first >= e->density->bounded_leaves && add_whole_node(e, n, nearest))
        return;
    const kd_node children[] = {node_left(n), node_right(n)};
    const double sums[] = {walk_node_sum(e->walk, children[0], false),
                           walk_node_sum(e->walk, children[1], false)};
    const int first = sums[1] < sums[0];
    add_node(e, children[first], sums[first]);
    add_node(e, children[!first], sums[!first]);
}

static void estimate_query(const tree_walk *w, const void *state)
{
    density d = *(const density *)state;
    const double weight = w->tree->node_weights[node_index(walk_root(w))];
    const double log_divisor = d.normalizes ? d.log_volume + log(weight) : 0;
    d.atol = d.atol > 0 ? exp(log(d.atol) + log_divisor) : 0;
    estimate e = {.density = &d, .walk = w, .shift = -DBL_MAX};
    renew_allowance(&e);
    add_node(&e, walk_root(w), walk_node_sum(w, walk_root(w), false));
    d.log_densities[w->query] = e.shift + log(e.sum) - log_divisor;
}

/* The integral from 0 to 1 of r^(columns - 1) cos(pi r / 2), by its Taylor series. */
static double cosine_moment(double columns)
{
    double sum = 0, term = 1;
    for (int power = 0; power < 32; power += 2) {
        sum += term / (columns + power);
        term *= -M_PI_2 * M_PI_2 / ((power + 1) * (power + 2));
    }
    return sum;
}

/* The logarithm of the kernel's integral over Euclidean space. */
static double log_volume(accel_kernel kernel, double bandwidth, double columns)
{
    int sign;
    const double scale = columns * log(bandwidth);
    const double ball = scale + columns / 2 * log(M_PI) - lgamma_r(columns / 2 + 1, &sign);
    return kernel == ACCEL_GAUSSIAN       ? scale + columns / 2 * log(2 * M_PI)
           : kernel == ACCEL_TOPHAT       ? ball
           : kernel == ACCEL_EPANECHNIKOV ? ball + log(2 / (columns + 2))
           : kernel == ACCEL_EXPONENTIAL  ? ball + lgamma_r(columns + 1, &sign)
           : kernel == ACCEL_LINEAR       ? ball - log(columns + 1)
                                          : ball + log(columns * cosine_moment(columns));
}

accel_status estimate_density(job *j, const accel_index *index, const table *queries,
                              const accel_density_options *o, double *log_densities)
{
    if (!log_densities)
        return job_reject(j, "log_densities is null");
    if ((unsigned)o->kernel > ACCEL_COSINE_KERNEL)
        return job_reject(j, "kernel is unknown: %d", (int)o->kernel);
    if (!(o->bandwidth > 0 && o->bandwidth < INFINITY))
        return job_reject(j, "bandwidth must be over 0 and finite, not %g", o->bandwidth);
    if (!(o->atol >= 0 && o->rtol >= 0))
        return job_reject(j, "atol and rtol must be at least 0, not %g and %g", o->atol, o->rtol);
    if (index->has_unusable_weights)
        return job_reject(j, "the index's weights must be finite, at least 0, and not all 0");
    const bool has_tolerance = o->kernel == ACCEL_TOPHAT || o->atol > 0 || o->rtol > 0x1p-20;
    const int64_t leaves = clamp(index->X.rows / PANEL, BOUNDED_LEAVES, RARELY_BOUNDED_LEAVES);
    const density d = {.kernel = o->kernel,
                       .bandwidth = o->bandwidth,
                       .is_smooth = o->kernel == ACCEL_GAUSSIAN || o->kernel == ACCEL_EXPONENTIAL,
                       .bounded_leaves = has_tolerance ? BOUNDED_LEAVES : leaves,
                       .rtol = lesser_of(o->rtol, 1),
                       .atol = o->atol,
                       .normalizes = !o->unnormalized,
                       .log_volume = log_volume(o->kernel, o->bandwidth, (double)queries->columns),
                       .log_densities = log_densities};
    return walk_for_each_query(j, index, queries, estimate_query, &d);
}
