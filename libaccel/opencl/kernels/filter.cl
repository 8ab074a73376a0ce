/* What the float32 filters share. The constants are those of core/panel.h and spatial/filter.h. */
#define PANEL 32
#define NORM_L2 0
#define NORM_L1 1
#define NORM_MAX 2
#define NORM_LP 3

#define FILTER_CLAMP 0x1p46f
#define FILTER_CEILING 0x1p44f
#define FILTER_FLOOR 0x1p-45f
#define FILTER_PER_NORM 0x1.1p-23f

__attribute__((always_inline)) float4 add_term(int norm, float power, float4 sum, float4 diff)
{
    if (norm == NORM_L2)
        return sum + diff * diff;
    if (norm == NORM_L1)
        return sum + fabs(diff);
    if (norm == NORM_MAX)
        return fmax(sum, fabs(diff));
    return sum + pow(fabs(diff), (float4)power);
}
