#include "libaccel/algorithms/isolation_forest/fit.h"

#include "libaccel/algorithms/exact_trees/fit.h"
#include "libaccel/core/sparse.h"
#include "libaccel/model/forest.h"

#include <inttypes.h>
#include <string.h>

#define EULER_GAMMA 0.5772156649015329

typedef struct {
    job *job;
    training_rows X;
    int64_t rows, columns, sample_rows;
    int32_t *order;   /* a permutation of the rows, which starts with the current sample */
    double *targets;  /* all different, so that no node is pure */
    arena kept;       /* the forest's memory */
    accel_tree *tree; /* where the next one goes */
} isolation;

/* The mean depth of an unsuccessful search of a random binary search tree with this many keys. */
static double average_path_length(int64_t rows)
{
    const double n = (double)rows;
    return rows <= 2 ? n - 1 : 2 * (log(n - 1) + EULER_GAMMA) - 2 * (n - 1) / n;
}

/* Copies a tree. A node's value becomes its depth, plus the path length that its rows still need.
 */
static bool keep_tree(void *user, int64_t index, const accel_tree *tree, int64_t depth)
{
    (void)index, (void)depth;
    isolation *f = user;
    accel_node *nodes = arena_alloc(&f->kept, tree->node_count, sizeof *nodes);
    double *values = arena_alloc_zeroed(&f->kept, tree->node_count, sizeof *values);
    if (f->kept.failed)
        return true;
    memcpy(nodes, tree->nodes, (size_t)tree->node_count * sizeof *nodes);
    for (int64_t i = 0; i < tree->node_count; i++) {
        if (nodes[i].left >= 0)
            values[nodes[i].left] = values[nodes[i].right] = values[i] + 1;
        values[i] += average_path_length(nodes[i].rows);
    }
    *f->tree++ = (accel_tree){nodes, values, tree->node_count};
    return true;
}

static accel_status grow_tree(isolation *f, arena *memory, uint64_t seed)
{
    for (int64_t i = 0; i < f->sample_rows; i++) {
        const int64_t other = i + random_below(seed, (uint64_t)i, f->rows - i);
        const int32_t row = f->order[other];
        f->order[other] = f->order[i];
        f->order[i] = row;
    }
    table sparse;
    accel_matrix dense;
    training_rows sample = {0};
    if (f->X.sparse) {
        TRY(table_take_rows(f->job, memory, f->X.sparse, f->order, f->sample_rows, &sparse));
        sample.sparse = &sparse;
    } else {
        double *values = arena_alloc(memory, f->sample_rows * f->columns, sizeof *values);
        TRY(job_check_memory(f->job, memory));
        for (int64_t i = 0; i < f->sample_rows; i++)
            for (int64_t c = 0; c < f->columns; c++)
                values[i * f->columns + c] = matrix_value(f->X.dense, f->order[i], c);
        dense = accel_matrix_f64(values, f->sample_rows, f->columns);
        sample.dense = &dense;
    }
    const accel_matrix y = accel_matrix_f64(f->targets, f->sample_rows, 1);
    const accel_forest_options options = {.size = sizeof options,
                                          .criterion = ACCEL_SQUARED_ERROR,
                                          .splitter = ACCEL_RANDOM_SPLITS,
                                          .trees = 1,
                                          .max_features = 1,
                                          .max_depth =
                                              (int64_t)ceil(log2((double)max(f->sample_rows, 2))),
                                          .min_samples_split = 2,
                                          .min_samples_leaf = 1,
                                          .seed = random_bits(seed, (uint64_t)f->sample_rows),
                                          .taker = keep_tree,
                                          .user = f};
    TRY(forest_fit(f->job, sample, &y, &options, NULL));
    return job_check_memory(f->job, &f->kept);
}

static accel_status grow_forest(isolation *f, arena *memory, const accel_isolation_options *o,
                                accel_forest **out)
{
    /* With samples of one row there is no path, and every row scores as an average one. */
    static const double average_score = 1;
    f->order = arena_alloc(memory, f->rows, sizeof *f->order);
    f->targets = arena_alloc(memory, f->sample_rows, sizeof *f->targets);
    accel_forest *forest = arena_alloc_zeroed(&f->kept, 1, sizeof *forest);
    const accel_tree *trees = f->tree = arena_alloc(&f->kept, o->trees, sizeof *f->tree);
    TRY(job_check_memory(f->job, memory));
    TRY(job_check_memory(f->job, &f->kept));
    for (int32_t row = 0; row < f->rows; row++)
        f->order[row] = row;
    for (int64_t i = 0; i < f->sample_rows; i++)
        f->targets[i] = (double)i;
    for (int64_t t = 0; t < o->trees; t++) {
        arena sample = {0};
        const accel_status status = grow_tree(f, &sample, random_bits(o->seed, (uint64_t)t));
        arena_release(&sample);
        TRY(status);
    }
    const double total = (double)o->trees * average_path_length(f->sample_rows);
    forest->ensemble = (accel_ensemble){.size = forest_ensemble_size(false),
                                        .trees = trees,
                                        .tree_count = o->trees,
                                        .features = f->columns,
                                        .outputs = 1,
                                        .combination = ACCEL_BOOSTED,
                                        .rate = total > 0 ? 1 / total : 0,
                                        .start = total > 0 ? NULL : &average_score};
    forest->model.link = ACCEL_LINK_ISOLATION;
    arena_adopt(&forest->memory, &f->kept);
    *out = forest;
    return ACCEL_OK;
}

accel_status isolation_forest_fit(job *j, training_rows X, const accel_isolation_options *options,
                                  accel_forest **forest)
{
    if (options->trees < 1)
        return job_reject(j, "trees must be at least 1, not %" PRId64, options->trees);
    if (options->sample_rows < 1)
        return job_reject(j, "sample_rows must be at least 1, not %" PRId64, options->sample_rows);
    if (!forest)
        return job_reject(j, "forest is null");
    isolation f = {j, X, .rows = X.sparse ? X.sparse->rows : X.dense->rows,
                   .columns = X.sparse ? X.sparse->columns : X.dense->columns};
    f.sample_rows = min(options->sample_rows, f.rows);
    arena memory = {0};
    const accel_status status = grow_forest(&f, &memory, options, forest);
    arena_release(&memory);
    arena_release(&f.kept);
    return status;
}
