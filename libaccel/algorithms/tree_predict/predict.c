/* Trees go in groups, in order, and rows in spans. One thread adds a span's leaves tree by tree, so
 * every sum has the same order under any threads and backend. */
#include "libaccel/algorithms/tree_predict/predict.h"

#include "libaccel/algorithms/tree_predict/partitioned.h"
#include "libaccel/algorithms/tree_predict/predicated.h"
#include "libaccel/algorithms/tree_predict/results.h"
#include "libaccel/algorithms/tree_predict/traversal.h"
#include "libaccel/model/ensemble.h"
#include "libaccel/ops/backend.h"
#include "libaccel/ops/tree_predict_kernels.h"

#include <inttypes.h>

enum {
    /* A span's keys and sums stay in a core's cache while the trees pass through. */
    SPAN_BYTES = 512 << 10,
    /* Likewise a group's packed trees, in the shared cache. */
    GROUP_NODES = 1 << 20,
    /* A smaller group is still in cache when it is walked, and needs no fresh pages. */
    SMALL_GROUP_NODES = 1 << 17,
    /* Relative times: of a step in place and a packed one, of packing a node, of making a key. */
    IN_PLACE_COST = 24,
    STEP_COST = 4,
    PACK_COST = 16,
    KEY_COST = 2,
    SIFT_COST = 2 /* and of sifting a row through a tree */
};

typedef struct {
    results out;
    job *job;
    const accel_ensemble *ensemble;
    const accel_matrix *X;

    key_layout layout;
    const ranking *ranking; /* which takes its place for unrounded trees */
    int64_t panel_keys, span_rows;
    row_key *keys; /* a span's for each worker, or a device's batch */

    int64_t max_trees, max_nodes; /* in a group */
    int64_t largest_tree;
    int64_t first_tree, tree_count; /* the group */
    packed_tree *packed;
    uint32_t *words;
    uint32_t *sets;
    int64_t set_words;   /* the most that a node has among them */
    double *values;      /* of trees that are read node by node, whose own may not be in arrays */
    loose_node *scratch; /* largest_tree for each worker */

    const sieve_tree *sieve;
    int8_t *blocks; /* one for each worker */

    int64_t first_row, row_count; /* a device's batch */
    int32_t *found;               /* and its leaves */

    _Atomic bool malformed;
} predictor;

double ensemble_steps(const accel_ensemble *e)
{
    return (double)e->tree_count * log2(1 + (double)ensemble_nodes(e) / (double)e->tree_count);
}

/* Whether the nodes are reached only through ensemble_read(). */
static bool reads_each_node(const predictor *p)
{
    return p->ensemble->unrounded || p->ensemble->reader;
}

static void enter_span(const predictor *p, int64_t begin, int64_t end)
{
    if (p->first_tree == 0)
        results_start(&p->out, begin, end);
}

static void leave_span(const predictor *p, int64_t begin, int64_t end)
{
    if (p->first_tree + p->tree_count == p->ensemble->tree_count)
        results_finish(&p->out, begin, end);
}

static accel_status check_nodes_met(const predictor *p)
{
    return p->malformed ? ensemble_blame_nodes(p->job, p->ensemble) : ACCEL_OK;
}

/* ---- Keys ---- */

static accel_status rank_thresholds(predictor *p, arena *memory)
{
    ranking *r = arena_alloc(memory, 1, sizeof *r);
    TRY(job_check_memory(p->job, memory));
    TRY(ranking_create(p->job, memory, p->ensemble, r));
    p->ranking = r;
    p->panel_keys = r->columns * PANEL;
    return ACCEL_OK;
}

static void write_keys(const predictor *p, int64_t begin, int64_t end, row_key *panels)
{
    if (p->ranking)
        p->job->kernels->forest->rank_panels(p->ranking, p->X, begin, end, panels);
    else
        keys_write(p->job, p->ensemble, p->X, p->layout, begin, end, panels);
}

/* ---- Groups of packed trees ---- */

static void plan_groups(predictor *p)
{
    const accel_ensemble *e = p->ensemble;
    for (int64_t t = 0; t < e->tree_count; t++)
        p->largest_tree = max(p->largest_tree, e->trees[t].node_count);
    /* Each group reads X again, which should cost less than the group's walks. */
    const int64_t trees = max(p->job->threads, e->features / 8);
    /* On the host, it should also cost much less than packing the group. */
    const int64_t nodes = p->job->backend->traversal
                              ? GROUP_NODES
                              : clamp(p->X->rows * e->features / 8, SMALL_GROUP_NODES, GROUP_NODES);
    p->max_nodes = min(ensemble_nodes(e), clamp(trees * p->largest_tree, nodes, MAX_PACKED_NODES));
    p->max_trees = e->tree_count;
    p->set_words = max_set_words(e);
}

static bool can_pack(const predictor *p)
{
    return p->largest_tree <= MAX_PACKED_NODES && p->ensemble->features <= MAX_PACKED_FEATURES &&
           p->ensemble->set_count <= MAX_PACKED_SETS;
}

static accel_status allocate_groups(predictor *p, arena *memory)
{
    p->packed = arena_alloc(memory, p->max_trees, sizeof *p->packed);
    p->words = arena_alloc(memory, p->max_nodes, PAIR_WORDS * sizeof *p->words);
    p->sets = arena_alloc(memory, p->max_nodes * p->set_words, sizeof *p->sets);
    p->values = arena_alloc(memory, reads_each_node(p) ? p->max_nodes : 0, sizeof *p->values);
    p->scratch = arena_alloc(memory, job_workers(p->job, p->max_trees, 1),
                             (size_t)p->largest_tree * sizeof *p->scratch);
    return job_check_memory(p->job, memory);
}

static bool pack_one(const predictor *p, int64_t tree, loose_node *scratch, packed_tree *packed)
{
    if (!reads_each_node(p))
        return pack_tree(p->ensemble, tree, p->layout, scratch, packed);
    double *values = p->values + (packed->words - p->words) / PAIR_WORDS;
    return pack_read_tree(p->ensemble, tree, p->layout, p->ranking, scratch, values, packed);
}

static void pack_trees(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    for (int64_t t = begin; t < end; t++)
        if (!pack_one(p, p->first_tree + t, p->scratch + worker * p->largest_tree, &p->packed[t]))
            p->malformed = true;
}

static accel_status pack_next_group(predictor *p)
{
    p->first_tree += p->tree_count;
    const accel_tree *trees = p->ensemble->trees + p->first_tree;
    const int64_t most = min(p->max_trees, p->ensemble->tree_count - p->first_tree);
    int64_t count = 0, nodes = 0;
    for (; count < most && nodes + trees[count].node_count <= p->max_nodes; count++) {
        p->packed[count] = (packed_tree){.words = p->words + nodes * PAIR_WORDS,
                                         .sets = p->sets + nodes * p->set_words};
        nodes += trees[count].node_count;
    }
    p->tree_count = count;
    TRY(job_parallel(p->job, count, step_for_cost(PACK_COST * p->largest_tree), pack_trees, p));
    return check_nodes_met(p);
}

static bool groups_remain(const predictor *p)
{
    return p->first_tree + p->tree_count < p->ensemble->tree_count;
}

/* ---- On the host ---- */

static bool take_walks(const predictor *p, int64_t tree, int64_t trees, int64_t first, int64_t rows)
{
    const accel_tree *walked = p->ensemble->trees + tree;
    int32_t leaves[WALKS];
    if (!walk_in_place(p->ensemble, tree, trees, p->X, first, first + rows, leaves))
        return false;
    for (int64_t t = 0; t < trees; t++)
        results_take(&p->out, tree + t, walked[t].values, first, rows, leaves + t * rows);
    return true;
}

static bool take_parties(const predictor *p, int64_t tree, int64_t trees, int64_t first,
                         int64_t rows)
{
    int32_t leaves[PARTY_WALKS];
    double values[PARTY_WALKS];
    if (!walk_in_parties(p->ensemble, tree, trees, p->X, first, first + rows, leaves, values))
        return false;
    for (int64_t t = 0; t < trees; t++)
        if (values_per_node(p->ensemble) == 1)
            results_take_valued(&p->out, tree + t, values + t * rows, first, rows,
                                leaves + t * rows);
        else
            results_take(&p->out, tree + t, p->ensemble->trees[tree + t].values, first, rows,
                         leaves + t * rows);
    return true;
}

static void walk_span_in_place(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    /* With no more nodes than rows, a party's size repays forming it. */
    const bool in_parties = reads_each_node(p) || p->largest_tree <= min(PARTY_WALKS, end - begin);
    const int64_t walks = in_parties ? PARTY_WALKS : WALKS;
    const int64_t block_rows = min(walks, end - begin), together = walks / block_rows;
    enter_span(p, begin, end);
    for (int64_t tree = 0; tree < p->tree_count; tree += together)
        for (int64_t first = begin; first < end; first += block_rows) {
            const int64_t trees = min(together, p->tree_count - tree);
            const int64_t rows = min(block_rows, end - first);
            if (p->malformed || job_should_stop(p->job, worker))
                return;
            if (!(in_parties ? take_parties : take_walks)(p, tree, trees, first, rows)) {
                p->malformed = true;
                return;
            }
        }
    leave_span(p, begin, end);
}

static void walk_span_packed(void *work, int64_t begin, int64_t end, int worker)
{
    const predictor *p = work;
    const int64_t panel_keys = p->panel_keys;
    row_key *keys = p->keys + worker * (p->span_rows / PANEL) * panel_keys;
    write_keys(p, begin, end, keys);
    int32_t leaves[WALKS];
    enter_span(p, begin, end);
    for (int64_t t = 0; t < p->tree_count; t++) {
        prefetch_packed(&p->packed[t], end - begin);
        for (int64_t first = begin; first < end; first += WALKS) {
            if (job_should_stop(p->job, worker))
                return;
            const int64_t rows = min(WALKS, end - first);
            walk_packed(&p->packed[t], keys + (first - begin) / PANEL * panel_keys, panel_keys,
                        rows, leaves);
            results_take(&p->out, p->first_tree + t, p->packed[t].values, first, rows, leaves);
        }
    }
    leave_span(p, begin, end);
}

static void sift_for_leaves(const predictor *p, const int8_t *block, int64_t first, int64_t rows)
{
    _Alignas(64) uint8_t labels[SIEVE_ROWS];
    int32_t leaves[SIEVE_ROWS];
    for (int64_t t = 0; t < p->ensemble->tree_count; t++) {
        p->job->kernels->forest->sift(&p->sieve[t], block, labels);
        for (int64_t row = 0; row < rows; row++)
            leaves[row] = p->sieve[t].nodes[labels[row]];
        results_take(&p->out, t, NULL, first, rows, leaves);
    }
}

/* A score at a time, so that its sums lie together. */
static void sift_for_sums(const predictor *p, const int8_t *block, int64_t first, int64_t rows)
{
    const tree_predict_kernels *kernels = p->job->kernels->forest;
    const int64_t width = p->out.width;
    _Alignas(64) uint8_t labels[SIEVE_ROWS];
    _Alignas(64) double sums[SIEVE_ROWS] = {0};
    for (int64_t score = 0; score < width; score++) {
        double *out = p->out.sums + first * width + score;
        for (int64_t row = 0; row < rows; row++)
            sums[row] = out[row * width];
        for (int64_t t = score; t < p->ensemble->tree_count; t += width) {
            kernels->sift(&p->sieve[t], block, labels);
            kernels->add_values(&p->sieve[t], labels, rows, sums);
        }
        for (int64_t row = 0; row < rows; row++)
            out[row * width] = sums[row];
    }
}

static void sift_span(void *work, int64_t begin, int64_t end, int worker)
{
    const predictor *p = work;
    int8_t *block = p->blocks + worker * p->ranking->columns * SIEVE_ROWS;
    for (int64_t first = begin; first < end; first += SIEVE_ROWS) {
        const int64_t rows = min(SIEVE_ROWS, end - first);
        p->job->kernels->forest->rank_block(p->ranking, p->X, first, first + rows, block);
        results_start(&p->out, first, first + rows);
        (p->out.sums ? sift_for_sums : sift_for_leaves)(p, block, first, rows);
        results_finish(&p->out, first, first + rows);
    }
}

static accel_status predict_by_sieve(predictor *p, arena *memory)
{
    const int64_t row_cost = SIFT_COST * p->ensemble->tree_count + KEY_COST * p->ranking->columns;
    const int64_t span = round_up(step_for_cost(row_cost), SIEVE_ROWS);
    p->blocks = arena_alloc_zeroed(memory, job_workers(p->job, p->X->rows, span),
                                   (size_t)p->ranking->columns * SIEVE_ROWS);
    TRY(job_check_memory(p->job, memory));
    return job_parallel(p->job, p->X->rows, span, sift_span, p);
}

/* A length for spans that fit the cache, repay a thread, and keep the threads evenly busy. */
static int64_t span_length(const predictor *p, int64_t rows, double row_cost)
{
    const int64_t row_bytes =
        p->panel_keys / PANEL * (int64_t)sizeof(row_key) + p->out.width * (int64_t)sizeof(double);
    const int64_t longest = divide_up(SPAN_BYTES, row_bytes);
    const int64_t even = divide_up(rows, round_up(divide_up(rows, longest), p->job->threads));
    return clamp(step_for_cost((int64_t)row_cost), even, rows);
}

static bool packing_pays(const predictor *p, double steps)
{
    /* Ranking a node takes about as long as two rows in parties spend in a tree. */
    if (p->ensemble->unrounded)
        return p->X->rows > 2 * ensemble_nodes(p->ensemble) / p->ensemble->tree_count;
    const double rows = (double)p->X->rows, keys = (double)p->panel_keys / PANEL;
    return rows * steps * IN_PLACE_COST > (rows + PANEL) * (steps * STEP_COST + keys * KEY_COST) +
                                              (double)ensemble_nodes(p->ensemble) * PACK_COST;
}

static accel_status predict_on_host(predictor *p, arena *memory)
{
    job *j = p->job;
    const int64_t rows = p->X->rows;
    const double steps = ensemble_steps(p->ensemble);
    if (!can_pack(p) || !packing_pays(p, steps)) {
        p->tree_count = p->ensemble->tree_count;
        TRY(job_parallel(j, rows, span_length(p, rows, steps * IN_PLACE_COST), walk_span_in_place,
                         p));
        return check_nodes_met(p);
    }
    if (p->ensemble->unrounded) {
        TRY(rank_thresholds(p, memory));
        TRY(sieve_create(j, memory, p->ensemble, p->ranking, &p->sieve));
        if (p->sieve)
            return predict_by_sieve(p, memory);
    }
    p->span_rows = round_up(span_length(p, rows, steps * STEP_COST), PANEL);
    p->keys = arena_alloc(memory, job_workers(j, rows, p->span_rows) * (p->span_rows / PANEL),
                          (size_t)p->panel_keys * sizeof *p->keys);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(job_parallel(j, rows, p->span_rows, walk_span_packed, p));
    }
    return ACCEL_OK;
}

/* ---- With a backend's descents ---- */

static void stage_panels(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const predictor *p = work;
    write_keys(p, p->first_row + begin * PANEL, p->first_row + min(end * PANEL, p->row_count),
               p->keys + begin * p->panel_keys);
}

static void take_found(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const predictor *p = work;
    enter_span(p, p->first_row + begin, p->first_row + end);
    for (int64_t t = 0; t < p->tree_count; t++)
        for (int64_t first = begin; first < end; first += WALKS)
            results_take(&p->out, p->first_tree + t, p->packed[t].values, p->first_row + first,
                         min(WALKS, end - first), p->found + t * p->row_count + first);
    leave_span(p, p->first_row + begin, p->first_row + end);
}

static accel_status predict_on_device(predictor *p, arena *memory, const traversal_ops *ops)
{
    job *j = p->job;
    if (!can_pack(p))
        return job_fail(j, ACCEL_UNSUPPORTED, "the trees have too many nodes, features or sets");
    if (p->ensemble->unrounded)
        TRY(rank_thresholds(p, memory));
    const int64_t rows = p->X->rows, panel_keys = p->panel_keys;
    traversal_shape shape = {panel_keys,
                             round_up(rows, PANEL),
                             p->max_trees,
                             p->max_nodes,
                             p->largest_tree,
                             p->set_words,
                             p->ranking ? p->ranking->sets : NULL,
                             p->ranking ? p->ranking->set_count : 0};
    void *state = NULL;
    TRY(ops->open(j, memory, &shape, &state));
    p->max_trees = shape.trees;
    p->max_nodes = shape.pairs;
    p->keys = arena_alloc(memory, shape.rows / PANEL, (size_t)panel_keys * sizeof *p->keys);
    p->found = arena_alloc(memory, shape.rows, (size_t)shape.trees * sizeof *p->found);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(ops->load_trees(j, state, p->packed, p->tree_count));
        for (p->first_row = 0; p->first_row < rows; p->first_row += shape.rows) {
            p->row_count = min(shape.rows, rows - p->first_row);
            /* A single batch stays on the device for every group. */
            if (p->first_tree == 0 || shape.rows < rows) {
                TRY(job_parallel(j, divide_up(p->row_count, PANEL), step_for_cost(panel_keys),
                                 stage_panels, p));
                TRY(ops->load_rows(j, state, p->keys, p->row_count));
            }
            TRY(ops->descend(j, state, p->found));
            TRY(job_parallel(j, p->row_count,
                             span_length(p, p->row_count, (double)p->tree_count * STEP_COST),
                             take_found, p));
        }
    }
    return ACCEL_OK;
}

static accel_status predict(predictor *p, arena *memory)
{
    if (!p->ensemble->unrounded)
        TRY(keys_survey(p->job, p->ensemble, p->X, &p->layout));
    p->panel_keys = keys_per_panel(p->layout);
    plan_groups(p);
    if (p->out.asked.classes && !p->out.sums)
        p->out.sums = arena_alloc(memory, p->X->rows, (size_t)p->out.width * sizeof(double));
    TRY(job_check_memory(p->job, memory));
    const traversal_ops *ops = p->job->backend->traversal;
    return ops ? predict_on_device(p, memory, ops) : predict_on_host(p, memory);
}

accel_status ensemble_predict(job *j, const prediction *asked)
{
    const accel_ensemble *e = asked->ensemble;
    if (asked->X->columns != e->features)
        return job_reject(j, "X has %" PRId64 " columns, but the trees have %" PRId64 " features",
                          asked->X->columns, e->features);
    predictor p = {{*asked, values_per_row(e), asked->values}, j, e, .X = asked->X};
    arena memory = {0};
    const accel_status status = predict(&p, &memory);
    arena_release(&memory);
    return status;
}
