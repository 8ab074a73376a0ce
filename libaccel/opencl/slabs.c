#include "libaccel/opencl/slabs.h"

enum {
    /* Images are made and sent this much at a time, so the host never holds them all. */
    STAGE_BYTES = 8 << 20
};

static int64_t panel_bytes(const slabs *s)
{
    return s->columns * PANEL * (int64_t)sizeof(float);
}

accel_status slabs_create(slabs *s, job *j, arena *memory, int64_t panels, int64_t columns,
                          int64_t most_per_slab)
{
    *s = (slabs){.panels = panels, .columns = columns};
    const int64_t fitting = j->session->largest_buffer / panel_bytes(s);
    s->per_slab = greatest(1, least(panels, least(fitting, most_per_slab)));
    s->count = divide_up(panels, s->per_slab);
    s->buffers = arena_take(memory, s->count, sizeof(device_buffer *));
    TRY(job_check_memory(j, memory));
    for (int64_t slab = 0; slab < s->count; slab++)
        TRY(device_allocate(j, "the rows", slabs_panels_in(s, slab) * panel_bytes(s),
                            &s->buffers[slab]));
    return ACCEL_OK;
}

typedef struct {
    panel_writer write;
    const void *source;
    int64_t panel_floats, first;
    float *stage, *scratch;
} filling;

static void write_panels(void *work, int64_t begin, int64_t end, int worker)
{
    const filling *f = work;
    for (int64_t i = begin; i < end; i++)
        f->write(f->source, f->first + i, f->stage + i * f->panel_floats,
                 f->scratch + worker * f->panel_floats);
}

static accel_status fill(const slabs *s, job *j, arena *memory, filling *f)
{
    const int64_t bytes = panel_bytes(s), staged = clamp(STAGE_BYTES / bytes, 1, s->per_slab);
    const int64_t step = step_for_cost(f->panel_floats);
    f->stage = arena_take(memory, staged, (size_t)bytes);
    f->scratch = arena_take(memory, job_workers(j, staged, step), (size_t)bytes);
    TRY(job_check_memory(j, memory));
    for (int64_t slab = 0; slab < s->count; slab++)
        for (int64_t done = 0; done < slabs_panels_in(s, slab); done += staged) {
            const int64_t count = least(staged, slabs_panels_in(s, slab) - done);
            f->first = slab * s->per_slab + done;
            TRY(job_parallel(j, count, step, write_panels, f));
            TRY(device_write(j, s->buffers[slab], done * bytes, f->stage, count * bytes));
        }
    return ACCEL_OK;
}

accel_status slabs_fill(const slabs *s, job *j, panel_writer write, const void *source)
{
    arena memory = {0};
    filling f = {.write = write, .source = source, .panel_floats = s->columns * PANEL};
    const accel_status status = fill(s, j, &memory, &f);
    arena_release(&memory);
    return status;
}
