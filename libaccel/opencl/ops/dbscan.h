/* What the files of DBSCAN on a device share. The device holds one *block* of rows at a time: all
 * of X if that fits, and else one or two parts of it. kernels/dbscan_state.cl has the same structs
 * and explains positions and ids; kernels/dbscan_walk.cl explains searches and cursors. */
#ifndef ACCEL_OPENCL_OPS_DBSCAN_H
#define ACCEL_OPENCL_OPS_DBSCAN_H

#include "libaccel/opencl/ops/backend.h"
#include "libaccel/ops/dbscan.h"
#include "libaccel/spatial/projection.h"

enum {
    LEVEL_BITS = 5,
    /* The k-d tree sorts a node of up to KD_SAMPLES rows, and puts a larger one in buckets. */
    KD_SAMPLES = 256,
    KD_BUCKETS_BYTES = 2 * GROUP_SIZE * sizeof(int32_t),
    /* The most rounds of searches between two waits. */
    MAX_BATCH = 32,
    PROGRESS_WORDS = MAX_BATCH + 2
};

typedef enum dbscan_pass {
    PASS_COUNT,
    PASS_LINK,
    PASS_BORDER
} dbscan_pass;

typedef struct dbscan_settings {
    double unit, limit, scale, min_weight;
    int32_t rows, leaves, nodes;        /* of the block */
    int32_t columns, width, directions; /* of the tree, the normalized rows and any projection */
    int32_t norm, is_cosine, is_float64, isolates_zero_rows;
    int32_t host_refines; /* the host decides the pairs that the filter leaves in doubt */
    float power, relative, inner, spectral_norm;
    uint32_t min_samples;
    int32_t may_stop, bins;       /* `bins` is 0 without weights */
    int32_t slices, min_searches; /* for each leaf; that it takes to fill the device */
    int32_t max_records;
    /* Costs are in columns of a tile, each PANEL x PANEL terms: of a launch, of one step of a
     * search, of refining a pair for each of its queries, and of testing those pairs in float64. */
    int32_t launch_cost, tile_cost, refine_cost, exact_cost;
} dbscan_settings;

/* The pairs from two leaves that the host must decide, as a mask of targets for each query. It
 * leaves the neighbours in the masks. A search's records are a linked list. */
typedef struct dbscan_record {
    int32_t queries, targets, next;
    int32_t enough; /* a query needs no more than this many of the neighbours */
    panel_mask masks[PANEL];
} dbscan_record;

typedef enum dbscan_buffer {
    /* The kernels' DBSCAN_PARAMETERS, in order. */
    DB_SETTINGS,
    DB_X,
    DB_UNITS, /* by id: the metric's `row_units` and `row_squares` */
    DB_SQUARES,
    DB_NORMALIZED, /* [id][column] */
    DB_NORMS,      /* by id */
    DB_PANELS,
    DB_BOXES,
    DB_IDS,           /* by position */
    DB_CUTS,          /* of the bins */
    DB_WEIGHTS,       /* by id */
    DB_TOTALS,        /* [position][bin] */
    DB_COUNTS,        /* by position: the neighbours found, itself included */
    DB_PARENTS,       /* by id */
    DB_ROOTS,         /* by position: its set's root before this round; NO_CLUSTER if not core */
    DB_NODE_ROOTS,    /* by node: the lowest and the highest of those */
    DB_BORDERS,       /* by position: the lowest root among its core neighbours */
    DB_CURSORS,       /* by search */
    DB_FIRST_RECORDS, /* by search */
    DB_RECORDS,
    DB_PROGRESS,
    PASS_BUFFERS,
    /* For building the tree. */
    DB_ORIGIN = PASS_BUFFERS,
    DB_DIRECTIONS,
    DB_PROJECTED, /* [id][direction] */
    DB_BUCKETS,
    DB_SLOTS,
    DBSCAN_BUFFERS
} dbscan_buffer;

typedef struct dbscan_block {
    job *job;
    const dbscan_problem *problem;
    const metric *metric;
    bool is_whole; /* the device holds all of X, and builds the tree */
    projection projection;
    dbscan_settings settings;
    device_buffer *buffers[DBSCAN_BUFFERS];
    /* If the host refines: the row of X at each position, and room for the records. */
    int32_t *rows;
    dbscan_record *records;
    int64_t refined_pairs;
} dbscan_block;

static inline int64_t level_size(int64_t leaves, int level)
{
    return ((leaves - 1) >> LEVEL_BITS * level) + 1;
}

/* The top level has at most PANEL nodes. */
static inline int level_count(int64_t leaves)
{
    int levels = 1;
    while (level_size(leaves, levels - 1) > PANEL)
        levels++;
    return levels;
}

static inline int64_t count_searches(const dbscan_settings *s)
{
    return (int64_t)s->leaves * s->slices;
}

/* Whether the device cannot compute the normalized rows, so that the host sends them. */
static inline bool host_normalizes(const metric *m)
{
    return m->kind == ACCEL_HAVERSINE || m->closed.count > 0;
}

/* Whether the device reads X itself, to normalize its rows or to refine pairs. */
static inline bool needs_x(const dbscan_block *b)
{
    return b->is_whole && !(host_normalizes(b->metric) && b->settings.host_refines);
}

/* ---- dbscan_buffers.c ---- */

/* Sets `settings` for blocks of up to `rows` rows, and returns whether their buffers fit. */
bool dbscan_plan(dbscan_block *b, int64_t rows);
accel_status dbscan_allocate(dbscan_block *b, arena *memory);
/* Sends the settings, for a block of no more rows than were planned. */
accel_status dbscan_send_settings(dbscan_block *b, int64_t rows);

/* ---- dbscan_tree.c ---- */

/* Sends X, and builds its tree on the device. */
accel_status dbscan_build_tree(dbscan_block *b, arena *memory);
/* Sets the boxes from the panels. */
accel_status dbscan_bound_nodes(const dbscan_block *b);

/* ---- dbscan_passes.c ---- */

/* Launches a kernel that takes only DBSCAN_PARAMETERS, with a work-item for each row. */
accel_status dbscan_launch_on_rows(const dbscan_block *b, const char *kernel);
/* Runs a pass to its end, with every search starting at `first_cursor`. Counting continues from the
 * counts and totals, and ends by making each core row a set. Linking leaves the roots current. */
accel_status dbscan_run_pass(dbscan_block *b, dbscan_pass pass, int64_t first_cursor);

/* ---- dbscan_blocks.c ---- */

/* The whole operation, for an X that does not fit. */
accel_status dbscan_cluster_in_blocks(dbscan_block *b, arena *memory, uint32_t *clusters);

#endif
