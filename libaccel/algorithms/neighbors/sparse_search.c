/* Searching an inverted index. A batch of queries goes through it a block at a time. Each query
 * sums its postings' terms, which gives bounds on its distances. Only the rows that are still in
 * the running at the end get their exact distance. */
#include "libaccel/algorithms/neighbors/result_set.h"

enum {
    BATCH = 32,
    /* Scanning a whole block is quicker than revisiting a posting for each so many of its rows. But
     * it measures each row that ties with no overlap, so where those matter it needs more postings.
     */
    ROWS_PER_POSTING = 12,
    MAX_CANDIDATES = 1024,
    UNROLLED = 8
};

/* Covers terms that underflow. */
#define UNDERFLOW_ERROR 0x1p-960

/* One entry of a query, in a column that has postings. */
typedef struct {
    double value;
    int64_t first, next, end; /* those from `first` to `next` are in the current block */
} posting_cursor;

typedef struct {
    double lower_bound;
    int32_t row;
} candidate;

typedef struct {
    sparse_row row;
    double relative_error; /* as the index's, for this query */
    posting_cursor *cursors;
    int32_t cursor_count, dense_count;
    int32_t *dense_columns;
    double *dense_values, dense_size;
    int64_t capacities[3];
    result_set found;
    result_set upper_bounds; /* of the nearest rows so far; its bound is the one that filters */
    candidate *candidates;
    int64_t candidate_count, candidate_capacity;
} sparse_query;

typedef struct {
    const search_state *search;
    const inverted_index *index;
    const metric *metric;
    int worker;
    double *scattered; /* zeros for each column, allocated on first use */
    sparse_query queries[BATCH];
    _Alignas(64) double overlaps[MAX_BLOCK_ROWS];
    double estimates[MAX_BLOCK_ROWS];
    int32_t passed[MAX_BLOCK_ROWS];
} searcher;

static arena *memory_of(const searcher *w)
{
    return &w->search->workspaces[w->worker].memory;
}

static bool start_query(const searcher *w, sparse_query *q, int32_t query)
{
    const inverted_index *index = w->index;
    arena *memory = memory_of(w);
    q->row = sparse_row_read(w->metric, w->search->request->queries, query);
    const int32_t dense = (int32_t)min(q->row.count, index->dense_count);
    q->cursors =
        arena_reserve(memory, q->cursors, &q->capacities[0], q->row.count, sizeof *q->cursors);
    q->dense_columns =
        arena_reserve(memory, q->dense_columns, &q->capacities[1], dense, sizeof(int32_t));
    q->dense_values =
        arena_reserve(memory, q->dense_values, &q->capacities[2], dense, sizeof(double));
    if (memory->failed)
        return false;
    q->relative_error = index->relative_error + q->row.count * 0x1p-50;
    q->candidate_count = q->cursor_count = q->dense_count = 0;
    q->dense_size = 0;
    const double factor = sparse_row_factor(&q->row);
    for (int32_t e = 0; e < q->row.count; e++) {
        const double stored = load_value(q->row.values, q->row.type, e), value = stored * factor;
        const int64_t *starts = index->posting_starts + q->row.indices[e];
        const int32_t column =
            starts[0] < starts[1] || !dense ? -1 : index->dense_numbers[q->row.indices[e]] - 1;
        if (stored != 0 && starts[0] < starts[1]) {
            q->cursors[q->cursor_count++] =
                (posting_cursor){value, starts[0], starts[0], starts[1]};
        } else if (stored != 0 && column >= 0) {
            q->dense_columns[q->dense_count] = column;
            q->dense_values[q->dense_count++] = value;
            q->dense_size += overlap_term(w->metric->norm, value, value);
        }
    }
    result_set_start(&q->found, w->search, query, NULL);
    result_set_start(&q->upper_bounds, w->search, query, NULL);
    return true;
}

/* A row's *estimate* is its low size less twice its overlap. Adding this gives a lower bound on its
 * distance. The low size lacks the error that the query's length causes, so that is taken from the
 * query's side: a row within the bound has a size under 2 x (the bound + the query's size). */
static double query_offset(const sparse_query *q)
{
    const double bound = fmin(q->upper_bounds.bound.distance, 1e300);
    return q->row.size - q->relative_error * (3 * q->row.size + 2 * bound) - UNDERFLOW_ERROR;
}

/* No row with a higher estimate can be a neighbour. */
static double estimate_limit(const sparse_query *q)
{
    return fmin(q->upper_bounds.bound.distance, 1e300) - query_offset(q);
}

/* Measures up to SPARSE_BATCH rows, and offers them. */
static void offer_exactly(const searcher *w, sparse_query *q, const int32_t *batch, int count,
                          const double *scattered)
{
    const sparse_row *others[SPARSE_BATCH];
    double reduced[SPARSE_BATCH];
    for (int i = 0; i < SPARSE_BATCH; i++)
        others[i] = &w->index->rows[batch[min(i, count - 1)]];
    if (scattered)
        sparse_reduced_batch(w->metric, &q->row, scattered, others, reduced);
    for (int i = 0; i < count; i++)
        result_set_offer_distance(
            &q->found, w->search, batch[i],
            scattered ? reduced[i] : sparse_reduced(w->metric, &q->row, others[i]), w->worker);
}

static void refine_candidates(searcher *w, sparse_query *q)
{
    const sparse_row *rows = w->index->rows;
    const int64_t columns = w->metric->X->columns;
    int64_t count = 0;
    for (int64_t i = 0; i < q->candidate_count; i++) {
        q->candidates[count] = q->candidates[i];
        count += q->candidates[i].lower_bound <= q->upper_bounds.bound.distance;
    }
    q->candidate_count = 0;
    if (!w->scattered && count * q->row.count * w->search->active->count > 16 * columns)
        w->scattered = arena_alloc_zeroed(memory_of(w), columns, sizeof *w->scattered);
    double *scattered = count > SPARSE_BATCH ? w->scattered : NULL;
    if (scattered)
        sparse_row_scatter(&q->row, scattered, false);
    int32_t batch[SPARSE_BATCH];
    int waiting = 0;
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch(&rows[q->candidates[min(i + 8, count - 1)].row]);
        __builtin_prefetch(rows[q->candidates[min(i + 4, count - 1)].row].indices);
        __builtin_prefetch(rows[q->candidates[min(i + 4, count - 1)].row].values);
        const int32_t row = batch[waiting] = q->candidates[i].row;
        /* Once the list is full of copies of the query, only a lower rank can get in. */
        waiting +=
            precedes((neighbour){0, row, tie_rank(w->search->scramble_ties, row)}, q->found.bound);
        if (waiting == SPARSE_BATCH || (waiting > 0 && i == count - 1)) {
            offer_exactly(w, q, batch, waiting, scattered);
            waiting = 0;
        }
    }
    if (scattered)
        sparse_row_scatter(&q->row, scattered, true);
}

/* Takes a row whose estimate is within the limit. */
static void add_candidate(searcher *w, sparse_query *q, int64_t position, double estimate)
{
    const search_state *s = w->search;
    const int32_t row = w->index->order[position];
    const double centre = estimate + q->row.size;
    const double error =
        q->relative_error * (w->index->low_sizes[position] + q->row.size) + UNDERFLOW_ERROR;
    if (s->request->omits_distances && centre + 3 * error <= q->found.bound.distance) {
        result_set_offer_distance(&q->found, s, row, 0, w->worker);
        return;
    }
    if (s->k)
        result_set_offer_distance(&q->upper_bounds, s, row, centre + 3 * error, w->worker);
    if (q->candidate_count == q->candidate_capacity) {
        if (q->candidate_count >= MAX_CANDIDATES + 4 * s->k)
            refine_candidates(w, q);
        else
            q->candidates = arena_reserve(memory_of(w), q->candidates, &q->candidate_capacity,
                                          q->candidate_count + PANEL, sizeof *q->candidates);
    }
    if (q->candidates)
        q->candidates[q->candidate_count++] = (candidate){centre - error, row};
    else
        q->candidate_count = 0;
}

/* Returns the number of postings added. `norm` is a compile-time constant. */
static inline __attribute__((always_inline)) int64_t add_postings(searcher *w, sparse_query *q,
                                                                  filter_norm norm, int64_t begin,
                                                                  int64_t end)
{
    const int32_t *positions = w->index->positions;
    const double *values = w->index->values;
    double *restrict overlaps = w->overlaps;
    int64_t count = 0;
    for (posting_cursor *c = q->cursors; c < q->cursors + q->cursor_count; c++) {
        const double value = c->value;
        const int64_t last = c->end;
        int64_t at = c->first = c->next;
        for (; at + UNROLLED <= last && positions[at + UNROLLED - 1] < end; at += UNROLLED)
            for (int i = 0; i < UNROLLED; i++)
                overlaps[positions[at + i] - begin] +=
                    overlap_term(norm, value, values[at + i]) + 0.0;
        for (; at < last && positions[at] < end; at++)
            overlaps[positions[at] - begin] += overlap_term(norm, value, values[at]) + 0.0;
        c->next = at;
        count += at - c->first;
    }
    return count;
}

static bool has_overlap(double overlap)
{
    return overlap != 0 || !signbit(overlap);
}

static void scan_block(searcher *w, sparse_query *q, int64_t begin, int64_t end)
{
    const inverted_index *index = w->index;
    double limit = estimate_limit(q);
    const overlap_scan scan = {w->metric->norm,
                               q->dense_count,
                               q->dense_columns,
                               q->dense_values,
                               inverted_index_dense_value(index, begin, 0),
                               (int64_t)index->dense_count * PANEL,
                               divide_up(end - begin, PANEL),
                               index->low_sizes + begin,
                               w->overlaps,
                               limit};
    const int32_t count =
        w->search->job->kernels->panels->scan_overlaps(&scan, w->passed, w->estimates);
    for (int32_t i = 0; i < count; i++)
        if (w->estimates[i] <= limit) {
            add_candidate(w, q, begin + w->passed[i], w->estimates[i]);
            limit = estimate_limit(q);
        }
}

/* Visits only the rows that had postings. No row's overlap in the dense columns is over
 * `max_dense`. */
static void revisit_postings(searcher *w, sparse_query *q, int64_t begin, double max_dense)
{
    const inverted_index *index = w->index;
    double limit = estimate_limit(q);
    for (const posting_cursor *c = q->cursors; c < q->cursors + q->cursor_count; c++)
        for (int64_t at = c->first; at < c->next; at++) {
            const int32_t position = index->positions[at];
            double overlap = w->overlaps[position - begin];
            w->overlaps[position - begin] = NO_OVERLAP;
            if (index->low_sizes[position] - 2 * (overlap + max_dense) > limit ||
                !has_overlap(overlap))
                continue;
            for (int32_t i = 0; i < q->dense_count; i++)
                overlap +=
                    overlap_term(w->metric->norm, q->dense_values[i],
                                 *inverted_index_dense_value(index, position, q->dense_columns[i]));
            const double estimate = index->low_sizes[position] - 2 * overlap;
            if (estimate <= limit) {
                add_candidate(w, q, position, estimate);
                limit = estimate_limit(q);
            }
        }
}

static double size_at(const inverted_index *index, int64_t position)
{
    return index->rows[index->order[position]].size;
}

/* Offers the rows that share no column with the query. Their exact distances are known, and rise
 * with the position, as their ranks do while the size stays the same. */
static void offer_disjoint_rows(const searcher *w, sparse_query *q, int64_t begin, int64_t end)
{
    const search_state *s = w->search;
    const double last_size = size_at(w->index, end - 1);
    for (int64_t position = begin; position < end; position++) {
        const int32_t row = w->index->order[position];
        const double size = size_at(w->index, position);
        const neighbour found = {q->row.size + size, row, tie_rank(s->scramble_ties, row)};
        if (!precedes(found, q->upper_bounds.bound)) {
            if (found.distance > q->upper_bounds.bound.distance || size == last_size)
                return;
        } else if (!has_overlap(w->overlaps[position - begin])) {
            result_set_offer_distance(&q->found, s, row, found.distance, w->worker);
            if (s->k)
                result_set_offer_distance(&q->upper_bounds, s, row, found.distance, w->worker);
        }
    }
}

/* Bounds the overlap in the dense columns, for all of a block's rows: by Cauchy-Schwarz, or by the
 * lesser of the two sizes. */
static double max_dense_overlap(const searcher *w, const sparse_query *q, int64_t begin)
{
    if (q->dense_count == 0)
        return 0;
    const double own = q->dense_size + UNDERFLOW_ERROR;
    const double other = w->index->max_dense_sizes[begin / w->index->block_rows] + UNDERFLOW_ERROR;
    return (w->metric->norm == NORM_L2 ? sqrt(own) * sqrt(other) : fmin(own, other)) *
           (1 + q->relative_error);
}

static void search_block(searcher *w, sparse_query *q, int64_t begin, int64_t end)
{
    const int64_t postings = w->metric->norm == NORM_L2 ? add_postings(w, q, NORM_L2, begin, end)
                                                        : add_postings(w, q, NORM_L1, begin, end);
    const double max_dense = max_dense_overlap(w, q, begin);
    /* Whether only rows that had postings can be neighbours. */
    const bool needs_postings = w->index->low_sizes[begin] - 2 * max_dense > estimate_limit(q);
    const bool has_many = postings * (needs_postings ? ROWS_PER_POSTING : 1) > end - begin;
    if (has_many || (!needs_postings && q->dense_count > 0)) {
        scan_block(w, q, begin, end);
        return;
    }
    if (!needs_postings)
        offer_disjoint_rows(w, q, begin, end);
    revisit_postings(w, q, begin, max_dense);
}

static void search_batch(void *work, int64_t begin, int64_t end, int worker)
{
    searcher *w = (searcher *)work + worker;
    const search_state *s = w->search;
    sparse_query *queries_end = w->queries;
    for (int64_t i = begin; i < end; i++)
        if (!start_query(w, queries_end++, listed_query(s->active, i)))
            return;
    const int64_t rows = w->metric->X->rows;
    for (int64_t first = 0; first < rows; first += w->index->block_rows) {
        if (job_should_stop(s->job, worker))
            return;
        for (sparse_query *q = w->queries; q < queries_end; q++)
            search_block(w, q, first, min(first + w->index->block_rows, rows));
    }
    for (sparse_query *q = w->queries; q < queries_end; q++) {
        refine_candidates(w, q);
        result_set_finish(&q->found, s, worker);
    }
}

accel_status search_inverted_index(search_state *s, arena *memory)
{
    const accel_index *index = s->request->index;
    const int64_t count = s->active->count;
    const int64_t step = clamp(
        max(count / (4 * (int64_t)s->job->threads), step_for_cost(index->X.rows + 1024)), 1, BATCH);
    const int workers = job_workers(s->job, count, step);
    searcher *searchers = arena_alloc(memory, workers, sizeof *searchers);
    TRY(job_check_memory(s->job, memory));
    for (int worker = 0; worker < workers; worker++) {
        searcher *w = &searchers[worker];
        memset(w, 0, offsetof(searcher, overlaps));
        w->search = s;
        w->index = &index->inverted;
        w->metric = &index->metric;
        w->worker = worker;
        for (int64_t row = 0; row < min(round_up(index->X.rows, PANEL), MAX_BLOCK_ROWS); row++)
            w->overlaps[row] = NO_OVERLAP;
    }
    return job_parallel(s->job, count, step, search_batch, searchers);
}
