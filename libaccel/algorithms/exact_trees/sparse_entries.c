#include "libaccel/algorithms/exact_trees/sparse_entries.h"

#include "libaccel/core/sparse.h"

enum {
    /* Relative times, in which scanning one entry of a column is 1. */
    COLUMN_COST = 24,
    ROW_COST = 12,
    LINK_COST = 3,
    MAX_LINKS = 1 << 29
};

void node_entries_create(node_entries *n, const tree_problem *p, sample *samples, arena *memory)
{
    /* Linking more than this would cost more than scanning every column. */
    const int64_t capacity =
        min(table_entries(p->sparse) / LINK_COST + COLUMN_COST * p->view.columns / LINK_COST,
            min(table_entries(p->sparse), MAX_LINKS));
    *n = (node_entries){p,
                        samples,
                        .positions = arena_alloc(memory, p->view.rows, sizeof(int32_t)),
                        .heads = arena_alloc(memory, p->view.columns, sizeof *n->heads),
                        .links = arena_alloc(memory, capacity, sizeof *n->links),
                        .last_link = DENSE_COLUMN,
                        .link_capacity = (int32_t)capacity};
}

void node_entries_start_tree(node_entries *n, int32_t count)
{
    memset(n->positions, 0xFF, (size_t)n->problem->view.rows * sizeof *n->positions);
    node_entries_locate(n, 0, count);
}

void node_entries_locate(const node_entries *n, int32_t begin, int32_t end)
{
    for (int32_t i = begin; i < end; i++)
        n->positions[n->samples[i].row] = i;
}

static void clear_heads(node_entries *n)
{
    const sparse_columns *c = n->problem->X->sparse;
    memset(n->heads, 0, (size_t)n->problem->view.columns * sizeof *n->heads);
    for (int64_t i = 0; i < c->dense_count; i++)
        n->heads[c->dense_features[i]] = DENSE_COLUMN;
    n->last_link = 0;
}

/* Leaves the node to scan its columns if it has too many entries. */
static void link_entries(node_entries *n)
{
    const sparse_columns c = *n->problem->X->sparse;
    const sample *samples = n->samples + n->begin;
    const int32_t count = n->count;
    int64_t total = 0;
    for (int32_t i = 0; i < count; i++) {
        __builtin_prefetch(c.row_entries + c.row_starts[samples[i].row]);
        total += c.row_starts[samples[i].row + 1] - c.row_starts[samples[i].row];
    }
    n->scan_budget = INFINITY;
    if (total > n->link_capacity)
        return;
    if (n->last_link + total >= DENSE_COLUMN)
        clear_heads(n);
    int32_t *restrict heads = n->heads, link = n->last_link;
    linked_entry *restrict next = n->links;
    for (int32_t i = 0; i < count; i++)
        for (int64_t e = c.row_starts[samples[i].row], end = c.row_starts[samples[i].row + 1];
             e < end; e++) {
            const int32_t feature = sort_item_index(c.row_entries[e]);
            *next++ =
                (linked_entry){sort_item_make(sort_item_key(c.row_entries[e]), i), heads[feature]};
            heads[feature] = ++link;
        }
    n->marks = heads;
    n->min_mark = n->last_link;
    n->last_link = link;
}

void node_entries_start_node(node_entries *n, const node_stats *node)
{
    const tree_problem *p = n->problem;
    const sparse_columns *c = p->X->sparse;
    n->begin = (int32_t)(node->samples - n->samples);
    n->count = node->count;
    n->marks = c->lengths;
    n->min_mark = 0;
    n->scan_budget = INFINITY;
    if (!c->row_starts)
        return;
    const double entries = (double)c->entry_count;
    n->scan_budget = n->count * (ROW_COST + LINK_COST * entries / (double)p->view.rows);
    const double column_cost = COLUMN_COST + entries / (double)p->view.columns;
    if ((double)p->options.max_features * column_cost > n->scan_budget)
        link_entries(n);
}

static int32_t scan_column(const node_entries *n, int32_t feature, sort_item *restrict items)
{
    const sparse_columns *c = n->problem->X->sparse;
    const sort_item *entry = c->entries + c->starts[feature], *end = entry + c->lengths[feature];
    const int32_t *positions = n->positions;
    const uint32_t begin = (uint32_t)n->begin, size = (uint32_t)n->count;
    int32_t count = 0;
    for (; entry < end; entry++) {
        const uint32_t index = (uint32_t)positions[sort_item_index(*entry)] - begin;
        items[count] = sort_item_make(sort_item_key(*entry), index);
        count += index < size;
    }
    return count;
}

int32_t node_entries_list(node_entries *n, int32_t feature, sort_item *items)
{
    if (n->marks != n->heads) {
        n->scan_budget -= COLUMN_COST + n->marks[feature];
        if (n->scan_budget < 0)
            link_entries(n);
    }
    if (n->marks != n->heads)
        return scan_column(n, feature, items);
    int32_t count = 0;
    for (int32_t link = n->heads[feature]; link > n->min_mark; count++) {
        const linked_entry *entry = &n->links[link - n->min_mark - 1];
        items[count] = entry->item;
        link = entry->next;
    }
    return count;
}

void node_entries_sides(node_entries *n, int32_t feature, double threshold, sort_item *scratch,
                        int32_t *sides)
{
    const int32_t zero_side = threshold < 0;
    for (int32_t i = 0, count = n->count; i < count; i++)
        sides[i] = zero_side;
    for (int32_t e = 0, count = node_entries_list(n, feature, scratch); e < count; e++)
        sides[sort_item_index(scratch[e])] = zero_side ^ is_apart_from_zero(scratch[e], threshold);
}

int32_t node_entries_partition(node_entries *n, int32_t feature, double threshold,
                               sort_item *scratch)
{
    sample *samples = n->samples;
    const int32_t count = node_entries_list(n, feature, scratch);
    /* The swaps below change the indices, so the rows to move are noted first. */
    int32_t moved = 0;
    for (int32_t i = 0; i < count; i++) {
        const sort_item entry = scratch[i];
        scratch[moved] = (sort_item)samples[n->begin + sort_item_index(entry)].row;
        moved += is_apart_from_zero(entry, threshold);
    }
    const bool to_right = 0 <= threshold;
    for (int32_t i = 0; i < moved; i++) {
        const int32_t from = n->positions[scratch[i]],
                      to = n->begin + (to_right ? n->count - 1 - i : i);
        const sample displaced = samples[to];
        samples[to] = samples[from];
        samples[from] = displaced;
        n->positions[displaced.row] = from;
        n->positions[scratch[i]] = to;
    }
    return to_right ? n->count - moved : moved;
}
