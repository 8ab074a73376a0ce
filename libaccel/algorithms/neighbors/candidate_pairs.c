#include "libaccel/algorithms/neighbors/candidate_pairs.h"

#include "libaccel/spatial/code_kernels.h"

#include <stdatomic.h>

enum {
    BLOCK_PANELS = 128,
    BLOCK_BYTES = 2 << 20
};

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
    _Atomic int64_t used;
    int64_t row_words, panel_words;
    int64_t first_leaf, leaf_count; /* the block of targets */
    float *panels;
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

static const float *encode_leaf(const pair_search *s, int64_t leaf, int worker)
{
    const kd_tree *t = s->tree;
    float *codes = s->scratch + worker * scratch_floats(s);
    float *normalized = codes + PANEL * s->row_words;
    for (int lane = 0; lane < PANEL; lane++) {
        const int64_t position = leaf * PANEL + lane;
        table_prefetch(t->metric->X, t->order[min(position + 1, t->rows - 1)]);
        (void)metric_normalize(t->metric, t->order[min(position, t->rows - 1)], normalized);
        s->job->kernels->codes->encode(normalized, t->metric->width, codes + lane * s->row_words);
    }
    return codes;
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

/* Tests a leaf against the block's leaves up to itself, and records each pair both ways. */
static void test_leaf(void *work, int64_t index, int64_t unused, int worker)
{
    (void)unused;
    pair_search *s = work;
    const kd_tree *t = s->tree;
    const int64_t leaf = t->leaves - 1 - index;
    const float *codes = encode_leaf(s, leaf, worker);
    float limits[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        limits[lane] = 1 + t->metric->relative;
    for (int64_t i = 0; i < min(s->leaf_count, leaf + 1 - s->first_leaf); i++) {
        panel_mask masks[PANEL], any = 0;
        s->job->kernels->codes->find_candidates(s->panels + i * s->panel_words, t->metric->width,
                                                codes, PANEL, limits, masks);
        for (int lane = 0; lane < PANEL; lane++)
            any |= masks[lane];
        if (!any)
            continue;
        add_record(s, leaf, s->first_leaf + i, masks);
        if (leaf == s->first_leaf + i)
            continue;
        panel_mask transposed[PANEL] = {0};
        for (int lane = 0; lane < PANEL; lane++)
            for (panel_mask rest = masks[lane]; rest;)
                transposed[take_lane(&rest)] |= lane_bit(lane);
        add_record(s, s->first_leaf + i, leaf, transposed);
    }
}

static accel_status test_all_pairs(pair_search *s, arena *kept, arena *scratch)
{
    job *j = s->job;
    const int64_t leaves = s->tree->leaves;
    const int64_t panel_bytes = s->panel_words * (int64_t)sizeof(float);
    const int64_t block = clamp(BLOCK_BYTES / panel_bytes, 16, BLOCK_PANELS);
    s->pairs = (candidate_pairs){arena_alloc_zeroed(kept, leaves, sizeof *s->pairs.heads),
                                 arena_alloc(kept, s->capacity, sizeof *s->pairs.words)};
    s->panels = arena_alloc(scratch, min(block, leaves), (size_t)panel_bytes);
    s->scratch = arena_alloc(scratch, job_workers(j, leaves, 1) * scratch_floats(s), sizeof(float));
    TRY(job_check_memory(j, kept));
    TRY(job_check_memory(j, scratch));
    for (; s->first_leaf < leaves && s->used <= s->capacity; s->first_leaf += block) {
        s->leaf_count = min(block, leaves - s->first_leaf);
        TRY(job_parallel(j, s->leaf_count, 1, write_panels, s));
        TRY(job_parallel(j, leaves - s->first_leaf, 1, test_leaf, s));
    }
    return ACCEL_OK;
}

accel_status candidate_pairs_find(candidate_pairs *pairs, job *j, arena *memory, const kd_tree *t)
{
    pair_search s = {j,
                     t,
                     .capacity = min(t->rows * (t->metric->width / 2), UINT32_MAX),
                     .used = 1,
                     .row_words = code_row_words(t->metric->width),
                     .panel_words = code_panel_words(t->metric->width)};
    arena kept = {0}, scratch = {0};
    const accel_status status = test_all_pairs(&s, &kept, &scratch);
    *pairs = (candidate_pairs){0};
    if (status == ACCEL_OK && s.used <= s.capacity) {
        *pairs = s.pairs;
        arena_adopt(memory, &kept);
    }
    arena_release(&kept);
    arena_release(&scratch);
    return status;
}
