/* Finds each feature's best split of a node. Every threshold gets the float64 gain that
 * cpu/kernels/boost_scan.c or algorithms/hist_gbdt/categories.c gives it, and ties are broken in
 * the same order. The structs match those of ops/boosting_round.h and opencl/ops/tree_batch.h. */
#define ITEM_BINS (MAX_BINS / GROUP_SIZE)
#define HESSIAN_GUARD 0x3CD203AF9EE75616UL /* 1e-15 */
#define MIN_CAT_SUPPORT F64(10.0f)

typedef struct {
    long gradient, hessian, rows;
} gradient_stats;

typedef struct {
    f64 gain;
    long feature, bin;
    uint left_bins[BIN_SET_WORDS];
    gradient_stats left;
} boost_split;

typedef struct {
    gradient_stats total;
    f64 value, lower_bound, upper_bound;
    boost_split split;
    int left, leaf, depth, column, begin, slot;
} boost_node;

typedef struct {
    int column, first_bin, bins, monotonic, is_categorical, has_missing;
} boost_feature;

typedef struct {
    f64 l2;
    int features, training, min_rows, max_leaves, max_depth, lowest_of_equal_bins;
    int capacity, slots, slot_bins, padding;
} growth_params;

typedef struct {
    f64 gradient_step, hessian_step;
    long min_hessian;
    float gradient_scale, hessian_scale;
    int score, node_count, is_finished;
    int split_node, split_feature;
    int is_searched[2];
    int subtracted;
    int heap_count, idle_count, used_slots, padding;
} boost_tree;

__global boost_node *nodes_of_tree(__global const growth_params *p, __global boost_node *nodes,
                                   int tree)
{
    return nodes + (size_t)tree * (2 * p->max_leaves - 1);
}

/* The root, or the left child of the last split. */
int newest_node(__global const boost_tree *tree)
{
    return max(tree->node_count - 2, 0);
}

gradient_stats make_stats(long gradient, long hessian, long rows)
{
    const gradient_stats made = {gradient, hessian, rows};
    return made;
}

gradient_stats add_stats(gradient_stats a, gradient_stats b)
{
    return make_stats(a.gradient + b.gradient, a.hessian + b.hessian, a.rows + b.rows);
}

gradient_stats subtract_stats(gradient_stats a, gradient_stats b)
{
    return make_stats(a.gradient - b.gradient, a.hessian - b.hessian, a.rows - b.rows);
}

/* Returns a feature's gradient sum in its first bin. */
__global long *feature_histogram(__global const growth_params *p, __global long *hist, int slot,
                                 __global const boost_feature *f)
{
    return hist + ((size_t)slot * p->slot_bins + f->first_bin) * BIN_SUMS +
           f->column % GROUP_FEATURES;
}

gradient_stats read_stats(__global const long *hist, int bin)
{
    hist += bin * BIN_SUMS;
    return make_stats(hist[0], hist[GROUP_FEATURES], hist[2 * GROUP_FEATURES]);
}

void write_stats(__global long *hist, int bin, gradient_stats sums)
{
    hist += bin * BIN_SUMS;
    hist[0] = sums.gradient;
    hist[GROUP_FEATURES] = sums.hessian;
    hist[2 * GROUP_FEATURES] = sums.rows;
}

/* All that the gain of a node's splits depends on, other than its histogram. */
typedef struct {
    gradient_stats total;
    f64 gradient_step, hessian_step, l2, loss, lower_bound, upper_bound;
    long min_rows, min_hessian;
} boost_gain_params;

f64 real_gradient(const boost_gain_params *t, gradient_stats sums)
{
    return f64_mul(f64_from_long(sums.gradient), t->gradient_step);
}

f64 real_hessian(const boost_gain_params *t, gradient_stats sums)
{
    return f64_mul(f64_from_long(sums.hessian), t->hessian_step);
}

void read_gain_params(__global const growth_params *p, __global const boost_tree *tree,
                      __global const boost_node *node, boost_gain_params *t)
{
    t->total = node->total;
    t->gradient_step = tree->gradient_step;
    t->hessian_step = tree->hessian_step;
    t->l2 = p->l2;
    t->loss = f64_mul(real_gradient(t, t->total), node->value);
    t->lower_bound = node->lower_bound;
    t->upper_bound = node->upper_bound;
    t->min_rows = p->min_rows;
    t->min_hessian = tree->min_hessian;
}

f64 boost_child_value(const boost_gain_params *t, gradient_stats sums)
{
    const f64 value = f64_div(f64_neg(real_gradient(t, sums)),
                              f64_add(f64_add(real_hessian(t, sums), t->l2), HESSIAN_GUARD));
    return f64_less(value, t->lower_bound)   ? t->lower_bound
           : f64_less(t->upper_bound, value) ? t->upper_bound
                                             : value;
}

bool is_valid_child(const boost_gain_params *t, gradient_stats sums)
{
    return sums.rows >= t->min_rows && sums.hessian >= t->min_hessian;
}

/* Returns 0 unless the gain is positive and the split keeps the monotonic constraint. Gains can
 * then be compared as integers. */
f64 boost_split_gain(const boost_gain_params *t, gradient_stats left, int monotonic)
{
    const gradient_stats right = subtract_stats(t->total, left);
    const f64 left_value = boost_child_value(t, left), right_value = boost_child_value(t, right);
    const f64 gain = f64_sub(f64_sub(t->loss, f64_mul(real_gradient(t, left), left_value)),
                             f64_mul(real_gradient(t, right), right_value));
    const bool violates = monotonic > 0 ? f64_less(right_value, left_value)
                                        : monotonic < 0 && f64_less(left_value, right_value);
    return !violates && f64_less(F64_ZERO, gain) ? gain : F64_ZERO;
}

typedef struct {
    gradient_stats bins[MAX_BINS];
    /* The bins in the order of the scan, and their running sums. */
    int order[MAX_BINS], count;
    gradient_stats sums[MAX_BINS], item_sums[GROUP_SIZE];
    f64 means[MAX_BINS]; /* by category: infinity if it has too little support */
    int stops[2];        /* by pass: the step at which scikit-learn's scan ends */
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
        const f64 hessian = real_hessian(t, s->bins[bin]);
        s->means[bin] =
            f64_less_equal(MIN_CAT_SUPPORT, f64_mul(hessian, rows_per_hessian))
                ? f64_div(real_gradient(t, s->bins[bin]), f64_add(hessian, MIN_CAT_SUPPORT))
                : F64_INFINITY;
    }
}

/* Orders the categories by counting those before each. Of equal means, the later bin is first. */
void sort_category_bins(int bins, __local search_scratch *s)
{
    for (int bin = get_local_id(0); bin <= bins; bin += GROUP_SIZE) {
        if (s->means[bin] == F64_INFINITY)
            continue;
        const long mean = f64_order(s->means[bin]);
        int rank = 0;
        for (int other = 0; other <= bins; other++)
            rank += f64_order(s->means[other]) < mean + (other > bin);
        s->order[rank] = bin;
        atomic_inc(&s->count);
    }
}

/* Writes the running sums. Every work-item must call this. */
void sum_ordered_bins(__local search_scratch *s)
{
    const int own = get_local_id(0), end = min(own * ITEM_BINS + ITEM_BINS, s->count);
    gradient_stats sum = make_stats(0, 0, 0);
    for (int i = own * ITEM_BINS; i < end; i++) {
        sum = add_stats(sum, s->bins[s->order[i]]);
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
    scan->missing = s->count ? s->bins[f->bins] : make_stats(0, 0, 0);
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

/* Records the best of this work-item's steps. A step over an empty bin only repeats the last. */
void evaluate_scan_steps(const feature_scan *scan, const boost_gain_params *t, int monotonic,
                         __local search_scratch *s)
{
    f64 best = F64_ZERO;
    int choice = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int step = get_local_id(0); step < min(scan->steps[pass], s->stops[pass]);
             step += GROUP_SIZE) {
            const gradient_stats scanned = scanned_stats(scan, s, pass, step);
            if (!is_valid_child(t, scanned) ||
                (step > 0 && scanned_stats(scan, s, pass, step - 1).rows == scanned.rows))
                continue;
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
        add_to_bin_set(split->left_bins, s->order[is_backward ? s->count - 1 - taken : taken]);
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
        s->bins[bin] = sums;
        s->order[bin] = bin;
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
    }
    if (is_sampled && f->is_categorical)
        find_category_means(&t, f->bins, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_sampled && f->is_categorical)
        sort_category_bins(f->bins, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    sum_ordered_bins(&s);
    feature_scan scan;
    plan_feature_scan(p, f, &s, &scan);
    find_scan_stops(&scan, &t, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    evaluate_scan_steps(&scan, &t, f->monotonic, &s);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own == 0 && is_searched) {
        splits[index].feature = feature;
        describe_best_split(&scan, &t, &s, splits + index);
    }
}
