/* Bisecting k-means for C programs. The Python adapter leaves this loop to scikit-learn's code, for
 * its random draws and its tree of splits. */
#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/kmeans/problem.h"
#include "libaccel/core/sparse.h"

/* What decides whether a cluster is split next. */
typedef struct {
    int64_t rows, weighted_rows; /* it can be split if it has two rows with weight */
    double inertia;
} cluster_size;

typedef struct {
    kmeans_problem problem;
    const accel_kmeans_options *options;
    char *centers;
    size_t centre_bytes;
    int32_t *labels;
    cluster_size *sizes;
} bisection;

/* Runs k-means on a cluster's rows. The first part keeps the cluster's number. If there are two,
 * the second gets `added`. */
static accel_status split(bisection *b, arena *memory, int32_t cluster, int32_t added)
{
    const kmeans_problem *p = &b->problem;
    const int64_t count = b->sizes[cluster].rows;
    const int32_t numbers[] = {cluster, added};
    int32_t *rows = arena_alloc(memory, count + 1, sizeof *rows);
    int32_t *sides = arena_alloc(memory, count, sizeof *sides);
    double *weights = arena_alloc(memory, count, sizeof *weights);
    char *centers = arena_alloc(memory, 2, b->centre_bytes);
    TRY(job_check_memory(p->job, memory));
    for (int32_t row = 0, at = 0; row < p->X->rows; row++) {
        rows[at] = row;
        at += b->labels[row] == cluster;
    }
    for (int64_t i = 0; i < count; i++)
        weights[i] = weight_of(&p->weights, rows[i]);

    table X = *p->X, given;
    if (count < X.rows)
        TRY(table_take_rows(p->job, memory, p->X, rows, count, &X));
    accel_kmeans_options options = *b->options;
    options.clusters = added == cluster ? 1 : 2;
    options.weights = options.weights ? weights : NULL;
    options.seed = random_bits(options.seed, (uint64_t)added);
    TRY(kmeans_fit(p->job, &X, &options, centers, sides, NULL));

    const accel_matrix view = centers_view(&X, centers, options.clusters);
    centres found;
    TRY(table_from_matrix(p->job, memory, "centers", &view, &given));
    TRY(centres_load(p->job, memory, &X, &given, &found));
    for (int64_t side = 0; side < options.clusters; side++) {
        memcpy(b->centers + (size_t)numbers[side] * b->centre_bytes,
               centers + (size_t)side * b->centre_bytes, b->centre_bytes);
        b->sizes[numbers[side]] = (cluster_size){0};
    }
    for (int64_t i = 0; i < count; i++) {
        b->labels[rows[i]] = numbers[sides[i]];
        cluster_size *size = &b->sizes[numbers[sides[i]]];
        size->rows++;
        size->weighted_rows += weights[i] > 0;
        size->inertia += weights[i] * centres_distance(p->job, &X, i, &found, sides[i]);
    }
    return ACCEL_OK;
}

/* Returns the first cluster of highest score that can be split, or -1. */
static int32_t choose_cluster(const bisection *b, int32_t count, accel_bisecting_strategy strategy)
{
    int32_t best = -1;
    double highest = -1;
    for (int32_t cluster = 0; cluster < count; cluster++) {
        const cluster_size size = b->sizes[cluster];
        const double score = strategy == ACCEL_LARGEST_CLUSTER ? (double)size.rows : size.inertia;
        if (size.weighted_rows >= 2 && score > highest) {
            highest = score;
            best = cluster;
        }
    }
    return best;
}

static accel_status split_all(bisection *b, arena *memory, accel_bisecting_strategy strategy)
{
    const kmeans_problem *p = &b->problem;
    b->centers = arena_alloc(memory, p->clusters, b->centre_bytes);
    b->labels = arena_alloc_zeroed(memory, p->X->rows, sizeof *b->labels);
    b->sizes = arena_alloc(memory, p->clusters, sizeof *b->sizes);
    TRY(job_check_memory(p->job, memory));
    b->sizes[0] = (cluster_size){.rows = p->X->rows};
    /* The first pass finds the mean of the single cluster. */
    for (int32_t added = 0; added < p->clusters; added++) {
        const int32_t cluster = added ? choose_cluster(b, added, strategy) : 0;
        if (cluster < 0)
            return job_reject(p->job, "fewer rows than clusters have positive weights");
        arena scratch = {0};
        const accel_status status = split(b, &scratch, cluster, added);
        arena_release(&scratch);
        TRY(status);
    }
    return ACCEL_OK;
}

accel_status bisecting_fit(job *j, const table *X, const accel_kmeans_options *options,
                           accel_bisecting_strategy strategy, void *centers, int32_t *labels,
                           double *inertia)
{
    if (!centers)
        return job_reject(j, "centers is null");
    if ((unsigned)strategy > ACCEL_LARGEST_CLUSTER)
        return job_reject(j, "strategy is unknown: %d", (int)strategy);
    if ((unsigned)options->init > ACCEL_KMEANS_RANDOM || options->draws)
        return job_reject(j, "init must be k-means++ or random, without draws");
    bisection b = {.options = options, .centre_bytes = (size_t)X->columns * type_bytes(X->type)};
    TRY(problem_init_for_fit(&b.problem, j, X, options));
    arena memory = {0};
    const accel_status status = split_all(&b, &memory, strategy);
    if (status == ACCEL_OK) {
        memcpy(centers, b.centers, (size_t)options->clusters * b.centre_bytes);
        if (labels)
            memcpy(labels, b.labels, (size_t)X->rows * sizeof *labels);
        double total = 0;
        for (int64_t cluster = 0; cluster < options->clusters; cluster++)
            total += b.sizes[cluster].inertia;
        if (inertia)
            *inertia = total;
    }
    arena_release(&memory);
    return status;
}
