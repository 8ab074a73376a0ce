/* Fails each allocation and each thread start, one at a time, in every workload. */
#include "dispatch/resident_models.h"
#include "dispatch/target.h"
#include "fault_injection.h"
#include "libaccel/algorithms/neighbors/neighbors.h"
#include "libaccel/opencl/runtime/queues.h"
#include "libaccel/opencl/runtime/session_cache.h"
#include "workloads.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(cpu, .init = set_up, .fini = tear_down_workloads);
TestSuite(further, .init = set_up, .fini = tear_down_workloads);
TestSuite(device, .init = set_up, .fini = tear_down_workloads);
TestSuite(threads, .init = set_up, .fini = tear_down_workloads);

typedef struct {
    const workload *workload;
    int number; /* in its list */
    const void *expected;
    char *out;
    const char *target;
    int threads;
    bool persistent;
} oom_case;

/* Criterion reports even a passed assertion to its runner, which is slow. */
#define REQUIRE(condition)                                                                       \
    do {                                                                                         \
        if (!(condition))                                                                        \
            cr_assert_fail("%s (%d) on %s, %d threads, request %d%s: not %s; the error is '%s'", \
                           t->workload->name, t->number, t->target, t->threads, granted,         \
                           t->persistent ? " onwards" : "", #condition,                          \
                           accel_context_error(context));                                        \
    } while (0)

static bool is_unwritten(const char *out, size_t bytes)
{
    return (uint8_t)out[0] == UNWRITTEN && same_bytes(out, out + 1, bytes - 1);
}

/* Frees what a device keeps between calls, but for its program: resident trees, a search's rows,
 * and the queues. */
static void release_kept_memory(const oom_case *t)
{
    resident_models_clear();
    if (t->workload->index)
        session_cache_clear((session_cache *)&t->workload->index->session);
    target wanted;
    const offload_device *device = NULL;
    if (target_parse(t->target, &wanted) && wanted.kind != TARGET_CPU)
        (void)target_find(&(job){0}, &wanted, 0, &device);
    for (int kind = 0; device && kind < FLOAT64_KINDS; kind++) {
        built_program *program = device->holders[kind].current;
        if (program)
            queues_destroy(atomic_exchange(&program->spare_queues, NULL));
    }
}

/* Lets `granted` allocations succeed, and fails the next. Returns whether the call got that far. */
static bool refuse_request(const oom_case *t, int granted)
{
    const workload *w = t->workload;
    release_kept_memory(t);
    const int64_t live = live_blocks();
    memset(t->out, UNWRITTEN, w->output_bytes);
    fail_allocation_after(granted, t->persistent);
    const accel_status status = w->call(context, w, t->out);
    const bool refused = stop_failing_allocations();
    if (status == ACCEL_OK) {
        if (w->digest)
            w->digest(context, w, t->out);
        REQUIRE(same_bytes(t->out, t->expected, w->output_bytes));
    } else {
        REQUIRE(refused && status == ACCEL_OUT_OF_MEMORY);
        REQUIRE(strstr(accel_context_error(context), "memory"));
        REQUIRE(w->writes_as_it_goes || is_unwritten(t->out, w->output_bytes));
        REQUIRE(w->path || !accel_context_last_run(context));
    }
    release_kept_memory(t);
    REQUIRE(live_blocks() == live);
    return refused;
}

static void refuse_each_request(oom_case *t, const char *name, int threads, bool persistent)
{
    *t = (oom_case){t->workload, t->number, t->expected, t->out, name, threads, persistent};
    ASSERT_OK(accel_context_set_target(context, name));
    ASSERT_OK(accel_context_set_threads(context, threads));
    /* A device keeps its program after the first call. */
    ASSERT_OK(workload_run(context, t->workload, t->out));
    int granted = 0;
    while (refuse_request(t, granted))
        granted++;
    /* Only a prediction from trees can do without memory. */
    REQUIRE(granted > 0 || t->workload->ensemble);
}

static oom_case case_of(const workload *w, int number)
{
    return (oom_case){w, number, workload_result(w), scratch(1, w->output_bytes), .target = "cpu"};
}

static void check_the_cpu(const workload *list)
{
    for (int number = 0; list; list = list->next, number++) {
        oom_case t = case_of(list, number);
        refuse_each_request(&t, "cpu", 2, false);
    }
}
FOR_EACH_FAMILY(cpu, check_the_cpu)

static void check_the_cpu_further(const workload *list)
{
    for (int number = 0; list; list = list->next, number++) {
        oom_case t = case_of(list, number);
        refuse_each_request(&t, "cpu", 1, false);
        refuse_each_request(&t, "cpu", 2, true);
    }
}
FOR_EACH_FAMILY(further, check_the_cpu_further)
TEST_FAMILY(further, check_the_cpu, large_distance)
TEST_FAMILY(further, check_the_cpu, large_tree)

/* The GPU versions of the kernels, and streaming through small buffers, make other allocations. */
static void check_the_device(const workload *list)
{
    for (int number = 0; list; list = list->next, number++) {
        if (list->cpu_only)
            continue;
        oom_case t = case_of(list, number);
        refuse_each_request(&t, test_device(), 1, false);
        setenv("ACCEL_DEVICE_KERNELS", "gpu", 1);
        setenv("ACCEL_DEVICE_MAX_BUFFER", "200000", 1);
        renew_context();
        refuse_each_request(&t, test_device(), 2, true);
        unsetenv("ACCEL_DEVICE_KERNELS");
        unsetenv("ACCEL_DEVICE_MAX_BUFFER");
        renew_context();
    }
}
FOR_EACH_FAMILY(device, check_the_device)

Test(cpu, context)
{
    accel_context *made = context;
    fail_allocation_after(0, true);
    const accel_status status = accel_context_create(&made);
    cr_assert(stop_failing_allocations() && status == ACCEL_OUT_OF_MEMORY && !made);
}

/* Devices are listed once, and their programs built once, so a failure in either must not be
 * permanent. */
Test(device, first_use)
{
    const workload *w = dbscan_workloads();
    while (w->cpu_only)
        w = w->next;
    const oom_case t = case_of(w, 0);
    use_target(1);
    accel_status status = ACCEL_OUT_OF_MEMORY;
    for (int granted = 0; status == ACCEL_OUT_OF_MEMORY; granted++) {
        fail_allocation_after(granted, true);
        status = workload_run(context, w, t.out);
        cr_assert(stop_failing_allocations() || granted > 0);
    }
    ASSERT_OK(status);
    assert_ran_on(test_device());
    cr_assert(same_bytes(t.out, t.expected, w->output_bytes));
}

static void check_without_threads(const workload *list)
{
    for (int granted = 0; granted <= 1; granted++) {
        limit_thread_starts(granted);
        for (const workload *w = list; w; w = w->next) {
            const oom_case t = case_of(w, 0);
            ASSERT_OK(accel_context_set_threads(context, 4));
            ASSERT_OK(workload_run(context, w, t.out));
            cr_assert(same_bytes(t.out, t.expected, w->output_bytes), "%s", w->name);
        }
    }
    cr_assert_gt(refused_threads(), 0);
}

#define CHECK_WITHOUT_THREADS(list) (limit_thread_starts(0), check_without_threads(list))
FOR_EACH_FAMILY(threads, CHECK_WITHOUT_THREADS)
