/* Large nodes' histograms on a device, which holds the keys for the whole fit. Requests gather in a
 * batch until a buffer is full. */
#include "libaccel/trees/histograms.h"
#include "libaccel/opencl/device.h"
#include "libaccel/opencl/slabs.h"

#include <string.h>

enum {
    PIECE_ROWS = 4096,
    MOST_PIECES = 1 << 15,
    BATCH_WORDS = 1 << 24,
    RANGE_WORDS = 2,
    WORD = sizeof(int32_t)
};

/* As in histograms.cl. */
typedef struct {
    int32_t image, stride, layers;
    int32_t begin, end;
    int32_t column, missing_key;
    int32_t bucket_bits, cell_count;
    int32_t result;
} piece;

/* One ordering of one request. */
typedef struct {
    const histogram_request *request;
    int32_t index, image, result;
} entry;

typedef struct {
    const accel_columns *X;
    int64_t slab_columns, slab_count;
    device_buffer **slabs, *images, *pieces, *results;
    int64_t image_room, piece_room, result_room, entry_room;
    int64_t image_words, result_words, entry_count;
    entry *entries;
    piece *staged_pieces;
    int32_t *staged_results;
} batch;

static accel_status send_keys(batch *b, job *j, arena *memory)
{
    const accel_columns *X = b->X;
    const int64_t column_bytes = X->rows * X->key_bytes;
    b->slab_columns = greatest(1, j->session->largest_buffer / column_bytes);
    b->slab_count = divide_up(X->stored, b->slab_columns);
    b->slabs = arena_take(memory, b->slab_count, sizeof(device_buffer *));
    TRY(job_check_memory(j, memory));
    for (int64_t slab = 0, first = 0; slab < b->slab_count; slab++, first += b->slab_columns) {
        const int64_t bytes = least(b->slab_columns, X->stored - first) * column_bytes;
        TRY(device_allocate(j, "the ranks of X", bytes, &b->slabs[slab]));
        TRY(device_write(j, b->slabs[slab], 0, X->by_column + first * column_bytes, bytes));
    }
    return ACCEL_OK;
}

static accel_status open_histograms(job *j, arena *memory, const histogram_problem *problem,
                                    void **state)
{
    batch *b = *state = arena_take_zeroed(memory, 1, sizeof *b);
    TRY(job_check_memory(j, memory));
    b->X = problem->X;
    const int64_t most_words = least(j->session->largest_buffer / WORD, BATCH_WORDS);
    const int64_t image = (1 + 2 * problem->layers) * round_up(b->X->rows + 1, ROW_PADDING);
    if (image > INT32_MAX)
        return job_fail(j, ACCEL_UNSUPPORTED, "a tree's rows need over 2^31 words on the device");
    b->image_room = greatest(image, least(most_words, image * problem->most_requests));
    b->result_room =
        least(most_words, (problem->most_cells + RANGE_WORDS) * problem->most_requests);
    b->entry_room = b->result_room / (RANGE_WORDS + (1 << FEWEST_BUCKET_BITS)) + 1;
    b->piece_room = clamp(most_words * WORD / (int64_t)sizeof(piece), 1, MOST_PIECES);
    b->entries = arena_take(memory, b->entry_room, sizeof *b->entries);
    b->staged_pieces = arena_take(memory, b->piece_room, sizeof *b->staged_pieces);
    b->staged_results = arena_take(memory, b->result_room, WORD);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "a tree's rows", b->image_room * WORD, &b->images));
    TRY(device_allocate(j, "the histograms", b->result_room * WORD, &b->results));
    TRY(device_allocate(j, "the work list", b->piece_room * (int64_t)sizeof(piece), &b->pieces));
    return send_keys(b, j, memory);
}

/* `kernels` ends with a null. */
static accel_status launch_pieces(const batch *b, job *j, const char *const *kernels, int64_t slab,
                                  int64_t count)
{
    const kernel_argument arguments[] = {
        {.buffer = b->pieces},        {.buffer = b->slabs[slab]},
        {.integer = b->X->key_bytes}, {.integer = (int32_t)b->X->rows},
        {.buffer = b->images},        {.buffer = b->results},
    };
    TRY(device_write(j, b->pieces, 0, b->staged_pieces, count * (int64_t)sizeof(piece)));
    for (; *kernels; kernels++) {
        const kernel_launch launch = {*kernels, count, arguments, 6};
        TRY(device_launch(j, &launch));
    }
    return ACCEL_OK;
}

/* Runs both kernels on the entries whose keys are in a slab. An entry's range must be complete
 * before any of its buckets is counted, so its pieces stay in one launch. */
static accel_status run_slab(const batch *b, job *j, int64_t slab)
{
    static const char *const kernels[] = {"find_key_ranges", "count_buckets", NULL};
    int64_t count = 0;
    for (const entry *e = b->entries; e < b->entries + b->entry_count; e++) {
        const node_image *image = e->request->image;
        const ordering by = e->request->orderings[e->index];
        const int32_t place = b->X->columns[by.feature].place;
        if (place / b->slab_columns != slab)
            continue;
        const int64_t step = greatest(PIECE_ROWS, divide_up(image->count, b->piece_room));
        if (count + divide_up(image->count, step) > b->piece_room) {
            TRY(launch_pieces(b, j, kernels, slab, count));
            count = 0;
        }
        for (int64_t begin = 0; begin < image->count; begin += step)
            b->staged_pieces[count++] = (piece){.image = e->image,
                                                .stride = (int32_t)image->stride,
                                                .layers = image->layers,
                                                .begin = (int32_t)begin,
                                                .end = (int32_t)least(begin + step, image->count),
                                                .column = (int32_t)(place % b->slab_columns),
                                                .missing_key = by.missing_key,
                                                .bucket_bits = image->bucket_bits,
                                                .cell_count = (int32_t)histogram_cells(image),
                                                .result = e->result};
    }
    return count ? launch_pieces(b, j, kernels, slab, count) : ACCEL_OK;
}

static accel_status flush(batch *b, job *j)
{
    if (b->entry_count == 0)
        return ACCEL_OK;
    const kernel_argument arguments[] = {{.buffer = b->results},
                                         {.integer = (int32_t)b->result_words}};
    const kernel_launch clear = {"clear_results", divide_up(b->result_words, 16 * GROUP_SIZE),
                                 arguments, 2};
    TRY(device_launch(j, &clear));
    for (int64_t slab = 0; slab < b->slab_count; slab++)
        TRY(run_slab(b, j, slab));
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
    const int64_t words = (1 + 2 * r->image->layers) * r->image->stride;
    const int64_t result_words = RANGE_WORDS + histogram_cells(r->image);
    if (result_words > b->result_room)
        return job_fail(j, ACCEL_UNSUPPORTED, "a histogram does not fit in a buffer");
    if (b->image_words + words > b->image_room) {
        TRY(flush(b, j));
        b->image_words = 0;
    }
    TRY(device_write(j, b->images, b->image_words * WORD, r->image->rows, words * WORD));
    for (int32_t i = 0; i < r->count; i++) {
        if (b->result_words + result_words > b->result_room)
            TRY(flush(b, j));
        b->entries[b->entry_count++] =
            (entry){r, i, (int32_t)b->image_words, (int32_t)b->result_words};
        b->result_words += result_words;
    }
    b->image_words += words;
    return ACCEL_OK;
}

static accel_status fill(job *j, void *state, const histogram_request *const *requests,
                         int64_t count)
{
    batch *b = state;
    b->image_words = 0;
    for (int64_t i = 0; i < count; i++)
        TRY(add_request(b, j, requests[i]));
    return flush(b, j);
}

const histogram_ops device_histograms = {open_histograms, fill};
