#include "libaccel/algorithms/neighbors/self_join.h"

enum {
    /* Pairs times columns that one task tests before the job may be cancelled. */
    TASK_COLUMNS = 1 << 17,
    MAX_WALKS = 16384,
    TRIAL_LEAVES = 16,
    MIN_TRIAL_LEAVES = 32
};

typedef struct {
    int32_t leaf;
    panel_mask searching;
    int depth; /* 0 once the walk has ended */
    struct {
        kd_node node;
        panel_mask queries;
    } pending[TREE_DEPTH];
    int64_t quota, first_pair, pair_count; /* its share of a device's batch */
} walk;

typedef struct {
    const self_join *search;
    const join_visitor *visitor;
    walk *walks;
    leaf_pair *staged, *pairs;
    radius_answer *answers;
    int64_t pairs_per_walk; /* in `staged` */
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
    w->quota = 1;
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
        walk w;
        leaf_pair pair;
        radius_answer answer;
        for (start_walk(p, &w, (int32_t)leaf); next_pair(p, &w, &pair);) {
            (void)s->job->backend->radius->test(s->job, s->backend_state, &pair, 1, &answer);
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

/* Lists each walk's next pairs, for a device to test together in one round. A walk's quota doubles
 * from one pair, so one that ends early wastes little, and a long one needs few rounds. */
static void stage_pairs(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pass *p = work;
    for (int64_t i = begin; i < end; i++) {
        walk *w = &p->walks[i];
        const int64_t quota = min(w->quota, p->pairs_per_walk);
        w->quota = 2 * quota;
        w->pair_count = 0;
        while (w->pair_count < quota &&
               next_pair(p, w, &p->staged[i * p->pairs_per_walk + w->pair_count]))
            w->pair_count++;
    }
}

static void deliver_pairs(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const pass *p = work;
    for (walk *w = p->walks + begin; w < p->walks + end; w++)
        for (int64_t i = w->first_pair; i < w->first_pair + w->pair_count; i++)
            deliver(p, w, p->pairs[i], &p->answers[i]);
}

static accel_status run_in_rounds(pass *p, arena *memory)
{
    const self_join *s = p->search;
    job *j = s->job;
    const int64_t capacity = clamp(s->batch / 8, 1, min(s->tree->leaves, MAX_WALKS));
    p->walks = arena_alloc(memory, capacity, sizeof *p->walks);
    p->staged = arena_alloc(memory, s->batch, sizeof *p->staged);
    p->pairs = arena_alloc(memory, s->batch, sizeof *p->pairs);
    p->answers = arena_alloc(memory, s->batch, sizeof *p->answers);
    TRY(job_check_memory(j, memory));

    for (int64_t walking = 0, next_leaf = 0;;) {
        for (int64_t i = walking - 1; i >= 0; i--)
            if (p->walks[i].depth == 0)
                p->walks[i] = p->walks[--walking];
        while (walking < capacity && next_leaf < s->tree->leaves) {
            start_walk(p, &p->walks[walking], (int32_t)next_leaf++);
            walking += p->walks[walking].depth > 0;
        }
        if (walking == 0)
            return ACCEL_OK;

        p->pairs_per_walk = s->batch / walking;
        const int64_t step = divide_up(256, p->pairs_per_walk);
        TRY(job_parallel(j, walking, step, stage_pairs, p));
        int64_t count = 0;
        for (int64_t i = 0; i < walking; i++) {
            p->walks[i].first_pair = count;
            for (int64_t d = 0; d < p->walks[i].pair_count; d++)
                p->pairs[count++] = p->staged[i * p->pairs_per_walk + d];
        }
        if (count > 0)
            TRY(j->backend->radius->test(j, s->backend_state, p->pairs, count, p->answers));
        TRY(job_parallel(j, walking, step, deliver_pairs, p));
    }
}

accel_status self_join_run(const self_join *s, const join_visitor *v)
{
    pass p = {.search = s, .visitor = v};
    if (s->candidates.heads)
        return job_parallel(s->job, s->tree->leaves, 4, visit_candidates, &p);
    if (s->batch == 1) {
        const int64_t step = step_for_cost(PANEL * PANEL * (s->tree->metric->width + 2));
        return job_parallel(s->job, s->tree->leaves, step, walk_leaves, &p);
    }
    arena memory = {0};
    const accel_status status = run_in_rounds(&p, &memory);
    arena_release(&memory);
    return status;
}

/* ---- Choosing the method ---- */

/* A walk from a sample of the leaves, which adds up what it costs, in nanoseconds with AVX2. */
typedef struct {
    const kd_tree *tree;
    int64_t enough, stride;
    struct {
        _Alignas(64) double cost;
        int64_t found[PANEL];
    } samples[TRIAL_LEAVES];
} trial;

static double confirmation_cost(const kd_tree *t)
{
    return 0.25 * (double)t->metric->width + 20;
}

static panel_mask start_trial(void *state, int32_t leaf)
{
    const trial *t = state;
    const bool sampled = leaf % t->stride == t->stride / 2 && leaf / t->stride < TRIAL_LEAVES;
    return sampled ? tree_lanes(t->tree, leaf) : 0;
}

/* Counts the tests that follow: of a leaf, or of an inner node's two boxes. */
static panel_mask count_tests(void *state, int32_t leaf, kd_node n, panel_mask queries)
{
    trial *t = state;
    t->samples[leaf / t->stride].cost +=
        (double)t->tree->columns * (node_is_leaf(n) ? count_lanes(queries) : 12);
    return queries;
}

static panel_mask count_distances(void *state, const leaf_pair *pair, const radius_answer *answer)
{
    trial *t = state;
    const int64_t sample = pair->queries / t->stride;
    panel_mask done = 0;
    for (panel_mask queries = pair->asked; queries;) {
        const int query = take_lane(&queries);
        int64_t *found = &t->samples[sample].found[query];
        *found += count_lanes(answer->near[query]);
        for (panel_mask rest = answer->possible[query] & ~answer->near[query];
             rest && *found < t->enough;) {
            *found += self_join_confirm(t->tree, pair, answer, query, take_lane(&rest));
            t->samples[sample].cost += confirmation_cost(t->tree);
        }
        done |= (panel_mask)(*found >= t->enough) << query;
    }
    return done;
}

static accel_status estimate_walks(const self_join *s, int64_t enough, double *cost)
{
    const int32_t leaves = s->tree->leaves;
    const int64_t sampled = clamp(leaves / 32, 1, TRIAL_LEAVES);
    trial t = {s->tree, enough, .stride = leaves / sampled};
    TRY(self_join_run(s, &(join_visitor){&t, start_trial, count_tests, count_distances}));
    *cost = 0;
    for (int64_t i = 0; i < sampled; i++)
        *cost += t.samples[i].cost * (double)t.stride;
    return ACCEL_OK;
}

accel_status self_join_open(self_join *s, job *j, arena *memory, kd_tree *t, int64_t enough)
{
    *s = (self_join){.job = j, .tree = t};
    TRY(j->backend->radius->open(j, memory, t, &s->backend_state, &s->batch));
    if (!j->backend->on_host || t->leaves < MIN_TRIAL_LEAVES || isinf(candidate_pairs_cost(t)))
        return ACCEL_OK;
    double cost;
    TRY(estimate_walks(s, enough, &cost));
    if (cost <= candidate_pairs_cost(t))
        return ACCEL_OK;
    double candidates;
    TRY(candidate_pairs_estimate(j, t, &candidates));
    if (cost <= candidate_pairs_cost(t) + candidates * confirmation_cost(t)) {
        job_log(j, ACCEL_LOG_DEBUG, "the 8-bit filter would pass too many pairs");
        return ACCEL_OK;
    }
    TRY(candidate_pairs_find(&s->candidates, j, memory, t));
    job_log(j, ACCEL_LOG_DEBUG, "the 8-bit filter %s",
            s->candidates.heads ? "found the candidate pairs" : "passed too many pairs");
    return s->candidates.heads ? ACCEL_OK : tree_build(t, j, memory, t->metric, t->predicate);
}
