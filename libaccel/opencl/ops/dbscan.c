/* DBSCAN on a device. If X fits, the device builds the tree and keeps all state, and the host
 * fetches only the result. */
#include "libaccel/opencl/ops/dbscan.h"

#include <inttypes.h>

static accel_status reset_state(const dbscan_block *b)
{
    job *j = b->job;
    const int64_t rows = b->settings.rows, bins = b->settings.bins;
    TRY(device_fill(j, b->buffers[DB_COUNTS], 0, 4 * rows, 0));
    TRY(device_fill(j, b->buffers[DB_BORDERS], 0, 4 * rows, NO_CLUSTER));
    if (bins == 0)
        return ACCEL_OK;
    TRY(device_write(j, b->buffers[DB_WEIGHTS], 0, b->problem->weights, 8 * rows));
    return device_fill(j, b->buffers[DB_TOTALS], 0, 8 * bins * rows, 0);
}

static accel_status cluster_whole(dbscan_block *b, arena *memory, uint32_t *clusters)
{
    job *j = b->job;
    const int64_t rows = b->settings.rows;
    if (b->projection.count)
        job_log(j, ACCEL_LOG_DEBUG, "searching along %" PRId64 " principal directions",
                b->projection.count);
    TRY(dbscan_allocate(b, memory));
    TRY(dbscan_send_settings(b, rows));
    TRY(dbscan_build_tree(b, memory));
    if (b->settings.host_refines)
        TRY(device_fetch(j, b->buffers[DB_IDS], 0, b->rows, 4 * rows));
    TRY(reset_state(b));
    for (dbscan_pass pass = PASS_COUNT; pass <= PASS_BORDER; pass++)
        TRY(dbscan_run_pass(b, pass, 0));
    TRY(dbscan_launch_on_rows(b, "dbscan_write_clusters"));
    return device_read(j, b->buffers[DB_PARENTS], clusters, 4 * rows);
}

static accel_status cluster(job *j, arena *memory, const dbscan_problem *problem,
                            uint32_t *clusters)
{
    const metric *m = problem->predicate->metric;
    dbscan_block b = {j, problem, m, .is_whole = true};
    /* A projection changes the sizes too little to matter, unless X nearly fills the device. */
    if (dbscan_plan(&b, m->X->rows))
        TRY(projection_choose(&b.projection, j, memory, m, true));
    if (dbscan_plan(&b, m->X->rows)) {
        TRY(cluster_whole(&b, memory, clusters));
    } else {
        b = (dbscan_block){j, problem, m, .is_whole = false};
        TRY(dbscan_cluster_in_blocks(&b, memory, clusters));
    }
    if (b.settings.host_refines)
        job_log(j, ACCEL_LOG_DEBUG, "the host refined %" PRId64 " pairs", b.refined_pairs);
    return ACCEL_OK;
}

const dbscan_ops device_dbscan = {cluster};
