#include "libaccel/algorithms/tree_predict/partitioned.h"

#include "libaccel/core/table.h"

enum {
    /* This many nodes are read before any is used, so that their cache misses overlap. */
    READ_BATCH = 32
};

/* The rows that have reached one node: row_indices[begin, end). */
typedef struct {
    int32_t node;
    uint16_t tree, begin, end;
} partition;

typedef struct {
    const accel_ensemble *ensemble;
    int64_t first_tree, rows;
    accel_matrix X; /* from the first row on */
    int32_t *leaves;
    double *values;
    uint16_t row_indices[MAX_PARTITIONED_PATHS]; /* a permutation of the rows for each tree */
} partitioner;

/* Moves the rows that go left to the front, with no branch, and returns where the others begin.
 * `rule` is null for a numeric split. */
static inline uint16_t partition_rows(partitioner *state, partition p, const accel_node *n,
                                      const split_rule *rule)
{
    const accel_matrix X = state->X;
    const int64_t column = n->feature * X.column_stride;
    const bool float64_splits = state->ensemble->unrounded;
    size_t middle = p.begin;
    for (size_t i = p.begin; i < p.end; i++) {
        const uint16_t row = state->row_indices[i];
        state->row_indices[i] = state->row_indices[middle];
        state->row_indices[middle] = row;
        const double value = load_value(X.data, X.type, row * X.row_stride + column);
        const double compared = float64_splits ? value : (float)value;
        middle += rule ? category_goes_left(rule, n->missing_left, value)
                       : (compared <= n->threshold) | (isnan(compared) & (n->missing_left != 0));
    }
    return (uint16_t)middle;
}

static inline void record_leaf(const partitioner *state, partition p, double value)
{
    for (size_t i = p.begin; i < p.end; i++) {
        const int64_t path = p.tree * state->rows + state->row_indices[i];
        state->leaves[path] = p.node;
        state->values[path] = value;
    }
}

/* Moves each partition one level down, appending the non-empty children to `next`. Returns the new
 * end of `next`, or null if a node is malformed. */
static partition *advance(partitioner *state, const partition *partitions, int64_t count,
                          partition *next)
{
    const accel_ensemble *e = state->ensemble;
    accel_node nodes[READ_BATCH];
    double values[READ_BATCH];
    for (int64_t i = 0; i < count; i++)
        values[i] = ensemble_read_node(e, state->first_tree + partitions[i].tree,
                                       partitions[i].node, &nodes[i]);
    for (int64_t i = 0; i < count; i++) {
        const partition p = partitions[i];
        const accel_node *n = &nodes[i];
        if (n->left == NO_CHILD) {
            record_leaf(state, p, values[i]);
            continue;
        }
        const split_rule rule = checked_rule(e, state->first_tree + p.tree, p.node, n);
        if (rule.kind == UNKNOWN_SPLIT_KIND)
            return NULL;
        const uint16_t middle = rule.kind == ACCEL_SPLIT_NUMERIC
                                    ? partition_rows(state, p, n, NULL)
                                    : partition_rows(state, p, n, &rule);
        *next = (partition){(int32_t)n->left, p.tree, p.begin, middle};
        next += middle > p.begin;
        *next = (partition){(int32_t)n->right, p.tree, middle, p.end};
        next += middle < p.end;
    }
    return next;
}

bool traverse_partitioned(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                          const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves,
                          double *values)
{
    const int64_t rows = end - begin;
    partitioner state = {e, first_tree, rows, *X, .leaves = leaves, .values = values};
    state.X.data = (const char *)X->data + begin * X->row_stride * (int64_t)type_bytes(X->type);
    /* The current level and the next. No partition is empty, but advance() may write an empty one
     * past the last. */
    partition levels[2][MAX_PARTITIONED_PATHS + 1];
    for (int64_t t = 0; t < tree_count; t++) {
        levels[0][t] =
            (partition){0, (uint16_t)t, (uint16_t)(t * rows), (uint16_t)((t + 1) * rows)};
        for (int64_t row = 0; row < rows; row++)
            state.row_indices[t * rows + row] = (uint16_t)row;
    }
    for (int64_t count = tree_count, side = 0; count; side = !side) {
        partition *next = levels[!side];
        for (int64_t done = 0; next && done < count; done += READ_BATCH)
            next = advance(&state, levels[side] + done, min(READ_BATCH, count - done), next);
        if (!next)
            return false;
        count = next - levels[!side];
    }
    return true;
}
