/* Decides when a lazy index builds its tree: once searching without one has cost about as much as
 * building would. */
#include "libaccel/algorithms/neighbors/neighbors.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    /* In units of one query's cost: the overhead of a scan, and the cost of building. */
    SCAN_COST = 32,
    BUILD_COST = 512 + SCAN_COST,
    /* Each thread of a scan keeps a list for every query. */
    MAX_SCANNED_NEIGHBOURS = 1 << 18,
    /* Building costs about as much as this many exact distances for each row. */
    BUILD_MEASUREMENTS = 16,
    /* Small calls build only once they have together spent this many times that. */
    PATIENCE = 8
};

static accel_status build(job *j, const accel_index *lazy, accel_index **built)
{
    table X = lazy->X;
    if (!X.row_starts)
        TRY(table_check_and_hash(j, "X", &X, &lazy->lazy_state->checksum));
    TRY(index_create(j, &X, &lazy->lazy_state->options, built));
    (*built)->user_tree = lazy->user_tree;
    return ACCEL_OK;
}

/* One thread builds, and the others wait. If `builder` is another process, this one was forked from
 * it in mid-build, and must build for itself. */
accel_status index_complete(job *j, const accel_index **index)
{
    const accel_index *lazy = *index;
    lazy_state *d = lazy->lazy_state;
    while (!d->built) {
        pid_t builder = d->builder;
        if (builder == getpid() ||
            !atomic_compare_exchange_strong(&d->builder, &builder, getpid())) {
            TRY(job_check_cancel(j));
            (void)nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
            continue;
        }
        accel_index *built = d->built;
        const accel_status status = built ? ACCEL_OK : build(j, lazy, &built);
        d->built = built;
        d->builder = 0;
        TRY(status);
    }
    *index = d->built;
    return ACCEL_OK;
}

accel_status index_choose(job *j, const accel_index **index, int64_t queries, int64_t k)
{
    lazy_state *d = (*index)->lazy_state;
    if (!d)
        return ACCEL_OK;
    if (d->built)
        return index_complete(j, index);
    const int64_t all = queries == SELF_QUERY ? (*index)->X.rows : queries;
    if ((*index)->user_tree.node_count)
        return queries == SELF_QUERY ? index_complete(j, index) : ACCEL_OK;
    if (prefers_brute_force(&(*index)->metric, all, k))
        return ACCEL_OK;
    const int64_t count = clamp(all, 1, BUILD_COST), cost = SCAN_COST + count;
    const bool scans = k <= MAX_SCANNED_NEIGHBOURS / count &&
                       atomic_fetch_add(&d->scanned, cost) + cost < BUILD_COST;
    return scans ? ACCEL_OK : index_complete(j, index);
}

bool index_should_build(const accel_index *index, int64_t visited, int64_t count, int64_t remaining)
{
    const double cost = BUILD_MEASUREMENTS * (double)index->X.rows;
    const double spent = (double)(atomic_fetch_add(&index->lazy_state->traversed, visited));
    return spent > PATIENCE * cost || (double)visited * (double)remaining > cost * (double)count;
}

accel_status index_is_current(job *j, const accel_index *index, bool *current)
{
    if (!index_has_dense_rows(index))
        return job_fail(j, ACCEL_UNSUPPORTED, "only an index of dense rows follows changes to X");
    if (!index->lazy_state)
        return job_reject(j, "the index is not lazy");
    if (!current)
        return job_reject(j, "current is null");
    const bool built = index->lazy_state->built != NULL;
    uint64_t checksum = 0;
    if (built)
        TRY(table_checksum(j, &index->X, &checksum));
    *current = !built || checksum == index->lazy_state->checksum;
    return ACCEL_OK;
}
