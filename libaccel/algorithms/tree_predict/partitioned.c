#include "libaccel/algorithms/tree_predict/partitioned.h"

#include "libaccel/core/table.h"

enum {
    /* So many nodes are read before any is used, so that their cache misses overlap. */
    READ_TOGETHER = 32
};

/* Its rows are a run of `members`, which has a stretch for each tree. */
typedef struct {
    int32_t node;
    uint16_t tree, begin, end;
} party;

typedef struct {
    const accel_ensemble *ensemble;
    int64_t first_tree, rows;
    accel_matrix X; /* from the first row on */
    int32_t *leaves;
    double *values;
    uint16_t members[PARTY_WALKS];
} outing;

/* Moves the rows that go left to the front, with no branch, and returns where the others begin.
 * `rule` is null for a numeric split. */
static inline uint16_t divide(outing *o, party p, const accel_node *n, const split_rule *rule)
{
    const accel_matrix X = o->X;
    const int64_t column = n->feature * X.column_stride;
    const bool unrounded = o->ensemble->unrounded;
    size_t middle = p.begin;
    for (size_t i = p.begin; i < p.end; i++) {
        const uint16_t row = o->members[i];
        o->members[i] = o->members[middle];
        o->members[middle] = row;
        const double value = load_value(X.data, X.type, row * X.row_stride + column);
        const double seen = unrounded ? value : (float)value;
        middle += rule ? category_goes_left(rule, n->missing_left, value)
                       : (seen <= n->threshold) | (isnan(seen) & (n->missing_left != 0));
    }
    return (uint16_t)middle;
}

static inline void arrive(const outing *o, party p, double value)
{
    for (size_t i = p.begin; i < p.end; i++) {
        const int64_t walk = p.tree * o->rows + o->members[i];
        o->leaves[walk] = p.node;
        o->values[walk] = value;
    }
}

/* Takes some parties a level down. Returns the end of those that go on, or null. */
static party *advance(outing *o, const party *parties, int64_t count, party *next)
{
    const accel_ensemble *e = o->ensemble;
    accel_node nodes[READ_TOGETHER];
    double values[READ_TOGETHER];
    for (int64_t i = 0; i < count; i++)
        values[i] = ensemble_read(e, o->first_tree + parties[i].tree, parties[i].node, &nodes[i]);
    for (int64_t i = 0; i < count; i++) {
        const party p = parties[i];
        const accel_node *n = &nodes[i];
        if (n->left == NO_CHILD) {
            arrive(o, p, values[i]);
            continue;
        }
        const split_rule rule = checked_rule(e, o->first_tree + p.tree, p.node, n);
        if (rule.kind == UNKNOWN_SPLIT_KIND)
            return NULL;
        const uint16_t middle =
            rule.kind == ACCEL_SPLIT_NUMERIC ? divide(o, p, n, NULL) : divide(o, p, n, &rule);
        *next = (party){(int32_t)n->left, p.tree, p.begin, middle};
        next += middle > p.begin;
        *next = (party){(int32_t)n->right, p.tree, middle, p.end};
        next += middle < p.end;
    }
    return next;
}

bool walk_in_parties(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                     const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves,
                     double *values)
{
    const int64_t rows = end - begin;
    outing o = {e, first_tree, rows, *X, .leaves = leaves, .values = values};
    o.X.data = (const char *)X->data + begin * X->row_stride * (int64_t)type_bytes(X->type);
    /* No party is empty, but an empty one may be written past the last. */
    party levels[2][PARTY_WALKS + 1];
    for (int64_t t = 0; t < tree_count; t++) {
        levels[0][t] = (party){0, (uint16_t)t, (uint16_t)(t * rows), (uint16_t)((t + 1) * rows)};
        for (int64_t row = 0; row < rows; row++)
            o.members[t * rows + row] = (uint16_t)row;
    }
    for (int64_t count = tree_count, side = 0; count; side = !side) {
        party *next = levels[!side];
        for (int64_t done = 0; next && done < count; done += READ_TOGETHER)
            next = advance(&o, levels[side] + done, min(READ_TOGETHER, count - done), next);
        if (!next)
            return false;
        count = next - levels[!side];
    }
    return true;
}
