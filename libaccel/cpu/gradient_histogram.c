/* Partitions rows and builds gradient histograms on the CPU. Positions are cut into segments, and
 * each segment keeps its own rows ordered by leaf, so a split moves nothing between threads. */
#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/column_cache.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SEGMENT_ROWS = 16384,
    BLOCK_GROUPS = BLOCK_FEATURES / GROUP_FEATURES,
    MAX_COUNT_BITS = 14,
    /* The fewest rows that are worth a partial histogram of their own. */
    PART_ROWS = 4096,
    /* The fewest bin updates that are worth another thread. */
    TASK_UPDATES = 16384
};

/* A leaf's range in one segment of `order`. */
typedef struct {
    uint16_t begin, end;
} run;

typedef struct {
    bool is_clean; /* cleared on first use, so a small fit touches few workspaces */
    /* All zero between tasks. */
    _Alignas(64) packed_bin packed[BLOCK_FEATURES / TUPLE_FEATURES][MAX_BINS][TUPLE_FEATURES];
    gather_scratch scratch;
    histogram_bin hist[BLOCK_GROUPS * MAX_BINS];
    int32_t positions[(1 << MAX_COUNT_BITS) + 2 * POSITION_PADDING];
    uint16_t temp[SEGMENT_ROWS + 32];
} workspace;

/* Guards a feature group's histogram while partial ones are added to it. */
typedef struct {
    _Alignas(64) atomic_flag busy;
    int64_t parts_done;
} merge_lock;

typedef struct {
    const hist_gbdt_kernels *kernels;
    const binned_rows *rows;
    arena *memory;
    column_cache columns;
    int64_t training_segments, segments;
    uint16_t *order; /* row indices within each segment, grouped by leaf */
    run *runs;       /* [leaf][segment] */
    int64_t leaves, leaf_capacity;
    const gradient_pair *gpairs;
    gradient_quantizer quantizer;
    int count_bits; /* 0 if hessians need a whole word */
    workspace *workspaces;
    /* For each request of a batch that is cut into parts, once there has been one. */
    merge_lock *merge_locks[2 * MAX_BATCH];
    histogram_bin *merged[2 * MAX_BATCH]; /* receives the parts if the request has no `into` */
    uint32_t bits[256][8];                /* of each byte */
    compaction_table compactions;
} row_partitioner;

static int64_t segment_begin(const row_partitioner *s, int64_t segment)
{
    return segment < s->training_segments
               ? segment * SEGMENT_ROWS
               : s->rows->validation_begin + (segment - s->training_segments) * SEGMENT_ROWS;
}

static run *runs_of(const row_partitioner *s, int64_t leaf)
{
    return s->runs + leaf * s->segments;
}

static int64_t rows_in(const run *runs, int64_t segments)
{
    int64_t rows = 0;
    for (int64_t segment = 0; segment < segments; segment++)
        rows += runs[segment].end - runs[segment].begin;
    return rows;
}

static void fill_tables(row_partitioner *s)
{
    compaction_table *compactions = &s->compactions;
    for (int mask = 0; mask < 256; mask++)
        for (int row = 0, kept = 0; row < 8; row++) {
            compactions->bytes[mask][kept] = (uint8_t)(2 * row);
            compactions->bytes[mask][kept + 1] = (uint8_t)(2 * row + 1);
            s->bits[mask][row] = mask >> row & 1;
            kept += 2 * (mask >> row & 1);
        }
}

static accel_status open_rows(job *j, arena *memory, const binned_rows *rows, int64_t max_leaves,
                              void **state)
{
    (void)max_leaves;
    row_partitioner *s = *state = arena_alloc_zeroed(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    s->kernels = j->kernels->boost;
    s->rows = rows;
    s->memory = memory;
    s->columns = column_cache_create(memory, rows);
    s->training_segments = divide_up(rows->training, SEGMENT_ROWS);
    s->segments =
        s->training_segments + divide_up(rows->padded_rows - rows->validation_begin, SEGMENT_ROWS);
    s->order = arena_alloc(memory, rows->padded_rows, sizeof *s->order);
    s->workspaces = arena_alloc(memory, j->threads, sizeof *s->workspaces);
    for (int worker = 0; worker < j->threads && s->workspaces; worker++)
        s->workspaces[worker].is_clean = false;
    fill_tables(s);
    return job_check_memory(j, memory);
}

static accel_status add_leaf(job *j, row_partitioner *s)
{
    s->runs = arena_reserve(s->memory, s->runs, &s->leaf_capacity, ++s->leaves,
                            s->segments * sizeof *s->runs);
    return job_check_memory(j, s->memory);
}

static void reset_segments(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const row_partitioner *s = work;
    for (int64_t segment = begin; segment < end; segment++) {
        const int64_t first = segment_begin(s, segment);
        const int64_t limit =
            segment < s->training_segments ? s->rows->training : s->rows->padded_rows;
        const uint16_t count = (uint16_t)min(SEGMENT_ROWS, limit - first);
        uint16_t *order = s->order + first;
        for (uint16_t row = 0; row < count; row++)
            order[row] = row;
        s->runs[segment] = (run){0, count};
    }
}

static accel_status start_tree(job *j, void *state, const gradient_pair *gpairs,
                               const gradient_quantizer *quantizer)
{
    row_partitioner *s = state;
    s->gpairs = gpairs;
    s->quantizer = *quantizer;
    /* Fewer than 2^bits rows need `bits` for their count, and as many extra bits for their hessian
     * sum. */
    const int bits = (int)min((63 - quantizer->hessian_bits) / 2, MAX_COUNT_BITS);
    s->count_bits = quantizer->hessian_bits > SHARED_HESSIAN_BITS ? 0 : bits;
    s->leaves = 0;
    column_cache_start_tree(&s->columns);
    TRY(add_leaf(j, s));
    return job_parallel(j, s->segments, 8, reset_segments, s);
}

typedef struct {
    run *left, *right;
    strided_bins column;
    const accel_category_set *left_bins;
    int64_t first_task, step; /* segments for each task */
} partition_plan;

typedef struct {
    const row_partitioner *state;
    partition_plan plans[MAX_BATCH + 1]; /* the last one's first task ends the tasks */
} partition_batch;

static void split_segments(const row_partitioner *s, const partition_plan *p, int64_t begin,
                           int worker)
{
    uint32_t goes_left[MAX_BINS];
    for (int byte = 0; byte < MAX_BINS / 8; byte++) {
        const uint32_t members = p->left_bins->words[byte / 4] >> byte % 4 * 8;
        memcpy(goes_left + 8 * byte, s->bits[members & 255], sizeof s->bits[0]);
    }
    for (int64_t segment = begin; segment < min(begin + p->step, s->segments); segment++) {
        const int64_t first = segment_begin(s, segment);
        const run whole = p->left[segment];
        const strided_bins column = {p->column.bins + first * p->column.stride, p->column.stride};
        const int64_t kept =
            s->kernels->partition(s->order + first + whole.begin, whole.end - whole.begin, column,
                                  goes_left, &s->compactions, s->workspaces[worker].temp);
        p->left[segment].end = (uint16_t)(whole.begin + kept);
        p->right[segment] = (run){p->left[segment].end, whole.end};
    }
}

static void run_partition_tasks(void *work, int64_t begin, int64_t end, int worker)
{
    const partition_batch *batch = work;
    const partition_plan *p = batch->plans;
    for (int64_t task = begin; task < end; task++) {
        while (task >= p[1].first_task)
            p++;
        split_segments(batch->state, p, (task - p->first_task) * p->step, worker);
    }
}

static accel_status partition_together(job *j, row_partitioner *s, const leaf_split *splits,
                                       int count)
{
    for (int i = 0; i < count; i++)
        TRY(add_leaf(j, s));
    partition_batch batch;
    batch.state = s;
    int64_t tasks = 0, all_rows = 0;
    for (int i = 0; i < count; i++) {
        partition_plan *p = &batch.plans[i];
        *p = (partition_plan){runs_of(s, splits[i].leaf), runs_of(s, s->leaves - count + i),
                              .left_bins = &splits[i].left, .first_task = tasks};
        const int64_t rows = rows_in(p->left, s->segments);
        TRY(column_cache_fetch(j, &s->columns, splits[i].column, rows, &p->column));
        p->step = max(1, s->segments / (1 + rows / (2 * PART_ROWS)));
        tasks += divide_up(s->segments, p->step);
        all_rows += rows;
    }
    batch.plans[count].first_task = tasks;
    return job_parallel(j, tasks, all_rows < 2 * PART_ROWS ? tasks : 1, run_partition_tasks,
                        &batch);
}

static accel_status partition_leaves(job *j, void *state, const leaf_split *splits, int count)
{
    row_partitioner *s = state;
    /* A cached column lasts only until the next is fetched. */
    const int together = s->rows->max_cached_columns ? 1 : count;
    for (int i = 0; i < count; i += together)
        TRY(partition_together(j, s, splits + i, together));
    return ACCEL_OK;
}

/* A request, cut into tasks. Each task has one part of the rows and a span of feature groups. */
typedef struct {
    const row_partitioner *state;
    const leaf_request *request;
    histogram_bin *into;
    merge_lock *merge_locks; /* by feature group */
    int64_t rows, parts, span_groups, first_task;
} build_plan;

/* An iterator over a leaf's training rows. */
typedef struct {
    const run *runs;
    int64_t segment, skipped;
} cursor;

static void list_positions(const row_partitioner *s, cursor *c, int64_t count, int32_t *positions)
{
    while (count > 0) {
        const run r = c->runs[c->segment];
        if (c->skipped >= r.end - r.begin) {
            c->skipped -= r.end - r.begin;
            c->segment++;
            continue;
        }
        const int32_t first = (int32_t)(c->segment * SEGMENT_ROWS);
        const uint16_t *order = s->order + first + r.begin + c->skipped;
        const int64_t taken = min(count, r.end - r.begin - c->skipped);
        for (int64_t i = 0; i < taken; i++)
            positions[i] = first + order[i];
        positions += taken;
        count -= taken;
        c->skipped += taken;
    }
    memset(positions, 0, 2 * POSITION_PADDING * sizeof *positions);
}

/* Adds a partial histogram to the whole. The thread that adds the last part runs the callback. */
static void merge_part(const build_plan *c, int64_t group, const histogram_bin *part, int worker)
{
    const row_partitioner *s = c->state;
    histogram_bin *hist = c->into + s->rows->group_offsets[group];
    const int64_t count = group_bin_count(s->rows, group);
    merge_lock *m = &c->merge_locks[group];
    while (atomic_flag_test_and_set_explicit(&m->busy, memory_order_acquire))
        sched_yield();
    if (m->parts_done == 0)
        memcpy(hist, part, count * sizeof *hist);
    else
        s->kernels->add(hist, part, count, false);
    m->parts_done = (m->parts_done + 1) % c->parts;
    const bool last = m->parts_done == 0;
    atomic_flag_clear_explicit(&m->busy, memory_order_release);
    if (last && c->request->on_group)
        c->request->on_group(c->request->user, group, hist, worker);
}

/* One task: feature groups [first, end) of one feature block. */
typedef struct {
    const build_plan *plan;
    int64_t first, end;
    int worker;
    bool flushed; /* the histogram already holds some rows */
} group_task;

/* Accumulates as many rows as packed bins can hold, and flushes them. After the last rows, each
 * feature group is passed on while it is still in the cache. */
static void build_batch(group_task *t, accumulate_problem *p, int64_t rows, bool last)
{
    const build_plan *c = t->plan;
    const row_partitioner *s = c->state;
    const binned_rows *b = s->rows;
    workspace *w = &s->workspaces[t->worker];
    s->kernels->accumulate(p, w->positions, rows);
    for (int64_t group = t->first; group < t->end; group++) {
        const int64_t index = group - t->first;
        histogram_bin *hist = c->parts == 1 && c->into ? c->into + b->group_offsets[group]
                              : last && !t->flushed    ? w->hist
                                                       : w->hist + index * MAX_BINS;
        s->kernels->flush(w->packed + 2 * index, p->count_bits, t->flushed, hist,
                          group_bin_count(b, group));
        if (!last || !c->request->wanted[group])
            continue;
        if (c->parts > 1)
            merge_part(c, group, hist, t->worker);
        else if (c->request->on_group)
            c->request->on_group(c->request->user, group, hist, t->worker);
    }
    t->flushed = true;
}

static void build_span(group_task *t, int64_t begin, int64_t end)
{
    const row_partitioner *s = t->plan->state;
    const binned_rows *b = s->rows;
    workspace *w = &s->workspaces[t->worker];
    if (!w->is_clean) {
        memset(w->packed, 0, sizeof w->packed);
        memset(&w->scratch, 0, sizeof w->scratch);
        w->is_clean = true;
    }
    const int64_t feature = t->first * GROUP_FEATURES, block = feature / BLOCK_FEATURES;
    int64_t narrow_from = 0;
    for (int64_t group = t->first; group < t->end; group++)
        if (group_bin_count(b, group) > MAX_BINS / 2)
            narrow_from = 2 * (group + 1 - t->first);
    accumulate_problem sums = {
        .bins = b->feature_blocks + feature_block_offset(b, block) + feature % BLOCK_FEATURES,
        .stride = feature_block_width(b, block),
        .tuples = divide_up(min(t->end * GROUP_FEATURES, b->features) - feature, TUPLE_FEATURES),
        .narrow_from = narrow_from,
        .gpairs = s->gpairs,
        .gradient_scale = s->quantizer.gradient_scale,
        .hessian_scale = s->quantizer.hessian_scale,
        .count_bits = s->count_bits,
        .packed = w->packed,
        .scratch = &w->scratch};
    /* If hessians need a whole word, a separate pass counts the rows. */
    accumulate_problem counts_only = sums;
    counts_only.gradient_scale = counts_only.hessian_scale = 0;
    counts_only.count_bits = MAX_COUNT_BITS;

    const int64_t batch = (1 << (s->count_bits ? s->count_bits : MAX_COUNT_BITS)) - 1;
    cursor position = {runs_of(s, t->plan->request->leaf), 0, begin};
    do {
        const int64_t rows = min(batch, end - begin);
        begin += rows;
        list_positions(s, &position, rows, w->positions);
        if (!s->count_bits)
            build_batch(t, &counts_only, rows, false);
        build_batch(t, &sums, rows, begin == end);
    } while (begin < end);
}

static void run_build_task(void *work, int64_t index, int64_t unused, int worker)
{
    (void)unused;
    const build_plan *c = work;
    while (index >= c[1].first_task)
        c++;
    index -= c->first_task;
    const int64_t part = index % c->parts, first = index / c->parts * c->span_groups;
    group_task t = {c, first, min(first + c->span_groups, c->state->rows->groups), worker, false};
    while (t.first < t.end && !c->request->wanted[t.first])
        t.first++;
    while (t.first < t.end && !c->request->wanted[t.end - 1])
        t.end--;
    if (t.first < t.end)
        build_span(&t, c->rows * part / c->parts, c->rows * (part + 1) / c->parts);
}

/* Chooses how to share the work. Sharing by feature group gathers each row more than once; sharing
 * by rows needs partial histograms. */
static void plan_tasks(build_plan *c, int threads)
{
    const binned_rows *b = c->state->rows;
    const int64_t blocks = divide_up(b->groups, BLOCK_GROUPS);
    c->parts = 1;
    c->span_groups = BLOCK_GROUPS;
    if (threads == 1 || blocks >= 4 * threads)
        return;
    const int64_t needed = divide_up(threads, blocks);
    if (c->rows >= 2 * PART_ROWS) {
        const int64_t tasks_per_thread = clamp(c->rows / (needed * 4 * PART_ROWS), 1, 4);
        c->parts = min(needed * tasks_per_thread, c->rows / PART_ROWS);
    }
    /* With so few feature groups, moving their bins between caches costs more than sharing
     * gains. */
    if (b->groups <= 2)
        return;
    const int64_t mean_bins = b->group_offsets[b->groups] / b->groups;
    const int64_t group_updates = (c->rows / c->parts + 4 * mean_bins) * GROUP_FEATURES;
    while (c->span_groups > 1 && divide_up(b->groups, c->span_groups) * c->parts < threads &&
           min(c->span_groups, b->groups) / 2 * group_updates >= TASK_UPDATES)
        c->span_groups /= 2;
}

static accel_status prepare_merging(job *j, row_partitioner *s, build_plan *c, int index)
{
    const binned_rows *b = s->rows;
    if (!s->merge_locks[index])
        s->merge_locks[index] = arena_alloc_zeroed(s->memory, b->groups, sizeof(merge_lock));
    if (!c->into && !s->merged[index])
        s->merged[index] =
            arena_alloc(s->memory, b->group_offsets[b->groups], sizeof(histogram_bin));
    c->merge_locks = s->merge_locks[index];
    c->into = c->into ? c->into : s->merged[index];
    return job_check_memory(j, s->memory);
}

/* All requests share one parallel loop, the largest first. Each is cut up for its share of the
 * threads. */
static accel_status build_histograms(job *j, void *state, const leaf_request *requests, int count)
{
    row_partitioner *s = state;
    const binned_rows *b = s->rows;
    build_plan plans[2 * MAX_BATCH + 1];
    int64_t total = 0, tasks = 0;
    for (int i = 0; i < count; i++) {
        const int64_t rows = rows_in(runs_of(s, requests[i].leaf), s->training_segments);
        int at = i;
        for (; at > 0 && plans[at - 1].rows < rows; at--)
            plans[at] = plans[at - 1];
        plans[at] = (build_plan){s, &requests[i], requests[i].into, .rows = rows};
        total += histogram_cost(b, rows);
    }
    for (int i = 0; i < count; i++) {
        build_plan *c = &plans[i];
        plan_tasks(c, (int)divide_up(j->threads * histogram_cost(b, c->rows), total));
        if (c->parts > 1)
            TRY(prepare_merging(j, s, c, i));
        c->first_task = tasks;
        tasks += divide_up(b->groups, c->span_groups) * c->parts;
    }
    plans[count].first_task = tasks;
    return job_parallel(j, tasks, 1, run_build_task, plans);
}

typedef struct {
    const row_partitioner *state;
    int32_t *leaves;
} leaf_index_task;

static void write_segment_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const leaf_index_task *l = work;
    const row_partitioner *s = l->state;
    for (int64_t segment = begin; segment < end; segment++) {
        const uint16_t *order = s->order + segment_begin(s, segment);
        int32_t *leaves = l->leaves + segment_begin(s, segment);
        for (int32_t leaf = 0; leaf < s->leaves; leaf++) {
            const run r = runs_of(s, leaf)[segment];
            for (int64_t i = r.begin; i < r.end; i++)
                leaves[order[i]] = leaf;
        }
    }
}

static accel_status write_leaf_indices(job *j, void *state, int32_t *leaves)
{
    leaf_index_task l = {state, leaves};
    return job_parallel(j, l.state->segments, 1, write_segment_leaves, &l);
}

const gradient_histogram_ops cpu_gradient_histogram = {open_rows, start_tree, partition_leaves,
                                                       build_histograms, write_leaf_indices};
