#include "libaccel/model/node_layout.h"

#include <inttypes.h>

enum {
    MAX_STRIDE = 1 << 16,
    /* Anything larger is an uninitialised struct, and reading that far could crash. */
    MAX_LAYOUT_SIZE = 4096
};

#define NODE_OFFSETS                                                                        \
    .left = offsetof(accel_node, left), .right = offsetof(accel_node, right),               \
    .feature = offsetof(accel_node, feature), .threshold = offsetof(accel_node, threshold), \
    .impurity = offsetof(accel_node, impurity), .rows = offsetof(accel_node, rows),         \
    .weight = offsetof(accel_node, weight), .missing_left = offsetof(accel_node, missing_left)

const accel_node_layout numeric_layout = {.size = sizeof numeric_layout,
                                          .stride = sizeof(accel_node),
                                          NODE_OFFSETS,
                                          .split_kind = ACCEL_NO_FIELD,
                                          .categories = ACCEL_NO_FIELD};

const accel_node_layout categorical_layout = {
    .size = sizeof categorical_layout,
    .stride = sizeof(accel_categorical_node),
    NODE_OFFSETS,
    .split_kind = offsetof(accel_categorical_node, split_kind),
    .categories = offsetof(accel_categorical_node, categories),
    .numeric_kind = ACCEL_SPLIT_NUMERIC,
    .bitset_kind = ACCEL_SPLIT_BITSET,
    .hash_kind = ACCEL_SPLIT_HASH,
    .leaf_kind = ACCEL_SPLIT_LEAF};

static accel_status check_size(job *j, const accel_node_layout *layout)
{
    if (layout->size < sizeof *layout || layout->size > MAX_LAYOUT_SIZE)
        return job_reject(j, "layout.size is %zu, and must be the size of the struct",
                          layout->size);
    for (size_t i = sizeof *layout; i < layout->size; i++)
        if (((const char *)layout)[i])
            return job_fail(j, ACCEL_UNSUPPORTED,
                            "layout.size is %zu, and a field that this libaccel lacks is set",
                            layout->size);
    return ACCEL_OK;
}

static accel_status check_fields(job *j, const accel_node_layout *layout)
{
    const struct {
        const char *name;
        int64_t offset, bytes;
    } fields[] = {{"left", layout->left, 8},
                  {"right", layout->right, 8},
                  {"feature", layout->feature, 8},
                  {"threshold", layout->threshold, 8},
                  {"impurity", layout->impurity, 8},
                  {"rows", layout->rows, 8},
                  {"weight", layout->weight, 8},
                  {"missing_left", layout->missing_left, 1},
                  {"split_kind", layout->split_kind, 1},
                  {"categories", layout->categories, sizeof(accel_category_set)}};
    const size_t count = sizeof fields / sizeof *fields - (has_split_kinds(layout) ? 0 : 2);
    for (size_t f = 0; f < count; f++) {
        if (fields[f].offset < 0 || fields[f].offset > layout->stride - fields[f].bytes)
            return job_reject(
                j, "layout.%s is %" PRId64 ", which is not within a node of %" PRId64 " bytes",
                fields[f].name, fields[f].offset, layout->stride);
        for (size_t other = 0; other < f; other++)
            if (fields[f].offset < fields[other].offset + fields[other].bytes &&
                fields[other].offset < fields[f].offset + fields[f].bytes)
                return job_reject(j, "layout.%s overlaps layout.%s", fields[f].name,
                                  fields[other].name);
    }
    return ACCEL_OK;
}

static accel_status check_kinds(job *j, const accel_node_layout *layout)
{
    const int64_t kinds[] = {layout->numeric_kind, layout->bitset_kind, layout->hash_kind,
                             layout->leaf_kind};
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        if (kinds[k] < INT8_MIN || kinds[k] > INT8_MAX)
            return job_reject(j, "the layout's split kind %" PRId64 " is no int8_t", kinds[k]);
        for (size_t other = 0; other < k; other++)
            if (kinds[other] == kinds[k])
                return job_reject(j, "two of the layout's split kinds are %" PRId64, kinds[k]);
    }
    return ACCEL_OK;
}

accel_status node_layout_check(job *j, const accel_node_layout *layout)
{
    if (!layout)
        return ACCEL_OK;
    TRY(check_size(j, layout));
    if (layout->stride < 1 || layout->stride > MAX_STRIDE)
        return job_reject(j, "layout.stride must lie in [1, %d], not be %" PRId64, MAX_STRIDE,
                          layout->stride);
    if (!has_split_kinds(layout) && layout->categories != ACCEL_NO_FIELD)
        return job_reject(j, "a layout that has categories needs a split_kind");
    TRY(check_fields(j, layout));
    return has_split_kinds(layout) ? check_kinds(j, layout) : ACCEL_OK;
}

void node_write(const accel_node_layout *layout, void *nodes, int64_t index,
                const accel_categorical_node *source)
{
    const accel_node_layout at = *layout;
    const accel_node *n = &source->node;
    char *node = (char *)nodes + index * at.stride;
    memset(node, 0, (size_t)at.stride);
    memcpy(node + at.left, &n->left, sizeof n->left);
    memcpy(node + at.right, &n->right, sizeof n->right);
    memcpy(node + at.feature, &n->feature, sizeof n->feature);
    memcpy(node + at.threshold, &n->threshold, sizeof n->threshold);
    memcpy(node + at.impurity, &n->impurity, sizeof n->impurity);
    memcpy(node + at.rows, &n->rows, sizeof n->rows);
    memcpy(node + at.weight, &n->weight, sizeof n->weight);
    node[at.missing_left] = (char)n->missing_left;
    if (!has_split_kinds(&at))
        return;
    const bool leaf = n->left == NO_CHILD;
    if (leaf || source->split_kind == ACCEL_SPLIT_NUMERIC) {
        node[at.split_kind] = (char)(leaf ? at.leaf_kind : at.numeric_kind);
        return;
    }
    node[at.split_kind] =
        (char)(source->split_kind == ACCEL_SPLIT_BITSET ? at.bitset_kind : at.hash_kind);
    memcpy(node + at.threshold, &at.categorical_threshold, sizeof at.categorical_threshold);
    memcpy(node + at.categories, &source->categories, sizeof source->categories);
}
