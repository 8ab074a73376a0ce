/* Starts a packet. Each query is first offered the rows of its start node, so that it has a bound
 * before it walks the tree. */
#include "libaccel/algorithms/neighbors/packet.h"

#include <string.h>

/* Ranks the rows of a lane's start leaf, and prefetches the k nearest. */
static void rank_start_leaf(packet *p, int lane)
{
    const search_state *s = p->search;
    const int32_t leaf = p->start_nodes[lane].first;
    ranked_lane *ranked = p->ranked + lane * PANEL;
    s->job->kernels->panels->rank_panel(&p->panels[lane / PANEL], lane % PANEL,
                                        tree_panel(s->tree, leaf), ranked);
    panel_mask nearest = 0;
    for (int i = 0; i < s->k + s->request->self_query; i++)
        nearest |= lane_bit((int)(ranked[i] % PANEL));
    prefetch_leaf_rows(s, leaf, nearest);
}

/* Offers the k nearest rows of that ranking, and returns the index of the next. */
static int offer_nearest(packet *p, int lane)
{
    const search_state *s = p->search;
    const int64_t first = (int64_t)p->start_nodes[lane].first * PANEL;
    int next = 0;
    for (int64_t wanted = s->k + s->request->self_query; next < PANEL && wanted; next++) {
        const int64_t position = first + p->ranked[lane * PANEL + next] % PANEL;
        if (position >= s->tree->rows)
            continue;
        result_set_offer_row(&p->results[lane], s, s->tree->order[position], p->worker);
        wanted--;
    }
    return next;
}

static void offer_ranked_leaves(packet *p, int count)
{
    const search_state *s = p->search;
    int next_ranks[MAX_LANES];
    for (int lane = 0; lane < count; lane++)
        rank_start_leaf(p, lane);
    for (int lane = 0; lane < count; lane++)
        next_ranks[lane] = offer_nearest(p, lane);
    flush_offers(s, p->worker);
    for (int lane = 0; lane < count; lane++) {
        update_limit(p, lane);
        const ranked_lane *ranked = p->ranked + lane * PANEL;
        panel_mask others = 0;
        for (int i = next_ranks[lane]; i < PANEL && ranked_sum(ranked[i]) <= p->limits[lane]; i++)
            others |= lane_bit((int)(ranked[i] % PANEL));
        if (!others)
            continue;
        result_set_offer_lanes(&p->results[lane], s, p->start_nodes[lane].first, others, p->worker);
        flush_offers(s, p->worker);
        update_limit(p, lane);
    }
}

static void offer_start_nodes(packet *p, int count)
{
    const search_state *s = p->search;
    for (int lane = 0; lane < count; lane++)
        for (int32_t leaf = p->start_nodes[lane].first;
             leaf < p->start_nodes[lane].end && add_work(p, exact_cost(p)); leaf++) {
            if (lane == 0 || p->start_nodes[lane].first != p->start_nodes[lane - 1].first)
                prefetch_leaf_rows(s, leaf, ~(panel_mask)0);
            result_set_offer_lanes(&p->results[lane], s, leaf, ~(panel_mask)0, p->worker);
        }
    flush_offers(s, p->worker);
    for (int lane = 0; lane < count; lane++)
        update_limit(p, lane);
}

static void start_query(packet *p, const chunk *c, int lane, int32_t index)
{
    const search_state *s = p->search;
    const int32_t query = chunk_query(c, index);
    double *point = p->points ? p->points + lane * s->queries->width : NULL;
    if (point)
        metric_point(s->queries, query, point);
    else
        table_prefetch(s->queries->X, query);
    result_set_start(&p->results[lane], s, query, point);
    p->norms[lane] = c->norms[index];
    p->start_nodes[lane] = s->k ? c->start_nodes[index] : (kd_node){0, 0};
}

visit packet_start(packet *p, const chunk *c, const int32_t *members, int count)
{
    const kd_tree *t = p->search->tree;
    const panel_kernels *kernels = p->search->job->kernels->panels;
    visit root = {.node = tree_root(t)};
    p->panel_count = (int)divide_up(count, PANEL);
    p->representative_lane = count / 2;
    memcpy(p->representative, c->coords + members[p->representative_lane] * t->columns,
           (size_t)t->columns * sizeof *p->representative);
    p->local = NULL;
    p->has_special_lanes = false;
    for (int i = 0; i < p->panel_count; i++) {
        float *panel = p->coords + i * tree_panel_size(t), *limits = p->limits + i * PANEL;
        const float *coords[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            coords[lane] = c->coords + members[min(i * PANEL + lane, count - 1)] * t->columns;
        p->search->job->kernels->layout->transpose(coords, t->columns, panel);
        if (t->extra_columns)
            kernels->square_panel(panel, t->columns, t->metric->relative);
        p->panels[i] = tree_query_panel(t, panel, limits);
        root.asked[i] = p->up_to_date[i] = first_lanes(count - i * PANEL);
        p->tied[i] = p->inactive[i] = p->sampled[i] = 0;
    }
    for (int lane = 0; lane < count; lane++)
        start_query(p, c, lane, members[lane]);
    (p->ranked ? offer_ranked_leaves : offer_start_nodes)(p, count);
    for (int lane = 0; lane < count; lane++)
        if (p->results[lane].postponed)
            deactivate(p, lane);
    return root;
}
