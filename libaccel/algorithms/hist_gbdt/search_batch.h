/* Finds the best splits of several nodes at once: in one parallel loop on the CPU, and with one
 * allreduce on a cluster. */
#ifndef ACCEL_HIST_GBDT_SEARCH_BATCH_H
#define ACCEL_HIST_GBDT_SEARCH_BATCH_H

#include "libaccel/algorithms/hist_gbdt/exchange.h"
#include "libaccel/algorithms/hist_gbdt/grower.h"

/* The caller checks the grower's memory for failure. */
struct search_batch *search_batch_create(const job *j, boost_grower *g);

/* Adds the children of a node that has just been given them. Their rows are not read yet. */
accel_status search_batch_add_children(job *j, boost_grower *g, int32_t parent);

/* Whether there is no room for another node's children. */
bool search_batch_is_full(const job *j, const boost_grower *g);

/* Whether the batch, even with this node's children, would take little time beside its join or its
 * allreduce. */
bool search_batch_is_small(const job *j, const boost_grower *g, const grown_node *parent);

/* Whether search_batch_run() may be given work to overlap. */
bool search_batch_can_overlap(const boost_grower *g);

/* Builds the histograms that are not built yet. The parents' rows must have been partitioned. */
accel_status search_batch_build(job *j, boost_grower *g);

/* Builds likewise, sets each child's split, and starts the next batch. That holds what `work`,
 * which may be null, adds during this batch's allreduce. */
accel_status search_batch_run(job *j, boost_grower *g, const overlapped_work *work);

/* Sets the root's totals and its split. */
accel_status search_root(job *j, boost_grower *g);

#endif
