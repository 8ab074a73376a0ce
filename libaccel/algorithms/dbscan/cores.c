/* A row is core when its neighbourhood, itself included, weighs at least min_samples. */
#include "libaccel/algorithms/dbscan/passes.h"

#include <float.h>

typedef struct {
    const clustering *clustering;
    int64_t min_samples;
    int32_t *counts;          /* for each position, without weights */
    double *weights, *totals; /* for each position, with weights; a total is a binned sum */
    sum_bins bins;
    bool may_stop; /* counting can stop at min_samples, because no weight is negative */
} count_pass;

static double *total_at(const count_pass *c, int64_t position)
{
    return c->totals + position * c->bins.count;
}

/* Whether a row is core. A sum that rounds to min_samples in float64 counts, so three weights of
 * 1/3 reach 1. */
static bool has_enough(const count_pass *c, int64_t position)
{
    if (!c->weights)
        return c->counts[position] >= c->min_samples;
    return binned_sum_quotient(&c->bins, total_at(c, position), 1, 1) >= (double)c->min_samples;
}

static void count_row(const count_pass *c, int64_t position, int64_t neighbour)
{
    if (c->weights)
        binned_sum_add(&c->bins, total_at(c, position), 1, c->weights[neighbour]);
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
    return c->may_stop ? lanes & ~cores : lanes;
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
        while (rest && !(c->may_stop && has_enough(c, position))) {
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
    return c->may_stop ? cores : 0;
}

static accel_status load_weights(count_pass *c, arena *scratch, const row_weights *weights)
{
    const kd_tree *t = c->clustering->tree;
    job *j = c->clustering->search->job;
    /* With no negative weight, any weight past the threshold is as good as the threshold. */
    const double cap = c->may_stop ? (double)c->min_samples : INFINITY;
    const double largest = fmin(weights->range.largest, cap);
    if (largest > 0x1p900)
        return job_fail(j, ACCEL_UNSUPPORTED, "sums of these weights could overflow float64");
    sum_bins_init(&c->bins, fmin(weights->range.smallest, cap), largest, DBL_MANT_DIG, t->rows);
    c->weights = arena_alloc(scratch, t->rows, sizeof(double));
    c->totals = arena_alloc_zeroed(scratch, t->rows, (size_t)c->bins.count * sizeof(double));
    TRY(job_check_memory(j, scratch));
    for (int64_t position = 0; position < t->rows; position++)
        c->weights[position] = fmin(weights->values[t->order[position]], cap);
    return ACCEL_OK;
}

accel_status find_cores(const clustering *c, arena *scratch, const row_weights *weights,
                        int64_t min_samples)
{
    count_pass state = {
        .clustering = c, .min_samples = min_samples, .may_stop = !weights->negative};
    if (weights->values)
        TRY(load_weights(&state, scratch, weights));
    else
        state.counts = arena_alloc_zeroed(scratch, c->tree->rows, sizeof(int32_t));
    TRY(job_check_memory(c->search->job, scratch));
    const join_visitor v = {&state, start_counting, NULL, count_neighbours};
    return self_join_run(c->search, &v);
}
