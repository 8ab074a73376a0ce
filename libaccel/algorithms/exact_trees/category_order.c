/* Musser's introsort, with a median of three and Dijkstra's three-way partition. It skips the
 * partitions that hold no mean in the wanted range, which does not affect the others. */
#include "libaccel/algorithms/exact_trees/category_order.h"

enum {
    MAX_INSERTION_ITEMS = 15
};

/* The wanted range, and the output so far. Partitions are finished from left to right, so the
 * output never overtakes the partition being read. */
typedef struct {
    double low, high;
    category_mean *output;
    int32_t count;
} selection;

static void swap(category_mean *a, category_mean *b)
{
    const category_mean first = *a;
    *a = *b;
    *b = first;
}

/* Adds the wanted items to the output by insertion sort, which is stable. */
static void insert_wanted(selection *s, const category_mean *items, int32_t count)
{
    const selection own = *s;
    int32_t end = own.count;
    for (int32_t i = 0; i < count; i++) {
        const category_mean item = items[i];
        if (item.mean < own.low || item.mean > own.high)
            continue;
        int32_t at = end++;
        for (; at > own.count && own.output[at - 1].mean > item.mean; at--)
            own.output[at] = own.output[at - 1];
        own.output[at] = item;
    }
    s->count = end;
}

/* Of equal children, the left one rises. */
static void sift_down(category_mean *heap, int32_t count, int32_t at)
{
    for (int32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].mean > heap[child].mean;
        if (heap[child].mean <= heap[at].mean)
            return;
        swap(&heap[at], &heap[child]);
    }
}

static void heap_sort(category_mean *items, int32_t count)
{
    for (int32_t at = count / 2; at-- > 0;)
        sift_down(items, count, at);
    while (--count > 0) {
        swap(&items[0], &items[count]);
        sift_down(items, count, 0);
    }
}

static double median_of(double a, double b, double c)
{
    const double lower = a < b ? a : b, upper = a < b ? b : a;
    return c < lower ? lower : c > upper ? upper : c;
}

/* `depth` is how many more partitions may be nested. */
static void select_in_order(selection *s, category_mean *items, int32_t count, int depth)
{
    if (count > MAX_INSERTION_ITEMS && depth == 0)
        heap_sort(items, count);
    if (count <= MAX_INSERTION_ITEMS || depth == 0) {
        insert_wanted(s, items, count);
        return;
    }
    const double pivot = median_of(items[0].mean, items[count / 2].mean, items[count - 1].mean);
    category_mean *equal = items, *greater = items + count;
    for (category_mean *item = items; item < greater;) {
        if (item->mean == pivot)
            item++;
        else if (item->mean < pivot)
            swap(item++, equal++);
        else
            swap(item, --greater);
    }
    if (s->low < pivot)
        select_in_order(s, items, (int32_t)(equal - items), depth - 1);
    if (s->low <= pivot && pivot <= s->high)
        insert_wanted(s, equal, (int32_t)(greater - equal));
    if (pivot < s->high)
        select_in_order(s, greater, (int32_t)(items + count - greater), depth - 1);
}

int32_t order_categories(category_mean *items, int32_t count, double low, double high)
{
    selection s = {low, high, items, 0};
    select_in_order(&s, items, count, 2 * (31 - __builtin_clz((uint32_t)count | 1)));
    return s.count;
}
