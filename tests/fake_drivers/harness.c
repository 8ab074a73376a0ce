#include "harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_STEP_NAMES = 64
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char failing_step[64];
static int steps_to_skip = -1;
static struct {
    const char *step;
    int count;
} step_counts[MAX_STEP_NAMES];
static _Atomic int live_objects, violations;

static bool matches(const char *wanted, const char *step)
{
    return !*wanted || strcmp(wanted, step) == 0;
}

bool harness_fail(const char *step, int skip)
{
    pthread_mutex_lock(&lock);
    const bool was_waiting = steps_to_skip >= 0;
    (void)snprintf(failing_step, sizeof failing_step, "%s", step);
    steps_to_skip = skip;
    pthread_mutex_unlock(&lock);
    return was_waiting;
}

int harness_steps(const char *step)
{
    int count = 0;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MAX_STEP_NAMES && step_counts[i].step; i++)
        count += matches(step, step_counts[i].step) ? step_counts[i].count : 0;
    pthread_mutex_unlock(&lock);
    return count;
}

int harness_live_objects(void)
{
    return live_objects;
}

int harness_violations(void)
{
    return violations;
}

bool step_fails(const char *step)
{
    forbid_forked_use();
    pthread_mutex_lock(&lock);
    int i = 0;
    while (i < MAX_STEP_NAMES - 1 && step_counts[i].step && strcmp(step_counts[i].step, step) != 0)
        i++;
    step_counts[i].step = step;
    step_counts[i].count++;
    const bool counts = steps_to_skip >= 0 && matches(failing_step, step);
    const bool fails = counts && steps_to_skip == 0;
    steps_to_skip -= counts;
    pthread_mutex_unlock(&lock);
    return fails;
}

bool launch_is_skipped(void)
{
    const long delay = setting("TEST_GPU_LAUNCH_MILLISECONDS", 0);
    if (delay)
        usleep((useconds_t)(1000 * delay));
    return harness_steps("launch") <= setting("TEST_GPU_SKIPPED_LAUNCHES", 0);
}

void forbid_forked_use(void)
{
    static _Atomic pid_t user;
    if (user != 0 && user != getpid()) {
        report_violation("a forked child", "it must not call its parent's driver");
        _exit(EXIT_FAILURE);
    }
    user = getpid();
}

void count_objects(int change)
{
    live_objects += change;
}

void report_violation(const char *function, const char *rule)
{
    violations++;
    (void)fprintf(stderr, "fake driver: %s: %s\n", function, rule);
}

long setting(const char *variable, long fallback)
{
    const char *value = getenv(variable);
    return value && *value ? strtol(value, NULL, 0) : fallback;
}
