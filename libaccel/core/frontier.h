/* A priority queue, as for best-first tree growth: a binary max-heap of nodes, ordered by gain. */
#ifndef ACCEL_CORE_FRONTIER_H
#define ACCEL_CORE_FRONTIER_H

#include <stdint.h>

typedef struct heap_entry {
    double gain;
    int32_t node;
} heap_entry;

typedef struct frontier {
    /* The caller allocates this, with space for every node. */
    heap_entry *heap;
    int64_t count;
} frontier;

void frontier_push(frontier *f, int32_t node, double gain);
/* Removes and returns the node with the highest gain. The queue must not be empty. */
int32_t frontier_pop(frontier *f);

#endif
