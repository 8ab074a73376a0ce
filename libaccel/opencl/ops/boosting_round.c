/* Whole boosting rounds on a device that holds the binned rows, targets, scores and gradients, each
 * in one buffer. boosting_batch.c grows the trees. */
#include "libaccel/ops/boosting_round.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/boosting_batch.h"
#include "libaccel/opencl/ops/launch_ranges.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    OWN_BUFFERS = 8,
    SUMMARY_BYTES = 32, /* a gradient_summary, in boost_quantizer.cl */
    /* A reduction has at most this many work-groups, and gives each at least this many rows. */
    REDUCTION_GROUPS = 2048,
    REDUCTION_ROWS = 8 * GROUP_SIZE,
    LOSS_OPERATIONS = 128, /* in float64, for one score of one row */
    TERMS_PER_LEVEL = 32   /* of a tree, for one row */
};

typedef struct {
    round_problem problem;
    binned_panels panels;
    boosting_batch batch;
    device_buffer *y, *weights, *scores, *leaf_values, *losses;
} device_rounds;

static bool buffers_fit(const job *j, const planned_buffer *buffers, int count)
{
    int64_t left = device_usable_bytes(j);
    for (int i = 0; i < count; i++) {
        if (buffers[i].bytes > min(left, j->session->largest_buffer))
            return false;
        left -= buffers[i].bytes;
    }
    return true;
}

static accel_status open_rounds(job *j, arena *memory, const round_problem *p, void **state)
{
    *state = NULL;
    device_rounds *s = arena_alloc(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    *s = (device_rounds){*p, binned_panels_plan(j, p->rows, 0),
                         .batch = {&s->problem, &s->panels, .memory = memory}};
    boosting_batch *b = &s->batch;
    planned_buffer buffers[BATCH_BUFFERS + OWN_BUFFERS];
    if (s->panels.panel_bytes > device_staging_bytes(j) || !boosting_batch_plan(j, b, buffers))
        return ACCEL_OK;
    const int64_t row_bytes = p->stride * (int64_t)sizeof(double), scores = p->scores_per_row;
    const planned_buffer own[OWN_BUFFERS] = {
        {"the binned rows", s->panels.count * s->panels.panel_bytes, &b->device.bins},
        {"the targets", row_bytes, &s->y},
        {"the weights", p->weights ? row_bytes : 0, &s->weights},
        {"the scores", scores * row_bytes, &s->scores},
        {"the gradient pairs", scores * p->rows->training * (int64_t)sizeof(gradient_pair),
         &b->device.gpairs},
        {"the gradient pairs", scores * SUMMARY_BYTES, &b->device.summaries},
        {"the trees", (int64_t)sizeof(double) * b->params.capacity * b->params.max_leaves,
         &s->leaf_values},
        {"the losses", 2 * sizeof(loss_sum), &s->losses},
    };
    memcpy(buffers + BATCH_BUFFERS, own, sizeof own);
    if (!buffers_fit(j, buffers, BATCH_BUFFERS + OWN_BUFFERS))
        return ACCEL_OK;
    for (int i = 0; i < BATCH_BUFFERS + OWN_BUFFERS; i++)
        TRY(device_allocate(j, buffers[i].purpose, buffers[i].bytes, buffers[i].buffer));
    *state = s;
    TRY(binned_panels_open(j, memory, &s->panels));
    const page_plan bins = {.items = s->panels.count,
                            .item_bytes = s->panels.panel_bytes,
                            .write = binned_panels_write,
                            .source = &s->panels};
    TRY(device_write_items(j, memory, &bins, b->device.bins));
    TRY(device_write(j, s->y, 0, p->y, row_bytes));
    if (p->weights)
        TRY(device_write(j, s->weights, 0, p->weights, row_bytes));
    TRY(device_write(j, s->scores, 0, p->scores, scores * row_bytes));
    return boosting_batch_open(j, b);
}

/* Launches a kernel of boost_objective.cl. Each has two arguments of its own. */
static accel_status launch_objective(job *j, const device_rounds *s, range_kernel kernel,
                                     int64_t number, device_buffer *out)
{
    const round_problem *p = &s->problem;
    const kernel_argument arguments[] = {
        {.integer = (int32_t)p->options->loss},
        f64_argument(p->options->quantile),
        {.integer = (int32_t)p->scores_per_row},
        long_argument(p->stride),
        {.buffer = s->y},
        {.integer = p->weights != NULL},
        {.buffer = s->weights},
        {.buffer = s->scores},
        {.integer = (int32_t)number},
        {.buffer = out},
    };
    kernel.terms_each = p->scores_per_row * LOSS_OPERATIONS * f64_cost(j);
    return launch_ranges(j, &kernel, arguments, sizeof arguments / sizeof *arguments);
}

static accel_status differentiate(job *j, void *state)
{
    const device_rounds *s = state;
    device_buffer *gpairs = s->batch.device.gpairs, *summaries = s->batch.device.summaries;
    const int64_t rows = s->problem.rows->training, scores = s->problem.scores_per_row;
    const range_kernel kernel = {"compute_gradient_pairs", rows, .per_group = GROUP_SIZE};
    TRY(launch_objective(j, s, kernel, rows, gpairs));
    TRY(device_fill(j, summaries, 0, summaries->bytes, 0));
    const int64_t parts = min(divide_up(rows, REDUCTION_ROWS), divide_up(REDUCTION_GROUPS, scores));
    const kernel_argument arguments[] = {{.buffer = gpairs},
                                         {.integer = (int32_t)rows},
                                         {.integer = (int32_t)parts},
                                         {.buffer = summaries}};
    const int64_t terms = scores * rows * TERMS_PER_BIN_INDEX;
    TRY(LAUNCH(j, "find_gradient_range", scores * parts, arguments, .terms = terms));
    return LAUNCH(j, "sum_gradient_magnitudes", scores * parts, arguments, .terms = terms);
}

static accel_status grow_trees(job *j, void *state, int64_t first_score, const round_tree **trees,
                               int64_t *count)
{
    boosting_batch *b = &((device_rounds *)state)->batch;
    TRY(boosting_batch_grow(j, b, first_score));
    *trees = b->trees;
    *count = b->count;
    return ACCEL_OK;
}

/* A bound on the work to take one row through the batch's trees. */
static int64_t traversal_terms(const boosting_batch *b)
{
    int64_t levels = 0;
    for (const round_tree *tree = b->trees; tree < b->trees + b->count; tree++)
        levels += min(tree->node_count / 2, b->params.max_depth) + 1;
    return levels * TERMS_PER_LEVEL;
}

/* The indices pass through `order`, which the finished trees no longer need. */
static accel_status write_leaf_indices(job *j, void *state, int32_t *leaves)
{
    const device_rounds *s = state;
    const boosting_batch *b = &s->batch;
    const kernel_argument arguments[] = {
        {.buffer = b->device.nodes},
        {.buffer = b->device.bins},
        {.integer = (int32_t)s->panels.tuples},
        {.integer = (int32_t)s->panels.bits},
        {.buffer = b->device.order},
    };
    TRY(LAUNCH_RANGES(j, arguments, "find_tree_leaves", b->params.training, GROUP_SIZE,
                      .terms_each = traversal_terms(b)));
    return device_read(j, b->device.order, leaves, b->params.training * (int64_t)sizeof *leaves);
}

static accel_status update_scores(job *j, void *state, const double *values, int64_t leaves)
{
    const device_rounds *s = state;
    const boosting_batch *b = &s->batch;
    TRY(device_write(j, s->leaf_values, 0, values, b->count * leaves * (int64_t)sizeof *values));
    const kernel_argument arguments[] = {
        {.buffer = b->device.params},
        {.integer = (int32_t)b->first_score},
        {.integer = (int32_t)b->count},
        {.buffer = b->device.nodes},
        {.buffer = b->device.bins},
        {.integer = (int32_t)s->panels.tuples},
        {.integer = (int32_t)s->panels.bits},
        {.buffer = s->leaf_values},
        {.integer = (int32_t)leaves},
        long_argument(s->problem.stride),
        {.buffer = s->scores},
    };
    return LAUNCH_RANGES(j, arguments, "add_tree_scores", s->problem.rows->padded_rows, GROUP_SIZE,
                         .terms_each = traversal_terms(b));
}

static accel_status read_results(job *j, void *state, loss_sum losses[2], double *scores)
{
    const device_rounds *s = state;
    const binned_rows *rows = s->problem.rows;
    if (losses) {
        const int64_t ranges[2][2] = {{0, rows->training},
                                      {rows->validation_begin, rows->padded_rows}};
        TRY(device_fill(j, s->losses, 0, s->losses->bytes, 0));
        for (int kind = 0; kind < 2; kind++) {
            const range_kernel kernel = {"sum_losses", ranges[kind][1] - ranges[kind][0],
                                         REDUCTION_ROWS, .max_groups = REDUCTION_GROUPS,
                                         .first = ranges[kind][0]};
            TRY(launch_objective(j, s, kernel, kind, s->losses));
        }
        TRY(device_fetch(j, s->losses, 0, losses, s->losses->bytes));
    }
    if (scores)
        TRY(device_fetch(j, s->scores, 0, scores, s->scores->bytes));
    return losses || scores ? device_finish(j) : ACCEL_OK;
}

const boosting_round_ops device_boosting_round = {open_rounds,        differentiate, grow_trees,
                                                  write_leaf_indices, update_scores, read_results};
