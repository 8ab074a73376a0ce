#include "libaccel/forest/ensemble.h"

#include <inttypes.h>

static accel_status check_count(job *j, const char *name, int64_t count, int64_t fewest)
{
    if (count < fewest || count > INT32_MAX)
        return job_reject(j, "the ensemble's %s must lie in [%" PRId64 ", %d], not be %" PRId64,
                          name, fewest, INT32_MAX, count);
    return ACCEL_OK;
}

accel_status ensemble_check_shape(job *j, const accel_ensemble *e)
{
    TRY(check_count(j, "tree_count", e->tree_count, 1));
    TRY(check_count(j, "features", e->features, 1));
    TRY(check_count(j, "outputs", e->outputs, 1));
    TRY(check_count(j, "classes", e->classes, 0));
    TRY(check_count(j, "outputs x classes", e->outputs * e->classes, 0));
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

accel_status ensemble_check(job *j, const accel_ensemble *e)
{
    TRY(ensemble_check_shape(j, e));
    if (!e->trees)
        return job_reject(j, "the ensemble's trees are null");
    for (int64_t t = 0; t < e->tree_count; t++) {
        const accel_tree *tree = &e->trees[t];
        if (!tree->nodes || !tree->values)
            return job_reject(j, "the nodes or values of tree %" PRId64 " are null", t);
        if (tree->node_count < 1 || tree->node_count > INT32_MAX)
            return job_reject(j, "tree %" PRId64 " has %" PRId64 " nodes, not 1 to %d", t,
                              tree->node_count, INT32_MAX);
    }
    return ACCEL_OK;
}

accel_status ensemble_check_nodes(job *j, const accel_ensemble *e)
{
    for (int64_t t = 0; t < e->tree_count; t++) {
        const accel_tree *tree = &e->trees[t];
        for (int64_t i = 0; i < tree->node_count; i++) {
            const accel_node *n = &tree->nodes[i];
            if (n->left != NO_CHILD &&
                !split_is_sound(i, n->left, n->right, n->feature, tree->node_count, e->features))
                return job_reject(
                    j,
                    "node %" PRId64 " of tree %" PRId64 " has children %" PRId64 " and %" PRId64
                    " and feature %" PRId64 ", but needs two later nodes of the %" PRId64
                    " and one of the %" PRId64 " features",
                    i, t, n->left, n->right, n->feature, tree->node_count, e->features);
        }
    }
    return ACCEL_OK;
}

int64_t ensemble_nodes(const accel_ensemble *e)
{
    int64_t nodes = 0;
    for (int64_t t = 0; t < e->tree_count; t++)
        nodes += e->trees[t].node_count;
    return nodes;
}
