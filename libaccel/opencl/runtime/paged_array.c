#include "libaccel/opencl/runtime/paged_array.h"

#include <inttypes.h>
#include <string.h>

static int64_t value_bytes(const table *X)
{
    return X->columns * (int64_t)type_bytes(X->type);
}

static void copy_row(const void *source, int64_t row, void *item, void *scratch)
{
    (void)scratch;
    memcpy(item, table_row(source, row), (size_t)value_bytes(source));
}

page_plan plan_for_table(const table *X)
{
    const bool is_contiguous = X->row_bytes == value_bytes(X);
    return (page_plan){"the rows", X->rows, value_bytes(X), is_contiguous ? NULL : copy_row,
                       .source = is_contiguous ? (const void *)X->data : X};
}

static void plan_pages(paged_array *array, const job *j)
{
    const page_plan *p = &array->plan;
    const int64_t fitting = device_buffer_budget(j) / max(p->item_bytes, p->extra_bytes);
    const int64_t max_items = p->max_per_page ? min(p->max_per_page, p->items) : p->items;
    array->per_page = max(1, min(fitting, max_items));
    array->slots = array->resident = array->count = divide_up(p->items, array->per_page);
    const int64_t items_that_fit = device_usable_bytes(j) / (p->item_bytes + p->extra_bytes);
    const int64_t streaming_buffers = p->double_buffered ? 2 : 1;
    if (p->items <= items_that_fit || array->count <= streaming_buffers)
        return;
    array->resident = max(0, items_that_fit / array->per_page - streaming_buffers);
    array->slots = array->resident + streaming_buffers;
    job_log(j, ACCEL_LOG_DEBUG,
            "%s are streamed: the device keeps %" PRId64 " of %" PRId64 " parts", p->purpose,
            array->resident, array->count);
}

static int64_t writing_step(const paged_array *array)
{
    return step_for_cost(array->plan.item_bytes / (int64_t)sizeof(float));
}

static accel_status prepare_writing(paged_array *array, job *j, arena *memory)
{
    const int64_t bytes = array->plan.item_bytes;
    if (array->plan.write) {
        array->staging_items = clamp(device_staging_bytes(j) / bytes, 1, array->per_page);
        if (bytes > device_staging_bytes(j))
            array->large_item = arena_alloc(memory, 1, (size_t)bytes);
        array->scratch_workers = job_workers(j, array->staging_items, writing_step(array));
        array->scratch = arena_alloc(memory, array->scratch_workers, (size_t)bytes);
    }
    return job_check_memory(j, memory);
}

accel_status paged_array_create(paged_array *array, job *j, arena *memory, const page_plan *plan)
{
    *array = (paged_array){.plan = *plan};
    plan_pages(array, j);
    array->buffers = arena_alloc(memory, array->slots, sizeof(device_buffer *));
    array->page_in_slot = arena_alloc(memory, array->slots, sizeof *array->page_in_slot);
    TRY(prepare_writing(array, j, memory));
    paged_array_renew(array, plan->items);
    for (int64_t slot = 0; slot < array->slots; slot++)
        TRY(device_allocate(j, plan->purpose, paged_array_items_in(array, slot) * plan->item_bytes,
                            &array->buffers[slot]));
    return ACCEL_OK;
}

/* The items to write are those from index `first` on. */
typedef struct {
    const paged_array *pages;
    int64_t first;
    void *staged;
} fill_task;

static void write_items(void *work, int64_t begin, int64_t end, int worker)
{
    const fill_task *f = work;
    const page_plan *p = &f->pages->plan;
    for (int64_t i = begin; i < end; i++)
        p->write(p->source, f->first + i, (char *)f->staged + i * p->item_bytes,
                 f->pages->scratch + worker * p->item_bytes);
}

static accel_status fill(job *j, fill_task f, int64_t count, device_buffer *buffer)
{
    const paged_array *array = f.pages;
    const int64_t bytes = array->plan.item_bytes;
    if (!array->plan.write)
        return device_write(j, buffer, 0, (const char *)array->plan.source + f.first * bytes,
                            count * bytes);
    for (int64_t done = 0, staged; done < count; done += staged, f.first += staged) {
        staged = min(array->staging_items, count - done);
        f.staged = array->large_item;
        if (!array->large_item)
            TRY(device_stage(j, staged * bytes, &f.staged));
        /* A later call may have more threads than the array has scratch for. */
        const int64_t step =
            j->threads > array->scratch_workers
                ? max(writing_step(array), divide_up(staged, array->scratch_workers))
                : writing_step(array);
        TRY(job_parallel(j, staged, step, write_items, &f));
        TRY(array->large_item ? device_write(j, buffer, done * bytes, f.staged, bytes)
                              : device_send(j, buffer, done * bytes, staged * bytes));
    }
    return ACCEL_OK;
}

accel_status paged_array_fetch(const paged_array *array, job *j, int64_t page,
                               device_buffer **buffer)
{
    const int64_t slot = paged_array_slot(array, page);
    *buffer = array->buffers[slot];
    if (array->page_in_slot[slot] == page)
        return ACCEL_OK;
    array->page_in_slot[slot] = -1;
    TRY(fill(j, (fill_task){array, .first = page * array->per_page},
             paged_array_items_in(array, page), *buffer));
    array->page_in_slot[slot] = page;
    return ACCEL_OK;
}

accel_status device_write_items(job *j, arena *memory, const page_plan *plan, device_buffer *to)
{
    paged_array whole = {.plan = *plan, .per_page = plan->items};
    TRY(prepare_writing(&whole, j, memory));
    return fill(j, (fill_task){.pages = &whole}, plan->items, to);
}
