/* Fills large nodes' histograms on a device, which holds the ranks of X for as long as the session
 * lasts. Requests are batched until a buffer is full. */
#include "libaccel/ops/split_histogram.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"
#include "libaccel/opencl/runtime/session_cache.h"

#include <string.h>

enum {
    TASK_ROWS = 4096,
    MAX_TASKS = 1 << 15,
    BATCH_WORDS = 1 << 24,
    RANGE_WORDS = 2,
    WORD = sizeof(int32_t)
};

/* One work-group's task. It must match split_histogram.cl. */
typedef struct {
    int32_t node, stride, updates;
    int32_t begin, end;
    int32_t column, zero_rank;
    int32_t bucket_bits, cell_count;
    int32_t result;
} histogram_task;

/* Where some of a node's rows are on the device, with their counters and increments. */
typedef struct {
    int32_t start, count, stride;
} device_rows;

/* One feature order of one request. */
typedef struct {
    const histogram_request *request;
    device_rows part;
    int32_t index, result;
} entry;

typedef struct {
    histogram_problem problem;
    paged_array ranks; /* by column */
    device_buffer *nodes, *tasks, *results;
    int64_t node_capacity, task_capacity, result_capacity, entry_capacity;
    int64_t used_words, result_words, entry_count;
    entry *entries;
    histogram_task *staged_tasks;
    int32_t *staged_results;
} batch;

static int64_t node_arrays(int64_t updates)
{
    return 1 + 2 * updates;
}

static accel_status create_batch(job *j, const histogram_problem *problem)
{
    arena *memory = &j->session->memory;
    batch *b = j->session->cached_state = arena_alloc_zeroed(memory, 1, sizeof *b);
    TRY(job_check_memory(j, memory));
    b->problem = *problem;
    const ranked_columns *X = problem->X;
    const int64_t budget = min(device_buffer_budget(j) / WORD, INT32_MAX);
    const int64_t max_words = min(budget, BATCH_WORDS), arrays = node_arrays(problem->updates);
    const int64_t largest = arrays * round_up(X->rows + 1, ROW_PADDING);
    /* A node that is sent in parts is sent twice, so the buffer may exceed BATCH_WORDS to hold one
     * whole. */
    b->node_capacity =
        max(max(arrays, min(largest, budget)), min(max_words, largest * problem->max_requests));
    b->result_capacity = min(max_words, (problem->max_cells + RANGE_WORDS) * problem->max_requests);
    b->entry_capacity = b->result_capacity / (RANGE_WORDS + (1 << MIN_BUCKET_BITS)) + 1;
    b->task_capacity = clamp(max_words * WORD / (int64_t)sizeof(histogram_task), 1, MAX_TASKS);
    b->entries = arena_alloc(memory, b->entry_capacity, sizeof *b->entries);
    b->staged_tasks = arena_alloc(memory, b->task_capacity, sizeof *b->staged_tasks);
    b->staged_results = arena_alloc(memory, b->result_capacity, WORD);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "a tree's rows", b->node_capacity * WORD, &b->nodes));
    TRY(device_allocate(j, "the histograms", b->result_capacity * WORD, &b->results));
    TRY(device_allocate(j, "the work list", b->task_capacity * (int64_t)sizeof(histogram_task),
                        &b->tasks));
    const page_plan plan = {"the ranks of X", X->stored, X->rows * X->rank_bytes,
                            .source = X->by_column};
    TRY(paged_array_create(&b->ranks, j, memory, &plan));
    device_keep_buffers(j);
    return ACCEL_OK;
}

static bool same_problem(const histogram_problem *a, const histogram_problem *b)
{
    return a->X == b->X && a->updates == b->updates && a->max_requests == b->max_requests &&
           a->max_cells == b->max_cells;
}

/* The batch belongs to the session, so a later fit that reuses the session need not send the ranks
 * again. */
static accel_status open_histograms(job *j, arena *memory, const histogram_problem *problem,
                                    void **state)
{
    (void)memory;
    const batch *kept = j->session->cached_state;
    if (kept && !same_problem(&kept->problem, problem))
        TRY(session_restart(j));
    if (!j->session->cached_state)
        TRY(create_batch(j, problem));
    *state = j->session->cached_state;
    return ACCEL_OK;
}

/* `kernels` ends with a null. */
static accel_status launch_tasks(const batch *b, job *j, const char *const *kernels, int64_t page,
                                 int64_t count)
{
    device_buffer *ranks;
    TRY(paged_array_fetch(&b->ranks, j, page, &ranks));
    const kernel_argument arguments[] = {
        {.buffer = b->tasks},
        {.buffer = ranks},
        {.integer = b->problem.X->rank_bytes},
        {.integer = (int32_t)b->problem.X->rows},
        {.buffer = b->nodes},
        {.buffer = b->results},
    };
    TRY(device_write(j, b->tasks, 0, b->staged_tasks, count * (int64_t)sizeof(histogram_task)));
    for (; *kernels; kernels++)
        TRY(LAUNCH(j, *kernels, count, arguments));
    return ACCEL_OK;
}

/* Runs kernels on the entries whose ranks are in a page. An entry's range must be complete before
 * any of its buckets is counted, so its tasks stay in one launch. */
static accel_status run_page(const batch *b, job *j, const char *const *kernels, int64_t page)
{
    int64_t count = 0;
    for (const entry *e = b->entries; e < b->entries + b->entry_count; e++) {
        const quantized_node *q = e->request->node;
        const feature_order by = e->request->orders[e->index];
        const int32_t stored = b->problem.X->columns[by.feature].index;
        if (stored / b->ranks.per_page != page)
            continue;
        const int64_t step = max(TASK_ROWS, divide_up(e->part.count, b->task_capacity));
        if (count + divide_up(e->part.count, step) > b->task_capacity) {
            TRY(launch_tasks(b, j, kernels, page, count));
            count = 0;
        }
        for (int64_t begin = 0; begin < e->part.count; begin += step)
            b->staged_tasks[count++] =
                (histogram_task){.node = e->part.start,
                                 .stride = e->part.stride,
                                 .updates = q->updates,
                                 .begin = (int32_t)begin,
                                 .end = (int32_t)min(begin + step, e->part.count),
                                 .column = (int32_t)(stored % b->ranks.per_page),
                                 .zero_rank = columns_zero_rank(b->problem.X, by),
                                 .bucket_bits = q->bucket_bits,
                                 .cell_count = (int32_t)histogram_cells(q),
                                 .result = e->result};
    }
    return count ? launch_tasks(b, j, kernels, page, count) : ACCEL_OK;
}

static accel_status run_pages(const batch *b, job *j, const char *const *kernels)
{
    for (int64_t page = 0; page < b->ranks.count; page++)
        TRY(run_page(b, j, kernels, page));
    return ACCEL_OK;
}

static int64_t node_words(const quantized_node *q)
{
    return node_arrays(q->updates) * q->stride;
}

/* For a batch whose entries all belong to one node, which is too large for the buffer. */
static accel_status run_in_parts(batch *b, job *j, const char *kernel)
{
    const quantized_node *q = b->entries->request->node;
    const int64_t arrays = node_arrays(q->updates), stride = b->node_capacity / arrays;
    for (int64_t first = 0; first < q->count; first += stride) {
        const int64_t count = min(stride, q->count - first);
        for (int64_t i = 0; i < arrays; i++)
            TRY(device_write(j, b->nodes, i * stride * WORD, q->rows + i * q->stride + first,
                             count * WORD));
        for (entry *e = b->entries; e < b->entries + b->entry_count; e++)
            e->part = (device_rows){0, (int32_t)count, (int32_t)stride};
        TRY(run_pages(b, j, (const char *[]){kernel, NULL}));
    }
    return ACCEL_OK;
}

static accel_status run_entries(batch *b, job *j)
{
    static const char *const kernels[] = {"find_rank_ranges", "count_buckets", NULL};
    if (node_words(b->entries->request->node) <= b->node_capacity)
        return run_pages(b, j, kernels);
    TRY(run_in_parts(b, j, kernels[0]));
    return run_in_parts(b, j, kernels[1]);
}

static accel_status flush(batch *b, job *j)
{
    if (b->entry_count == 0)
        return ACCEL_OK;
    const kernel_argument arguments[] = {{.buffer = b->results},
                                         {.integer = (int32_t)b->result_words}};
    TRY(LAUNCH(j, "clear_results", divide_up(b->result_words, 16 * GROUP_SIZE), arguments));
    TRY(run_entries(b, j));
    TRY(device_read(j, b->results, b->staged_results, b->result_words * WORD));
    for (const entry *e = b->entries; e < b->entries + b->entry_count; e++) {
        const int32_t *result = b->staged_results + e->result;
        const int64_t cells = histogram_cells(e->request->node);
        e->request->ranges[e->index] = (rank_range){INT32_MAX - result[0], result[1]};
        memcpy(e->request->histograms + e->index * cells, result + RANGE_WORDS,
               (size_t)cells * WORD);
    }
    b->entry_count = b->result_words = 0;
    return ACCEL_OK;
}

static accel_status add_request(batch *b, job *j, const histogram_request *r)
{
    const int64_t words = node_words(r->node);
    const int64_t result_words = RANGE_WORDS + histogram_cells(r->node);
    if (result_words > b->result_capacity)
        return job_fail(j, ACCEL_UNSUPPORTED, "a histogram does not fit in a buffer");
    if (b->used_words + words > b->node_capacity) {
        TRY(flush(b, j));
        b->used_words = 0;
    }
    if (words <= b->node_capacity)
        TRY(device_write(j, b->nodes, b->used_words * WORD, r->node->rows, words * WORD));
    const device_rows part = {(int32_t)b->used_words, r->node->count, (int32_t)r->node->stride};
    for (int32_t i = 0; i < r->count; i++) {
        if (b->result_words + result_words > b->result_capacity)
            TRY(flush(b, j));
        b->entries[b->entry_count++] = (entry){r, part, i, (int32_t)b->result_words};
        b->result_words += result_words;
    }
    b->used_words += words;
    return ACCEL_OK;
}

static accel_status fill(job *j, void *state, const histogram_request *const *requests,
                         int64_t count)
{
    batch *b = state;
    b->used_words = 0;
    for (int64_t i = 0; i < count; i++)
        TRY(add_request(b, j, requests[i]));
    return flush(b, j);
}

const split_histogram_ops device_split_histogram = {.min_rows = 1024,
                                                    .min_values = 1 << 17, /* worth a round trip */
                                                    .min_batch = 8,
                                                    .open = open_histograms,
                                                    .fill = fill};
