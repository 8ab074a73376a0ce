/* Walks packed trees. The layout and its constants are those of forest/pack.h. */
#define LIMIT 0
#define COLUMN 2
#define NEXT 4
#define SET_WORDS 8

/* A work-item takes one row down one tree. Neighbouring items share a tree and a panel, so near the
 * root their reads are contiguous; neighbouring groups share rows.
 *
 * `words` is the slab of all the trees' words that starts at `first_word`. A walk that leaves it
 * waits in `leaves`, as the complement of its place, for the slab before. Each of `trees` is a
 * tree's first word, and its root's place. Keys from `first_set_key` on are categories. */
KERNEL void descend(__global const uint *words, int first_word, int word_count, int resume,
                    __global const int2 *trees, int tree_count, __global const uint *sets,
                    int first_set_key, __global const uint *keys, int row_count, int panel_keys,
                    __global int *leaves)
{
    const int tree = get_group_id(0) % tree_count;
    const int row = get_group_id(0) / tree_count * GROUP_SIZE + get_local_id(0);
    if (row >= row_count)
        return;
    keys += (size_t)(row / PANEL) * panel_keys + row % PANEL;
    leaves += (size_t)tree * row_count + row;

    const int offset = trees[tree].x - first_word;
    int state = resume ? *leaves : ~trees[tree].y;
    while (state < 0 && (uint)(~state + offset) < (uint)word_count) {
        __global const uint *node = words + (~state + offset);
        const uint limit = node[LIMIT], column = node[COLUMN];
        const uint key = keys[column];
        const uint right = column < (uint)first_set_key
                               ? key > limit
                               : sets[limit * SET_WORDS + key / 32] >> key % 32 & 1;
        state = column ? ~(node[NEXT] + right) : limit;
    }
    *leaves = state;
}
