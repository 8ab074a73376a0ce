#include "libaccel/algorithms/tree_predict/threshold_bins.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_SLOTS = 1 << 10
};

typedef struct edge {
    double threshold;
    uint32_t feature; /* plus one: 0 marks a free slot */
    uint32_t rank;
} edge;

typedef struct {
    int64_t edge_count;
    double *edges;
    bool sends_nan[2];
} feature_use;

/* Nothing is at most NaN and everything is at most infinity, so each mirrors the other. */
static inline bool is_mirrored(const accel_node *n)
{
    return isnan(n->threshold);
}

static inline bool sends_nan_left(const accel_node *n)
{
    return (n->missing_left != 0) != is_mirrored(n);
}

/* ---- Collecting the edges ---- */

/* Adding zero makes both zeros one. */
static inline edge edge_of(const accel_node *n)
{
    return (edge){n->threshold + 0.0, .feature = (uint32_t)n->feature + 1};
}

static inline edge *find_slot(const edge_set *set, edge wanted)
{
    uint64_t bits;
    memcpy(&bits, &wanted.threshold, sizeof bits);
    for (uint64_t at = random_bits(bits, wanted.feature);; at++) {
        edge *slot = &set->slots[at & (uint64_t)(set->capacity - 1)];
        if (!slot->feature ||
            (slot->feature == wanted.feature && slot->threshold == wanted.threshold))
            return slot;
    }
}

static accel_status grow(job *j, arena *memory, edge_set *set)
{
    const edge_set old = *set;
    set->capacity = max(FIRST_SLOTS, 4 * old.capacity);
    set->slots = arena_alloc_zeroed(memory, set->capacity, sizeof *set->slots);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < old.capacity; i++)
        if (old.slots[i].feature)
            *find_slot(set, old.slots[i]) = old.slots[i];
    return ACCEL_OK;
}

static accel_status survey_tree(job *j, arena *memory, const accel_ensemble *e, int64_t tree,
                                edge_set *set, feature_use *uses)
{
    for (int64_t i = 0; i < e->trees[tree].node_count; i++) {
        accel_node n;
        (void)ensemble_read(e, tree, i, &n);
        if (n.left == NO_CHILD)
            continue;
        if (!ensemble_split_is_sound(e, tree, i, &n))
            return ensemble_blame_nodes(j, e);
        uses[n.feature].sends_nan[sends_nan_left(&n)] = true;
        if (categories_of(e, n.feature) || !(n.threshold < INFINITY))
            continue;
        if (2 * set->count >= set->capacity)
            TRY(grow(j, memory, set));
        const edge met = edge_of(&n);
        edge *slot = find_slot(set, met);
        if (!slot->feature) {
            *slot = met;
            set->count++;
            uses[n.feature].edge_count++;
        }
    }
    return ACCEL_OK;
}

static accel_status deal_edges(job *j, arena *memory, const edge_set *set, feature_use *uses,
                               int64_t features)
{
    double *end = arena_alloc(memory, set->count, sizeof *end);
    TRY(job_check_memory(j, memory));
    for (int64_t f = 0; f < features; f++)
        uses[f].edges = end += uses[f].edge_count;
    for (int64_t i = 0; i < set->capacity; i++)
        if (set->slots[i].feature)
            *--uses[set->slots[i].feature - 1].edges = set->slots[i].threshold;
    return ACCEL_OK;
}

/* ---- Laying out the columns ---- */

static int compare_edges(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void list_features(const accel_ensemble *e, const feature_use *uses, ranking *r)
{
    r->columns = 1;
    for (int64_t f = 0; f < e->features; f++) {
        const feature_use *use = &uses[f];
        r->places[f] = -1;
        if (!use->sends_nan[false] && !use->sends_nan[true])
            continue;
        r->places[f] = (int32_t)r->feature_count;
        ranked_feature *listed = &r->features[r->feature_count++];
        const accel_bins *categories = categories_of(e, f);
        if (categories) {
            *listed =
                (ranked_feature){f, categories->count, categories->values, .categorical = true};
            continue;
        }
        qsort(use->edges, (size_t)use->edge_count, sizeof *use->edges, compare_edges);
        *listed = (ranked_feature){f, use->edge_count, .edges = use->edges};
        for (int left = 0; left < 2; left++)
            listed->columns[left] = use->sends_nan[left] ? (uint32_t)r->columns++ : 0;
        r->max_edges = max(r->max_edges, use->edge_count);
    }
    r->first_set_column = r->columns;
    for (ranked_feature *f = r->features; f < r->features + r->feature_count; f++)
        if (f->categorical)
            f->columns[false] = f->columns[true] = (uint32_t)r->columns++;
}

static accel_status round_edges(job *j, arena *memory, ranking *r)
{
    int64_t count = 0;
    for (int64_t f = 0; f < r->feature_count; f++)
        count += r->features[f].edge_count;
    float *low = arena_alloc(memory, count, sizeof *low);
    TRY(job_check_memory(j, memory));
    for (ranked_feature *f = r->features; f < r->features + r->feature_count; f++) {
        f->low_edges = low;
        for (int64_t i = 0; i < f->edge_count; i++) {
            const float nearest = (float)f->edges[i];
            *low++ = nearest > f->edges[i] ? nextafterf(nearest, -INFINITY) : nearest;
        }
    }
    return ACCEL_OK;
}

static accel_status invert_sets(job *j, arena *memory, const accel_ensemble *e, ranking *r)
{
    r->set_count = r->first_set_column < r->columns ? 2 * e->set_count : 0;
    r->sets = arena_alloc(memory, r->set_count, sizeof *r->sets);
    TRY(job_check_memory(j, memory));
    const uint32_t missing = (uint32_t)1 << NO_CATEGORY % 32;
    for (int64_t s = 0; s < r->set_count; s++) {
        uint32_t *words = r->sets[s].words;
        for (int w = 0; w < SET_WORDS; w++)
            words[w] = ~e->sets[s / 2].words[w];
        words[NO_CATEGORY / 32] = (words[NO_CATEGORY / 32] & ~missing) | (s % 2 ? missing : 0);
    }
    return ACCEL_OK;
}

static accel_status create(job *j, arena *memory, arena *scratch, const accel_ensemble *e,
                           ranking *r)
{
    feature_use *uses = arena_alloc_zeroed(scratch, e->features, sizeof *uses);
    TRY(job_check_memory(j, scratch));
    edge_set set = {0};
    TRY(grow(j, memory, &set));
    for (int64_t t = 0; t < e->tree_count; t++) {
        TRY(job_check_cancel(j));
        TRY(survey_tree(j, memory, e, t, &set, uses));
    }
    *r = (ranking){.thresholds = set,
                   .features = arena_alloc(memory, e->features, sizeof *r->features),
                   .places = arena_alloc(memory, e->features, sizeof *r->places)};
    TRY(deal_edges(j, memory, &set, uses, e->features));
    list_features(e, uses, r);
    for (edge *slot = set.slots; slot < set.slots + set.capacity; slot++)
        if (slot->feature) {
            const feature_use *use = &uses[slot->feature - 1];
            slot->rank = (uint32_t)count_below(use->edges, use->edge_count, slot->threshold);
        }
    TRY(round_edges(j, memory, r));
    return invert_sets(j, memory, e, r);
}

accel_status ranking_create(job *j, arena *memory, const accel_ensemble *e, ranking *r)
{
    arena scratch = {0};
    const accel_status status = create(j, memory, &scratch, e, r);
    arena_release(&scratch);
    return status;
}

bool ranking_translate(const ranking *r, const accel_ensemble *e, int64_t tree, int64_t index,
                       const accel_node *n, ranked_split *split)
{
    if (!ensemble_split_is_sound(e, tree, index, n) || r->places[n->feature] < 0)
        return false;
    const ranked_feature *f = &r->features[r->places[n->feature]];
    *split = (ranked_split){n->left, n->right, .column = f->columns[sends_nan_left(n)]};
    if (f->categorical)
        split->limit = 2 * (uint32_t)n->threshold + !n->missing_left;
    else if (is_mirrored(n))
        *split = (ranked_split){n->right, n->left, split->column, (uint32_t)f->edge_count};
    else if (n->threshold == INFINITY)
        split->limit = (uint32_t)f->edge_count;
    else
        split->limit = find_slot(&r->thresholds, edge_of(n))->rank;
    return split->column != 0;
}
