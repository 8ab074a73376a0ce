/* Nearest centres for sparse rows on the CPU. Estimates from sparse_scan.h rule out most centres,
 * and sparse_distance() decides among the rest. */
#include "libaccel/cpu/backend.h"
#include "libaccel/ops/nearest_centre.h"
#include "libaccel/spatial/sparse_scan.h"

typedef struct {
    sparse_scan to_centres, to_candidates;
    arena *memory;
    int32_t *labels;
    const seeding_step *step;
    uint32_t *masks;
} sparse_nearest;

static accel_status open_sparse(job *j, arena *memory, const nearest_problem *problem, void **state)
{
    sparse_nearest *s = *state = arena_alloc_zeroed(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    s->memory = memory;
    return sparse_scan_create(&s->to_centres, j, memory, problem->X, problem->centres);
}

static int32_t nearest_centre(const sparse_scan *scan, int64_t row, int worker)
{
    const centres *c = scan->centres;
    const double error = sparse_error(scan->X);
    double squares, ceiling = INFINITY;
    const double *estimates = sparse_scan_row(scan, row, worker, &squares);
    for (int64_t i = 0; i < c->count; i++) {
        const double upper = estimates[i] + error * (squares + c->norms[i].squares);
        ceiling = upper < ceiling ? upper : ceiling;
    }
    ceiling += SPARSE_SCAN_FLOOR;

    /* Only centres whose lower bounds are under the ceiling can be nearest. If there is just one,
     * its exact distance is not needed. */
    int32_t first = -1;
    nearest_two found = NEAREST_NONE;
    for (int32_t i = 0; i < c->count; i++) {
        if (estimates[i] - error * (squares + c->norms[i].squares) > ceiling)
            continue;
        if (first < 0) {
            found.index = first = i;
            continue;
        }
        if (isinf(found.best))
            nearest_offer(&found, first, sparse_distance(scan->X, row, c, first));
        nearest_offer(&found, i, sparse_distance(scan->X, row, c, i));
    }
    return found.index;
}

static void assign_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const sparse_nearest *s = work;
    const sparse_scan *scan = &s->to_centres;
    if (scan->lanes.by_column)
        kernels_for(scan->job, scan->X->type)
            ->sparse_labels(scan->X, begin, end, &scan->lanes, sparse_error(scan->X),
                            SPARSE_SCAN_FLOOR, sparse_scan_scratch(scan, worker), s->labels);
    for (int64_t row = begin; row < end; row++)
        if (!scan->lanes.by_column || s->labels[row] < 0)
            s->labels[row] = nearest_centre(scan, row, worker);
}

static accel_status assign(job *j, void *state, const centres *c, bool resume, int32_t *labels)
{
    (void)resume;
    sparse_nearest *s = state;
    s->labels = labels;
    TRY(sparse_scan_load(&s->to_centres, c));
    return job_parallel(j, s->to_centres.X->rows, s->to_centres.step, assign_rows, s);
}

static void prefilter_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const sparse_nearest *s = work;
    const centres *c = s->step->candidates;
    const double error = sparse_error(s->to_candidates.X);
    for (int64_t row = begin; row < end; row++) {
        double squares;
        const double *estimates = sparse_scan_row(&s->to_candidates, row, worker, &squares);
        const double limit = s->step->closest[row] + SPARSE_SCAN_FLOOR;
        uint32_t mask = 0;
        for (int i = 0; i < c->count; i++)
            mask |= (uint32_t)(estimates[i] - error * (squares + c->norms[i].squares) <= limit)
                    << i;
        s->masks[row] = mask;
    }
}

static accel_status prefilter(job *j, void *state, const seeding_step *step, uint32_t *masks)
{
    sparse_nearest *s = state;
    const table *X = s->to_centres.X;
    if (!s->to_candidates.X)
        TRY(sparse_scan_create(&s->to_candidates, j, s->memory, X, step->candidates->count));
    s->step = step;
    s->masks = masks;
    TRY(sparse_scan_load(&s->to_candidates, step->candidates));
    return job_parallel(j, X->rows, s->to_candidates.step, prefilter_rows, s);
}

const nearest_centre_ops cpu_sparse_nearest = {open_sparse, assign, prefilter, NULL};
