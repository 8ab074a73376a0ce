/* How "auto" chooses, for calls whose costs are given. */
#include "../support/support.h"
#include "dispatch/computation.h"
#include "dispatch/device_files.h"
#include "fake_driver.h"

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
    setenv("TEST_GPU_SKIPPED_LAUNCHES", "1000", 1);
}

TestSuite(level_zero, .init = use_a_fast_gpu, .fini = tear_down);
TestSuite(opencl, .init = use_a_fast_gpu, .fini = tear_down);

typedef struct {
    call_cost cost;
    double sampled_seconds;
} costs;

static int samples;

static bool estimate(job *j, const table *X, const void *arguments, bool sampled, call_cost *cost)
{
    (void)j, (void)X;
    const costs *c = arguments;
    *cost = c->cost;
    if (sampled && c->sampled_seconds > 0)
        cost->cpu_seconds = c->sampled_seconds;
    samples += sampled;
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
        compute(context, &a, (input){.dense = &X}, &c) != ACCEL_OK)
        return false;
    const accel_run *run = accel_context_last_run(context);
    return strcmp(run->device, device) == 0 && strstr(run->reason, reason);
}

#define ASSERT_RUNS_ON(target, words, ...)                   \
    cr_assert(runs_on(target, words, __VA_ARGS__), "%s: %s", \
              accel_context_last_run(context)->device, accel_context_last_run(context)->reason)

static const costs short_call = {.cost = {.cpu_seconds = 1, .device_terms = 1e6}};
static const costs long_call = {.cost = {.cpu_seconds = 100, .device_terms = 1e11}};

ON_BOTH(starting_the_gpu_counts_until_it_is_ready)
{
    ASSERT_RUNS_ON("cpu", "too little work", short_call);
    cr_assert_eq(driver.steps("") + samples, 0);
    ASSERT_RUNS_ON(driver.target, "enough work", long_call);
    const int launches = driver.steps("launch");
    ASSERT_RUNS_ON(driver.target, "enough work", short_call);
    cr_assert_eq(driver.steps("launch"), launches, "the GPU was timed again");
    cr_assert_eq(driver.violations(), 0);

    ASSERT_OK(accel_context_set_target(context, driver.target));
    lose_the_device();
    cr_assert_eq(driver.live_objects(), 0);
    ASSERT_RUNS_ON("cpu", "too little work", short_call);
}

ON_BOTH(a_call_whose_sample_is_quick_opens_no_driver)
{
    ASSERT_RUNS_ON("cpu", "too little work", (costs){long_call.cost, .sampled_seconds = 1});
    cr_assert_eq(driver.steps(""), 0);
}

ON_BOTH(a_slow_gpu_is_timed_once_and_left_alone)
{
    setenv("TEST_GPU_LAUNCH_MILLISECONDS", "20", 1);
    ASSERT_RUNS_ON("cpu", "the GPU is too slow", long_call);
    const int steps = driver.steps("");
    ASSERT_RUNS_ON("cpu", "the GPU is too slow", long_call);
    cr_assert_eq(driver.steps(""), steps);
    cr_assert_eq(samples, 1);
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
    large.cost.resident_bytes = 1e15;
    ASSERT_RUNS_ON("cpu", "too large for the GPU's memory", large);
    setenv("ACCEL_DEVICE_MAX_MEMORY", "1000000", 1);
    renew_context();
    large.cost.resident_bytes = 1e6;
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
