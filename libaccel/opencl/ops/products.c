#include "libaccel/opencl/ops/products.h"

#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    /* CLBlast copies a matrix unless its sides are multiples of its tiles'. */
    DEPTH_STEP = 32,
    PANEL_STEP = 4,
    MAX_OUT_BYTES = 256 << 20
};

accel_status products_open(products *p, job *j, int64_t columns, int64_t lefts, int64_t rights)
{
    const device_session *s = j->session;
    *p = (products){.matrices.depth = round_up(columns, DEPTH_STEP), .columns = columns};
    const int64_t word = sizeof(float), side_bytes = p->matrices.depth * PANEL * word;
    const int64_t out_bytes = lefts * PANEL * PANEL * word;
    int64_t max_panels =
        min(min(device_buffer_budget(j), MAX_OUT_BYTES) / max(out_bytes, side_bytes),
            s->launch_terms / (out_bytes / word * p->matrices.depth) + 1);
    max_panels -= max_panels > PANEL_STEP ? max_panels % PANEL_STEP : 0;

    const char *obstacle = max(out_bytes, lefts * side_bytes) > s->largest_buffer
                               ? "CLBlast's matrices would not fit in a buffer"
                               : s->ops->load_multiply();
    if (obstacle)
        return job_fail(j, ACCEL_UNSUPPORTED, "ACCEL_DEVICE_PRODUCTS is clblast, but %s", obstacle);
    p->max_right = clamp(max_panels, 1, rights);
    TRY(device_allocate(j, "the factors", lefts * side_bytes, &p->matrices.left));
    TRY(device_allocate(j, "the factors", p->max_right * side_bytes, &p->matrices.right));
    return device_allocate(j, "the products", p->max_right * out_bytes, &p->matrices.out);
}

static accel_status unpack(const products *p, job *j, device_buffer *panels, int64_t first,
                           int64_t count, device_buffer *matrix)
{
    const kernel_argument arguments[] = {
        {.buffer = panels},
        {.integer = (int32_t)first},
        {.integer = (int32_t)p->columns},
        {.integer = (int32_t)p->matrices.depth},
        {.buffer = matrix},
    };
    return LAUNCH(j, "unpack_panels", count, arguments);
}

accel_status products_set_left(products *p, job *j, device_buffer *panels, int64_t count)
{
    p->matrices.left_count = count * PANEL;
    return unpack(p, j, panels, 0, count, p->matrices.left);
}

accel_status products_compute(products *p, job *j, device_buffer *right, int64_t first,
                              int64_t count)
{
    p->matrices.right_count = count * PANEL;
    TRY(unpack(p, j, right, first, count, p->matrices.right));
    return device_multiply(j, &p->matrices);
}
