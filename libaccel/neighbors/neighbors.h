/* The neighbour drivers. Arguments are as in the public header, with the rows already checked. */
#ifndef ACCEL_NEIGHBORS_H
#define ACCEL_NEIGHBORS_H

#include "libaccel/search/tree.h"

#include <sys/types.h>

/* What a lazy index has in place of all but its rows. It is the one part that changes. */
typedef struct deferral {
    accel_index_options options; /* for the index that is built, which borrows the rows */
    _Atomic(accel_index *) built;
    _Atomic pid_t builder;
    _Atomic int64_t scanned;
} deferral;

struct accel_index {
    arena memory; /* it holds this struct too */
    table X;
    deferral *deferral; /* null unless it is lazy */
    metric metric;
    tree tree;
    bool *repeats;        /* for each node: all its rows are one, bit for bit */
    int32_t *lowest_rows; /* for each node; null unless distances among the rows are whole */
};

accel_status index_create(job *j, const table *X, const accel_index_options *options,
                          accel_index **out);
void index_destroy(accel_index *index);

/* Replaces a lazy index with the built one, which it owns. */
accel_status index_complete(job *j, const accel_index **index);
/* Does so unless these queries, still unchecked, are better served by a scan. Takes any index. */
accel_status index_choose(job *j, const accel_index **index, const accel_matrix *queries,
                          int64_t k);

typedef struct neighbour {
    double distance;
    int32_t row;
} neighbour;

typedef struct request {
    const accel_index *index;
    const table *queries;
    bool among_themselves; /* the queries are the index's rows, and skip themselves */
    int64_t k;             /* for a search that has no radii */
    const double *radii;
    int64_t radius_count;
    accel_order order;
} request;

/* Takes one query's finished list. Several workers call it at once. */
typedef void (*list_taker)(void *state, int64_t query, const neighbour *list, int64_t count,
                           int worker);

accel_status request_check(job *j, const request *r);
/* For a request that has passed its check. */
accel_status request_run(job *j, const request *r, list_taker take, void *taker);

accel_status find_nearest(job *j, const request *r, int64_t *indices, double *distances);
accel_status find_within(job *j, const request *r, accel_lists **lists);
accel_status classify(job *j, const request *r, accel_weighting weighting, const int64_t *labels,
                      int64_t classes, int64_t *predicted, double *probabilities);
accel_status regress(job *j, const request *r, accel_weighting weighting,
                     const accel_matrix *targets, double *predictions);

int64_t lists_entries(const accel_lists *lists);
void lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices, double *distances);
void lists_destroy(accel_lists *lists);

#endif
