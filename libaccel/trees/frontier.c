#include "libaccel/trees/frontier.h"

static void rise_from(frontier *f, int64_t hole, bud b)
{
    for (; hole > 0 && f->buds[(hole - 1) / 2].improvement < b.improvement; hole = (hole - 1) / 2)
        f->buds[hole] = f->buds[(hole - 1) / 2];
    f->buds[hole] = b;
}

void frontier_push(frontier *f, bud b)
{
    rise_from(f, f->count++, b);
}

/* The hole sinks to the bottom, rightwards among equals, and the last bud rises from there. That
 * takes equal improvements in the order that scikit-learn's Linux builds do. */
bud frontier_pop(frontier *f)
{
    const bud best = f->buds[0], last = f->buds[--f->count];
    int64_t hole = 0;
    for (int64_t child = 1; child < f->count; child = 2 * hole + 1) {
        child +=
            child + 1 < f->count && f->buds[child + 1].improvement >= f->buds[child].improvement;
        f->buds[hole] = f->buds[child];
        hole = child;
    }
    rise_from(f, hole, last);
    return best;
}
