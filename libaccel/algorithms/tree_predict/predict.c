/* Chooses a traversal method and drives it. Trees are processed in groups, in order, and rows in
 * chunks. One thread adds a chunk's leaves tree by tree, so each sum has the same order for any
 * thread count. device_predict.c takes the calls that run on a device. */
#include "libaccel/algorithms/tree_predict/predict.h"

#include "libaccel/algorithms/tree_predict/device_predict.h"
#include "libaccel/algorithms/tree_predict/partitioned.h"
#include "libaccel/algorithms/tree_predict/predicated.h"
#include "libaccel/algorithms/tree_predict/results.h"
#include "libaccel/algorithms/tree_predict/sparse_traversal.h"
#include "libaccel/algorithms/tree_predict/traversal.h"
#include "libaccel/model/ensemble.h"
#include "libaccel/ops/backend.h"
#include "libaccel/ops/tree_predict_kernels.h"

#include <inttypes.h>

enum {
    /* A chunk's encoded rows and sums should stay in a core's cache for all the trees. */
    CHUNK_BYTES = 512 << 10,
    /* A group's packed trees should stay in the shared cache. */
    GROUP_NODES = 1 << 20,
    /* A smaller group is still in cache when it is traversed, and needs no fresh pages. */
    SMALL_GROUP_NODES = 1 << 17,
    /* Wider CSR rows are never made dense, even a panel at a time. */
    MAX_ENCODED_SPARSE_COLUMNS = 4096,
    MAX_SPARSE_BLOCKS = 16, /* in a chunk */
    /* Relative times, for choosing a method and a chunk size. */
    IN_PLACE_COST = 24, /* one step through the caller's nodes */
    STEP_COST = 4,      /* one step through a packed tree */
    PACK_COST = 16,     /* packing one node */
    ENCODE_COST = 2,    /* encoding one value */
    PREDICATED_COST = 2 /* one row through one predicated tree */
};

typedef struct {
    results out;
    job *job;
    const accel_ensemble *ensemble;
    const accel_matrix *X;
    const table *csr;

    row_encoding encoding;
    const threshold_bins *bins; /* replaces `encoding` for float64 splits */
    int64_t panel_size, chunk_rows;
    encoded_value *encoded; /* one chunk for each worker */

    int64_t max_nodes; /* in a group */
    int64_t max_tree_nodes;
    int64_t first_tree, tree_count; /* the current group */
    packed_tree *packed;
    uint32_t *words;
    uint32_t *sets;
    int64_t set_words;    /* the most words of `sets` that one node takes */
    double *values;       /* copies of the node values, if reads_each_node() */
    packed_node *scratch; /* max_tree_nodes for each worker */

    const predicated_tree *predicated; /* null unless that traversal is used */
    int8_t *blocks;                    /* for each worker, a block of rows' bin indices */

    uint64_t *masks; /* for each worker, those of a chunk's sparse blocks */

    _Atomic bool malformed;
} predictor;

/* Estimates how many splits one row passes through, over all the trees. */
static double ensemble_path_length(const accel_ensemble *e)
{
    return (double)e->tree_count * log2(1 + (double)ensemble_node_count(e) / (double)e->tree_count);
}

/* Whether the nodes are reached only through ensemble_read_node(). */
static bool reads_each_node(const predictor *p)
{
    return p->ensemble->unrounded || p->ensemble->reader;
}

/* A chunk's results start with the first group of trees, and finish with the last. */
static void begin_chunk(const predictor *p, int64_t begin, int64_t end)
{
    if (p->first_tree == 0)
        results_start(&p->out, begin, end);
}

static void end_chunk(const predictor *p, int64_t begin, int64_t end)
{
    if (p->first_tree + p->tree_count == p->ensemble->tree_count)
        results_finish(&p->out, begin, end);
}

static accel_status check_malformed(const predictor *p)
{
    return p->malformed ? ensemble_report_malformed(p->job, p->ensemble) : ACCEL_OK;
}

/* ---- Encoding rows ---- */

static accel_status create_bins(predictor *p, arena *memory)
{
    threshold_bins *bins = arena_alloc(memory, 1, sizeof *bins);
    TRY(job_check_memory(p->job, memory));
    TRY(threshold_bins_create(p->job, memory, p->ensemble, bins));
    p->bins = bins;
    p->panel_size = bins->columns * PANEL;
    return ACCEL_OK;
}

static void encode_panels(const predictor *p, int64_t begin, int64_t end, encoded_value *panels)
{
    if (p->bins)
        p->job->kernels->forest->bin_panels(p->bins, p->X, begin, end, panels);
    else if (p->csr)
        encode_sparse_rows(p->csr, begin, end, panels);
    else
        encode_rows(p->job, p->ensemble, p->X, p->encoding, begin, end, panels);
}

/* ---- Groups of packed trees ---- */

static void plan_groups(predictor *p)
{
    const accel_ensemble *e = p->ensemble;
    for (int64_t t = 0; t < e->tree_count; t++)
        p->max_tree_nodes = max(p->max_tree_nodes, e->trees[t].node_count);
    /* Each group reads X again, which should cost less than traversing the group. */
    const int64_t trees = max(p->job->threads, e->features / 8);
    /* It should also cost much less than packing the group. */
    const int64_t nodes = clamp(p->X->rows * e->features / 8, SMALL_GROUP_NODES, GROUP_NODES);
    p->max_nodes =
        min(ensemble_node_count(e), clamp(trees * p->max_tree_nodes, nodes, MAX_PACKED_NODES));
    p->set_words = max_set_words(e);
}

static bool can_pack(const predictor *p)
{
    return p->max_tree_nodes <= MAX_PACKED_NODES && p->ensemble->features <= MAX_PACKED_FEATURES &&
           p->ensemble->set_count <= MAX_PACKED_SETS;
}

static accel_status allocate_groups(predictor *p, arena *memory)
{
    p->packed = arena_alloc(memory, p->ensemble->tree_count, sizeof *p->packed);
    p->words = arena_alloc(memory, p->max_nodes, PAIR_WORDS * sizeof *p->words);
    p->sets = arena_alloc(memory, p->max_nodes * p->set_words, sizeof *p->sets);
    p->values = arena_alloc(memory, reads_each_node(p) ? p->max_nodes : 0, sizeof *p->values);
    p->scratch = arena_alloc(memory, job_workers(p->job, p->ensemble->tree_count, 1),
                             (size_t)p->max_tree_nodes * sizeof *p->scratch);
    return job_check_memory(p->job, memory);
}

static bool pack_one(const predictor *p, int64_t tree, packed_node *scratch, packed_tree *packed)
{
    if (!reads_each_node(p))
        return pack_tree(p->ensemble, tree, p->encoding, scratch, packed);
    double *values = p->values + (packed->words - p->words) / PAIR_WORDS;
    return pack_any_tree(p->ensemble, tree, p->encoding, p->bins, scratch, values, packed);
}

static void pack_trees(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    for (int64_t t = begin; t < end; t++)
        if (!pack_one(p, p->first_tree + t, p->scratch + worker * p->max_tree_nodes, &p->packed[t]))
            p->malformed = true;
}

static accel_status pack_next_group(predictor *p)
{
    p->first_tree += p->tree_count;
    const accel_tree *trees = p->ensemble->trees + p->first_tree;
    const int64_t max_count = p->ensemble->tree_count - p->first_tree;
    int64_t count = 0, nodes = 0;
    for (; count < max_count && nodes + trees[count].node_count <= p->max_nodes; count++) {
        p->packed[count] = (packed_tree){.words = p->words + nodes * PAIR_WORDS,
                                         .sets = p->sets + nodes * p->set_words};
        nodes += trees[count].node_count;
    }
    p->tree_count = count;
    TRY(job_parallel(p->job, count, step_for_cost(PACK_COST * p->max_tree_nodes), pack_trees, p));
    return check_malformed(p);
}

static bool groups_remain(const predictor *p)
{
    return p->first_tree + p->tree_count < p->ensemble->tree_count;
}

/* ---- The traversals ---- */

static bool add_in_place(const predictor *p, int64_t tree, int64_t trees, int64_t first,
                         int64_t rows)
{
    const accel_tree *group = p->ensemble->trees + tree;
    int32_t leaves[MAX_PATHS];
    if (!traverse_in_place(p->ensemble, tree, trees, p->X, first, first + rows, leaves))
        return false;
    for (int64_t t = 0; t < trees; t++)
        results_add_tree(&p->out, tree + t, group[t].values, first, rows, leaves + t * rows);
    return true;
}

static bool add_partitioned(const predictor *p, int64_t tree, int64_t trees, int64_t first,
                            int64_t rows)
{
    int32_t leaves[MAX_PARTITIONED_PATHS];
    double values[MAX_PARTITIONED_PATHS];
    if (!traverse_partitioned(p->ensemble, tree, trees, p->X, first, first + rows, leaves, values))
        return false;
    for (int64_t t = 0; t < trees; t++)
        if (values_per_node(p->ensemble) == 1)
            results_add_row_values(&p->out, tree + t, values + t * rows, first, rows,
                                   leaves + t * rows);
        else
            results_add_tree(&p->out, tree + t, p->ensemble->trees[tree + t].values, first, rows,
                             leaves + t * rows);
    return true;
}

/* Uses the partitioned or the in-place traversal, which both read the caller's own nodes. */
static void predict_chunk_unpacked(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    /* Partitioning pays if a tree has no more nodes than there are rows to share them. */
    const bool partitioned =
        reads_each_node(p) || p->max_tree_nodes <= min(MAX_PARTITIONED_PATHS, end - begin);
    const int64_t paths = partitioned ? MAX_PARTITIONED_PATHS : MAX_PATHS;
    const int64_t block_rows = min(paths, end - begin), trees_per_call = paths / block_rows;
    begin_chunk(p, begin, end);
    for (int64_t tree = 0; tree < p->tree_count; tree += trees_per_call)
        for (int64_t first = begin; first < end; first += block_rows) {
            const int64_t trees = min(trees_per_call, p->tree_count - tree);
            const int64_t rows = min(block_rows, end - first);
            if (p->malformed || job_should_stop(p->job, worker))
                return;
            if (!(partitioned ? add_partitioned : add_in_place)(p, tree, trees, first, rows)) {
                p->malformed = true;
                return;
            }
        }
    end_chunk(p, begin, end);
}

static void predict_chunk_sparse(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    const int64_t mask_count = sparse_mask_count(p->csr);
    uint64_t *masks = p->masks + worker * (p->chunk_rows / SPARSE_BLOCK_ROWS) * mask_count;
    sparse_block blocks[MAX_SPARSE_BLOCKS], *blocks_end = blocks;
    for (int64_t first = begin; first < end; first += SPARSE_BLOCK_ROWS, masks += mask_count) {
        *blocks_end =
            (sparse_block){p->csr, first, min(first + SPARSE_BLOCK_ROWS, end), masks, mask_count};
        sparse_block_load(blocks_end++);
    }
    begin_chunk(p, begin, end);
    for (int64_t tree = 0; tree < p->tree_count; tree++) {
        if (p->malformed || job_should_stop(p->job, worker))
            return;
        for (const sparse_block *b = blocks; b < blocks_end; b++) {
            int32_t leaves[SPARSE_BLOCK_ROWS];
            if (!traverse_sparse(p->ensemble, tree, b, leaves)) {
                p->malformed = true;
                return;
            }
            results_add_tree(&p->out, tree, p->ensemble->trees[tree].values, b->begin,
                             b->end - b->begin, leaves);
        }
    }
    end_chunk(p, begin, end);
}

static accel_status predict_sparse(predictor *p, arena *memory, double steps)
{
    const int64_t rows = p->X->rows;
    const int64_t block_bytes = sparse_mask_count(p->csr) * (int64_t)sizeof *p->masks;
    const int64_t wanted =
        max(divide_up(rows, 2 * p->job->threads), step_for_cost((int64_t)steps * IN_PLACE_COST));
    const int64_t blocks = min(divide_up(min(wanted, rows), SPARSE_BLOCK_ROWS),
                               clamp(CHUNK_BYTES / block_bytes, 1, MAX_SPARSE_BLOCKS));
    p->chunk_rows = blocks * SPARSE_BLOCK_ROWS;
    p->tree_count = p->ensemble->tree_count;
    p->masks =
        arena_alloc(memory, job_workers(p->job, rows, p->chunk_rows) * blocks, (size_t)block_bytes);
    TRY(job_check_memory(p->job, memory));
    TRY(job_parallel(p->job, rows, p->chunk_rows, predict_chunk_sparse, p));
    return check_malformed(p);
}

static void predict_chunk_packed(void *work, int64_t begin, int64_t end, int worker)
{
    const predictor *p = work;
    const int64_t panel_size = p->panel_size;
    encoded_value *encoded = p->encoded + worker * (p->chunk_rows / PANEL) * panel_size;
    encode_panels(p, begin, end, encoded);
    int32_t leaves[MAX_PATHS];
    begin_chunk(p, begin, end);
    for (int64_t t = 0; t < p->tree_count; t++) {
        prefetch_packed(&p->packed[t], end - begin);
        for (int64_t first = begin; first < end; first += MAX_PATHS) {
            if (job_should_stop(p->job, worker))
                return;
            const int64_t rows = min(MAX_PATHS, end - first);
            traverse_packed(&p->packed[t], encoded + (first - begin) / PANEL * panel_size,
                            panel_size, rows, leaves);
            results_add_tree(&p->out, p->first_tree + t, p->packed[t].values, first, rows, leaves);
        }
    }
    end_chunk(p, begin, end);
}

static void predicated_leaves(const predictor *p, const int8_t *block, int64_t first, int64_t rows)
{
    _Alignas(64) uint8_t labels[PREDICATED_ROWS];
    int32_t leaves[PREDICATED_ROWS];
    for (int64_t t = 0; t < p->ensemble->tree_count; t++) {
        p->job->kernels->forest->traverse_predicated(&p->predicated[t], block, labels);
        for (int64_t row = 0; row < rows; row++)
            leaves[row] = p->predicated[t].nodes[labels[row]];
        results_add_tree(&p->out, t, NULL, first, rows, leaves);
    }
}

/* Adds up one score at a time, so that the sums being updated are contiguous. */
static void predicated_sums(const predictor *p, const int8_t *block, int64_t first, int64_t rows)
{
    const tree_predict_kernels *kernels = p->job->kernels->forest;
    const int64_t width = p->out.width;
    _Alignas(64) uint8_t labels[PREDICATED_ROWS];
    _Alignas(64) double sums[PREDICATED_ROWS] = {0};
    for (int64_t score = 0; score < width; score++) {
        double *out = p->out.sums + first * width + score;
        for (int64_t row = 0; row < rows; row++)
            sums[row] = out[row * width];
        for (int64_t t = score; t < p->ensemble->tree_count; t += width) {
            kernels->traverse_predicated(&p->predicated[t], block, labels);
            kernels->add_values(&p->predicated[t], labels, rows, sums);
        }
        for (int64_t row = 0; row < rows; row++)
            out[row * width] = sums[row];
    }
}

static void predict_chunk_predicated(void *work, int64_t begin, int64_t end, int worker)
{
    const predictor *p = work;
    int8_t *block = p->blocks + worker * p->bins->columns * PREDICATED_ROWS;
    for (int64_t first = begin; first < end; first += PREDICATED_ROWS) {
        const int64_t rows = min(PREDICATED_ROWS, end - first);
        p->job->kernels->forest->bin_block(p->bins, p->X, first, first + rows, block);
        results_start(&p->out, first, first + rows);
        (p->out.sums ? predicated_sums : predicated_leaves)(p, block, first, rows);
        results_finish(&p->out, first, first + rows);
    }
}

static accel_status predict_predicated(predictor *p, arena *memory)
{
    const int64_t row_cost =
        PREDICATED_COST * p->ensemble->tree_count + ENCODE_COST * p->bins->columns;
    const int64_t chunk_rows = round_up(step_for_cost(row_cost), PREDICATED_ROWS);
    p->blocks = arena_alloc_zeroed(memory, job_workers(p->job, p->X->rows, chunk_rows),
                                   (size_t)p->bins->columns * PREDICATED_ROWS);
    TRY(job_check_memory(p->job, memory));
    return job_parallel(p->job, p->X->rows, chunk_rows, predict_chunk_predicated, p);
}

/* Returns the rows in a chunk: few enough to fit the cache, enough to repay a thread, and the same
 * for every thread. */
static int64_t chunk_length(const predictor *p, int64_t rows, double row_cost)
{
    const int64_t row_bytes = p->panel_size / PANEL * (int64_t)sizeof(encoded_value) +
                              p->out.width * (int64_t)sizeof(double);
    const int64_t longest = divide_up(CHUNK_BYTES, row_bytes);
    const int64_t even = divide_up(rows, round_up(divide_up(rows, longest), p->job->threads));
    return clamp(step_for_cost((int64_t)row_cost), even, rows);
}

static bool packing_is_faster(const predictor *p, double steps)
{
    /* Binning a tree's thresholds takes about as long, for each node, as the partitioned traversal
     * of three rows; but threads share only the traversal. */
    if (p->ensemble->unrounded)
        return p->X->rows > 3 * min(p->job->threads, 4) * ensemble_node_count(p->ensemble) /
                                p->ensemble->tree_count;
    const double rows = (double)p->X->rows, columns = (double)p->panel_size / PANEL;
    return rows * steps * IN_PLACE_COST >
           (rows + PANEL) * (steps * STEP_COST + columns * ENCODE_COST) +
               (double)ensemble_node_count(p->ensemble) * PACK_COST;
}

static accel_status choose_and_traverse(predictor *p, arena *memory)
{
    job *j = p->job;
    const int64_t rows = p->X->rows;
    const double steps = ensemble_path_length(p->ensemble);
    const bool packs = can_pack(p) && packing_is_faster(p, steps);
    if (p->csr && (!packs || p->X->columns > MAX_ENCODED_SPARSE_COLUMNS))
        return predict_sparse(p, memory, steps);
    if (!packs) {
        p->tree_count = p->ensemble->tree_count;
        TRY(job_parallel(j, rows, chunk_length(p, rows, steps * IN_PLACE_COST),
                         predict_chunk_unpacked, p));
        return check_malformed(p);
    }
    if (p->ensemble->unrounded) {
        TRY(create_bins(p, memory));
        TRY(predicated_trees_create(j, memory, p->ensemble, p->bins, &p->predicated));
        if (p->predicated)
            return predict_predicated(p, memory);
    }
    p->chunk_rows = round_up(chunk_length(p, rows, steps * STEP_COST), PANEL);
    p->encoded = arena_alloc(memory, job_workers(j, rows, p->chunk_rows) * (p->chunk_rows / PANEL),
                             (size_t)p->panel_size * sizeof *p->encoded);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(job_parallel(j, rows, p->chunk_rows, predict_chunk_packed, p));
    }
    return ACCEL_OK;
}

static accel_status check_sparse(const predictor *p)
{
    if (reads_each_node(p) || may_have_categories(p->ensemble))
        return job_fail(p->job, ACCEL_UNSUPPORTED,
                        "sparse input needs float32 trees in arrays, with no categories");
    TRY(require_host(p->job, "sparse input"));
    return table_check_float32(p->job, p->csr);
}

static accel_status predict(predictor *p, arena *memory)
{
    if (p->csr) {
        TRY(check_sparse(p));
        p->encoding.features = p->X->columns;
    } else if (!p->ensemble->unrounded)
        TRY(row_encoding_choose(p->job, p->ensemble, p->X, &p->encoding));
    p->panel_size = encoded_panel_size(p->encoding);
    plan_groups(p);
    if (p->out.request.classes && !p->out.sums)
        p->out.sums = arena_alloc(memory, p->X->rows, (size_t)p->out.width * sizeof(double));
    TRY(job_check_memory(p->job, memory));
    return choose_and_traverse(p, memory);
}

accel_status ensemble_predict(job *j, const prediction *request)
{
    const accel_ensemble *e = request->ensemble;
    if (request->X->columns != e->features)
        return job_reject(j, "X has %" PRId64 " columns, but the trees have %" PRId64 " features",
                          request->X->columns, e->features);
    if (predicts_on_device(j, request))
        return device_predict(j, request);
    predictor p = {
        {*request, values_per_row(e), request->values}, j, e, .X = request->X, .csr = request->csr};
    arena memory = {0};
    const accel_status status = predict(&p, &memory);
    arena_release(&memory);
    return status;
}
