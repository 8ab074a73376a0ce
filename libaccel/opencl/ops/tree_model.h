/* An ensemble on a device. The trees' nodes are concatenated in their own order, and cut into
 * *pages*, so a tree may continue from one page to the next. A page is one buffer, which holds:
 *
 *   - its nodes, as `tree_node`s;
 *   - a *payload* of `payload_words` 64-bit words for each node: a leaf's values if it has several,
 *     a categorical split's bitset, or a float64 split's threshold;
 *   - for each of its trees, the position of the root, or RESUMED_TREE if an earlier page has it.
 *
 * kernels/tree_traversal.cl has a copy of the constants. */
#ifndef ACCEL_OPENCL_OPS_TREE_MODEL_H
#define ACCEL_OPENCL_OPS_TREE_MODEL_H

#include "libaccel/model/ensemble.h"
#include "libaccel/opencl/runtime/runtime.h"

enum {
    /* The low bits of a node's `test`. */
    NODE_LEAF = 0,
    NODE_NUMERIC = 1,
    NODE_BITSET = 2,
    NODE_HASH = 3,
    NODE_MISSING_RIGHT = 4,
    NODE_FEATURE_SHIFT = 3
};
#define RESUMED_TREE UINT32_MAX

typedef struct tree_node {
    uint32_t test; /* its kind, NODE_MISSING_RIGHT, and the feature above those */
    /* A numeric split's sortable_threshold(), a hash's seed, or a leaf's index in its tree. */
    uint32_t operand;
    union {
        uint32_t children[2]; /* positions from the start of the page; they may lie past its end */
        double value;         /* a leaf's only value, times the rate if the trees are boosted */
    };
} tree_node;

typedef struct tree_page {
    int64_t first_node, node_count; /* among all the ensemble's nodes */
    int64_t first_tree, tree_count;
    int64_t max_path; /* the most of its nodes that one path visits; set when it is packed */
    device_buffer *buffer;
} tree_page;

typedef struct tree_model {
    uint64_t fingerprint;
    int64_t payload_words;
    int64_t *tree_starts; /* each tree's first node, and then the number of nodes */
    int64_t page_nodes;   /* in every page but the last */
    /* The first `resident_pages` have buffers of their own. The rest alternate between two. */
    int64_t page_count, resident_pages;
    tree_page *pages;
    device_buffer *start; /* each sum before the first tree */
    /* Null if no feature is categorical. `lists` has two int32s for each feature: how many
     * categories it has, or -1; and where they start in `categories`, or -1 if X holds codes. */
    device_buffer *lists, *categories;
    bool host_finds_codes; /* the categories are too many for a buffer, so rows must hold codes */
} tree_model;

/* About how much of a device's memory the ensemble takes. */
int64_t tree_model_bytes(const accel_ensemble *e);

/* Finds the model in the job's session, or else uploads it. A model that takes at most half of the
 * device's memory stays in the session. A larger one is streamed, and lasts as long as `memory`.
 * Call this before allocating any buffer. */
accel_status tree_model_open(job *j, arena *memory, const accel_ensemble *e, uint64_t fingerprint,
                             tree_model **model);

/* Packs a page, and enqueues its copy to its buffer. `scratch` has `page_nodes` elements. A
 * streamed page needs this before each use. */
accel_status tree_model_send_page(job *j, const accel_ensemble *e, const tree_model *m,
                                  tree_page *page, int32_t *scratch);

static inline bool tree_model_is_streamed(const tree_model *m)
{
    return m->resident_pages < m->page_count;
}

/* The offset of a page's roots in its buffer, in bytes. */
static inline int64_t tree_page_roots(const tree_model *m, const tree_page *page)
{
    return page->node_count * (int64_t)(sizeof(tree_node) + m->payload_words * sizeof(double));
}

#endif
