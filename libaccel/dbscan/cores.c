/* A row is core when its neighbourhood, itself included, weighs at least min_samples. */
#include "libaccel/dbscan/passes.h"

/* Fixed point, with 94 bits under the largest weight and room above it for 2^31 rows. */
typedef __int128 tally;

typedef struct {
    const clustering *clustering;
    int64_t min_samples;
    int32_t *counts;         /* for each position, without weights */
    tally *weights, *totals; /* for each position, with them */
    tally threshold;
    bool may_stop; /* at the threshold, because no weight is negative */
} census;

static bool has_enough(const census *c, int64_t position)
{
    return c->weights ? c->totals[position] >= c->threshold : c->counts[position] >= c->min_samples;
}

static panel_mask start_counting(void *state, int32_t leaf)
{
    const census *c = state;
    const panel_mask lanes = tree_lanes(c->clustering->tree, leaf);
    panel_mask cores = 0;
    for (panel_mask rest = lanes; rest;) {
        const int lane = take_lane(&rest);
        const int64_t position = (int64_t)leaf * PANEL + lane;
        if (c->weights)
            c->totals[position] = c->weights[position];
        else
            c->counts[position] = 1;
        cores |= has_enough(c, position) ? lane_bit(lane) : 0;
    }
    c->clustering->cores[leaf] = cores;
    c->clustering->sociable[leaf] = 0;
    return c->may_stop ? lanes & ~cores : lanes;
}

static panel_mask count_neighbours(void *state, const leaf_pair *pair, const radius_answer *answer)
{
    const census *c = state;
    panel_mask cores = c->clustering->cores[pair->queries], sociable = 0;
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
            if (!search_confirm(c->clustering->tree, pair, answer, query, target))
                continue;
            found |= lane_bit(target);
            if (c->weights)
                c->totals[position] += c->weights[(int64_t)pair->targets * PANEL + target];
            else
                c->counts[position]++;
        }
        sociable |= (panel_mask)(found != 0) << query;
        cores = (cores & ~lane_bit(query)) | (panel_mask)has_enough(c, position) << query;
    }
    c->clustering->cores[pair->queries] = cores;
    c->clustering->sociable[pair->queries] |= sociable;
    return c->may_stop ? cores : 0;
}

static void fix_weights(census *c, const row_weights *weights)
{
    const tree *t = c->clustering->tree;
    const double needed = (double)c->min_samples;
    /* With no negative weight, any weight past the threshold is as good as the threshold. */
    const double largest = c->may_stop ? needed : fmax(needed, weights->range.largest);
    const double scale = ldexp(1, 93 - ilogb(largest));
    for (int64_t position = 0; position < t->rows; position++) {
        const double weight = weights->values[t->order[position]];
        c->weights[position] = (tally)((weight < largest ? weight : largest) * scale);
    }
    /* A sum that rounds to min_samples in float64 is enough, as three thirds are. */
    c->threshold = (tally)(needed * scale) - (tally)((needed - nextafter(needed, 0)) * scale / 2);
    c->threshold += c->threshold == 0;
}

accel_status find_cores(const clustering *c, arena *scratch, const row_weights *weights,
                        int64_t min_samples)
{
    /* Past this, the fixed point would hold fewer than 53 bits under min_samples. */
    if (weights->negative && weights->range.largest > 0x1p40 * (double)min_samples)
        return job_fail(c->search->job, ACCEL_UNSUPPORTED,
                        "some weights are negative, and some exceed 2^40 times min_samples");
    census state = {.clustering = c, .min_samples = min_samples, .may_stop = !weights->negative};
    if (weights->values) {
        state.weights = arena_take(scratch, c->tree->rows, sizeof(tally));
        state.totals = arena_take(scratch, c->tree->rows, sizeof(tally));
    } else {
        state.counts = arena_take(scratch, c->tree->rows, sizeof(int32_t));
    }
    TRY(job_check_memory(c->search->job, scratch));
    if (weights->values)
        fix_weights(&state, weights);
    const visitor v = {&state, start_counting, NULL, count_neighbours};
    return search_run(c->search, &v);
}
