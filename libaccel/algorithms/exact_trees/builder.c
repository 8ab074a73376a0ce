#include "libaccel/algorithms/exact_trees/builder.h"

#include <string.h>

enum {
    /* Rows times features between looks at the clock. */
    CLOCK_WORK = 1 << 16
};

void grower_create(grower *g, column_plan *plan, arena *memory)
{
    *g = (grower){.problem = *plan->problem, .plan = plan};
    const tree_problem *p = &g->problem;
    const accel_forest_options *o = &p->options;
    const int64_t rows = p->view.rows;
    const int64_t leaves = max_leaves(o, rows);
    node_columns_init(&g->node_columns, p, o->splitter == ACCEL_RANDOM_SPLITS);
    search_create(&g->search, p, memory);
    g->samples = arena_alloc(memory, rows + 1, sizeof *g->samples);
    g->spare_samples = arena_alloc(memory, rows + 1, sizeof *g->spare_samples);
    g->pending = arena_alloc(memory, min(leaves, o->max_depth) + 2, sizeof *g->pending);
    g->frontier.heap = arena_alloc(memory, o->max_leaf_nodes ? leaves : 0, sizeof(heap_entry));
    g->buds = arena_alloc(memory, o->max_leaf_nodes ? 2 * leaves : 0, sizeof(bud));
    g->record.nodes = arena_alloc(memory, 2 * leaves, sizeof(brief_node));
    g->record.totals =
        arena_alloc(memory, min(leaves * problem_width(p), rows * p->outputs), sizeof(leaf_total));
    if (has_category_sets(p))
        g->record.sets = arena_alloc(memory, 2 * leaves, sizeof(accel_category_set));
    if (keeps_unmade_splits(p))
        g->record.unmade = arena_alloc(memory, leaves, sizeof(unmade_split));
    if (o->monotonic)
        g->record.first_values = arena_alloc(memory, 2 * leaves, sizeof(double));
}

void grower_start(grower *g, const double *weights, uint32_t seed, int64_t large_rows,
                  double large_share)
{
    const tree_problem *p = &g->problem;
    int32_t count = 0;
    for (int64_t row = 0; row < p->view.rows; row++) {
        const double weight = weights ? weights[row] : 1;
        g->samples[count] =
            (sample){(int32_t)row, p->labels ? p->labels[row * p->outputs] : 0, weight};
        count += weight > 0;
    }
    ledger_start_tree(&g->search.ledger, g->samples, count);
    draws_start_tree(&g->search.draws, seed);
    g->record.node_count = g->record.total_count = g->record.depth = g->frontier.count = 0;
    g->record.unmade_count = g->record.set_count = g->thresholds_found = 0;
    g->plan->trees_started++;
    g->splits_left = p->options.max_leaf_nodes - 1;
    g->large_rows = min(large_rows, (int64_t)(large_share * count));
    g->pending[0] = (branch){.end = count, .parent = -1, .allowed = {-INFINITY, INFINITY}};
    g->pending_count = 1;
}

static void measure(grower *g, const branch *b)
{
    ledger_measure(&g->search.ledger, g->samples + b->begin, b->end - b->begin);
}

/* These take their facts from the ledger. */

static int32_t record_node(grower *g, const branch *b)
{
    const ledger *l = &g->search.ledger;
    tree_record *r = &g->record;
    r->nodes[r->node_count] = (brief_node){.impurity = l->impurity, .parent = b->parent};
    r->depth = max(r->depth, b->depth);
    if (r->first_values) {
        const double value = l->slot_values[0] == 0 ? l->totals[0] / l->weight : 0;
        r->first_values[r->node_count] = fmin(fmax(value, b->allowed.lower), b->allowed.upper);
    }
    return (int32_t)r->node_count++;
}

static void record_leaf(grower *g, int32_t node)
{
    const ledger *l = &g->search.ledger;
    tree_record *r = &g->record;
    r->nodes[node].threshold_or_weight = l->weight;
    r->nodes[node].split_or_rows = -l->count;
    for (int32_t slot = 0; slot < l->slots; slot++)
        r->totals[r->total_count++] = (leaf_total){node, l->slot_values[slot], l->totals[slot]};
}

static bool may_split(const grower *g, const branch *b)
{
    const ledger *l = &g->search.ledger;
    const accel_forest_options *o = &g->problem.options;
    return b->depth < o->max_depth && l->count >= o->min_samples_split &&
           l->weight >= 2 * l->min_leaf_weight && l->impurity > DBL_EPSILON &&
           l->impurity < INFINITY;
}

/* Keeps each side in row order, so that columns are read forwards. Returns the left's size. */
static int32_t partition(sample *samples, sample *restrict spare, const int32_t *restrict keys,
                         int32_t count, int32_t key)
{
    sample *left = samples, *right = spare;
    for (int32_t i = 0; i < count; i++) {
        const bool goes_left = keys[i] <= key;
        const sample own = samples[i];
        memcpy(left, &own, sizeof own);
        memcpy(right, &own, sizeof own);
        left += goes_left;
        right += !goes_left;
    }
    memcpy(left, spare, (size_t)(right - spare) * sizeof *spare);
    return (int32_t)(left - samples);
}

static bool has_missing_rows(const split_search *s, ordering by, const int32_t *keys)
{
    const column *c = &s->problem->X->columns[by.feature];
    const int32_t count = s->ledger.count;
    if (!c->has_missing)
        return false;
    if (by.missing_key == first_key(c))
        return s->problem->kernels->count_up_to(keys, count, first_key(c)) > 0;
    return s->problem->kernels->count_up_to(keys, count, c->distinct) < count;
}

/* Records the best split's categories, and turns its keys into 0 on the left and 1 on the right.
 * Returns whether missing values go left. */
static bool apply_categories(grower *g, int32_t *keys, brief_node *node)
{
    split_search *s = &g->search;
    const ordering by = s->orderings[s->best.ordering];
    const column *c = &g->problem.X->columns[by.feature];
    const int32_t count = s->ledger.count;
    if (!has_category_sets(&g->problem)) {
        node->set_or_seed = (uint32_t)s->best.key;
        hash_sides(&g->problem, by, node->set_or_seed, keys, count, keys);
        return by.missing_key == first_key(c);
    }
    uint8_t goes_right[MAX_CATEGORY_KEYS];
    node->set_or_seed = (uint32_t)g->record.set_count++;
    search_finish_categories(s, &g->record.sets[node->set_or_seed], goes_right);
    for (int32_t i = 0; i < count; i++)
        keys[i] = goes_right[keys[i]];
    return !goes_right[0];
}

/* Returns the left side's size. */
static int32_t apply_split(grower *g, const branch *b, brief_node *node)
{
    split_search *s = &g->search;
    const tree_problem *p = &g->problem;
    const int32_t count = s->ledger.count;
    const ordering by = s->orderings[s->best.ordering];
    int32_t *keys = search_keys(s, s->best.ordering), key = s->best.key;
    const bool has_missing = has_missing_rows(s, by, keys);
    bool missing_left = by.missing_key == first_key(&p->X->columns[by.feature]);
    if (is_categorical(p, by.feature)) {
        missing_left = apply_categories(g, keys, node);
        key = 0;
    } else if (p->options.splitter == ACCEL_RANDOM_SPLITS) {
        node->threshold_or_weight = s->best.threshold;
    } else {
        node->between = (key_range){key, p->kernels->key_after(keys, count, key)};
    }
    const int32_t left = partition(g->samples + b->begin, g->spare_samples, keys, count, key);
    node->split_or_rows = 2 * by.feature + (has_missing ? missing_left : left > count - left);
    return left;
}

static bool needs_threshold(const tree_problem *p, const brief_node *node)
{
    return node->split_or_rows >= 0 && !is_categorical(p, node->split_or_rows / 2);
}

/* All in one loop, so that the reads of values wait for memory together. */
static void find_thresholds(grower *g)
{
    enum {
        AHEAD = 16
    };
    if (g->problem.options.splitter != ACCEL_BEST_SPLITS || !g->problem.X)
        return;
    const column *columns = g->problem.X->columns;
    brief_node *end = g->record.nodes + g->record.node_count;
    for (brief_node *node = g->record.nodes + g->thresholds_found; node < end; node++) {
        const brief_node *later = end - node > AHEAD ? node + AHEAD : node;
        if (needs_threshold(&g->problem, later)) {
            __builtin_prefetch(columns[later->split_or_rows / 2].values + later->between.lowest);
            __builtin_prefetch(columns[later->split_or_rows / 2].values + later->between.highest);
        }
        if (!needs_threshold(&g->problem, node))
            continue;
        const float *values = columns[node->split_or_rows / 2].values;
        node->threshold_or_weight =
            values[node->between.lowest] / 2.0 + values[node->between.highest] / 2.0;
    }
    g->thresholds_found = g->record.node_count;
}

static void sprout(grower *g, const bud *parent)
{
    const accel_forest_options *o = &g->problem.options;
    branch left = parent->branch;
    left.parent = parent->node;
    left.depth++;
    left.known_constants = o->max_leaf_nodes ? 0 : g->search.draws.constants;
    branch right = left;
    left.end = right.begin = parent->middle_place;
    const int32_t feature = g->record.nodes[parent->node].split_or_rows / 2;
    if (o->monotonic && o->monotonic[feature] > 0)
        left.allowed.upper = right.allowed.lower = parent->middle_value;
    else if (o->monotonic && o->monotonic[feature] < 0)
        left.allowed.lower = right.allowed.upper = parent->middle_value;
    g->pending[g->pending_count++] = right;
    g->pending[g->pending_count++] = left;
}

static void finish_node(grower *g, bool searched)
{
    const accel_forest_options *o = &g->problem.options;
    const best_split *best = &g->search.best;
    bud b = {.branch = g->pending[--g->pending_count]};
    b.node = record_node(g, &b.branch);
    if (searched && best->ordering >= 0) {
        const double improvement =
            split_improvement(&g->search.ledger, best->verdict, best->left_weight);
        if (improvement + DBL_EPSILON >= o->min_impurity_decrease) {
            b.middle_place = b.branch.begin + apply_split(g, &b.branch, &g->record.nodes[b.node]);
            b.improvement = improvement;
            b.middle_value = best->middle;
        }
    }
    if (!b.middle_place)
        record_leaf(g, b.node);
    if (searched && g->problem.X->of_node)
        find_thresholds(g);
    if (o->max_leaf_nodes) {
        g->buds[b.node] = b;
        frontier_push(&g->frontier, b.node, b.improvement);
    } else if (b.middle_place) {
        sprout(g, &b);
    }
}

static void take_from_frontier(grower *g)
{
    const bud b = g->buds[frontier_pop(&g->frontier)];
    if (b.middle_place && g->splits_left > 0) {
        g->splits_left--;
        sprout(g, &b);
    } else if (b.middle_place) {
        tree_record *r = &g->record;
        if (r->unmade)
            r->unmade[r->unmade_count++] = (unmade_split){r->nodes[b.node], b.node};
        measure(g, &b.branch);
        record_leaf(g, b.node);
    }
}

/* Gives the problem the keys for a node, or says what stands in the way. */
static growth choose_columns(grower *g, const branch *b)
{
    if (g->plan->all) {
        if (g->node_columns.row_capacity)
            node_columns_release(&g->node_columns);
        g->problem.X = g->plan->all;
        return GROWTH_DONE;
    }
    const int32_t count = b->end - b->begin;
    if (!column_plan_allows_node(g->plan, count, b->depth))
        return GROWTH_NEEDS_COLUMNS;
    g->problem.X = &g->node_columns.columns;
    return node_columns_start(&g->node_columns, g->samples + b->begin, count, g->search.worker)
               ? GROWTH_DONE
               : GROWTH_OUT_OF_MEMORY;
}

/* A backend has only the keys of all rows. */
static bool needs_backend(const grower *g)
{
    return g->search.ledger.count >= g->large_rows && !g->problem.X->of_node;
}

/* Unless the result is GROWTH_DONE, the node is still to be started. */
static growth start_node(grower *g)
{
    const branch *b = &g->pending[g->pending_count - 1];
    measure(g, b);
    job *j = g->problem.job;
    if (j->cancelled || (b->end - b->begin > CLOCK_WORK && job_should_stop(j, g->search.worker)))
        return GROWTH_OUT_OF_TIME;
    /* Once a best-first tree has all its splits, its last two nodes can only be leaves. */
    if (!may_split(g, b) || (g->splits_left == 0 && !keeps_unmade_splits(&g->problem))) {
        finish_node(g, false);
        return GROWTH_DONE;
    }
    const growth chosen = choose_columns(g, b);
    if (chosen != GROWTH_DONE)
        return chosen;
    draws_start_node(&g->search.draws, b->known_constants);
    g->searching = search_start(&g->search, b->allowed, needs_backend(g));
    if (!g->searching)
        finish_node(g, true);
    return GROWTH_DONE;
}

growth grower_advance(grower *g, int worker, double deadline)
{
    split_search *s = &g->search;
    s->worker = worker;
    if (g->awaiting)
        search_settle_group(s);
    g->awaiting = false;
    for (int64_t work = 0;;
         work += (s->ledger.count + 16) * (int64_t)(s->ordering_count + s->categorical_count + 1)) {
        if (work > CLOCK_WORK) {
            if (seconds_now() > deadline || job_should_stop(g->problem.job, worker))
                return GROWTH_OUT_OF_TIME;
            work = 0;
        }
        if (!g->searching && g->pending_count) {
            const growth started = start_node(g);
            if (started != GROWTH_DONE)
                return started;
        } else if (!g->searching) {
            if (!g->frontier.count)
                break;
            take_from_frontier(g);
        } else if (!search_next_group(s)) {
            g->searching = false;
            finish_node(g, true);
        } else if (needs_backend(g)) {
            g->awaiting = true;
            return GROWTH_NEEDS_HISTOGRAMS;
        } else {
            search_fill_group(s);
            search_settle_group(s);
        }
    }
    find_thresholds(g);
    return GROWTH_DONE;
}
