/* The constants are fitted to the GPU figures in docs/dev/devices.md. */
#include "dispatch/costs.h"

#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/neighbors/neighbors.h"
#include "libaccel/cpu/backend.h"

#include <math.h>

#define FIRST_USE_SECONDS 2.0
#define LATER_USE_SECONDS 0.02
#define MIN_GAIN 1.5
#define TERMS_PER_THREAD_SECOND 2e10

enum {
    /* A sample has one row of this many. A prime is unlikely to match a period of the data. */
    SAMPLE_STRIDE = 37
};

double gpu_seconds(const call_cost *cost, device_speed speed, bool ready)
{
    return (ready ? LATER_USE_SECONDS : FIRST_USE_SECONDS) + cost->host_seconds +
           cost->device_terms / speed.terms_per_second +
           cost->copied_bytes / speed.bytes_per_second;
}

bool gpu_is_faster(const call_cost *cost, device_speed speed, bool ready)
{
    return cost->cpu_seconds > MIN_GAIN * gpu_seconds(cost, speed, ready);
}

typedef struct {
    job job;
    table rows;
    double start;
} sample;

static void sample_begin(sample *s, const job *j, const table *X)
{
    s->job = (job){.kernels = j->kernels,
                   .backend = &cpu_backend,
                   .threads = j->threads,
                   .thread_budget = j->thread_budget,
                   .run_tasks = j->run_tasks};
    s->job.callbacks.cancel = j->callbacks.cancel;
    s->job.callbacks.cancel_user = j->callbacks.cancel_user;
    s->rows = *X;
    s->rows.rows = divide_up(X->rows, SAMPLE_STRIDE);
    s->rows.row_bytes *= SAMPLE_STRIDE;
    s->start = seconds_now();
}

/* Returns the seconds that all the rows would take. */
static double sample_end(const sample *s, job *j)
{
    if (s->job.cancelled)
        j->cancelled = true;
    return (seconds_now() - s->start) * SAMPLE_STRIDE;
}

enum {
    /* A GPU won at 50 and 784 columns, and lost at 3. */
    KMEANS_MIN_COLUMNS = 50,
    /* A sample with fewer rows for each cluster says little about the whole. */
    KMEANS_MIN_SAMPLED_ROWS = 4,
    KMEANS_USUAL_ITERATIONS = 80
};

/* The host's time, on one thread: for each value of X, and for each row in each pass. */
#define KMEANS_VALUE_SECONDS 30e-9
#define KMEANS_ROW_SECONDS 8e-9

/* Times one run. */
static bool sample_kmeans(job *j, const table *X, accel_kmeans_options o, double *seconds,
                          double *iterations)
{
    o.n_init = 1;
    o.weights = o.draws = NULL;
    o.draw_count = 0;
    if (o.init == ACCEL_KMEANS_ROWS)
        o.init = ACCEL_KMEANS_RANDOM;
    sample s;
    sample_begin(&s, j, X);
    arena memory = {0};
    void *centers = arena_alloc(&memory, o.clusters, (size_t)X->columns * type_bytes(X->type));
    accel_kmeans_summary summary = {0};
    const bool ran =
        centers && kmeans_fit(&s.job, &s.rows, &o, centers, NULL, &summary) == ACCEL_OK;
    arena_release(&memory);
    *seconds = sample_end(&s, j);
    *iterations = (double)summary.iterations;
    return ran;
}

bool kmeans_fit_cost(job *j, const table *X, const accel_kmeans_options *options, bool sampled,
                     call_cost *cost)
{
    if (X->columns < KMEANS_MIN_COLUMNS || options->clusters < 1)
        return false;
    *cost = (call_cost){0};
    if (X->rows / SAMPLE_STRIDE < KMEANS_MIN_SAMPLED_ROWS * options->clusters)
        return true;
    const double rows = (double)X->rows, values = rows * (double)X->columns;
    const double clusters = (double)options->clusters, runs = (double)options->n_init;
    const bool seeds = options->init == ACCEL_KMEANS_PLUS_PLUS;
    const double seeding_steps = seeds ? clusters : 0;
    double iterations = (double)clamp(options->max_iter, 0, KMEANS_USUAL_ITERATIONS);
    double run_seconds = values *
                         (clusters * (iterations + 1) + seeding_steps * (2 + log(clusters))) /
                         (TERMS_PER_THREAD_SECOND * j->threads);
    if (sampled && !sample_kmeans(j, X, *options, &run_seconds, &iterations))
        return false;

    /* A device measures whole panels of centres. Each pass fetches a word for each row, and a step
     * of the seeding also sends one. */
    const double passes = iterations + 1, word = sizeof(float);
    const double lanes =
        (double)round_up(options->clusters, PANEL) * passes + PANEL * seeding_steps;
    cost->cpu_seconds = runs * run_seconds;
    cost->host_seconds =
        runs *
        (values * KMEANS_VALUE_SECONDS + rows * (passes + seeding_steps) * KMEANS_ROW_SECONDS) /
        j->threads;
    cost->device_terms = runs * values * lanes;
    cost->resident_bytes = word * values;
    cost->copied_bytes = word * (values + runs * rows * (passes + 2 * seeding_steps));
    return true;
}

enum {
    /* A GPU won at 32 to 4,096 columns, and lost at 3. It has been timed only for small k. */
    SEARCH_MIN_COLUMNS = 32,
    SEARCH_MAX_NEIGHBOURS = 32
};

/* The host's time, on one thread: for each query, and for each term of an exact distance. */
#define SEARCH_QUERY_SECONDS 24e-6
#define SEARCH_TERM_SECONDS 3.2e-9
/* Of the time that a sample predicts, well-clustered rows take about this much. */
#define SEARCH_MIN_SHARE 0.4

static void ignore_list(void *state, int64_t query, const neighbour *list, int64_t count,
                        int worker)
{
    (void)state, (void)query, (void)list, (void)count, (void)worker;
}

/* `seconds` starts as the time of a search that skips nothing. */
static bool sample_search(job *j, const table *queries, request r, double *seconds)
{
    sample s;
    sample_begin(&s, j, queries);
    r.queries = &s.rows;
    r.k += r.self_query;
    r.self_query = false;
    const bool ran = request_check(&s.job, &r) == ACCEL_OK &&
                     request_run(&s.job, &r, ignore_list, NULL) == ACCEL_OK;
    /* A sample's queries lie far apart, and share few leaves. So the more that the tree skips, the
     * more the sample overstates the whole. */
    const double sampled = sample_end(&s, j);
    *seconds = sampled * fmin(fmax(sampled / *seconds, SEARCH_MIN_SHARE), 1);
    return ran;
}

bool search_cost(job *j, const table *queries, const request *r, bool sampled, call_cost *cost)
{
    const accel_index *index = r->index;
    if (r->radii || r->k > SEARCH_MAX_NEIGHBOURS || queries->columns < SEARCH_MIN_COLUMNS)
        return false;
    *cost = (call_cost){0};
    /* An index stays lazy only while its queries are few. */
    if (index->lazy_state)
        return true;
    /* A device has no local transforms, so its filter cannot tell apart the rows that need them. */
    if (index->metric.norm != NORM_L2 || index->tree.local_transforms)
        return false;

    const double count = (double)queries->rows, columns = (double)queries->columns;
    const double values = (double)index->X.rows * columns, word = sizeof(float);
    cost->cpu_seconds = count * values / (TERMS_PER_THREAD_SECOND * j->threads);
    cost->host_seconds =
        count * (SEARCH_QUERY_SECONDS + (double)r->k * columns * SEARCH_TERM_SECONDS) / j->threads;
    cost->device_terms = 2 * count * values; /* two passes over the rows */
    cost->resident_bytes = word * values;
    cost->copied_bytes = word * (values + count * columns);
    return !sampled || sample_search(j, queries, *r, &cost->cpu_seconds);
}
