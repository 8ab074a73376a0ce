#include "libaccel/opencl/ops/products.h"

#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    /* CLBlast copies a matrix unless its sides are multiples of its tiles'. */
    DEPTH_STEP = 32,
    PANEL_STEP = 4,
    MAX_OUT_BYTES = 256 << 20
};

/* From the H200's figures in docs/dev/devices.md. */
#define WIDE_COLUMNS 512
#define LONG_SIDE 4096
#define TERMS_WORTH_COMPILING 3e13

static _Atomic bool clblast_compiled;

static bool clblast_is_faster(const job *j, int64_t columns, int64_t lefts, int64_t rights,
                              int64_t batches)
{
    const double terms = (double)(lefts * PANEL * batches) * (double)(rights * PANEL * columns);
    return j->session->is_gpu && columns >= WIDE_COLUMNS &&
           min(lefts, rights) * PANEL >= LONG_SIDE &&
           (clblast_compiled || terms >= TERMS_WORTH_COMPILING);
}

accel_status products_open(products *p, job *j, int64_t columns, int64_t lefts, int64_t rights,
                           int64_t batches)
{
    const device_session *s = j->session;
    *p = (products){.matrices.depth = round_up(columns + 2, DEPTH_STEP), .columns = columns};
    const int64_t word = sizeof(float), side_bytes = p->matrices.depth * PANEL * word;
    const int64_t out_bytes = lefts * PANEL * PANEL * word;
    int64_t max_panels =
        min(min(device_buffer_budget(j), MAX_OUT_BYTES) / max(out_bytes, side_bytes),
            s->launch_terms / (out_bytes / word * p->matrices.depth) + 1);
    max_panels -= max_panels > PANEL_STEP ? max_panels % PANEL_STEP : 0;

    const bool forced = s->settings.route == ROUTE_CLBLAST;
    const char *obstacle = NULL;
    if (s->settings.route == ROUTE_TILE)
        obstacle = "ACCEL_DEVICE_PRODUCTS asks for it";
    else if (!forced && !clblast_is_faster(j, columns, lefts, rights, batches))
        obstacle = "it is faster at this size";
    else if (max(out_bytes, lefts * side_bytes) > s->largest_buffer)
        obstacle = "CLBlast's matrices would not fit in a buffer";
    else
        obstacle = s->ops->load_multiply();
    if (obstacle && forced)
        return job_fail(j, ACCEL_UNSUPPORTED, "ACCEL_DEVICE_PRODUCTS is clblast, but %s", obstacle);
    if (obstacle) {
        job_log(j, ACCEL_LOG_DEBUG, "distances by libaccel's own tile: %s", obstacle);
        return ACCEL_OK;
    }
    job_log(j, ACCEL_LOG_DEBUG, "distances by CLBlast");
    clblast_compiled = true;
    p->max_right = clamp(max_panels, 1, rights);
    TRY(device_allocate(j, "the factors", lefts * side_bytes, &p->matrices.left));
    TRY(device_allocate(j, "the factors", p->max_right * side_bytes, &p->matrices.right));
    return device_allocate(j, "the products", p->max_right * out_bytes, &p->matrices.out);
}

static accel_status unpack(const products *p, job *j, device_buffer *panels, int64_t first,
                           int64_t count, bool is_right)
{
    /* The squares are rounded sums too, and join the product's own sum: twice the usual error. */
    const kernel_argument arguments[] = {
        {.buffer = panels},
        {.integer = (int32_t)first},
        {.integer = (int32_t)p->columns},
        {.integer = (int32_t)p->matrices.depth},
        {.real = deflation(2 * filter_relative_error(p->columns))},
        {.integer = is_right},
        {.buffer = is_right ? p->matrices.right : p->matrices.left},
    };
    return LAUNCH(j, "unpack_panels", count, arguments);
}

accel_status products_set_left(products *p, job *j, device_buffer *panels, int64_t count)
{
    p->matrices.left_count = count * PANEL;
    return unpack(p, j, panels, 0, count, false);
}

accel_status products_compute(products *p, job *j, device_buffer *right, int64_t first,
                              int64_t count)
{
    p->matrices.right_count = count * PANEL;
    TRY(unpack(p, j, right, first, count, true));
    return device_multiply(j, &p->matrices);
}
