/* Brute-force search of an index on a device. Each launch takes a *run* of consecutive leaves. */
#include "libaccel/ops/brute_force.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/products.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <stdio.h>
#include <string.h>

enum {
    /* Enough work-groups to fill a large GPU. */
    BUSY_GROUPS = 4096,
    MAX_HITS = 1 << 20,
    /* Each work-item reports its own four lanes of a leaf. */
    HITS_PER_LEAF = PANEL / 4,
    BATCH_BYTES = 64 << 20
};

typedef struct {
    const job *job;
    brute_force_problem problem;
    paged_array leaves, queries;
    products products;
    int32_t row_count;
    int64_t candidate_sets, hit_capacity, longest_run;
    device_buffer *candidates, *limits, *hits, *found;
    leaf_hit *staged_hits;

    int64_t first_query, query_count, query_panels; /* the batch */
    device_buffer *query_buffer;
    float *norms;
} device_index;

static void write_leaf(const void *source, int64_t index, void *panel, void *scratch)
{
    const device_index *d = source;
    tree_normalized_panel(d->problem.tree, d->job, d->problem.leaves[index], panel, scratch);
}

static void write_queries(const void *source, int64_t index, void *panel, void *scratch)
{
    const device_index *d = source;
    int32_t rows[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = (int32_t)(d->first_query + min(index * PANEL + lane, d->query_count - 1));
    metric_panel(d->problem.queries, d->job, rows, panel, d->norms + index * PANEL, scratch);
}

/* Returns the panels of queries in a batch. With three candidates for each neighbour, few of the
 * nearest rows share a group with a nearer one. */
static int64_t plan_batch(device_index *d, const job *j)
{
    const brute_force_problem *p = &d->problem;
    const int64_t budget = min(device_buffer_budget(j), BATCH_BYTES);
    const int64_t set_bytes = (int64_t)sizeof(row_candidate) * PANEL * PANEL;
    const int64_t sets = clamp(divide_up(3 * p->wanted, PANEL), 1, p->leaf_count);
    const int64_t bytes = max(sets * set_bytes, panel_bytes(p->queries->width));
    const int64_t panels = clamp(budget / bytes, 1, divide_up(p->max_queries, PANEL));
    d->candidate_sets = clamp(min(BUSY_GROUPS, budget / set_bytes) / panels, sets, p->leaf_count);
    d->hit_capacity =
        max(panels * PANEL * HITS_PER_LEAF, min(min(MAX_HITS, budget / (int64_t)sizeof(leaf_hit)),
                                                panels * PANEL * HITS_PER_LEAF * p->leaf_count));
    return panels;
}

static accel_status open_index(job *j, arena *memory, const brute_force_problem *problem,
                               void **state, brute_force_shape *shape)
{
    device_index *d = *state = arena_alloc_zeroed(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_index){.job = j, .problem = *problem};
    const metric *m = problem->queries;
    const int64_t count = problem->leaf_count, panels = plan_batch(d, j);
    const int64_t lanes = panels * PANEL, word = sizeof(float);
    d->row_count = (int32_t)((count - 1) * PANEL +
                             count_lanes(tree_lanes(problem->tree, problem->leaves[count - 1])));
    *shape = (brute_force_shape){min(lanes, problem->max_queries), d->candidate_sets * PANEL};

    /* This comes first, while the device has room to make it one page. */
    const page_plan queries = {"the queries", panels, panel_bytes(m->width), write_queries,
                               .source = d};
    TRY(paged_array_create(&d->queries, j, memory, &queries));
    if (problem->wanted)
        TRY(device_allocate(j, "the candidates",
                            lanes * shape->candidates * (int64_t)sizeof(row_candidate),
                            &d->candidates));
    TRY(device_allocate(j, "the limits", lanes * word, &d->limits));
    TRY(device_allocate(j, "the hits", d->hit_capacity * (int64_t)sizeof(leaf_hit), &d->hits));
    TRY(device_allocate(j, "the hits", word, &d->found));
    d->staged_hits = arena_alloc(memory, d->hit_capacity, sizeof *d->staged_hits);
    TRY(job_check_memory(j, memory));

    if (m->norm == NORM_L2)
        TRY(products_open(&d->products, j, m->width, panels, count, divide_up(m->X->rows, lanes)));
    /* The floor on a pair's cost also keeps the count of hits within 32 bits. */
    const int64_t cost = max(16, m->norm == NORM_LP ? POWER_COST * m->width : m->width);
    d->longest_run = d->products.matrices.out
                         ? d->products.max_right
                         : max(1, j->session->launch_terms / (lanes * PANEL * cost));
    const page_plan leaves = {"the rows", count, panel_bytes(m->width), write_leaf, .source = d};
    return paged_array_create(&d->leaves, j, memory, &leaves);
}

static accel_status load(job *j, void *state, int64_t first, int64_t count, float *norms)
{
    device_index *d = state;
    d->first_query = first;
    d->query_count = count;
    d->norms = norms;
    d->query_panels = divide_up(count, PANEL);
    paged_array_renew(&d->queries, d->query_panels);
    TRY(paged_array_fetch(&d->queries, j, 0, &d->query_buffer));
    if (!d->products.matrices.out)
        return ACCEL_OK;
    return products_set_left(&d->products, j, d->query_buffer, d->query_panels);
}

/* A run ends with its page. */
static int64_t run_length(const device_index *d, int64_t first, int64_t wanted)
{
    const int64_t per_page = d->leaves.per_page;
    return min(wanted, paged_array_items_in(&d->leaves, first / per_page) - first % per_page);
}

enum {
    RUN_ARGUMENTS = 9,
    MAX_OWN_ARGUMENTS = 4
};

static accel_status launch_run(job *j, device_index *d, const char *action, int64_t first,
                               int64_t count, int64_t sets, const kernel_argument *own,
                               int own_count)
{
    const metric *m = d->problem.queries;
    device_buffer *page, *product = d->products.matrices.out;
    TRY(paged_array_fetch(&d->leaves, j, first / d->leaves.per_page, &page));
    if (product)
        TRY(products_compute(&d->products, j, page, first % d->leaves.per_page, count));
    kernel_argument arguments[RUN_ARGUMENTS + MAX_OWN_ARGUMENTS] = {
        {.buffer = d->query_buffer},
        {.buffer = product ? product : page},
        {.integer = (int32_t)first},
        {.integer = (int32_t)count},
        {.integer = (int32_t)(first % d->leaves.per_page)},
        {.integer = d->row_count},
        {.integer = (int32_t)sets},
        {.integer = (int32_t)m->width},
        {.real = (float)m->power},
    };
    memcpy(arguments + RUN_ARGUMENTS, own, (size_t)own_count * sizeof *own);
    kernel_name name = kernel_for(j, action, m->norm);
    if (product)
        (void)snprintf(name.text, sizeof name.text, "%s_product", action);
    const kernel_launch launch = {name.text, d->query_panels * sets, arguments,
                                  .argument_count = RUN_ARGUMENTS + own_count};
    return device_launch(j, &launch);
}

static accel_status find_candidates(job *j, void *state, row_candidate *candidates)
{
    device_index *d = state;
    const kernel_argument own = {.buffer = d->candidates};
    for (int64_t first = 0, count; first < d->problem.leaf_count; first += count) {
        count = run_length(d, first, d->longest_run);
        TRY(launch_run(j, d, "find_candidates", first, count, d->candidate_sets, &own, 1));
    }
    return device_read(j, d->candidates, candidates,
                       d->query_count * d->candidate_sets * PANEL * (int64_t)sizeof *candidates);
}

static accel_status find_hits(job *j, void *state, const float *limits, hits_callback on_hits,
                              void *callback_state)
{
    device_index *d = state;
    const kernel_argument own[] = {{.buffer = d->limits},
                                   {.buffer = d->hits},
                                   {.integer = (int32_t)d->hit_capacity},
                                   {.buffer = d->found}};
    TRY(device_write(j, d->limits, 0, limits, d->query_panels * PANEL * (int64_t)sizeof *limits));
    for (int64_t first = 0, wanted = d->longest_run; first < d->problem.leaf_count;) {
        const int64_t count = run_length(d, first, wanted);
        const int64_t sets = min(count, divide_up(4 * BUSY_GROUPS, d->query_panels));
        int32_t found = 0;
        TRY(device_write(j, d->found, 0, &found, sizeof found));
        TRY(launch_run(j, d, "find_hits", first, count, sets, own, 4));
        TRY(device_read(j, d->found, &found, sizeof found));
        /* Aims to half fill the list. A run that overflowed is redone; one leaf always fits. */
        wanted = clamp(count * d->hit_capacity / (2 * (int64_t)found + 1), 1, d->longest_run);
        if (found > d->hit_capacity)
            continue;
        if (found > 0) {
            TRY(device_read(j, d->hits, d->staged_hits, found * (int64_t)sizeof(leaf_hit)));
            TRY(on_hits(callback_state, d->staged_hits, found));
        }
        first += count;
    }
    return ACCEL_OK;
}

const brute_force_ops device_brute_force = {open_index, load, find_candidates, find_hits};
