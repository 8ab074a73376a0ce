#include "dispatch/calibration.h"

#include "dispatch/device_registry.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/loader.h"
#include "libaccel/ops/nearest_centre.h"

#include <math.h>
#include <pthread.h>

enum {
    COLUMNS = 64,
    CENTRES = 1024,
    /* The test grows until it fills a large GPU, or until it runs long enough to time. */
    FIRST_ROWS = 256,
    MAX_ROWS = 65536,
    GROWTH = 16,
    /* Some drivers finish compiling a kernel at its first launch. */
    REPEATS = 3
};

#define LONG_ENOUGH_SECONDS 0.01

/* An entry is complete before it is counted, so readers take no lock. */
static struct {
    const offload_device *device;
    device_speed speed;
} entries[API_COUNT * MAX_DEVICES];
static _Atomic int entry_count;

bool calibration_find(const offload_device *device, device_speed *speed)
{
    for (int i = 0; i < entry_count; i++)
        if (entries[i].device == device) {
            *speed = entries[i].speed;
            return true;
        }
    return false;
}

/* Evenly spread values in [0, 1), among which few distances nearly tie. */
static void fill(float *values, int64_t count)
{
    uint32_t state = 1;
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = (float)(state >> 8) * 0x1p-24F;
    }
}

/* Measures the best of several kernel times for assigning `rows` rows to their nearest centres. */
static accel_status time_nearest(job *j, arena *memory, int64_t rows, double *seconds)
{
    float *values = arena_alloc(memory, CENTRES + rows, COLUMNS * sizeof *values);
    int32_t *labels = arena_alloc(memory, rows, sizeof *labels);
    TRY(job_check_memory(j, memory));
    const int64_t centre_values = (int64_t)CENTRES * COLUMNS;
    fill(values, centre_values + rows * COLUMNS);
    const accel_matrix view = accel_matrix_f32(values + centre_values, rows, COLUMNS);
    table X;
    TRY(table_from_matrix(j, memory, "X", &view, &X));
    const centres c = centres_create(memory, &X, CENTRES);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < centre_values; i++)
        c.values[i] = values[i];

    void *state = NULL;
    const nearest_problem problem = {.X = &X, .centres = CENTRES, .magnitude = 1, .once = true};
    TRY(device_nearest.open(j, memory, &problem, &state));
    *seconds = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double before = seconds_now();
        TRY(device_nearest.assign(j, state, &c, false, labels));
        *seconds = fmin(*seconds, seconds_now() - before);
    }
    return ACCEL_OK;
}

static accel_status time_device(job *j, arena *memory, const offload_device *device,
                                device_speed *speed)
{
    TRY(device_open(j, device, (session_settings){0}));
    double seconds = 0;
    for (int64_t rows = FIRST_ROWS; rows <= MAX_ROWS && seconds < LONG_ENOUGH_SECONDS;
         rows *= GROWTH) {
        TRY(time_nearest(j, memory, rows, &seconds));
        speed->terms_per_second = (double)rows * COLUMNS * CENTRES / seconds;
    }
    speed->bytes_per_second = reference_speed.bytes_per_second;
    return ACCEL_OK;
}

/* The job has no callbacks, so none of the caller's code runs under the lock. */
static accel_status add_entry(job *j, const offload_device *device, device_speed *speed)
{
    job quiet = {.kernels = j->kernels,
                 .backend = &device_backend,
                 .threads = j->threads,
                 .thread_budget = j->thread_budget,
                 .run_tasks = j->run_tasks};
    arena memory = {0};
    const accel_status status = time_device(&quiet, &memory, device, speed);
    device_close(quiet.session, status);
    arena_release(&memory);
    if (status != ACCEL_OK)
        return job_fail(j, status, "%s", quiet.error);
    entries[entry_count].device = device;
    entries[entry_count].speed = *speed;
    entry_count++;
    return ACCEL_OK;
}

accel_status calibrate(job *j, const offload_device *device, device_speed *speed)
{
    /* Threads that timed one device together would each find it slow. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (drivers_are_inherited())
        return job_fail(j, ACCEL_DEVICE_FAILURE, FORKED_PROBLEM);
    if (calibration_find(device, speed))
        return ACCEL_OK;
    pthread_mutex_lock(&lock);
    const accel_status status =
        calibration_find(device, speed) ? ACCEL_OK : add_entry(j, device, speed);
    pthread_mutex_unlock(&lock);
    return status;
}
