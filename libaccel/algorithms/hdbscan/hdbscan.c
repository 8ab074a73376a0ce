#include "libaccel/algorithms/hdbscan/hdbscan.h"

#include "libaccel/algorithms/hdbscan/steps.h"
#include "libaccel/algorithms/neighbors/reachability.h"

#include <inttypes.h>
#include <string.h>

static accel_status check_selection(job *j, const accel_hdbscan_options *o)
{
    if (o->min_cluster_size < 2)
        return job_reject(j, "min_cluster_size must be at least 2, not %" PRId64,
                          o->min_cluster_size);
    if (o->max_cluster_size < 0)
        return job_reject(j, "max_cluster_size must be at least 0, not %" PRId64,
                          o->max_cluster_size);
    if (!(o->cluster_selection_epsilon >= 0))
        return job_reject(j, "cluster_selection_epsilon must be at least 0, not %g",
                          o->cluster_selection_epsilon);
    if ((unsigned)o->cluster_selection_method > ACCEL_LEAF_CLUSTERS)
        return job_reject(j, "cluster_selection_method is unknown: %d",
                          (int)o->cluster_selection_method);
    return ACCEL_OK;
}

static accel_status span_by_prim(job *j, arena *memory, const accel_index *index, double alpha,
                                 const spanning_tree *tree)
{
    const int64_t rows = index->X.rows;
    accel_optics_graph g = {.core_distances = tree->core_distances};
    g.ordering = arena_alloc(memory, rows, sizeof *g.ordering);
    g.reachability = arena_alloc(memory, rows, sizeof *g.reachability);
    g.predecessor = arena_alloc(memory, rows, sizeof *g.predecessor);
    TRY(job_check_memory(j, memory));
    const reachability_rules rules = {.is_mutual = true, .alpha = alpha, .max_eps = INFINITY};
    TRY(order_by_reachability(j, index, rules, tree->originals, &g));
    for (int32_t step = 1; step < rows; step++) {
        const int64_t row = g.ordering[step];
        /* A row that is infinitely far from those before it has no predecessor. */
        tree->edges[step - 1] =
            (edge){g.reachability[row], step, (int32_t)max(g.predecessor[row], 0), (int32_t)row};
    }
    return ACCEL_OK;
}

static accel_status span_rows(job *j, const table *X, const accel_hdbscan_options *o,
                              spanning_tree *tree)
{
    const int64_t min_samples = o->min_samples ? o->min_samples : o->min_cluster_size;
    accel_index *index;
    TRY(core_index_create(j, X, o->metric, o->p, min_samples, &index));
    arena memory = {0};
    accel_status status = span_by_boruvka(j, &memory, index, min_samples, o->alpha, tree);
    arena_release(&memory);
    if (status == ACCEL_OK && tree->is_by_prim)
        status = span_by_prim(j, &memory, index, o->alpha, tree);
    arena_release(&memory);
    index_destroy(index);
    return status;
}

static accel_status fit(job *j, arena *memory, const table *X, const accel_hdbscan_options *o,
                        int64_t *labels, double *probabilities)
{
    const int64_t rows = X->rows;
    spanning_tree tree = {0};
    tree.core_distances = arena_alloc(memory, rows, sizeof *tree.core_distances);
    tree.originals = arena_alloc(memory, rows, sizeof *tree.originals);
    tree.edges = arena_alloc(memory, rows - 1, sizeof *tree.edges);
    TRY(job_check_memory(j, memory));
    TRY(span_rows(j, X, o, &tree));
    accel_merge *linkage = arena_alloc(memory, rows - 1, sizeof *linkage);
    TRY(link_edges(j, memory, tree.edges, rows, linkage));
    if (labels)
        TRY(select_clusters(j, memory, linkage, rows, o, labels, probabilities));
    if (o->core_distances)
        memcpy(o->core_distances, tree.core_distances, (size_t)rows * sizeof *tree.core_distances);
    if (o->linkage)
        memcpy(o->linkage, linkage, (size_t)(rows - 1) * sizeof *linkage);
    for (int64_t i = 0; o->spanning_tree && i < rows - 1; i++)
        o->spanning_tree[i] =
            (accel_edge){tree.edges[i].from, tree.edges[i].to, tree.edges[i].weight};
    if (o->is_prim_order)
        *o->is_prim_order = tree.is_by_prim;
    return ACCEL_OK;
}

accel_status hdbscan_fit(job *j, const table *X, const accel_hdbscan_options *options,
                         int64_t *labels, double *probabilities)
{
    if (!labels && (probabilities || !options->linkage))
        return job_reject(j, "labels is null");
    if (X->rows < 2)
        return job_reject(j, "X must have at least 2 rows");
    if (!(options->alpha > 0 && options->alpha < INFINITY))
        return job_reject(j, "alpha must be over 0 and finite, not %g", options->alpha);
    TRY(check_selection(j, options));
    arena memory = {0};
    const accel_status status = fit(j, &memory, X, options, labels, probabilities);
    arena_release(&memory);
    return status;
}

accel_status hdbscan_select(job *j, const accel_merge *linkage, int64_t rows,
                            const accel_hdbscan_options *options, int64_t *labels,
                            double *probabilities)
{
    if (!labels)
        return job_reject(j, "labels is null");
    TRY(check_selection(j, options));
    arena memory = {0};
    accel_status status = linkage_check(j, &memory, linkage, rows);
    if (status == ACCEL_OK)
        status = select_clusters(j, &memory, linkage, rows, options, labels, probabilities);
    arena_release(&memory);
    return status;
}
