/* Fills a large node's histograms on the CPU, sharing its feature orders among threads that have no
 * tree of their own. */
#include "libaccel/ops/split_histogram.h"
#include "libaccel/cpu/backend.h"

typedef struct {
    const exact_trees_kernels *kernels;
    const ranked_columns *X;
    int32_t *ranks; /* for each worker */
    int64_t rank_stride;
    const histogram_request *request;
} fill_state;

static accel_status open_histograms(job *j, arena *memory, const histogram_problem *problem,
                                    void **state)
{
    const int64_t stride = round_up(problem->X->rows, ROW_PADDING) + ROW_PADDING;
    fill_state *f = *state = arena_alloc(memory, 1, sizeof *f);
    int32_t *ranks = arena_alloc(memory, job_workers(j, 2 * problem->X->count, 1),
                                 (size_t)stride * sizeof *ranks);
    TRY(job_check_memory(j, memory));
    *f = (fill_state){j->kernels->trees, problem->X, ranks, stride, NULL};
    return ACCEL_OK;
}

static void fill_orders(void *work, int64_t begin, int64_t end, int worker)
{
    const fill_state *f = work;
    for (int64_t i = begin; i < end; i++)
        request_fill(f->kernels, f->X, f->request, (int32_t)i, f->ranks + worker * f->rank_stride);
}

static accel_status fill(job *j, void *state, const histogram_request *const *requests,
                         int64_t count)
{
    fill_state *f = state;
    for (int64_t i = 0; i < count; i++) {
        f->request = requests[i];
        TRY(job_parallel(j, f->request->count, 1, fill_orders, f));
    }
    return ACCEL_OK;
}

const split_histogram_ops cpu_split_histogram = {.min_rows = SMALL_NODE + 1,
                                                 .min_values = 1
                                                               << 15, /* worth waking threads for */
                                                 .min_batch = 1,
                                                 .open = open_histograms,
                                                 .fill = fill};
