#include "libaccel/core/sorting.h"

#include "libaccel/core/sortable_bits.h"

#include <string.h>

enum {
    FEW_ITEMS = 24,
    MAX_DIGIT_BITS = 11
};

static int bit_count(uint32_t value)
{
    return value ? 32 - __builtin_clz(value) : 0;
}

static void rank_sort(const sort_item *items, sort_item *sorted, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t position = 0;
        for (int64_t other = 0; other < i; other++)
            position += sort_item_key(items[other]) <= sort_item_key(items[i]);
        for (int64_t other = i + 1; other < count; other++)
            position += sort_item_key(items[other]) < sort_item_key(items[i]);
        sorted[position] = items[i];
    }
}

static void sort_by_digit(const sort_item *items, sort_item *sorted, int64_t count, int shift,
                          int bits)
{
    const uint32_t mask = (1U << bits) - 1;
    uint32_t starts[1 << MAX_DIGIT_BITS];
    memset(starts, 0, (mask + 1) * sizeof *starts);
    for (int64_t i = 0; i < count; i++)
        starts[items[i] >> shift & mask]++;
    for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
        const uint32_t size = starts[digit];
        starts[digit] = start;
        start += size;
    }
    for (int64_t i = 0; i < count; i++)
        sorted[starts[items[i] >> shift & mask]++] = items[i];
}

sort_item *radix_sort(sort_item *items, sort_item *scratch, int64_t count, uint32_t max_key)
{
    return radix_sort_cancellable(items, scratch, count, max_key, NULL, 0);
}

sort_item *radix_sort_cancellable(sort_item *items, sort_item *scratch, int64_t count,
                                  uint32_t max_key, job *j, int worker)
{
    const int bits = bit_count(max_key);
    if (bits == 0)
        return items;
    if (count <= FEW_ITEMS) {
        rank_sort(items, scratch, count);
        return scratch;
    }
    const int64_t passes = divide_up(bits, clamp(bit_count((uint32_t)count), 5, MAX_DIGIT_BITS));
    const int digit_bits = (int)divide_up(bits, passes);
    for (int done = 0; done < bits && !(j && job_should_stop(j, worker)); done += digit_bits) {
        sort_by_digit(items, scratch, count, 32 + done, digit_bits);
        sort_item *sorted = scratch;
        scratch = items;
        items = sorted;
    }
    return items;
}

void sort_in_place(sort_item *items, sort_item *scratch, int64_t count)
{
    bool in_order = true;
    for (int64_t i = 1; i < count; i++)
        in_order &= sort_item_key(items[i - 1]) <= sort_item_key(items[i]);
    if (!in_order && radix_sort(items, scratch, count, UINT32_MAX) == scratch)
        memcpy(items, scratch, (size_t)count * sizeof *items);
}

void sort_by_doubles(sort_item *items, sort_item *scratch, int64_t count, const double *values,
                     int64_t stride)
{
    for (int shift = 0; shift <= 32; shift += 32) {
        for (int64_t i = 0; i < count; i++) {
            const int32_t index = sort_item_index(items[i]);
            items[i] = sort_item_make(
                (uint32_t)(sortable_from_double(values[index * stride]) >> shift), index);
        }
        sort_in_place(items, scratch, count);
    }
}
