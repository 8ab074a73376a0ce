/* Makes the library's allocations and thread starts fail on request. The linker's --wrap sends its
 * requests here, so the library itself has no hook, and drivers' own requests are left alone. */
#ifndef TESTS_FAULT_INJECTION_H
#define TESTS_FAULT_INJECTION_H

#include <stdbool.h>
#include <stdint.h>

/* Grants `granted` more requests for memory and refuses the next; if `persistent`, all after it
 * too.
 */
void fail_allocation_after(int64_t granted, bool persistent);
/* Returns whether a request was refused. */
bool stop_failing_allocations(void);
/* The blocks and files acquired, less those released. Only differences in it are meaningful. */
int64_t live_blocks(void);

/* Lets only this many more threads start. */
void limit_thread_starts(int granted);
int refused_threads(void);

#endif
