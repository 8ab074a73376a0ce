/* A tree being grown: its nodes, their sums and histograms, and their values. The structs match
 * those of ops/boosting_round.h and opencl/ops/boosting_batch.h. */
#define HESSIAN_GUARD 0x3CD203AF9EE75616UL /* 1e-15 */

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
    float gradient_scale, hessian_scale, quantized_l2;
    int score, node_count, is_finished;
    int split_node, split_feature;
    int is_searched[2];
    int subtracted;
    int heap_count, idle_count, used_slots;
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
    f64 gradient_step, hessian_step, l2, value, lower_bound, upper_bound;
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
    t->value = node->value;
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
