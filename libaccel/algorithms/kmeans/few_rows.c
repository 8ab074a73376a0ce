#include "libaccel/algorithms/kmeans/few_rows.h"

#include "libaccel/spatial/sparse_scan.h"

enum {
    TILE_ROWS = 64,
    TILE_CENTRES = 32,
    /* With more rows, the backend's matrix products are worth its float32 copy of the centres. */
    MAX_FLOAT32_ROWS = 192,
    MAX_FLOAT64_ROWS = 56,
    CACHED_VALUES = 1 << 18, /* a copy that fits in cache pays off with fewer rows */
    /* With this many columns, the backend's error bounds rule out few centres. */
    WIDE_COLUMNS = 1 << 14
};

/* With squares and weights up to this, no sum comes near the limit of problem_init(). */
#define MAX_SQUARE 1e100

bool few_rows_is_faster(const job *j, const table *X, const table *centers)
{
    if (X->row_starts)
        return sparse_rows_are_few(X);
    const bool cached = centers->rows * X->columns < CACHED_VALUES;
    const int64_t max_rows =
        (X->type == ACCEL_FLOAT32 ? MAX_FLOAT32_ROWS : MAX_FLOAT64_ROWS) / (cached ? 4 : 1);
    /* Each (row, centre) pair also has a fixed cost, which dominates for narrow rows. The backend
     * is parallel only over blocks of rows, so it gains less from more threads. */
    const int64_t limit = min(max_rows, 3 * X->columns / 2) * (cached ? 1 : min(j->threads, 4));
    return X->type == centers->type && (X->rows <= limit || X->columns >= WIDE_COLUMNS);
}

/* A centre, and bounds on its squared distance from a row. They are equal once it is refined. */
typedef struct {
    double lower, upper;
    int32_t index;
} candidate;

typedef struct {
    const kmeans_problem *problem;
    const table *X;
    centres centres;
    int64_t tile_centres, row_tiles;
    double *row_squares; /* of sparse rows */
    candidate *nearest;  /* [worker][row]: the nearest centre so far */
    _Atomic bool out_of_range;
} few_rows_search;

static void refine(const few_rows_search *s, int64_t row, candidate *c)
{
    if (c->lower != c->upper)
        c->lower = c->upper = centres_distance(s->problem->job, s->X, row, &s->centres, c->index);
}

/* Keeps the nearer of two candidates in `best`, refining their distances only if their bounds
 * overlap. Ties go to the lower index. */
static inline void offer(const few_rows_search *s, int64_t row, candidate *best, candidate other)
{
    if (other.lower > best->upper)
        return;
    if (other.upper >= best->lower) {
        refine(s, row, best);
        refine(s, row, &other);
        if (other.lower > best->lower || (other.lower == best->lower && other.index > best->index))
            return;
    }
    *best = other;
}

/* Compares a tile of rows with a tile of centres. Returns false if a value is out of range. */
static bool search_dense_tile(const few_rows_search *s, int64_t tile, candidate *nearest)
{
    const table *X = s->X;
    const int64_t begin = tile % s->row_tiles * TILE_ROWS, end = min(begin + TILE_ROWS, X->rows);
    const int64_t first = tile / s->row_tiles * s->tile_centres;
    const int64_t count = min(s->tile_centres, s->centres.count - first);
    const double relative = estimate_relative_error(X), floor = estimate_floor(X);
    double estimates[TILE_ROWS * TILE_CENTRES];
    kernels_for(s->problem->job, X->type)
        ->estimate_distances(X, begin, end, s->centres.in_place, first, count, estimates);
    const double *estimate = estimates;
    for (int64_t row = begin; row < end; row++) {
        /* The lower bound of any larger estimate is above the best's upper bound. */
        double cutoff = (nearest[row].upper + floor) * (1 + 2 * relative);
        for (int64_t i = first; i < first + count; i++, estimate++) {
            if (!(*estimate <= MAX_SQUARE))
                return false;
            if (*estimate > cutoff)
                continue;
            const double error = *estimate * relative + floor;
            offer(s, row, &nearest[row],
                  (candidate){*estimate - error, *estimate + error, (int32_t)i});
            cutoff = (nearest[row].upper + floor) * (1 + 2 * relative);
        }
    }
    return true;
}

/* The same for sparse rows. A tile has all the rows, so only one thread uses each centre, as
 * centres_in_place() requires. */
static bool search_sparse_tile(const few_rows_search *s, int64_t tile, candidate *nearest)
{
    const centres *c = &s->centres;
    const int64_t first = tile * s->tile_centres, count = min(s->tile_centres, c->count - first);
    for (int64_t i = first; i < first + count; i++) {
        centres_refresh(c, i);
        if (!(c->norms[i].squares <= MAX_SQUARE))
            return false;
    }
    for (int64_t row = 0; row < s->X->rows; row++) {
        double estimates[SPARSE_GROUP];
        sparse_group_estimates(s->X, row, s->row_squares[row], c, first, count, estimates);
        for (int64_t i = 0; i < count; i++) {
            const double squares = s->row_squares[row] + c->norms[first + i].squares;
            const double error = sparse_error(s->X) * squares + SPARSE_SCAN_FLOOR;
            offer(s, row, &nearest[row],
                  (candidate){estimates[i] - error, estimates[i] + error, (int32_t)(first + i)});
        }
    }
    return true;
}

static void search_tiles(void *work, int64_t begin, int64_t end, int worker)
{
    few_rows_search *s = work;
    candidate *nearest = s->nearest + worker * s->X->rows;
    for (int64_t tile = begin; tile < end && !s->out_of_range; tile++)
        if (!(s->X->row_starts ? search_sparse_tile : search_dense_tile)(s, tile, nearest))
            s->out_of_range = true;
}

static accel_status find_nearest(few_rows_search *s, arena *memory, int32_t *labels)
{
    job *j = s->problem->job;
    const table *X = s->X;
    const int64_t per_thread = divide_up(s->centres.count, j->threads);
    int64_t tile_cost;
    if (X->row_starts) {
        s->tile_centres = min(per_thread, SPARSE_GROUP);
        s->row_tiles = 1;
        s->row_squares = sparse_row_squares(memory, X);
        tile_cost = s->tile_centres * sparse_centre_cost(X);
    } else {
        s->tile_centres = min(round_up(per_thread, ESTIMATE_CENTRES), TILE_CENTRES);
        s->row_tiles = divide_up(X->rows, TILE_ROWS);
        tile_cost = s->tile_centres * (X->columns + 32) * (4 + min(X->rows, TILE_ROWS)) / 16;
    }
    const int64_t tiles = divide_up(s->centres.count, s->tile_centres) * s->row_tiles;
    const int64_t step = step_for_cost(tile_cost), workers = job_workers(j, tiles, step);
    s->nearest = arena_alloc(memory, workers * X->rows, sizeof *s->nearest);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < workers * X->rows; i++)
        s->nearest[i] = (candidate){INFINITY, INFINITY, 0};
    TRY(job_parallel(j, tiles, step, search_tiles, s));
    for (int64_t row = 0; row < X->rows && !s->out_of_range; row++) {
        for (int64_t worker = 1; worker < workers; worker++)
            offer(s, row, &s->nearest[row], s->nearest[worker * X->rows + row]);
        labels[row] = s->nearest[row].index;
    }
    return ACCEL_OK;
}

accel_status few_rows_predict(const kmeans_problem *p, arena *memory, const table *centers,
                              int32_t *labels, double *inertia, bool *done)
{
    const table *X = p->X;
    *done = false;
    if (p->magnitude * p->magnitude > MAX_SQUARE || p->weight_range.largest > MAX_SQUARE)
        return ACCEL_OK;
    few_rows_search s = {p, X, .centres = centres_in_place(memory, X, centers)};
    int32_t *found = arena_alloc(memory, X->rows, sizeof *found);
    TRY(find_nearest(&s, memory, found));
    if (s.out_of_range)
        return ACCEL_OK;
    if (inertia)
        TRY(centres_inertia(p->job, X, &p->weights, &s.centres, found, inertia));
    if (labels)
        memcpy(labels, found, (size_t)X->rows * sizeof *labels);
    *done = true;
    return ACCEL_OK;
}
