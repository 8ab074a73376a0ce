#include "libaccel/opencl/ops/tree_model.h"

#include "libaccel/core/sortable_bits.h"
#include "libaccel/model/fingerprint.h"
#include "libaccel/opencl/runtime/paged_array.h"
#include "libaccel/opencl/runtime/session_cache.h"

#include <inttypes.h>

enum {
    MAX_FEATURES = 1 << (31 - NODE_FEATURE_SHIFT),
    STREAMING_BUFFERS = 2,
    PACK_COST = 32, /* of one node, for step_for_cost() */
    ROOT_BYTES = sizeof(uint32_t)
};

static int64_t bitset_words(accel_category_list list)
{
    return list.count > 0 && list.count <= MAX_BITSET_CATEGORIES ? divide_up(list.count, 64) : 0;
}

static int64_t payload_words(const accel_ensemble *e)
{
    int64_t words = values_per_node(e) > 1 ? values_per_node(e) : e->unrounded;
    for (int64_t f = 0; may_have_categories(e) && f < e->features; f++)
        words = max(words, bitset_words(category_list_of(e, f)));
    return words;
}

static int64_t node_bytes(const accel_ensemble *e)
{
    return (int64_t)(sizeof(tree_node) + payload_words(e) * sizeof(double));
}

int64_t tree_model_bytes(const accel_ensemble *e)
{
    return ensemble_node_count(e) * node_bytes(e) + e->tree_count * ROOT_BYTES;
}

/* ---- Packing a page ---- */

typedef struct {
    const accel_ensemble *ensemble;
    const tree_model *model;
    const tree_page *page;
    tree_node *nodes;
    uint64_t *payloads;
    uint32_t *roots;
    int32_t *heights; /* for each node, the most of the page's nodes on a path down from it */
    _Atomic bool malformed;
} page_packer;

static tree_node pack_leaf(const accel_ensemble *e, int64_t tree, int64_t index, double value,
                           uint64_t *payload)
{
    const int64_t width = values_per_node(e);
    if (width > 1)
        memcpy(payload, e->trees[tree].values + index * width, (size_t)width * sizeof(double));
    return (tree_node){NODE_LEAF, (uint32_t)index,
                       .value = e->combination == ACCEL_BOOSTED ? e->rate * value : value};
}

/* `root` is the position of the tree's first node, which is negative if an earlier page has it. */
static tree_node pack_split(const accel_ensemble *e, const accel_node *n, const split_rule *rule,
                            int64_t root, uint64_t *payload)
{
    tree_node node = {.test = (uint32_t)n->feature << NODE_FEATURE_SHIFT |
                              (n->missing_left ? 0 : NODE_MISSING_RIGHT),
                      .children = {(uint32_t)(root + n->left), (uint32_t)(root + n->right)}};
    if (rule->kind == ACCEL_SPLIT_NUMERIC) {
        node.test |= NODE_NUMERIC;
        node.operand = sortable_threshold(n->threshold);
        if (e->unrounded)
            memcpy(payload, &n->threshold, sizeof *payload);
    } else if (rule->kind == ACCEL_SPLIT_HASH) {
        node.test |= NODE_HASH;
        node.operand = rule_set_word(rule, 0);
    } else {
        node.test |= NODE_BITSET;
        for (int64_t w = 0; w < bitset_words(rule->categories); w++)
            payload[w] = rule_set_word(rule, 2 * w) | (uint64_t)rule_set_word(rule, 2 * w + 1)
                                                          << 32;
    }
    return node;
}

/* Packs the part of a tree that lies in the page. Returns false if a node is malformed. It goes
 * backwards, so that a node's children already have their heights. */
static bool pack_tree(const page_packer *p, int64_t tree)
{
    const accel_ensemble *e = p->ensemble;
    const int64_t root = p->model->tree_starts[tree] - p->page->first_node;
    const int64_t end = min(root + e->trees[tree].node_count, p->page->node_count);
    p->roots[tree - p->page->first_tree] = root < 0 ? RESUMED_TREE : (uint32_t)root;
    for (int64_t at = end - 1; at >= max(root, 0); at--) {
        uint64_t *payload = p->payloads + at * p->model->payload_words;
        accel_node n;
        const double value = ensemble_read_node(e, tree, at - root, &n);
        if (n.left == NO_CHILD) {
            p->nodes[at] = pack_leaf(e, tree, at - root, value, payload);
            p->heights[at] = 1;
            continue;
        }
        const split_rule rule = checked_rule(e, tree, at - root, &n);
        if (rule.kind == UNKNOWN_SPLIT_KIND)
            return false;
        p->nodes[at] = pack_split(e, &n, &rule, root, payload);
        const int64_t left = root + n.left, right = root + n.right;
        p->heights[at] = 1 + (int32_t)max(left < end ? p->heights[left] : 0,
                                          right < end ? p->heights[right] : 0);
    }
    return true;
}

static void pack_trees(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    page_packer *p = work;
    for (int64_t t = begin; t < end; t++)
        if (!pack_tree(p, p->page->first_tree + t))
            p->malformed = true;
}

static int64_t page_bytes(const tree_model *m, const tree_page *page)
{
    return tree_page_roots(m, page) + page->tree_count * ROOT_BYTES;
}

accel_status tree_model_send_page(job *j, const accel_ensemble *e, const tree_model *m,
                                  tree_page *page, int32_t *scratch)
{
    void *staged;
    TRY(device_stage(j, page_bytes(m, page), &staged));
    tree_node *nodes = staged;
    page_packer p = {e,
                     m,
                     page,
                     nodes,
                     .payloads = (uint64_t *)(nodes + page->node_count),
                     .roots = (uint32_t *)((char *)staged + tree_page_roots(m, page)),
                     .heights = scratch};
    const int64_t step = step_for_cost(PACK_COST * page->node_count / page->tree_count);
    TRY(job_parallel(j, page->tree_count, step, pack_trees, &p));
    if (p.malformed)
        return ensemble_report_malformed(j, e);
    int32_t max_path = 1;
    for (int64_t at = 0; at < page->node_count; at++)
        max_path = scratch[at] > max_path ? scratch[at] : max_path;
    page->max_path = max_path;
    return device_send(j, page->buffer, 0, page_bytes(m, page));
}

/* ---- The start and the categories ---- */

static accel_status send_array(job *j, const char *purpose, const void *array, int64_t bytes,
                               device_buffer **buffer)
{
    TRY(device_allocate(j, purpose, bytes, buffer));
    return device_write(j, *buffer, 0, array, bytes);
}

static accel_status send_start(job *j, arena *memory, const accel_ensemble *e, tree_model *m)
{
    const int64_t width = values_per_row(e);
    double *start = arena_alloc(memory, width, sizeof *start);
    TRY(job_check_memory(j, memory));
    /* Adding a value to -0.0 copies it, even if it is -0.0 too. */
    const double zero = mean_copies_leaves(e) ? -0.0 : 0.0;
    for (int64_t k = 0; k < width; k++)
        start[k] = e->start ? e->start[k] : zero;
    return send_array(j, "the outputs", start, width * (int64_t)sizeof *start, &m->start);
}

static int64_t listed_categories(accel_category_list list)
{
    return list.values ? max(list.count, 0) : 0;
}

static accel_status send_categories(job *j, arena *memory, const accel_ensemble *e, tree_model *m)
{
    int64_t count = 0;
    for (int64_t f = 0; f < e->features; f++)
        count += listed_categories(category_list_of(e, f));
    m->host_finds_codes = count > min(device_buffer_budget(j) / (int64_t)sizeof(double), INT32_MAX);
    count = m->host_finds_codes ? 1 : max(count, 1);
    int32_t (*lists)[2] = arena_alloc(memory, e->features, sizeof *lists);
    double *categories = arena_alloc_zeroed(memory, count, sizeof *categories);
    TRY(job_check_memory(j, memory));
    for (int64_t f = 0, used = 0; f < e->features; f++) {
        const accel_category_list list = category_list_of(e, f);
        const int64_t listed = m->host_finds_codes ? 0 : listed_categories(list);
        lists[f][0] = (int32_t)list.count;
        lists[f][1] = listed ? (int32_t)used : -1;
        if (listed)
            memcpy(categories + used, list.values, (size_t)listed * sizeof *categories);
        used += listed;
    }
    TRY(send_array(j, "the features", lists, e->features * (int64_t)sizeof *lists, &m->lists));
    return send_array(j, "the categories", categories, count * (int64_t)sizeof *categories,
                      &m->categories);
}

/* ---- Creating the model ---- */

/* A page is packed straight into the runtime's pinned memory, so it must fit there. */
static accel_status plan_pages(job *j, arena *owner, const accel_ensemble *e, tree_model *m)
{
    const int64_t nodes = ensemble_node_count(e), bytes = node_bytes(e) + ROOT_BYTES;
    if (e->features > MAX_FEATURES || bytes > device_staging_bytes(j))
        return job_fail(j, ACCEL_UNSUPPORTED, "the trees have too many features or outputs");
    m->page_nodes = clamp(min(device_buffer_budget(j), device_staging_bytes(j)) / bytes, 1, nodes);
    m->resident_pages = m->page_count = divide_up(nodes, m->page_nodes);
    m->pages = arena_alloc(owner, m->page_count, sizeof *m->pages);
    int64_t *starts = m->tree_starts = arena_alloc(owner, e->tree_count + 1, sizeof *starts);
    TRY(job_check_memory(j, owner));
    starts[0] = 0;
    for (int64_t t = 0; t < e->tree_count; t++)
        starts[t + 1] = starts[t] + e->trees[t].node_count;
    for (int64_t p = 0, first = 0, last = 0; p < m->page_count; p++) {
        const int64_t begin = p * m->page_nodes, end = min(begin + m->page_nodes, nodes);
        while (starts[first + 1] <= begin)
            first++;
        while (starts[last + 1] < end)
            last++;
        m->pages[p] = (tree_page){begin, end - begin, first, .tree_count = last - first + 1};
    }
    return ACCEL_OK;
}

/* Gives the pages that do not fit in `room` bytes a pair of buffers to share. */
static accel_status plan_streaming(job *j, const accel_ensemble *e, tree_model *m, int64_t room)
{
    const int64_t bytes = m->page_nodes * (node_bytes(e) + ROOT_BYTES);
    m->resident_pages = clamp(room / bytes - STREAMING_BUFFERS, 0, m->page_count - 1);
    job_log(j, ACCEL_LOG_DEBUG,
            "the trees are streamed: the device keeps %" PRId64 " of %" PRId64 " parts",
            m->resident_pages, m->page_count);
    for (int64_t p = m->resident_pages; p < m->page_count; p++)
        if (p < m->resident_pages + STREAMING_BUFFERS)
            TRY(device_allocate(j, "the trees", bytes, &m->pages[p].buffer));
        else
            m->pages[p].buffer = m->pages[p - STREAMING_BUFFERS].buffer;
    return ACCEL_OK;
}

static accel_status send_model(job *j, arena *memory, const accel_ensemble *e, tree_model *m)
{
    TRY(send_start(j, memory, e, m));
    if (may_have_categories(e))
        TRY(send_categories(j, memory, e, m));
    int32_t *scratch = arena_alloc(memory, m->page_nodes, sizeof *scratch);
    TRY(job_check_memory(j, memory));
    for (tree_page *page = m->pages; page < m->pages + m->resident_pages; page++) {
        TRY(device_allocate(j, "the trees", page_bytes(m, page), &page->buffer));
        TRY(tree_model_send_page(j, e, m, page, scratch));
    }
    return ACCEL_OK;
}

/* If another thread edited the trees as they were packed, the copy is not what its fingerprint
 * says, and later calls must not find it. */
static accel_status keep_model(job *j, const accel_ensemble *e, tree_model *m)
{
    uint64_t trees_hash;
    TRY(ensemble_hash_trees(j, e, &trees_hash));
    if (ensemble_fingerprint(e, trees_hash) != m->fingerprint)
        return job_reject(j, "the trees changed during the call");
    device_keep_buffers(j);
    j->session->cached_state = m;
    return ACCEL_OK;
}

accel_status tree_model_open(job *j, arena *memory, const accel_ensemble *e, uint64_t fingerprint,
                             tree_model **model)
{
    tree_model *m = *model = j->session->cached_state;
    if (m && m->fingerprint == fingerprint) {
        job_log(j, ACCEL_LOG_DEBUG, "the trees are already on the device");
        return ACCEL_OK;
    }
    if (m)
        TRY(session_restart(j));
    const int64_t room = j->session->free_bytes / 2;
    const bool stays = tree_model_bytes(e) <= room;
    arena *owner = stays ? &j->session->memory : memory;
    m = *model = arena_alloc(owner, 1, sizeof *m);
    TRY(job_check_memory(j, owner));
    *m = (tree_model){fingerprint, .payload_words = payload_words(e)};
    TRY(plan_pages(j, owner, e, m));
    if (!stays)
        TRY(plan_streaming(j, e, m, room));
    TRY(send_model(j, memory, e, m));
    return stays ? keep_model(j, e, m) : ACCEL_OK;
}
