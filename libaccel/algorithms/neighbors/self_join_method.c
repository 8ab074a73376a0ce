/* Chooses a self-join's method: walking the tree, or the 8-bit filter on all pairs. */
#include "libaccel/algorithms/neighbors/search.h"
#include "libaccel/algorithms/neighbors/self_join.h"

enum {
    TRIAL_LEAVES = 16,
    MIN_TRIAL_LEAVES = 32
};

/* A walk from a sample of the leaves, which adds up what it costs, in nanoseconds with AVX2. */
typedef struct {
    const kd_tree *tree;
    int64_t enough, stride;
    struct {
        _Alignas(64) double cost;
        int64_t found[PANEL];
    } samples[TRIAL_LEAVES];
} trial;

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
            t->samples[sample].cost += pair_cost(t->tree->metric);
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
    if (t->leaves < MIN_TRIAL_LEAVES || isinf(candidate_pairs_cost(t)))
        return ACCEL_OK;
    double cost;
    TRY(estimate_walks(s, enough, &cost));
    if (cost <= candidate_pairs_cost(t))
        return ACCEL_OK;
    double candidates;
    TRY(candidate_pairs_estimate(j, t, &candidates));
    if (cost <= candidate_pairs_cost(t) + candidates * pair_cost(t->metric)) {
        job_log(j, ACCEL_LOG_DEBUG, "the 8-bit filter would pass too many pairs");
        return ACCEL_OK;
    }
    TRY(candidate_pairs_find(&s->candidates, j, memory, t));
    job_log(j, ACCEL_LOG_DEBUG, "the 8-bit filter %s",
            s->candidates.heads ? "found the candidate pairs" : "passed too many pairs");
    return s->candidates.heads ? ACCEL_OK : tree_build(t, j, memory, t->metric, t->predicate);
}
