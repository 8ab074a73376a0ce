#include "workloads.h"

#include <string.h>

enum {
    MAX_KEPT = 16
};

static accel_index *indices[MAX_KEPT];
static accel_forest *forests[MAX_KEPT];
static int index_count, forest_count;

accel_status workload_run(accel_context *c, const workload *w, void *out)
{
    memset(out, UNWRITTEN, w->output_bytes);
    const accel_status status = w->call(c, w, out);
    if (status == ACCEL_OK && w->digest)
        w->digest(c, w, out);
    return status;
}

const void *workload_result(const workload *w)
{
    void *out = scratch(1, w->output_bytes);
    use_target(0);
    ASSERT_OK(accel_context_set_threads(context, 1));
    cr_assert_eq(workload_run(context, w, out), ACCEL_OK, "%s: %s", w->name,
                 accel_context_error(context));
    return out;
}

void tear_down_workloads(void)
{
    while (index_count > 0)
        accel_index_destroy(indices[--index_count]);
    while (forest_count > 0)
        accel_forest_destroy(forests[--forest_count]);
    tear_down();
}

workload *add_workload(workload **list, workload w)
{
    w.next = *list;
    *list = scratch(1, sizeof w);
    **list = w;
    return *list;
}

workload *make_sparse(workload *w)
{
    (void)sparsify(&w->X, &w->csr);
    w->cpu_only = true;
    return w;
}

const accel_index *keep_index(accel_index *index)
{
    cr_assert_lt(index_count, MAX_KEPT);
    return indices[index_count++] = index;
}

const accel_ensemble *keep_forest(accel_forest *forest)
{
    cr_assert_lt(forest_count, MAX_KEPT);
    return accel_forest_ensemble(forests[forest_count++] = forest);
}

uint64_t add_to_digest(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3U + 1;
    return hash;
}

const double *random_weights(int64_t rows)
{
    double *weights = scratch(rows, sizeof *weights);
    for (int64_t row = 0; row < rows; row++)
        weights[row] = row % 7 ? 0.5 + uniform() : 0;
    return weights;
}
