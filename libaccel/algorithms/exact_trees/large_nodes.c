/* Searching a node by buckets of ranks. Only the buckets whose gain bounds reach the cutoff are
 * sorted and scanned.
 *
 * A *member* is a feature order's index within the current group, and an `index` is its index among
 * all the node's orders. */
#include "libaccel/algorithms/exact_trees/splitter.h"

enum {
    /* Two runs of buckets are scanned as one if under 1 / GAP_DIVISOR of the weight lies
     * between. */
    GAP_DIVISOR = 48,
    POLL_ROWS = 1024,
    BLOCK_ROWS = 64
};

bool splitter_next_group(splitter *s)
{
    histogram_request *group = &s->group;
    const int64_t fitting = s->cell_capacity / histogram_cells(&s->node.quantized);
    s->group_start += group->count;
    group->node = &s->node.quantized;
    group->orders = s->orders + s->group_start;
    group->count = (int32_t)min(min(GROUP_ORDERS, fitting), s->histogram_count - s->group_start);
    return group->count > 0;
}

/* Gathers all of the group's ranks from a block of rows while that is in the L1 cache. */
static void gather_by_rows(splitter *s)
{
    const quantized_node *q = &s->node.quantized;
    rank_source sources[GROUP_ORDERS];
    for (int32_t i = 0; i < s->group.count; i++)
        sources[i] = columns_source(s->problem->X, s->group.orders[i], q->count);
    for (int32_t first = 0; first < q->count; first += BLOCK_ROWS)
        for (int32_t i = 0; i < s->group.count; i++)
            s->problem->kernels->gather(&sources[i], q->rows + first,
                                        (int32_t)min(BLOCK_ROWS, q->count - first),
                                        s->ranks + i * s->rank_stride + first);
}

void splitter_fill_group(splitter *s)
{
    const tree_problem *p = s->problem;
    s->rank_stride = s->node.quantized.stride + ROW_PADDING;
    const bool fits = s->group.count * s->rank_stride <= s->rank_capacity;
    const bool by_rows = fits && columns_source(p->X, *s->group.orders, s->node.count).stride > 1;
    if (by_rows)
        gather_by_rows(s);
    for (int32_t i = 0; i < s->group.count && !splitter_should_stop(s); i++) {
        int32_t *ranks = s->ranks + (fits ? i * s->rank_stride : 0);
        if (by_rows)
            request_fill_from_ranks(p->kernels, &s->group, i, ranks);
        else
            request_fill(p->kernels, p->X, &s->group, i, ranks);
    }
    s->cached_start = s->group_start + (fits ? 0 : s->group.count - 1);
    s->cached_count = fits ? s->group.count : 1;
}

static int64_t sum_cells(const int32_t *cells, int32_t count)
{
    int32_t sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += cells[i];
    return sum;
}

/* Sets the left side to the buckets before `end`. Only for classes with integer weights, whose
 * histograms are exact. */
static void sum_buckets(splitter *s, int32_t member, int32_t end)
{
    const quantized_node *q = &s->node.quantized;
    const int32_t *cells = s->group.histograms + member * histogram_cells(q);
    const int bits = q->bucket_bits;
    for (int32_t slot = 0; slot < s->node.slots; slot++)
        s->left.sums[slot] = sum_cells(cells + (slot << bits), end);
    s->left.weight = end ? s->bucket_weights[(member << bits) + end - 1] : 0;
    if (q->row_counter != NO_COUNTER)
        s->left.rows = sum_cells(cells + (q->row_counter << bits), end);
}

/* Tries the split after each rank of some sorted rows. An item's key is its rank minus `lowest`. */
static void scan_rows(splitter *s, int32_t index, const int32_t *ranks, const sort_item *items,
                      int32_t count, int32_t lowest, float cutoff)
{
    const node_stats *node = &s->node;
    const bool classes = s->problem->classes > 0;
    running_score running =
        classes ? running_score_start(node, &s->left, count) : (running_score){0};
    /* For entropy a guessed cutoff comes from a loose bound, which no score would reach. */
    const double min_score = running.entropy
                                 ? -INFINITY
                                 : score_from_gain(node, cutoff - node->quantized.absolute_margin);
    for (int32_t i = 0; i < count; i++) {
        if (i % POLL_ROWS == POLL_ROWS - 1 && job_should_stop(s->problem->job, s->worker))
            return;
        if (classes)
            running_score_add(&running, node, &s->left, sort_item_index(items[i]));
        else
            split_stats_add(&s->left, node, sort_item_index(items[i]));
        const int32_t rank = lowest + (int32_t)sort_item_key(items[i]);
        const int32_t next =
            i + 1 < count ? lowest + (int32_t)sort_item_key(items[i + 1]) : UNKNOWN_RANK;
        const double best = s->best.score.value;
        if ((next != rank || i + 1 == count) &&
            !(classes && running_score_is_below(&running, node, &s->left,
                                                best > min_score ? best : min_score)))
            (void)splitter_try_running(s, &running, index, ranks, rank, next);
    }
}

/* `s->items` must hold the rows whose ranks lie in the range. */
static void sort_and_scan(splitter *s, int32_t index, const int32_t *ranks, int32_t count,
                          rank_range range, float cutoff)
{
    job *j = count > POLL_ROWS ? s->problem->job : NULL;
    const sort_item *items = radix_sort_cancellable(
        s->items, s->scratch_items, count, (uint32_t)(range.highest - range.lowest), j, s->worker);
    if (j && j->cancelled)
        return;
    if (s->node.absolute)
        absolute_errors_by_order(&s->node, items);
    scan_rows(s, index, ranks, items, count, range.lowest, cutoff);
}

void splitter_search_by_sorting(splitter *s)
{
    const exact_trees_kernels *kernels = s->problem->kernels;
    for (int32_t index = 0; index < s->order_count && !splitter_should_stop(s); index++) {
        int32_t *ranks = splitter_ranks(s, index);
        const rank_range range = kernels->find_range(ranks, s->node.count);
        const int32_t count = kernels->select(ranks, s->node.count, range, s->items);
        split_stats_clear(&s->left, &s->node);
        sort_and_scan(s, index, ranks, count, range, 0);
    }
}

/* Adds to the left side the rows whose ranks lie in a range, which may be empty. */
static void add_range(splitter *s, const int32_t *ranks, rank_range range)
{
    const int32_t count = s->problem->kernels->select(ranks, s->node.count, range, s->items);
    for (int32_t i = 0; i < count; i++)
        split_stats_add(&s->left, &s->node, sort_item_index(s->items[i]));
}

/* Tries each split that may reach the cutoff, in the buckets from `first` to `last`. If `summed` is
 * not negative, the left side already holds the rows up to that rank. Returns its new value. */
static int32_t scan_buckets(splitter *s, int32_t member, int32_t first, int32_t last, float cutoff,
                            int32_t summed)
{
    const node_stats *node = &s->node;
    const int32_t index = s->group_start + member, *ranks = splitter_ranks(s, index);
    const rank_range full_range = s->group.ranges[member];
    const bucket_map map = map_buckets(full_range, node->quantized.bucket_bits);
    const rank_range range = {first ? (int32_t)last_rank_of(map, first - 1) + 1 : full_range.lowest,
                              (int32_t)min(last_rank_of(map, last), full_range.highest)};
    const bool one_rank = range.lowest == range.highest;
    if (node->integer_weights && s->problem->classes)
        sum_buckets(s, member, one_rank ? last + 1 : first);
    else if (s->problem->outputs > 1 && summed >= 0)
        add_range(s, ranks, (rank_range){summed + 1, range.lowest - !one_rank});
    else
        split_stats_up_to(&s->left, node, ranks, range.lowest - !one_rank);
    if (one_rank) {
        (void)splitter_try(s, index, ranks, range.lowest, UNKNOWN_RANK);
        return range.highest;
    }
    const int32_t count = s->problem->kernels->select(ranks, node->count, range, s->items);
    sort_and_scan(s, index, ranks, count, range, cutoff);
    return range.highest;
}

/* Scans the buckets of one order in the group whose bounds reach the cutoff. */
static void scan_above_cutoff(splitter *s, int32_t member, float cutoff)
{
    const quantized_node *q = &s->node.quantized;
    const float *bounds = s->bounds + (member << q->bucket_bits);
    const int32_t *weights = s->bucket_weights + (member << q->bucket_bits);
    const int32_t used = buckets_used(s->group.ranges[member], q->bucket_bits);
    const int32_t widest_gap = q->total_increment / GAP_DIVISOR;
    int32_t first = -1, last = -1, summed = -1;
    for (int32_t block = 0; block < used; block += SMALL_NODE) {
        const int32_t count = (int32_t)min(SMALL_NODE, used - block);
        for (uint32_t rest = s->problem->kernels->mask_at_least(bounds + block, count, cutoff);
             rest;) {
            const int32_t bucket = block + take_lane(&rest);
            /* Bucket 0 holds a single rank, so on its own it needs no sorting. */
            if (last == 0 || (first >= 0 && weights[bucket - 1] - weights[last] > widest_gap)) {
                summed = scan_buckets(s, member, first, last, cutoff, summed);
                first = -1;
            }
            first = first < 0 ? bucket : first;
            last = bucket;
        }
    }
    if (first >= 0)
        (void)scan_buckets(s, member, first, last, cutoff, summed);
}

/* The most promising order goes first, so that its best split raises the cutoff for the others. */
static void scan_group(splitter *s, int32_t members, int32_t likeliest, float guess)
{
    for (int32_t i = 0; i < members && !s->problem->job->cancelled; i++) {
        const int32_t member = i == 0 ? likeliest : i == likeliest ? 0 : i;
        const float cutoff = max_float(guess, s->best.cutoff);
        if (s->summaries[member].bound >= cutoff)
            scan_above_cutoff(s, member, cutoff);
    }
}

static void bound_members(void *work, int64_t begin, int64_t end, int worker)
{
    const splitter *s = work;
    const quantized_node *q = &s->node.quantized;
    int32_t *carries = s->carries + worker * carries_per_worker(s->problem);
    for (int64_t i = begin; i < end; i++)
        s->summaries[i] = s->problem->kernels->bound_buckets(
            q, s->group.histograms + i * histogram_cells(q), s->group.ranges[i], carries,
            s->bounds + (i << q->bucket_bits), s->bucket_weights + (i << q->bucket_bits));
}

/* The first pass takes its cutoff from a guess: the gain of the best split between buckets. That is
 * too high if the split is not allowed, or if the formula only bounds this criterion. A second pass
 * then takes its cutoff from the best split found. */
void splitter_search_group(splitter *s)
{
    const quantized_node *q = &s->node.quantized;
    if (s->problem->job->cancelled)
        return;
    const int32_t numeric = (int32_t)clamp(s->order_count - s->group_start, 0, s->group.count);
    for (int32_t i = numeric; i < s->group.count && !splitter_should_stop(s); i++)
        splitter_search_category_histogram(s, s->group_start + i,
                                           s->group.histograms + i * histogram_cells(q),
                                           s->group.ranges[i]);
    if (numeric == 0)
        return;
    const int64_t step = step_for_cost(8 * histogram_cells(q));
    if (!s->node.has_threads || step >= numeric)
        bound_members(s, 0, numeric, 0);
    else if (job_parallel(s->problem->job, numeric, step, bound_members, s) != ACCEL_OK)
        return;
    int32_t likeliest = 0;
    for (int32_t i = 0; i < numeric; i++)
        likeliest = s->summaries[i].likely > s->summaries[likeliest].likely ? i : likeliest;
    const float guess = GUESS_FACTOR * s->summaries[likeliest].likely;
    scan_group(s, numeric, likeliest, guess);
    if (s->best.cutoff < guess)
        scan_group(s, numeric, likeliest, 0);
}
