/* Prediction from fitted trees. opencl/ops/tree_model.h describes a page of nodes, and has these
 * constants. */
#define NODE_LEAF 0
#define NODE_NUMERIC 1
#define NODE_BITSET 2
#define NODE_HASH 3
#define NODE_KIND_MASK 3
#define NODE_MISSING_RIGHT 4
#define NODE_FEATURE_SHIFT 3
#define RESUMED_TREE 0xFFFFFFFFU
/* As in ops/tree_traversal.h. */
#define REFUSE_INFINITE_NUMBERS 1
#define REFUSE_INFINITE_CATEGORIES 2
#define REFUSE_MISSING 4

/* A number is encoded as the sortable bits of its nearest float32 (core/sortable_bits.h), and a
 * category as its code. NaN and an unknown category are encoded as this. */
#define ENCODED_MISSING 0xFFFFFFFFU
#define FLOAT_INFINITY_BITS 0x7F800000U

/* ---- Encoding rows ---- */

uint encode_number(uint bits, uint *found)
{
    const uint magnitude = bits & 0x7FFFFFFFU;
    if (magnitude == FLOAT_INFINITY_BITS)
        *found |= REFUSE_INFINITE_NUMBERS;
    if (magnitude > FLOAT_INFINITY_BITS)
        return ENCODED_MISSING;
    return bits >> 31 ? 0x80000000U - magnitude : 0x80000000U + magnitude;
}

/* The feature has `count` categories. They ascend from categories[first], or are 0 to count - 1 if
 * `first` is negative. */
uint encode_category(f64 value, int count, int first, __global const f64 *categories, uint *found)
{
    if (f64_abs(value) == F64_INFINITY)
        *found |= REFUSE_INFINITE_CATEGORIES;
    if (first < 0) {
        if (!f64_less_equal(F64_ZERO, value) || !f64_less(value, f64_from_long(count)))
            return ENCODED_MISSING;
        const long code = f64_to_long(value);
        return f64_equal(f64_from_long(code), value) ? (uint)code : ENCODED_MISSING;
    }
    int low = 0;
    for (int high = count - 1; low < high;) {
        const int middle = (low + high) / 2;
        if (f64_less(categories[first + middle], value))
            low = middle + 1;
        else
            high = middle;
    }
    return f64_equal(categories[first + low], value) ? (uint)low : ENCODED_MISSING;
}

/* Encodes rows as panels of `lanes` rows, and sets `*refused` if it meets any of the `refusals`.
 * A work-group takes a square tile of PANEL rows and features. It reads the tile in the order of
 * `rows`, and transposes it through local memory, so its reads and writes are both contiguous. */
KERNEL void encode_tree_rows(__global const uint *rows, int is_float64, int row_count, int features,
                             int row_stride, int column_stride, int has_categories,
                             __global const int *lists, __global const f64 *categories,
                             uint refusals, __global uint *refused, int lanes,
                             __global uint *encoded)
{
    __local uint tile[PANEL][PANEL + 1];
    const uint tiles_across = (features + PANEL - 1) / PANEL, group = get_group_id(0);
    const int first_row = group / tiles_across * PANEL,
              first_feature = group % tiles_across * PANEL;
    const int height = min(PANEL, row_count - first_row),
              width = min(PANEL, features - first_feature);
    uint found = 0;
    for (int i = get_local_id(0); i < PANEL * PANEL; i += GROUP_SIZE) {
        const int lane = column_stride == 1 ? i / PANEL : i % PANEL;
        const int column = column_stride == 1 ? i % PANEL : i / PANEL;
        if (lane >= height || column >= width)
            continue;
        const int feature = first_feature + column;
        const uint at = (first_row + lane) * row_stride + feature * column_stride;
        const f64 wide = is_float64 ? ((__global const f64 *)rows)[at] : F64_ZERO;
        const uint narrow = is_float64 ? as_uint(f64_to_float(wide)) : rows[at];
        const int count = has_categories ? lists[2 * feature] : -1;
        const uint value =
            count < 0 ? encode_number(narrow, &found)
                      : encode_category(is_float64 ? wide : f64_from_float(as_float(narrow)), count,
                                        lists[2 * feature + 1], categories, &found);
        if (value == ENCODED_MISSING)
            found |= REFUSE_MISSING;
        tile[column][lane] = value;
    }
    if (found & refusals)
        atomic_or(refused, 1U);
    barrier(CLK_LOCAL_MEM_FENCE);
    encoded += first_row * features + first_feature * lanes;
    for (int i = get_local_id(0); i < width * PANEL; i += GROUP_SIZE)
        if (i % PANEL < height)
            encoded[i / PANEL * lanes + i % PANEL] = tile[i / PANEL][i % PANEL];
}

/* ---- Finding the leaves ---- */

/* As in model/node_layout.h. */
uint category_hash(uint bits)
{
    bits = (bits ^ bits >> 16) * 0x7FEB352DU;
    bits = (bits ^ bits >> 15) * 0x846CA68BU;
    return bits ^ bits >> 16;
}

/* Each work-item takes one row down `item_trees` trees of a page, and writes where each path stops
 * to reached[tree][row]. Neighbouring items share their trees and a panel, so near the root their
 * reads are contiguous.
 *
 * A position of `node_count` or more means that the path's leaf is in another page. A path resumes
 * at its last position less `page_nodes`, the size of the previous page. If it has already ended,
 * that wraps round to beyond every page, since a tree has under 2^31 nodes.
 *
 * With `compares_float64`, a value's float32 decides a numeric split unless it is the threshold
 * rounded down, or the next float32. Rounding keeps order, so only then can the float64 values
 * compare differently, and those are read from `rows` and the payload. */
KERNEL void traverse_trees(uint first_group, __global const uint4 *nodes, uint node_count,
                           uint page_nodes, uint payload_words, uint first_root, int tree_count,
                           int item_trees, __global const uint *encoded, int row_count,
                           int features, uint lanes, int compares_float64, __global const f64 *rows,
                           uint row_stride, uint column_stride, __global uint *reached,
                           uint first_path)
{
    const uint row_groups = (row_count + GROUP_SIZE - 1) / GROUP_SIZE;
    const uint group = first_group + get_group_id(0);
    const int row = group % row_groups * GROUP_SIZE + get_local_id(0);
    if (row >= row_count)
        return;
    __global const ulong *payloads = (__global const ulong *)(nodes + node_count);
    __global const uint *roots = (__global const uint *)nodes + first_root;
    encoded += row / PANEL * PANEL * features + row % PANEL;
    const uint close_values = compares_float64 ? 2 : 0;
    const int first_tree = group / row_groups * item_trees;
    for (int tree = first_tree; tree < min(first_tree + item_trees, tree_count); tree++) {
        __global uint *path = reached + first_path + tree * row_count + row;
        uint at = roots[tree];
        if (at == RESUMED_TREE)
            at = *path - page_nodes;
        while (at < node_count) {
            const uint4 node = nodes[at];
            const uint kind = node.x & NODE_KIND_MASK, feature = node.x >> NODE_FEATURE_SHIFT;
            if (kind == NODE_LEAF)
                break;
            const uint value = encoded[feature * lanes];
            bool right = value > node.y;
            if (value == ENCODED_MISSING)
                right = node.x & NODE_MISSING_RIGHT;
            else if (kind == NODE_BITSET)
                right = !(payloads[at * payload_words + value / 64] >> value % 64 & 1);
            else if (kind == NODE_HASH)
                right = !(category_hash(node.y ^ value) & 1);
            else if (value - node.y < close_values)
                right = !f64_less_equal(rows[row * row_stride + feature * column_stride],
                                        payloads[at * payload_words]);
            at = right ? node.w : node.z;
        }
        *path = at;
    }
}

/* ---- Outputs ---- */

/* Each work-item adds the leaves of a group of trees to one of sums[row][width], in the trees'
 * order, and then divides it by `divisor`. The leaf at position p has its values from
 * page[first_value + p x value_stride] on.
 *
 * In a mean, each tree adds to every sum, and `first_score` is -1. Boosted trees add to one score
 * each, in turn, from `first_score` on. Neighbouring items read neighbouring values in the first
 * case, and neighbouring paths in the second. */
KERNEL void add_tree_leaves(__global const f64 *page, uint node_count, uint first_value,
                            uint value_stride, __global const uint *reached, uint first_path,
                            uint tree_count, int first_score, uint row_count, uint width,
                            int begins, __global const f64 *start, int divisor, __global f64 *sums)
{
    const uint item = get_global_id(0);
    if (item >= row_count * width)
        return;
    const bool boosted = first_score >= 0;
    const uint row = boosted ? item % row_count : item / width;
    const uint k = boosted ? item / row_count : item % width;
    const uint step = boosted ? width : 1;
    page += first_value + (boosted ? 0 : k);
    reached += first_path + row;
    sums += row * width + k;
    f64 sum = begins ? start[k] : *sums;
    for (uint tree = boosted ? (k + width - first_score) % width : 0; tree < tree_count;
         tree += step) {
        const uint at = reached[tree * row_count];
        if (at < node_count)
            sum = f64_add(sum, page[at * value_stride]);
    }
    *sums = divisor > 1 ? f64_div(sum, f64_from_long(divisor)) : sum;
}

/* For each path that ended in this page, writes its leaf's index in its tree. */
KERNEL void index_tree_leaves(__global const uint4 *nodes, uint node_count,
                              __global const uint *reached, uint first_path, uint path_count,
                              __global long *leaves)
{
    if (get_global_id(0) >= path_count)
        return;
    const uint path = first_path + get_global_id(0), at = reached[path];
    if (at < node_count)
        leaves[path] = nodes[at].y;
}

/* For each of `count` outputs, writes the first class with the greatest sum. A single score means
 * class 1 if it is positive, or if it is zero and `zero_is_positive`. */
KERNEL void choose_tree_classes(__global const f64 *sums, uint count, uint class_count,
                                int is_single_score, int zero_is_positive, __global long *classes)
{
    const uint output = get_global_id(0);
    if (output >= count)
        return;
    sums += output * class_count;
    uint best = 0;
    for (uint k = 1; k < class_count; k++)
        best = f64_less(sums[best], sums[k]) ? k : best;
    if (is_single_score)
        best = zero_is_positive ? f64_less_equal(F64_ZERO, *sums) : f64_less(F64_ZERO, *sums);
    classes[output] = best;
}
