#include "libaccel/model/ensemble.h"

#include <inttypes.h>

static accel_status check_count(job *j, const char *name, int64_t count, int64_t min_count)
{
    if (count < min_count || count > INT32_MAX)
        return job_reject(j, "the ensemble's %s must lie in [%" PRId64 ", %d], not be %" PRId64,
                          name, min_count, INT32_MAX, count);
    return ACCEL_OK;
}

accel_status ensemble_check_shape(job *j, const accel_ensemble *e)
{
    TRY(check_count(j, "tree_count", e->tree_count, 1));
    TRY(check_count(j, "features", e->features, 1));
    TRY(check_count(j, "outputs", e->outputs, 1));
    TRY(check_count(j, "classes", e->classes, 0));
    TRY(check_count(j, "outputs x classes", e->outputs * e->classes, 0));
    if (e->combination == ACCEL_MEAN && e->unrounded)
        return job_reject(j, "only a boosted ensemble may be unrounded");
    if (e->combination == ACCEL_MEAN)
        return e->rate == 0 && !e->start
                   ? ACCEL_OK
                   : job_reject(j, "only a boosted ensemble has a rate and a start");
    if (e->combination != ACCEL_BOOSTED)
        return job_reject(j, "the ensemble has an unknown combination, %d", (int)e->combination);
    if (e->outputs != 1 || e->classes == 1)
        return job_reject(j, "a boosted ensemble needs one output, and no classes or at least two");
    if (e->tree_count % values_per_row(e) != 0)
        return job_reject(j, "%" PRId64 " boosted trees do not divide among %" PRId64 " classes",
                          e->tree_count, e->classes);
    return ACCEL_OK;
}

static accel_status check_categories(job *j, int64_t feature, accel_category_list list,
                                     int max_count)
{
    if (list.count < 0 || list.count > max_count)
        return job_reject(j, "feature %" PRId64 " has %" PRId64 " categories, not 0 to %d", feature,
                          list.count, max_count);
    const double *values = list.values;
    for (int64_t i = 0; values && i < list.count; i++)
        if (i > 0 ? !(values[i] > values[i - 1]) : isnan(values[i]))
            return job_reject(j,
                              "the categories of feature %" PRId64
                              " must ascend, but number %" PRId64 " is %g",
                              feature, i, values[i]);
    return ACCEL_OK;
}

static accel_status check_shared_sets(job *j, const accel_ensemble *e)
{
    TRY(check_count(j, "set_count", e->set_count, 0));
    if (e->set_count && !e->sets)
        return job_reject(j, "the ensemble's sets are null");
    for (int64_t f = 0; e->categories && f < e->features; f++)
        if (e->categories[f])
            TRY(check_categories(j, f, category_list_of(e, f), MAX_CATEGORIES));
    return ACCEL_OK;
}

static accel_status check_layout(job *j, const accel_ensemble *e)
{
    TRY(node_layout_check(j, e->layout));
    if (e->layout && e->reader)
        return job_reject(j, "the ensemble has both a layout and a reader");
    if (!has_split_kinds(layout_of(e)))
        return e->category_lists ? job_reject(j, "category_lists need a layout with a split_kind")
                                 : ACCEL_OK;
    if (e->unrounded || e->categories || e->sets || e->set_count)
        return job_reject(j, "nodes with a split_kind cannot be unrounded, and take "
                             "category_lists in place of categories and sets");
    for (int64_t f = 0; e->category_lists && f < e->features; f++)
        if (e->category_lists[f].count != -1)
            TRY(check_categories(j, f, e->category_lists[f], MAX_HASH_CATEGORIES));
    return ACCEL_OK;
}

accel_status ensemble_check(job *j, const accel_ensemble *e)
{
    TRY(ensemble_check_shape(j, e));
    TRY(check_layout(j, e));
    TRY(check_shared_sets(j, e));
    if (!e->trees)
        return job_reject(j, "the ensemble's trees are null");
    for (int64_t t = 0; t < e->tree_count; t++) {
        const accel_tree *tree = &e->trees[t];
        if ((!e->reader && !tree->nodes) || (!reader_gives_values(e) && !tree->values))
            return job_reject(j, "the nodes or values of tree %" PRId64 " are null", t);
        if (tree->node_count < 1 || tree->node_count > INT32_MAX)
            return job_reject(j, "tree %" PRId64 " has %" PRId64 " nodes, not 1 to %d", t,
                              tree->node_count, INT32_MAX);
    }
    return ACCEL_OK;
}

static accel_status reject_split_kind(job *j, const accel_ensemble *e, int64_t t, int64_t i,
                                      int64_t feature)
{
    const char *node = node_at(e->layout, e->trees[t].nodes, i);
    const int64_t count = category_list_of(e, feature).count;
    return job_reject(j,
                      "node %" PRId64 " of tree %" PRId64 " has split kind %d, but its feature, "
                      "%" PRId64 ", %s",
                      i, t, ((const int8_t *)node)[e->layout->split_kind], feature,
                      count < 0                        ? "needs a numeric split"
                      : count <= MAX_BITSET_CATEGORIES ? "needs a split by bitset or by hash"
                                                       : "has too many categories for any split "
                                                         "but one by hash");
}

static accel_status check_split(job *j, const accel_ensemble *e, int64_t t, int64_t i,
                                const accel_node *n)
{
    const int64_t node_count = e->trees[t].node_count;
    if (!split_is_valid(i, n->left, n->right, n->feature, node_count, e->features))
        return job_reject(j,
                          "node %" PRId64 " of tree %" PRId64 " has children %" PRId64
                          " and %" PRId64 " and feature %" PRId64 ", but needs two later nodes of "
                          "the %" PRId64 " and one of the %" PRId64 " features",
                          i, t, n->left, n->right, n->feature, node_count, e->features);
    if (has_split_kinds(layout_of(e)) && !ensemble_split_is_valid(e, t, i, n))
        return reject_split_kind(j, e, t, i, n->feature);
    if (categories_of(e, n->feature) && !is_set_index(e, n->threshold))
        return job_reject(j,
                          "node %" PRId64 " of tree %" PRId64 " splits categories, so its "
                          "threshold must number one of the %" PRId64 " sets, not be %g",
                          i, t, e->set_count, n->threshold);
    return ACCEL_OK;
}

accel_status ensemble_check_nodes(job *j, const accel_ensemble *e)
{
    for (int64_t t = 0; t < e->tree_count; t++)
        for (int64_t i = 0; i < e->trees[t].node_count; i++) {
            accel_node n;
            (void)ensemble_read_node(e, t, i, &n);
            if (n.left != NO_CHILD)
                TRY(check_split(j, e, t, i, &n));
        }
    return ACCEL_OK;
}

accel_status ensemble_report_malformed(job *j, const accel_ensemble *e)
{
    TRY(ensemble_check_nodes(j, e));
    return job_reject(j, "the trees changed during the call");
}

int64_t ensemble_node_count(const accel_ensemble *e)
{
    int64_t nodes = 0;
    for (int64_t t = 0; t < e->tree_count; t++)
        nodes += e->trees[t].node_count;
    return nodes;
}
