/* Large nodes' histograms on a device, which holds the keys for as long as the session lasts.
 * Requests gather in a batch until a buffer is full. */
#include "libaccel/ops/split_histogram.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"
#include "libaccel/opencl/runtime/session_cache.h"

#include <string.h>

enum {
    PIECE_ROWS = 4096,
    MAX_PIECES = 1 << 15,
    BATCH_WORDS = 1 << 24,
    RANGE_WORDS = 2,
    WORD = sizeof(int32_t)
};

/* As in histograms.cl. */
typedef struct {
    int32_t image, stride, layers;
    int32_t begin, end;
    int32_t column, zero_key;
    int32_t bucket_bits, cell_count;
    int32_t result;
} piece;

/* Where some of a node's rows are on the device, with their planes and amounts. */
typedef struct {
    int32_t start, count, stride;
} sent_image;

/* One ordering of one request. */
typedef struct {
    const histogram_request *request;
    sent_image image;
    int32_t index, result;
} entry;

typedef struct {
    histogram_problem problem;
    paged_array keys; /* by column */
    device_buffer *images, *pieces, *results;
    int64_t image_room, piece_room, result_room, entry_room;
    int64_t used_words, result_words, entry_count;
    entry *entries;
    piece *staged_pieces;
    int32_t *staged_results;
} batch;

static int64_t image_arrays(int64_t layers)
{
    return 1 + 2 * layers;
}

static accel_status create_batch(job *j, const histogram_problem *problem)
{
    arena *memory = &j->session->memory;
    batch *b = j->session->kept = arena_alloc_zeroed(memory, 1, sizeof *b);
    TRY(job_check_memory(j, memory));
    b->problem = *problem;
    const ranked_columns *X = problem->X;
    const int64_t room = min(device_buffer_budget(j) / WORD, INT32_MAX);
    const int64_t max_words = min(room, BATCH_WORDS), arrays = image_arrays(problem->layers);
    const int64_t image = arrays * round_up(X->rows + 1, ROW_PADDING);
    /* A node that goes in parts is sent twice, so a whole one may have more room than a batch. */
    b->image_room =
        max(max(arrays, min(image, room)), min(max_words, image * problem->max_requests));
    b->result_room = min(max_words, (problem->max_cells + RANGE_WORDS) * problem->max_requests);
    b->entry_room = b->result_room / (RANGE_WORDS + (1 << MIN_BUCKET_BITS)) + 1;
    b->piece_room = clamp(max_words * WORD / (int64_t)sizeof(piece), 1, MAX_PIECES);
    b->entries = arena_alloc(memory, b->entry_room, sizeof *b->entries);
    b->staged_pieces = arena_alloc(memory, b->piece_room, sizeof *b->staged_pieces);
    b->staged_results = arena_alloc(memory, b->result_room, WORD);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "a tree's rows", b->image_room * WORD, &b->images));
    TRY(device_allocate(j, "the histograms", b->result_room * WORD, &b->results));
    TRY(device_allocate(j, "the work list", b->piece_room * (int64_t)sizeof(piece), &b->pieces));
    const page_plan plan = {"the ranks of X", X->stored, X->rows * X->key_bytes,
                            .source = X->by_column};
    return paged_array_create(&b->keys, j, memory, &plan);
}

static bool same_problem(const histogram_problem *a, const histogram_problem *b)
{
    return a->X == b->X && a->layers == b->layers && a->max_requests == b->max_requests &&
           a->max_cells == b->max_cells;
}

/* The batch belongs to the session, so a later fit that resumes that sends no keys. */
static accel_status open_histograms(job *j, arena *memory, const histogram_problem *problem,
                                    void **state)
{
    (void)memory;
    const batch *kept = j->session->kept;
    if (kept && !same_problem(&kept->problem, problem))
        TRY(session_restart(j));
    if (!j->session->kept)
        TRY(create_batch(j, problem));
    *state = j->session->kept;
    return ACCEL_OK;
}

/* `kernels` ends with a null. */
static accel_status launch_pieces(const batch *b, job *j, const char *const *kernels, int64_t page,
                                  int64_t count)
{
    device_buffer *keys;
    TRY(paged_array_fetch(&b->keys, j, page, &keys));
    const kernel_argument arguments[] = {
        {.buffer = b->pieces},
        {.buffer = keys},
        {.integer = b->problem.X->key_bytes},
        {.integer = (int32_t)b->problem.X->rows},
        {.buffer = b->images},
        {.buffer = b->results},
    };
    TRY(device_write(j, b->pieces, 0, b->staged_pieces, count * (int64_t)sizeof(piece)));
    for (; *kernels; kernels++)
        TRY(LAUNCH(j, *kernels, count, arguments));
    return ACCEL_OK;
}

/* Runs kernels on the entries whose keys are in a page. An entry's range must be complete
 * before any of its buckets is counted, so its pieces stay in one launch. */
static accel_status run_page(const batch *b, job *j, const char *const *kernels, int64_t page)
{
    int64_t count = 0;
    for (const entry *e = b->entries; e < b->entries + b->entry_count; e++) {
        const node_image *image = e->request->image;
        const ordering by = e->request->orderings[e->index];
        const int32_t place = b->problem.X->columns[by.feature].place;
        if (place / b->keys.per_page != page)
            continue;
        const int64_t step = max(PIECE_ROWS, divide_up(e->image.count, b->piece_room));
        if (count + divide_up(e->image.count, step) > b->piece_room) {
            TRY(launch_pieces(b, j, kernels, page, count));
            count = 0;
        }
        for (int64_t begin = 0; begin < e->image.count; begin += step)
            b->staged_pieces[count++] = (piece){.image = e->image.start,
                                                .stride = e->image.stride,
                                                .layers = image->layers,
                                                .begin = (int32_t)begin,
                                                .end = (int32_t)min(begin + step, e->image.count),
                                                .column = (int32_t)(place % b->keys.per_page),
                                                .zero_key = columns_zero_key(b->problem.X, by),
                                                .bucket_bits = image->bucket_bits,
                                                .cell_count = (int32_t)histogram_cells(image),
                                                .result = e->result};
    }
    return count ? launch_pieces(b, j, kernels, page, count) : ACCEL_OK;
}

static accel_status run_pages(const batch *b, job *j, const char *const *kernels)
{
    for (int64_t page = 0; page < b->keys.count; page++)
        TRY(run_page(b, j, kernels, page));
    return ACCEL_OK;
}

static int64_t image_words(const node_image *image)
{
    return image_arrays(image->layers) * image->stride;
}

/* For a batch whose entries all belong to one node, which is too large for the buffer. */
static accel_status run_in_parts(batch *b, job *j, const char *kernel)
{
    const node_image *image = b->entries->request->image;
    const int64_t arrays = image_arrays(image->layers), stride = b->image_room / arrays;
    for (int64_t first = 0; first < image->count; first += stride) {
        const int64_t count = min(stride, image->count - first);
        for (int64_t i = 0; i < arrays; i++)
            TRY(device_write(j, b->images, i * stride * WORD,
                             image->rows + i * image->stride + first, count * WORD));
        for (entry *e = b->entries; e < b->entries + b->entry_count; e++)
            e->image = (sent_image){0, (int32_t)count, (int32_t)stride};
        TRY(run_pages(b, j, (const char *[]){kernel, NULL}));
    }
    return ACCEL_OK;
}

static accel_status run_entries(batch *b, job *j)
{
    static const char *const kernels[] = {"find_key_ranges", "count_buckets", NULL};
    if (image_words(b->entries->request->image) <= b->image_room)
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
        const int64_t cells = histogram_cells(e->request->image);
        e->request->ranges[e->index] = (key_range){INT32_MAX - result[0], result[1]};
        memcpy(e->request->histograms + e->index * cells, result + RANGE_WORDS,
               (size_t)cells * WORD);
    }
    b->entry_count = b->result_words = 0;
    return ACCEL_OK;
}

static accel_status add_request(batch *b, job *j, const histogram_request *r)
{
    const int64_t words = image_words(r->image);
    const int64_t result_words = RANGE_WORDS + histogram_cells(r->image);
    if (result_words > b->result_room)
        return job_fail(j, ACCEL_UNSUPPORTED, "a histogram does not fit in a buffer");
    if (b->used_words + words > b->image_room) {
        TRY(flush(b, j));
        b->used_words = 0;
    }
    if (words <= b->image_room)
        TRY(device_write(j, b->images, b->used_words * WORD, r->image->rows, words * WORD));
    const sent_image image = {(int32_t)b->used_words, r->image->count, (int32_t)r->image->stride};
    for (int32_t i = 0; i < r->count; i++) {
        if (b->result_words + result_words > b->result_room)
            TRY(flush(b, j));
        b->entries[b->entry_count++] = (entry){r, image, i, (int32_t)b->result_words};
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
                                                    .min_keys = 1 << 17, /* repays a round trip */
                                                    .min_batch = 8,
                                                    .open = open_histograms,
                                                    .fill = fill};
