#include "libaccel/opencl/runtime/paged_array.h"

#include <inttypes.h>

enum {
    /* Items are made and sent this much at a time, so the host never holds them all. */
    STAGE_BYTES = 8 << 20
};

static void cut_slabs(slabs *s, const job *j)
{
    const slab_plan *p = &s->plan;
    const int64_t fitting = device_room(j) / greatest(p->item_bytes, p->extra_bytes);
    const int64_t most = p->most_per_slab ? least(p->most_per_slab, p->items) : p->items;
    s->per_slab = greatest(1, least(fitting, most));
    s->seats = s->resident = s->count = divide_up(p->items, s->per_slab);
    /* The rest is for the driver, the display and the caller's other buffers. */
    const int64_t kept_items = j->session->free_bytes / 4 * 3 / (p->item_bytes + p->extra_bytes);
    const int windows = 1 + p->extra_windows;
    if (p->items <= kept_items || s->count <= windows)
        return;
    s->resident = greatest(0, kept_items / s->per_slab - windows);
    s->seats = s->resident + windows;
    job_log(j, ACCEL_LOG_DEBUG,
            "%s are streamed: the device keeps %" PRId64 " of %" PRId64 " parts", p->purpose,
            s->resident, s->count);
}

static int64_t writing_step(const slabs *s)
{
    return step_for_cost(s->plan.item_bytes / (int64_t)sizeof(float));
}

accel_status slabs_create(slabs *s, job *j, arena *memory, const slab_plan *plan)
{
    *s = (slabs){.plan = *plan};
    cut_slabs(s, j);
    s->buffers = arena_take(memory, s->seats, sizeof(device_buffer *));
    s->held = arena_take(memory, s->seats, sizeof *s->held);
    if (plan->write) {
        s->staged_items = clamp(STAGE_BYTES / plan->item_bytes, 1, s->per_slab);
        s->stage = arena_take(memory, s->staged_items, (size_t)plan->item_bytes);
        s->scratch = arena_take(memory, job_workers(j, s->staged_items, writing_step(s)),
                                (size_t)plan->item_bytes);
    }
    TRY(job_check_memory(j, memory));
    slabs_renew(s, plan->items);
    for (int64_t seat = 0; seat < s->seats; seat++)
        TRY(device_allocate(j, plan->purpose, slabs_items_in(s, seat) * plan->item_bytes,
                            &s->buffers[seat]));
    return ACCEL_OK;
}

/* Items from `first` on; or, if there is a list, from that place in it. */
typedef struct {
    const slabs *slabs;
    const int32_t *list;
    int64_t first;
} filling;

static void write_items(void *work, int64_t begin, int64_t end, int worker)
{
    const filling *f = work;
    const slab_plan *p = &f->slabs->plan;
    for (int64_t i = begin; i < end; i++)
        p->write(p->source, f->list ? f->list[f->first + i] : f->first + i,
                 f->slabs->stage + i * p->item_bytes, f->slabs->scratch + worker * p->item_bytes);
}

static accel_status fill(job *j, filling f, int64_t count, device_buffer *buffer)
{
    const slabs *s = f.slabs;
    const int64_t bytes = s->plan.item_bytes;
    if (!s->plan.write)
        return device_write(j, buffer, 0, (const char *)s->plan.source + f.first * bytes,
                            count * bytes);
    for (int64_t done = 0, staged; done < count; done += staged, f.first += staged) {
        staged = least(s->staged_items, count - done);
        TRY(job_parallel(j, staged, writing_step(s), write_items, &f));
        TRY(device_write(j, buffer, done * bytes, s->stage, staged * bytes));
    }
    return ACCEL_OK;
}

accel_status slabs_fetch(const slabs *s, job *j, int64_t slab, device_buffer **buffer)
{
    const int64_t seat = slabs_seat(s, slab);
    *buffer = s->buffers[seat];
    if (s->held[seat] == slab)
        return ACCEL_OK;
    s->held[seat] = -1;
    TRY(fill(j, (filling){s, NULL, slab * s->per_slab}, slabs_items_in(s, slab), *buffer));
    s->held[seat] = slab;
    return ACCEL_OK;
}

accel_status slabs_gather(const slabs *s, job *j, int window, const int32_t *items, int64_t count,
                          device_buffer **buffer)
{
    *buffer = s->buffers[s->resident + window];
    s->held[s->resident + window] = -1;
    return fill(j, (filling){s, items, 0}, count, *buffer);
}
