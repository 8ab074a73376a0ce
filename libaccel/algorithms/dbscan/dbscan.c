#include "libaccel/algorithms/dbscan/dbscan.h"

#include "libaccel/algorithms/dbscan/by_rows.h"
#include "libaccel/algorithms/dbscan/passes.h"
#include "libaccel/ops/backend.h"
#include "libaccel/spatial/gaps.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    arena memory, scratch;
    core_rule rule;
    metric metric;
    radius_predicate predicate;
    kd_tree tree;
    self_join search;
    clustering clustering;
} fit;

static accel_status define_neighbours(fit *f, job *j, const table *X, const accel_dbscan_options *o)
{
    TRY(metric_create(&f->metric, j, &f->memory, X, o->metric, o->p));
    TRY(radius_predicate_create(&f->predicate, j, &f->metric, o->eps));
    return gaps_close(&f->metric, j, &f->memory, &f->predicate);
}

static accel_status cluster(fit *f, job *j, const table *X, const accel_dbscan_options *o)
{
    TRY(define_neighbours(f, j, X, o));
    TRY(tree_build(&f->tree, j, &f->memory, &f->metric, &f->predicate));
    TRY(self_join_open(&f->search, j, &f->memory, &f->tree, o->min_samples - 1));

    clustering *c = &f->clustering;
    *c = (clustering){.search = &f->search, .tree = &f->tree};
    c->cores = arena_alloc(&f->memory, f->tree.leaves, sizeof *c->cores);
    c->has_neighbour = arena_alloc(&f->memory, f->tree.leaves, sizeof *c->has_neighbour);
    c->clusters = arena_alloc(&f->memory, X->rows, sizeof *c->clusters);
    TRY(job_check_memory(j, &f->memory));
    TRY(find_cores(c, &f->scratch, &f->rule));
    arena_release(&f->scratch);
    TRY(link_cores(c, &f->scratch));
    return attach_borders(c, &f->scratch);
}

/* Leaves all three passes to the backend, and numbers its clusters in the order of their lowest
 * core rows. */
static accel_status cluster_in_backend(fit *f, row_clustering *c)
{
    job *j = c->job;
    const int64_t rows = c->X->rows;
    TRY(define_neighbours(f, j, c->X, c->options));
    uint32_t *clusters = arena_alloc(&f->memory, rows, sizeof *clusters);
    double *weights = f->rule.weights ? arena_alloc(&f->memory, rows, sizeof *weights) : NULL;
    c->labels = arena_alloc(&f->memory, rows, sizeof *c->labels);
    c->is_core = arena_alloc(&f->memory, rows, sizeof *c->is_core);
    TRY(job_check_memory(j, &f->memory));
    for (int64_t row = 0; weights && row < rows; row++)
        weights[row] = core_rule_weight(&f->rule, row);
    const dbscan_problem problem = {&f->predicate, f->rule.min_samples, weights, &f->rule.bins,
                                    f->rule.may_stop};
    TRY(j->backend->dbscan->cluster(j, &f->scratch, &problem, clusters));

    for (int32_t row = 0, count = 0; row < rows; row++)
        if (clusters[row] == (uint32_t)row)
            c->labels[row] = count++;
    for (int64_t row = 0; row < rows; row++) {
        const uint32_t lowest = clusters[row] & ~NOT_CORE;
        c->labels[row] = lowest == NO_CLUSTER ? -1 : c->labels[lowest];
        c->is_core[row] = !(clusters[row] & NOT_CORE);
    }
    return ACCEL_OK;
}

static accel_status cluster_by_rows(row_clustering *c, arena *memory)
{
    job *j = c->job;
    const accel_dbscan_options *o = c->options;
    const bool precomputed = o->metric == ACCEL_PRECOMPUTED;
    TRY(metric_check(j, c->X, o->metric, o->p));
    TRY(radius_check(j, o->eps));
    TRY(require_host(j, precomputed ? "precomputed input" : "sparse input"));
    c->labels = arena_alloc(memory, c->X->rows, sizeof *c->labels);
    c->is_core = arena_alloc_zeroed(memory, c->X->rows, sizeof *c->is_core);
    TRY(job_check_memory(j, memory));
    return precomputed ? cluster_precomputed(c, memory) : cluster_sparse_rows(c, memory);
}

typedef struct {
    const clustering *clustering; /* one of these two is null */
    const row_clustering *by_rows;
    const table *X;
    int64_t *labels;
    uint8_t *is_core;
    char *core_rows;
    int64_t step, *cores_before; /* rows per task; the number of core rows before each task's */
} results;

static void copy_labels(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const results *r = work;
    for (int64_t row = begin; row < end; row++) {
        r->labels[row] = r->by_rows->labels[row];
        if (r->is_core)
            r->is_core[row] = r->by_rows->is_core[row];
    }
}

static void write_labels(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const results r = *(const results *)work;
    const clustering c = *r.clustering;
    for (int64_t position = begin; position < end; position++) {
        const int32_t row = c.tree->order[position];
        r.labels[row] = c.clusters[position] == NO_CLUSTER ? -1 : c.clusters[position];
        if (r.is_core)
            r.is_core[row] = is_core_at(&c, position);
    }
}

static void copy_core_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const results *r = work;
    const size_t bytes = (size_t)r->X->columns * type_bytes(r->X->type);
    char *to = r->core_rows + (size_t)r->cores_before[begin / r->step] * bytes;
    for (int64_t row = begin; row < end; row++)
        if (r->is_core[row])
            to = (char *)memcpy(to, table_row(r->X, row), bytes) + bytes;
}

static accel_status write_results(job *j, arena *memory, results *r)
{
    const int64_t rows = r->X->rows;
    r->step = 4 * step_for_cost(r->X->columns);
    r->cores_before = arena_alloc(memory, divide_up(rows, r->step), sizeof *r->cores_before);
    TRY(job_check_memory(j, memory));
    job_commit(j);
    TRY(job_parallel(j, rows, PASS_ROWS, r->by_rows ? copy_labels : write_labels, r));
    if (!r->core_rows)
        return ACCEL_OK;
    for (int64_t first = 0, cores = 0; first < rows; first += r->step) {
        r->cores_before[first / r->step] = cores;
        for (int64_t row = first; row < min(first + r->step, rows); row++)
            cores += r->is_core[row];
    }
    return job_parallel(j, rows, r->step, copy_core_rows, r);
}

static accel_status cluster_and_write(fit *f, job *j, const accel_dbscan_options *o, results r)
{
    row_clustering by_rows = {j, r.X, o, .rule = &f->rule};
    TRY(core_rule_create(&f->rule, j, o, r.X->rows));
    if (r.X->row_starts || o->metric == ACCEL_PRECOMPUTED) {
        TRY(cluster_by_rows(&by_rows, &f->memory));
        r.by_rows = &by_rows;
    } else if (j->backend->dbscan) {
        TRY(cluster_in_backend(f, &by_rows));
        r.by_rows = &by_rows;
    } else {
        TRY(cluster(f, j, r.X, o));
        r.clustering = &f->clustering;
    }
    return write_results(j, &f->memory, &r);
}

accel_status dbscan_fit(job *j, const table *X, const accel_dbscan_options *options,
                        int64_t *labels, uint8_t *is_core)
{
    if (!labels)
        return job_reject(j, "labels is null");
    if (options->min_samples < 1)
        return job_reject(j, "min_samples must be at least 1, not %" PRId64, options->min_samples);
    if (options->core_rows && !is_core)
        return job_reject(j, "core_rows needs is_core");
    if (options->core_rows && X->row_starts)
        return job_reject(j, "core_rows needs a dense X");
    fit f = {0};
    const accel_status status = cluster_and_write(
        &f, j, options,
        (results){.X = X, .labels = labels, .is_core = is_core, .core_rows = options->core_rows});
    arena_release(&f.scratch);
    arena_release(&f.memory);
    return status;
}
