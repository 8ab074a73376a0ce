/* One work-group copies one panel into a matrix [depth][all lanes], as products.h describes:
 * (y, |y|^2, 1, 0...) on the left, and (-2 c, 1, |c|^2, 0...) on the right. */
KERNEL void unpack_panels(__global const float *panels, int first, int columns, int depth,
                          float deflation, int is_right, __global float *matrix)
{
    __local float halves[GROUP_SIZE];
    const int item = get_local_id(0), lane = item % PANEL, parity = item / PANEL;
    const size_t pitch = get_num_groups(0) * PANEL;
    panels += (first + get_group_id(0)) * columns * PANEL + lane;
    matrix += get_group_id(0) * PANEL + lane;

    float squares = 0;
    for (size_t c = parity; c < columns; c += 2) {
        const float value = panels[c * PANEL];
        squares += value * value;
        matrix[c * pitch] = is_right ? -2 * value : value;
    }
    halves[item] = squares;
    barrier(CLK_LOCAL_MEM_FENCE);
    squares = (halves[lane] + halves[PANEL + lane]) * deflation;
    matrix[((size_t)columns + parity) * pitch] = parity == is_right ? squares : 1;
    for (size_t c = (size_t)columns + 2 + parity; c < depth; c += 2)
        matrix[c * pitch] = 0;
}

/* As measure_tile(), for panels `left` and `right` of a product that has `rights` of the latter. */
void load_tile(__global const float4 *product, int left, int right, int rights, float4 sums[4])
{
    for (int i = 0; i < 4; i++) {
        const size_t row = (size_t)left * PANEL + 4 * row_quad() + i;
        sums[i] = product[(row * rights + right) * QUADS + lane_quad()];
    }
}
