#include "libaccel/spatial/selection.h"

#include "libaccel/core/numbers.h"

static void order_pair(sort_item *low, sort_item *high)
{
    const sort_item a = *low, b = *high;
    *low = a < b ? a : b;
    *high = a < b ? b : a;
}

/* Returns a random sample's item at about `rank`. It is never the sample's smallest, so neither
 * side of the partition is empty. */
static sort_item choose_pivot(const sort_item *items, int64_t count, int64_t rank, uint64_t seed)
{
    enum {
        MAX_SAMPLES = 31
    };
    const int64_t samples = count > 2048 ? MAX_SAMPLES : count > 128 ? 7 : 3;
    const int64_t stride = count / samples, offset = random_below(seed, (uint64_t)count, stride);
    sort_item sample[MAX_SAMPLES];
    for (int64_t s = 0; s < samples; s++) {
        sample[s] = items[s * stride + offset];
        for (int64_t at = s; at > 0; at--)
            order_pair(&sample[at - 1], &sample[at]);
    }
    /* Aiming a little towards the middle leaves the rank in the smaller side. */
    return sample[clamp(rank * samples / count + (2 * rank < count ? 1 : -1) * (samples > 3), 1,
                        samples - 1)];
}

/* Quickselect with a partition loop that has no branch to mispredict. */
void select_rank(sort_item *items, int64_t count, int64_t rank)
{
    for (uint64_t seed = items[0]; rank > 0 && rank < count; seed++) {
        if (count == 2) {
            order_pair(&items[0], &items[1]);
            return;
        }
        const sort_item pivot = choose_pivot(items, count, rank, seed);
        int64_t below = 0;
        for (int64_t i = 0; i < count; i++) {
            const sort_item current = items[i];
            items[i] = items[below];
            items[below] = current;
            below += current < pivot;
        }
        if (rank <= below) {
            count = below;
        } else {
            items += below;
            count -= below;
            rank -= below;
        }
    }
}
