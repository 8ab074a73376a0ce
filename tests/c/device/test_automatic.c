/* How "auto" chooses, for a made-up kind of call whose speeds are given. */
#include "../support/support.h"
#include "dispatch/automatic.h"
#include "dispatch/calibration_problems.h"
#include "dispatch/device_files.h"
#include "fake_driver.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The linker puts this in place of the search of /dev. */
bool __wrap_has_gpu_device_file(void) // NOLINT(bugprone-reserved-identifier)
{
    return true;
}

static void use_a_fast_gpu(void)
{
    set_up();
    setenv("ACCEL_OPENCL_LOADER", "/dev/null", 1);
    setenv("ZE_ENABLE_ALT_DRIVERS", "/dev/null", 1);
}

TestSuite(level_zero, .init = use_a_fast_gpu, .fini = tear_down);
TestSuite(opencl, .init = use_a_fast_gpu, .fini = tear_down);

static const call_speed cpu_speed = {{1e-5, 1e-9, 1e-9}};
static call_speed gpu_speed = {{1e-4, 2e-9, 1e-11}};
static bool gpu_is_wrong;
static int samples, problems;

/* It uses the device, so that a fault shows, and then reports the time that the speed gives. */
static accel_status solve(accel_context *c, arena *memory, const accel_matrix *X, bool is_light,
                          timed_call *call)
{
    (void)memory;
    problems++;
    TRY(cluster(c));
    const bool on_cpu = c->target.kind == TARGET_CPU;
    const double values = 100 * (double)X->rows;
    call->size =
        (call_size){{is_light ? 1 : 10, values, is_light ? values : values * (double)X->rows / 64}};
    call->digest = !on_cpu && gpu_is_wrong;
    c->run.seconds = call_seconds(call->size, on_cpu ? cpu_speed : gpu_speed);
    return ACCEL_OK;
}

static const call_kind made_up_calls = {"made-up calls", 1e-9, 1, 1 << 16, solve};

typedef struct {
    double seconds; /* on one CPU thread */
    double sampled_seconds, resident_bytes;
} costs;

static bool estimate(job *j, const table *X, const void *arguments, double sample_limit,
                     call_cost *cost)
{
    (void)j, (void)X;
    const costs *c = arguments;
    *cost = (call_cost){&made_up_calls,
                        {{10, 1000, 1e9 * c->seconds}},
                        .resident_bytes = c->resident_bytes,
                        .sampled_seconds = sample_limit > 0 ? c->sampled_seconds : 0};
    samples += sample_limit > 0;
    return true;
}

static accel_status do_nothing(job *j, const table *X, void *arguments)
{
    (void)j, (void)X, (void)arguments;
    return ACCEL_OK;
}

static bool runs_on(const char *device, const char *reason, costs c)
{
    static const float value = 0;
    const accel_matrix X = accel_matrix_f32(&value, 1, 1);
    const algorithm a = {"call", .run = do_nothing, .has_device_step = true, .estimate = estimate};
    if (accel_context_set_target(context, "auto") != ACCEL_OK ||
        accel_context_set_threads(context, 1) != ACCEL_OK ||
        compute(context, &a, (input){.dense = &X}, &c) != ACCEL_OK)
        return false;
    const accel_run *run = accel_context_last_run(context);
    return strcmp(run->device, device) == 0 && strstr(run->reason, reason);
}

#define ASSERT_RUNS_ON(target, words, ...)                   \
    cr_assert(runs_on(target, words, __VA_ARGS__), "%s: %s", \
              accel_context_last_run(context)->device, accel_context_last_run(context)->reason)

static const costs tiny_call = {.seconds = 0.001}, short_call = {.seconds = 0.3},
                   medium_call = {.seconds = 2}, long_call = {.seconds = 100};

ON_BOTH(starting_the_gpu_counts_until_it_is_ready)
{
    ASSERT_RUNS_ON("cpu", "too little work", short_call);
    cr_assert_eq(driver.steps("") + samples, 0);
    ASSERT_RUNS_ON("cpu", "too little work", medium_call);
    cr_assert_eq(driver.steps("compile") + problems, 0);
    ASSERT_RUNS_ON(driver.target, "enough work", long_call);
    const int solved = problems;
    ASSERT_RUNS_ON(driver.target, "enough work", short_call);
    ASSERT_RUNS_ON("cpu", "too little work", tiny_call);
    cr_assert_eq(problems, solved, "the GPU was timed again");
    cr_assert_eq(driver.violations(), 0);

    ASSERT_OK(accel_context_set_target(context, driver.target));
    lose_the_device();
    cr_assert_eq(driver.live_objects(), 0);
    ASSERT_RUNS_ON("cpu", "too little work", short_call);
}

ON_BOTH(many_calls_together_repay_starting_the_gpu)
{
    int calls = 0;
    for (; calls < 10 && runs_on("cpu", "too little work", medium_call); calls++) {
        cr_assert(context->awaits_start_up);
        credit_start_up(medium_call.seconds);
        ASSERT_RUNS_ON("cpu", "too little work", (costs){.seconds = 0.1});
    }
    cr_assert_eq(calls, 7);
    assert_ran_on(driver.target);
}

static void assert_near(call_speed found, call_speed expected)
{
    for (int i = 0; i < AMOUNTS; i++)
        cr_assert_lt(fabs(found.seconds[i] / expected.seconds[i] - 1), 0.05, "amount %d: %g", i,
                     found.seconds[i]);
}

static const offload_device *find_gpu(void)
{
    target wanted;
    const offload_device *gpu = NULL;
    cr_assert(target_parse(driver.target, &wanted));
    ASSERT_OK(target_find(&context->job, &wanted, 0, &gpu));
    return gpu;
}

ON_BOTH(the_calibration_finds_each_amounts_time)
{
    ASSERT_RUNS_ON(driver.target, "enough work", long_call);
    calibration found;
    cr_assert(calibration_find(context, find_gpu(), &made_up_calls, &found));
    assert_near(found.gpu, gpu_speed);
    cr_assert_lt(fabs(found.cpu.seconds[TERMS] / cpu_speed.seconds[TERMS] - 1), 0.05);
}

/* Returns how many problems it solved, or 255 if the call stayed on the CPU. */
static int problems_in_a_new_process(const char *driver_version, costs c)
{
    const pid_t child = fork();
    if (child == 0) {
        setenv("TEST_GPU_DRIVER_VERSION", driver_version, 1);
        _exit(runs_on(driver.target, "enough work", c) ? problems : 255);
    }
    int outcome;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    return WEXITSTATUS(outcome);
}

ON_BOTH(the_calibration_is_cached_for_each_driver)
{
    setenv("ACCEL_CACHE_DIR", temporary_folder(), 1);
    const int solved = problems_in_a_new_process("1", long_call);
    cr_assert(solved > 0 && solved < 255);
    cr_assert_eq(problems_in_a_new_process("1", medium_call), 0);
    cr_assert_eq(problems_in_a_new_process("2", medium_call), 255);
    cr_assert_eq(problems_in_a_new_process("2", long_call), solved);
    context->device_settings.emulates_float64 = true;
    cr_assert_eq(problems_in_a_new_process("1", long_call), solved);
}

/* The fake GPU is a CPU device, so only the results and the signs can be checked. */
Test(opencl, each_real_kind_gives_the_cpus_results)
{
    use_opencl_shim();
    ASSERT_RUNS_ON("cpu", "too little work", tiny_call);
    const call_kind *const kinds[] = {&kmeans_calls, &search_calls, &boosting_calls,
                                      &prediction_calls};
    for (size_t k = 0; k < COUNT(kinds); k++) {
        call_kind small = *kinds[k];
        small.max_rows = 4096;
        calibration found;
        const char *obstacle;
        ASSERT_OK(calibrate(context, find_gpu(), &small, &found, &obstacle));
        cr_assert(!obstacle && found.results_agree, "%s", small.name);
        for (int i = 0; i < AMOUNTS; i++)
            cr_assert(found.gpu.seconds[i] > 0 && found.cpu.seconds[i] > 0, "%s", small.name);
    }
}

ON_BOTH(a_call_whose_sample_is_quick_opens_no_driver)
{
    ASSERT_RUNS_ON("cpu", "too little work", (costs){.seconds = 100, .sampled_seconds = 0.5});
    cr_assert_eq(driver.steps(""), 0);
}

static void assert_is_timed_once_and_left_alone(const char *reason)
{
    ASSERT_RUNS_ON("cpu", reason, long_call);
    const int steps = driver.steps("");
    ASSERT_RUNS_ON("cpu", reason, long_call);
    cr_assert_eq(driver.steps(""), steps);
    cr_assert_eq(samples, 1);
}

ON_BOTH(a_slow_gpu_is_left_alone)
{
    gpu_speed.seconds[TERMS] = 0.8 * cpu_speed.seconds[TERMS];
    assert_is_timed_once_and_left_alone("the GPU is too slow");
}

ON_BOTH(a_gpu_whose_results_differ_is_left_alone)
{
    gpu_is_wrong = true;
    assert_is_timed_once_and_left_alone("results differed");
}

ON_BOTH(an_integrated_gpu_is_never_opened)
{
    setenv("TEST_GPU_IS_INTEGRATED", "1", 1);
    ASSERT_RUNS_ON("cpu", "the GPU is integrated", long_call);
    cr_assert_eq(driver.steps("compile"), 0);
}

ON_BOTH(input_is_not_streamed)
{
    costs large = long_call;
    large.resident_bytes = 1e15;
    ASSERT_RUNS_ON("cpu", "too large for the GPU's memory", large);
    setenv("ACCEL_DEVICE_MAX_MEMORY", "1000000", 1);
    renew_context();
    large.resident_bytes = 1e6;
    ASSERT_RUNS_ON("cpu", "too large for the GPU's memory", large);
}

ON_BOTH(a_fault_while_the_gpu_is_timed_is_a_fallback)
{
    static const char *const steps[] = {"compile", "allocate", "copy", "wait"};
    for (size_t i = 0; i < COUNT(steps); i++) {
        driver.fail(steps[i], 0);
        ASSERT_RUNS_ON("cpu", "fallback: ", long_call);
        cr_assert_not_null(strstr(accel_context_last_run(context)->reason, driver.target));
        cr_assert_eq(driver.live_objects(), 0);
    }
    ASSERT_RUNS_ON(driver.target, "enough work", long_call);
}

ON_BOTH(a_rejected_source_is_compiled_once)
{
    setenv("TEST_GPU_REJECTS_SOURCE", "1", 1);
    for (int i = 0; i < 2; i++)
        ASSERT_RUNS_ON("cpu", "could not build the kernels", long_call);
    cr_assert_eq(driver.steps("compile"), 1);
}

ON_BOTH(a_forked_child_stays_on_the_cpu)
{
    ASSERT_RUNS_ON(driver.target, "enough work", long_call);
    const pid_t child = fork();
    if (child == 0)
        _exit(runs_on("cpu", "forked", long_call) ? 0 : 2);
    int outcome;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    cr_assert_eq(outcome, 0);
}

static void assert_level_zero_is_passed_over(void)
{
    use_level_zero_driver();
    const fake_driver level_zero = driver;
    use_opencl_shim();
    for (int index = 0; index < 2; index++) {
        accel_context_set_shard(context, &(accel_shard){.gpu_index = index});
        ASSERT_RUNS_ON("opencl:gpu:0", "enough work", long_call);
    }
    cr_assert_eq(level_zero.steps("compile"), 0);
}

Test(opencl, is_chosen_for_a_gpu_under_both)
{
    assert_level_zero_is_passed_over();
}

Test(opencl, is_chosen_before_another_gpu_under_level_zero)
{
    setenv("TEST_OPENCL_PCI_BUS", "4", 1);
    assert_level_zero_is_passed_over();
}

Test(opencl, shards_take_the_usable_gpus_round_robin)
{
    setenv("POCL_DEVICES", "pthread pthread", 1);
    setenv("TEST_OPENCL_FIRST_VERSION", "OpenCL 1.1 old", 1);
    use_opencl_shim();
    for (int index = 0; index < 2; index++) {
        accel_context_set_shard(context, &(accel_shard){.gpu_index = index});
        ASSERT_RUNS_ON("opencl:gpu:1", "enough work", long_call);
    }
}
