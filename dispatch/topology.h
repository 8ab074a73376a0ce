/* The host's processors, as hwloc describes them. */
#ifndef ACCEL_DISPATCH_TOPOLOGY_H
#define ACCEL_DISPATCH_TOPOLOGY_H

#include <stdint.h>

enum {
    CACHE_LEVELS = 3
};

/* Every number is 0 where it is not known, as in a build without hwloc. */
typedef struct topology {
    char model[192], vendor[64];
    int packages, numa_nodes, cores, threads;
    uint64_t cache_bytes[CACHE_LEVELS]; /* of one data cache at each level */
} topology;

const topology *host_topology(void);

#endif
