/* Walks packed trees. The layout and its constants are those of forest/pack.h. */
#define LIMIT 0
#define COLUMN 2
#define NEXT 4
#define BY_SET 1
#define BY_HASH 2
#define MISSING_RIGHT 4
#define COLUMN_FLAGS 7

/* As in forest/node_layout.h. */
uint category_hash(uint bits)
{
    bits = (bits ^ bits >> 16) * 0x7FEB352DU;
    bits = (bits ^ bits >> 15) * 0x846CA68BU;
    return bits ^ bits >> 16;
}

/* A work-item takes one row down one tree. Neighbouring items share a tree and a panel, so near the
 * root their reads are contiguous; neighbouring groups share rows.
 *
 * `words` is the page of all the trees' words that starts at `first_word`. A walk that leaves it
 * waits in `leaves`, as the complement of its place, for the page before. `trees` has three
 * words for each tree: its first in `words`, its root's place, and its first in `sets`. */
KERNEL void descend(__global const uint *words, int first_word, int word_count, int resume,
                    __global const uint *trees, int tree_count, __global const uint *sets,
                    __global const uint *keys, int row_count, int panel_keys, __global int *leaves)
{
    const int tree = get_group_id(0) % tree_count;
    const int row = get_group_id(0) / tree_count * GROUP_SIZE + get_local_id(0);
    if (row >= row_count)
        return;
    keys += (size_t)(row / PANEL) * panel_keys + row % PANEL;
    leaves += (size_t)tree * row_count + row;

    trees += 3 * tree;
    sets += trees[2];
    const int offset = (int)trees[0] - first_word;
    int state = resume ? *leaves : ~(int)trees[1];
    while (state < 0 && (uint)(~state + offset) < (uint)word_count) {
        __global const uint *node = words + (~state + offset);
        const uint limit = node[LIMIT], column = node[COLUMN];
        const uint key = keys[column & ~COLUMN_FLAGS];
        uint right = key > limit;
        if (column & BY_SET)
            right = sets[limit + key / 32] >> key % 32 & 1;
        else if (column & BY_HASH)
            right = key ? ~category_hash(limit ^ (key - 1)) & 1 : column / MISSING_RIGHT & 1;
        state = column ? ~(node[NEXT] + right) : limit;
    }
    *leaves = state;
}
