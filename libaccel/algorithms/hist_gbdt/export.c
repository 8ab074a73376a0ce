#include "libaccel/algorithms/hist_gbdt/export.h"

#include <string.h>

static void export_split(const grown_tree *g, const split_info *split, accel_node *node,
                         exported_tree *tree)
{
    const accel_bins *bins = &g->problem->options.bins[split->feature];
    const int missing = missing_bin(g->rows, split->feature);
    node->feature = split->feature;
    node->missing_left = set_has(&split->left_bins, missing);
    if (!is_categorical(g->problem, split->feature)) {
        node->threshold = split->bin < bins->count ? bins->values[split->bin] : INFINITY;
        return;
    }
    accel_category_set *set = &tree->sets[tree->set_count];
    *set = split->left_bins;
    set->words[missing / 32] &= ~(1U << missing % 32);
    node->threshold = (double)tree->set_count++;
}

accel_status export_tree(job *j, arena *memory, const grown_tree *g, const double *leaf_values,
                         exported_tree *tree)
{
    const grown_node *grown = g->nodes;
    const int64_t count = 2 * g->leaves - 1;
    int64_t sets = 0;
    for (int64_t i = 0; i < g->node_count; i++)
        sets += grown[i].left && is_categorical(g->problem, grown[i].split.feature);
    *tree = (exported_tree){arena_alloc_zeroed(memory, count, sizeof *tree->nodes),
                            arena_alloc(memory, count, sizeof *tree->values),
                            arena_alloc(memory, sets, sizeof *tree->sets), .node_count = count};
    TRY(job_check_memory(j, memory));

    /* The splits whose right child is still to be written form a stack, linked through `right`.
     * Meanwhile their `left` holds that child's index among the grown nodes. */
    int64_t waiting = -1;
    for (int64_t index = 0, next = 0; index < count; index++) {
        const grown_node *from = &grown[next];
        accel_node *node = &tree->nodes[index];
        node->impurity = from->split.gain > 0 ? from->split.gain : -1;
        node->rows = from->total.rows;
        node->weight = (double)from->total.hessian * g->hessian_step;
        tree->values[index] = from->left ? from->value : leaf_values[from->leaf];
        if (from->left) {
            export_split(g, &from->split, node, tree);
            node->left = from->left + 1;
            node->right = waiting;
            waiting = index;
            next = from->left;
            continue;
        }
        node->left = node->right = -1;
        node->threshold = node->feature = -2;
        if (waiting < 0)
            break;
        accel_node *above = &tree->nodes[waiting];
        next = above->left;
        above->left = waiting + 1;
        waiting = above->right;
        above->right = index + 1;
    }
    return ACCEL_OK;
}

static void copy_categories(const boost_problem *p, accel_forest *forest)
{
    const accel_bins **categories = NULL;
    for (int64_t feature = 0; feature < p->features; feature++) {
        if (!is_categorical(p, feature))
            continue;
        if (!categories)
            categories = arena_alloc_zeroed(&forest->memory, p->features, sizeof *categories);
        accel_bins *copy = arena_alloc(&forest->memory, 1, sizeof *copy);
        if (!categories || !copy)
            return;
        *copy = p->options.bins[feature];
        categories[feature] = copy;
    }
    forest->ensemble.categories = categories;
}

static accel_link link_of(const boost_problem *p)
{
    if (p->options.loss == ACCEL_LOSS_LOG)
        return p->scores > 1 ? ACCEL_LINK_MULTINOMIAL : ACCEL_LINK_LOGIT;
    const bool is_log =
        p->options.loss == ACCEL_LOSS_POISSON || p->options.loss == ACCEL_LOSS_GAMMA;
    return is_log ? ACCEL_LINK_LOG : ACCEL_LINK_IDENTITY;
}

accel_status boosted_model_open(job *j, const boost_problem *p, boosted_model *m)
{
    arena memory = {0};
    accel_forest *forest = m->forest = arena_alloc_zeroed(&memory, 1, sizeof *forest);
    TRY(job_check_memory(j, &memory));
    forest->memory = memory;
    m->start = arena_alloc_zeroed(&forest->memory, p->scores, sizeof *m->start);
    forest->ensemble = (accel_ensemble){.size = forest_ensemble_size(false),
                                        .features = p->features,
                                        .outputs = 1,
                                        .classes = p->options.classes,
                                        .combination = ACCEL_BOOSTED,
                                        .rate = 1,
                                        .start = m->start,
                                        .unrounded = true};
    forest->model.link = link_of(p);
    copy_categories(p, forest);
    return job_check_memory(j, &forest->memory);
}

accel_status boosted_model_add(job *j, boosted_model *m, const exported_tree *tree)
{
    arena *memory = &m->forest->memory;
    accel_ensemble *e = &m->forest->ensemble;
    e->trees = m->trees =
        arena_reserve(memory, m->trees, &m->tree_capacity, e->tree_count + 1, sizeof *m->trees);
    if (tree->set_count)
        e->sets = m->sets = arena_reserve(memory, m->sets, &m->set_capacity,
                                          e->set_count + tree->set_count, sizeof *m->sets);
    TRY(job_check_memory(j, memory));
    m->trees[e->tree_count++] = (accel_tree){tree->nodes, tree->values, tree->node_count};
    if (!tree->set_count)
        return ACCEL_OK;
    for (accel_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        if (node->feature >= 0 && e->categories[node->feature])
            node->threshold += (double)e->set_count;
    memcpy(m->sets + e->set_count, tree->sets, tree->set_count * sizeof *m->sets);
    e->set_count += tree->set_count;
    return ACCEL_OK;
}
