#include "libaccel/cpu/nearest.h"

#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/cells.h"
#include "libaccel/cpu/code_nearest.h"

/* With so few rows, normalizing the centres would cost more than it saves. */
enum {
    FEW_ROWS = 4
};

typedef struct {
    nearest_centres centres;
    row_transform transform;
    bool once;
    int64_t block_rows;
    /* For each row; or, if `once`, for each row of each worker's block. */
    float *normalized, *norms, *upper, *lower;
    float *scratch;
    double *previous; /* the centres of the last pass */
    float *normalized_candidate, *candidates_by_column;
    double *safe;               /* for each seed: see prefilter_candidates */
    scalar_quantizer quantizer; /* its codes, if any, share the memory of `lower` */
    bool is_quantized;
    bool skipped_bounds; /* try_cells() labelled the last pass, so the bounds are out of date */

    /* The arguments of the pass under way. */
    bool resume;
    int32_t *labels;
    prefilter_candidates candidates;
    const seeding_step *step;
    uint32_t *masks;
} dense_nearest;

/* The index in the per-row arrays of the block that starts at row `begin`. */
static int64_t first_slot(const dense_nearest *n, int64_t begin, int worker)
{
    return n->once ? worker * n->block_rows : begin;
}

static void normalize_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const dense_nearest *n = work;
    const table *X = n->centres.X;
    const typed_kernels *kernels = kernels_for(n->centres.job, X->type);
    for (int64_t row = begin, slot = first_slot(n, begin, worker); row < end; row++, slot++)
        n->norms[slot] = kernels->normalize(table_row(X, row), X->columns, 1, &n->transform,
                                            n->normalized + slot * X->columns);
}

static void choose_groups(nearest_centres *c, bool once)
{
    /* The bounds take at most a quarter as much memory as the normalized rows. */
    const int64_t lanes = c->job->kernels->nearest->vector_floats;
    const int64_t max_groups = once || c->columns < 24 ? 1 : round_up(c->columns / 4, lanes);
    c->group_size = divide_up(c->count, max_groups);
    if (max_groups > 1 && c->group_size > 2)
        c->group_size = round_up(c->group_size, 4);
    c->groups = divide_up(c->count, c->group_size);
    c->bounds_size = c->groups > 1 ? round_up(c->groups, lanes) : 1;
}

/* Whether computing all of a row's distances in float64 is faster than normalizing it. */
static bool is_narrow(const nearest_centres *c)
{
    return c->columns < 16 &&
           c->count * (c->columns + 1) <= 16 * c->job->kernels->nearest->vector_floats;
}

static accel_status open_dense(job *j, arena *memory, const nearest_problem *problem, void **state)
{
    const table *X = problem->X;
    const int64_t columns = X->columns, count = problem->centres;
    dense_nearest *n = *state = arena_alloc_zeroed(memory, 1, sizeof *n);
    TRY(job_check_memory(j, memory));
    nearest_centres *c = &n->centres;
    *c = (nearest_centres){.job = j, .X = X, .count = count, .columns = columns};
    n->once = problem->once;
    if (n->once && (X->rows <= FEW_ROWS || is_narrow(c)))
        return ACCEL_OK;

    TRY(row_transform_for_table(j, memory, X, problem->magnitude, &n->transform));
    c->scale = n->transform.scale;
    c->relative = filter_relative_error(columns);
    choose_groups(c, n->once);
    /* A block's normalized rows should stay in cache. */
    n->block_rows = nearest_block_rows(c, (n->once ? 1 << 15 : 1 << 19) / columns);
    const int workers = job_workers(j, X->rows, n->block_rows);
    const int64_t slots = n->once ? workers * min(n->block_rows, X->rows) : X->rows;

    n->normalized = arena_alloc(memory, slots * columns + WIDEST_VECTOR, sizeof(float));
    n->norms = arena_alloc(memory, slots, sizeof(float));
    n->upper = arena_alloc(memory, slots, sizeof(float));
    const bool quantizes = !n->once && quantizer_is_worthwhile(X, count);
    const int64_t bound_bytes = c->bounds_size * (int64_t)sizeof(float);
    n->lower = arena_alloc(memory, round_up(slots, PANEL),
                           (size_t)max(bound_bytes, quantizes ? quantized_row_bytes(columns) : 0));
    n->scratch = arena_alloc(memory, workers, (size_t)nearest_scratch(c) * sizeof(float));
    c->normalized = arena_alloc(memory, count * columns + WIDEST_VECTOR, sizeof(float));
    c->squares = arena_alloc(memory, count, sizeof(float));
    if (n->once)
        return job_check_memory(j, memory);

    n->previous = arena_alloc(memory, count, (size_t)columns * sizeof(double));
    c->drifts = arena_alloc(memory, count, sizeof(float));
    c->group_drifts = arena_alloc(memory, c->bounds_size, sizeof(float));
    n->normalized_candidate = arena_alloc(memory, columns, sizeof(float));
    n->candidates_by_column = arena_alloc_zeroed(memory, columns, MAX_CANDIDATES * sizeof(float));
    n->safe = arena_alloc(memory, count, sizeof(double));
    if (quantizes)
        n->quantizer = quantizer_create(memory, columns, n->lower);
    TRY(job_check_memory(j, memory));
    return job_parallel(j, X->rows, n->block_rows, normalize_rows, n);
}

/* Normalizes the centres that changed, and records how far each one moved. */
static void load_centres(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const dense_nearest *n = work;
    const nearest_centres *c = &n->centres;
    const typed_kernels *kernels = kernels_for(c->job, ACCEL_FLOAT64);
    for (int64_t i = begin; i < end; i++) {
        const double *centre = centre_at(c->exact, i);
        if (!n->once) {
            double *previous = n->previous + i * c->columns;
            const size_t bytes = (size_t)c->columns * sizeof *previous;
            c->drifts[i] = 0;
            if (n->resume && memcmp(centre, previous, bytes) == 0)
                continue;
            if (n->resume) {
                const double moved = sqrt(kernels->distance(centre, previous, c->columns));
                c->drifts[i] = (float)(moved * c->scale) * (1 + c->relative) + FILTER_FLOOR;
            }
            memcpy(previous, centre, bytes);
        }
        const float norm = kernels->normalize(centre, c->columns, 1, &n->transform,
                                              c->normalized + i * c->columns);
        c->squares[i] = norm * norm;
    }
}

static nearest_block block_at(const dense_nearest *n, int64_t begin, int64_t end, int worker)
{
    const nearest_centres *c = &n->centres;
    const int64_t slot = first_slot(n, begin, worker);
    return (nearest_block){.first_row = begin,
                           .count = (int)(end - begin),
                           .normalized = n->normalized + slot * c->columns,
                           .norms = n->norms + slot,
                           .upper = n->upper + slot,
                           .lower = n->lower + slot * c->bounds_size,
                           .scratch = n->scratch + worker * nearest_scratch(c)};
}

static void assign_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const dense_nearest *n = work;
    if (n->once)
        normalize_rows(work, begin, end, worker);
    nearest_block block = block_at(n, begin, end, worker);
    block.labels = n->labels + begin;
    n->centres.job->kernels->nearest->assign(&n->centres, &block, n->resume);
}

static void label_exactly(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const dense_nearest *n = work;
    const nearest_centres *c = &n->centres;
    if (is_narrow(c))
        kernels_for(c->job, c->X->type)
            ->label_narrow(c->X, begin, end, c->exact->values, c->count, n->labels);
    else
        for (int64_t row = begin; row < end; row++)
            n->labels[row] = centres_nearest(c->job, c->X, row, c->exact).index;
}

static accel_status assign_exactly(job *j, dense_nearest *n)
{
    const nearest_centres *c = &n->centres;
    return job_parallel(j, c->X->rows, 4 * step_for_cost(c->count * c->columns), label_exactly, n);
}

/* If the filter cannot tell the centres apart, tries to label the rows by cells or in float64. Sets
 * `skipped_bounds` to whether it labelled them. */
static accel_status try_cells(job *j, dense_nearest *n)
{
    const double squared_radius = cells_squared_radius(&n->centres, n->once);
    n->skipped_bounds = squared_radius > 0;
    if (!n->skipped_bounds)
        return ACCEL_OK;
    if (is_narrow(&n->centres))
        return assign_exactly(j, n);
    return cells_assign(j, &n->centres, &n->transform, squared_radius, n->labels,
                        &n->skipped_bounds);
}

static accel_status assign(job *j, void *state, const centres *exact, bool resume, int32_t *labels)
{
    dense_nearest *n = state;
    nearest_centres *c = &n->centres;
    c->exact = exact;
    n->resume = resume && !n->skipped_bounds;
    n->labels = labels;
    n->is_quantized = false;
    if (!n->normalized)
        return assign_exactly(j, n);
    TRY(job_parallel(j, c->count, step_for_cost(2 * c->columns), load_centres, n));
    c->largest_norm = nearest_largest_norm(c);
    TRY(try_cells(j, n));
    if (n->skipped_bounds)
        return ACCEL_OK;
    bool done = false;
    if (n->once)
        TRY(assign_by_codes(j, c, &n->transform, labels, &done));
    if (done)
        return ACCEL_OK;
    if (n->resume) {
        memset(c->group_drifts, 0, (size_t)c->bounds_size * sizeof(float));
        for (int64_t i = 0; i < c->count; i++) {
            float *drift = &c->group_drifts[i / c->group_size];
            *drift = fmaxf(*drift, c->drifts[i]);
        }
    }
    return job_parallel(j, c->X->rows, n->block_rows, assign_rows, n);
}

/* By the triangle inequality, a candidate at distance t from a seed wins none of the seed's rows
 * that lie within t / 2 of it. */
static void find_safe_radii(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const dense_nearest *n = work;
    const centres *candidates = n->step->candidates;
    const typed_kernels *kernels = kernels_for(n->centres.job, ACCEL_FLOAT64);
    const bool worthwhile = n->step->chosen * 8 <= n->centres.X->rows;
    for (int64_t seed = begin; seed < end; seed++) {
        const double gap = worthwhile
                               ? kernels
                                     ->nearest(centre_at(n->step->seeds, seed), candidates->values,
                                               candidates->count, candidates->columns)
                                     .best
                               : 0;
        /* The margins cover float64's own rounding and underflow. */
        n->safe[seed] = gap > 0x1p-900 ? gap * (0.25 - 0x1p-20) : 0;
    }
}

static void prefilter_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const dense_nearest *n = work;
    const nearest_block block = block_at(n, begin, end, worker);
    n->centres.job->kernels->nearest->prefilter(&n->candidates, &block, n->step, n->masks + begin);
}

static void quantize_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const dense_nearest *n = work;
    const nearest_block block = block_at(n, begin, end, worker);
    n->centres.job->kernels->nearest->quantize_block(&n->quantizer, &block);
}

static accel_status ensure_quantized(job *j, dense_nearest *n)
{
    if (!n->quantizer.panels || n->is_quantized)
        return ACCEL_OK;
    n->is_quantized = true;
    quantizer_train(&n->quantizer, n->normalized, n->centres.X->rows);
    return job_parallel(j, n->centres.X->rows, n->block_rows, quantize_rows, n);
}

static accel_status prefilter(job *j, void *state, const seeding_step *step, uint32_t *masks)
{
    dense_nearest *n = state;
    const nearest_centres *c = &n->centres;
    const int64_t count = step->candidates->count;
    const int64_t lanes = round_up(count, j->kernels->nearest->vector_floats);
    TRY(ensure_quantized(j, n));
    const double resolution = quantizer_resolution(&n->quantizer) / c->scale;
    n->candidates = (prefilter_candidates){
        count, c->columns,    n->candidates_by_column, lanes, c->scale, c->relative, n->safe,
        {0},   &n->quantizer, resolution * resolution};
    for (int64_t i = 0; i < count; i++) {
        const float norm = j->kernels->f64->normalize(centre_at(step->candidates, i), c->columns, 1,
                                                      &n->transform, n->normalized_candidate);
        n->candidates.squares[i] = norm * norm;
        for (int64_t column = 0; column < c->columns; column++)
            n->candidates_by_column[column * lanes + i] = n->normalized_candidate[column];
        if (n->is_quantized)
            quantizer_encode_candidate(&n->quantizer, n->normalized_candidate, i);
    }
    n->step = step;
    n->masks = masks;
    TRY(job_parallel(j, step->chosen, step_for_cost(count * c->columns), find_safe_radii, n));
    return job_parallel(j, c->X->rows, n->block_rows, prefilter_rows, n);
}

const nearest_centre_ops cpu_dense_nearest = {open_dense, assign, prefilter, NULL};
