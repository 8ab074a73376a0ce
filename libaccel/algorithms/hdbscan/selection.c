/* Condenses a single-linkage tree, selects clusters from it, and labels the rows.
 *
 * Going down the tree, lambda is 1 / distance. A cluster ends where it splits in two parts of at
 * least min_cluster_size rows. A smaller part only leaves it. Clusters are numbered breadth first,
 * from the root's 0, so that a parent comes before its children. */
#include "libaccel/algorithms/hdbscan/steps.h"

typedef struct {
    int32_t parent;
    int32_t first_child; /* the second is the next; 0 for a leaf */
    int64_t size;
    double birth, death; /* the first and the last lambda */
    double stability;
    bool is_selected, stays_selected;
    int32_t owner; /* the nearest selected cluster at or above it, or else the root */
    int32_t label;
} cluster;

typedef struct {
    const accel_hdbscan_options *options;
    cluster *clusters;
    int32_t count;
    /* For each node of the single-linkage tree: its cluster, and the lambda at which it leaves
     * that, or a negative one if it stays. */
    int32_t *node_clusters;
    double *lambdas;
} condensed_tree;

static accel_status condense(job *j, arena *memory, condensed_tree *t, const accel_merge *linkage,
                             int64_t rows)
{
    const int64_t root = 2 * rows - 2, least = t->options->min_cluster_size;
    t->clusters = arena_alloc(memory, 2 * (rows / least) + 1, sizeof *t->clusters);
    t->node_clusters = arena_alloc(memory, root + 1, sizeof *t->node_clusters);
    t->lambdas = arena_alloc(memory, root + 1, sizeof *t->lambdas);
    uint32_t *queue = arena_alloc(memory, rows, sizeof *queue);
    TRY(job_check_memory(j, memory));
    t->clusters[t->count++] = (cluster){0};
    t->node_clusters[root] = 0;
    t->lambdas[root] = -1;
    queue[0] = (uint32_t)root;
    for (int64_t head = 0, tail = 1; head < tail; head++) {
        const accel_merge m = linkage[queue[head] - rows];
        const int32_t number = t->node_clusters[queue[head]];
        cluster *c = &t->clusters[number];
        const int64_t children[] = {m.left, m.right};
        const int64_t sizes[] = {linkage_node_size(linkage, rows, m.left),
                                 linkage_node_size(linkage, rows, m.right)};
        const double lambda = c->death = m.distance > 0 ? 1 / m.distance : INFINITY;
        const bool splits = min(sizes[0], sizes[1]) >= least;
        c->first_child = splits ? t->count : 0;
        for (int side = 0; side < 2; side++) {
            const bool stays = sizes[side] >= least;
            t->node_clusters[children[side]] = splits ? t->count : number;
            t->lambdas[children[side]] = stays ? -1 : lambda;
            if (stays)
                queue[tail++] = (uint32_t)children[side];
            if (splits) {
                t->clusters[t->count++] =
                    (cluster){.parent = number, .size = sizes[side], .birth = lambda};
                c->stability += (lambda - c->birth) * (double)sizes[side];
            }
            /* One row at a time, so that ties in stability round as they do in scikit-learn. */
            for (int64_t i = 0; !stays && i < sizes[side]; i++)
                c->stability += lambda - c->birth;
        }
    }
    for (int64_t node = root; node >= rows; node--) {
        const accel_merge m = linkage[node - rows];
        if (t->lambdas[node] < 0)
            continue;
        t->node_clusters[m.left] = t->node_clusters[m.right] = t->node_clusters[node];
        t->lambdas[m.left] = t->lambdas[m.right] = t->lambdas[node];
    }
    return job_check_cancel(j);
}

/* Selects each cluster that is at least as stable as the best choice below it, unless one above it
 * is selected. The root's size is that of its children. */
static void select_by_excess_of_mass(const condensed_tree *t)
{
    const accel_hdbscan_options *o = t->options;
    cluster *clusters = t->clusters;
    clusters[0].size = t->count > 1 ? clusters[1].size + clusters[2].size : 0;
    for (int32_t i = t->count - 1; i >= !o->allow_single_cluster; i--) {
        cluster *c = &clusters[i];
        const cluster *children = &clusters[c->first_child];
        const double below = c->first_child ? children[0].stability + children[1].stability : 0;
        c->is_selected =
            !(below > c->stability || (o->max_cluster_size && c->size > o->max_cluster_size));
        c->stability = c->is_selected ? c->stability : below;
    }
    for (int32_t i = 1; i < t->count; i++) {
        cluster *c = &clusters[i];
        const int32_t above = clusters[c->parent].owner;
        c->is_selected &= !clusters[above].is_selected;
        c->owner = c->is_selected ? i : above;
    }
}

/* Replaces each selected cluster that splits off under the distance epsilon by its nearest ancestor
 * that does so above it. The root counts only if a single cluster is allowed. */
static void merge_under_epsilon(const condensed_tree *t)
{
    const double epsilon = t->options->cluster_selection_epsilon;
    cluster *clusters = t->clusters;
    clusters[0].stays_selected = clusters[0].is_selected;
    /* Here `owner` is where a climb that arrives at a cluster ends. */
    for (int32_t i = 1; i < t->count; i++) {
        cluster *c = &clusters[i];
        const int32_t above =
            c->parent || t->options->allow_single_cluster ? clusters[c->parent].owner : i;
        c->owner = 1 / c->birth > epsilon ? i : above;
        if (c->is_selected)
            clusters[1 / c->birth < epsilon ? above : i].stays_selected = true;
    }
    for (int32_t i = 0; i < t->count; i++)
        clusters[i].is_selected = clusters[i].stays_selected;
}

static void label_rows(const condensed_tree *t, int64_t rows, int64_t *labels,
                       double *probabilities)
{
    cluster *clusters = t->clusters;
    int32_t selected = 0;
    for (int32_t i = 0; i < t->count; i++) {
        cluster *c = &clusters[i];
        c->label = c->is_selected ? selected++ : -1;
        c->owner = c->is_selected ? i : clusters[c->parent].owner;
    }
    /* The root keeps only its densest rows, and only if it is the one cluster. */
    const double epsilon = t->options->cluster_selection_epsilon;
    const double root_lambda = epsilon != 0 ? 1 / epsilon : clusters[0].death;
    for (int64_t row = 0; row < rows; row++) {
        const int32_t number = clusters[t->node_clusters[row]].owner;
        const cluster *c = &clusters[number];
        const double lambda = t->lambdas[row];
        labels[row] = number || (selected == 1 && lambda >= root_lambda) ? c->label : -1;
        if (probabilities)
            probabilities[row] = labels[row] < 0 ? 0 : lambda >= c->death ? 1 : lambda / c->death;
    }
}

accel_status select_clusters(job *j, arena *memory, const accel_merge *linkage, int64_t rows,
                             const accel_hdbscan_options *options, int64_t *labels,
                             double *probabilities)
{
    condensed_tree t = {.options = options};
    TRY(condense(j, memory, &t, linkage, rows));
    if (options->cluster_selection_method == ACCEL_EXCESS_OF_MASS)
        select_by_excess_of_mass(&t);
    else
        for (int32_t i = 1; i < t.count; i++)
            t.clusters[i].is_selected = !t.clusters[i].first_child;
    if (options->cluster_selection_epsilon != 0)
        merge_under_epsilon(&t);
    label_rows(&t, rows, labels, probabilities);
    return ACCEL_OK;
}
