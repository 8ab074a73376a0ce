/* What the two fake drivers share: injected failures, and counts of steps, objects and violations.
 * A *step* is a driver call that can fail, named for example "compile", "copy" or "wait". */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
/* The real function that a fake one wraps. */
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* ---- For tests, which find them in the driver's library ---- */

/* After `skip` more steps of this name, or of any if it is "", the next one fails. A negative
 * `skip` withdraws the request. Returns whether the last request was still waiting. */
EXPORTED bool harness_fail(const char *step, int skip);
/* How many steps of this name, or of any, have been taken. */
EXPORTED int harness_steps(const char *step);
EXPORTED int harness_live_objects(void);
/* How often a rule was broken. Each time is also printed. */
EXPORTED int harness_violations(void);

/* ---- For the drivers ---- */

/* Counts a step that can fail, and says whether it must. `step` must outlive the process. */
bool step_fails(const char *step);
/* Makes the GPU seem slow, by waiting TEST_GPU_LAUNCH_MILLISECONDS; or fast, by returning true for
 * the first TEST_GPU_SKIPPED_LAUNCHES, which must then do nothing. */
bool launch_is_skipped(void);
/* Ends the process if it was forked from one that had used the driver. */
void forbid_forked_use(void);
void count_objects(int change);
void report_violation(const char *function, const char *rule);
/* Reads a number from the environment. Tests configure the fake GPU this way. */
long setting(const char *variable, long fallback);

#endif
