/* Sorts one query's neighbours. */
#include "libaccel/algorithms/neighbors/result_set.h"

#include <string.h>

enum {
    POLL_NEIGHBOURS = 1 << 16,
    /* Up to this many are sorted by insertion, and from that many on by buckets. */
    INSERTED = 12,
    BUCKETED = 40,
    /* Their counts take as much memory as the list. */
    BUCKETS_PER_NEIGHBOUR = sizeof(neighbour) / sizeof(int32_t)
};

static inline __attribute__((always_inline)) void
merge_runs(accel_order order, const neighbour *from, int64_t count, int64_t run, neighbour *to)
{
    for (int64_t begin = 0; begin < count; begin += 2 * run) {
        const neighbour *left = from + begin, *middle = from + min(begin + run, count);
        const neighbour *right = middle, *end = from + min(begin + 2 * run, count);
        while (left < middle && right < end) {
            const bool swap =
                order == ACCEL_BY_ROW ? right->row < left->row : precedes(*right, *left);
            *to++ = left[(right - left) * swap];
            right += swap;
            left += !swap;
        }
        while (left < middle)
            *to++ = *left++;
        while (right < end)
            *to++ = *right++;
    }
}

static void merge_sort(neighbour *list, int64_t count, accel_order order, const search_state *s,
                       int worker)
{
    neighbour *from = list, *to = s->workspaces[worker].scratch;
    for (int64_t run = 1; run < count; run *= 2) {
        if (count > POLL_NEIGHBOURS && job_should_stop(s->job, worker))
            break;
        if (order == ACCEL_BY_ROW)
            merge_runs(ACCEL_BY_ROW, from, count, run, to);
        else
            merge_runs(ACCEL_BY_DISTANCE, from, count, run, to);
        neighbour *merged = to;
        to = from;
        from = merged;
    }
    if (from != list)
        memcpy(list, from, (size_t)count * sizeof *list);
}

static void insertion_sort(neighbour *list, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const neighbour moved = list[i];
        int64_t at = i;
        for (; at > 0 && precedes(moved, list[at - 1]); at--)
            list[at] = list[at - 1];
        list[at] = moved;
    }
}

/* Equally wide ranges of distance; the first and last are open-ended. Rounding keeps their order.
 */
typedef struct {
    double low, scale, last;
} bucketing;

static inline int64_t bucket_of(bucketing b, neighbour n)
{
    const double position = (n.distance - b.low) * b.scale;
    const double raised = position > 0 ? position : 0;
    return (int64_t)(raised < b.last ? raised : b.last);
}

/* The buckets cover the bulk of the distances, and not an outlier such as the query itself. */
static bucketing choose_buckets(const neighbour *list, int64_t count, int64_t buckets)
{
    const int64_t samples = min(count, 32), step = count / samples;
    double mean = 0, deviation = 0;
    for (int64_t i = 0; i < samples; i++)
        mean += list[i * step].distance;
    mean /= (double)samples;
    for (int64_t i = 0; i < samples; i++)
        deviation += fabs(list[i * step].distance - mean);
    const double reach = 4 * deviation / (double)samples;
    return (bucketing){mean - reach, (double)buckets / (2 * reach), (double)(buckets - 1)};
}

/* With so many buckets, most of the list is then in order. False if the distances do not suit. */
static bool bucket_sort(neighbour *list, int64_t count, const search_state *s, int worker)
{
    const int64_t buckets = BUCKETS_PER_NEIGHBOUR * count - 1;
    const bucketing ranges = choose_buckets(list, count, buckets);
    if (!(ranges.scale > 0 && ranges.scale < INFINITY))
        return false;
    neighbour *scratch = s->workspaces[worker].scratch;
    int32_t *ends = (int32_t *)(scratch + count), largest = 0;
    memset(ends, 0, (size_t)(buckets + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) {
        scratch[i] = list[i];
        const int32_t size = ++ends[bucket_of(ranges, list[i]) + 1];
        largest = size > largest ? size : largest;
    }
    for (int64_t b = 0; b < buckets; b++)
        ends[b + 1] += ends[b];
    for (int64_t i = 0; i < count; i++)
        list[ends[bucket_of(ranges, scratch[i])]++] = scratch[i];
    for (int64_t b = 0, begin = 0; largest > INSERTED && b < buckets; begin = ends[b++])
        if (ends[b] - begin > INSERTED)
            merge_sort(list + begin, ends[b] - begin, ACCEL_BY_DISTANCE, s, worker);
    if (count <= POLL_NEIGHBOURS || !job_should_stop(s->job, worker))
        insertion_sort(list, count);
    return true;
}

void sort_neighbours(neighbour *list, int64_t count, accel_order order, const search_state *s,
                     int worker)
{
    int64_t sorted = 1;
    while (sorted < count && (order == ACCEL_BY_ROW ? list[sorted - 1].row < list[sorted].row
                                                    : precedes(list[sorted - 1], list[sorted])))
        sorted++;
    if (sorted >= count)
        return;
    workspace *w = &s->workspaces[worker];
    /* Room for a copy of the list, and after it the buckets. */
    if (2 * count > w->scratch_capacity) {
        w->scratch = arena_alloc(&w->memory, 3 * count, sizeof *w->scratch);
        w->scratch_capacity = w->scratch ? 3 * count : 0;
        if (!w->scratch)
            return;
    }
    if (order == ACCEL_BY_ROW || count < BUCKETED || !bucket_sort(list, count, s, worker))
        merge_sort(list, count, order, s, worker);
}
