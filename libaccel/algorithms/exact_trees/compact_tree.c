#include "libaccel/algorithms/exact_trees/compact_tree.h"

#include <string.h>

enum {
    LEAF_FEATURE = -2,
    LEAF_THRESHOLD = -2
};

/* Copies to `*next`, advances that, and returns the copy, or null if `bytes` is 0. */
static void *append(char **next, const void *source, size_t bytes)
{
    *next += bytes;
    return bytes ? memcpy(*next - bytes, source, bytes) : NULL;
}

bool compact_tree_copy(compact_tree *copy, const compact_tree *grown, bool returns_pages)
{
    const size_t node_bytes = (size_t)grown->node_count * sizeof(compact_node);
    const size_t total_bytes = (size_t)grown->total_count * sizeof(leaf_total);
    const size_t value_bytes = (size_t)grown->value_count * sizeof(double);
    const size_t unapplied_bytes = (size_t)grown->unapplied_count * sizeof(unapplied_split);
    const size_t set_bytes = (size_t)grown->set_count * sizeof(accel_category_set);
    const size_t bytes = node_bytes + total_bytes + value_bytes + unapplied_bytes + set_bytes;
    *copy = *grown;
    copy->memory = (arena){.returns_pages = returns_pages};
    char *next = arena_alloc(&copy->memory, 1, bytes);
    if (!next)
        return false;
    prefault(next, bytes);
    copy->nodes = append(&next, grown->nodes, node_bytes);
    copy->totals = append(&next, grown->totals, total_bytes);
    copy->values = append(&next, grown->values, value_bytes);
    copy->unapplied = append(&next, grown->unapplied, unapplied_bytes);
    copy->sets = append(&next, grown->sets, set_bytes);
    return true;
}

static void set_field(char *node, int64_t offset, const void *value)
{
    memcpy(node + offset, value, sizeof(int64_t));
}

/* A left child follows its parent, or else comes just before its sibling. */
static bool is_left_child(const compact_tree *tree, int64_t n)
{
    const int32_t parent = tree->nodes[n].parent;
    return (parent == n - 1) | (n + 1 < tree->node_count && tree->nodes[n + 1].parent == parent);
}

static void expand_split(const compact_tree *tree, const tree_problem *p,
                         const compact_node *compact, accel_categorical_node *out)
{
    out->node.feature = compact->split_or_rows / 2;
    out->node.missing_left = compact->split_or_rows % 2;
    if (!is_categorical(p, out->node.feature)) {
        out->node.threshold = compact->threshold_or_weight;
    } else if (has_category_sets(p)) {
        out->split_kind = ACCEL_SPLIT_BITSET;
        out->categories = tree->sets[compact->set_or_seed];
    } else {
        out->split_kind = ACCEL_SPLIT_HASH;
        out->categories.words[0] = compact->set_or_seed;
    }
}

/* Writes node `n`, and returns its weight. Its children must have been written: each stores its own
 * index in its parent's `left` or `right`. */
static double write_node(const compact_tree *tree, const tree_problem *p, char *nodes, int64_t n)
{
    const accel_node_layout *layout = p->layout;
    const compact_node *compact = &tree->nodes[n];
    accel_categorical_node out = {.node = {NO_CHILD, NO_CHILD, LEAF_FEATURE, LEAF_THRESHOLD,
                                           compact->impurity, -compact->split_or_rows,
                                           compact->threshold_or_weight, false}};
    if (compact->split_or_rows >= 0) {
        out.node.left = node_integer(node_at(layout, nodes, n), layout->left);
        out.node.right = node_integer(node_at(layout, nodes, n), layout->right);
        const char *left = node_at(layout, nodes, out.node.left);
        const char *right = node_at(layout, nodes, out.node.right);
        out.node.rows = node_integer(right, layout->rows) + node_integer(left, layout->rows);
        out.node.weight = node_real(right, layout->weight) + node_real(left, layout->weight);
        expand_split(tree, p, compact, &out);
    }
    node_write(layout, nodes, n, &out);
    if (n > 0)
        set_field(nodes + compact->parent * layout->stride,
                  is_left_child(tree, n) ? layout->left : layout->right, &n);
    return out.node.weight;
}

/* Writes the leaf again as a split, and then restores the fields that make it a leaf. */
static void write_unapplied_split(const compact_tree *tree, const tree_problem *p, char *nodes,
                                  const unapplied_split *unapplied)
{
    const accel_node_layout *layout = p->layout;
    char *node = nodes + unapplied->node * layout->stride;
    accel_node leaf;
    node_read(layout, node, &leaf);
    accel_categorical_node out = {.node = leaf};
    out.node.left = 0;
    expand_split(tree, p, &unapplied->split, &out);
    node_write(layout, nodes, unapplied->node, &out);
    set_field(node, layout->left, &leaf.left);
    set_field(node, layout->feature, &leaf.feature);
    set_field(node, layout->threshold, &leaf.threshold);
}

void compact_tree_expand(const compact_tree *tree, const tree_problem *p, void *nodes,
                         double *values)
{
    const int64_t width = problem_width(p), stored = stored_values(p);
    memset(values, 0, (size_t)(tree->node_count * width) * sizeof *values);
    for (const leaf_total *t = tree->totals; t < tree->totals + tree->total_count; t++)
        values[t->node * width + t->value] = t->total;

    for (int64_t n = tree->node_count - 1; n >= 0; n--) {
        const double weight = write_node(tree, p, nodes, n);
        double *own = values + n * width;
        for (int64_t v = 0; n > 0 && v < width; v++)
            values[tree->nodes[n].parent * width + v] += own[v];
        for (int64_t v = 0; v < width; v++)
            own[v] /= weight;
        for (int64_t v = 0; v < stored; v++)
            own[v] = tree->values[n * stored + v];
        if (stored && p->classes == 2)
            own[1] = 1 - own[0];
    }
    for (int64_t i = 0; i < tree->unapplied_count; i++)
        write_unapplied_split(tree, p, nodes, &tree->unapplied[i]);
}
