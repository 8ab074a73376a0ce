#include "libaccel/algorithms/exact_trees/builder.h"

#include <string.h>

enum {
    /* The work, in rows times features, between checks of the clock. */
    CLOCK_WORK = 1 << 16
};

void builder_create(tree_builder *b, column_plan *plan, arena *memory)
{
    *b = (tree_builder){.problem = *plan->problem, .plan = plan};
    const tree_problem *p = &b->problem;
    const accel_forest_options *o = &p->options;
    const int64_t rows = p->view.rows;
    const int64_t leaves = max_leaves(o, rows);
    node_columns_init(&b->node_columns, p, o->splitter == ACCEL_RANDOM_SPLITS);
    b->samples = arena_alloc(memory, rows + 1, sizeof *b->samples);
    splitter_create(&b->splitter, p, b->samples, memory);
    b->scratch_samples = arena_alloc(memory, rows + 1, sizeof *b->scratch_samples);
    b->stack = arena_alloc(memory, min(leaves, o->max_depth) + 2, sizeof *b->stack);
    b->frontier.heap = arena_alloc(memory, o->max_leaf_nodes ? leaves : 0, sizeof(heap_entry));
    b->candidates =
        arena_alloc(memory, o->max_leaf_nodes ? 2 * leaves : 0, sizeof(split_candidate));
    b->tree.nodes = arena_alloc(memory, 2 * leaves, sizeof(compact_node));
    b->tree.totals =
        arena_alloc(memory, min(leaves * problem_width(p), rows * p->outputs), sizeof(leaf_total));
    if (has_category_sets(p))
        b->tree.sets = arena_alloc(memory, 2 * leaves, sizeof(accel_category_set));
    if (keeps_unapplied_splits(p))
        b->tree.unapplied = arena_alloc(memory, leaves, sizeof(unapplied_split));
    if (stored_values(p))
        b->tree.values = arena_alloc(memory, 2 * leaves * stored_values(p), sizeof(double));
}

void builder_start(tree_builder *b, const double *weights, uint32_t seed, int64_t large_rows,
                   double large_fraction)
{
    const tree_problem *p = &b->problem;
    int32_t count = 0;
    for (int64_t row = 0; row < p->view.rows; row++) {
        const double weight = weights ? weights[row] : 1;
        b->samples[count] =
            (sample){(int32_t)row, p->labels ? p->labels[row * p->outputs] : 0, weight};
        count += weight > 0;
    }
    node_stats_start_tree(&b->splitter.node, b->samples, count);
    if (p->sparse)
        node_entries_start_tree(&b->splitter.sparse->entries, count);
    draws_start_tree(&b->splitter.draws, seed);
    b->tree.node_count = b->tree.total_count = b->tree.depth = b->frontier.count = 0;
    b->tree.value_count = b->tree.unapplied_count = b->tree.set_count = b->thresholds_found = 0;
    b->plan->trees_started++;
    b->splits_left = p->options.max_leaf_nodes - 1;
    b->large_rows = min(large_rows, (int64_t)(large_fraction * count));
    b->stack[0] = (pending_node){.end = count, .parent = -1, .allowed = {-INFINITY, INFINITY}};
    b->stack_size = 1;
}

static void compute_stats(tree_builder *b, const pending_node *pending)
{
    node_stats_compute(&b->splitter.node, b->samples + pending->begin,
                       pending->end - pending->begin);
}

/* The next three functions read the current node's statistics from the splitter. */

static int32_t add_node(tree_builder *b, const pending_node *pending)
{
    const node_stats *stats = &b->splitter.node;
    compact_tree *tree = &b->tree;
    tree->nodes[tree->node_count] =
        (compact_node){.impurity = stats->impurity, .parent = pending->parent};
    tree->depth = max(tree->depth, pending->depth);
    for (int64_t v = 0; v < stored_values(&b->problem); v++) {
        const double value = stats->absolute              ? stats->summaries[v].origin
                             : stats->slot_values[0] == 0 ? stats->totals[0] / stats->weight
                                                          : 0;
        tree->values[tree->value_count++] =
            fmin(fmax(value, pending->allowed.lower), pending->allowed.upper);
    }
    return (int32_t)tree->node_count++;
}

static void make_leaf(tree_builder *b, int32_t node)
{
    const node_stats *stats = &b->splitter.node;
    compact_tree *tree = &b->tree;
    tree->nodes[node].threshold_or_weight = stats->weight;
    tree->nodes[node].split_or_rows = -stats->count;
    for (int32_t slot = 0; slot < stats->slots; slot++)
        tree->totals[tree->total_count++] =
            (leaf_total){node, stats->slot_values[slot], stats->totals[slot]};
}

static bool may_split(const tree_builder *b, const pending_node *pending)
{
    const node_stats *stats = &b->splitter.node;
    const accel_forest_options *o = &b->problem.options;
    return pending->depth < o->max_depth && stats->count >= o->min_samples_split &&
           stats->weight >= 2 * stats->min_leaf_weight && stats->impurity > DBL_EPSILON &&
           stats->impurity < INFINITY;
}

/* Keeps each side in row order, so that columns are read forwards. Returns the left's size. */
static int32_t partition(sample *samples, sample *restrict scratch, const int32_t *restrict ranks,
                         int32_t count, int32_t rank)
{
    sample *left = samples, *right = scratch;
    for (int32_t i = 0; i < count; i++) {
        const bool goes_left = ranks[i] <= rank;
        const sample own = samples[i];
        memcpy(left, &own, sizeof own);
        memcpy(right, &own, sizeof own);
        left += goes_left;
        right += !goes_left;
    }
    memcpy(left, scratch, (size_t)(right - scratch) * sizeof *scratch);
    return (int32_t)(left - samples);
}

static bool has_missing_rows(const splitter *s, feature_order by, const int32_t *ranks)
{
    const column *c = &s->problem->X->columns[by.feature];
    const int32_t count = s->node.count;
    if (!c->has_missing)
        return false;
    if (by.missing_rank == first_rank(c))
        return s->problem->kernels->count_up_to(ranks, count, first_rank(c)) > 0;
    return s->problem->kernels->count_up_to(ranks, count, c->distinct) < count;
}

/* Records the best split's categories, and overwrites `ranks` with 0 on the left and 1 on the
 * right. Returns whether missing values go left. */
static bool apply_categories(tree_builder *b, int32_t *ranks, compact_node *node)
{
    splitter *s = &b->splitter;
    const feature_order by = s->orders[s->best.order];
    const column *c = &b->problem.X->columns[by.feature];
    const int32_t count = s->node.count;
    if (!has_category_sets(&b->problem)) {
        node->set_or_seed = (uint32_t)s->best.rank;
        hash_sides(&b->problem, by, node->set_or_seed, ranks, count, ranks);
        return by.missing_rank == first_rank(c);
    }
    uint8_t goes_right[MAX_CATEGORY_RANKS];
    node->set_or_seed = (uint32_t)b->tree.set_count++;
    splitter_finish_categories(s, &b->tree.sets[node->set_or_seed], goes_right);
    for (int32_t i = 0; i < count; i++)
        ranks[i] = goes_right[ranks[i]];
    return !goes_right[0];
}

static double threshold_between(const tree_problem *p, int32_t feature, rank_range between)
{
    const float *values = p->X->columns[feature].values;
    return values[between.lowest] / 2.0 + values[between.highest] / 2.0;
}

/* apply_split() for a feature that has no ranks. Whether it has depends on timing, so rows keep
 * their order, as they do with ranks, unless every sum over them is exact. */
static int32_t apply_sparse_split(tree_builder *b, const pending_node *pending, compact_node *node)
{
    splitter *s = &b->splitter;
    node_entries *entries = &s->sparse->entries;
    const int32_t feature = s->orders[s->best.order].feature;
    int32_t left;
    if (b->problem.classes && s->node.integer_weights) {
        left = node_entries_partition(entries, feature, s->best.threshold, s->items);
    } else {
        node_entries_sides(entries, feature, s->best.threshold, s->items, s->ranks);
        left =
            partition(b->samples + pending->begin, b->scratch_samples, s->ranks, s->node.count, 0);
        node_entries_locate(entries, pending->begin, pending->end);
    }
    node->threshold_or_weight = s->best.threshold;
    node->split_or_rows = 2 * feature + (left > s->node.count - left);
    return left;
}

/* Records the best split in `node`, and partitions its samples. Returns the left side's size. */
static int32_t apply_split(tree_builder *b, const pending_node *pending, compact_node *node)
{
    splitter *s = &b->splitter;
    const tree_problem *p = &b->problem;
    if (s->best.order >= sparse_orders_start(p))
        return apply_sparse_split(b, pending, node);
    const int32_t count = s->node.count;
    const feature_order by = s->orders[s->best.order];
    int32_t *ranks = splitter_ranks(s, s->best.order), rank = s->best.rank;
    const bool has_missing = has_missing_rows(s, by, ranks);
    bool missing_left = by.missing_rank == first_rank(&p->X->columns[by.feature]);
    if (is_categorical(p, by.feature)) {
        missing_left = apply_categories(b, ranks, node);
        rank = 0;
    } else if (p->options.splitter == ACCEL_RANDOM_SPLITS) {
        node->threshold_or_weight = s->best.threshold;
    } else {
        node->between = (rank_range){rank, p->kernels->next_rank(ranks, count, rank)};
        if (p->sparse)
            node->threshold_or_weight = threshold_between(p, by.feature, node->between);
    }
    const int32_t left =
        partition(b->samples + pending->begin, b->scratch_samples, ranks, count, rank);
    if (p->sparse)
        node_entries_locate(&s->sparse->entries, pending->begin, pending->end);
    node->split_or_rows = 2 * by.feature + (has_missing ? missing_left : left > count - left);
    return left;
}

static bool needs_threshold(const tree_problem *p, const compact_node *node)
{
    return node->split_or_rows >= 0 && !is_categorical(p, node->split_or_rows / 2);
}

/* Turns the new splits' pairs of ranks into thresholds. One loop does them all, so that the cache
 * misses overlap. A sparse X's splits already have theirs. */
static void find_thresholds(tree_builder *b)
{
    enum {
        AHEAD = 16
    };
    if (b->problem.options.splitter != ACCEL_BEST_SPLITS || !b->problem.X || b->problem.sparse)
        return;
    const column *columns = b->problem.X->columns;
    compact_node *end = b->tree.nodes + b->tree.node_count;
    for (compact_node *node = b->tree.nodes + b->thresholds_found; node < end; node++) {
        const compact_node *later = end - node > AHEAD ? node + AHEAD : node;
        if (needs_threshold(&b->problem, later)) {
            __builtin_prefetch(columns[later->split_or_rows / 2].values + later->between.lowest);
            __builtin_prefetch(columns[later->split_or_rows / 2].values + later->between.highest);
        }
        if (needs_threshold(&b->problem, node))
            node->threshold_or_weight =
                threshold_between(&b->problem, node->split_or_rows / 2, node->between);
    }
    b->thresholds_found = b->tree.node_count;
}

static void push_children(tree_builder *b, const split_candidate *parent)
{
    const accel_forest_options *o = &b->problem.options;
    pending_node left = parent->pending;
    left.parent = parent->node;
    left.depth++;
    left.known_constants = o->max_leaf_nodes ? 0 : b->splitter.draws.constants;
    pending_node right = left;
    left.end = right.begin = parent->split_pos;
    const int32_t feature = b->tree.nodes[parent->node].split_or_rows / 2;
    if (o->monotonic && o->monotonic[feature] > 0)
        left.allowed.upper = right.allowed.lower = parent->middle_value;
    else if (o->monotonic && o->monotonic[feature] < 0)
        left.allowed.lower = right.allowed.upper = parent->middle_value;
    b->stack[b->stack_size++] = right;
    b->stack[b->stack_size++] = left;
}

static void finish_node(tree_builder *b, bool searched)
{
    const accel_forest_options *o = &b->problem.options;
    const best_split *best = &b->splitter.best;
    split_candidate c = {.pending = b->stack[--b->stack_size]};
    c.node = add_node(b, &c.pending);
    if (searched && best->order >= 0) {
        const double improvement =
            split_improvement(&b->splitter.node, best->score, best->left_weight);
        if (improvement + DBL_EPSILON >= o->min_impurity_decrease) {
            c.split_pos = c.pending.begin + apply_split(b, &c.pending, &b->tree.nodes[c.node]);
            c.improvement = improvement;
            c.middle_value = best->middle;
        }
    }
    if (!c.split_pos)
        make_leaf(b, c.node);
    if (searched && b->problem.X->of_node)
        find_thresholds(b);
    if (o->max_leaf_nodes) {
        b->candidates[c.node] = c;
        frontier_push(&b->frontier, c.node, c.improvement);
    } else if (c.split_pos) {
        push_children(b, &c);
    }
}

static void take_from_frontier(tree_builder *b)
{
    const split_candidate c = b->candidates[frontier_pop(&b->frontier)];
    if (c.split_pos && b->splits_left > 0) {
        b->splits_left--;
        push_children(b, &c);
    } else if (c.split_pos) {
        compact_tree *tree = &b->tree;
        if (tree->unapplied)
            tree->unapplied[tree->unapplied_count++] =
                (unapplied_split){tree->nodes[c.node], c.node};
        compute_stats(b, &c.pending);
        make_leaf(b, c.node);
    }
}

/* Points the problem at the ranks that a node will use. Returns BUILD_DONE, or why it cannot. */
static build_status choose_columns(tree_builder *b, const pending_node *pending)
{
    if (b->plan->all) {
        if (b->node_columns.row_capacity)
            node_columns_release(&b->node_columns);
        b->problem.X = b->plan->all;
        return BUILD_DONE;
    }
    const int32_t count = pending->end - pending->begin;
    if (!column_plan_allows_node(b->plan, count, pending->depth))
        return BUILD_NEEDS_COLUMNS;
    if (b->problem.sparse) {
        b->problem.X = b->plan->owned;
        return BUILD_DONE;
    }
    b->problem.X = &b->node_columns.columns;
    return node_columns_start(&b->node_columns, b->samples + pending->begin, count,
                              b->splitter.worker)
               ? BUILD_DONE
               : BUILD_OUT_OF_MEMORY;
}

/* A backend holds the ranks of all of X, so it cannot serve a node that has ranked its own rows. */
static bool needs_backend(const tree_builder *b)
{
    return b->splitter.node.count >= b->large_rows && b->problem.X == b->plan->all;
}

/* Starts on the top of the stack. If the result is not BUILD_DONE, call it again later. */
static build_status start_node(tree_builder *b)
{
    const pending_node *pending = &b->stack[b->stack_size - 1];
    compute_stats(b, pending);
    job *j = b->problem.job;
    if (j->cancelled ||
        (pending->end - pending->begin > CLOCK_WORK && job_should_stop(j, b->splitter.worker)))
        return BUILD_OUT_OF_TIME;
    /* Once a best-first tree has all its splits, its last two nodes can only be leaves. */
    if (!may_split(b, pending) || (b->splits_left == 0 && !keeps_unapplied_splits(&b->problem))) {
        finish_node(b, false);
        return BUILD_DONE;
    }
    const build_status chosen = choose_columns(b, pending);
    if (chosen != BUILD_DONE)
        return chosen;
    draws_start_node(&b->splitter.draws, pending->known_constants);
    b->searching = splitter_start(&b->splitter, pending->allowed, needs_backend(b));
    if (!b->searching)
        finish_node(b, true);
    return BUILD_DONE;
}

static int64_t last_step_work(const splitter *s)
{
    return (s->node.count + 16) * (int64_t)(s->order_count + s->categorical_count + 1) +
           (s->sparse ? s->draws.drawn : 0);
}

build_status builder_advance(tree_builder *b, int worker, double deadline)
{
    splitter *s = &b->splitter;
    s->worker = worker;
    if (b->awaits_backend)
        splitter_search_group(s);
    b->awaits_backend = false;
    for (int64_t work = 0;; work += last_step_work(s)) {
        if (work > CLOCK_WORK) {
            if (seconds_now() > deadline || job_should_stop(b->problem.job, worker))
                return BUILD_OUT_OF_TIME;
            work = 0;
        }
        if (!b->searching && b->stack_size) {
            const build_status started = start_node(b);
            if (started != BUILD_DONE)
                return started;
        } else if (!b->searching) {
            if (!b->frontier.count)
                break;
            take_from_frontier(b);
        } else if (!splitter_next_group(s)) {
            b->searching = false;
            finish_node(b, true);
        } else if (needs_backend(b)) {
            b->awaits_backend = true;
            return BUILD_NEEDS_HISTOGRAMS;
        } else {
            splitter_fill_group(s);
            splitter_search_group(s);
        }
    }
    find_thresholds(b);
    return BUILD_DONE;
}
