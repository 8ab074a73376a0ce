#include "dispatch/calibration.h"

#include "dispatch/topology.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

enum {
    /* The problem grows until it runs long enough to time, or has its kind's most rows. */
    FIRST_ROWS = 1024,
    GROWTH = 4,
    /* Some drivers finish compiling a kernel at its first launch. */
    REPEATS = 2,
    MAX_RECORDS = 256
};

#define LONG_ENOUGH_SECONDS 0.025
/* However noisy the times, an amount accounts for this much of the call in which it dominates. */
#define MIN_SHARE 0.1

call_speed uncalibrated_cpu_speed(const call_kind *kind, int threads)
{
    return (call_speed){{[TERMS] = kind->term_seconds / threads}};
}

/* ---- Records ---- */

typedef struct {
    const offload_device *gpu;
    const call_kind *kind;
    const host_kernels *kernels;
    int threads;
    session_settings settings;
    calibration found;
} record;

/* It is held while calibrating, because threads that did so together would each find the machine
 * slow. A record is complete before it is counted, so readers take no lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static record records[MAX_RECORDS];
static _Atomic int record_count;

static void add_record(const accel_context *c, const offload_device *gpu, const call_kind *kind,
                       const calibration *found)
{
    if (record_count == MAX_RECORDS)
        return;
    records[record_count] =
        (record){gpu, kind, c->kernels, c->job.threads, c->device_settings, *found};
    record_count++;
}

/* The key's environment is null if memory ran out. */
static program_key key_for(const accel_context *c, arena *memory, const offload_device *gpu,
                           const call_kind *kind)
{
    const program_key *program = &gpu->holders[FLOAT64_EMULATED].key;
    const session_settings *s = &c->device_settings;
    return (program_key){
        arena_format(memory,
                     "calibration of %s\nlibaccel %s\n%s, %s, %d threads\n%s\n%" PRId64 " %" PRId64
                     " %d %d",
                     kind->name, accel_version(), host_topology()->model, c->kernels->isa,
                     c->job.threads, program->environment, s->max_buffer, s->max_memory,
                     s->emulates_float64, s->uses_clblast),
        program->source};
}

static bool load(const accel_context *c, const offload_device *gpu, const call_kind *kind,
                 calibration *found)
{
    arena memory = {0};
    const program_key key = key_for(c, &memory, gpu, kind);
    const byte_span stored = key.environment ? program_cache_load(&key, &memory) : (byte_span){0};
    if (stored.count == sizeof *found)
        memcpy(found, stored.bytes, sizeof *found);
    arena_release(&memory);
    return stored.count == sizeof *found;
}

static void store(const accel_context *c, const offload_device *gpu, const call_kind *kind,
                  const calibration *found)
{
    arena memory = {0};
    const program_key key = key_for(c, &memory, gpu, kind);
    if (key.environment)
        (void)program_cache_store(&key, (byte_span){(const uint8_t *)found, sizeof *found});
    arena_release(&memory);
}

bool calibration_find(const accel_context *c, const offload_device *gpu, const call_kind *kind,
                      calibration *found)
{
    const job *j = &c->job;
    for (const record *r = records, *end = r + record_count; r < end; r++)
        if (r->gpu == gpu && r->kind == kind && r->kernels == j->kernels &&
            r->threads == j->threads && same_session_settings(r->settings, c->device_settings)) {
            *found = r->found;
            return true;
        }
    if (!load(c, gpu, kind, found))
        return false;
    if (pthread_mutex_trylock(&lock) == 0) {
        add_record(c, gpu, kind, found);
        pthread_mutex_unlock(&lock);
    }
    return true;
}

/* ---- Measuring ---- */

/* One device's part. Each amount has the call in which it dominates: STEPS the smallest, VALUES the
 * light one, and TERMS the largest. */
typedef struct {
    accel_context context;
    int64_t rows;
    timed_call calls[AMOUNTS];
} measurement;

/* The calls use the caller's threads and can be cancelled, but are not logged. */
static void start_measurement(measurement *m, const accel_context *c, const char *target_name)
{
    *m = (measurement){.context = {.threads = c->job.threads,
                                   .thread_budget = c->job.thread_budget,
                                   .device_settings = c->device_settings,
                                   .kernels = c->kernels,
                                   .callbacks = c->callbacks}};
    m->context.callbacks.log = NULL;
    m->context.callbacks.progress = NULL;
    m->context.device_settings.profiled = false;
    target_parse(target_name, &m->context.target);
}

static accel_status time_call(job *j, measurement *m, const call_kind *kind, const float *values,
                              amount which)
{
    const accel_matrix X = accel_matrix_f32(values, m->rows, kind->columns);
    timed_call *best = &m->calls[which];
    for (int i = 0; i < REPEATS; i++) {
        timed_call call = {0};
        arena memory = {0};
        context_clear_error(&m->context);
        const accel_status status = kind->run(&m->context, &memory, &X, which == VALUES, &call);
        arena_release(&memory);
        call.seconds = m->context.run.seconds;
        if (status != ACCEL_OK)
            return job_fail(j, status, "%s", m->context.error_info.cause);
        if (i == 0 || call.seconds < best->seconds)
            *best = call;
    }
    return ACCEL_OK;
}

/* Solves the three calls' equations by the Gauss-Seidel method. */
static call_speed fit_speed(const timed_call calls[AMOUNTS])
{
    call_speed speed = {0};
    for (int pass = 0; pass < 8; pass++)
        for (int i = 0; i < AMOUNTS; i++) {
            speed.seconds[i] = 0;
            const double rest = calls[i].seconds - call_seconds(calls[i].size, speed);
            speed.seconds[i] = fmax(rest, MIN_SHARE * calls[i].seconds) / calls[i].size.amounts[i];
        }
    return speed;
}

static void fill_uniformly(float *values, int64_t begin, int64_t end, uint32_t *state)
{
    for (int64_t i = begin; i < end; i++) {
        *state = *state * 1664525 + 1013904223;
        values[i] = (float)(*state >> 8) * 0x1p-24F;
    }
}

static bool needs_more_rows(const measurement *m, const call_kind *kind)
{
    return m->rows < kind->max_rows &&
           (m->rows <= FIRST_ROWS || m->calls[TERMS].seconds < LONG_ENOUGH_SECONDS);
}

static accel_status measure(accel_context *c, arena *memory, const offload_device *gpu,
                            const call_kind *kind, calibration *found)
{
    job *j = &c->job;
    measurement *both = arena_alloc(memory, 2, sizeof *both), *on_gpu = both, *on_cpu = both + 1;
    float *values = arena_alloc(memory, kind->max_rows * kind->columns, sizeof *values);
    TRY(job_check_memory(j, memory));
    start_measurement(on_gpu, c, gpu->info.filter_string);
    start_measurement(on_cpu, c, "cpu");
    *found = (calibration){.results_agree = true};
    uint32_t state = 1;
    for (int64_t rows = FIRST_ROWS, filled = 0;
         needs_more_rows(on_gpu, kind) || needs_more_rows(on_cpu, kind); rows *= GROWTH) {
        fill_uniformly(values, filled, rows * kind->columns, &state);
        filled = rows * kind->columns;
        for (measurement *m = both; m < both + 2; m++) {
            if (!needs_more_rows(m, kind))
                continue;
            m->rows = rows;
            TRY(time_call(j, m, kind, values, TERMS));
            if (rows == FIRST_ROWS)
                m->calls[STEPS] = m->calls[TERMS];
        }
        if (on_gpu->rows == on_cpu->rows)
            found->results_agree &= on_gpu->calls[TERMS].digest == on_cpu->calls[TERMS].digest;
    }
    TRY(time_call(j, on_gpu, kind, values, VALUES));
    TRY(time_call(j, on_cpu, kind, values, VALUES));
    found->gpu = fit_speed(on_gpu->calls);
    found->cpu = fit_speed(on_cpu->calls);
    return ACCEL_OK;
}

accel_status calibrate(accel_context *c, const offload_device *gpu, const call_kind *kind,
                       calibration *found, const char **obstacle)
{
    *obstacle = pthread_mutex_trylock(&lock) == 0 ? NULL : "another call is timing the GPU";
    if (*obstacle)
        return ACCEL_OK;
    arena memory = {0};
    const accel_status status = measure(c, &memory, gpu, kind, found);
    arena_release(&memory);
    if (status == ACCEL_OK) {
        add_record(c, gpu, kind, found);
        store(c, gpu, kind, found);
    }
    pthread_mutex_unlock(&lock);
    if (status != ACCEL_OUT_OF_MEMORY)
        return status;
    /* The call itself may need less. */
    context_clear_error(c);
    *obstacle = "too little memory to time the GPU";
    return ACCEL_OK;
}
