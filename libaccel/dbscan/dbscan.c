#include "libaccel/dbscan/dbscan.h"

#include "libaccel/dbscan/passes.h"

#include <inttypes.h>

typedef struct {
    arena memory, scratch;
    metric metric;
    ball ball;
    tree tree;
    search search;
    clustering clustering;
} fit;

static accel_status cluster(fit *f, job *j, const table *X, const accel_dbscan_options *o)
{
    row_weights weights;
    TRY(weights_check(j, o->weights, X->rows, &weights));
    TRY(metric_create(&f->metric, j, &f->memory, X, o->metric, o->p));
    TRY(ball_create(&f->ball, j, &f->metric, o->eps));
    TRY(tree_build(&f->tree, j, &f->memory, &f->metric, &f->ball));
    TRY(search_open(&f->search, j, &f->memory, &f->tree));

    clustering *c = &f->clustering;
    *c = (clustering){.search = &f->search, .tree = &f->tree};
    c->cores = arena_take(&f->memory, f->tree.leaves, sizeof *c->cores);
    c->sociable = arena_take(&f->memory, f->tree.leaves, sizeof *c->sociable);
    c->clusters = arena_take(&f->memory, X->rows, sizeof *c->clusters);
    TRY(job_check_memory(j, &f->memory));
    TRY(find_cores(c, &f->scratch, &weights, o->min_samples));
    arena_release(&f->scratch);
    TRY(link_cores(c, &f->scratch));
    return attach_borders(c, &f->scratch);
}

static void write_results(const clustering *c, int64_t *labels, uint8_t *is_core)
{
    for (int64_t position = 0; position < c->tree->rows; position++) {
        const int32_t row = c->tree->order[position];
        labels[row] = c->clusters[position] == NO_CLUSTER ? -1 : c->clusters[position];
        if (is_core)
            is_core[row] = c->cores[position / PANEL] >> position % PANEL & 1;
    }
}

accel_status dbscan_fit(job *j, const table *X, const accel_dbscan_options *options,
                        int64_t *labels, uint8_t *is_core)
{
    if (!labels)
        return job_reject(j, "labels is null");
    if (options->min_samples < 1)
        return job_reject(j, "min_samples must be at least 1, not %" PRId64, options->min_samples);
    fit f = {0};
    const accel_status status = cluster(&f, j, X, options);
    if (status == ACCEL_OK)
        write_results(&f.clustering, labels, is_core);
    search_close(&f.search);
    arena_release(&f.scratch);
    arena_release(&f.memory);
    return status;
}
