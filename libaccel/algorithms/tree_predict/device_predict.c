#include "libaccel/algorithms/tree_predict/device_predict.h"

#include "libaccel/algorithms/tree_predict/encoded_rows.h"
#include "libaccel/ops/tree_traversal.h"

static uint32_t refusals_of(const prediction *request)
{
    const accel_model *m = request->model;
    uint32_t refusals = 0;
    if (!request->ensemble->unrounded)
        refusals |= REFUSE_INFINITE_NUMBERS | REFUSE_INFINITE_CATEGORIES;
    if (m && m->refuses_infinite_categories)
        refusals |= REFUSE_INFINITE_CATEGORIES;
    if (m && m->refuses_nan)
        refusals |= REFUSE_MISSING;
    return refusals;
}

/* The device says only that it met a refused value, so the host searches X for it. */
static accel_status report_refusal(job *j, const prediction *request)
{
    row_encoding unused;
    if (!request->ensemble->unrounded)
        TRY(row_encoding_choose(j, request->ensemble, request->X, &unused));
    return job_reject(j, "X changed during the call");
}

static bool overwrites_starts(const prediction *request, size_t bytes)
{
    const uintptr_t starts = (uintptr_t)request->starts, values = (uintptr_t)request->values;
    return starts && values && starts < values + bytes && values < starts + bytes;
}

static accel_status predict(job *j, arena *memory, const prediction *request)
{
    traversal_request work = {.ensemble = request->ensemble,
                              .fingerprint = request->fingerprint,
                              .X = request->X,
                              .refusals = refusals_of(request),
                              .starts = request->starts,
                              .values = request->values,
                              .classes = request->classes,
                              .leaves = request->leaves};
    /* After a failure the CPU may run the call again, so `starts` must last until the end. */
    const size_t bytes =
        (size_t)request->X->rows * (size_t)values_per_row(request->ensemble) * sizeof(double);
    const bool in_place = overwrites_starts(request, bytes);
    if (in_place)
        work.values = arena_alloc(memory, 1, bytes);
    TRY(job_check_memory(j, memory));
    bool refused = false;
    TRY(j->backend->traversal->predict(j, memory, &work, &refused));
    if (refused)
        return report_refusal(j, request);
    if (in_place)
        memcpy(request->values, work.values, bytes);
    return ACCEL_OK;
}

accel_status device_predict(job *j, const prediction *request)
{
    arena memory = {0};
    const accel_status status = predict(j, &memory, request);
    arena_release(&memory);
    return status;
}
