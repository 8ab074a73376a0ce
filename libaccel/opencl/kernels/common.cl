/* What the kernels of every operation use. The sizes are those of opencl/runtime/runtime.h. */
#define GROUP_SIZE 64
#define LARGE_GROUP_SIZE 256

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define LARGE_KERNEL __kernel __attribute__((reqd_work_group_size(LARGE_GROUP_SIZE, 1, 1)))

/* A 64-bit addition from 32-bit atomics. The work-item that wraps the low word adds the carry, so
 * the two words are the sum once all additions are done, in any order. */
#define DEFINE_ADD_LONG(name, space)                                 \
    void name(space uint *words, long addend)                        \
    {                                                                \
        const uint low = (uint)addend;                               \
        const uint carry = low && atomic_add(&words[0], low) > ~low; \
        const uint high = (uint)((ulong)addend >> 32) + carry;       \
        if (high)                                                    \
            atomic_add(&words[1], high);                             \
    }

DEFINE_ADD_LONG(add_long_local, __local)
DEFINE_ADD_LONG(add_long_global, __global)

/* Each work-group sets 16 words for each of its work-items. */
KERNEL void fill_words(__global uint *words, long first, long count, uint word)
{
    const long start = (long)get_group_id(0) * 16 * GROUP_SIZE;
    const long end = min(start + 16 * GROUP_SIZE, count);
    for (long i = start + get_local_id(0); i < end; i += GROUP_SIZE)
        words[first + i] = word;
}
