/* Makes the library run short of memory or threads. The linker's --wrap sends its requests here,
 * so the library itself has no hook, and drivers' own requests are left alone. */
#ifndef TESTS_FAULT_INJECTION_H
#define TESTS_FAULT_INJECTION_H

#include <stdbool.h>
#include <stdint.h>

/* Grants `granted` more requests for memory and refuses the next; if `lasting`, all after it too.
 */
void begin_shortage(int64_t granted, bool lasting);
/* Returns whether a request was refused. */
bool end_shortage(void);
/* Blocks and files that were taken, less those given back. Only its changes mean anything. */
int64_t live_blocks(void);

/* Lets only this many more threads start. */
void ration_threads(int granted);
int refused_threads(void);

#endif
