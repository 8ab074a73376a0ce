#include "libaccel/opencl/ops/kmeans_rows.h"

#include "libaccel/opencl/ops/launch_ranges.h"

enum {
    WORD = sizeof(float),
    WIDE_WORD = sizeof(double),
    MAX_PAGE_ROWS = 1 << 30,
    /* In a single pass, a page's kernels run while the next page is copied. */
    SINGLE_PASS_PAGE_BYTES = 64 << 20
};

static int64_t normalized_bytes(const table *X)
{
    return round_up(X->columns, 4) * WORD;
}

static accel_status allocate_centres(job *j, device_kmeans *d)
{
    const table *X = d->problem.X;
    const int64_t count = max(d->problem.centres, d->problem.candidates);
    const int64_t centre_bytes = X->columns * WIDE_WORD;
    TRY(device_allocate(j, "the counters", sizeof(kmeans_status), &d->status));
    TRY(device_allocate(j, "the centres", centre_bytes, &d->origin));
    TRY(device_write(j, d->origin, 0, d->transform.origin, d->origin->bytes));
    TRY(device_allocate(j, "the centres", count * WORD, &d->drifts));
    TRY(device_allocate(j, "the centres", round_up(count, CENTRE_LANES) * normalized_bytes(X),
                        &d->panels));
    TRY(device_fill(j, d->panels, 0, d->panels->bytes, 0));

    int64_t bytes = count * centre_bytes;
    d->only_filters = bytes > min(j->session->largest_buffer, j->session->free_bytes / 4);
    if (d->only_filters) {
        job_log(j, ACCEL_LOG_DEBUG, "the host refines near ties, for lack of room for the centres");
        bytes = max(device_buffer_budget(j) / centre_bytes, 1) * centre_bytes;
    }
    TRY(device_allocate(j, "the centres", bytes, &d->incoming));
    d->centres = d->incoming;
    if (d->problem.once || d->only_filters)
        return ACCEL_OK;
    TRY(device_allocate(j, "the centres", bytes, &d->centres));
    return device_fill(j, d->centres, 0, bytes, 0);
}

/* Normalized rows are kept only if every row then stays on the device: computing them again costs
 * less than copying a page does. */
static accel_status create_pages(job *j, device_kmeans *d)
{
    const table *X = d->problem.X;
    page_plan plan = plan_for_table(X);
    const int64_t state_bytes = 3 * WORD + (d->problem.weights ? WIDE_WORD : 0);
    const int64_t derived_bytes = normalized_bytes(X) + WORD;
    d->keeps_normalized =
        !d->problem.once &&
        X->rows <= device_usable_bytes(j) / (plan.item_bytes + state_bytes + derived_bytes);
    int64_t max_rows = min(device_buffer_budget(j) / derived_bytes, MAX_PAGE_ROWS);
    if (d->problem.once)
        max_rows = min(max_rows, SINGLE_PASS_PAGE_BYTES / plan.item_bytes);
    plan.max_per_page = max(max_rows, 1);
    plan.extra_bytes = state_bytes + (d->keeps_normalized ? derived_bytes : 0);
    plan.double_buffered = true;
    return paged_array_create(&d->values, j, d->memory, &plan);
}

static accel_status allocate_slot(job *j, device_kmeans *d, int64_t index)
{
    const int64_t rows = paged_array_items_in(&d->values, index);
    kmeans_page *slot = &d->slots[index];
    *slot = (kmeans_page){.index = -1, .weights = d->origin};
    TRY(device_allocate(j, "the labels", rows * WORD, &slot->labels));
    TRY(device_allocate(j, "the distance bounds", rows * 2 * WORD, &slot->bounds));
    if (d->problem.weights)
        TRY(device_allocate(j, "the weights", rows * WIDE_WORD, &slot->weights));
    if (index > 0 && !d->keeps_normalized) {
        slot->normalized = d->slots->normalized;
        slot->slacks = d->slots->slacks;
        return ACCEL_OK;
    }
    TRY(device_allocate(j, "the rows", rows * normalized_bytes(d->problem.X), &slot->normalized));
    return device_allocate(j, "the rows", rows * WORD, &slot->slacks);
}

static accel_status allocate_lists(job *j, device_kmeans *d)
{
    const int64_t bytes = d->values.per_page * WORD;
    TRY(device_allocate(j, "the lists of rows", bytes, &d->active));
    TRY(device_allocate(j, "the lists of rows", bytes, &d->nearest));
    TRY(device_allocate(j, "the lists of rows", bytes, &d->undecided));
    d->moved = d->origin; /* not read in a single pass */
    return d->problem.once ? ACCEL_OK
                           : device_allocate(j, "the lists of rows", 2 * bytes, &d->moved);
}

accel_status kmeans_rows_open(job *j, arena *memory, const nearest_problem *problem, void **state)
{
    const table *X = problem->X;
    device_kmeans *d = *state = arena_alloc(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_kmeans){*problem, memory, .relative = filter_relative_error(X->columns),
                         .normalized_page = -1};
    /* Bisecting and mini-batch k-means open one problem after another. */
    TRY(device_release_buffers(j));
    TRY(row_transform_for_table(j, memory, X, problem->magnitude, &d->transform));
    TRY(allocate_centres(j, d));
    TRY(create_pages(j, d));

    d->slots = arena_alloc(memory, d->values.slots, sizeof *d->slots);
    d->first_streamed_row = min(d->values.resident * d->values.per_page, X->rows);
    if (!problem->once) {
        d->saved_labels = arena_alloc(memory, X->rows - d->first_streamed_row, WORD);
        d->saved_bounds = arena_alloc(memory, X->rows - d->first_streamed_row, 2 * sizeof(float));
    }
    TRY(job_check_memory(j, memory));
    for (int64_t slot = 0; slot < d->values.slots; slot++)
        TRY(allocate_slot(j, d, slot));
    return allocate_lists(j, d);
}

static accel_status normalize_rows(job *j, const device_kmeans *d, const kmeans_page *page)
{
    const kernel_argument arguments[] = {
        ROW_ARGUMENTS(d, page), {.buffer = d->origin},        f64_argument(d->transform.scale),
        {.real = d->relative},  {.buffer = page->normalized}, {.buffer = page->slacks},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_normalize_rows", page->rows, LARGE_GROUP_SIZE / 8,
                         kmeans_distance_terms(j, d), .group_size = LARGE_GROUP_SIZE);
}

accel_status kmeans_page_fetch(job *j, device_kmeans *d, int64_t index, const kmeans_page **page)
{
    kmeans_page *slot = &d->slots[paged_array_slot(&d->values, index)];
    *page = slot;
    const bool is_new = slot->index != index;
    if (is_new) {
        slot->index = index;
        slot->first_row = index * d->values.per_page;
        slot->rows = paged_array_items_in(&d->values, index);
        TRY(paged_array_fetch(&d->values, j, index, &slot->values));
        if (d->problem.weights)
            TRY(device_write(j, slot->weights, 0, d->problem.weights + slot->first_row,
                             slot->rows * WIDE_WORD));
    }
    if (d->keeps_normalized ? !is_new : d->normalized_page == index)
        return ACCEL_OK;
    d->normalized_page = index;
    return normalize_rows(j, d, slot);
}

accel_status kmeans_page_save(job *j, const device_kmeans *d, const kmeans_page *page)
{
    const int64_t at = page->first_row - d->first_streamed_row;
    if (at < 0 || d->problem.once || d->only_filters)
        return ACCEL_OK;
    TRY(device_fetch(j, page->labels, 0, d->saved_labels + at, page->rows * WORD));
    return device_fetch(j, page->bounds, 0, d->saved_bounds + 2 * at, page->rows * 2 * WORD);
}

accel_status kmeans_page_restore(job *j, const device_kmeans *d, const kmeans_page *page)
{
    const int64_t at = page->first_row - d->first_streamed_row;
    if (at < 0)
        return ACCEL_OK;
    TRY(device_write(j, page->labels, 0, d->saved_labels + at, page->rows * WORD));
    return device_write(j, page->bounds, 0, d->saved_bounds + 2 * at, page->rows * 2 * WORD);
}

accel_status kmeans_read_labels(job *j, void *state, int32_t *labels)
{
    const device_kmeans *d = state;
    for (const kmeans_page *page = d->slots; page < d->slots + d->values.resident; page++)
        TRY(device_fetch(j, page->labels, 0, labels + page->first_row, page->rows * WORD));
    memcpy(labels + d->first_streamed_row, d->saved_labels,
           (size_t)(d->problem.X->rows - d->first_streamed_row) * sizeof *labels);
    return device_finish(j);
}

/* `incoming` holds `count` centres, from index `first` on. */
static accel_status load_range(job *j, const device_kmeans *d, int64_t first, int64_t count)
{
    const kernel_argument arguments[] = {
        {.buffer = d->status},
        {.buffer = d->incoming},
        {.buffer = d->centres},
        {.integer = (int32_t)first},
        {.integer = (int32_t)d->problem.X->columns},
        {.buffer = d->origin},
        f64_argument(d->transform.scale),
        {.real = d->relative},
        {.buffer = d->panels},
        {.buffer = d->drifts},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_load_centres", count, 1,
                         .terms_each = 2 * kmeans_distance_terms(j, d));
}

accel_status kmeans_begin(job *j, device_kmeans *d, const centres *c)
{
    d->last_status = (kmeans_status){0};
    TRY(device_write(j, d->status, 0, &d->last_status, sizeof d->last_status));
    for (int64_t first = 0, count; c && first < c->count; first += count) {
        count = min(d->incoming->bytes / WIDE_WORD / c->columns, c->count - first);
        TRY(device_write(j, d->incoming, 0, centre_at(c, first), count * c->columns * WIDE_WORD));
        if (d->only_filters)
            TRY(load_range(j, d, first, count));
    }
    return ACCEL_OK;
}

accel_status kmeans_load_centres(job *j, const device_kmeans *d, int64_t count)
{
    return d->only_filters ? ACCEL_OK : load_range(j, d, 0, count);
}
