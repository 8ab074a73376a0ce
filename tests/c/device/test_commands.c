/* The runtime's queues and float64, on both APIs. The fake Level Zero driver runs each command as
 * late as it may, so a missing dependency gives a wrong result there. */
#include "../support/support.h"
#include "dispatch/computation.h"
#include "fake_driver.h"
#include "libaccel/opencl/runtime/float64_check.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUFFERS = 4,
    WORD = sizeof(uint32_t),
    WORDS = 300000,
    MEGABYTE = 1 << 20
};

/* The staging buffers are a 256th of the memory, so these copies exceed them. */
static void use_a_small_gpu(void)
{
    setenv("TEST_GPU_MEMORY", "100000000", 1);
    set_up();
}

TestSuite(level_zero, .init = use_a_small_gpu, .fini = tear_down);
TestSuite(opencl, .init = use_a_small_gpu, .fini = tear_down);

typedef accel_status (*device_work)(job *j, const table *X, void *arguments);

static accel_status run(device_work work, void *arguments, session_cache *cache)
{
    static const float value = 0;
    const accel_matrix X = accel_matrix_f32(&value, 1, 1);
    const algorithm a = {"call", .run = work, .has_device_step = true, .cache = cache};
    return compute(context, &a, (input){.dense = &X}, arguments);
}

static int64_t below(int64_t limit)
{
    return (int64_t)(uniform() * (double)limit);
}

typedef struct {
    device_event event;
    uint32_t *found, *expected;
    int64_t bytes;
} pending_fetch;

/* Every command also acts at once on the host's model of the buffers. */
static accel_status run_random_commands(job *j, const table *X, void *arguments)
{
    (void)X, (void)arguments;
    enum {
        COMMANDS = 600
    };
    device_buffer *buffers[BUFFERS];
    uint32_t *models[BUFFERS], next_value = 1;
    for (int i = 0; i < BUFFERS; i++) {
        models[i] = scratch(WORDS, WORD);
        TRY(device_allocate(j, "the words", (int64_t)WORDS * WORD, &buffers[i]));
        TRY(device_fill(j, buffers[i], 0, (int64_t)WORDS * WORD, 0));
    }
    pending_fetch fetches[COMMANDS];
    int fetched = 0, checked = 0;
    for (int i = 0; i <= COMMANDS; i++) {
        const int64_t which = below(BUFFERS), action = below(40);
        const int64_t count = 1 + below(below(2) ? WORDS : 100), first = below(WORDS - count + 1);
        uint32_t *model = models[which] + first;
        if (i == COMMANDS || (action == 0 && checked < fetched)) {
            const int end = i == COMMANDS ? fetched : checked + 1 + (int)below(fetched - checked);
            TRY(device_wait(j, fetches[end - 1].event));
            for (const pending_fetch *f = fetches + checked; checked < end; checked++, f++)
                cr_assert(same_bytes(f->found, f->expected, (size_t)f->bytes), "fetch %d", checked);
        } else if (action < 16) {
            for (int64_t k = 0; k < count; k++)
                model[k] = next_value++;
            TRY(device_write(j, buffers[which], first * WORD, model, count * WORD));
        } else if (action < 34) {
            for (int64_t k = 0; k < count; k++)
                model[k] = next_value;
            TRY(device_fill(j, buffers[which], first * WORD, count * WORD, next_value++));
        } else {
            uint32_t *found = scratch(count, WORD), *expected = scratch(count, WORD);
            memcpy(expected, model, (size_t)count * WORD);
            TRY(device_fetch(j, buffers[which], first * WORD, found, count * WORD));
            fetches[fetched++] =
                (pending_fetch){device_last_event(j), found, expected, count * WORD};
        }
    }
    return ACCEL_OK;
}

ON_BOTH(commands_take_effect_in_order)
{
    for (int call = 0; call < 2; call++)
        ASSERT_OK(run(run_random_commands, NULL, NULL));
    assert_works_and_holds_nothing();
}

/* Enqueues launches that claim to be as long as a launch may be. */
static accel_status launch_long_kernels(job *j, device_buffer *buffer, int count)
{
    const kernel_argument arguments[] = {
        {.buffer = buffer}, long_argument(0), long_argument(1), {.integer = 7}};
    for (int i = 0; i < count; i++)
        TRY(device_launch(j, &(kernel_launch){"fill_words", 1, arguments, .argument_count = 4,
                                              .terms = j->session->launch_terms}));
    return ACCEL_OK;
}

static accel_status copy_behind_kernels(job *j, const table *X, void *arguments)
{
    (void)X, (void)arguments;
    const int64_t bytes = device_staging_bytes(j);
    device_buffer *busy, *idle;
    TRY(device_allocate(j, "the words", bytes, &busy));
    TRY(device_allocate(j, "the words", bytes, &idle));
    TRY(launch_long_kernels(j, busy, 100));
    for (int i = 0; i < 5; i++)
        TRY(device_write(j, idle, 0, scratch(bytes, 1), bytes));
    cr_assert_eq(driver.steps("copy"), 5);
    cr_assert_leq(driver.steps("launch"), 8, "the copies waited for the kernels");
    TRY(device_finish(j));
    cr_assert_eq(j->session->counts.waits - j->session->counts.staging_waits, 1);
    return ACCEL_OK;
}

Test(level_zero, a_copy_passes_kernels_that_do_not_use_its_buffer)
{
    use_level_zero_driver();
    ASSERT_OK(run(copy_behind_kernels, NULL, NULL));
    cr_assert_eq(driver.steps("launch"), 100);
}

static accel_status interrupt_kernels(job *j, const table *X, void *is_cancelled)
{
    (void)X;
    device_buffer *buffer;
    uint32_t word;
    TRY(device_allocate(j, "the words", WORD, &buffer));
    TRY(launch_long_kernels(j, buffer, 1000));
    TRY(device_fetch(j, buffer, 0, &word, WORD));
    if (*(bool *)is_cancelled)
        j->cancelled = true;
    else
        driver.fail("wait", 0);
    return device_finish(j);
}

/* That driver finishes nothing until it is awaited, so all of the work is still to do. */
Test(level_zero, an_error_drops_the_work_that_the_driver_does_not_hold)
{
    use_level_zero_driver();
    ASSERT_STATUS(run(interrupt_kernels, &(bool){true}, NULL), ACCEL_CANCELLED);
    cr_assert_eq(driver.steps("launch"), 8);
    cr_assert_eq(driver.live_objects(), OBJECTS_OF_A_PROGRAM);
    ASSERT_STATUS(run(interrupt_kernels, &(bool){false}, NULL), ACCEL_DEVICE_FAILURE);
    cr_assert_eq(driver.steps("launch"), 16);
    cr_assert_eq(driver.live_objects(), 0);
    assert_works_and_holds_nothing();
}

/* Keeps a buffer of this size, and uses a small one besides. */
static accel_status keep_a_buffer(job *j, const table *X, void *megabytes)
{
    (void)X;
    device_buffer *buffer;
    if (!j->session->cached_state) {
        TRY(device_allocate(j, "the words", *(int64_t *)megabytes * MEGABYTE, &buffer));
        j->session->cached_state = buffer;
        device_keep_buffers(j);
    }
    return device_allocate(j, "the words", MEGABYTE, &buffer);
}

static void keep(int64_t megabytes, session_cache *cache)
{
    ASSERT_OK(run(keep_a_buffer, &megabytes, cache));
}

ON_BOTH(idle_sessions_give_way_oldest_first)
{
    setenv("ACCEL_DEVICE_MAX_MEMORY", "100000000", 1);
    renew_context();
    ASSERT_OK(accel_context_set_target(context, driver.target));
    session_cache first = NULL, second = NULL, third = NULL;
    keep(10, &first);
    keep(10, &second);
    const int objects = driver.live_objects();
    for (int i = 0; i < 200; i++)
        keep(10, &first);
    cr_assert_eq(driver.live_objects(), objects);
    keep(10, &third);
    cr_assert(first && !second && third, "they may hold a quarter of the memory");
    keep(55, NULL);
    cr_assert(!first && third, "a call leaves a quarter free");
    keep(90, &second);
    cr_assert(second && !third, "the last one stays, whatever its size");
    lose_the_device();
    cr_assert(!second);
    assert_works_and_holds_nothing();
}

static char last_line[2 * MESSAGE_BYTES];

static void remember_float64(void *user, accel_log_level level, const char *line)
{
    (void)user, (void)level;
    if (strstr(line, "float64"))
        (void)snprintf(last_line, sizeof last_line, "%s", line);
}

static accel_status compare_float64(job *j, const table *X, void *arguments)
{
    (void)X, (void)arguments;
    bool is_exact;
    TRY(float64_check(j, 500000, &is_exact));
    cr_assert(is_exact, "%s", last_line);
    return ACCEL_OK;
}

/* The Level Zero device has no float64, and the OpenCL one has. */
ON_BOTH(float64_has_the_hosts_bits)
{
    ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_DEBUG, remember_float64, NULL));
    ASSERT_OK(run(compare_float64, NULL, NULL));
    const bool native = strstr(driver.target, "opencl");
    cr_assert_not_null(strstr(last_line, native ? "native" : "emulated"), "%s", last_line);
}

Test(level_zero, uses_float64_where_the_device_has_it)
{
    setenv("TEST_GPU_HAS_FLOAT64", "1", 1);
    use_level_zero_driver();
    ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_DEBUG, remember_float64, NULL));
    ASSERT_OK(run(compare_float64, NULL, NULL));
    cr_assert_not_null(strstr(last_line, "native"), "%s", last_line);
}

Test(level_zero, float64_that_differs_from_the_hosts_is_emulated)
{
    setenv("TEST_GPU_HAS_FLOAT64", "1", 1);
    setenv("TEST_GPU_SKIPPED_LAUNCHES", "1", 1);
    use_level_zero_driver();
    ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_DEBUG, remember_float64, NULL));
    ASSERT_OK(run(compare_float64, NULL, NULL));
    cr_assert_not_null(strstr(last_line, "emulated"), "%s", last_line);
}
