/* The leaves of a tree that grows best-first, as a binary heap. */
#ifndef ACCEL_FRONTIER_H
#define ACCEL_FRONTIER_H

#include "libaccel/trees/search.h"

/* A run of the tree's samples that is, or will be, a node. */
typedef struct branch {
    int32_t begin, end;
    int32_t parent, depth;
    int32_t known_constants;
    interval allowed;
} branch;

/* A node that has been searched. */
typedef struct bud {
    branch branch;
    int32_t node;
    int32_t middle_place; /* where its right side's samples begin; 0 if it cannot be split */
    double improvement, middle_value;
} bud;

typedef struct frontier {
    bud *buds;
    int64_t count;
} frontier;

void frontier_push(frontier *f, bud b);
bud frontier_pop(frontier *f);

#endif
