/* Counts or lists the rows within a radius of each query, taking whole nodes at once where their
 * boxes or balls lie inside it. */
#include "libaccel/algorithms/neighbors/weighted_tree.h"

enum {
    WORD_BITS = 64
};

/* A set of rows, which can be read in order. */
typedef struct {
    uint64_t *rows;
    uint64_t *words; /* a bit for each word of `rows` that is not zero */
} row_set;

typedef struct {
    const tree_walk *walk;
    double reduced;       /* the radius */
    double inner, limit;  /* on sums; see point_panels.h */
    const row_set *found; /* null to only count */
} radius_search;

static void add_row(const row_set *set, uint32_t row)
{
    set->rows[row / WORD_BITS] |= (uint64_t)1 << row % WORD_BITS;
    set->words[row / WORD_BITS / WORD_BITS] |= (uint64_t)1 << row / WORD_BITS % WORD_BITS;
}

static panel_mask lanes_within(const radius_search *s, int64_t leaf)
{
    const tree_walk *w = s->walk;
    const point_panels *p = &w->tree->points;
    double sums[PANEL];
    walk_leaf_sums(w, leaf, sums);
    const double limit = p->has_exact_sums ? s->reduced : s->limit;
    panel_mask lanes = 0;
    for (int lane = 0; lane < PANEL; lane++)
        lanes |= (panel_mask)(sums[lane] <= limit) << lane;
    lanes &= first_lanes(point_lanes(p, leaf));
    for (panel_mask left = p->has_exact_sums ? 0 : lanes; left;) {
        const int lane = take_lane(&left);
        if (!(sums[lane] < s->inner))
            set_lane(&lanes, lane,
                     point_reduced(p, w->queries, w->query, leaf * PANEL + lane, 0) <= s->reduced);
    }
    return lanes;
}

static int64_t search_node(const radius_search *s, kd_node n)
{
    const point_panels *p = &s->walk->tree->points;
    if (walk_node_sum(s->walk, n, false) > s->limit)
        return 0;
    const int64_t first = (int64_t)n.first * PANEL, end = min((int64_t)n.end * PANEL, p->rows);
    if (walk_node_sum(s->walk, n, true) < s->inner) {
        for (int64_t at = first; s->found && at < end; at++)
            add_row(s->found, (uint32_t)p->order[at]);
        return end - first;
    }
    if (!node_is_leaf(n))
        return search_node(s, node_left(n)) + search_node(s, node_right(n));
    const panel_mask lanes = lanes_within(s, n.first);
    for (panel_mask left = s->found ? lanes : 0; left;)
        add_row(s->found, (uint32_t)p->order[first + take_lane(&left)]);
    return count_lanes(lanes);
}

static int64_t search_query(const tree_walk *w, const request *r, const row_set *found)
{
    const point_panels *p = &w->tree->points;
    const double radius = r->radii[r->radius_count > 1 ? w->query : 0];
    const radius_search s = {w, metric_reduce(p->metric, radius), point_inner_limit(p, radius),
                             point_limit(p, radius), found};
    return search_node(&s, walk_root(w));
}

typedef struct {
    const request *request;
    int64_t *counts;
} counting;

static void count_query(const tree_walk *w, const void *state)
{
    const counting *c = state;
    c->counts[w->query] = search_query(w, c->request, NULL);
}

accel_status count_within(job *j, const request *r, int64_t *counts)
{
    if (!r->radii || !counts)
        return job_reject(j, "%s is null", counts ? "radii" : "counts");
    TRY(request_check(j, r));
    return walk_for_each_query(j, r->index, r->queries, count_query, &(counting){r, counts});
}

typedef struct {
    const request *request;
    list_allocator allocate;
    void *allocator_state;
    uint64_t *bits; /* each worker's row_set */
    int64_t row_words, set_words;
} listing;

/* Empties the set. Unless `rows` is null, it writes them in order, but for `skipped`. */
static void take_rows(const row_set *set, int64_t row_words, int32_t skipped, int32_t *rows)
{
    for (int64_t i = 0; i * WORD_BITS < row_words; set->words[i++] = 0)
        for (uint64_t words = set->words[i]; words; words &= words - 1) {
            const int64_t word = i * WORD_BITS + __builtin_ctzll(words);
            for (uint64_t bits = rows ? set->rows[word] : 0; bits; bits &= bits - 1) {
                const int32_t row = (int32_t)(word * WORD_BITS + __builtin_ctzll(bits));
                if (row != skipped)
                    *rows++ = row;
            }
            set->rows[word] = 0;
        }
}

static void list_query(const tree_walk *w, const void *state)
{
    const listing *l = state;
    const metric *m = w->tree->points.metric;
    uint64_t *bits = l->bits + w->worker * l->set_words;
    const row_set found = {bits, bits + l->row_words};
    const int64_t count = search_query(w, l->request, &found) - l->request->self_query;
    const list_space list = l->allocate(l->allocator_state, w->query, count, w->worker);
    take_rows(&found, l->row_words, l->request->self_query ? (int32_t)w->query : -1, list.rows);
    for (int64_t i = 0; list.distances && i < count; i++) {
        table_prefetch(m->X, list.rows[min(i + 8, count - 1)]);
        list.distances[i] =
            metric_distance(m, metric_reduced(w->queries, w->query, m, list.rows[i], 1, INFINITY));
    }
}

accel_status list_by_walking(job *j, const request *r, list_allocator allocate,
                             void *allocator_state)
{
    listing l = {r, allocate, allocator_state, .row_words = divide_up(r->index->X.rows, WORD_BITS)};
    l.set_words = round_up(l.row_words + divide_up(l.row_words, WORD_BITS), 8);
    arena memory = {0};
    l.bits = arena_alloc_zeroed(&memory, job_workers(j, r->queries->rows, 1),
                                (size_t)l.set_words * sizeof *l.bits);
    TRY(job_check_memory(j, &memory));
    const accel_status status = walk_for_each_query(j, r->index, r->queries, list_query, &l);
    arena_release(&memory);
    return status;
}
