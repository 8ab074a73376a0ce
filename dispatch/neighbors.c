/* The public nearest-neighbour functions. */
#include "libaccel/algorithms/neighbors/neighbors.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/core/size_limits.h"
#include "libaccel/ops/backend.h"

static const accel_index_options defaults = {
    .size = sizeof defaults, .metric = ACCEL_EUCLIDEAN, .p = 2};

accel_status accel_index_options_init(accel_index_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_matrix *view; /* null for sparse rows */
    const accel_index_options *given;
    accel_index_options options;
    accel_binary_tree tree;
    accel_index **index;
} create_call;

static accel_status prepare_create(job *j, void *arguments)
{
    create_call *c = arguments;
    TRY(options_read(j, c->given, &defaults, &c->options));
    if (!c->options.tree)
        return ACCEL_OK;
    static const accel_binary_tree no_tree = {.size = sizeof no_tree};
    TRY(options_read(j, c->options.tree, &no_tree, &c->tree));
    c->options.tree = &c->tree;
    return ACCEL_OK;
}

static accel_status create_from_view(job *j, arena *memory, const create_call *c)
{
    table X;
    TRY(table_view(j, memory, "X", c->view, &X));
    if (!c->options.tree || !c->options.lazy)
        TRY(table_check_values(j, "X", &X));
    /* A view that had to be repacked lasts only for this call. */
    accel_index_options options = c->options;
    options.borrow &= X.data == c->view->data;
    return index_create(j, &X, &options, c->index);
}

static accel_status run_create(job *j, const table *X, void *arguments)
{
    const create_call *c = arguments;
    if (X->row_starts) {
        const bool precomputed = c->options.metric == ACCEL_PRECOMPUTED;
        TRY(require_host(j, precomputed ? "precomputed input" : "sparse input"));
        return index_create(j, X, &c->options, c->index);
    }
    arena memory = {0};
    const accel_status status = create_from_view(j, &memory, c);
    arena_release(&memory);
    return status;
}

accel_status accel_index_create(accel_context *context, const accel_matrix *X,
                                const accel_index_options *options, accel_index **index)
{
    static const algorithm create = {"accel_index_create", prepare_create, run_create,
                                     .has_device_step = false};
    create_call c = {.view = X, .given = options, .index = index};
    return compute(context, &create, (input){.unread = X}, &c);
}

accel_status accel_index_create_csr(accel_context *context, const accel_csr *X,
                                    const accel_index_options *options, accel_index **index)
{
    static const algorithm create = {"accel_index_create", prepare_create, run_create,
                                     .has_device_step = true};
    create_call c = {.given = options, .index = index};
    return compute(context, &create, (input){.csr = X, .metric = &c.options.metric}, &c);
}

void accel_index_destroy(accel_index *index)
{
    if (!index)
        return;
    session_cache_clear(&index->session);
    index_destroy(index);
}

typedef struct {
    const accel_index *index;
    bool *current;
} is_current_call;

static accel_status prepare_is_current(job *j, void *arguments)
{
    return ((const is_current_call *)arguments)->index ? ACCEL_OK : job_reject(j, "index is null");
}

static accel_status run_is_current(job *j, const table *X, void *arguments)
{
    (void)X;
    const is_current_call *c = arguments;
    return index_is_current(j, c->index, c->current);
}

accel_status accel_index_is_current(accel_context *context, const accel_index *index, bool *current)
{
    static const algorithm check = {"accel_index_is_current", prepare_is_current, run_is_current,
                                    .has_device_step = false};
    is_current_call c = {index, current};
    return compute(context, &check, (input){.checked = index ? &index->X : NULL}, &c);
}

/* The arguments of any search. Each function sets those that it takes. */
typedef struct {
    request request;
    input queries;
    accel_weighting weighting;
    const int64_t *labels;
    int64_t classes;
    const accel_matrix *targets;
    int64_t *integers; /* the outputs */
    double *reals;
    accel_lists **lists;
} search_call;

static accel_status prepare_search(job *j, void *arguments)
{
    search_call *c = arguments;
    if (!c->request.index)
        return job_reject(j, "index is null");
    TRY(check_limit(j, ACCEL_INVALID_ARGUMENT, "k", c->request.k, INT32_MAX));
    TRY(check_limit(j, ACCEL_INVALID_ARGUMENT, "classes", c->classes, INT32_MAX));
    if (c->targets)
        TRY(table_check_view(j, "targets", c->targets));
    const input *q = &c->queries;
    if (q->dense)
        TRY(table_check_view(j, "queries", q->dense));
    /* Sparse queries are checked later, and request_run() then chooses. */
    if (q->csr || c->request.index->X.row_starts)
        return ACCEL_OK;
    return index_choose(j, &c->request.index, q->dense ? q->dense->rows : SELF_QUERY, c->request.k);
}

static bool estimate_search(job *j, const table *queries, const void *arguments,
                            double sample_limit, call_cost *cost)
{
    return search_cost(j, queries, &((const search_call *)arguments)->request, sample_limit, cost);
}

static accel_status run_search(accel_context *context, const char *name,
                               accel_status (*run)(job *, const table *, void *), input queries,
                               search_call c)
{
    const accel_index *index = c.request.index;
    const bool has_dense_rows = index && index_has_dense_rows(index);
    /* The session is atomic, so threads may share the index as if it were constant. */
    const algorithm search = {name,
                              prepare_search,
                              run,
                              .has_device_step = true,
                              .estimate = has_dense_rows ? estimate_search : NULL,
                              .cache = has_dense_rows ? (session_cache *)&index->session : NULL};
    c.request.self_query = !queries.dense && !queries.csr;
    queries.checked = index && c.request.self_query ? &index->X : NULL;
    queries.metric = index ? &index->metric.kind : NULL;
    queries.name = "queries";
    c.queries = queries;
    return compute(context, &search, queries, &c);
}

static search_call *with_queries(void *arguments, const table *queries)
{
    search_call *c = arguments;
    c->request.queries = queries;
    return c;
}

static accel_status run_nearest(job *j, const table *queries, void *arguments)
{
    const search_call *c = with_queries(arguments, queries);
    return find_nearest(j, &c->request, c->integers, c->reals);
}

static accel_status search_nearest(accel_context *context, const accel_index *index, input queries,
                                   int64_t k, int64_t *indices, double *distances)
{
    const search_call c = {{.index = index, .k = k}, .integers = indices, .reals = distances};
    return run_search(context, "accel_index_nearest", run_nearest, queries, c);
}

accel_status accel_index_nearest(accel_context *context, const accel_index *index,
                                 const accel_matrix *queries, int64_t k, int64_t *indices,
                                 double *distances)
{
    return search_nearest(context, index, (input){.dense = queries}, k, indices, distances);
}

accel_status accel_index_nearest_csr(accel_context *context, const accel_index *index,
                                     const accel_csr *queries, int64_t k, int64_t *indices,
                                     double *distances)
{
    return search_nearest(context, index, (input){.csr = queries}, k, indices, distances);
}

static accel_status run_classify(job *j, const table *queries, void *arguments)
{
    const search_call *c = with_queries(arguments, queries);
    return classify(j, &c->request, c->weighting, c->labels, c->classes, c->integers, c->reals);
}

static accel_status search_classify(accel_context *context, const accel_index *index, input queries,
                                    int64_t k, accel_weighting weighting, const int64_t *labels,
                                    int64_t classes, int64_t *predicted, double *probabilities)
{
    const search_call c = {{.index = index, .k = k}, .weighting = weighting,
                           .labels = labels,         .classes = classes,
                           .integers = predicted,    .reals = probabilities};
    return run_search(context, "accel_index_classify", run_classify, queries, c);
}

accel_status accel_index_classify(accel_context *context, const accel_index *index,
                                  const accel_matrix *queries, int64_t k, accel_weighting weighting,
                                  const int64_t *labels, int64_t classes, int64_t *predicted,
                                  double *probabilities)
{
    return search_classify(context, index, (input){.dense = queries}, k, weighting, labels, classes,
                           predicted, probabilities);
}

accel_status accel_index_classify_csr(accel_context *context, const accel_index *index,
                                      const accel_csr *queries, int64_t k,
                                      accel_weighting weighting, const int64_t *labels,
                                      int64_t classes, int64_t *predicted, double *probabilities)
{
    return search_classify(context, index, (input){.csr = queries}, k, weighting, labels, classes,
                           predicted, probabilities);
}

static accel_status run_regress(job *j, const table *queries, void *arguments)
{
    const search_call *c = with_queries(arguments, queries);
    return regress(j, &c->request, c->weighting, c->targets, c->reals);
}

static accel_status search_regress(accel_context *context, const accel_index *index, input queries,
                                   int64_t k, accel_weighting weighting,
                                   const accel_matrix *targets, double *predictions)
{
    const search_call c = {
        {.index = index, .k = k}, .weighting = weighting, .targets = targets, .reals = predictions};
    return run_search(context, "accel_index_regress", run_regress, queries, c);
}

accel_status accel_index_regress(accel_context *context, const accel_index *index,
                                 const accel_matrix *queries, int64_t k, accel_weighting weighting,
                                 const accel_matrix *targets, double *predictions)
{
    return search_regress(context, index, (input){.dense = queries}, k, weighting, targets,
                          predictions);
}

accel_status accel_index_regress_csr(accel_context *context, const accel_index *index,
                                     const accel_csr *queries, int64_t k, accel_weighting weighting,
                                     const accel_matrix *targets, double *predictions)
{
    return search_regress(context, index, (input){.csr = queries}, k, weighting, targets,
                          predictions);
}

static accel_status run_within(job *j, const table *queries, void *arguments)
{
    const search_call *c = with_queries(arguments, queries);
    return find_within(j, &c->request, c->lists);
}

static accel_status search_within(accel_context *context, const accel_index *index, input queries,
                                  const double *radii, int64_t radius_count, accel_order order,
                                  accel_lists **lists)
{
    const search_call c = {
        {.index = index, .radii = radii, .radius_count = radius_count, .order = order},
        .lists = lists};
    return run_search(context, "accel_index_within", run_within, queries, c);
}

accel_status accel_index_within(accel_context *context, const accel_index *index,
                                const accel_matrix *queries, const double *radii,
                                int64_t radius_count, accel_order order, accel_lists **lists)
{
    return search_within(context, index, (input){.dense = queries}, radii, radius_count, order,
                         lists);
}

accel_status accel_index_within_csr(accel_context *context, const accel_index *index,
                                    const accel_csr *queries, const double *radii,
                                    int64_t radius_count, accel_order order, accel_lists **lists)
{
    return search_within(context, index, (input){.csr = queries}, radii, radius_count, order,
                         lists);
}

int64_t accel_lists_entries(const accel_lists *lists)
{
    return lists ? lists_entries(lists) : 0;
}

accel_status accel_lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices,
                              double *distances)
{
    return lists && lists_copy(lists, starts, indices, distances) ? ACCEL_OK
                                                                  : ACCEL_INVALID_ARGUMENT;
}

void accel_lists_destroy(accel_lists *lists)
{
    if (lists)
        lists_destroy(lists);
}
