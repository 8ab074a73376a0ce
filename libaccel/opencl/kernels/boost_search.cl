/* Finds each feature's best split of a node. A float32 estimate picks the thresholds that may be
 * best. They get the float64 gain that cpu/kernels/boost_scan.c or
 * algorithms/hist_gbdt/categories.c gives them, and ties are broken in the same order. */
#define ITEM_BINS (MAX_BINS / GROUP_SIZE)
#define MIN_CAT_SUPPORT F64(10.0f)
/* Far more than the rounding of either an estimate or a gain. */
#define ESTIMATE_SLACK (1 - 0x1p-16f)
#define NO_ESTIMATE (-1.0f)

/* Returns 0 unless the gain is positive and the split keeps the monotonic constraint. Gains can
 * then be compared as integers. */
f64 boost_split_gain(const boost_gain_params *t, gradient_stats left, int monotonic)
{
    const gradient_stats right = subtract_stats(t->total, left);
    const f64 left_value = boost_child_value(t, left), right_value = boost_child_value(t, right);
    const f64 loss = f64_mul(real_gradient(t, t->total), t->value);
    const f64 gain = f64_sub(f64_sub(loss, f64_mul(real_gradient(t, left), left_value)),
                             f64_mul(real_gradient(t, right), right_value));
    const bool violates = monotonic > 0 ? f64_less(right_value, left_value)
                                        : monotonic < 0 && f64_less(left_value, right_value);
    return !violates && f64_less(F64_ZERO, gain) ? gain : F64_ZERO;
}

/* Whether estimate_split_score() orders the splits as their gains do. It does not if values are
 * clipped or constrained, or if the penalty is large enough to make it underflow. */
bool can_estimate_scores(const boost_gain_params *t, int monotonic, float quantized_l2)
{
    return !monotonic && t->lower_bound == f64_neg(F64_INFINITY) &&
           t->upper_bound == F64_INFINITY && quantized_l2 < 0x1p60f;
}

/* Returns the score Gl^2 / Hl + Gr^2 / Hr in quantized units, with a relative error under 2^-20.
 * Both sides must be valid children. In real units, the gain is the score less the node's own. A
 * positive gain therefore has a rounding error under 2^-48 of the score. */
float estimate_split_score(gradient_stats one, gradient_stats other, float quantized_l2)
{
    const float a = one.gradient, b = other.gradient;
    return a * (a / ((float)one.hessian + quantized_l2)) +
           b * (b / ((float)other.hessian + quantized_l2));
}

typedef struct {
    /* The bins' sums, in the order of the scan. The first `count` become running sums. */
    gradient_stats sums[MAX_BINS], item_sums[GROUP_SIZE];
    int count;
    uchar categories[MAX_BINS]; /* in that order */
    union {
        f64 means[MAX_BINS];          /* by category: infinity if it has too little support */
        float estimates[2][MAX_BINS]; /* by pass and step */
    } by_stage;
    uint best_estimate; /* its bits */
    int stops[2];       /* by pass: the step at which scikit-learn's scan ends */
    f64 gains[GROUP_SIZE];
    int choices[GROUP_SIZE]; /* pass x MAX_BINS + step */
} search_scratch;

/* A feature is scanned in two passes. The first goes forward. For a numerical feature, the second
 * sends missing values left, and goes backward unless the lowest of equal bins must win. For a
 * categorical feature, it goes backward. */
typedef struct {
    int steps[2];
    int is_categorical, is_backward;
    gradient_stats missing;
} feature_scan;

/* The sums of the bins that a pass has met, up to and including a step. */
gradient_stats scanned_stats(const feature_scan *scan, __local const search_scratch *s, int pass,
                             int step)
{
    if (pass == 0)
        return s->sums[step];
    return scan->is_backward ? subtract_stats(s->sums[s->count - 1], s->sums[s->count - 2 - step])
                             : add_stats(s->sums[step], scan->missing);
}

gradient_stats left_stats(const feature_scan *scan, const boost_gain_params *t, int pass,
                          gradient_stats scanned)
{
    const bool scans_right = pass == 1 && scan->is_backward && !scan->is_categorical;
    return scans_right ? subtract_stats(t->total, scanned) : scanned;
}

void find_category_means(const boost_gain_params *t, int bins, __local search_scratch *s)
{
    const f64 rows_per_hessian = f64_div(f64_from_long(t->total.rows), real_hessian(t, t->total));
    for (int bin = get_local_id(0); bin <= bins; bin += GROUP_SIZE) {
        const f64 hessian = real_hessian(t, s->sums[bin]);
        s->by_stage.means[bin] =
            f64_less_equal(MIN_CAT_SUPPORT, f64_mul(hessian, rows_per_hessian))
                ? f64_div(real_gradient(t, s->sums[bin]), f64_add(hessian, MIN_CAT_SUPPORT))
                : F64_INFINITY;
    }
}

/* Orders the categories by counting those before each. Of equal means, the later bin is first. */
void sort_category_bins(__global const long *hist, int bins, __local search_scratch *s)
{
    for (int bin = get_local_id(0); bin <= bins; bin += GROUP_SIZE) {
        if (s->by_stage.means[bin] == F64_INFINITY)
            continue;
        const long mean = f64_order(s->by_stage.means[bin]);
        int rank = 0;
        for (int other = 0; other <= bins; other++)
            rank += f64_order(s->by_stage.means[other]) < mean + (other > bin);
        s->categories[rank] = bin;
        s->sums[rank] = read_stats(hist, bin);
        atomic_inc(&s->count);
    }
}

/* Writes the running sums. Every work-item must call this. */
void sum_ordered_bins(__local search_scratch *s)
{
    const int own = get_local_id(0), end = min(own * ITEM_BINS + ITEM_BINS, s->count);
    gradient_stats sum = make_stats(0, 0, 0);
    for (int i = own * ITEM_BINS; i < end; i++) {
        sum = add_stats(sum, s->sums[i]);
        s->sums[i] = sum;
    }
    s->item_sums[own] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int item = 1; own == 0 && item * ITEM_BINS < s->count; item++) {
        sum = add_stats(sum, s->item_sums[item]);
        s->item_sums[item] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = own * ITEM_BINS; own > 0 && i < end; i++)
        s->sums[i] = add_stats(s->sums[i], s->item_sums[own - 1]);
    barrier(CLK_LOCAL_MEM_FENCE);
}

void plan_feature_scan(__global const growth_params *p, __global const boost_feature *f,
                       __local const search_scratch *s, feature_scan *scan)
{
    scan->is_categorical = f->is_categorical;
    scan->is_backward = f->is_categorical || !p->lowest_of_equal_bins;
    scan->missing = s->count ? s->sums[f->bins] : make_stats(0, 0, 0);
    scan->steps[0] = !f->is_categorical ? s->count : s->count < 2 ? 0 : (s->count + 1) / 2;
    scan->steps[1] = f->is_categorical || scan->missing.rows ? scan->steps[0] - 1 : 0;
}

/* A pass ends at the first step that has scanned enough for a child, and leaves too little for the
 * other. Negative hessians could make a later step valid again. */
void find_scan_stops(const feature_scan *scan, const boost_gain_params *t,
                     __local search_scratch *s)
{
    for (int pass = 0; pass < 2; pass++)
        for (int step = get_local_id(0); step < scan->steps[pass]; step += GROUP_SIZE) {
            const gradient_stats scanned = scanned_stats(scan, s, pass, step);
            if (is_valid_child(t, scanned) &&
                !is_valid_child(t, subtract_stats(t->total, scanned))) {
                atomic_min(&s->stops[pass], step);
                break;
            }
        }
}

/* Estimates the score of each valid step, or gives them all 0 if it cannot. A step over an empty
 * bin only repeats the last, and is skipped. */
void estimate_scan_steps(const feature_scan *scan, const boost_gain_params *t, bool can_estimate,
                         float quantized_l2, __local search_scratch *s)
{
    float best = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int step = get_local_id(0); step < scan->steps[pass]; step += GROUP_SIZE) {
            const gradient_stats scanned = scanned_stats(scan, s, pass, step);
            float estimate = NO_ESTIMATE;
            if (step < s->stops[pass] && is_valid_child(t, scanned) &&
                (step == 0 || scanned_stats(scan, s, pass, step - 1).rows != scanned.rows))
                estimate = can_estimate
                               ? estimate_split_score(scanned, subtract_stats(t->total, scanned),
                                                      quantized_l2)
                               : 0;
            s->by_stage.estimates[pass][step] = estimate;
            best = estimate > best ? estimate : best;
        }
    if (best > 0)
        atomic_max(&s->best_estimate, as_uint(best));
}

/* Records the best of this work-item's steps, among those whose estimates are near the highest. */
void evaluate_scan_steps(const feature_scan *scan, const boost_gain_params *t, int monotonic,
                         __local search_scratch *s)
{
    const float cutoff = as_float(s->best_estimate) * ESTIMATE_SLACK;
    f64 best = F64_ZERO;
    int choice = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int step = get_local_id(0); step < scan->steps[pass]; step += GROUP_SIZE) {
            if (s->by_stage.estimates[pass][step] < cutoff)
                continue;
            const gradient_stats scanned = scanned_stats(scan, s, pass, step);
            const f64 gain = boost_split_gain(t, left_stats(scan, t, pass, scanned), monotonic);
            if (gain > best) {
                best = gain;
                choice = pass * MAX_BINS + step;
            }
        }
    s->gains[get_local_id(0)] = best;
    s->choices[get_local_id(0)] = choice;
}

/* Returns the index of the highest gain. Ties go to the lowest choice. */
int find_best_choice(__local const f64 *gains, __local const int *choices, int count)
{
    int best = 0, best_choice = choices[0];
    f64 best_gain = gains[0];
    for (int i = 1; i < count; i++)
        if (gains[i] > best_gain || (gains[i] == best_gain && choices[i] < best_choice)) {
            best = i;
            best_gain = gains[i];
            best_choice = choices[i];
        }
    return best;
}

void add_to_bin_set(__global uint *set, int bin)
{
    set[bin / 32] |= 1U << bin % 32;
}

void describe_best_split(const feature_scan *scan, const boost_gain_params *t,
                         __local const search_scratch *s, __global boost_split *split)
{
    const int best = find_best_choice(s->gains, s->choices, GROUP_SIZE);
    const int pass = s->choices[best] / MAX_BINS, step = s->choices[best] % MAX_BINS;
    split->gain = s->gains[best];
    if (s->gains[best] == F64_ZERO)
        return;
    const bool is_backward = pass == 1 && scan->is_backward;
    const int bin = scan->is_categorical ? -1 : is_backward ? s->count - 2 - step : step;
    split->bin = bin;
    split->left = left_stats(scan, t, pass, scanned_stats(scan, s, pass, step));
    for (int word = 0; word < BIN_SET_WORDS; word++)
        split->left_bins[word] = (1UL << clamp(bin + 1 - 32 * word, 0, 32)) - 1;
    if (pass == 1 && !scan->is_categorical)
        add_to_bin_set(split->left_bins, s->count);
    for (int taken = 0; scan->is_categorical && taken <= step; taken++)
        add_to_bin_set(split->left_bins, s->categories[is_backward ? s->count - 1 - taken : taken]);
}

/* Reads a feature's bins of one of two siblings. If the node has taken over its parent's histogram,
 * this first subtracts the sibling's. */
void load_feature_bins(__global const growth_params *p, __global const boost_feature *f,
                       __global const boost_node *pair, int side, bool subtracts,
                       __global long *hist, __local search_scratch *s)
{
    __global long *own_hist = feature_histogram(p, hist, pair[side].slot, f);
    for (int bin = get_local_id(0); bin <= f->bins; bin += GROUP_SIZE) {
        gradient_stats sums = read_stats(own_hist, bin);
        if (subtracts) {
            sums = subtract_stats(
                sums, read_stats(feature_histogram(p, hist, pair[1 - side].slot, f), bin));
            write_stats(own_hist, bin, sums);
        }
        s->sums[bin] = sums;
    }
}

/* A work-group searches one feature of one of a tree's two newest nodes, and writes the split at
 * its own index. `sampled` has a flag for each side and feature. */
KERNEL void search_feature_splits(__global const growth_params *p,
                                  __global const boost_feature *features,
                                  __global const boost_tree *trees, __global boost_node *nodes,
                                  __global const uchar *sampled, __global long *hist,
                                  __global boost_split *splits)
{
    __local search_scratch s;
    const uint own = get_local_id(0), index = get_group_id(0);
    const int feature = index % p->features, side = index / p->features % 2;
    __global const boost_tree *tree = trees + index / p->features / 2;
    __global const boost_feature *f = features + feature;
    __global const boost_node *pair = nodes_of_tree(p, nodes, tree - trees) + newest_node(tree);
    const bool is_searched = tree->is_searched[side];
    const bool is_sampled = is_searched && sampled[side * p->features + feature];
    boost_gain_params t;
    if (is_searched) {
        load_feature_bins(p, f, pair, side, tree->subtracted == side, hist, &s);
        read_gain_params(p, tree, pair + side, &t);
    }
    if (own == 0) {
        s.count = is_sampled && !f->is_categorical ? f->bins : 0;
        s.stops[0] = s.stops[1] = MAX_BINS;
        s.best_estimate = 0;
    }
    if (is_sampled && f->is_categorical)
        find_category_means(&t, f->bins, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_sampled && f->is_categorical)
        sort_category_bins(feature_histogram(p, hist, pair[side].slot, f), f->bins, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    sum_ordered_bins(&s);
    feature_scan scan;
    plan_feature_scan(p, f, &s, &scan);
    find_scan_stops(&scan, &t, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    const float l2 = tree->quantized_l2;
    estimate_scan_steps(&scan, &t, is_sampled && can_estimate_scores(&t, f->monotonic, l2), l2, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    evaluate_scan_steps(&scan, &t, f->monotonic, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own == 0 && is_searched) {
        splits[index].feature = feature;
        describe_best_split(&scan, &t, &s, splits + index);
    }
}
