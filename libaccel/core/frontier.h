/* The leaves of a tree that grows best-first, as a binary heap. */
#ifndef ACCEL_CORE_FRONTIER_H
#define ACCEL_CORE_FRONTIER_H

#include <stdint.h>

typedef struct prospect {
    double gain;
    int32_t node;
} prospect;

typedef struct frontier {
    prospect *heap;
    int64_t count;
} frontier;

void frontier_push(frontier *f, int32_t node, double gain);
int32_t frontier_pop(frontier *f);

#endif
