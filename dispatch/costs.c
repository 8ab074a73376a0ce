#include "dispatch/costs.h"

#include "dispatch/calibration_problems.h"
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/neighbors/neighbors.h"
#include "libaccel/cpu/backend.h"
#include "libaccel/model/ensemble.h"

#include <math.h>

enum {
    /* A sample has one row of this many. A prime is unlikely to match a period of the data. */
    SAMPLE_STRIDE = 37,
    /* What is done with each distance, or each row's gradient, counts as this many columns. */
    EXTRA_COLUMNS = 8
};

double call_seconds(call_size size, call_speed speed)
{
    double seconds = 0;
    for (int i = 0; i < AMOUNTS; i++)
        seconds += size.amounts[i] * speed.seconds[i];
    return seconds;
}

typedef struct {
    job job, *caller;
    table rows;
    double start, deadline;
} sample;

static bool sample_should_stop(void *user)
{
    const sample *s = user;
    return seconds_now() >= s->deadline || job_should_stop(s->caller, 0);
}

/* The sample stops once all the rows would have taken `limit` seconds. */
static void sample_begin(sample *s, job *j, const table *X, double limit)
{
    s->job = (job){.kernels = j->kernels,
                   .backend = &cpu_backend,
                   .threads = j->threads,
                   .thread_budget = j->thread_budget,
                   .run_tasks = j->run_tasks};
    s->job.callbacks.cancel = sample_should_stop;
    s->job.callbacks.cancel_user = s;
    s->caller = j;
    s->rows = *X;
    s->rows.rows = divide_up(X->rows, SAMPLE_STRIDE);
    s->rows.row_bytes *= SAMPLE_STRIDE;
    s->start = seconds_now();
    s->deadline = s->start + limit / SAMPLE_STRIDE;
    if (s->deadline < s->start + POLL_SECONDS)
        s->job.next_poll = s->deadline;
}

/* Sets the seconds that all the rows would take, or take at least. Returns false after an error. */
static bool sample_end(const sample *s, accel_status status, double *seconds)
{
    *seconds = (seconds_now() - s->start) * SAMPLE_STRIDE;
    return (status == ACCEL_OK || status == ACCEL_CANCELLED) && !s->caller->cancelled;
}

enum {
    /* A sample with fewer rows for each cluster says little about the whole. */
    KMEANS_MIN_SAMPLED_ROWS = 4,
    KMEANS_USUAL_ITERATIONS = 80
};

call_size kmeans_size(int64_t rows, int64_t columns, const accel_kmeans_options *options,
                      int64_t iterations)
{
    const double runs = (double)options->n_init, passes = (double)iterations + 1;
    const double seeds = options->init == ACCEL_KMEANS_PLUS_PLUS ? (double)options->clusters : 0;
    /* Centres and a step's candidates are measured in whole panels. */
    const double distances = (double)round_up(options->clusters, PANEL) * passes + PANEL * seeds;
    return (call_size){
        {[STEPS] = runs * (passes + seeds),
         [VALUES] = (double)rows * (double)columns,
         [TERMS] = runs * (double)rows * distances * (double)(columns + EXTRA_COLUMNS)}};
}

/* Times one run. */
static bool sample_kmeans(job *j, const table *X, accel_kmeans_options o, double limit,
                          double *seconds, int64_t *iterations)
{
    o.n_init = 1;
    o.weights = o.draws = NULL;
    o.draw_count = 0;
    if (o.init == ACCEL_KMEANS_ROWS)
        o.init = ACCEL_KMEANS_RANDOM;
    sample s;
    sample_begin(&s, j, X, limit);
    arena memory = {0};
    void *centers = arena_alloc(&memory, o.clusters, (size_t)X->columns * type_bytes(X->type));
    accel_kmeans_summary summary = {0};
    const accel_status status =
        centers ? kmeans_fit(&s.job, &s.rows, &o, centers, NULL, &summary) : ACCEL_OUT_OF_MEMORY;
    arena_release(&memory);
    if (status == ACCEL_OK)
        *iterations = summary.iterations;
    return sample_end(&s, status, seconds);
}

bool kmeans_fit_cost(job *j, const table *X, const accel_kmeans_options *options,
                     double sample_limit, call_cost *cost)
{
    if (options->clusters < 1 || options->n_init < 1)
        return false;
    *cost = (call_cost){.kind = &kmeans_calls};
    if (X->rows / SAMPLE_STRIDE < KMEANS_MIN_SAMPLED_ROWS * options->clusters)
        return true;
    int64_t iterations = clamp(options->max_iter, 0, KMEANS_USUAL_ITERATIONS);
    if (sample_limit > 0 && !sample_kmeans(j, X, *options, sample_limit / (double)options->n_init,
                                           &cost->sampled_seconds, &iterations))
        return false;
    cost->sampled_seconds *= (double)options->n_init;
    cost->size = kmeans_size(X->rows, X->columns, options, iterations);
    /* The rows are held as they are, and normalized. */
    cost->resident_bytes =
        cost->size.amounts[VALUES] * (double)(type_bytes(X->type) + sizeof(float));
    return true;
}

enum {
    /* With fewer columns, the CPU's tree skips nearly all rows, and a GPU skips none. */
    SEARCH_MIN_COLUMNS = 16,
    SEARCH_MAX_NEIGHBOURS = 32
};

call_size search_size(int64_t rows, int64_t columns, int64_t queries, int64_t k)
{
    /* Each query's neighbours are read again for their exact distances. */
    const double rows_read = (double)rows + (double)queries * (double)(1 + k);
    return (call_size){
        {[STEPS] = 1,
         [VALUES] = rows_read * (double)columns,
         [TERMS] = (double)queries * (double)rows * (double)(columns + EXTRA_COLUMNS)}};
}

/* Of the time that a sample predicts, well-clustered rows take about this much. */
#define SEARCH_MIN_SHARE 0.4

static void ignore_list(void *state, int64_t query, const neighbour *list, int64_t count,
                        int worker)
{
    (void)state, (void)query, (void)list, (void)count, (void)worker;
}

/* `seconds` starts as the time of a search that skips nothing. */
static bool sample_search(job *j, const table *queries, request r, double limit, double *seconds)
{
    sample s;
    sample_begin(&s, j, queries, limit / SEARCH_MIN_SHARE);
    r.queries = &s.rows;
    r.k += r.self_query;
    r.self_query = false;
    accel_status status = request_check(&s.job, &r);
    if (status == ACCEL_OK)
        status = request_run(&s.job, &r, ignore_list, NULL);
    double sampled;
    const bool ran = sample_end(&s, status, &sampled);
    /* A sample's queries lie far apart, and share few leaves. So the more that the tree skips, the
     * more the sample overstates the whole. */
    *seconds = sampled * fmin(fmax(sampled / *seconds, SEARCH_MIN_SHARE), 1);
    return ran;
}

bool search_cost(job *j, const table *queries, const request *r, double sample_limit,
                 call_cost *cost)
{
    const accel_index *index = r->index;
    if (r->radii || r->k > SEARCH_MAX_NEIGHBOURS || queries->columns < SEARCH_MIN_COLUMNS)
        return false;
    *cost = (call_cost){.kind = &search_calls};
    /* An index stays lazy only while its queries are few. */
    if (index->lazy_state)
        return true;
    /* A device has no local transforms, so its filter cannot tell apart the rows that need them. */
    if (index->metric.norm != NORM_L2 || index->tree.local_transforms)
        return false;

    cost->size = search_size(index->X.rows, queries->columns, queries->rows, r->k);
    cost->setup_values = (double)index->X.rows * (double)queries->columns;
    cost->size.amounts[VALUES] -= cost->setup_values;
    cost->resident_bytes = cost->setup_values * sizeof(float);
    if (sample_limit == 0)
        return true;
    cost->sampled_seconds =
        call_seconds(cost->size, uncalibrated_cpu_speed(cost->kind, j->threads));
    return sample_search(j, queries, *r, sample_limit, &cost->sampled_seconds);
}

enum {
    /* A fit that may stop early is taken to last this many rounds at most. */
    BOOSTING_USUAL_ROUNDS = 100
};

call_size boosting_size(int64_t rows, int64_t columns, const accel_boosting_options *options)
{
    const accel_boosting_options *o = options;
    const int64_t rounds = o->patience > 0 ? min(o->rounds, BOOSTING_USUAL_ROUNDS) : o->rounds;
    const double trees = (double)rounds * (o->classes > 2 ? (double)o->classes : 1);
    double leaves = fmax(2, (double)rows / (double)max(o->min_samples_leaf, 1));
    if (o->max_leaf_nodes > 1)
        leaves = fmin(leaves, (double)o->max_leaf_nodes);
    if (o->max_depth > 0)
        leaves = fmin(leaves, exp2((double)o->max_depth));
    /* Below the root, only the smaller child's histogram is built: about a third of the rows. A
     * round's trees share their steps. */
    const double passes = 1 + log2(leaves) / 3;
    return (call_size){
        {[STEPS] = (double)rounds * leaves,
         [VALUES] = (double)rows * (double)columns,
         [TERMS] = trees * passes * (double)rows * (double)(columns + EXTRA_COLUMNS)}};
}

bool boosting_cost(const job *j, const table *X, const accel_boosting_options *options,
                   call_cost *cost)
{
    /* These need the host in every split, or in every tree. */
    if (j->shards || options->sampler || options->max_features < 1 || options->group_count > 0 ||
        options->loss == ACCEL_LOSS_ABSOLUTE || options->loss == ACCEL_LOSS_QUANTILE)
        return false;
    *cost = (call_cost){&boosting_calls, .size = boosting_size(X->rows, X->columns, options)};
    /* A byte for each bin, and each row's label, weight, scores, gradients and place. */
    const int64_t row_bytes = X->columns + 32 + 16 * max(options->classes, 1);
    cost->resident_bytes = (double)X->rows * (double)row_bytes;
    return true;
}

/* The values of a node, which are read on every call to see whether it has changed. */
#define NODE_VALUES ((double)sizeof(accel_node) / sizeof(float))
/* Packing a model for a device takes about as long as reading it this many times. */
#define PACKING_PASSES 10

static double count_nodes(const accel_ensemble *ensemble)
{
    double nodes = 0;
    for (int64_t t = 0; t < ensemble->tree_count; t++)
        nodes += (double)ensemble->trees[t].node_count;
    return nodes;
}

call_size prediction_size(int64_t rows, const accel_ensemble *ensemble)
{
    const double nodes = count_nodes(ensemble);
    const double trees = (double)max(ensemble->tree_count, 1), outputs = (double)ensemble->outputs;
    /* A row takes a step for each level, and then adds the leaf's values. */
    const double leaf_values =
        ensemble->combination == ACCEL_MEAN ? outputs * (double)max(ensemble->classes, 1) : 1;
    return (call_size){
        {[STEPS] = 1,
         [VALUES] = (double)rows * ((double)ensemble->features + 2 * outputs) + nodes * NODE_VALUES,
         [TERMS] = (double)rows * trees * (log2(1 + nodes / trees) + leaf_values)}};
}

bool prediction_cost(const table *X, const accel_ensemble *ensemble, call_cost *cost)
{
    *cost = (call_cost){&prediction_calls, .size = prediction_size(X->rows, ensemble)};
    /* Only its hash tells whether a model is resident, so assume that it is not. */
    cost->setup_values = PACKING_PASSES * NODE_VALUES * count_nodes(ensemble);
    cost->resident_bytes = count_nodes(ensemble) * (double)(16 + 8 * values_per_node(ensemble));
    return true;
}
