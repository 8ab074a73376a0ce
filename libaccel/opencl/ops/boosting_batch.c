#include "libaccel/opencl/ops/boosting_batch.h"

#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    WORD = sizeof(int32_t),
    HEAP_ENTRY_BYTES = 16,
    /* A batch has no more trees than leave each this many histograms. More are cached only within
     * POOL_BYTES. */
    USUAL_SLOTS = 32,
    POOL_BYTES = 1 << 30,
    /* The kernels' indices into `order` step past its end. */
    MAX_ORDER_ROWS = INT32_MAX / 2 - PARTITION_ROWS,
    CLEARED_BINS = 64,    /* by one work-group */
    GAIN_OPERATIONS = 32, /* in float64, for one threshold */
    /* Splits are enqueued in chunks, because the launches of a finished tree do nothing but take
     * time. The first chunk is sized from the last batch. Later ones double the total, to at least
     * MIN_LATER_SPLITS. The upper limit bounds the memory of the runtime's queue. */
    MIN_LATER_SPLITS = 64,
    MAX_CHUNK_SPLITS = 2048
};

static int64_t max_nodes(const boosting_batch *b)
{
    return 2 * (int64_t)b->params.max_leaves - 1;
}

static int64_t histogram_bytes(const boosting_batch *b)
{
    return b->params.slot_bins * (int64_t)sizeof(histogram_bin);
}

/* For one tree. */
static int64_t search_terms(const job *j, const boosting_batch *b)
{
    return 2 * (int64_t)b->params.slot_bins * GROUP_FEATURES * GAIN_OPERATIONS * f64_cost(j);
}

/* For one feature group of one tree's root. */
static int64_t group_terms(const boosting_batch *b)
{
    return (int64_t)b->params.training * GROUP_FEATURES * TERMS_PER_BIN_INDEX;
}

static int64_t choose_capacity(const job *j, const boosting_batch *b)
{
    const growth_params *p = &b->params;
    const int64_t tree_bytes = min(p->max_leaves + 1, USUAL_SLOTS) * histogram_bytes(b) +
                               max_nodes(b) * (int64_t)sizeof(round_node) +
                               2 * (int64_t)p->training * WORD;
    const int64_t wanted = b->problem->choose_features ? 1 : b->problem->scores_per_row;
    const int64_t allowed = min(MAX_ORDER_ROWS / p->training,
                                j->session->launch_terms / max(search_terms(j, b), group_terms(b)));
    return min(allowed, clamp(device_buffer_budget(j) / tree_bytes, 1, wanted));
}

bool boosting_batch_plan(const job *j, boosting_batch *b, planned_buffer buffers[BATCH_BUFFERS])
{
    const accel_boosting_options *o = b->problem->options;
    const binned_rows *rows = b->problem->rows;
    if (rows->group_offsets[rows->groups] > INT32_MAX / GROUP_FEATURES)
        return false;
    b->params = (growth_params){.l2 = o->l2_regularization,
                                .features = (int32_t)rows->features,
                                .training = (int32_t)rows->training,
                                .min_rows = (int32_t)o->min_samples_leaf,
                                .max_leaves = (int32_t)o->max_leaf_nodes,
                                .max_depth = (int32_t)o->max_depth,
                                .lowest_of_equal_bins = o->lowest_of_equal_bins,
                                .slot_bins = (int32_t)rows->group_offsets[rows->groups]};
    const int64_t trees = choose_capacity(j, b);
    if (trees == 0)
        return false;
    const int64_t slot_bytes = trees * histogram_bytes(b);
    const int64_t slots =
        clamp(min(device_buffer_budget(j) / slot_bytes, max(POOL_BYTES / slot_bytes, USUAL_SLOTS)),
              2, o->max_leaf_nodes + 1);
    b->params.capacity = (int32_t)trees;
    b->params.slots = (int32_t)slots;
    const planned_buffer planned[BATCH_BUFFERS] = {
        {"the trees", sizeof b->params, &b->device.params},
        {"the features", rows->features * (int64_t)sizeof(boost_feature), &b->device.features},
        {"the features", round_up(rows->groups, WORD), &b->device.wanted},
        {"the features", round_up(2 * rows->features, WORD), &b->device.sampled},
        {"the leaves' rows", trees * 2 * rows->training * WORD, &b->device.order},
        {"the histograms", slots * slot_bytes, &b->device.hist},
        {"the trees", trees * (int64_t)sizeof(boost_tree), &b->device.trees},
        {"the trees", trees * max_nodes(b) * (int64_t)sizeof(round_node), &b->device.nodes},
        {"the splits", trees * 2 * rows->features * (int64_t)sizeof(split_info), &b->device.splits},
        {"the trees", trees * o->max_leaf_nodes * HEAP_ENTRY_BYTES, &b->device.heaps},
        {"the histograms", trees * slots * WORD, &b->device.idle_slots},
        {"the splits", trees * (int64_t)sizeof(partition_task), &b->device.partitions},
        {"the histograms", trees * 2 * (int64_t)sizeof(build_task), &b->device.tasks},
    };
    memcpy(buffers, planned, sizeof planned);
    return true;
}

accel_status boosting_batch_open(job *j, boosting_batch *b)
{
    const accel_boosting_options *o = b->problem->options;
    const binned_rows *rows = b->problem->rows;
    boost_feature *features = arena_alloc(b->memory, rows->features, sizeof *features);
    b->states = arena_alloc(b->memory, b->params.capacity, sizeof *b->states);
    b->trees = arena_alloc(b->memory, b->params.capacity, sizeof *b->trees);
    b->flags = arena_alloc_zeroed(b->memory, rows->features, 2);
    TRY(job_check_memory(j, b->memory));
    for (int64_t feature = 0; feature < rows->features; feature++) {
        const int64_t column = rows->column_of[feature];
        features[feature] =
            (boost_feature){.column = (int32_t)column,
                            .first_bin = (int32_t)rows->group_offsets[column / GROUP_FEATURES],
                            .bins = missing_bin(rows, feature),
                            .monotonic = o->monotonic ? o->monotonic[feature] : 0,
                            .is_categorical = o->categorical && o->categorical[feature],
                            .has_missing = rows->has_missing[feature] != 0};
    }
    b->expected_splits = MIN_LATER_SPLITS / 2;
    TRY(device_write(j, b->device.params, 0, &b->params, sizeof b->params));
    TRY(device_write(j, b->device.features, 0, features, b->device.features->bytes));
    TRY(device_fill(j, b->device.wanted, 0, b->device.wanted->bytes, 0x01010101));
    return device_fill(j, b->device.sampled, 0, b->device.sampled->bytes, 0x01010101);
}

/* Serves the first `tasks` histogram tasks, in as many launches as their size needs. */
static accel_status build_histograms(job *j, const boosting_batch *b, int64_t tasks,
                                     int64_t max_rows)
{
    const int64_t groups = b->problem->rows->groups;
    const int64_t step = max(1, j->session->launch_terms / (b->count * group_terms(b)));
    for (int64_t first = 0; first < groups; first += step) {
        const histogram_launch launch = {.bins = b->device.bins,
                                         .gpairs = b->device.gpairs,
                                         .order = b->device.order,
                                         .tasks = b->device.tasks,
                                         .hist = b->device.hist,
                                         .wanted = b->device.wanted,
                                         .training = b->params.training,
                                         .task_count = tasks,
                                         .max_task_rows = max_rows,
                                         .first_group = first,
                                         .end_group = min(first + step, groups),
                                         .slot_bins = b->params.slot_bins};
        TRY(launch_histograms(j, b->panels, &launch));
    }
    return ACCEL_OK;
}

static accel_status build_roots(job *j, const boosting_batch *b)
{
    const int64_t rows = b->count * b->params.training;
    const kernel_argument order_arguments[] = {
        {.buffer = b->device.order}, {.integer = (int32_t)rows}, {.integer = b->params.training}};
    TRY(LAUNCH(j, "init_row_order", divide_up(rows, GROUP_SIZE), order_arguments));
    const kernel_argument start_arguments[] = {
        {.buffer = b->device.params},   {.integer = (int32_t)b->first_score},
        {.integer = (int32_t)b->count}, {.buffer = b->device.summaries},
        {.buffer = b->device.trees},    {.buffer = b->device.nodes},
        {.buffer = b->device.tasks},
    };
    TRY(LAUNCH(j, "start_boost_trees", divide_up(b->params.capacity, GROUP_SIZE), start_arguments));
    TRY(device_fill(j, b->device.hist, 0, b->count * histogram_bytes(b), 0));
    TRY(build_histograms(j, b, b->count, b->params.training));
    const kernel_argument sum_arguments[] = {
        {.buffer = b->device.params}, {.buffer = b->device.features}, {.buffer = b->device.trees},
        {.buffer = b->device.nodes},  {.buffer = b->device.hist},
    };
    return LAUNCH(j, "sum_root_histograms", b->count, sum_arguments);
}

static accel_status build_children(job *j, const boosting_batch *b)
{
    const growth_params *p = &b->params;
    const int64_t parts =
        max(divide_up(p->training, PARTITION_ROWS), divide_up(p->slot_bins, CLEARED_BINS));
    const kernel_argument arguments[] = {
        {.buffer = b->device.params},
        {.integer = (int32_t)parts},
        {.buffer = b->device.bins},
        {.integer = (int32_t)b->panels->tuples},
        {.integer = (int32_t)b->panels->bits},
        {.buffer = b->device.order},
        {.buffer = b->device.partitions},
        {.buffer = b->device.tasks},
        {.buffer = b->device.hist},
    };
    TRY(LAUNCH(j, "partition_split_nodes", b->count * parts, arguments,
               .terms = b->count * p->training * TERMS_PER_BIN_INDEX));
    /* With a slot for every leaf, only the smaller child is ever built. Otherwise a tree's second
     * task may have the other. */
    const bool caches_all = p->slots > p->max_leaves;
    return build_histograms(j, b, b->count + (caches_all ? 0 : p->capacity), p->training / 2);
}

/* Waits to learn which nodes are searched next, and sends their features. The batch has one
 * tree. */
static accel_status choose_features(job *j, const boosting_batch *b)
{
    const round_problem *p = b->problem;
    const boost_tree *tree = b->states;
    TRY(device_read(j, b->device.trees, b->states, sizeof *tree));
    for (int side = 0; side < 2; side++) {
        const searched_node node = {b->first_score, max(tree->node_count - 2, 0) + side,
                                    tree->split_node, tree->split_feature};
        if (tree->is_searched[side])
            TRY(p->choose_features(j, p->user, &node, b->flags + side * p->rows->features));
    }
    return device_write(j, b->device.sampled, 0, b->flags, 2 * p->rows->features);
}

static accel_status search_and_split(job *j, const boosting_batch *b)
{
    const kernel_argument search_arguments[] = {
        {.buffer = b->device.params}, {.buffer = b->device.features}, {.buffer = b->device.trees},
        {.buffer = b->device.nodes},  {.buffer = b->device.sampled},  {.buffer = b->device.hist},
        {.buffer = b->device.splits},
    };
    TRY(LAUNCH(j, "search_feature_splits", b->count * 2 * b->params.features, search_arguments,
               .terms = b->count * search_terms(j, b)));
    const kernel_argument split_arguments[] = {
        {.buffer = b->device.params},     {.buffer = b->device.features},
        {.buffer = b->device.trees},      {.buffer = b->device.nodes},
        {.buffer = b->device.splits},     {.buffer = b->device.heaps},
        {.buffer = b->device.idle_slots}, {.buffer = b->device.partitions},
        {.buffer = b->device.tasks},
    };
    return LAUNCH(j, "split_best_leaves", b->count, split_arguments);
}

/* Enqueues splits [begin, end) of every tree. */
static accel_status enqueue_splits(job *j, const boosting_batch *b, int64_t begin, int64_t end)
{
    for (int64_t split = begin; split < end; split++) {
        TRY(split == 0 ? build_roots(j, b) : build_children(j, b));
        if (b->problem->choose_features) {
            TRY(choose_features(j, b));
            if (b->states->is_finished)
                break;
        }
        TRY(search_and_split(j, b));
    }
    return ACCEL_OK;
}

/* Enqueues the fetch of as many of each tree's nodes as that many splits make. */
static accel_status fetch_nodes(job *j, boosting_batch *b, int64_t splits)
{
    const int64_t nodes = min(2 * splits + 1, max_nodes(b)), node_bytes = sizeof(round_node);
    b->nodes = arena_reserve(b->memory, b->nodes, &b->node_capacity, b->count * nodes, node_bytes);
    TRY(job_check_memory(j, b->memory));
    for (int64_t tree = 0; tree < b->count; tree++)
        b->trees[tree].nodes = b->nodes + tree * nodes;
    const int64_t together = nodes == max_nodes(b) ? b->count : 1;
    for (int64_t tree = 0; tree < b->count; tree += together)
        TRY(device_fetch(j, b->device.nodes, tree * max_nodes(b) * node_bytes,
                         b->nodes + tree * nodes, together * nodes * node_bytes));
    return ACCEL_OK;
}

static accel_status read_states(job *j, const boosting_batch *b, bool *are_finished)
{
    TRY(device_read(j, b->device.trees, b->states, b->count * (int64_t)sizeof *b->states));
    *are_finished = true;
    for (int64_t tree = 0; tree < b->count; tree++) {
        b->trees[tree].node_count = b->states[tree].node_count;
        b->trees[tree].hessian_step = b->states[tree].hessian_step;
        *are_finished &= b->states[tree].is_finished;
    }
    return ACCEL_OK;
}

/* While the trees are small, their nodes are fetched with each chunk, which saves a wait. */
accel_status boosting_batch_grow(job *j, boosting_batch *b, int64_t first_score)
{
    b->first_score = first_score;
    b->count = min(b->params.capacity, b->problem->scores_per_row - first_score);
    /* Even a tree of one leaf needs its root. */
    const int64_t max_splits = max(b->params.max_leaves - 1, 1);
    int64_t enqueued = 0;
    for (bool are_finished = false; !are_finished;) {
        if (enqueued == max_splits)
            return job_fail(j, ACCEL_DEVICE_FAILURE, "the device did not finish a tree");
        const int64_t wanted = enqueued ? max(2 * enqueued, MIN_LATER_SPLITS) : b->expected_splits;
        const int64_t end = min(wanted, min(enqueued + MAX_CHUNK_SPLITS, max_splits));
        TRY(enqueue_splits(j, b, enqueued, end));
        enqueued = end;
        if (enqueued <= MAX_CHUNK_SPLITS)
            TRY(fetch_nodes(j, b, enqueued));
        TRY(read_states(j, b, &are_finished));
    }
    int64_t splits = 0;
    for (int64_t tree = 0; tree < b->count; tree++)
        splits = max(splits, b->trees[tree].node_count / 2);
    b->expected_splits = splits + splits / 4 + 4;
    if (enqueued <= MAX_CHUNK_SPLITS)
        return ACCEL_OK;
    TRY(fetch_nodes(j, b, splits));
    return device_finish(j);
}
