/* A *receiver* is a row with values to fill in. One pass over the donors gives its distances, and
 * fills a heap of the nearest for each of its missing values. A block of receivers shares the pass,
 * so that each panel is read from memory once for all of them. */
#include "libaccel/algorithms/impute/impute.h"

#include "libaccel/algorithms/impute/donors.h"
#include "libaccel/spatial/point_kernels.h"

#include <inttypes.h>

enum {
    MAX_BLOCK = 32,
    /* A block is smaller if its heaps would have more entries than this. */
    BLOCK_ENTRIES = 1 << 16
};

typedef struct {
    double mean_square; /* infinite in an unused entry */
    int64_t position;
} donor;

typedef struct {
    int64_t present, missing;
    double *values;   /* the present ones */
    int32_t *columns; /* the present ones, and then the missing ones that have donors */
    donor *heaps;     /* k entries for each missing value, with the farthest first */
    double limit;     /* just under the farthest of all those, since a later donor loses a tie */
} receiver;

typedef struct {
    job *job;
    const accel_matrix *X;
    void *imputed;
    donors donors;
    int64_t k;
    bool by_distance;
    int32_t *rows; /* the receivers */
    int64_t count, max_missing, block;
    receiver *receivers; /* a block for each worker */
} imputation;

static bool is_farther(donor a, donor b)
{
    return (a.mean_square > b.mean_square) |
           ((a.mean_square == b.mean_square) & (a.position > b.position));
}

static void replace_farthest(donor *heap, int64_t k, donor nearer)
{
    int64_t at = 0;
    for (int64_t child = 1; child < k; at = child, child = 2 * at + 1) {
        child += child + 1 < k && is_farther(heap[child + 1], heap[child]);
        if (!is_farther(heap[child], nearer))
            break;
        heap[at] = heap[child];
    }
    heap[at] = nearer;
}

static bool is_fillable(const imputation *m, double value, int64_t column)
{
    return isnan(value) && !isnan(m->donors.means[column]);
}

static void start_receiver(const imputation *m, receiver *r, int64_t row)
{
    r->present = r->missing = 0;
    for (int32_t c = 0; c < m->X->columns; c++) {
        const double value = matrix_value(m->X, row, c);
        r->values[r->present] = value;
        r->columns[r->present] = c;
        r->present += !isnan(value);
    }
    for (int32_t c = 0; c < m->X->columns; c++)
        if (is_fillable(m, matrix_value(m->X, row, c), c))
            r->columns[r->present + r->missing++] = c;
    for (int64_t i = 0; i < r->missing * m->k; i++)
        r->heaps[i] = (donor){INFINITY, 0};
    r->limit = INFINITY;
}

static void offer_panel(const imputation *m, receiver *r, int64_t panel)
{
    const donors *d = &m->donors;
    double means[PANEL];
    const panel_mask near = m->job->kernels->points->mean_shared_squares(
        d->values + panel * d->columns * PANEL, r->values, r->columns, r->present, r->limit, means);
    if (!near)
        return;
    double limit = 0;
    for (int64_t i = 0; i < r->missing; i++) {
        donor *heap = r->heaps + i * m->k;
        panel_mask lanes = near & d->present[panel * d->columns + r->columns[r->present + i]];
        while (lanes) {
            const int lane = take_lane(&lanes);
            if (means[lane] < heap->mean_square)
                replace_farthest(heap, m->k, (donor){means[lane], panel * PANEL + lane});
        }
        limit = greater_of(limit, heap->mean_square);
    }
    r->limit = nextafter(limit, -1);
}

static double average_donors(const imputation *m, const donor *heap, int64_t column)
{
    double nearest = INFINITY, sum = 0, total_weight = 0;
    for (int64_t i = 0; i < m->k; i++)
        nearest = lesser_of(nearest, heap[i].mean_square);
    if (isinf(nearest))
        return m->donors.means[column];
    for (int64_t i = 0; i < m->k; i++) {
        const double own = heap[i].mean_square;
        if (isinf(own))
            continue;
        const double weight = !m->by_distance || own == nearest ? 1 : sqrt(nearest) / sqrt(own);
        sum += weight * donor_value(&m->donors, heap[i].position, column);
        total_weight += weight;
    }
    return sum / total_weight;
}

static void impute_block(void *work, int64_t begin, int64_t end, int worker)
{
    const imputation *m = work;
    receiver *block = m->receivers + worker * m->block;
    for (int64_t i = begin; i < end; i++)
        start_receiver(m, &block[i - begin], m->rows[i]);
    const int64_t poll_step = step_for_cost(m->X->columns * PANEL);
    for (int64_t panel = 0; panel < m->donors.panels; panel++) {
        if (panel % poll_step == 0 && job_should_stop(m->job, worker))
            return;
        for (receiver *r = block; r < block + (end - begin); r++)
            if (r->limit >= 0 && r->present > 0)
                offer_panel(m, r, panel);
    }
    for (int64_t i = begin; i < end; i++) {
        const receiver *r = &block[i - begin];
        for (int64_t missing = 0; missing < r->missing; missing++) {
            const int64_t column = r->columns[r->present + missing];
            store_value(m->imputed, m->X->type, m->rows[i] * m->X->columns + column,
                        average_donors(m, r->heaps + missing * m->k, column));
        }
    }
}

static accel_status find_receivers(imputation *m, arena *memory)
{
    const accel_matrix X = *m->X;
    m->rows = arena_alloc(memory, X.rows, sizeof *m->rows);
    TRY(job_check_memory(m->job, memory));
    bool has_large_value = false;
    for (int32_t row = 0; row < X.rows; row++) {
        int64_t missing = 0;
        for (int64_t c = 0; c < X.columns; c++) {
            const double value = matrix_value(&X, row, c);
            missing += is_fillable(m, value, c);
            has_large_value |= fabs(value) > MAX_IMPUTED_MAGNITUDE;
        }
        m->rows[m->count] = row;
        m->count += missing > 0;
        m->max_missing = max(m->max_missing, missing);
    }
    return has_large_value ? reject_large_value(m->job, "X", &X) : ACCEL_OK;
}

static accel_status create_blocks(imputation *m, arena *memory)
{
    job *j = m->job;
    const int64_t entries = m->max_missing * m->k, columns = m->X->columns;
    const int64_t pass = m->donors.panels * PANEL * columns;
    m->block = clamp(min(BLOCK_ENTRIES / (entries + 1),
                         max(divide_up(m->count, j->threads), step_for_cost(pass))),
                     1, MAX_BLOCK);
    const int64_t count = job_workers(j, m->count, m->block) * m->block;
    m->receivers = arena_alloc(memory, count, sizeof *m->receivers);
    double *values = arena_alloc(memory, count * columns, sizeof *values);
    int32_t *lists = arena_alloc(memory, count * columns, sizeof *lists);
    donor *heaps = arena_alloc(memory, count * entries, sizeof *heaps);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < count; i++)
        m->receivers[i] = (receiver){.values = values + i * columns,
                                     .columns = lists + i * columns,
                                     .heaps = heaps + i * entries};
    return ACCEL_OK;
}

static accel_status impute(imputation *m, arena *memory, const accel_matrix *fitted)
{
    const accel_matrix X = *m->X;
    TRY(donors_create(&m->donors, m->job, memory, fitted));
    TRY(find_receivers(m, memory));
    TRY(create_blocks(m, memory));
    for (int64_t row = 0; row < X.rows; row++)
        for (int64_t c = 0; c < X.columns; c++)
            store_value(m->imputed, X.type, row * X.columns + c, matrix_value(&X, row, c));
    return job_parallel(m->job, m->count, m->block, impute_block, m);
}

accel_status knn_impute(job *j, const accel_matrix *X, const accel_matrix *fitted,
                        const accel_impute_options *options, void *imputed)
{
    TRY(table_check_view(j, "fitted", fitted));
    if (fitted->columns != X->columns)
        return job_reject(j, "X has %" PRId64 " columns, but fitted has %" PRId64, X->columns,
                          fitted->columns);
    if (options->k < 1)
        return job_reject(j, "k must be at least 1, not %" PRId64, options->k);
    if (!imputed)
        return job_reject(j, "imputed is null");
    imputation m = {j, X, imputed, .k = min(options->k, fitted->rows),
                    .by_distance = options->by_distance};
    arena memory = {0};
    const accel_status status = impute(&m, &memory, fitted);
    arena_release(&memory);
    return status;
}
