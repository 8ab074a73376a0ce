/* Makes the library run short of memory or threads. The linker's --wrap sends its requests here,
 * so the library itself has no hook, and drivers' own requests are left alone. */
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
/* Blocks and files that were taken, less those given back. Only its changes mean anything. */
int64_t live_blocks(void);

/* Lets only this many more threads start. */
void limit_thread_starts(int granted);
int refused_threads(void);

#endif
