/* Both runtimes, on a GPU that fails, is too small, or is shared among threads. */
#include "../support/support.h"
#include "fake_driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4
};

TestSuite(level_zero, .init = set_up, .fini = tear_down);
TestSuite(opencl, .init = set_up, .fini = tear_down);

/* Each round starts with no program, so the steps of opening the device fail too. */
ON_BOTH(every_step_can_fail_without_a_leak)
{
    int failures = 0;
    lose_the_device();
    for (int step = 0;; step++) {
        driver.fail("", step);
        const accel_status status = cluster(context);
        if (driver.fail("", -1))
            break;
        /* Only the cache needs a program's binary. */
        if (status == ACCEL_OK) {
            lose_the_device();
            continue;
        }
        ASSERT_STATUS(status, ACCEL_DEVICE_FAILURE);
        assert_device_error_has(" could not ");
        cr_assert_eq(driver.live_objects(), 0, "after step %d", step);
        failures++;
    }
    cr_assert_gt(failures, 20);
    assert_works_and_holds_nothing();
}

ON_BOTH(a_source_that_the_driver_rejects_is_tried_once)
{
    setenv("TEST_GPU_REJECTS_SOURCE", "1", 1);
    ASSERT_STATUS(cluster(context), ACCEL_DEVICE_FAILURE);
    assert_device_error_has("was asked to fail this build");
    char *first = strdup(accel_context_error(context));
    const int steps = driver.steps("");

    renew_context();
    ASSERT_OK(accel_context_set_target(context, driver.target));
    ASSERT_STATUS(cluster(context), ACCEL_DEVICE_FAILURE);
    cr_assert_str_eq(accel_context_error(context), first);
    ASSERT_OK(accel_context_set_host_fallback(context, true));
    ASSERT_OK(cluster(context));
    cr_assert_not_null(strstr(accel_context_last_run(context)->reason, first));
    cr_assert_eq(driver.steps(""), steps);
    cr_assert_eq(driver.steps("compile"), 1);
    cr_assert_eq(driver.live_objects(), 0);
    free(first);
}

ON_BOTH(a_failure_gives_its_device_and_its_cause_apart)
{
    setenv("TEST_GPU_LOCAL_BYTES", "1024", 1);
    ASSERT_STATUS(cluster(context), ACCEL_UNSUPPORTED);
    const accel_error_info *info = accel_context_error_info(context);
    cr_assert_eq(info->origin, ACCEL_ORIGIN_DEVICE);
    cr_assert_str_eq(info->device, driver.target);
    char joined[1024];
    (void)snprintf(joined, sizeof joined, "%s: %s", info->device, info->cause);
    cr_assert_str_eq(joined, accel_context_error(context));

    ASSERT_OK(accel_context_set_host_fallback(context, true));
    ASSERT_OK(cluster(context));
    cr_assert_null(accel_context_error_info(context));
}

static _Atomic int failed_calls, wrong_calls;

static void *cluster_often(void *unused)
{
    accel_context *own;
    accel_context_create(&own);
    accel_context_set_target(own, driver.target);
    for (int i = 0; i < 30; i++) {
        const accel_status status = cluster(own);
        failed_calls += status == ACCEL_DEVICE_FAILURE;
        wrong_calls += status != ACCEL_OK && status != ACCEL_DEVICE_FAILURE;
    }
    accel_context_destroy(own);
    return unused;
}

ON_BOTH(threads_share_a_program_and_outlive_its_loss)
{
    pthread_t threads[THREADS];
    /* LLVM gives the thread that starts it a signal stack, which ASan cannot free as it ends. */
    lose_the_device();
    driver.fail("wait", 50);
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, cluster_often, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(wrong_calls, 0);
    cr_assert(failed_calls >= 1 && failed_calls <= THREADS, "%d", failed_calls);
    assert_works_and_holds_nothing();
    cr_assert_eq(driver.steps("compile"), 3);
}

ON_BOTH(a_kernel_is_held_to_its_own_limits)
{
    setenv("TEST_GPU_LOCAL_BYTES", "1024", 1);
    ASSERT_STATUS(cluster(context), ACCEL_UNSUPPORTED);
    assert_device_error_has("bytes of local memory; the device has 1024");
    setenv("TEST_GPU_KERNEL_GROUP", "16", 1);
    const int launches = driver.steps("launch");
    ASSERT_STATUS(cluster(context), ACCEL_UNSUPPORTED);
    assert_device_error_has("the device allows it 16");
    cr_assert_eq(driver.steps("launch"), launches);
    cr_assert_eq(driver.live_objects(), OBJECTS_OF_A_PROGRAM);
    cr_assert_eq(driver.violations(), 0);
}

static pid_t child = -1;

static void fork_once_the_device_is_open(void *user, accel_log_level level, const char *line)
{
    (void)user, (void)level;
    if (child < 0 && strstr(line, "the kernels were"))
        child = fork();
}

/* A fake driver ends any child that calls it, with a status of 1. */
ON_BOTH(a_child_forked_during_a_call_leaves_the_device_alone)
{
    ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_DEBUG, fork_once_the_device_is_open, NULL));
    const accel_status status = cluster(context);
    if (child == 0) {
        const bool refused = status == ACCEL_DEVICE_FAILURE &&
                             cluster(context) == ACCEL_DEVICE_FAILURE &&
                             strstr(accel_context_error(context), "forked");
        _exit(refused ? 0 : 2);
    }
    ASSERT_OK(status);
    int outcome;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    cr_assert_eq(outcome, 0);
    assert_works_and_holds_nothing();
}

/* The loader wraps every handle when it has several drivers, as for a GPU beside an NPU. */
Test(level_zero, works_when_the_loader_wraps_handles)
{
    setenv("ZE_ENABLE_LOADER_INTERCEPT", "1", 1);
    use_level_zero_driver();
    assert_works_and_holds_nothing();
}
