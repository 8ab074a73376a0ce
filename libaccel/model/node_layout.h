/* Reading and writing nodes through an accel_node_layout, and what each kind of split means. */
#ifndef ACCEL_MODEL_NODE_LAYOUT_H
#define ACCEL_MODEL_NODE_LAYOUT_H

#include "libaccel/core/job.h"

#include <string.h>

enum {
    NO_CHILD = -1,
    UNKNOWN_SPLIT_KIND = -1,
    MAX_BITSET_CATEGORIES = 256,
    MAX_HASH_CATEGORIES = 1 << 24 /* float32 holds every code */
};

/* The layouts of accel_node and of accel_categorical_node. */
extern const accel_node_layout numeric_layout, categorical_layout;

/* Checks a caller's layout, which may be null. The functions below need a checked, non-null one. */
accel_status node_layout_check(job *j, const accel_node_layout *layout);

static inline bool has_split_kinds(const accel_node_layout *layout)
{
    return layout->split_kind != ACCEL_NO_FIELD;
}

static inline const char *node_at(const accel_node_layout *layout, const void *nodes, int64_t index)
{
    return (const char *)nodes + index * layout->stride;
}

static inline int64_t node_integer(const char *node, int64_t offset)
{
    int64_t value;
    memcpy(&value, node + offset, sizeof value);
    return value;
}

static inline double node_real(const char *node, int64_t offset)
{
    double value;
    memcpy(&value, node + offset, sizeof value);
    return value;
}

/* Returns a split's accel_split_kind, or UNKNOWN_SPLIT_KIND. */
static inline int node_split_kind(const accel_node_layout *layout, const char *node)
{
    if (!has_split_kinds(layout))
        return ACCEL_SPLIT_NUMERIC;
    const int8_t stored = ((const int8_t *)node)[layout->split_kind];
    return stored == layout->numeric_kind  ? ACCEL_SPLIT_NUMERIC
           : stored == layout->bitset_kind ? ACCEL_SPLIT_BITSET
           : stored == layout->hash_kind   ? ACCEL_SPLIT_HASH
                                           : UNKNOWN_SPLIT_KIND;
}

/* Reads the fields that every layout has. */
static inline void node_read(const accel_node_layout *layout, const char *node, accel_node *out)
{
    *out = (accel_node){.left = node_integer(node, layout->left),
                        .right = node_integer(node, layout->right),
                        .feature = node_integer(node, layout->feature),
                        .threshold = node_real(node, layout->threshold),
                        .impurity = node_real(node, layout->impurity),
                        .rows = node_integer(node, layout->rows),
                        .weight = node_real(node, layout->weight),
                        .missing_left = (uint8_t)node[layout->missing_left]};
}

/* Writes all `stride` bytes of node `index`. A node whose left child is NO_CHILD is written as a
 * leaf, whatever its kind. A split on categories needs a layout with split kinds. */
void node_write(const accel_node_layout *layout, void *nodes, int64_t index,
                const accel_categorical_node *source);

/* Chris Wellons' lowbias32. opencl/kernels/tree_traversal.cl has a copy. */
static inline uint32_t category_hash(uint32_t bits)
{
    bits = (bits ^ bits >> 16) * 0x7FEB352DU;
    bits = (bits ^ bits >> 15) * 0x846CA68BU;
    return bits ^ bits >> 16;
}

static inline bool hash_sends_left(uint32_t seed, uint32_t code)
{
    return category_hash(seed ^ code) & 1;
}

static inline bool set_has(const accel_category_set *set, uint32_t number)
{
    return set->words[number / 32] >> number % 32 & 1;
}

#endif
