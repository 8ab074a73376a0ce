/* A *packet*: nearby queries that walk an index's tree together, so that they share each box and
 * leaf that is loaded. */
#ifndef ACCEL_NEIGHBORS_PACKET_H
#define ACCEL_NEIGHBORS_PACKET_H

#include "libaccel/algorithms/neighbors/chunk.h"
#include "libaccel/algorithms/neighbors/result_set.h"

enum {
    /* Wide leaves are slow to load, so several panels of queries share each. */
    MAX_PANELS = 4,
    MAX_LANES = MAX_PANELS * PANEL,
    POLL_COLUMNS = 1 << 17
};

/* The rows of a leaf that passed one query's filter. */
typedef struct {
    int32_t lane, leaf;
    panel_mask rows;
    double bound; /* the query's, before these rows were offered */
} hit;

/* Each query has a lane, and every PANEL lanes make a panel. */
typedef struct packet {
    _Alignas(64) float limits[MAX_LANES];
    float norms[MAX_LANES];
    kd_node start_nodes[MAX_LANES];
    result_set results[MAX_LANES];
    radius_queries panels[MAX_PANELS];
    panel_mask by_products[MAX_PANELS]; /* the lanes that may use product_tile() */
    int panel_count;
    hit waiting[PANEL];
    int waiting_count;
    float *coords;
    float *representative; /* the query whose side of each split is visited first */
    int representative_lane;

    query_view *view;
    const local_transform *local;      /* the current one; null for the metric's own */
    panel_mask up_to_date[MAX_PANELS]; /* the lanes whose coords, norms and limits are under it */

    bool has_special_lanes;          /* false while no lane can be `inactive` or `tied` */
    panel_mask inactive[MAX_PANELS]; /* the lanes that are duplicates, or are postponed */
    /* These lanes switch between two limits. The tying limit passes rows at the bound. The winning
     * limit passes only nearer ones, and serves nodes whose rows would all lose a tie. */
    panel_mask tied[MAX_PANELS];
    float tying_limits[MAX_LANES], winning_limits[MAX_LANES];

    panel_mask sampled[MAX_PANELS]; /* the lanes that check_projection() has seen */
    ranked_lane *ranked;            /* each lane's start leaf; null unless ranks_start_leaves() */
    double *points;                 /* each lane's metric_point(), if the tree is projected */
    const search_state *search;
    int worker;
    int64_t credit; /* the work that testing small nodes has lately saved */
    /* The columns that tiles have read for all queries, and the most that they may. A row that
     * passes the filter counts as the columns that take as long. */
    int64_t columns_read, max_columns_read;
    int64_t unpolled; /* columns tested since the last check for cancellation */
} packet;

/* A node that is still to be searched, and the lanes that may need it. */
typedef struct {
    kd_node node;
    panel_mask asked[MAX_PANELS];
    const local_transform *local; /* the transform of the node's box */
} visit;

/* Counts work, in columns of a tile, and now and then checks for cancellation. False if the job
 * must stop. */
static inline bool add_work(packet *p, int64_t columns)
{
    p->unpolled += columns;
    if (p->unpolled < POLL_COLUMNS)
        return true;
    if (job_should_stop(p->search->job, p->worker))
        return false;
    p->unpolled = 0;
    return true;
}

/* At most what a leaf's exact distances cost, in those columns. */
static inline int64_t exact_cost(const packet *p)
{
    return 4 * p->search->queries->width;
}

/* Sets a lane's filter limits from its result set's bound. */
static inline void update_limit(packet *p, int lane)
{
    const kd_tree *t = p->search->tree;
    const float norm = p->norms[lane];
    const metric *queries = p->local ? &p->view->queries : p->search->queries;
    const double bound = p->results[lane].bound.distance;
    p->limits[lane] = tree_outer_limit(t, norm, metric_normalized_radius(queries, bound));
    if (p->tied[lane / PANEL] & lane_bit(lane % PANEL)) {
        p->tying_limits[lane] = p->limits[lane];
        p->winning_limits[lane] =
            bound < 1 ? -1
                      : tree_outer_limit(t, norm, metric_normalized_radius(queries, bound - 1));
    }
    set_lane(&p->by_products[lane / PANEL], lane % PANEL,
             tree_can_use_products(t, norm, p->limits[lane]));
}

static inline void deactivate(packet *p, int lane)
{
    p->inactive[lane / PANEL] |= lane_bit(lane % PANEL);
    p->has_special_lanes = true;
}

/* Whether each start node is one leaf, whose coordinates rank its rows well. */
static inline bool ranks_start_leaves(const search_state *s)
{
    return s->k && s->leaves_for_k == 1 && !s->tree->projection.count && !s->tree->local_transforms;
}

/* Fills a packet with the chunk's queries at the indices in `members`, and returns the visit of the
 * tree's root. */
visit packet_start(packet *p, const chunk *c, const int32_t *members, int count);

#endif
