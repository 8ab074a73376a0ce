/* Searching a node by buckets of keys: only those whose bounds reach the best split are sorted. */
#include "libaccel/algorithms/exact_trees/splitter.h"

enum {
    /* Two runs of buckets are scanned as one if under this share of the weight lies between. */
    GAP_SHARE = 48,
    POLL_ROWS = 1024,
    BLOCK_ROWS = 64
};

bool search_next_group(split_search *s)
{
    histogram_request *group = &s->group;
    const int64_t fitting = s->cell_room / histogram_cells(&s->ledger.image);
    s->group_start += group->count;
    group->image = &s->ledger.image;
    group->orderings = s->orderings + s->group_start;
    group->count = (int32_t)min(min(GROUP_ORDERINGS, fitting), s->screened_count - s->group_start);
    return group->count > 0;
}

/* Reads all of the group's keys from a few rows while those are in the first cache. */
static void gather_by_rows(split_search *s)
{
    const node_image *image = &s->ledger.image;
    key_source sources[GROUP_ORDERINGS];
    for (int32_t i = 0; i < s->group.count; i++)
        sources[i] = columns_source(s->problem->X, s->group.orderings[i], image->count);
    for (int32_t first = 0; first < image->count; first += BLOCK_ROWS)
        for (int32_t i = 0; i < s->group.count; i++)
            s->problem->kernels->gather(&sources[i], image->rows + first,
                                        (int32_t)min(BLOCK_ROWS, image->count - first),
                                        s->keys + i * s->key_stride + first);
}

void search_fill_group(split_search *s)
{
    const tree_problem *p = s->problem;
    s->key_stride = s->ledger.image.stride + ROW_PADDING;
    const bool fits = s->group.count * s->key_stride <= s->key_room;
    const bool by_rows =
        fits && columns_source(p->X, *s->group.orderings, s->ledger.count).stride > 1;
    if (by_rows)
        gather_by_rows(s);
    for (int32_t i = 0; i < s->group.count && !search_should_stop(s); i++) {
        int32_t *keys = s->keys + (fits ? i * s->key_stride : 0);
        if (by_rows)
            request_count(p->kernels, &s->group, i, keys);
        else
            request_fill(p->kernels, p->X, &s->group, i, keys);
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

/* With whole weights, a histogram of classes is exact. */
static void tally_buckets(split_search *s, int32_t member, int32_t end)
{
    const node_image *image = &s->ledger.image;
    const int32_t *cells = s->group.histograms + member * histogram_cells(image);
    const int bits = image->bucket_bits;
    for (int32_t slot = 0; slot < s->ledger.slots; slot++)
        s->left.sums[slot] = sum_cells(cells + (slot << bits), end);
    s->left.weight = end ? s->bucket_weights[(member << bits) + end - 1] : 0;
    if (image->count_plane != NO_PLANE)
        s->left.rows = sum_cells(cells + (image->count_plane << bits), end);
}

/* Offers the split after each key of some sorted rows, whose keys count from `lowest`. */
static void scan_rows(split_search *s, int32_t index, const int32_t *keys, const sort_item *items,
                      int32_t count, int32_t lowest, float floor)
{
    const ledger *l = &s->ledger;
    const bool classes = s->problem->classes > 0;
    estimate e = classes ? estimate_start(l, &s->left, count) : (estimate){0};
    /* For entropy a guessed floor is a loose bound, which no score would reach. */
    const double bar = e.entropy ? -INFINITY : score_with_gain(l, floor - l->image.absolute_margin);
    for (int32_t i = 0; i < count; i++) {
        if (i % POLL_ROWS == POLL_ROWS - 1 && job_should_stop(s->problem->job, s->worker))
            return;
        if (classes)
            estimate_add(&e, l, &s->left, sort_item_index(items[i]));
        else
            tally_add(&s->left, l, sort_item_index(items[i]));
        const int32_t key = lowest + (int32_t)sort_item_key(items[i]);
        const int32_t next =
            i + 1 < count ? lowest + (int32_t)sort_item_key(items[i + 1]) : UNKNOWN_KEY;
        const double best = s->best.verdict.score;
        if ((next != key || i + 1 == count) &&
            !(classes && estimate_falls_short(&e, l, &s->left, best > bar ? best : bar)))
            (void)search_offer_estimated(s, &e, index, keys, key, next);
    }
}

/* `items` holds the rows whose keys lie in the range. */
static void sort_and_scan(split_search *s, int32_t index, const int32_t *keys, int32_t count,
                          key_range range, float floor)
{
    job *j = count > POLL_ROWS ? s->problem->job : NULL;
    const sort_item *items = radix_sort_cancellable(
        s->items, s->spare_items, count, (uint32_t)(range.highest - range.lowest), j, s->worker);
    if (!j || !j->cancelled)
        scan_rows(s, index, keys, items, count, range.lowest, floor);
}

void search_by_sorting(split_search *s)
{
    const exact_trees_kernels *kernels = s->problem->kernels;
    for (int32_t index = 0; index < s->ordering_count && !search_should_stop(s); index++) {
        int32_t *keys = search_keys(s, index);
        const key_range range = kernels->find_range(keys, s->ledger.count);
        const int32_t count = kernels->select(keys, s->ledger.count, range, s->items);
        tally_clear(&s->left, &s->ledger);
        sort_and_scan(s, index, keys, count, range, 0);
    }
}

/* Adds the rows whose keys lie in a range, which may be empty. */
static void tally_range(split_search *s, const int32_t *keys, key_range range)
{
    const int32_t count = s->problem->kernels->select(keys, s->ledger.count, range, s->items);
    for (int32_t i = 0; i < count; i++)
        tally_add(&s->left, &s->ledger, sort_item_index(s->items[i]));
}

/* Offers each split that may reach a floor, in the buckets from `first` to `last`. The left side
 * holds the rows up to the key `tallied`, if that is not negative. Returns its new value. */
static int32_t scan_buckets(split_search *s, int32_t member, int32_t first, int32_t last,
                            float floor, int32_t tallied)
{
    const ledger *l = &s->ledger;
    const int32_t index = s->group_start + member, *keys = search_keys(s, index);
    const key_range whole = s->group.ranges[member];
    const bucket_map map = map_buckets(whole, l->image.bucket_bits);
    const key_range range = {first ? (int32_t)last_key_of(map, first - 1) + 1 : whole.lowest,
                             (int32_t)min(last_key_of(map, last), whole.highest)};
    const bool one_key = range.lowest == range.highest;
    if (l->whole && s->problem->classes)
        tally_buckets(s, member, one_key ? last + 1 : first);
    else if (s->problem->outputs > 1 && tallied >= 0)
        tally_range(s, keys, (key_range){tallied + 1, range.lowest - !one_key});
    else
        tally_up_to(&s->left, l, keys, range.lowest - !one_key);
    if (one_key) {
        (void)search_offer(s, index, keys, range.lowest, UNKNOWN_KEY);
        return range.highest;
    }
    const int32_t count = s->problem->kernels->select(keys, l->count, range, s->items);
    sort_and_scan(s, index, keys, count, range, floor);
    return range.highest;
}

/* Scans an ordering's buckets whose bounds reach a floor. */
static void scan_reaching(split_search *s, int32_t member, float floor)
{
    const node_image *image = &s->ledger.image;
    const float *bounds = s->bounds + (member << image->bucket_bits);
    const int32_t *weights = s->bucket_weights + (member << image->bucket_bits);
    const int32_t used = buckets_used(s->group.ranges[member], image->bucket_bits);
    const int32_t widest_gap = image->total_amount / GAP_SHARE;
    int32_t first = -1, last = -1, tallied = -1;
    for (int32_t block = 0; block < used; block += SMALL_NODE) {
        const int32_t count = (int32_t)min(SMALL_NODE, used - block);
        for (uint32_t rest = s->problem->kernels->reaching(bounds + block, count, floor); rest;) {
            const int32_t bucket = block + take_lane(&rest);
            if (last == 0 || (first >= 0 && weights[bucket - 1] - weights[last] > widest_gap)) {
                tallied = scan_buckets(s, member, first, last, floor, tallied);
                first = -1;
            }
            first = first < 0 ? bucket : first;
            last = bucket;
        }
    }
    if (first >= 0)
        (void)scan_buckets(s, member, first, last, floor, tallied);
}

/* The likeliest ordering goes first, so that its best split raises the floor for the others. */
static void scan_group(split_search *s, int32_t members, int32_t likeliest, float guess)
{
    for (int32_t i = 0; i < members && !s->problem->job->cancelled; i++) {
        const int32_t member = i == 0 ? likeliest : i == likeliest ? 0 : i;
        const float floor = higher(guess, s->best.floor);
        if (s->summaries[member].bound >= floor)
            scan_reaching(s, member, floor);
    }
}

/* The best split between buckets is a guess at the best gain. It proves too high if that split is
 * not allowed, or if the screen only bounds this criterion; then the true best sets the floor. */
void search_settle_group(split_search *s)
{
    const node_image *image = &s->ledger.image;
    if (s->problem->job->cancelled)
        return;
    const int32_t numeric = (int32_t)clamp(s->ordering_count - s->group_start, 0, s->group.count);
    for (int32_t i = numeric; i < s->group.count && !search_should_stop(s); i++)
        search_category_histogram(s, s->group_start + i,
                                  s->group.histograms + i * histogram_cells(image),
                                  s->group.ranges[i]);
    if (numeric == 0)
        return;
    int32_t likeliest = 0;
    for (int32_t i = 0; i < numeric; i++) {
        s->summaries[i] = s->problem->kernels->bound_buckets(
            image, s->group.histograms + i * histogram_cells(image), s->group.ranges[i], s->carries,
            s->bounds + (i << image->bucket_bits), s->bucket_weights + (i << image->bucket_bits));
        likeliest = s->summaries[i].likely > s->summaries[likeliest].likely ? i : likeliest;
    }
    const float guess = GUESS_SHARE * s->summaries[likeliest].likely;
    scan_group(s, numeric, likeliest, guess);
    if (s->best.floor < guess)
        scan_group(s, numeric, likeliest, 0);
}
