/* libaccel: clustering, nearest neighbours, forests and gradient boosting, with the same results on
 * every device.
 *
 * The library never writes to an input. The caller owns every output buffer. A failed call leaves
 * its outputs unchanged, except where noted. The library never aborts or exits, and prints only if
 * ACCEL_VERBOSE is set.
 *
 * Every options struct starts with its size. Call its init function, then change the fields that
 * you need. A field's default is zero or null unless its comment gives another. Output arrays are
 * in row-major order. */
#ifndef ACCEL_H
#define ACCEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define ACCEL_API __attribute__((visibility("default")))
#else
#define ACCEL_API
#endif

typedef enum accel_status {
    ACCEL_OK = 0,
    ACCEL_INVALID_ARGUMENT = 1, /* the call is invalid on every device */
    ACCEL_UNSUPPORTED = 2,      /* valid, but this target or release does not support it */
    ACCEL_NO_SUCH_DEVICE = 3,
    ACCEL_OUT_OF_MEMORY = 4, /* host memory */
    ACCEL_DEVICE_FAILURE = 5,
    ACCEL_CANCELLED = 6,
    ACCEL_BAD_FILE = 7
} accel_status;

/* The library's version, as "major.minor.patch". */
ACCEL_API const char *accel_version(void);

/* Returns a short description of a status. accel_context_error() gives the details. */
ACCEL_API const char *accel_status_string(accel_status status);

/* ---- Contexts ------------------------------------------------------------------------------ */

/* A context holds settings, and the outcome of the last call. Only one thread at a time may use a
 * context. */
typedef struct accel_context accel_context;

/* Creates a context. This is cheap, and loads no GPU driver. The defaults come from ACCEL_TARGET,
 * ACCEL_VERBOSE, ACCEL_NUM_THREADS and ACCEL_ISA. If one is malformed, each computation that would
 * use it fails. */
ACCEL_API accel_status accel_context_create(accel_context **context);
ACCEL_API void accel_context_destroy(accel_context *context);

/* Returns the last call's error message, or "" if it succeeded. The text is valid until the next
 * call on this context. */
ACCEL_API const char *accel_context_error(const accel_context *context);

typedef enum accel_error_origin {
    ACCEL_ORIGIN_CALL = 0,        /* the call's arguments or files, memory, or cancellation */
    ACCEL_ORIGIN_ENVIRONMENT = 1, /* a malformed ACCEL_* variable */
    ACCEL_ORIGIN_DEVICE = 2       /* a device is unusable, cannot do this call, or has failed */
} accel_error_origin;

/* The last error, split into fields so that a program need not parse the message. */
typedef struct accel_error_info {
    accel_error_origin origin;
    const char *device; /* with ACCEL_ORIGIN_DEVICE, its filter string; otherwise null */
    const char *cause;  /* the text of accel_context_error(), without the device's name */
} accel_error_info;

/* Returns null unless the last call failed. Valid until the next call on this context. */
ACCEL_API const accel_error_info *accel_context_error_info(const accel_context *context);

/* Sets where computations run: "auto", "cpu", "gpu", "gpu:N", or a device's *filter string*,
 * "BACKEND:TYPE:N", such as "opencl:gpu:0". Only the spelling is checked here. If the device does
 * not exist, the computation that needs it returns ACCEL_NO_SUCH_DEVICE. */
ACCEL_API accel_status accel_context_set_target(accel_context *context, const char *target);

/* If allowed, a computation that cannot run on its target runs on the CPU. Off by default. */
ACCEL_API accel_status accel_context_set_host_fallback(accel_context *context, bool allowed);

/* Sets the maximum number of threads for a call. 0 restores the default: every usable core. */
ACCEL_API accel_status accel_context_set_threads(accel_context *context, int threads);

/* Limits the threads that concurrent calls use in total. The calling thread always works on its own
 * call. Worker threads join it only while at most `threads` threads, callers included, are busy in
 * libaccel. 0 restores the default: every usable core, or the call's own limit if that is
 * higher. */
ACCEL_API accel_status accel_context_set_thread_budget(accel_context *context, int threads);

/* Returns the number of cores in the calling thread's affinity mask, or a container's CPU quota if
 * that is lower. */
ACCEL_API int accel_usable_cores(void);

/* Callbacks run on the thread that made the call, and must not use its context. A null callback
 * switches the feature off. */

typedef enum accel_log_level {
    ACCEL_LOG_INFO = 1, /* one line for each computation */
    ACCEL_LOG_DEBUG = 2 /* also how the device was chosen, and timings */
} accel_log_level;
typedef void (*accel_log_callback)(void *user, accel_log_level level, const char *line);
ACCEL_API accel_status accel_context_set_log(accel_context *context, accel_log_level level,
                                             accel_log_callback callback, void *user);

typedef enum accel_event {
    ACCEL_EVENT_STARTED = 0,         /* a run has been initialised (k-means has `n_init` runs) */
    ACCEL_EVENT_ITERATION = 1,       /* `value` is the objective: for k-means, the inertia */
    ACCEL_EVENT_STABLE = 2,          /* the run ended because nothing changed */
    ACCEL_EVENT_WITHIN_TOLERANCE = 3 /* the run ended because the change, `value`, is <= `limit` */
} accel_event;
typedef struct accel_progress {
    accel_event event;      /* later releases may add events: ignore unknown ones */
    int64_t run, iteration; /* both from 0 */
    double value, limit;
} accel_progress;
typedef void (*accel_progress_callback)(void *user, const accel_progress *progress);
/* With a progress callback, each iteration costs an extra pass over the data for the objective. */
ACCEL_API accel_status accel_context_set_progress(accel_context *context,
                                                  accel_progress_callback callback, void *user);

/* Called when a computation starts, and then about every 50 ms. Returning true ends the computation
 * with ACCEL_CANCELLED. */
typedef bool (*accel_cancel_callback)(void *user);
ACCEL_API accel_status accel_context_set_cancel(accel_context *context,
                                                accel_cancel_callback callback, void *user);

/* Where a computation ran, why it ran there, and how long it took. */
typedef struct accel_run {
    const char *device;      /* "cpu", or a filter string such as "opencl:gpu:0" */
    const char *description; /* "CPU [cpu, avx2, 8 threads]", "GPU [opencl:gpu:0, Arc A770]" */
    const char *reason;      /* "requested", "no GPU found", ... */
    double seconds;
} accel_run;

/* Returns null unless the last computation succeeded. Valid until the next one on this context. */
ACCEL_API const accel_run *accel_context_last_run(const accel_context *context);

/* ---- Devices ------------------------------------------------------------------------------- */

typedef struct accel_device {
    const char *filter_string; /* pass this as a target to use the device */
    const char *name, *vendor, *driver;
    uint64_t memory; /* bytes */
    bool fp64;
    const char *unusable; /* why no call can run on it, or null */
} accel_device;

/* Describes a device. Device 0 is "cpu", and a higher index loads the GPU drivers. An index past
 * the last device gives ACCEL_NO_SUCH_DEVICE. `*device` is valid for the life of the process. */
ACCEL_API accel_status accel_get_device(accel_context *context, size_t index,
                                        const accel_device **device);

/* ---- Data ---------------------------------------------------------------------------------- */

typedef enum accel_type {
    ACCEL_FLOAT32 = 1,
    ACCEL_FLOAT64 = 2
} accel_type;

/* A view of a dense matrix, with at most 2^31 - 1 rows and at most as many columns. The values must
 * be aligned for their type, and finite except where noted. Strides count elements, and may be
 * negative. If the column stride is not 1, the library copies the matrix. */
typedef struct accel_matrix {
    const void *data;
    accel_type type;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} accel_matrix;

/* These two return a view of a contiguous, row-major array. */
static inline accel_matrix accel_matrix_f32(const float *data, int64_t rows, int64_t columns)
{
    accel_matrix view = {data, ACCEL_FLOAT32, rows, columns, columns, 1};
    return view;
}

static inline accel_matrix accel_matrix_f64(const double *data, int64_t rows, int64_t columns)
{
    accel_matrix view = {data, ACCEL_FLOAT64, rows, columns, columns, 1};
    return view;
}

/* A view of a matrix in compressed sparse row (CSR) form. Row i has the entries row_starts[i] to
 * row_starts[i + 1] - 1, with strictly increasing column indices; `entries` is the length of
 * `values` and of `indices`. The values must be finite, and may include zeros.
 *
 * Functions that take sparse input run only on "cpu", and return ACCEL_UNSUPPORTED if they would
 * have to run on another device. */
typedef struct accel_csr {
    const void *values;
    accel_type type;
    int64_t rows, columns, entries;
    const int64_t *row_starts; /* rows + 1 */
    const int32_t *indices;
} accel_csr;

/* The same in compressed sparse column (CSC) form, where `indices` holds row numbers. */
typedef struct accel_csc {
    const void *values;
    accel_type type;
    int64_t rows, columns, entries;
    const int64_t *column_starts; /* columns + 1 */
    const int32_t *indices;
} accel_csc;

/* Sparse rows take the Euclidean, Manhattan and cosine metrics; others give ACCEL_UNSUPPORTED. */
typedef enum accel_metric {
    ACCEL_EUCLIDEAN = 0,
    ACCEL_MANHATTAN = 1,
    ACCEL_CHEBYSHEV = 2,
    ACCEL_MINKOWSKI = 3,
    ACCEL_COSINE = 4,
    ACCEL_HAVERSINE = 5, /* two columns: latitude and longitude, in radians */
    /* X is square, and holds the distances between its rows. A query holds its distance to each of
     * those rows. None may be negative. A CSR matrix is a *graph*: only its stored entries can be
     * neighbours, a row's may be in any order, and the first of equal ones wins. Only on "cpu". */
    ACCEL_PRECOMPUTED = 6
} accel_metric;

/* ---- k-means ------------------------------------------------------------------------------- */

typedef enum accel_kmeans_init {
    ACCEL_KMEANS_PLUS_PLUS = 0, /* greedy k-means++, from `draws` or else from `seed` */
    ACCEL_KMEANS_RANDOM = 1,    /* distinct rows, sampled by weight using `seed` */
    ACCEL_KMEANS_CENTERS = 2,   /* `initial_centers` */
    ACCEL_KMEANS_ROWS = 3       /* `initial_rows` */
} accel_kmeans_init;

typedef struct accel_kmeans_options {
    size_t size;
    int64_t clusters; /* default 8; at most the number of rows */
    int64_t max_iter; /* default 300; 0 returns the starting centres */
    int64_t n_init;   /* default 1; the run with the lowest inertia is kept */
    double tol;       /* default 1e-4; stop when the centres' squared shifts sum to at most this
                         times the mean column variance */
    accel_kmeans_init init;
    uint64_t seed;
    /* Sample weights: one for each row, or null. Negative ones need `initial_centers` or
     * `initial_rows`. */
    const double *weights;
    const double *initial_centers; /* n_init x clusters x columns */
    const int64_t *initial_rows;   /* n_init x clusters */
    /* Numbers in [0, 1) that replace the built-in generator in k-means++. Each run takes one for
     * its first centre, and 2 + floor(ln(clusters)) for each other centre. */
    const double *draws;
    int64_t draw_count;
    /* The candidates that k-means++ tries for each centre after the first, and so its draws for
     * each. Default 0: 2 + floor(ln(clusters)). More than 32 is ACCEL_UNSUPPORTED. */
    int64_t local_trials;
    bool absolute_tol; /* `tol` is not multiplied by the variance */
} accel_kmeans_options;

typedef struct accel_kmeans_summary {
    double inertia;
    double tolerance; /* `tol` times the mean column variance */
    int64_t iterations;
    int64_t distinct_clusters; /* the number of clusters that are not empty */
} accel_kmeans_summary;

/* Fills in the defaults. Pass sizeof *options, here and to the other init functions, so that your
 * program keeps working when a later release adds fields. */
ACCEL_API accel_status accel_kmeans_options_init(accel_kmeans_options *options, size_t size);

/* Fits k-means. `centers` receives clusters x columns values of X's type, and `labels` receives one
 * label for each row. `labels` and `summary` may be null.
 *
 * All k-means functions return ACCEL_UNSUPPORTED if the values are so large that squared distances
 * overflow float64. */
ACCEL_API accel_status accel_kmeans_fit(accel_context *context, const accel_matrix *X,
                                        const accel_kmeans_options *options, void *centers,
                                        int32_t *labels, accel_kmeans_summary *summary);
ACCEL_API accel_status accel_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                            const accel_kmeans_options *options, void *centers,
                                            int32_t *labels, accel_kmeans_summary *summary);

/* Writes the index of each row's nearest centre to `labels`; a tie goes to the lowest index.
 * `inertia` receives the weighted sum of the squared distances to those centres. `centers` may be
 * float32 or float64. `weights` may be null, and so may one of the two outputs. */
ACCEL_API accel_status accel_kmeans_predict(accel_context *context, const accel_matrix *X,
                                            const accel_matrix *centers, const double *weights,
                                            int32_t *labels, double *inertia);
ACCEL_API accel_status accel_kmeans_predict_csr(accel_context *context, const accel_csr *X,
                                                const accel_matrix *centers, const double *weights,
                                                int32_t *labels, double *inertia);

/* Writes the distance from each row to each centre: rows x clusters values of X's type. They are
 * computed in float64, so this always runs on "cpu", though the target must exist. A cancelled call
 * leaves `distances` partly written. */
ACCEL_API accel_status accel_kmeans_transform(accel_context *context, const accel_matrix *X,
                                              const accel_matrix *centers, void *distances);
ACCEL_API accel_status accel_kmeans_transform_csr(accel_context *context, const accel_csr *X,
                                                  const accel_matrix *centers, void *distances);

/* Writes the numbers of the `clusters` rows that k-means++ chooses as starting centres. It uses the
 * options' `clusters`, `seed`, `weights`, `draws` and `local_trials`. */
ACCEL_API accel_status accel_kmeans_plusplus(accel_context *context, const accel_matrix *X,
                                             const accel_kmeans_options *options, int64_t *rows);
ACCEL_API accel_status accel_kmeans_plusplus_csr(accel_context *context, const accel_csr *X,
                                                 const accel_kmeans_options *options,
                                                 int64_t *rows);

/* Which cluster bisecting k-means splits next. */
typedef enum accel_bisecting_strategy {
    ACCEL_BIGGEST_INERTIA = 0,
    ACCEL_LARGEST_CLUSTER = 1
} accel_bisecting_strategy;

/* Starts from one cluster, and splits one in two by k-means until there are `clusters`. Those
 * splits use the other options; `init` must be ACCEL_KMEANS_PLUS_PLUS or ACCEL_KMEANS_RANDOM,
 * without `draws`. The outputs are as for accel_kmeans_fit(), and `inertia` may be null. A row's
 * label is the cluster that the splits left it in, which need not have the nearest centre. */
ACCEL_API accel_status accel_bisecting_kmeans_fit(accel_context *context, const accel_matrix *X,
                                                  const accel_kmeans_options *options,
                                                  accel_bisecting_strategy strategy, void *centers,
                                                  int32_t *labels, double *inertia);
ACCEL_API accel_status accel_bisecting_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                                      const accel_kmeans_options *options,
                                                      accel_bisecting_strategy strategy,
                                                      void *centers, int32_t *labels,
                                                      double *inertia);

/* ---- Mini-batch k-means -------------------------------------------------------------------- */

typedef struct accel_minibatch_options {
    size_t size;
    int64_t clusters;   /* default 8; at most the number of rows */
    int64_t batch_rows; /* default 1024; drawn by weight, with replacement */
    int64_t max_iter;   /* default 100: the most rows to draw, as a multiple of X's */
    /* Default 10: stop after this many steps without a lower moving average of the batches'
     * inertia. 0 never stops early. */
    int64_t max_no_improvement;
    /* Default 0.01. Now and then, a centre whose count is under this share of the highest moves to
     * a row of the batch. */
    double reassignment_ratio;
    uint64_t seed;
    const double *weights; /* one for each row, none negative, or null */
} accel_minibatch_options;

ACCEL_API accel_status accel_minibatch_options_init(accel_minibatch_options *options, size_t size);

/* Fits k-means by steps on random batches, starting from k-means++ on a sample. The outputs are as
 * for accel_kmeans_fit(). If `labels` and `inertia` are both null, the last pass is skipped. */
ACCEL_API accel_status accel_minibatch_kmeans_fit(accel_context *context, const accel_matrix *X,
                                                  const accel_minibatch_options *options,
                                                  void *centers, int32_t *labels, double *inertia);
ACCEL_API accel_status accel_minibatch_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                                      const accel_minibatch_options *options,
                                                      void *centers, int32_t *labels,
                                                      double *inertia);

/* One step, with X as the batch: each centre becomes the weighted mean of itself and of the rows
 * that are nearest to it. `centers` has clusters x columns values of X's type. `counts` has the
 * weight that each centre has absorbed so far: zeros at first. The call updates both, or neither if
 * it fails. `inertia` receives the batch's, before the update; it and `weights` may be null. */
ACCEL_API accel_status accel_minibatch_kmeans_step(accel_context *context, const accel_matrix *X,
                                                   const double *weights, int64_t clusters,
                                                   void *centers, double *counts, double *inertia);
ACCEL_API accel_status accel_minibatch_kmeans_step_csr(accel_context *context, const accel_csr *X,
                                                       const double *weights, int64_t clusters,
                                                       void *centers, double *counts,
                                                       double *inertia);

/* ---- DBSCAN -------------------------------------------------------------------------------- */

typedef struct accel_dbscan_options {
    size_t size;
    double eps;          /* default 0.5; rows at exactly this distance are neighbours */
    int64_t min_samples; /* default 5; a row counts as its own neighbour */
    accel_metric metric;
    double p;              /* default 2; the Minkowski power: at least 1, or INFINITY */
    const double *weights; /* one for each row, or null; may be negative */
    /* Optional output, as large as X and of X's type. The core rows are written to its start, in
     * order, and the rest is left unchanged. Requires the `is_core` output, and a dense X. */
    void *core_rows;
} accel_dbscan_options;

ACCEL_API accel_status accel_dbscan_options_init(accel_dbscan_options *options, size_t size);

/* Runs DBSCAN. `labels` receives each row's cluster, or -1 for noise. `is_core`, which may be null,
 * receives 1 for a core row and 0 for any other. Clusters are numbered in the order of their first
 * core rows. A border row joins the lowest-numbered cluster that reaches it.
 *
 * Precomputed distances need not be symmetric: row i of X gives the rows that i reaches. A row is
 * its own neighbour unless its distance to itself is stored, and is over `eps`. */
ACCEL_API accel_status accel_dbscan(accel_context *context, const accel_matrix *X,
                                    const accel_dbscan_options *options, int64_t *labels,
                                    uint8_t *is_core);
ACCEL_API accel_status accel_dbscan_csr(accel_context *context, const accel_csr *X,
                                        const accel_dbscan_options *options, int64_t *labels,
                                        uint8_t *is_core);

/* ---- Nearest neighbours -------------------------------------------------------------------- */

/* An index for searching the rows of a matrix. It is immutable, so threads and contexts may share
 * it, with any targets. A search on a device leaves the rows there for the next, until the index is
 * destroyed or another call needs the memory. */
typedef struct accel_index accel_index;

/* How a search for the k nearest rows breaks ties between equal distances. */
typedef enum accel_tie_order {
    ACCEL_TIES_BY_ROW = 0, /* the lower row number wins */
    /* A fixed pseudorandom order decides, so that data sorted by label favours no label. */
    ACCEL_TIES_SCRAMBLED = 1
} accel_tie_order;

typedef struct accel_index_options {
    size_t size;
    accel_metric metric;
    /* Use X's memory instead of copying it. X must then outlive the index, and must not change
     * unless it holds dense rows and the index is lazy: see accel_index_is_current(). */
    bool borrow;
    double p; /* default 2; the Minkowski power: at least 1, or INFINITY */
    /* Put off building the index. Searches use brute force until there have been about 500 queries
     * or 16 searches (fewer for sparse rows), and then one builds it. The results are the same, and
     * threads may still share the index. */
    bool lazy;
    /* An optional k-d tree or ball tree (see accel_interop.h), whose arrays must outlive the index.
     * If the index is not lazy, it writes a tree into them. If it is lazy, they must already hold a
     * tree over X. The index then searches that tree until building its own is worthwhile, and does
     * not check X's values before then. Only for dense rows. */
    const struct accel_binary_tree *tree;
    accel_tie_order ties;
    const double *weights; /* one for each row, or null; copied, and used only for densities */
} accel_index_options;

ACCEL_API accel_status accel_index_options_init(accel_index_options *options, size_t size);

/* Creates an index over the rows of X. Always runs on "cpu", though the target must exist. */
ACCEL_API accel_status accel_index_create(accel_context *context, const accel_matrix *X,
                                          const accel_index_options *options, accel_index **index);
/* The same for sparse rows, whose index is an inverted index. */
ACCEL_API accel_status accel_index_create_csr(accel_context *context, const accel_csr *X,
                                              const accel_index_options *options,
                                              accel_index **index);
ACCEL_API void accel_index_destroy(accel_index *index);

/* Checks whether a lazy index that borrows X still matches X, which may change between searches. An
 * index that is not yet built always does. For one that is built, this compares a checksum of X
 * with the one taken at the build. If `current` is false, create the index again. Always runs on
 * "cpu". */
ACCEL_API accel_status accel_index_is_current(accel_context *context, const accel_index *index,
                                              bool *current);

/* In the searches below, `queries` may be float32 or float64, and dense or CSR, whichever the
 * indexed rows are. If it is null, each indexed row is a
 * query, and does not count as its own neighbour. Results are written as they are found, so a
 * search that fails may leave its outputs partly written. */

/* Finds each query's k nearest rows. Each output receives queries x k values, nearest first. One of
 * the two may be null. */
ACCEL_API accel_status accel_index_nearest(accel_context *context, const accel_index *index,
                                           const accel_matrix *queries, int64_t k, int64_t *indices,
                                           double *distances);
ACCEL_API accel_status accel_index_nearest_csr(accel_context *context, const accel_index *index,
                                               const accel_csr *queries, int64_t k,
                                               int64_t *indices, double *distances);

typedef enum accel_weighting {
    ACCEL_UNIFORM = 0,
    ACCEL_INVERSE_DISTANCE = 1 /* neighbours at distance 0 share all the weight */
} accel_weighting;

/* Classifies each query by a weighted vote of its k nearest rows. `labels` gives each indexed row's
 * class, in [0, classes). `predicted` receives the class with the most weight; a tie goes to the
 * lowest class. `probabilities` receives queries x classes fractions of the weight. One of the two
 * outputs may be null. */
ACCEL_API accel_status accel_index_classify(accel_context *context, const accel_index *index,
                                            const accel_matrix *queries, int64_t k,
                                            accel_weighting weighting, const int64_t *labels,
                                            int64_t classes, int64_t *predicted,
                                            double *probabilities);
ACCEL_API accel_status accel_index_classify_csr(accel_context *context, const accel_index *index,
                                                const accel_csr *queries, int64_t k,
                                                accel_weighting weighting, const int64_t *labels,
                                                int64_t classes, int64_t *predicted,
                                                double *probabilities);

/* Predicts the weighted mean of the targets of each query's k nearest rows. `targets` has a row for
 * each indexed row. `predictions` receives queries x targets->columns values. */
ACCEL_API accel_status accel_index_regress(accel_context *context, const accel_index *index,
                                           const accel_matrix *queries, int64_t k,
                                           accel_weighting weighting, const accel_matrix *targets,
                                           double *predictions);
ACCEL_API accel_status accel_index_regress_csr(accel_context *context, const accel_index *index,
                                               const accel_csr *queries, int64_t k,
                                               accel_weighting weighting,
                                               const accel_matrix *targets, double *predictions);

/* The result of a radius search: a list of neighbours for each query. It may outlive the index. */
typedef struct accel_lists accel_lists;

typedef enum accel_order {
    ACCEL_BY_ROW = 0,
    ACCEL_BY_DISTANCE = 1, /* and then by row */
    ACCEL_ROWS_ONLY = 2    /* by row, and without distances, which is faster for long lists */
} accel_order;

/* Finds the rows at or within a radius of each query. `radius_count` is 1 for a shared radius, or
 * else the number of queries. Free `*lists` with accel_lists_destroy(). */
ACCEL_API accel_status accel_index_within(accel_context *context, const accel_index *index,
                                          const accel_matrix *queries, const double *radii,
                                          int64_t radius_count, accel_order order,
                                          accel_lists **lists);
ACCEL_API accel_status accel_index_within_csr(accel_context *context, const accel_index *index,
                                              const accel_csr *queries, const double *radii,
                                              int64_t radius_count, accel_order order,
                                              accel_lists **lists);

/* Returns the total length of the lists. */
ACCEL_API int64_t accel_lists_entries(const accel_lists *lists);

/* Copies the lists out, end to end. Query i's list has the entries starts[i] to starts[i + 1] - 1,
 * so `starts` receives queries + 1 values. Any output may be null, and `distances` must be with
 * ACCEL_ROWS_ONLY. */
ACCEL_API accel_status accel_lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices,
                                        double *distances);
ACCEL_API void accel_lists_destroy(accel_lists *lists);

/* Counts the rows at or within a radius of each query, with `radii` as above. This and
 * accel_index_density() need dense rows and queries, and a metric other than cosine. They always
 * run on "cpu", and build the index if it is lazy. A failure may leave the output partly written.
 */
ACCEL_API accel_status accel_index_count(accel_context *context, const accel_index *index,
                                         const accel_matrix *queries, const double *radii,
                                         int64_t radius_count, int64_t *counts);

/* ---- Kernel density ------------------------------------------------------------------------ */

/* Functions of r, the distance over the bandwidth. All but the Gaussian and the exponential are 0
 * unless r is under 1. */
typedef enum accel_kernel {
    ACCEL_GAUSSIAN = 0,     /* exp(-r^2 / 2) */
    ACCEL_TOPHAT = 1,       /* 1 */
    ACCEL_EPANECHNIKOV = 2, /* 1 - r^2 */
    ACCEL_EXPONENTIAL = 3,  /* exp(-r) */
    ACCEL_LINEAR = 4,       /* 1 - r */
    ACCEL_COSINE_KERNEL = 5 /* cos(pi r / 2) */
} accel_kernel;

typedef struct accel_density_options {
    size_t size;
    accel_kernel kernel;
    /* Give the weighted sum of the kernel itself. Otherwise that is divided by the total weight,
     * and by the kernel's integral under the Euclidean metric. */
    bool unnormalized;
    double bandwidth; /* default 1 */
    /* A density may be out by atol + rtol x itself. The defaults of 0 allow 1e-9 x itself. */
    double atol, rtol;
} accel_density_options;

ACCEL_API accel_status accel_density_options_init(accel_density_options *options, size_t size);

/* Estimates the density of the indexed rows at each query, and writes its logarithm. The index's
 * weights must be finite, at least 0, and not all 0. */
ACCEL_API accel_status accel_index_density(accel_context *context, const accel_index *index,
                                           const accel_matrix *queries,
                                           const accel_density_options *options,
                                           double *log_densities);

/* ---- HDBSCAN ------------------------------------------------------------------------------- */

/* A single-linkage tree over some rows has one merge fewer, in order of distance. Its nodes under
 * the number of rows are the rows, and merge i makes node rows + i. */
typedef struct accel_merge {
    int64_t left, right;
    double distance;
    int64_t size; /* in rows */
} accel_merge;

/* An edge of a spanning tree, between two rows. */
typedef struct accel_edge {
    int64_t from, to;
    double distance;
} accel_edge;

typedef enum accel_cluster_selection {
    ACCEL_EXCESS_OF_MASS = 0,
    ACCEL_LEAF_CLUSTERS = 1
} accel_cluster_selection;

/* The fields up to `alpha` are scikit-learn's parameters of the same names. */
typedef struct accel_hdbscan_options {
    size_t size;
    int64_t min_cluster_size; /* default 5 */
    int64_t min_samples;      /* a row counts as its own neighbour; 0 for min_cluster_size */
    int64_t max_cluster_size; /* 0 for no limit */
    double cluster_selection_epsilon;
    accel_cluster_selection cluster_selection_method;
    bool allow_single_cluster;
    double alpha; /* default 1; it divides the distances between rows, but not the core distances */
    accel_metric metric;
    double p;               /* default 2; the Minkowski power: at least 1, or INFINITY */
    double *core_distances; /* optional output, for each row */
    accel_merge *linkage;   /* optional output: the tree of the mutual reachability distances */
    /* Optional outputs: the rows - 1 edges of the minimum spanning tree, and whether they are those
     * that Prim's algorithm adds from row 0, in order. They are if many of X's distances tie. */
    accel_edge *spanning_tree;
    bool *is_prim_order;
} accel_hdbscan_options;

ACCEL_API accel_status accel_hdbscan_options_init(accel_hdbscan_options *options, size_t size);

/* Runs HDBSCAN. `labels` receives each row's cluster, or -1 for noise. `probabilities`, which may
 * be null, receives the strength of its membership. Both may be null if only the linkage is wanted.
 *
 * Precomputed distances must be symmetric, and a graph connected. A row's distance to itself counts
 * towards `min_samples` only if it is stored. */
ACCEL_API accel_status accel_hdbscan(accel_context *context, const accel_matrix *X,
                                     const accel_hdbscan_options *options, int64_t *labels,
                                     double *probabilities);
ACCEL_API accel_status accel_hdbscan_csr(accel_context *context, const accel_csr *X,
                                         const accel_hdbscan_options *options, int64_t *labels,
                                         double *probabilities);

/* The next three always run on "cpu". This one selects clusters from a linkage over `rows` rows, as
 * accel_hdbscan() does. It ignores `min_samples`, and the options from `alpha` on. */
ACCEL_API accel_status accel_hdbscan_select(accel_context *context, const accel_merge *linkage,
                                            int64_t rows, const accel_hdbscan_options *options,
                                            int64_t *labels, double *probabilities);

/* Labels the clusters that the merges under `distance` make. Smaller ones than `min_cluster_size`
 * are noise. */
ACCEL_API accel_status accel_hdbscan_cut(accel_context *context, const accel_merge *linkage,
                                         int64_t rows, double distance, int64_t min_cluster_size,
                                         int64_t *labels);

/* Finds each cluster's centres, with its rows weighted by their probabilities: their mean, and the
 * row whose mean distance to them is least. Each output receives clusters x X->columns values, and
 * may be null. Of the options, it reads only the metric and `p`. */
ACCEL_API accel_status accel_hdbscan_centers(accel_context *context, const accel_matrix *X,
                                             const accel_hdbscan_options *options,
                                             const int64_t *labels, const double *probabilities,
                                             int64_t clusters, double *centroids, double *medoids);

/* ---- OPTICS -------------------------------------------------------------------------------- */

/* These are scikit-learn's parameters of the same names. */
typedef struct accel_optics_options {
    size_t size;
    int64_t min_samples; /* default 5; a row counts as its own neighbour */
    double max_eps;      /* default INFINITY */
    accel_metric metric;
    double p; /* default 2; the Minkowski power: at least 1, or INFINITY */
    /* The rest are for accel_optics_xi(), which also reads `min_samples`. */
    double xi;                   /* default 0.05; under 1 */
    int64_t min_cluster_size;    /* 0 for min_samples */
    bool predecessor_correction; /* default true */
} accel_optics_options;

ACCEL_API accel_status accel_optics_options_init(accel_optics_options *options, size_t size);

/* The caller's arrays, each as long as there are rows. Distances are rounded to 15 decimal places,
 * and are INFINITY where they are not defined. */
typedef struct accel_optics_graph {
    int64_t *ordering; /* the rows in cluster order; the other arrays are by row */
    double *core_distances, *reachability;
    int64_t *predecessor; /* the row that gave the reachability, or -1 */
} accel_optics_graph;

/* Runs OPTICS, and fills in `graph`. A call that fails may leave it partly written. With
 * precomputed distances, a row's distance to itself counts towards `min_samples` only if it is
 * stored. */
ACCEL_API accel_status accel_optics(accel_context *context, const accel_matrix *X,
                                    const accel_optics_options *options,
                                    const accel_optics_graph *graph);
ACCEL_API accel_status accel_optics_csr(accel_context *context, const accel_csr *X,
                                        const accel_optics_options *options,
                                        const accel_optics_graph *graph);

/* The next two label each row with its cluster, or -1 for noise, and always run on "cpu".
 * A call that is cancelled may leave its outputs partly written.
 *
 * This one finds nested clusters, and labels the innermost. `hierarchy`, which may be null,
 * receives the first and last place in the ordering of up to `*count` clusters. `*count` then
 * receives the number that there are, which may be more. `count` may be null if `hierarchy` is. */
ACCEL_API accel_status accel_optics_xi(accel_context *context, const accel_optics_graph *graph,
                                       int64_t rows, const accel_optics_options *options,
                                       int64_t *labels, int64_t *hierarchy, int64_t *count);

/* This one gives DBSCAN's clusters for an `eps` of at most `max_eps`, apart from some border rows.
 */
ACCEL_API accel_status accel_optics_dbscan(accel_context *context, const accel_optics_graph *graph,
                                           int64_t rows, double eps, int64_t *labels);

/* ---- Silhouette ---------------------------------------------------------------------------- */

typedef struct accel_silhouette_options {
    size_t size;
    accel_metric metric;
    double p; /* default 2; the Minkowski power: at least 1, or INFINITY */
} accel_silhouette_options;

ACCEL_API accel_status accel_silhouette_options_init(accel_silhouette_options *options,
                                                     size_t size);

/* Writes each row's silhouette coefficient, to within 1e-9. Their mean is the silhouette score.
 * Labels are any numbers that fit in an int32_t. There must be at least two different ones, and
 * fewer than there are rows. A distance that a graph lacks counts as 0. Always runs on "cpu". */
ACCEL_API accel_status accel_silhouette(accel_context *context, const accel_matrix *X,
                                        const int64_t *labels,
                                        const accel_silhouette_options *options, double *samples);
ACCEL_API accel_status accel_silhouette_csr(accel_context *context, const accel_csr *X,
                                            const int64_t *labels,
                                            const accel_silhouette_options *options,
                                            double *samples);

/* ---- Imputation ---------------------------------------------------------------------------- */

typedef struct accel_impute_options {
    size_t size;
    int64_t k;        /* default 5 */
    bool by_distance; /* weigh donors by 1 / distance; any at distance 0 share all the weight */
} accel_impute_options;

ACCEL_API accel_status accel_impute_options_init(accel_impute_options *options, size_t size);

/* Writes X to `imputed`, as rows x columns values of X's type, with each NaN replaced by the mean
 * of its `k` nearest donors: the rows of `fitted` that have a value in its column. The distance is
 * the root mean square difference over the columns that both rows have. If no donor shares a column
 * with the row, all count equally. A column without donors keeps its NaN.
 *
 * Infinity is rejected, and a value beyond 1e140 is ACCEL_UNSUPPORTED. `imputed` must not overlap
 * the inputs; a cancelled call leaves it partly written. This always runs on "cpu". */
ACCEL_API accel_status accel_knn_impute(accel_context *context, const accel_matrix *X,
                                        const accel_matrix *fitted,
                                        const accel_impute_options *options, void *imputed);

/* ---- Trees --------------------------------------------------------------------------------- */

/* Trees round each value of X to float32, and reject infinity, unless the ensemble is `unrounded`.
 * Categories are never rounded. NaN means a missing value.
 *
 * A sparse X gives the result of its dense copy, but may not hold NaN. It is ACCEL_UNSUPPORTED with
 * categories, and with an ensemble that is `unrounded` or has a `reader`. Fitting reads CSC and
 * predicting reads CSR, so each converts the other form. */

/* A tree's node. This struct will never change: use an accel_node_layout to describe nodes that
 * have more fields. */
typedef struct accel_node {
    int64_t left, right; /* the children, which come later in the tree; both -1 in a leaf */
    int64_t feature;     /* -2 in a leaf */
    double threshold;    /* a row goes left if its value is at most this; -2 in a leaf */
    double impurity;
    int64_t rows; /* the number of distinct training rows that reached it */
    double weight;
    uint8_t missing_left;
} accel_node;

typedef struct accel_tree {
    const accel_node *nodes; /* the root is first; with a layout, cast your own array */
    const double *values; /* per node: class fractions (outputs x classes), or each output's mean */
    int64_t node_count;
} accel_tree;

/* How the leaves that a row reaches are combined. Sums are in float64, in the order of the
 * trees. */
typedef enum accel_combination {
    ACCEL_MEAN = 0, /* the mean of the leaves' values */
    /* Boosting's raw scores, for a single output. There is one score for each class if there are
     * more than two classes, and otherwise one score. Each node has one value. Tree t adds `rate`
     * times its leaf's value to score number (t mod the number of scores). */
    ACCEL_BOOSTED = 1
} accel_combination;

/* One feature's bin edges, or its categories: up to 255 values, in ascending order. */
typedef struct accel_bins {
    int64_t count;
    double values[255];
} accel_bins;

/* A bitset of one feature's categories. Category i is bit i % 32 of word i / 32. */
typedef struct accel_category_set {
    uint32_t words[8];
} accel_category_set;

/* Which rows a node sends left. (`missing_left` decides for missing values.) A category's *code* is
 * its position, from 0, among its feature's categories. */
typedef enum accel_split_kind {
    ACCEL_SPLIT_NUMERIC = 0, /* those at or under the threshold */
    ACCEL_SPLIT_BITSET = 1,  /* those whose code is in the set; for up to 256 categories */
    /* Those for which lowbias32(code ^ the set's first word) is odd; for up to 2^24 categories.
     * docs/model-file.md defines the hash. */
    ACCEL_SPLIT_HASH = 2,
    ACCEL_SPLIT_LEAF = 3
} accel_split_kind;

/* The node type of a fitted or loaded forest that has `category_lists`. */
typedef struct accel_categorical_node {
    accel_node node; /* the threshold of a split on categories is 0 */
    accel_category_set categories;
    int8_t split_kind; /* an accel_split_kind */
} accel_categorical_node;

/* One feature's categories. Values of X are compared with them without rounding, and a value that
 * matches none counts as missing. */
typedef struct accel_category_list {
    int64_t count;        /* at most 2^24; -1 for a numeric feature */
    const double *values; /* ascending; or null for 0 to count - 1, so that X holds codes */
} accel_category_list;

/* Node layouts, and the other types that only bindings to other libraries need. */
#include "accel_interop.h"

/* A view of one or more trees. Set `size` to the size of the struct, and leave unused fields
 * zero. */
typedef struct accel_ensemble {
    size_t size;
    const accel_tree *trees;
    int64_t tree_count;
    int64_t features, outputs;
    int64_t classes; /* the maximum over the outputs; 0 for regression */
    accel_combination combination;
    double rate;         /* boosted only */
    const double *start; /* boosted only: each score before the first tree, or null for zeros */

    /* The trees compare X's values in float64, without rounding them, and accept infinity. This is
     * for boosted trees, and histogram boosting sets it. */
    bool unrounded;
    /* Categories for nodes that have no split kind, as in histogram boosting. Null, or a pointer
     * for each feature: to its categories, or null if it is numeric. A value that is not among its
     * feature's categories counts as missing. In a split on such a feature, `threshold` is an index
     * into `sets`, and that set's categories go left. */
    const accel_bins *const *categories;
    const accel_category_set *sets;
    int64_t set_count;
    /* Optional. It supplies the nodes in place of the trees' `nodes` arrays. If nodes have only one
     * value each, it supplies the values too. It receives `user`. */
    accel_node_reader reader;
    const void *user;

    const accel_node_layout *layout; /* of the trees' nodes; null for accel_node */
    /* Categories for nodes that have a split kind; such trees cannot be `unrounded`. One list for
     * each feature, or null if all are numeric. Splits must be numeric on numeric features, and by
     * bitset or hash on the others. */
    const accel_category_list *category_lists;
} accel_ensemble;

/* The next two functions read the trees anew in each call, and reject any malformed node that they
 * reach. A call that fails may leave its outputs partly written. A device keeps a copy of the trees
 * for as long as it has room, and uses it while a hash of their contents is unchanged. Each call on
 * a device hashes all the trees, unless they are an accel_forest's. */

/* Predicts without a link function. For each row, `values` receives the mean of its leaves' values,
 * or its raw scores if the trees are boosted. `classes` receives, for each output, the class with
 * the greatest value; a tie goes to the lowest class. One of the two may be null.
 *
 * A single score means class 1 if it is positive. A score of zero means class 1 too, unless the
 * trees are `unrounded`. `starts` is null, or gives each row its own initial scores in place of the
 * ensemble's `start`. */
ACCEL_API accel_status accel_ensemble_predict(accel_context *context,
                                              const accel_ensemble *ensemble, const accel_matrix *X,
                                              const double *starts, double *values,
                                              int64_t *classes);
ACCEL_API accel_status accel_ensemble_predict_csr(accel_context *context,
                                                  const accel_ensemble *ensemble,
                                                  const accel_csr *X, const double *starts,
                                                  double *values, int64_t *classes);
ACCEL_API accel_status accel_ensemble_predict_csc(accel_context *context,
                                                  const accel_ensemble *ensemble,
                                                  const accel_csc *X, const double *starts,
                                                  double *values, int64_t *classes);

/* Finds the leaf that each row reaches in each tree. `leaves` receives tree_count x rows node
 * indices. */
ACCEL_API accel_status accel_ensemble_apply(accel_context *context, const accel_ensemble *ensemble,
                                            const accel_matrix *X, int64_t *leaves);
ACCEL_API accel_status accel_ensemble_apply_csr(accel_context *context,
                                                const accel_ensemble *ensemble, const accel_csr *X,
                                                int64_t *leaves);
ACCEL_API accel_status accel_ensemble_apply_csc(accel_context *context,
                                                const accel_ensemble *ensemble, const accel_csc *X,
                                                int64_t *leaves);

/* Writes the trees to a model file. Use accel_model_save() to include the link function, labels and
 * names. An existing file at `path` is replaced atomically. Saving and loading return
 * ACCEL_BAD_FILE if the file is invalid or cannot be accessed. */
ACCEL_API accel_status accel_ensemble_save(accel_context *context, const accel_ensemble *ensemble,
                                           const char *path);

/* A fitted or loaded model, which owns its trees. It is immutable, so threads and contexts may
 * share it, with any targets. */
typedef struct accel_forest accel_forest;

ACCEL_API accel_status accel_forest_load(accel_context *context, const char *path,
                                         accel_forest **forest);
/* Returns a view of the forest's trees that is valid as long as the forest is, or null if `forest`
 * is null. The view's `size` may cover only the fields in use, so set `size` again if you copy the
 * view and add a `layout`. */
ACCEL_API const accel_ensemble *accel_forest_ensemble(const accel_forest *forest);
ACCEL_API void accel_forest_destroy(accel_forest *forest);

/* ---- Models: trees with their link, labels and names --------------------------------------- */

/* The link function, which turns a boosted model's raw scores into predictions. Averaged trees use
 * the identity. */
typedef enum accel_link {
    ACCEL_LINK_UNKNOWN = 0,     /* file formats 1 and 2: asking for boosted `values` fails */
    ACCEL_LINK_IDENTITY = 1,    /* the score, for regression */
    ACCEL_LINK_LOG = 2,         /* exp(score), for regression */
    ACCEL_LINK_LOGIT = 3,       /* 1 / (1 + exp(-score)): the probability of class 1 */
    ACCEL_LINK_HALF_LOGIT = 4,  /* 1 / (1 + exp(-2 score)) */
    ACCEL_LINK_MULTINOMIAL = 5, /* the softmax of the scores, for over two classes */
    ACCEL_LINK_ISOLATION = 6    /* -(2^-score), for an isolation forest: lower is more unusual */
} accel_link;

typedef enum accel_label_type {
    ACCEL_LABEL_NONE = 0, /* the list is absent, and its count is 0 */
    ACCEL_LABEL_INTEGER = 1,
    ACCEL_LABEL_BOOLEAN = 2, /* `integers` of 0 and 1 */
    ACCEL_LABEL_REAL = 3,
    ACCEL_LABEL_STRING = 4,
    ACCEL_LABEL_FLOAT32 = 5 /* `reals`, for categories only: text is rounded to float32 to match */
} accel_label_type;

/* The labels of an output's classes, or of a feature's categories. Only the array that matches
 * `type` is used. */
typedef struct accel_labels {
    accel_label_type type;
    int64_t count;
    const int64_t *integers;
    const double *reals;
    const char *const *strings; /* UTF-8, in models exported from Python */
} accel_labels;

/* A view of a whole model. Set `size` to the size of the struct and leave unused fields zero, or
 * start from accel_forest_model(). */
typedef struct accel_model {
    size_t size;
    const accel_ensemble *ensemble;
    accel_link link;
    bool refuses_nan; /* this also refuses unknown categories, which count as missing */
    /* Matters only for `unrounded` trees. Other trees always refuse infinity, in any feature. */
    bool refuses_infinite_categories;
    /* Null, or a list for each output, with between 1 and `classes` labels. */
    const accel_labels *class_labels;
    const char *const *feature_names; /* null, or one for each feature */
    /* Null, or a list for each feature, with a distinct string or real for each of its categories,
     * in order. A null string or NaN labels the null category, such as Python's None. A numeric
     * feature's list is ACCEL_LABEL_NONE. A categorical feature's may be too, if its categories are
     * their own labels. */
    const accel_labels *category_labels;
} accel_model;

/* Fills in a view that is valid as long as the forest is. Pass sizeof *model. For a forest from a
 * fit, only the ensemble and the link are set. */
ACCEL_API accel_status accel_forest_model(const accel_forest *forest, accel_model *model,
                                          size_t size);

/* Like accel_ensemble_predict(), but applies the link function, and rejects the values of X that
 * the model refuses. For each row, `values` receives `outputs` predictions, or outputs x classes
 * probabilities; an output with fewer classes is padded with zeros. `classes` receives each
 * output's predicted class, as an index into its labels. */
ACCEL_API accel_status accel_model_predict(accel_context *context, const accel_model *model,
                                           const accel_matrix *X, const double *starts,
                                           double *values, int64_t *classes);
ACCEL_API accel_status accel_model_predict_csr(accel_context *context, const accel_model *model,
                                               const accel_csr *X, const double *starts,
                                               double *values, int64_t *classes);
ACCEL_API accel_status accel_model_predict_csc(accel_context *context, const accel_model *model,
                                               const accel_csc *X, const double *starts,
                                               double *values, int64_t *classes);

/* Converts a feature's text, such as a CSV field, to the value to put in X. If the feature has
 * string categories, the text is looked up unchanged. Otherwise it must be a number, "true",
 * "false", or empty for a missing value; the locale has no effect. Null text means the null
 * category, if there is one. Text that matches none of the feature's `category_labels` gives
 * NaN. */
ACCEL_API accel_status accel_model_encode(accel_context *context, const accel_model *model,
                                          int64_t feature, const char *text, double *value);

/* Like accel_ensemble_save(), but writes the whole model. accel_forest_load() reads it back. */
ACCEL_API accel_status accel_model_save(accel_context *context, const accel_model *model,
                                        const char *path);

/* ---- Growing trees ------------------------------------------------------------------------- */

typedef enum accel_criterion {
    ACCEL_GINI = 0, /* for this and the next, y holds class numbers, from 0 */
    ACCEL_ENTROPY = 1,
    ACCEL_SQUARED_ERROR = 2,
    ACCEL_POISSON = 3,
    /* A node's value is its weighted median. Only on "cpu", and without categories. */
    ACCEL_ABSOLUTE_ERROR = 4
} accel_criterion;

typedef enum accel_splitter {
    ACCEL_BEST_SPLITS = 0,
    ACCEL_RANDOM_SPLITS = 1 /* one random threshold for each feature drawn: extra trees */
} accel_splitter;

/* A callback that receives each tree in order, once all have been grown. The tree's arrays are
 * valid only during the callback, unless they came from `storage`. */
typedef bool (*accel_tree_taker)(void *user, int64_t index, const accel_tree *tree, int64_t depth);

typedef struct accel_forest_options {
    size_t size;
    accel_criterion criterion;
    accel_splitter splitter;
    int64_t classes; /* default 0: one more than the highest in y */
    int64_t trees;   /* default 100 */
    /* The size of each tree's bootstrap sample, drawn uniformly from the rows with nonzero weight.
     * Default -1: the number of those rows. 0: no bootstrap. */
    int64_t bootstrap_rows;
    /* The number of features drawn at each node. Default 0: the square root of the number of
     * features for classification, and all of them for regression. */
    int64_t max_features;
    /* Default 0: no limit. With `max_leaf_nodes`, trees grow best-first. */
    int64_t max_depth, max_leaf_nodes;
    int64_t min_samples_split; /* default 2 */
    int64_t min_samples_leaf;  /* default 1 */
    double min_weight_fraction_leaf, min_impurity_decrease;
    uint64_t seed;
    const double *weights; /* one for each row, none negative, or null */
    /* Monotonic constraints: null, or for each feature -1 (decreasing), 0 (none) or 1 (increasing).
     * They constrain a node's first value: the mean of a single output, or the fraction of class 0
     * of two classes. */
    const int8_t *monotonic;
    const accel_columns *columns; /* made from this X, or null */
    /* Optional callbacks, which receive `user`. Each cancels the fit by returning false. */
    accel_tree_sampler sampler; /* replaces `seed`, the bootstrap and `weights` */
    accel_tree_taker taker;
    void *user;
    accel_tree_storage storage; /* requires `taker`, and a null `forest` */
    /* The layout of the nodes that `storage` provides and `taker` receives. Requires a null
     * `forest`. Null means accel_node, or accel_categorical_node if a feature is categorical. */
    const accel_node_layout *layout;
    /* Null, or each feature's number of categories: -1 if it is numeric. X then holds a categorical
     * feature's codes, from 0, or NaN. */
    const int64_t *category_counts;
    /* Whether a random split draws the side for missing values before its threshold. By default it
     * draws it afterwards. */
    bool missing_side_first;
    /* Promises that X has no infinity. A fit that needs only a small part of X then skips the check
     * of the rest, and rejects an infinity only if it reads one. */
    bool assume_finite;
} accel_forest_options;

ACCEL_API accel_status accel_forest_options_init(accel_forest_options *options, size_t size);

/* Fits a forest, or a single tree. `y` has a row for each row of X, and a column for each output.
 * `forest` may be null if `taker` is set. */
ACCEL_API accel_status accel_forest_fit(accel_context *context, const accel_matrix *X,
                                        const accel_matrix *y, const accel_forest_options *options,
                                        accel_forest **forest);
ACCEL_API accel_status accel_forest_fit_csr(accel_context *context, const accel_csr *X,
                                            const accel_matrix *y,
                                            const accel_forest_options *options,
                                            accel_forest **forest);
ACCEL_API accel_status accel_forest_fit_csc(accel_context *context, const accel_csc *X,
                                            const accel_matrix *y,
                                            const accel_forest_options *options,
                                            accel_forest **forest);

/* ---- Isolation forests --------------------------------------------------------------------- */

typedef struct accel_isolation_options {
    size_t size;
    int64_t trees;       /* default 100 */
    int64_t sample_rows; /* default 256: the distinct rows of each tree, or all if X has fewer */
    uint64_t seed;
} accel_isolation_options;

ACCEL_API accel_status accel_isolation_options_init(accel_isolation_options *options, size_t size);

/* Fits an isolation forest. Its trees are ACCEL_BOOSTED, with path lengths as values, so pass
 * accel_forest_model()'s view to accel_model_predict() for scores from -1 to 0. Only the sampled
 * rows are read. Random splits need no search, so this always runs on "cpu". */
ACCEL_API accel_status accel_isolation_forest_fit(accel_context *context, const accel_matrix *X,
                                                  const accel_isolation_options *options,
                                                  accel_forest **forest);
ACCEL_API accel_status accel_isolation_forest_fit_csr(accel_context *context, const accel_csr *X,
                                                      const accel_isolation_options *options,
                                                      accel_forest **forest);

/* ---- Histogram gradient boosting ----------------------------------------------------------- */

typedef enum accel_loss {
    ACCEL_LOSS_SQUARED = 0,
    ACCEL_LOSS_ABSOLUTE = 1,
    ACCEL_LOSS_QUANTILE = 2,
    ACCEL_LOSS_POISSON = 3, /* for this and the next, a score is the logarithm of a prediction */
    ACCEL_LOSS_GAMMA = 4,
    ACCEL_LOSS_LOG = 5 /* y holds class numbers, from 0 */
} accel_loss;

/* Rows and their targets, for training or for validation. */
typedef struct accel_examples {
    const accel_matrix *X; /* may hold NaN and infinity; never copied for its strides */
    const double *y;
    const double *weights; /* one for each row, or null */
    /* Null, or rows x scores initial scores that replace the options' `start`, such as an earlier
     * model's scores. The fitted trees hold only what they add to these, so pass `starts` when you
     * predict too. */
    const double *starts;
} accel_examples;

/* The state of a fit after a boosting round. Its pointers are valid only during the callback. */
typedef struct accel_round {
    int64_t number; /* the rounds done; starts at 0, and restarts if a device fails */
    const accel_ensemble *ensemble;
    /* Score s of a row is at [s x stride + row]. Training rows and validation rows are each
     * numbered from 0. */
    const double *training_scores, *validation_scores;
    int64_t training_rows, validation_rows, stride;
    double training_loss, validation_loss; /* weighted means, or NaN if not measured */
} accel_round;

/* A callback that runs before the first round and after each one. Returning false stops the fit,
 * which then succeeds with the trees so far. If there are none yet, the fit is cancelled. */
typedef bool (*accel_round_watcher)(void *user, const accel_round *round);

typedef struct accel_boosting_options {
    size_t size;
    accel_loss loss;
    double quantile;          /* default 0.5; for ACCEL_LOSS_QUANTILE */
    int64_t classes;          /* default 0: one more than the highest in y, and at least 2 */
    int64_t rounds;           /* default 100; each grows a tree for each score */
    double rate;              /* default 0.1 */
    int64_t max_leaf_nodes;   /* default 31; 0: no limit */
    int64_t max_depth;        /* default 0: no limit */
    int64_t min_samples_leaf; /* default 20 */
    double l2_regularization;
    double max_features; /* default 1; the fraction of the features that a node tries */
    uint64_t seed;
    const double *start; /* one for each score; default null: the best constant */

    int64_t max_bins;           /* default and maximum 255; missing values get an extra bin */
    const uint8_t *categorical; /* a flag for each feature, or null */
    const accel_bins *bins;     /* one for each feature, or null to use accel_boosting_bins() */
    /* The rows whose unweighted quantiles become the bin edges. By default the edges come from all
     * training rows with their weights, or from a sample of 200,000 drawn using `seed`. */
    const int64_t *edge_rows;
    int64_t edge_row_count;

    const int8_t *monotonic; /* null, or -1, 0 or 1 for each feature; needs a single score */
    /* Interaction constraints. The features on any path from the root must all be in one group, or
     * all be in no group. Group i is group_features[group_starts[i]] to
     * group_features[group_starts[i + 1] - 1], in ascending order. */
    const int64_t *group_starts, *group_features;
    int64_t group_count;

    /* Validation data: either separate examples, or distinct rows of X to hold out of training. */
    const accel_examples *validation;
    const int64_t *held_out;
    int64_t held_out_count;
    /* Early stopping. The fit stops when none of the last `patience` losses is more than `tol`
     * below the loss just before them. It uses the validation loss if there is validation data, and
     * otherwise the training loss. Default 0: never stop early. */
    int64_t patience;
    double tol;          /* default 1e-7 */
    bool measure_losses; /* for `watcher`; `patience` and a progress callback imply it */

    accel_round_watcher watcher;   /* may be null */
    accel_feature_sampler sampler; /* replaces `max_features`; may be null */
    void *user;
    /* Breaks ties between a feature's splits that send missing values left: the lowest bin wins. By
     * default the highest does. */
    bool lowest_of_equal_bins;
    /* Gives `watcher` null for the rows' scores. A device then need not send them after each
     * round. */
    bool watcher_skips_scores;
} accel_boosting_options;

ACCEL_API accel_status accel_boosting_options_init(accel_boosting_options *options, size_t size);

/* Computes the bins that a fit would use. `bins` receives each feature's edges, or, for a
 * categorical feature, all its values in X, held-out rows included. A value falls in the first bin
 * whose edge is at least that value. Always runs on "cpu". */
ACCEL_API accel_status accel_boosting_bins(accel_context *context, const accel_examples *examples,
                                           const accel_boosting_options *options, accel_bins *bins);

/* Fits histogram gradient boosting. The progress callback receives each round's training loss. In
 * the fitted trees, a node's `impurity` is the gain of its best split, or -1, and its `weight` is
 * the sum of its hessians. `forest` may be null if `watcher` is set. */
ACCEL_API accel_status accel_boosting_fit(accel_context *context, const accel_examples *examples,
                                          const accel_boosting_options *options,
                                          accel_forest **forest);

#ifdef __cplusplus
}
#endif

#endif
