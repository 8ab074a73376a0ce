/* When a lazy index builds its tree: once scanning has cost about as much as building would. */
#include "libaccel/algorithms/neighbors/neighbors.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    /* In queries: what a scan costs beyond its own, and what building does. */
    SCAN_COST = 32,
    BUILD_COST = 512 + SCAN_COST,
    /* Each thread of a scan keeps a list for every query. */
    MAX_SCANNED_NEIGHBOURS = 1 << 18,
    /* Building costs about as much as measuring each row this many times. */
    BUILD_MEASUREMENTS = 16,
    /* Small calls build only once they have together spent this many times that. */
    PATIENCE = 8
};

static accel_status build(job *j, const accel_index *lazy, accel_index **built)
{
    table X = lazy->X;
    TRY(table_check_and_hash(j, "X", &X, &lazy->deferral->checksum));
    TRY(index_create(j, &X, &lazy->deferral->options, built));
    (*built)->given = lazy->given;
    return ACCEL_OK;
}

/* One thread builds, and the others wait. A builder in another process is this one's parent's,
 * which was cut off by a fork. */
accel_status index_complete(job *j, const accel_index **index)
{
    const accel_index *lazy = *index;
    deferral *d = lazy->deferral;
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

accel_status index_choose(job *j, const accel_index **index, const accel_matrix *queries, int64_t k)
{
    deferral *d = (*index)->deferral;
    if (!d)
        return ACCEL_OK;
    if (d->built)
        return index_complete(j, index);
    const int64_t all = queries ? queries->rows : (*index)->X.rows;
    if ((*index)->given.node_count)
        return queries ? ACCEL_OK : index_complete(j, index);
    const metric m = metric_define(&(*index)->X, d->options.metric, d->options.p);
    if (prefers_brute_force(&m, all, k))
        return ACCEL_OK;
    const int64_t count = clamp(all, 1, BUILD_COST), cost = SCAN_COST + count;
    const bool scans = k <= MAX_SCANNED_NEIGHBOURS / count &&
                       atomic_fetch_add(&d->scanned, cost) + cost < BUILD_COST;
    return scans ? ACCEL_OK : index_complete(j, index);
}

bool index_repays_building(const accel_index *index, int64_t measured, int64_t count,
                           int64_t remaining)
{
    const double cost = BUILD_MEASUREMENTS * (double)index->X.rows;
    const double spent = (double)(atomic_fetch_add(&index->deferral->traversed, measured));
    return spent > PATIENCE * cost || (double)measured * (double)remaining > cost * (double)count;
}

accel_status index_is_current(job *j, const accel_index *index, bool *current)
{
    if (!index->deferral)
        return job_reject(j, "the index is not lazy");
    if (!current)
        return job_reject(j, "current is null");
    const bool built = index->deferral->built != NULL;
    uint64_t checksum = 0;
    if (built)
        TRY(table_checksum(j, &index->X, &checksum));
    *current = !built || checksum == index->deferral->checksum;
    return ACCEL_OK;
}
