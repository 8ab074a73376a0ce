/* Lock-free union-find: any number of threads may join sets at once. A parent is always a lower
 * member of the same set, so a stale read only gives a longer path to the root. */
#ifndef ACCEL_CORE_UNION_FIND_H
#define ACCEL_CORE_UNION_FIND_H

#include <stdatomic.h>
#include <stdint.h>

typedef _Atomic int32_t set_parent;

static inline int32_t set_find(set_parent *parents, int32_t member)
{
    for (;;) {
        const int32_t parent = atomic_load_explicit(&parents[member], memory_order_relaxed);
        const int32_t grandparent = atomic_load_explicit(&parents[parent], memory_order_relaxed);
        if (parent == grandparent)
            return parent;
        atomic_store_explicit(&parents[member], grandparent, memory_order_relaxed);
        member = grandparent;
    }
}

static inline void set_join(set_parent *parents, int32_t a, int32_t b)
{
    for (;;) {
        a = set_find(parents, a);
        b = set_find(parents, b);
        int32_t higher = a > b ? a : b;
        const int32_t lower = a > b ? b : a;
        if (a == b ||
            atomic_compare_exchange_weak_explicit(&parents[higher], &higher, lower,
                                                  memory_order_relaxed, memory_order_relaxed))
            return;
    }
}

#endif
