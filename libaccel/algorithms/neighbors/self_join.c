#include "libaccel/algorithms/neighbors/self_join.h"

enum {
    /* Pairs times columns that one task tests before the job may be cancelled. */
    TASK_COLUMNS = 1 << 17
};

typedef struct {
    int32_t leaf;
    panel_mask searching;
    int depth; /* 0 once the walk has ended */
    struct {
        kd_node node;
        panel_mask queries;
    } pending[TREE_DEPTH];
} walk;

typedef struct {
    const self_join *search;
    const join_visitor *visitor;
} pass;

static void push(walk *w, kd_node n, panel_mask queries)
{
    w->pending[w->depth].node = n;
    w->pending[w->depth++].queries = queries;
}

/* The walk starts at its own leaf, and then takes each ancestor's other child on the way up. */
static void start_walk(const pass *p, walk *w, int32_t leaf)
{
    w->leaf = leaf;
    w->searching = p->visitor->start(p->visitor->state, leaf);
    w->depth = 0;
    if (!w->searching)
        return;
    kd_node n = tree_root(p->search->tree);
    while (!node_is_leaf(n)) {
        const bool on_left = leaf < node_left(n).end;
        push(w, on_left ? node_right(n) : node_left(n), w->searching);
        n = on_left ? node_left(n) : node_right(n);
    }
    push(w, n, w->searching);
}

static bool next_pair(const pass *p, walk *w, leaf_pair *pair)
{
    const kd_tree *t = p->search->tree;
    const join_visitor *v = p->visitor;
    const radius_queries packet = tree_leaf_queries(t, w->leaf);
    while (w->depth > 0 && w->searching) {
        const kd_node n = w->pending[--w->depth].node;
        panel_mask queries = w->pending[w->depth].queries & w->searching;
        if (queries)
            queries &= p->search->job->kernels->panels->reach_box(&packet, tree_box(t, n));
        if (queries && v->prune)
            queries = v->prune(v->state, w->leaf, n, queries);
        if (!queries)
            continue;
        if (node_is_leaf(n)) {
            *pair = (leaf_pair){w->leaf, n.first, queries};
            return true;
        }
        const bool left_is_nearer = w->leaf < n.first;
        push(w, left_is_nearer ? node_right(n) : node_left(n), queries);
        push(w, left_is_nearer ? node_left(n) : node_right(n), queries);
    }
    w->depth = 0;
    return false;
}

static void deliver(const pass *p, walk *w, leaf_pair pair, radius_answer *answer)
{
    const kd_tree *t = p->search->tree;
    pair.asked &= w->searching & answer->hit;
    if (!pair.asked)
        return;
    if (pair.queries == pair.targets || pair.targets == t->leaves - 1)
        for (panel_mask rest = pair.asked; rest;) {
            const int query = take_lane(&rest);
            const panel_mask self = pair.queries == pair.targets ? lane_bit(query) : 0;
            answer->near[query] &= tree_lanes(t, pair.targets) & ~self;
            answer->possible[query] &= tree_lanes(t, pair.targets) & ~self;
        }
    w->searching &= ~p->visitor->on_answer(p->visitor->state, &pair, answer);
}

static void walk_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    const pass *p = work;
    const self_join *s = p->search;
    int64_t columns = 0;
    for (int64_t leaf = begin; leaf < end; leaf++) {
        const radius_queries queries = tree_leaf_queries(s->tree, leaf);
        walk w;
        leaf_pair pair;
        radius_answer answer;
        for (start_walk(p, &w, (int32_t)leaf); next_pair(p, &w, &pair);) {
            s->job->kernels->panels->radius_tile(&queries, pair.asked,
                                                 tree_panel(s->tree, pair.targets), &answer);
            deliver(p, &w, pair, &answer);
            columns += s->tree->metric->width + 16;
            if (columns > TASK_COLUMNS) {
                if (job_should_stop(s->job, worker))
                    return;
                columns = 0;
            }
        }
    }
}

static void visit_candidates(void *work, int64_t begin, int64_t end, int worker)
{
    const pass *p = work;
    const join_visitor *v = p->visitor;
    const candidate_pairs *candidates = &p->search->candidates;
    for (int32_t leaf = (int32_t)begin; leaf < end; leaf++) {
        walk w;
        w.searching = v->start(v->state, leaf);
        for (uint32_t next = candidates->heads[leaf];
             next && w.searching && !job_should_stop(p->search->job, worker);) {
            leaf_pair pair = {.queries = leaf};
            radius_answer answer;
            next = candidate_pairs_read(candidates, next, &pair.targets, &answer);
            pair.asked = answer.hit & w.searching;
            if (v->prune && pair.asked)
                pair.asked =
                    v->prune(v->state, leaf, (kd_node){pair.targets, pair.targets + 1}, pair.asked);
            deliver(p, &w, pair, &answer);
        }
    }
}

accel_status self_join_run(const self_join *s, const join_visitor *v)
{
    pass p = {.search = s, .visitor = v};
    if (s->candidates.heads)
        return job_parallel(s->job, s->tree->leaves, 4, visit_candidates, &p);
    const int64_t step = step_for_cost(PANEL * PANEL * (s->tree->metric->width + 2));
    return job_parallel(s->job, s->tree->leaves, step, walk_leaves, &p);
}
