/* Finds the core rows, by adding up each row's neighbourhood, itself included. */
#include "libaccel/algorithms/dbscan/passes.h"

typedef struct {
    const clustering *clustering;
    const core_rule *rule;
    int32_t *counts;          /* for each position, without weights */
    double *weights, *totals; /* for each position, with weights */
} count_pass;

static double *total_at(const count_pass *c, int64_t position)
{
    return c->totals + position * c->rule->bins.count;
}

static bool has_enough(const count_pass *c, int64_t position)
{
    return c->weights ? core_rule_holds(c->rule, total_at(c, position))
                      : c->counts[position] >= c->rule->min_samples;
}

static void count_row(const count_pass *c, int64_t position, int64_t neighbour)
{
    if (c->weights)
        binned_sum_add(&c->rule->bins, total_at(c, position), 1, c->weights[neighbour]);
    else
        c->counts[position]++;
}

static panel_mask start_counting(void *state, int32_t leaf)
{
    const count_pass *c = state;
    const panel_mask lanes = tree_lanes(c->clustering->tree, leaf);
    panel_mask cores = 0;
    for (panel_mask rest = lanes; rest;) {
        const int lane = take_lane(&rest);
        const int64_t position = (int64_t)leaf * PANEL + lane;
        count_row(c, position, position);
        cores |= has_enough(c, position) ? lane_bit(lane) : 0;
    }
    c->clustering->cores[leaf] = cores;
    c->clustering->has_neighbour[leaf] = 0;
    return c->rule->may_stop ? lanes & ~cores : lanes;
}

static panel_mask count_neighbours(void *state, const leaf_pair *pair, const radius_answer *answer)
{
    const count_pass *c = state;
    panel_mask cores = c->clustering->cores[pair->queries], has_neighbour = 0;
    for (panel_mask queries = pair->asked; queries;) {
        const int query = take_lane(&queries);
        const int64_t position = (int64_t)pair->queries * PANEL + query;
        panel_mask found = 0, rest = answer->possible[query];
        if (!c->weights) {
            found = answer->near[query];
            rest &= ~found;
            c->counts[position] += count_lanes(found);
        }
        while (rest && !(c->rule->may_stop && has_enough(c, position))) {
            const int target = take_lane(&rest);
            if (!self_join_confirm(c->clustering->tree, pair, answer, query, target))
                continue;
            found |= lane_bit(target);
            count_row(c, position, (int64_t)pair->targets * PANEL + target);
        }
        has_neighbour |= (panel_mask)(found != 0) << query;
        cores = (cores & ~lane_bit(query)) | (panel_mask)has_enough(c, position) << query;
    }
    c->clustering->cores[pair->queries] = cores;
    c->clustering->has_neighbour[pair->queries] |= has_neighbour;
    return c->rule->may_stop ? cores : 0;
}

static accel_status load_weights(count_pass *c, arena *scratch)
{
    const kd_tree *t = c->clustering->tree;
    c->weights = arena_alloc(scratch, t->rows, sizeof(double));
    c->totals = arena_alloc_zeroed(scratch, t->rows, (size_t)c->rule->bins.count * sizeof(double));
    TRY(job_check_memory(c->clustering->search->job, scratch));
    for (int64_t position = 0; position < t->rows; position++)
        c->weights[position] = core_rule_weight(c->rule, t->order[position]);
    return ACCEL_OK;
}

accel_status find_cores(const clustering *c, arena *scratch, const core_rule *rule)
{
    count_pass state = {.clustering = c, .rule = rule};
    if (rule->weights)
        TRY(load_weights(&state, scratch));
    else
        state.counts = arena_alloc_zeroed(scratch, c->tree->rows, sizeof(int32_t));
    TRY(job_check_memory(c->search->job, scratch));
    const join_visitor v = {&state, start_counting, NULL, count_neighbours};
    return self_join_run(c->search, &v);
}
