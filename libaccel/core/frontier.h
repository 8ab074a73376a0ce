/* The leaves of a tree that grows best-first, as a binary heap. */
#ifndef ACCEL_CORE_FRONTIER_H
#define ACCEL_CORE_FRONTIER_H

#include <stdint.h>

typedef struct heap_entry {
    double gain;
    int32_t node;
} heap_entry;

typedef struct frontier {
    heap_entry *heap;
    int64_t count;
} frontier;

void frontier_push(frontier *f, int32_t node, double gain);
int32_t frontier_pop(frontier *f);

#endif
