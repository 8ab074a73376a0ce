/* When a lazy index builds its tree: once scanning has cost about as much as building would. */
#include "libaccel/neighbors/neighbors.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    /* In queries: what a scan costs beyond its own, and what building does. */
    SCAN_COST = 32,
    BUILD_COST = 512 + SCAN_COST,
    /* Each thread of a scan keeps a list for every query. */
    MOST_SCANNED_NEIGHBOURS = 1 << 18
};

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
        const accel_status status =
            built ? ACCEL_OK : index_create(j, &lazy->X, &d->options, &built);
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
    const int64_t count = clamp(queries ? queries->rows : (*index)->X.rows, 1, BUILD_COST);
    const int64_t cost = SCAN_COST + count;
    const bool scans = !d->built && k <= MOST_SCANNED_NEIGHBOURS / count &&
                       atomic_fetch_add(&d->scanned, cost) + cost < BUILD_COST;
    return scans ? ACCEL_OK : index_complete(j, index);
}
