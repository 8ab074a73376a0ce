/* One work-group copies one panel, without its last column of squared norms, into a matrix
 * [depth][all lanes]. The rest of the depth is zeros. */
KERNEL void unpack_panels(__global const float *panels, int first, int columns, int depth,
                          __global float *matrix)
{
    const int item = get_local_id(0), lane = item % PANEL;
    const size_t pitch = get_num_groups(0) * PANEL;
    panels += (first + get_group_id(0)) * ((size_t)columns + 1) * PANEL + lane;
    matrix += get_group_id(0) * PANEL + lane;
    for (size_t c = item / PANEL; c < depth; c += GROUP_SIZE / PANEL)
        matrix[c * pitch] = c < columns ? panels[c * PANEL] : 0;
}
