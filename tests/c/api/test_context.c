/* Contexts: targets, devices, errors, and the defaults from the environment. */
#include "../support/support.h"

#include <criterion/redirect.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(contexts, .init = set_up, .fini = tear_down);

static accel_status compute(void)
{
    accel_matrix X = blobs(ACCEL_FLOAT32, 6, 2, 2, 1);
    accel_dbscan_options options;
    accel_dbscan_options_init(&options, sizeof options);
    int64_t labels[6];
    return accel_dbscan(context, &X, &options, labels, NULL);
}

static accel_run last_run(void)
{
    const accel_run *run = accel_context_last_run(context);
    return run ? *run : (accel_run){"", "", "", -1};
}

static void assert_mentions(const char *text, const char *part)
{
    cr_assert(strstr(text, part), "\"%s\" does not mention \"%s\"", text, part);
}

Test(contexts, the_version_is_three_numbers)
{
    char rest[2];
    const char *version = accel_version();
    cr_assert_eq(strspn(version, "0123456789."), strlen(version));
    cr_assert_eq(sscanf(version, "%*[0-9].%*[0-9].%1[0-9]", rest), 1);
}

Test(contexts, each_status_has_its_own_words)
{
    for (accel_status status = ACCEL_OK; status <= ACCEL_BAD_FILE; status++)
        for (accel_status other = ACCEL_OK; other < status; other++)
            cr_assert_str_neq(accel_status_string(status), accel_status_string(other));
}

Test(contexts, a_new_one_has_no_history)
{
    renew_context();
    cr_assert_str_empty(accel_context_error(context));
    cr_assert_null(accel_context_last_run(context));
}

Test(contexts, small_work_stays_on_the_cpu_by_default)
{
    renew_context();
    ASSERT_OK(compute());
    assert_ran_on("cpu");
    cr_assert_str_neq(last_run().reason, "requested");
}

Test(contexts, the_last_run_says_where_and_why)
{
    for (int index = 0; index < TARGET_COUNT; index++) {
        const char *target = use_target(index);
        ASSERT_OK(compute());
        assert_ran_on(target);
        assert_mentions(last_run().description, target);
        cr_assert_str_eq(last_run().reason, "requested");
        cr_assert(last_run().seconds >= 0);
    }
}

Test(contexts, accepts_well_spelt_targets_whether_or_not_they_exist)
{
    const char *targets[] = {"auto",        "cpu",          "gpu",           "gpu:0",
                             "gpu:17",      "opencl:gpu:0", "opencl:cpu:12", "level_zero:gpu:0",
                             MISSING_DEVICE};
    for (size_t i = 0; i < COUNT(targets); i++)
        cr_assert_eq(accel_context_set_target(context, targets[i]), ACCEL_OK, "%s", targets[i]);
}

Test(contexts, a_misspelt_target_is_refused_and_changes_nothing)
{
    const char *targets[] = {"",
                             "gpuu",
                             "gpu:",
                             "gpu:-1",
                             "gpu:x",
                             "gpu:0:0",
                             "gpu:0 ",
                             "auto:0",
                             "gpu:99999999999999999999",
                             "opencl::0",
                             "opencl:tpu:0",
                             "opencl:gpu:0:1",
                             "vulkan:gpu:0"};
    const char *device = use_target(1);
    for (size_t i = 0; i < COUNT(targets); i++) {
        cr_assert_eq(accel_context_set_target(context, targets[i]), ACCEL_INVALID_ARGUMENT, "'%s'",
                     targets[i]);
        assert_mentions(accel_context_error(context), targets[i]);
    }
    ASSERT_INVALID(accel_context_set_target(context, NULL));
    ASSERT_OK(compute());
    assert_ran_on(device);
}

Test(contexts, a_missing_device_is_an_error_that_lists_the_others)
{
    ASSERT_OK(compute());
    ASSERT_OK(accel_context_set_target(context, MISSING_DEVICE));
    ASSERT_STATUS(compute(), ACCEL_NO_SUCH_DEVICE);
    assert_mentions(accel_context_error(context), MISSING_DEVICE);
    assert_mentions(accel_context_error(context), test_device());
    cr_assert_null(accel_context_last_run(context));

    use_target(0);
    ASSERT_OK(compute());
}

Test(contexts, host_fallback_gives_its_reason)
{
    ASSERT_OK(accel_context_set_target(context, MISSING_DEVICE));
    ASSERT_OK(accel_context_set_host_fallback(context, true));
    ASSERT_OK(compute());
    assert_ran_on("cpu");
    assert_mentions(last_run().reason, MISSING_DEVICE);

    ASSERT_OK(accel_context_set_host_fallback(context, false));
    ASSERT_STATUS(compute(), ACCEL_NO_SUCH_DEVICE);
}

Test(contexts, every_listed_device_is_a_target)
{
    const accel_device *device;
    ASSERT_OK(accel_get_device(context, 0, &device));
    cr_assert_str_eq(device->filter_string, "cpu");
    cr_assert(device->fp64);

    bool found_test_device = false;
    size_t count = 0;
    for (; accel_get_device(context, count, &device) == ACCEL_OK; count++) {
        cr_assert(device->name[0] && device->vendor && device->driver && device->memory > 0);
        ASSERT_OK(accel_context_set_target(context, device->filter_string));
        found_test_device |= strcmp(device->filter_string, test_device()) == 0;
    }
    cr_assert(found_test_device);
    ASSERT_STATUS(accel_get_device(context, count, &device), ACCEL_NO_SUCH_DEVICE);
    ASSERT_INVALID(accel_get_device(context, 0, NULL));
}

Test(contexts, limits_its_threads)
{
    ASSERT_OK(accel_context_set_threads(context, 1));
    ASSERT_INVALID(accel_context_set_threads(context, -1));
    ASSERT_OK(compute());
    assert_mentions(last_run().description, " 1 thread");
}

Test(contexts, defaults_come_from_the_environment)
{
    setenv("ACCEL_TARGET", test_device(), 1);
    setenv("ACCEL_NUM_THREADS", "1", 1);
    setenv("ACCEL_ISA", "baseline", 1);
    renew_context();
    ASSERT_OK(compute());
    assert_ran_on(test_device());

    use_target(0);
    ASSERT_OK(compute());
    assert_mentions(last_run().description, "CPU [cpu, baseline, 1 thread");
}

Test(contexts, a_malformed_default_fails_the_computation_and_is_named)
{
    const char *variables[] = {"ACCEL_TARGET", "ACCEL_NUM_THREADS", "ACCEL_ISA"};
    for (size_t i = 0; i < COUNT(variables); i++) {
        setenv(variables[i], "nonsense", 1);
        renew_context();
        ASSERT_INVALID(compute());
        assert_mentions(accel_context_error(context), variables[i]);
        cr_assert_eq(accel_context_error_info(context)->origin, ACCEL_ORIGIN_ENVIRONMENT);
        unsetenv(variables[i]);
    }
}

Test(contexts, error_info_describes_only_the_last_call)
{
    cr_assert_null(accel_context_error_info(NULL));
    setenv("ACCEL_TARGET", "nonsense", 1);
    renew_context();
    cr_assert_null(accel_context_error_info(context));
    ASSERT_INVALID(compute());

    /* An argument stays the origin, even if its text looks like a variable's or a device's name. */
    ASSERT_INVALID(accel_context_set_target(context, "opencl: ACCEL_TARGET"));
    const accel_error_info *info = accel_context_error_info(context);
    cr_assert_eq(info->origin, ACCEL_ORIGIN_CALL);
    cr_assert_null(info->device);
    cr_assert_str_eq(info->cause, accel_context_error(context));

    use_target(0);
    ASSERT_OK(compute());
    cr_assert_null(accel_context_error_info(context));
}

Test(contexts, a_setting_replaces_a_malformed_default)
{
    setenv("ACCEL_TARGET", "nonsense", 1);
    setenv("ACCEL_NUM_THREADS", "nonsense", 1);
    renew_context();
    use_target(0);
    ASSERT_OK(accel_context_set_threads(context, 1));
    ASSERT_OK(compute());
}

Test(contexts, prints_only_when_asked)
{
    cr_redirect_stderr();
    ASSERT_OK(compute());
    setenv("ACCEL_VERBOSE", "INFO", 1);
    renew_context();
    ASSERT_OK(compute());
    fclose(stderr);

    char printed[1024] = "";
    cr_assert_gt(fread(printed, 1, sizeof printed - 1, cr_get_redirected_stderr()), 0);
    assert_mentions(printed, "CPU [cpu");
    cr_assert_eq(strcspn(printed, "\n") + 1, strlen(printed), "not one line: %s", printed);
}
