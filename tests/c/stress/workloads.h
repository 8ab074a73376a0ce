/* Every public computation, on small inputs chosen to reach each algorithm's different paths. */
#ifndef TESTS_WORKLOADS_H
#define TESTS_WORKLOADS_H

#include "../support/support.h"

// NOLINTBEGIN(bugprone-tagged-union-member-count): `call` says which options it has
typedef struct workload workload;
struct workload {
    const char *name;
    /* One public call, with all its outputs in `out`. Threads may make it at once. */
    accel_status (*call)(accel_context *c, const workload *w, void *out);
    size_t output_bytes;
    /* For a call that gives a handle: replaces it by a digest of what it holds, and destroys it. */
    void (*digest)(accel_context *c, const workload *w, void *out);
    bool writes_as_it_goes; /* so the header lets a failure leave the outputs partly written */
    bool cpu_only;

    accel_matrix X, other; /* the centres, the targets or y */
    accel_csr csr;
    union {
        accel_kmeans_options kmeans;
        accel_dbscan_options dbscan;
        accel_metric metric;
        accel_index_options index_options;
        accel_forest_options forest;
        accel_boosting_options boosting;
    };
    const accel_examples *examples;
    const accel_ensemble *ensemble;
    const char *path;
    const accel_index *index;
    int64_t k;
    double radius;
    accel_order order;

    workload *next;
};
// NOLINTEND(bugprone-tagged-union-member-count)

/* Each returns a list, which lasts until tear_down_workloads(). */
typedef workload *(*workload_family)(void);
workload *kmeans_workloads(void);
workload *dbscan_workloads(void);
workload *neighbour_workloads(void);
workload *density_workloads(void);
workload *variant_workloads(void);
workload *forest_workloads(void);
workload *boosting_workloads(void);
workload *prediction_workloads(void);
/* Large enough for even the cheapest loops to be shared among threads. */
workload *large_distance_workloads(void);
workload *large_tree_workloads(void);

/* Defines a test of `check` in `suite` for each family. */
#define FOR_EACH_FAMILY(suite, check)    \
    TEST_FAMILY(suite, check, kmeans)    \
    TEST_FAMILY(suite, check, dbscan)    \
    TEST_FAMILY(suite, check, neighbour) \
    TEST_FAMILY(suite, check, density)   \
    TEST_FAMILY(suite, check, variant)   \
    TEST_FAMILY(suite, check, forest)    \
    TEST_FAMILY(suite, check, boosting)  \
    TEST_FAMILY(suite, check, prediction)
#define TEST_FAMILY(suite, check, family) \
    Test(suite, family)                   \
    {                                     \
        check(family##_workloads());      \
    }

enum {
    UNWRITTEN = 0xA5
};

/* Fills `out` with UNWRITTEN, makes the call, and digests its handle if it gave one. */
accel_status workload_run(accel_context *c, const workload *w, void *out);
/* What `context` gives on one thread of the CPU. It keeps that setting. */
const void *workload_result(const workload *w);

/* In place of tear_down(). */
void tear_down_workloads(void);

/* ---- For the families ---- */

/* Puts a copy at the head of the list. */
workload *add_workload(workload **list, workload w);
/* Gives a workload a CSR copy of some of X's values, which its call then uses. Returns it. */
workload *make_sparse(workload *w);
/* Each keeps its argument until tear_down_workloads(). */
const accel_index *keep_index(accel_index *index);
const accel_ensemble *keep_forest(accel_forest *forest);

uint64_t add_to_digest(uint64_t hash, const void *bytes, size_t count);
const double *random_weights(int64_t rows);

#endif
