#include "libaccel/trees/record.h"

#include <string.h>

bool record_keep(tree_record *kept, const tree_record *grown, bool returns_pages)
{
    const size_t node_bytes = (size_t)grown->node_count * sizeof(brief_node);
    const size_t total_bytes = (size_t)grown->total_count * sizeof(leaf_total);
    const size_t value_bytes = grown->first_values ? (size_t)grown->node_count * sizeof(double) : 0;
    *kept = *grown;
    kept->memory = (arena){.returns_pages = returns_pages};
    char *block = arena_take(&kept->memory, 1, node_bytes + total_bytes + value_bytes);
    if (!block)
        return false;
    prefault(block, node_bytes + total_bytes + value_bytes);
    kept->nodes = memcpy(block, grown->nodes, node_bytes);
    kept->totals = memcpy(block + node_bytes, grown->totals, total_bytes);
    if (value_bytes)
        kept->first_values =
            memcpy(block + node_bytes + total_bytes, grown->first_values, value_bytes);
    return true;
}

static void expand_node(const brief_node *brief, accel_node *node)
{
    memset(node, 0, sizeof *node);
    node->left = node->right = -1;
    node->impurity = brief->impurity;
    const bool leaf = brief->split_or_rows < 0;
    node->feature = leaf ? -2 : brief->split_or_rows / 2;
    node->threshold = leaf ? -2 : brief->threshold_or_weight;
    node->missing_left = !leaf && brief->split_or_rows % 2;
    node->rows = leaf ? -brief->split_or_rows : 0;
    node->weight = leaf ? brief->threshold_or_weight : 0;
}

void record_expand(const tree_record *r, const tree_problem *p, accel_node *nodes, double *values)
{
    const int64_t width = problem_width(p);
    for (int64_t n = 0; n < r->node_count; n++)
        expand_node(&r->nodes[n], &nodes[n]);
    memset(values, 0, (size_t)(r->node_count * width) * sizeof *values);
    for (const leaf_total *t = r->totals; t < r->totals + r->total_count; t++)
        values[t->node * width + t->value] = t->total;

    for (int64_t n = r->node_count - 1; n >= 0; n--) {
        double *own = values + n * width;
        if (n > 0) {
            accel_node *parent = &nodes[r->nodes[n].parent];
            parent->right = parent->left;
            parent->left = n;
            parent->rows += nodes[n].rows;
            parent->weight += nodes[n].weight;
            for (int64_t v = 0; v < width; v++)
                values[r->nodes[n].parent * width + v] += own[v];
        }
        for (int64_t v = 0; v < width; v++)
            own[v] /= nodes[n].weight;
        if (r->first_values)
            own[0] = r->first_values[n];
        if (r->first_values && width == 2)
            own[1] = 1 - own[0];
    }
}
