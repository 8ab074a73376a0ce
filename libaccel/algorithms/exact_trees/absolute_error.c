/* A node's rows form a linked list, sorted by target. Removing them in a feature's order, from
 * either end, leaves each split's side in turn. The median moves by about one link for each row
 * removed, unless that row weighs as much as many. */
#include "libaccel/algorithms/exact_trees/absolute_error.h"

#include "libaccel/algorithms/exact_trees/chunks.h"

typedef struct target_link {
    int64_t weight, sum; /* in fixed point */
    double target;
    int32_t previous, next;
} target_link;

/* The lowest position with at least half of the weight at or under it. Positions start at 1. */
typedef struct median_cursor {
    int32_t at;
    int64_t weight, sum;             /* of the rows in the list */
    int64_t weight_below, sum_below; /* of those before `at` */
} median_cursor;

absolute_errors *absolute_errors_create(const tree_problem *p, arena *memory)
{
    const int64_t rows = p->view.rows;
    absolute_errors own = {.errors = arena_alloc(memory, rows, sizeof *own.errors),
                           .positions = arena_alloc(memory, p->outputs * rows, sizeof(int32_t)),
                           .lists =
                               arena_alloc(memory, p->outputs * (rows + 2), sizeof(target_link)),
                           .roots = arena_alloc(memory, p->outputs, sizeof(median_cursor)),
                           .items = arena_alloc(memory, rows, sizeof(sort_item)),
                           .scratch = arena_alloc(memory, rows, sizeof(sort_item))};
    for (int side = 0; p->options.monotonic && side < 2; side++)
        own.medians[side] = arena_alloc(memory, rows, sizeof(double));
    absolute_errors *a = arena_alloc(memory, 1, sizeof *a);
    if (a)
        *a = own;
    return a;
}

accel_status rank_targets(tree_problem *p, arena *memory)
{
    const int64_t rows = p->view.rows;
    int32_t *ranks = arena_alloc(memory, p->outputs * rows, sizeof *ranks);
    sort_item *items = arena_alloc(memory, 2 * rows, sizeof *items);
    TRY(job_check_memory(p->job, memory));
    for (int32_t output = 0; output < p->outputs; output++) {
        for (int64_t row = 0; row < rows; row++)
            items[row] = sort_item_make(0, row);
        sort_by_doubles(items, items + rows, rows, p->targets + output, p->outputs);
        for (int32_t i = 0; i < rows; i++)
            ranks[output * rows + sort_item_index(items[i])] = i;
        TRY(job_check_cancel(p->job));
    }
    p->target_ranks = ranks;
    return ACCEL_OK;
}

/* Sums the weights from both ends, so that equal halves round alike. Between such halves, the
 * median is the midpoint. */
static double weighted_median(const node_stats *node, const sort_item *sorted, int32_t output)
{
    const sort_item *low = sorted, *high = sorted + node->count - 1;
    const sample *samples = node->samples;
    double below = samples[sort_item_index(*low)].weight,
           above = samples[sort_item_index(*high)].weight;
    while (high - low > (below == above))
        if (below <= above)
            below += samples[sort_item_index(*++low)].weight;
        else
            above += samples[sort_item_index(*--high)].weight;
    return (target_of(node, samples + sort_item_index(*low), output) +
            target_of(node, samples + sort_item_index(*high), output)) /
           2;
}

void compute_medians(node_stats *node)
{
    const tree_problem *p = node->problem;
    const absolute_errors *a = node->absolute;
    double error = 0;
    node->slots = p->outputs;
    for (int32_t output = 0; output < p->outputs; output++) {
        const int32_t *ranks = p->target_ranks + output * p->view.rows;
        for (int32_t i = 0; i < node->count; i++)
            a->items[i] = sort_item_make((uint32_t)ranks[node->samples[i].row], i);
        const sort_item *sorted =
            radix_sort(a->items, a->scratch, node->count, (uint32_t)p->view.rows);
        const double median = weighted_median(node, sorted, output);
        double weight = 0, deviations = 0;
        for (int32_t i = 0; i < node->count; i++) {
            const sample *s = node->samples + sort_item_index(sorted[i]);
            a->positions[(int64_t)output * node->count + sort_item_index(sorted[i])] = i + 1;
            weight += s->weight;
            deviations += s->weight * fabs(target_of(node, s, output) - median);
        }
        node->summaries[output] = (output_summary){.origin = median, .deviations = deviations};
        node->slot_values[output] = output;
        node->totals[output] = 0;
        node->weight = output ? node->weight : weight;
        error += deviations;
    }
    node->impurity = error / (node->weight * p->outputs);
}

static target_link *list_of(const node_stats *node, int32_t output)
{
    return node->absolute->lists + output * ((int64_t)node->count + 2);
}

static const int32_t *positions_of(const node_stats *node, int32_t output)
{
    return node->absolute->positions + (int64_t)output * node->count;
}

static void link_all(target_link *list, int32_t count)
{
    for (int32_t at = 0; at <= count + 1; at++) {
        list[at].previous = at - 1;
        list[at].next = at + 1;
    }
}

static inline void find_median(median_cursor *m, const target_link *list)
{
    while (m->weight_below >= m->weight - m->weight_below) {
        m->at = list[m->at].previous;
        m->weight_below -= list[m->at].weight;
        m->sum_below -= list[m->at].sum;
    }
    for (int64_t through;
         through = m->weight_below + list[m->at].weight, through < m->weight - through;) {
        m->weight_below = through;
        m->sum_below += list[m->at].sum;
        m->at = list[m->at].next;
    }
}

/* The sum of weight x |target - median|. The sums are about `origin`, in units of 1 / `scale`. */
static inline double error_at(const median_cursor *m, const target_link *list, double origin,
                              double scale)
{
    const int64_t sum_gap = (m->sum - m->sum_below) - m->sum_below;
    const int64_t weight_gap = (m->weight - m->weight_below) - m->weight_below;
    return (double)sum_gap - (list[m->at].target - origin) * scale * (double)weight_gap;
}

static double median_at(const median_cursor *m, const target_link *list)
{
    const target_link *own = &list[m->at];
    const int64_t through = m->weight_below + own->weight;
    return through == m->weight - through ? (own->target + list[own->next].target) / 2
                                          : own->target;
}

void absolute_errors_start(const node_stats *node)
{
    const absolute_errors *a = node->absolute;
    a->errors[0] = 0;
    for (int32_t output = 0; output < node->slots; output++) {
        target_link *list = list_of(node, output);
        const int32_t *positions = positions_of(node, output);
        for (int32_t i = 0; i < node->count; i++)
            list[positions[i]] = (target_link){
                node->row_weights[i], node->row_sums[(int64_t)i * node->slots + output],
                .target = target_of(node, node->samples + i, output)};
        link_all(list, node->count);
        median_cursor *root = &a->roots[output];
        *root =
            (median_cursor){.at = 1, .weight = node->total.weight, .sum = node->total.sums[output]};
        find_median(root, list);
        a->errors[0] += error_at(root, list, node->summaries[output].origin,
                                 node->sum_scale * node->weight_unit);
    }
}

/* Adds one output's error on the left of every split, or on the right. */
static inline void measure_side(const node_stats *node, const sort_item *order, int32_t output,
                                bool is_right)
{
    double *errors = node->absolute->errors, *medians = node->absolute->medians[is_right];
    const double origin = node->summaries[output].origin,
                 scale = node->sum_scale * node->weight_unit;
    const int32_t *positions = positions_of(node, output), count = node->count;
    target_link *list = list_of(node, output);
    link_all(list, count);
    median_cursor m = node->absolute->roots[output];
    for (int32_t removed = 1; removed < count; removed++) {
        const int32_t left_rows = is_right ? removed : count - removed;
        const int32_t at = positions[sort_item_index(order[left_rows - is_right])];
        const target_link link = list[at];
        list[link.previous].next = link.next;
        list[link.next].previous = link.previous;
        m.weight -= link.weight;
        m.sum -= link.sum;
        m.weight_below -= link.weight & -(int64_t)(at < m.at);
        m.sum_below -= link.sum & -(int64_t)(at < m.at);
        /* If that is the end of the list, all the weight lies below, and find_median() steps back.
         */
        m.at = at == m.at ? link.next : m.at;
        find_median(&m, list);
        errors[left_rows] += error_at(&m, list, origin, scale);
        if (medians)
            medians[left_rows] = median_at(&m, list);
    }
}

void absolute_errors_by_order(const node_stats *node, const sort_item *order)
{
    memset(node->absolute->errors + 1, 0, (size_t)(node->count - 1) * sizeof(double));
    for (int32_t output = 0; output < node->slots; output++) {
        measure_side(node, order, output, false);
        measure_side(node, order, output, true);
    }
}

void absolute_errors_by_sides(const node_stats *node, const int32_t *ranks, int32_t rank)
{
    const absolute_errors *a = node->absolute;
    for (int32_t i = 0; i < node->count; i++)
        a->items[i] = sort_item_make(ranks[i] > rank, i);
    absolute_errors_by_order(node, radix_sort(a->items, a->scratch, node->count, 1));
}

void absolute_errors_by_entries(const node_stats *node, const sort_item *entries, int32_t count)
{
    const absolute_errors *a = node->absolute;
    for (int32_t i = 0; i < node->count; i++)
        a->items[i] = sort_item_make(SORTABLE_ZERO, i);
    for (int32_t e = 0; e < count; e++)
        a->items[sort_item_index(entries[e])] = entries[e];
    absolute_errors_by_order(node, radix_sort(a->items, a->scratch, node->count, UINT32_MAX));
}
