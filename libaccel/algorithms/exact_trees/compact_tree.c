#include "libaccel/algorithms/exact_trees/compact_tree.h"

#include <string.h>

enum {
    LEAF_FEATURE = -2,
    LEAF_THRESHOLD = -2
};

/* Copies to `*next`, and moves that on. Null for no bytes. */
static void *append(char **next, const void *source, size_t bytes)
{
    *next += bytes;
    return bytes ? memcpy(*next - bytes, source, bytes) : NULL;
}

bool record_keep(tree_record *kept, const tree_record *grown, bool returns_pages)
{
    const size_t node_bytes = (size_t)grown->node_count * sizeof(brief_node);
    const size_t total_bytes = (size_t)grown->total_count * sizeof(leaf_total);
    const size_t value_bytes = grown->first_values ? (size_t)grown->node_count * sizeof(double) : 0;
    const size_t unmade_bytes = (size_t)grown->unmade_count * sizeof(unmade_split);
    const size_t set_bytes = (size_t)grown->set_count * sizeof(accel_category_set);
    const size_t bytes = node_bytes + total_bytes + value_bytes + unmade_bytes + set_bytes;
    *kept = *grown;
    kept->memory = (arena){.returns_pages = returns_pages};
    char *next = arena_alloc(&kept->memory, 1, bytes);
    if (!next)
        return false;
    prefault(next, bytes);
    kept->nodes = append(&next, grown->nodes, node_bytes);
    kept->totals = append(&next, grown->totals, total_bytes);
    kept->first_values = append(&next, grown->first_values, value_bytes);
    kept->unmade = append(&next, grown->unmade, unmade_bytes);
    kept->sets = append(&next, grown->sets, set_bytes);
    return true;
}

static void set_field(char *node, int64_t offset, const void *value)
{
    memcpy(node + offset, value, sizeof(int64_t));
}

/* A left child follows its parent, or else comes just before its sibling. */
static bool is_left_child(const tree_record *r, int64_t n)
{
    const int32_t parent = r->nodes[n].parent;
    return (parent == n - 1) | (n + 1 < r->node_count && r->nodes[n + 1].parent == parent);
}

static void expand_split(const tree_record *r, const tree_problem *p, const brief_node *brief,
                         accel_categorical_node *out)
{
    out->node.feature = brief->split_or_rows / 2;
    out->node.missing_left = brief->split_or_rows % 2;
    if (!is_categorical(p, out->node.feature)) {
        out->node.threshold = brief->threshold_or_weight;
    } else if (has_category_sets(p)) {
        out->split_kind = ACCEL_SPLIT_BITSET;
        out->categories = r->sets[brief->set_or_seed];
    } else {
        out->split_kind = ACCEL_SPLIT_HASH;
        out->categories.words[0] = brief->set_or_seed;
    }
}

/* Its children have been written, and have put their numbers in its place. Returns its weight. */
static double write_node(const tree_record *r, const tree_problem *p, char *nodes, int64_t n)
{
    const accel_node_layout *layout = p->layout;
    const brief_node *brief = &r->nodes[n];
    accel_categorical_node out = {.node = {NO_CHILD, NO_CHILD, LEAF_FEATURE, LEAF_THRESHOLD,
                                           brief->impurity, -brief->split_or_rows,
                                           brief->threshold_or_weight, false}};
    if (brief->split_or_rows >= 0) {
        out.node.left = node_integer(node_at(layout, nodes, n), layout->left);
        out.node.right = node_integer(node_at(layout, nodes, n), layout->right);
        const char *left = node_at(layout, nodes, out.node.left);
        const char *right = node_at(layout, nodes, out.node.right);
        out.node.rows = node_integer(right, layout->rows) + node_integer(left, layout->rows);
        out.node.weight = node_real(right, layout->weight) + node_real(left, layout->weight);
        expand_split(r, p, brief, &out);
    }
    node_write(layout, nodes, n, &out);
    if (n > 0)
        set_field(nodes + brief->parent * layout->stride,
                  is_left_child(r, n) ? layout->left : layout->right, &n);
    return out.node.weight;
}

/* Writes the leaf again as a split, and then restores the fields that make it a leaf. */
static void write_unmade_split(const tree_record *r, const tree_problem *p, char *nodes,
                               const unmade_split *unmade)
{
    const accel_node_layout *layout = p->layout;
    char *node = nodes + unmade->node * layout->stride;
    accel_node leaf;
    node_read(layout, node, &leaf);
    accel_categorical_node out = {.node = leaf};
    out.node.left = 0;
    expand_split(r, p, &unmade->split, &out);
    node_write(layout, nodes, unmade->node, &out);
    set_field(node, layout->left, &leaf.left);
    set_field(node, layout->feature, &leaf.feature);
    set_field(node, layout->threshold, &leaf.threshold);
}

void record_expand(const tree_record *r, const tree_problem *p, void *nodes, double *values)
{
    const int64_t width = problem_width(p);
    memset(values, 0, (size_t)(r->node_count * width) * sizeof *values);
    for (const leaf_total *t = r->totals; t < r->totals + r->total_count; t++)
        values[t->node * width + t->value] = t->total;

    for (int64_t n = r->node_count - 1; n >= 0; n--) {
        const double weight = write_node(r, p, nodes, n);
        double *own = values + n * width;
        for (int64_t v = 0; n > 0 && v < width; v++)
            values[r->nodes[n].parent * width + v] += own[v];
        for (int64_t v = 0; v < width; v++)
            own[v] /= weight;
        if (r->first_values)
            own[0] = r->first_values[n];
        if (r->first_values && width == 2)
            own[1] = 1 - own[0];
    }
    for (int64_t i = 0; i < r->unmade_count; i++)
        write_unmade_split(r, p, nodes, &r->unmade[i]);
}
