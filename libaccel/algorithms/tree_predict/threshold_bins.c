#include "libaccel/algorithms/tree_predict/threshold_bins.h"

#include <stdlib.h>
#include <string.h>

enum {
    INITIAL_SLOTS = 1 << 10
};

typedef struct threshold_entry {
    double threshold;
    uint32_t feature; /* plus one: 0 marks a free slot */
    uint32_t bin;
} threshold_entry;

typedef struct {
    int64_t threshold_count;
    double *thresholds;
    bool sends_nan[2]; /* whether any split sends NaN right, and left */
} feature_usage;

/* A threshold of NaN sends every number right, so it is treated as infinity with the children
 * swapped. */
static inline bool is_mirrored(const accel_node *n)
{
    return isnan(n->threshold);
}

static inline bool sends_nan_left(const accel_node *n)
{
    return (n->missing_left != 0) != is_mirrored(n);
}

/* ---- Collecting the thresholds ---- */

/* Adding zero turns -0.0 into 0.0, so that the two hash alike. */
static inline threshold_entry entry_of(const accel_node *n)
{
    return (threshold_entry){n->threshold + 0.0, .feature = (uint32_t)n->feature + 1};
}

static inline threshold_entry *find_slot(const threshold_set *set, threshold_entry wanted)
{
    uint64_t bits;
    memcpy(&bits, &wanted.threshold, sizeof bits);
    for (uint64_t at = random_bits(bits, wanted.feature);; at++) {
        threshold_entry *slot = &set->slots[at & (uint64_t)(set->capacity - 1)];
        if (!slot->feature ||
            (slot->feature == wanted.feature && slot->threshold == wanted.threshold))
            return slot;
    }
}

static accel_status grow(job *j, arena *memory, threshold_set *set)
{
    const threshold_set old = *set;
    set->capacity = max(INITIAL_SLOTS, 4 * old.capacity);
    set->slots = arena_alloc_zeroed(memory, set->capacity, sizeof *set->slots);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < old.capacity; i++)
        if (old.slots[i].feature)
            *find_slot(set, old.slots[i]) = old.slots[i];
    return ACCEL_OK;
}

static accel_status collect_thresholds(job *j, arena *memory, const accel_ensemble *e, int64_t tree,
                                       threshold_set *set, feature_usage *uses)
{
    for (int64_t i = 0; i < e->trees[tree].node_count; i++) {
        accel_node n;
        (void)ensemble_read_node(e, tree, i, &n);
        if (n.left == NO_CHILD)
            continue;
        if (!ensemble_split_is_valid(e, tree, i, &n))
            return ensemble_report_malformed(j, e);
        uses[n.feature].sends_nan[sends_nan_left(&n)] = true;
        if (categories_of(e, n.feature) || !(n.threshold < INFINITY))
            continue;
        if (2 * set->count >= set->capacity)
            TRY(grow(j, memory, set));
        const threshold_entry entry = entry_of(&n);
        threshold_entry *slot = find_slot(set, entry);
        if (!slot->feature) {
            *slot = entry;
            set->count++;
            uses[n.feature].threshold_count++;
        }
    }
    return ACCEL_OK;
}

/* Copies the distinct thresholds to one array for each feature, not yet sorted. */
static accel_status group_by_feature(job *j, arena *memory, const threshold_set *set,
                                     feature_usage *uses, int64_t features)
{
    double *end = arena_alloc(memory, set->count, sizeof *end);
    TRY(job_check_memory(j, memory));
    for (int64_t f = 0; f < features; f++)
        uses[f].thresholds = end += uses[f].threshold_count;
    for (int64_t i = 0; i < set->capacity; i++)
        if (set->slots[i].feature)
            *--uses[set->slots[i].feature - 1].thresholds = set->slots[i].threshold;
    return ACCEL_OK;
}

/* ---- Laying out the columns ---- */

static int compare_thresholds(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void assign_columns(const accel_ensemble *e, const feature_usage *uses, threshold_bins *bins)
{
    bins->columns = 1;
    for (int64_t f = 0; f < e->features; f++) {
        const feature_usage *use = &uses[f];
        bins->feature_index[f] = -1;
        if (!use->sends_nan[false] && !use->sends_nan[true])
            continue;
        bins->feature_index[f] = (int32_t)bins->feature_count;
        binned_feature *listed = &bins->features[bins->feature_count++];
        const accel_bins *categories = categories_of(e, f);
        if (categories) {
            *listed =
                (binned_feature){f, categories->count, categories->values, .categorical = true};
            continue;
        }
        qsort(use->thresholds, (size_t)use->threshold_count, sizeof *use->thresholds,
              compare_thresholds);
        *listed = (binned_feature){f, use->threshold_count, .thresholds = use->thresholds};
        for (int left = 0; left < 2; left++)
            listed->columns[left] = use->sends_nan[left] ? (uint32_t)bins->columns++ : 0;
        bins->max_thresholds = max(bins->max_thresholds, use->threshold_count);
    }
    bins->first_set_column = bins->columns;
    for (binned_feature *f = bins->features; f < bins->features + bins->feature_count; f++)
        if (f->categorical)
            f->columns[false] = f->columns[true] = (uint32_t)bins->columns++;
}

static accel_status round_thresholds(job *j, arena *memory, threshold_bins *bins)
{
    int64_t count = 0;
    for (int64_t f = 0; f < bins->feature_count; f++)
        count += bins->features[f].threshold_count;
    float *low = arena_alloc(memory, count, sizeof *low);
    TRY(job_check_memory(j, memory));
    for (binned_feature *f = bins->features; f < bins->features + bins->feature_count; f++) {
        f->thresholds_f32 = low;
        for (int64_t i = 0; i < f->threshold_count; i++) {
            const float nearest = (float)f->thresholds[i];
            *low++ = nearest > f->thresholds[i] ? nextafterf(nearest, -INFINITY) : nearest;
        }
    }
    return ACCEL_OK;
}

/* Converts the ensemble's sets, which list what goes left, to sets of what goes right. */
static accel_status invert_sets(job *j, arena *memory, const accel_ensemble *e,
                                threshold_bins *bins)
{
    bins->set_count = bins->first_set_column < bins->columns ? 2 * e->set_count : 0;
    bins->sets = arena_alloc(memory, bins->set_count, sizeof *bins->sets);
    TRY(job_check_memory(j, memory));
    const uint32_t missing = (uint32_t)1 << NO_CATEGORY % 32;
    for (int64_t s = 0; s < bins->set_count; s++) {
        uint32_t *words = bins->sets[s].words;
        for (int w = 0; w < SET_WORDS; w++)
            words[w] = ~e->sets[s / 2].words[w];
        words[NO_CATEGORY / 32] = (words[NO_CATEGORY / 32] & ~missing) | (s % 2 ? missing : 0);
    }
    return ACCEL_OK;
}

static accel_status create(job *j, arena *memory, arena *scratch, const accel_ensemble *e,
                           threshold_bins *bins)
{
    feature_usage *uses = arena_alloc_zeroed(scratch, e->features, sizeof *uses);
    TRY(job_check_memory(j, scratch));
    threshold_set set = {0};
    TRY(grow(j, memory, &set));
    for (int64_t t = 0; t < e->tree_count; t++) {
        TRY(job_check_cancel(j));
        TRY(collect_thresholds(j, memory, e, t, &set, uses));
    }
    *bins = (threshold_bins){.distinct = set,
                             .features = arena_alloc(memory, e->features, sizeof *bins->features),
                             .feature_index =
                                 arena_alloc(memory, e->features, sizeof *bins->feature_index)};
    TRY(group_by_feature(j, memory, &set, uses, e->features));
    assign_columns(e, uses, bins);
    for (threshold_entry *slot = set.slots; slot < set.slots + set.capacity; slot++)
        if (slot->feature) {
            const feature_usage *use = &uses[slot->feature - 1];
            slot->bin =
                (uint32_t)count_below(use->thresholds, use->threshold_count, slot->threshold);
        }
    TRY(round_thresholds(j, memory, bins));
    return invert_sets(j, memory, e, bins);
}

accel_status threshold_bins_create(job *j, arena *memory, const accel_ensemble *e,
                                   threshold_bins *bins)
{
    arena scratch = {0};
    const accel_status status = create(j, memory, &scratch, e, bins);
    arena_release(&scratch);
    return status;
}

bool threshold_bins_translate(const threshold_bins *bins, const accel_ensemble *e, int64_t tree,
                              int64_t index, const accel_node *n, binned_split *split)
{
    if (!ensemble_split_is_valid(e, tree, index, n) || bins->feature_index[n->feature] < 0)
        return false;
    const binned_feature *f = &bins->features[bins->feature_index[n->feature]];
    *split = (binned_split){n->left, n->right, .column = f->columns[sends_nan_left(n)]};
    if (f->categorical)
        split->threshold = 2 * (uint32_t)n->threshold + !n->missing_left;
    else if (is_mirrored(n))
        *split = (binned_split){n->right, n->left, split->column, (uint32_t)f->threshold_count};
    else if (n->threshold == INFINITY)
        split->threshold = (uint32_t)f->threshold_count;
    else
        split->threshold = find_slot(&bins->distinct, entry_of(n))->bin;
    return split->column != 0;
}
