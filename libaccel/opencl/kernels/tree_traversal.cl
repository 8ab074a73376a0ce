/* Traverses packed trees. The layout and its constants are those of ops/tree_traversal.h. */
#define THRESHOLD 0
#define COLUMN 2
#define NEXT 4
#define BY_SET 1
#define BY_HASH 2
#define MISSING_RIGHT 4
#define COLUMN_FLAGS 7

/* As in model/node_layout.h. */
uint category_hash(uint bits)
{
    bits = (bits ^ bits >> 16) * 0x7FEB352DU;
    bits = (bits ^ bits >> 15) * 0x846CA68BU;
    return bits ^ bits >> 16;
}

/* Each work-item takes one row down one tree. Neighbouring items share a tree and a panel, so near
 * the root their reads are contiguous; neighbouring work-groups share rows.
 *
 * `words` is the page of the concatenated trees that starts at `first_word`. A path that leaves the
 * page stores the complement of its offset in `leaves`, and resumes when the previous page is
 * launched. `trees` has three words for each tree: where its nodes start, its root's offset, and
 * where its sets start in `sets`. */
KERNEL void traverse_trees(__global const uint *words, int first_word, int word_count, int resume,
                           __global const uint *trees, int tree_count, __global const uint *sets,
                           __global const uint *encoded, int row_count, int panel_size,
                           __global int *leaves)
{
    const int tree = get_group_id(0) % tree_count;
    const int row = get_group_id(0) / tree_count * GROUP_SIZE + get_local_id(0);
    if (row >= row_count)
        return;
    encoded += (size_t)(row / PANEL) * panel_size + row % PANEL;
    leaves += (size_t)tree * row_count + row;

    trees += 3 * tree;
    sets += trees[2];
    const int base = (int)trees[0] - first_word;
    int state = resume ? *leaves : ~(int)trees[1];
    while (state < 0 && (uint)(~state + base) < (uint)word_count) {
        __global const uint *node = words + (~state + base);
        const uint threshold = node[THRESHOLD], column = node[COLUMN];
        const uint value = encoded[column & ~COLUMN_FLAGS];
        uint right = value > threshold;
        if (column & BY_SET)
            right = sets[threshold + value / 32] >> value % 32 & 1;
        else if (column & BY_HASH)
            right =
                value ? ~category_hash(threshold ^ (value - 1)) & 1 : column / MISSING_RIGHT & 1;
        state = column ? ~(node[NEXT] + right) : threshold;
    }
    *leaves = state;
}
