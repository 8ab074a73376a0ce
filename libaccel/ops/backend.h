/* What a backend does for the drivers: the bulk of the distance work, a whole pass or a batch of
 * tree nodes at a time. `open` allocates its state from the driver's arena; `close` frees the rest,
 * and is called whenever `open` set the state, even if it then failed. */
#ifndef ACCEL_OPS_BACKEND_H
#define ACCEL_OPS_BACKEND_H

#include "libaccel/ops/gradient_histogram.h"
#include "libaccel/spatial/centres.h"
#include "libaccel/spatial/kernels.h"

typedef struct nearest_problem {
    const table *X;
    int64_t centres;
    double magnitude; /* of the largest value expected in a row or a centre */
    bool once;        /* there will be a single `assign`, so nothing is worth keeping */
} nearest_problem;

/* One step of k-means++: which rows could move from their seed to one of a few candidates? */
typedef struct seeding_step {
    const centres *seeds;
    int64_t chosen; /* how many of `seeds` are set */
    const centres *candidates;
    const int32_t *owners; /* each row's nearest seed */
    const double *closest; /* and its squared distance */
} seeding_step;

enum {
    MOST_CANDIDATES = 32
};

typedef struct nearest_ops {
    accel_status (*open)(job *j, arena *memory, const nearest_problem *problem, void **state);
    /* Sets each row's label to centres_nearest()'s. With `resume`, `labels` still holds the last
     * call's result, which a backend may build on. */
    accel_status (*assign)(job *j, void *state, const centres *c, bool resume, int32_t *labels);
    /* Sets bit i of a row's mask if candidate i is nearer than its seed, and perhaps if not.
     * Every step has the same number of candidates. */
    accel_status (*screen)(job *j, void *state, const seeding_step *step, uint32_t *masks);
    void (*close)(void *state);
} nearest_ops;

typedef struct leaf_pair {
    int32_t queries, targets; /* leaves of the tree */
    panel_mask asked;         /* the queries that need an answer */
} leaf_pair;

struct metric;
struct tree;

typedef struct radius_ops {
    /* `*batch` is the most pairs that `test` takes. If it is 1, `test` cannot fail, and every
     * worker thread may call it; otherwise only the job's own thread does. */
    accel_status (*open)(job *j, arena *memory, const struct tree *t, void **state, int64_t *batch);
    accel_status (*test)(job *j, void *state, const leaf_pair *pairs, int64_t count,
                         radius_answer *answers);
    void (*close)(void *state);
} radius_ops;

/* A brute-force search of some leaves of an index, for a batch of queries at a time. A row's
 * *place* is its leaf's index in `leaves` x PANEL + its lane. */
typedef struct sweep_problem {
    const struct tree *tree;
    const struct metric *queries;
    const int32_t *leaves; /* ascending */
    int64_t leaf_count;
    int64_t wanted;       /* the neighbours that `nominate` should cover; 0 if it is not called */
    int64_t most_queries; /* in a batch */
} sweep_problem;

typedef struct sweep_shape {
    int64_t batch;    /* the most queries that `load` takes */
    int64_t nominees; /* for each query */
} sweep_shape;

typedef struct nominee {
    float sum;
    int32_t place; /* or -1 */
} nominee;

typedef struct sweep_hit {
    int32_t query; /* in the batch */
    int32_t leaf;  /* an index into `leaves` */
    panel_mask lanes;
} sweep_hit;

typedef accel_status (*hit_taker)(void *state, const sweep_hit *hits, int64_t count);

typedef struct sweep_ops {
    accel_status (*open)(job *j, arena *memory, const sweep_problem *problem, void **state,
                         sweep_shape *shape);
    /* Takes the next batch, and writes its images' norms, padded to whole panels. */
    accel_status (*load)(job *j, void *state, int64_t first, int64_t count, float *norms);
    /* Deals the rows into groups, and gives each query about the nearest row of each. */
    accel_status (*nominate)(job *j, void *state, nominee *nominees);
    /* Reports, once each, all rows whose sums may be within a query's limit. `limits` is padded. */
    accel_status (*screen)(job *j, void *state, const float *limits, hit_taker take, void *taker);
} sweep_ops;

/* Walks of packed trees (forest/pack.h), for a group of trees and a batch of rows at a time. */
typedef struct descent_shape {
    int64_t panel_keys;
    int64_t rows;                  /* the most in a batch: a multiple of PANEL */
    int64_t trees, pairs;          /* the most in a group */
    int64_t largest_tree;          /* its nodes */
    int64_t set_words;             /* the most for each pair, of a float32 tree's own sets */
    const struct ranking *ranking; /* of unrounded trees, for its sets; else null */
} descent_shape;

struct packed_tree;

typedef struct descent_ops {
    /* May lower the shape's rows and trees, and its pairs as far as `largest_tree`. */
    accel_status (*open)(job *j, arena *memory, descent_shape *shape, void **state);
    accel_status (*load_trees)(job *j, void *state, const struct packed_tree *trees, int64_t count);
    accel_status (*load_rows)(job *j, void *state, const uint32_t *panels, int64_t count);
    /* Writes leaves[tree][row], for the trees and rows last loaded. */
    accel_status (*descend)(job *j, void *state, int32_t *leaves);
} descent_ops;

typedef struct backend {
    const struct histogram_ops *histograms;
    const nearest_ops *dense_nearest;
    const nearest_ops *sparse_nearest; /* null where sparse rows are not supported */
    const radius_ops *radius;
    const sweep_ops *sweep;     /* null where the host's kernels walk the index */
    const descent_ops *descent; /* null where the host walks fitted trees */
    const boost_ops *boost;
} backend;

#endif
