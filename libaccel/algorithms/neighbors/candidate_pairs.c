#include "libaccel/algorithms/neighbors/candidate_pairs.h"

#include "libaccel/spatial/code_kernels.h"

#include <stdatomic.h>

enum {
    BLOCK_PANELS = 128,
    BLOCK_BYTES = 2 << 20,
    /* The estimate tests this many panels of evenly spaced rows against every fourth leaf. */
    SAMPLE_PANELS = 2,
    SAMPLE_STRIDE = 4
};

/* Records are expected to fit if this many times their estimate would. */
#define SAMPLE_MARGIN 1.5

/* A record's words. A mask of targets follows for each query that has any. */
enum {
    RECORD_NEXT,
    RECORD_TARGETS,
    RECORD_QUERIES,
    RECORD_HEADER
};

typedef struct {
    job *job;
    const kd_tree *tree;
    candidate_pairs pairs;
    int64_t capacity; /* in words */
    _Atomic int64_t used, passed;
    int64_t row_words, panel_words;
    int64_t first_leaf, leaf_count; /* the block of targets */
    float *panels, limits[PANEL];
    float *scratch; /* for each worker: PANEL encoded rows, and a normalized one */
} pair_search;

double candidate_pairs_cost(const kd_tree *t)
{
    const int64_t width = t->metric->width;
    if (t->metric->norm != NORM_L2 || width < MIN_CODE_COLUMNS || width > MAX_CODE_COLUMNS)
        return INFINITY;
    return (double)t->rows * ((double)t->rows / 2 + 200) * code_pair_cost(width);
}

static int64_t scratch_floats(const pair_search *s)
{
    return round_up(PANEL * s->row_words + s->tree->metric->width, 16);
}

/* Encodes PANEL rows, whose positions are `stride` apart. */
static const float *encode_rows(const pair_search *s, int64_t first, int64_t stride, int worker)
{
    const kd_tree *t = s->tree;
    float *codes = s->scratch + worker * scratch_floats(s);
    float *normalized = codes + PANEL * s->row_words;
    for (int lane = 0; lane < PANEL; lane++) {
        const int64_t position = first + lane * stride;
        table_prefetch(t->metric->X, t->order[min(position + stride, t->rows - 1)]);
        (void)metric_normalize(t->metric, t->order[min(position, t->rows - 1)], normalized);
        s->job->kernels->codes->encode(normalized, t->metric->width, codes + lane * s->row_words);
    }
    return codes;
}

static const float *encode_leaf(const pair_search *s, int64_t leaf, int worker)
{
    return encode_rows(s, leaf * PANEL, 1, worker);
}

static void write_panels(void *work, int64_t begin, int64_t end, int worker)
{
    const pair_search *s = work;
    for (int64_t i = begin; i < end; i++)
        s->job->kernels->codes->make_panel(encode_leaf(s, s->first_leaf + i, worker), PANEL,
                                           s->tree->metric->width, s->panels + i * s->panel_words);
}

static void add_record(pair_search *s, int64_t queries, int64_t targets, const panel_mask *masks)
{
    panel_mask hit = 0;
    for (int lane = 0; lane < PANEL; lane++)
        hit |= (panel_mask)(masks[lane] != 0) << lane;
    const int64_t size = RECORD_HEADER + count_lanes(hit);
    const int64_t offset = atomic_fetch_add(&s->used, size);
    if (offset + size > s->capacity)
        return;
    uint32_t *record = s->pairs.words + offset;
    record[RECORD_NEXT] = atomic_exchange(&s->pairs.heads[queries], (uint32_t)offset);
    record[RECORD_TARGETS] = (uint32_t)targets;
    record[RECORD_QUERIES] = hit;
    for (record += RECORD_HEADER; hit; record++)
        *record = masks[take_lane(&hit)];
}

uint32_t candidate_pairs_read(const candidate_pairs *pairs, uint32_t offset, int32_t *targets,
                              radius_answer *answer)
{
    const uint32_t *record = pairs->words + offset, *mask = record + RECORD_HEADER;
    *targets = (int32_t)record[RECORD_TARGETS];
    answer->hit = record[RECORD_QUERIES];
    for (panel_mask rest = answer->hit; rest; mask++) {
        const int query = take_lane(&rest);
        answer->near[query] = 0;
        answer->possible[query] = *mask;
    }
    return record[RECORD_NEXT];
}

/* Writes a mask of the panel's lanes for each encoded row. Returns whether any pair passed. */
static bool test_panel(const pair_search *s, int64_t panel, const float *codes, panel_mask *masks)
{
    s->job->kernels->codes->find_candidates(s->panels + panel * s->panel_words,
                                            s->tree->metric->width, codes, PANEL, s->limits, masks);
    panel_mask any = 0;
    for (int lane = 0; lane < PANEL; lane++)
        any |= masks[lane];
    return any != 0;
}

static void transpose_masks(const panel_mask *masks, panel_mask *transposed)
{
    memset(transposed, 0, PANEL * sizeof *transposed);
    for (int lane = 0; lane < PANEL; lane++)
        for (panel_mask rest = masks[lane]; rest;)
            transposed[take_lane(&rest)] |= lane_bit(lane);
}

/* Tests a leaf against the block's leaves up to itself, and records each pair both ways. */
static void test_leaf(void *work, int64_t index, int64_t unused, int worker)
{
    (void)unused;
    pair_search *s = work;
    const int64_t leaf = s->tree->leaves - 1 - index;
    const float *codes = encode_leaf(s, leaf, worker);
    for (int64_t i = 0; i < min(s->leaf_count, leaf + 1 - s->first_leaf); i++) {
        panel_mask masks[PANEL], transposed[PANEL];
        if (!test_panel(s, i, codes, masks))
            continue;
        add_record(s, leaf, s->first_leaf + i, masks);
        if (leaf == s->first_leaf + i)
            continue;
        transpose_masks(masks, transposed);
        add_record(s, s->first_leaf + i, leaf, transposed);
    }
}

/* Counts a sampled row's pairs in the leaf, and its share of their record's words. That record has
 * about as many queries as the row has targets. */
static void test_sample(void *work, int64_t index, int64_t unused, int worker)
{
    (void)unused;
    pair_search *s = work;
    const float *codes = encode_leaf(s, index * SAMPLE_STRIDE, worker);
    int64_t passed = 0, words = 0;
    for (int i = 0; i < SAMPLE_PANELS; i++) {
        panel_mask masks[PANEL], transposed[PANEL];
        (void)test_panel(s, i, codes, masks);
        transpose_masks(masks, transposed);
        for (int lane = 0; lane < PANEL; lane++) {
            const int targets = count_lanes(transposed[lane]);
            passed += targets;
            words += targets ? 1 + RECORD_HEADER / targets : 0;
        }
    }
    s->passed += passed;
    s->used += words;
}

static accel_status open_search(pair_search *s, job *j, arena *scratch, const kd_tree *t,
                                int64_t panels)
{
    *s = (pair_search){j, t, .capacity = min(t->leaves * tree_panel_size(t), UINT32_MAX),
                       .row_words = code_row_words(t->metric->width),
                       .panel_words = code_panel_words(t->metric->width)};
    for (int lane = 0; lane < PANEL; lane++)
        s->limits[lane] = 1 + t->metric->relative;
    s->panels = arena_alloc(scratch, panels * s->panel_words, sizeof(float));
    s->scratch =
        arena_alloc(scratch, job_workers(j, t->leaves, 1) * scratch_floats(s), sizeof(float));
    return job_check_memory(j, scratch);
}

static accel_status estimate(job *j, arena *scratch, const kd_tree *t, double *count)
{
    pair_search s;
    TRY(open_search(&s, j, scratch, t, SAMPLE_PANELS));
    const int64_t stride = t->rows / (SAMPLE_PANELS * PANEL), leaves = t->leaves / SAMPLE_STRIDE;
    for (int64_t i = 0; i < SAMPLE_PANELS; i++)
        j->kernels->codes->make_panel(encode_rows(&s, i * PANEL * stride + stride / 2, stride, 0),
                                      PANEL, t->metric->width, s.panels + i * s.panel_words);
    TRY(job_parallel(j, leaves, 1, test_sample, &s));
    const double scale = (double)stride * SAMPLE_STRIDE;
    const bool fits = SAMPLE_MARGIN * scale * (double)s.used <= (double)s.capacity;
    *count = fits ? scale * (double)s.passed : INFINITY;
    return ACCEL_OK;
}

accel_status candidate_pairs_estimate(job *j, const kd_tree *t, double *count)
{
    arena scratch = {0};
    const accel_status status = estimate(j, &scratch, t, count);
    arena_release(&scratch);
    return status;
}

static accel_status test_all_pairs(candidate_pairs *pairs, job *j, arena *scratch, const kd_tree *t)
{
    const int64_t panel_bytes = code_panel_words(t->metric->width) * (int64_t)sizeof(float);
    const int64_t block = clamp(BLOCK_BYTES / panel_bytes, 16, BLOCK_PANELS);
    pair_search s;
    TRY(open_search(&s, j, scratch, t, min(block, t->leaves)));
    s.pairs = *pairs;
    s.used = 1;
    for (; s.first_leaf < t->leaves && s.used <= s.capacity; s.first_leaf += block) {
        s.leaf_count = min(block, t->leaves - s.first_leaf);
        TRY(job_parallel(j, s.leaf_count, 1, write_panels, &s));
        TRY(job_parallel(j, t->leaves - s.first_leaf, 1, test_leaf, &s));
    }
    if (s.used > s.capacity)
        pairs->heads = NULL;
    return ACCEL_OK;
}

accel_status candidate_pairs_find(candidate_pairs *pairs, job *j, arena *memory, kd_tree *t)
{
    *pairs = (candidate_pairs){arena_alloc_zeroed(memory, t->leaves, sizeof *pairs->heads),
                               (void *)t->panels};
    TRY(job_check_memory(j, memory));
    arena scratch = {0};
    const accel_status status = test_all_pairs(pairs, j, &scratch, t);
    arena_release(&scratch);
    return status;
}
