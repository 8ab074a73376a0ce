/* Grows a batch of trees best-first, as algorithms/hist_gbdt/grower.c does, and adds them to the
 * scores. The host enqueues the same kernels for every split. They read what to do from each tree's
 * tasks, which are empty once it is finished.
 *
 * A node's training rows are one range of `order`. That has two halves, each with room for
 * `capacity` trees, and a split moves a range from one half to the other. A tree's histogram slots
 * are `capacity` apart, and so are its two histogram tasks. */
#define MIN_LEAF_HESSIAN 0x3F50624DD2F1A9FCUL /* 1e-3 */
#define NO_SLOT (-1)

typedef struct {
    f64 gain;
    long node;
} boost_heap_entry;

/* These two are those of core/frontier.c, whose order of equal gains is scikit-learn's. */
void sift_leaf_up(__global boost_heap_entry *heap, int hole, f64 gain, long node)
{
    for (; hole > 0 && heap[(hole - 1) / 2].gain < gain; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole].gain = gain;
    heap[hole].node = node;
}

/* `count` is the number of entries that remain. */
int pop_best_leaf(__global boost_heap_entry *heap, int count)
{
    const int best = heap[0].node;
    int hole = 0;
    for (int child = 1; child < count; child = 2 * hole + 1) {
        child += child + 1 < count && heap[child + 1].gain >= heap[child].gain;
        heap[hole] = heap[child];
        hole = child;
    }
    sift_leaf_up(heap, hole, heap[count].gain, heap[count].node);
    return best;
}

/* The caller sets the rest. */
void init_boost_node(__global boost_node *node, int leaf, int depth, int begin)
{
    node->split.gain = F64_ZERO;
    node->left = 0;
    node->leaf = leaf;
    node->depth = depth;
    node->begin = begin;
    node->slot = NO_SLOT;
}

bool leaf_may_split(__global const growth_params *p, __global const boost_tree *tree,
                    __global const boost_node *node)
{
    return node->total.rows >= 2L * p->min_rows && node->depth < p->max_depth &&
           (tree->node_count + 1) / 2 < p->max_leaves;
}

void request_histogram(__global const boost_tree *tree, __global const boost_node *node,
                       __global build_task *task)
{
    task->begin = node->begin;
    task->end = node->begin + node->total.rows;
    task->slot = node->slot;
    task->score = tree->score;
    task->gradient_scale = tree->gradient_scale;
    task->hessian_scale = tree->hessian_scale;
}

void cancel_histogram(__global build_task *task)
{
    task->begin = task->end = 0;
}

/* A work-item chooses one tree's scales, makes its root, and requests the root's histogram. If a
 * gradient pair is not finite, that stays empty, and so the tree is one leaf of value 0. */
KERNEL void start_boost_trees(__global const growth_params *p, int first_score, int count,
                              __global const gradient_summary *summaries,
                              __global boost_tree *trees, __global boost_node *nodes,
                              __global build_task *tasks)
{
    const int index = get_global_id(0);
    if (index >= p->capacity)
        return;
    cancel_histogram(tasks + index);
    cancel_histogram(tasks + p->capacity + index);
    if (index >= count)
        return;
    __global const gradient_summary *s = summaries + first_score + index;
    __global boost_tree *tree = trees + index;
    const int2 steps = gradients_are_finite(s) ? choose_step_exponents(s, p->training) : (int2)(0);
    tree->gradient_step =
        boost_power_of_two(steps.x - (gradients_are_tiny(s) ? PRESCALE_EXPONENT : 0));
    tree->hessian_step = boost_power_of_two(steps.y);
    tree->gradient_scale = scales_for_steps(steps).x;
    tree->hessian_scale = scales_for_steps(steps).y;
    const f64 hessian_scale = boost_power_of_two(-steps.y);
    tree->quantized_l2 = f64_to_float(f64_mul(f64_add(p->l2, HESSIAN_GUARD), hessian_scale));
    const f64 min_hessian = f64_mul(MIN_LEAF_HESSIAN, hessian_scale);
    tree->min_hessian = LONG_MAX;
    if (f64_less(min_hessian, boost_power_of_two(63))) {
        const long whole = f64_to_long(min_hessian);
        tree->min_hessian = whole + f64_less(f64_from_long(whole), min_hessian);
    }
    tree->score = first_score + index;
    tree->node_count = tree->used_slots = 1;
    tree->is_finished = tree->is_searched[1] = tree->heap_count = tree->idle_count = 0;
    tree->split_node = tree->subtracted = -1;

    __global boost_node *root = nodes_of_tree(p, nodes, index);
    init_boost_node(root, 0, 0, index * p->training);
    root->total = make_stats(0, 0, p->training);
    root->value = F64_ZERO;
    root->lower_bound = f64_neg(F64_INFINITY);
    root->upper_bound = F64_INFINITY;
    root->slot = index;
    if (gradients_are_finite(s))
        request_histogram(tree, root, tasks + index);
}

/* A work-group finds the sums of one tree's root, from its first feature's histogram. */
KERNEL void sum_root_histograms(__global const growth_params *p,
                                __global const boost_feature *features, __global boost_tree *trees,
                                __global boost_node *nodes, __global long *hist)
{
    __local gradient_stats sums[GROUP_SIZE];
    const int own = get_local_id(0), index = get_group_id(0);
    gradient_stats sum = make_stats(0, 0, 0);
    for (int bin = own; bin <= features->bins; bin += GROUP_SIZE)
        sum = add_stats(sum, read_stats(feature_histogram(p, hist, index, features), bin));
    sums[own] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own != 0)
        return;
    for (int item = 1; item < GROUP_SIZE; item++)
        sum = add_stats(sum, sums[item]);
    __global boost_tree *tree = trees + index;
    __global boost_node *root = nodes_of_tree(p, nodes, index);
    root->total.gradient = sum.gradient;
    root->total.hessian = sum.hessian;
    tree->is_searched[0] = leaf_may_split(p, tree, root) && sum.hessian >= tree->min_hessian;
}

/* One tree's share of the batch's arrays. */
typedef struct {
    int index;
    __global const growth_params *params;
    __global boost_tree *tree;
    __global boost_node *nodes;
    __global boost_heap_entry *heap;
    __global int *idle_slots;
    __global partition_task *partition;
    __global build_task *tasks;
} boost_grower;

/* Gives a node a slot, and requests its histogram. */
void build_node_histogram(const boost_grower *g, __global boost_node *node, int task)
{
    __global boost_tree *tree = g->tree;
    node->slot = tree->idle_count ? g->idle_slots[--tree->idle_count]
                                  : tree->used_slots++ * g->params->capacity + g->index;
    request_histogram(tree, node, g->tasks + task * g->params->capacity);
}

void release_node_histogram(const boost_grower *g, __global boost_node *node)
{
    if (node->slot != NO_SLOT)
        g->idle_slots[g->tree->idle_count++] = node->slot;
    node->slot = NO_SLOT;
}

/* Queues a new node if it has a split. Its histogram then stays cached, provided that two slots are
 * left for the children of a node whose histogram is not. */
void queue_new_leaf(const boost_grower *g, int index)
{
    __global boost_tree *tree = g->tree;
    __global boost_node *node = g->nodes + index;
    if (node->split.gain != F64_ZERO)
        sift_leaf_up(g->heap, tree->heap_count++, node->split.gain, index);
    if (node->split.gain == F64_ZERO || tree->idle_count + g->params->slots - tree->used_slots < 2)
        release_node_histogram(g, node);
}

void add_boost_children(const boost_grower *g, __global boost_node *parent,
                        __global const boost_feature *f)
{
    __global boost_node *children = g->nodes + g->tree->node_count;
    const gradient_stats left = parent->split.left;
    /* If training saw no missing value, missing values go to the larger child. */
    if (!f->has_missing && 2 * left.rows > parent->total.rows)
        add_to_bin_set(parent->split.left_bins, f->bins);
    parent->left = g->tree->node_count;
    parent->column = f->column;
    g->tree->node_count += 2;

    const int half_rows = g->params->capacity * g->params->training;
    const int begin = parent->begin + (parent->begin < half_rows ? half_rows : -half_rows);
    boost_gain_params t;
    read_gain_params(g->params, g->tree, parent, &t);
    for (int side = 0; side < 2; side++) {
        __global boost_node *child = children + side;
        init_boost_node(child, side ? g->tree->node_count / 2 : parent->leaf, parent->depth + 1,
                        begin + side * left.rows);
        child->total = side ? subtract_stats(t.total, left) : left;
        child->value = boost_child_value(&t, child->total);
        child->lower_bound = t.lower_bound;
        child->upper_bound = t.upper_bound;
    }
    if (f->monotonic) {
        const f64 middle = f64_mul(f64_add(children[0].value, children[1].value), F64(0.5f));
        children[f->monotonic < 0].upper_bound = middle;
        children[f->monotonic > 0].lower_bound = middle;
    }
}

/* Writes the tasks for the children of a node. If its histogram is cached, only the smaller child's
 * is built. Rows are not partitioned if neither child may be split. */
void request_children_search(const boost_grower *g, __global boost_node *parent)
{
    __global boost_tree *tree = g->tree;
    __global boost_node *children = g->nodes + parent->left;
    const int small = children[0].total.rows >= children[1].total.rows, large = 1 - small;
    for (int side = 0; side < 2; side++)
        tree->is_searched[side] = leaf_may_split(g->params, tree, children + side);
    if (!tree->is_searched[large]) {
        release_node_histogram(g, parent);
        return;
    }
    __global partition_task *task = g->partition;
    task->from = parent->begin;
    task->count = parent->total.rows;
    task->to = children[0].begin;
    task->column = parent->column;
    for (int word = 0; word < BIN_SET_WORDS; word++)
        task->left_bins[word] = parent->split.left_bins[word];
    task->moved[0] = task->moved[1] = 0;

    const bool is_cached = parent->slot != NO_SLOT;
    tree->subtracted = is_cached ? large : -1;
    if (is_cached || tree->is_searched[small])
        build_node_histogram(g, children + small, 0);
    if (is_cached)
        children[large].slot = parent->slot;
    else
        build_node_histogram(g, children + large, 1);
}

void split_next_leaf(const boost_grower *g, __global const boost_feature *features)
{
    __global boost_tree *tree = g->tree;
    for (int index = newest_node(tree); index < tree->node_count; index++)
        queue_new_leaf(g, index);
    tree->is_searched[0] = tree->is_searched[1] = g->partition->count = 0;
    cancel_histogram(g->tasks);
    cancel_histogram(g->tasks + g->params->capacity);
    if (tree->heap_count == 0) {
        tree->is_finished = true;
        return;
    }
    tree->split_node = pop_best_leaf(g->heap, --tree->heap_count);
    __global boost_node *parent = g->nodes + tree->split_node;
    tree->split_feature = parent->split.feature;
    add_boost_children(g, parent, features + tree->split_feature);
    request_children_search(g, parent);
    tree->is_finished = (tree->node_count + 1) / 2 == g->params->max_leaves;
}

/* A work-group takes one tree. It gives the two newest nodes their best features' splits, and then
 * one work-item splits the best leaf. */
KERNEL void split_best_leaves(__global const growth_params *p,
                              __global const boost_feature *features, __global boost_tree *trees,
                              __global boost_node *nodes, __global const boost_split *splits,
                              __global boost_heap_entry *heaps, __global int *idle_slots,
                              __global partition_task *partitions, __global build_task *tasks)
{
    __local f64 gains[GROUP_SIZE];
    __local int choices[GROUP_SIZE];
    const int own = get_local_id(0), index = get_group_id(0), side_items = GROUP_SIZE / 2;
    __global boost_tree *tree = trees + index;
    splits += (size_t)index * 2 * p->features;
    const int first = own / side_items * p->features;
    const int end = tree->is_searched[own / side_items] ? first + p->features : 0;
    f64 best = F64_ZERO;
    int choice = 0;
    for (int i = first + own % side_items; i < end; i += side_items)
        if (splits[i].gain > best) {
            best = splits[i].gain;
            choice = i;
        }
    gains[own] = best;
    choices[own] = choice;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (own != 0 || tree->is_finished)
        return;
    const boost_grower g = {index,
                            p,
                            tree,
                            nodes_of_tree(p, nodes, index),
                            heaps + (size_t)index * p->max_leaves,
                            idle_slots + (size_t)index * p->slots,
                            partitions + index,
                            tasks + index};
    for (int side = 0, item = 0; side < 2; side++, item += side_items) {
        const int winner = item + find_best_choice(gains + item, choices + item, side_items);
        if (gains[winner] != F64_ZERO)
            g.nodes[newest_node(tree) + side].split = splits[choices[winner]];
    }
    split_next_leaf(&g, features);
}

/* Each tree has `parts` work-groups. They partition its rows, and clear the histograms that are
 * about to be built. */
KERNEL void partition_split_nodes(__global const growth_params *p, int parts,
                                  __global const uint *bins, int tuples, int panel_bits,
                                  __global int *order, __global partition_task *partitions,
                                  __global const build_task *tasks, __global long *hist)
{
    __local partition_scratch scratch;
    const int index = get_group_id(0) / parts, part = get_group_id(0) % parts;
    const long sums = (long)p->slot_bins * BIN_SUMS;
    const long part_sums = ((sums - 1) / parts / GROUP_SIZE + 1) * GROUP_SIZE;
    const long end = min(sums, (part + 1) * part_sums);
    for (int i = 0; i < 2; i++) {
        __global const build_task *task = tasks + i * p->capacity + index;
        if (task->begin == task->end)
            continue;
        __global long *slot = hist + task->slot * sums;
        for (long at = part * part_sums + get_local_id(0); at < end; at += GROUP_SIZE)
            slot[at] = 0;
    }
    partition_part(bins, tuples, panel_bits, order, partitions + index, part, &scratch);
}

int find_boost_leaf(__global const boost_node *nodes, __global const uint *bins, int tuples,
                    int panel_bits, uint row)
{
    int index = 0;
    while (nodes[index].left) {
        __global const boost_node *node = nodes + index;
        const uint bin = read_bin_index(bins, tuples, panel_bits, node->column, row);
        index = node->left + !(node->split.left_bins[bin / 32] >> bin % 32 & 1);
    }
    return nodes[index].leaf;
}

/* Writes the leaf of rows [begin, end) in the batch's first tree. */
KERNEL void find_tree_leaves(__global const boost_node *nodes, __global const uint *bins,
                             int tuples, int panel_bits, __global int *leaves, int begin, int end)
{
    const size_t row = begin + get_global_id(0);
    if (row < end)
        leaves[row] = find_boost_leaf(nodes, bins, tuples, panel_bits, row);
}

/* Adds `count` finished trees to the scores of rows [begin, end). Traversing the trees serves
 * validation rows too, and keeps the scores' reads and writes contiguous. */
KERNEL void add_tree_scores(__global const growth_params *p, int first_score, int count,
                            __global boost_node *nodes, __global const uint *bins, int tuples,
                            int panel_bits, __global const f64 *values, int leaves, long stride,
                            __global f64 *scores, int begin, int end)
{
    const size_t row = begin + get_global_id(0);
    for (int index = 0; row < end && index < count; index++) {
        const int leaf =
            find_boost_leaf(nodes_of_tree(p, nodes, index), bins, tuples, panel_bits, row);
        __global f64 *score = scores + (first_score + index) * stride + row;
        *score = f64_add(*score, values[(size_t)index * leaves + leaf]);
    }
}
