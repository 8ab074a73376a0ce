/* The part of the API for bindings to other libraries: trees stored in the caller's own structs,
 * and callbacks that control a fit. accel.h includes this header, after the types that it needs. */
#include "accel.h" /* so that either may be included first */

#ifndef ACCEL_INTEROP_H
#define ACCEL_INTEROP_H

/* ---- Nodes in another layout --------------------------------------------------------------- */

enum {
    ACCEL_NO_FIELD = -1
};

/* The offsets of a node's fields in the caller's own struct. An array of such nodes is cast to and
 * from `accel_node *`. Fields may not overlap, and need not be aligned. The library writes zeros to
 * the bytes between them. */
typedef struct accel_node_layout {
    size_t size;
    int64_t stride; /* bytes from one node to the next, at most 65,536 */
    /* Offsets in bytes. Each field has the type and meaning of accel_node's of that name. */
    int64_t left, right, feature, threshold, impurity, rows, weight, missing_left;
    /* Offsets of an int8_t and of an accel_category_set, as in accel_categorical_node. Both are
     * ACCEL_NO_FIELD if the nodes have neither, and the rest is then unused. */
    int64_t split_kind, categories;
    /* The value of the `split_kind` field for each accel_split_kind. They must all differ. */
    int64_t numeric_kind, bitset_kind, hash_kind, leaf_kind;
    double categorical_threshold; /* written as the threshold of a categorical split */
} accel_node_layout;

/* Fills in the layout of accel_categorical_node. Pass sizeof *layout. */
ACCEL_API accel_status accel_node_layout_init(accel_node_layout *layout, size_t size);

/* A callback for nodes that no layout can describe. It writes node `index` of tree `tree` to
 * `node`, and returns the node's value. It runs on several threads at once, and only for the nodes
 * that a call needs. A call on a device needs them all. */
typedef double (*accel_node_reader)(const void *user, int64_t tree, int64_t index,
                                    accel_node *node);

/* ---- k-d trees and ball trees in plain arrays ---------------------------------------------- */

typedef struct accel_binary_tree_node {
    int64_t start, end; /* its rows are order[start] to order[end - 1] */
    int64_t is_leaf;    /* if 0, node i has the children 2i + 1 and 2i + 2 */
    double radius;      /* of its ball, or half the diagonal of its box */
} accel_binary_tree_node;

/* A k-d tree or ball tree over an index's rows, for any metric but cosine. Node 0 is the root. If
 * an index is to fill it in, `node_count` must be 1 less than a power of two, and less than twice
 * the number of rows. */
typedef struct accel_binary_tree {
    size_t size;
    bool balls; /* a ball tree if true, else a k-d tree; haversine needs a ball tree */
    int64_t node_count;
    int64_t *order; /* a permutation of the rows */
    accel_binary_tree_node *nodes;
    /* node_count x columns values: the balls' centres, or the boxes' lowest values. The boxes'
     * highest values follow, in the same shape. */
    double *bounds;
} accel_binary_tree;

/* ---- Driving a fit ------------------------------------------------------------------------- */

/* The columns of a matrix, sorted once so that many fits can share the work, as in gradient
 * boosting. It is immutable, and may outlive X. After a fit on a device, it holds memory on that
 * device for the next fit, until it is destroyed. */
typedef struct accel_columns accel_columns;

/* Always runs on "cpu", though the target must exist. */
ACCEL_API accel_status accel_columns_create(accel_context *context, const accel_matrix *X,
                                            accel_columns **columns);
ACCEL_API accel_status accel_columns_create_csr(accel_context *context, const accel_csr *X,
                                                accel_columns **columns);
ACCEL_API accel_status accel_columns_create_csc(accel_context *context, const accel_csc *X,
                                                accel_columns **columns);
ACCEL_API void accel_columns_destroy(accel_columns *columns);

/* A callback that writes tree `index`'s sample weight for each row, and the seed of the generator
 * that draws its features. Unlike most callbacks, it runs on several threads at once. It may be
 * called twice for the same tree. */
typedef bool (*accel_tree_sampler)(void *user, int64_t index, double *weights, uint32_t *seed);

/* A callback that allocates tree `index`'s nodes, in the fit's layout, and its values. The caller
 * keeps ownership of the memory. It runs on several threads at once, so that trees are written in
 * parallel. */
typedef bool (*accel_tree_storage)(void *user, int64_t index, int64_t node_count,
                                   accel_node **nodes, double **values);

/* A callback that chooses a node's features in histogram boosting, by clearing the flags of those
 * that the node must not try. `path` lists the `depth` features split on above the node, from the
 * root down. Returning false cancels the fit. */
typedef bool (*accel_feature_sampler)(void *user, const int64_t *path, int64_t depth,
                                      uint8_t *flags);

#endif
