/* Walks packed trees, whose splits forest/walk.h describes. */

/* Integers in the order of the floats, so that a device which flushes subnormals agrees. */
int float_order(int bits)
{
    return bits < 0 ? -(bits & INT_MAX) : bits;
}

bool is_nan_bits(int bits)
{
    return (bits & INT_MAX) > 0x7F800000;
}

/* A work-item takes one row down one tree, and a split is one 16-byte load. Neighbouring items
 * share a tree's upper splits, and neighbouring groups share rows.
 *
 * `splits` holds those of all the trees from number `first_split` on. Links lead to lower numbers,
 * so a walk that leaves this slab waits in `leaves`, as the complement of its link, for the next.
 * Each of `trees` is the number of a tree's first split, and its root's link. */
KERNEL void descend(__global const int4 *splits, int first_split, int resume,
                    __global const int2 *trees, int tree_count, __global const int *rows,
                    int row_count, int columns, __global int *leaves)
{
    const int tree = get_group_id(0) % tree_count;
    const int row = get_group_id(0) / tree_count * GROUP_SIZE + get_local_id(0);
    if (row >= row_count)
        return;
    rows += (size_t)row * columns;
    leaves += (size_t)tree * row_count + row;

    const int offset = trees[tree].x - first_split;
    int link = resume ? ~*leaves : trees[tree].y;
    while (link >= 0 && link + offset >= 0) {
        const int4 split = splits[link + offset];
        const int value = rows[(uint)split.y / 2];
        const bool at_most = !is_nan_bits(split.x) && float_order(value) <= float_order(split.x);
        link = (is_nan_bits(value) ? split.y & 1 : at_most) ? split.z : split.w;
    }
    *leaves = ~link;
}
