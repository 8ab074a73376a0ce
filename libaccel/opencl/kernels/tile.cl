/* The distances between two panels of 32 rows, by one work-group. A panel is stored column by
 * column, so the group's reads are contiguous; each work-item keeps 4 x 4 sums in registers.
 * The constants are those of core/panel.h and spatial/filter.h. */
#define PANEL 32
#define NORM_L2 0
#define NORM_L1 1
#define NORM_MAX 2
#define NORM_LP 3

#define QUADS (PANEL / 4)
/* How many columns of each panel are in local memory at a time. */
#define CHUNK 16

/* This work-item has rows 4 x row_quad() + i of the first panel, and likewise of the second. */
int row_quad(void)
{
    return get_local_id(0) / QUADS;
}

int lane_quad(void)
{
    return get_local_id(0) % QUADS;
}

float4 add_term(int norm, float power, float4 sum, float4 diff)
{
    if (norm == NORM_L2)
        return sum + diff * diff;
    if (norm == NORM_L1)
        return sum + fabs(diff);
    if (norm == NORM_MAX)
        return fmax(sum, fabs(diff));
    return sum + pow(fabs(diff), (float4)power);
}

/* This work-item's part of a row's mask: its lanes whose sums are at most `limit`. */
uint lanes_within(float4 sums, float limit)
{
    const int4 bits = (sums <= limit) & (int4)(1, 2, 4, 8);
    return (uint)(bits.x | bits.y | bits.z | bits.w) << 4 * lane_quad();
}
