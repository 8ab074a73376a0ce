#include "libaccel/core/frontier.h"

static void sift_up(frontier *f, int64_t hole, heap_entry p)
{
    for (; hole > 0 && f->heap[(hole - 1) / 2].gain < p.gain; hole = (hole - 1) / 2)
        f->heap[hole] = f->heap[(hole - 1) / 2];
    f->heap[hole] = p;
}

void frontier_push(frontier *f, int32_t node, double gain)
{
    sift_up(f, f->count++, (heap_entry){gain, node});
}

/* Moves the hole at the root down to a leaf, taking the right child on a tie, then sifts the last
 * entry up from there. Equal gains then leave in the same order as from Python's heapq, and from
 * the C++ heap in Linux builds of scikit-learn. */
int32_t frontier_pop(frontier *f)
{
    const heap_entry best = f->heap[0], last = f->heap[--f->count];
    int64_t hole = 0;
    for (int64_t child = 1; child < f->count; child = 2 * hole + 1) {
        child += child + 1 < f->count && f->heap[child + 1].gain >= f->heap[child].gain;
        f->heap[hole] = f->heap[child];
        hole = child;
    }
    sift_up(f, hole, last);
    return best.node;
}
