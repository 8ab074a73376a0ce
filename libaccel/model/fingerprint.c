#include "libaccel/model/fingerprint.h"

#include "libaccel/core/checksum.h"

enum {
    READ_BATCH = 64, /* nodes that come through a reader are hashed this many at a time */
    NODE_COST = 16   /* for step_for_cost() */
};

/* The fields of a node that prediction uses, with no padding. */
typedef struct {
    int64_t left, right, feature, missing_left;
    double threshold, value;
} node_fields;

typedef struct {
    const accel_ensemble *ensemble;
    _Atomic uint64_t hash;
} hash_task;

static uint64_t hash_items(const void *items, int64_t count, size_t item_bytes, uint64_t seed)
{
    seed = random_bits(seed, (uint64_t)count);
    return items ? hash_bytes(items, (size_t)count * item_bytes, seed) : seed;
}

static uint64_t hash_read_nodes(const accel_ensemble *e, int64_t tree, uint64_t hash)
{
    const int64_t node_count = e->trees[tree].node_count;
    for (int64_t first = 0; first < node_count; first += READ_BATCH) {
        node_fields batch[READ_BATCH];
        const int64_t count = min(READ_BATCH, node_count - first);
        for (int64_t i = 0; i < count; i++) {
            accel_node n = {0};
            const double value = ensemble_read_node(e, tree, first + i, &n);
            batch[i] =
                (node_fields){n.left, n.right, n.feature, n.missing_left, n.threshold, value};
        }
        hash = hash_items(batch, count, sizeof *batch, hash);
    }
    return hash;
}

static uint64_t hash_tree(const accel_ensemble *e, int64_t t)
{
    const accel_tree *tree = &e->trees[t];
    const uint64_t seed = random_bits(0, (uint64_t)t);
    const uint64_t hash =
        e->reader ? hash_read_nodes(e, t, seed)
                  : hash_items(tree->nodes, tree->node_count, (size_t)layout_of(e)->stride, seed);
    if (reader_gives_values(e))
        return hash;
    return hash_items(tree->values, tree->node_count * values_per_node(e), sizeof(double), hash);
}

static void hash_trees(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    hash_task *task = work;
    uint64_t sum = 0;
    for (int64_t t = begin; t < end; t++)
        sum += hash_tree(task->ensemble, t);
    task->hash += sum;
}

accel_status ensemble_hash_trees(job *j, const accel_ensemble *e, uint64_t *trees_hash)
{
    hash_task task = {.ensemble = e};
    const int64_t tree_cost = NODE_COST * (ensemble_node_count(e) / e->tree_count);
    TRY(job_parallel(j, e->tree_count, step_for_cost(tree_cost), hash_trees, &task));
    *trees_hash = task.hash;
    return ACCEL_OK;
}

uint64_t ensemble_fingerprint(const accel_ensemble *e, uint64_t trees_hash)
{
    const int64_t shape[] = {e->tree_count,  e->features,  e->outputs,       e->classes,
                             e->combination, e->unrounded, e->reader != NULL};
    uint64_t hash = hash_bytes(shape, sizeof shape, trees_hash);
    hash = hash_bytes(&e->rate, sizeof e->rate, hash);
    hash = hash_bytes(layout_of(e), sizeof(accel_node_layout), hash);
    hash = hash_items(e->start, values_per_row(e), sizeof *e->start, hash);
    hash = hash_items(e->sets, e->set_count, sizeof *e->sets, hash);
    for (int64_t f = 0; may_have_categories(e) && f < e->features; f++) {
        const accel_category_list list = category_list_of(e, f);
        hash = hash_items(list.count < 0 ? NULL : list.values, list.count, sizeof(double), hash);
    }
    return hash;
}
