/* libaccel: machine-learning kernels that give one answer on every device.
 *
 * Inputs are never written to. The caller owns every output buffer; after a failed call its
 * contents are as they were before the call, except where noted. The library never aborts, exits or
 * prints unasked. */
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
    ACCEL_INVALID_ARGUMENT = 1, /* wrong on every device */
    ACCEL_UNSUPPORTED = 2,      /* valid, but this target or release cannot do it */
    ACCEL_NO_SUCH_DEVICE = 3,
    ACCEL_OUT_OF_MEMORY = 4, /* host memory */
    ACCEL_DEVICE_FAILURE = 5,
    ACCEL_CANCELLED = 6,
    ACCEL_BAD_FILE = 7
} accel_status;

/* The library's version, as "major.minor.patch". */
ACCEL_API const char *accel_version(void);

/* A few words for any status; accel_context_error() has the details. */
ACCEL_API const char *accel_status_string(accel_status status);

/* ---- Contexts ------------------------------------------------------------------------------ */

/* Settings, and the outcome of the last call. One thread uses a context at a time. */
typedef struct accel_context accel_context;

/* Cheap, and opens no driver. The defaults come from ACCEL_TARGET, ACCEL_VERBOSE,
 * ACCEL_NUM_THREADS and ACCEL_ISA; a malformed one fails each computation that would use it. */
ACCEL_API accel_status accel_context_create(accel_context **context);
ACCEL_API void accel_context_destroy(accel_context *context);

/* Why the last call failed, or "". Valid until the next call on this context. */
ACCEL_API const char *accel_context_error(const accel_context *context);

typedef enum accel_error_origin {
    ACCEL_ORIGIN_CALL = 0, /* the call itself: its arguments, its files, memory, cancelling */
    ACCEL_ORIGIN_ENVIRONMENT = 1, /* a malformed ACCEL_* variable */
    ACCEL_ORIGIN_DEVICE = 2       /* a device is unusable, cannot do this call, or has failed */
} accel_error_origin;

/* The parts of a failure, for a program that must act on them. */
typedef struct accel_error_info {
    accel_error_origin origin;
    const char *device; /* with ACCEL_ORIGIN_DEVICE, its filter string; otherwise null */
    const char *cause;  /* the text of accel_context_error(), without the device's name */
} accel_error_info;

/* Null unless the last call failed. Valid until the next call on this context. */
ACCEL_API const accel_error_info *accel_context_error_info(const accel_context *context);

/* "auto", "cpu", "gpu", "gpu:N", or "BACKEND:TYPE:N" such as "opencl:gpu:0". Only the spelling is
 * checked here; a missing device is ACCEL_NO_SUCH_DEVICE from the call that needs it. */
ACCEL_API accel_status accel_context_set_target(accel_context *context, const char *target);

/* Whether a call that its named target cannot run goes to the CPU kernels. Off by default. */
ACCEL_API accel_status accel_context_set_host_fallback(accel_context *context, bool allowed);

/* The most threads that a call uses. 0 restores the default: every usable core. */
ACCEL_API accel_status accel_context_set_threads(accel_context *context, int threads);

/* Concurrent calls share the process's threads. A call's own thread always works; others help it
 * only while no more than `threads` are busy in libaccel, callers included. 0 restores the default:
 * every usable core, or the call's own limit if that is higher. */
ACCEL_API accel_status accel_context_set_thread_budget(accel_context *context, int threads);

/* The cores in the calling thread's affinity mask, or fewer under a container's CPU quota. */
ACCEL_API int accel_usable_cores(void);

/* Callbacks run on the thread that made the call, and must not use its context. A null callback
 * switches the feature off. */

typedef enum accel_log_level {
    ACCEL_LOG_INFO = 1, /* one line for each computation */
    ACCEL_LOG_DEBUG = 2 /* also why other devices lost, and where the time went */
} accel_log_level;
typedef void (*accel_log_callback)(void *user, accel_log_level level, const char *line);
ACCEL_API accel_status accel_context_set_log(accel_context *context, accel_log_level level,
                                             accel_log_callback callback, void *user);

typedef enum accel_event {
    ACCEL_EVENT_STARTED = 0,         /* a run has its starting point */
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
/* Computing the objective costs a pass over the data each iteration. */
ACCEL_API accel_status accel_context_set_progress(accel_context *context,
                                                  accel_progress_callback callback, void *user);

/* Asked as a computation starts and about every 50 ms after; true ends it with ACCEL_CANCELLED. */
typedef bool (*accel_cancel_callback)(void *user);
ACCEL_API accel_status accel_context_set_cancel(accel_context *context,
                                                accel_cancel_callback callback, void *user);

/* Where a computation ran, as reported by the code that ran it. */
typedef struct accel_run {
    const char *device;      /* "cpu", or a filter string such as "opencl:gpu:0" */
    const char *description; /* "CPU [cpu, avx2, 8 threads]", "GPU [opencl:gpu:0, Arc A770]" */
    const char *reason;      /* "requested", "no GPU found", ... */
    double seconds;
} accel_run;

/* Null unless the last computation succeeded. Valid until the next one on this context. */
ACCEL_API const accel_run *accel_context_last_run(const accel_context *context);

/* ---- Devices ------------------------------------------------------------------------------- */

typedef struct accel_device {
    const char *filter_string; /* the target that names it */
    const char *name, *vendor, *driver;
    uint64_t memory; /* bytes */
    bool fp64;
    const char *unusable; /* why no call can run on it, or null */
} accel_device;

/* Device 0 is "cpu"; an index past the last gives ACCEL_NO_SUCH_DEVICE. Opens the drivers.
 * `*device` lives as long as the process. */
ACCEL_API accel_status accel_get_device(accel_context *context, size_t index,
                                        const accel_device **device);

/* ---- Data ---------------------------------------------------------------------------------- */

typedef enum accel_type {
    ACCEL_FLOAT32 = 1,
    ACCEL_FLOAT64 = 2
} accel_type;

/* A view of finite, naturally aligned values with at most 2^31 - 1 rows and as many columns.
 * Strides count elements and may be negative; a column stride other than 1 costs a copy. */
typedef struct accel_matrix {
    const void *data;
    accel_type type;
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} accel_matrix;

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

/* Compressed sparse rows. Row i is entries row_starts[i] to row_starts[i + 1] - 1, with strictly
 * increasing column indices; `entries` is the length of `values` and of `indices`. */
typedef struct accel_csr {
    const void *values;
    accel_type type;
    int64_t rows, columns, entries;
    const int64_t *row_starts; /* rows + 1 */
    const int32_t *indices;
} accel_csr;

typedef enum accel_metric {
    ACCEL_EUCLIDEAN = 0,
    ACCEL_MANHATTAN = 1,
    ACCEL_CHEBYSHEV = 2,
    ACCEL_MINKOWSKI = 3,
    ACCEL_COSINE = 4,
    ACCEL_HAVERSINE = 5 /* two columns: latitude and longitude, in radians */
} accel_metric;

/* ---- k-means ------------------------------------------------------------------------------- */

typedef enum accel_kmeans_init {
    ACCEL_KMEANS_PLUS_PLUS = 0, /* greedy k-means++, from `draws` or else from `seed` */
    ACCEL_KMEANS_RANDOM = 1,    /* distinct rows, drawn by weight from `seed` */
    ACCEL_KMEANS_CENTERS = 2,   /* `initial_centers` */
    ACCEL_KMEANS_ROWS = 3       /* `initial_rows` */
} accel_kmeans_init;

typedef struct accel_kmeans_options {
    size_t size;
    int64_t clusters; /* default 8; at most the number of rows */
    int64_t max_iter; /* default 300; 0 returns the starting centres */
    int64_t n_init;   /* default 1; of this many runs, the one of least inertia is kept */
    double tol;       /* default 1e-4; stop when the centres' squared shifts sum to at most this
                         times the mean column variance */
    accel_kmeans_init init;
    uint64_t seed;
    const double *weights;         /* one for each row, or null; negative ones need given starts */
    const double *initial_centers; /* n_init x clusters x columns */
    const int64_t *initial_rows;   /* n_init x clusters */
    /* Numbers in [0, 1) that replace the built-in generator in k-means++. Each run takes one for
     * its first centre, and 2 + floor(ln(clusters)) for each other centre. */
    const double *draws;
    int64_t draw_count;
} accel_kmeans_options;

typedef struct accel_kmeans_summary {
    double inertia;
    double tolerance; /* `tol` times the mean column variance */
    int64_t iterations;
    int64_t distinct_clusters; /* how many labels occur */
} accel_kmeans_summary;

/* Pass sizeof *options: a program built against an older header then keeps working. */
ACCEL_API accel_status accel_kmeans_options_init(accel_kmeans_options *options, size_t size);

/* `centers` receives clusters x columns values of X's type; `labels`, one for each row. `labels`
 * and `summary` may be null. Values so large that squared distances overflow float64 are
 * ACCEL_UNSUPPORTED, here and below, and so is CSR input on any device but "cpu". */
ACCEL_API accel_status accel_kmeans_fit(accel_context *context, const accel_matrix *X,
                                        const accel_kmeans_options *options, void *centers,
                                        int32_t *labels, accel_kmeans_summary *summary);
ACCEL_API accel_status accel_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                            const accel_kmeans_options *options, void *centers,
                                            int32_t *labels, accel_kmeans_summary *summary);

/* Each row's nearest centre (the lowest of equals), and the weighted sum of the squared distances
 * to them. `centers` may be of either type. `weights`, and one of the outputs, may be null. */
ACCEL_API accel_status accel_kmeans_predict(accel_context *context, const accel_matrix *X,
                                            const accel_matrix *centers, const double *weights,
                                            int32_t *labels, double *inertia);
ACCEL_API accel_status accel_kmeans_predict_csr(accel_context *context, const accel_csr *X,
                                                const accel_matrix *centers, const double *weights,
                                                int32_t *labels, double *inertia);

/* `distances` receives rows x clusters values of X's type. They are computed in float64, so this
 * runs on "cpu" under any target that exists. A cancelled call leaves them partly written. */
ACCEL_API accel_status accel_kmeans_transform(accel_context *context, const accel_matrix *X,
                                              const accel_matrix *centers, void *distances);
ACCEL_API accel_status accel_kmeans_transform_csr(accel_context *context, const accel_csr *X,
                                                  const accel_matrix *centers, void *distances);

/* ---- DBSCAN -------------------------------------------------------------------------------- */

typedef struct accel_dbscan_options {
    size_t size;
    double eps;          /* default 0.5; rows at exactly this distance are neighbours */
    int64_t min_samples; /* default 5; a row counts as its own neighbour */
    accel_metric metric;
    double p;              /* default 2; the Minkowski power: at least 1, or INFINITY */
    const double *weights; /* one for each row, of either sign, or null */
    /* Null, or room for all of X in its type. It receives the core rows, packed and in order, and
     * the rest of it is not touched. It needs `is_core`. */
    void *core_rows;
} accel_dbscan_options;

ACCEL_API accel_status accel_dbscan_options_init(accel_dbscan_options *options, size_t size);

/* `labels` receives each row's cluster, or -1 for noise; `is_core`, which may be null, 1 or 0.
 * Clusters are numbered by their lowest core row; a border row joins its lowest adjacent one. */
ACCEL_API accel_status accel_dbscan(accel_context *context, const accel_matrix *X,
                                    const accel_dbscan_options *options, int64_t *labels,
                                    uint8_t *is_core);

/* ---- Nearest neighbours -------------------------------------------------------------------- */

/* Immutable: any threads and contexts may share one, under any target. */
typedef struct accel_index accel_index;

/* Which of two equally distant rows is the nearer, in a search for the k nearest. */
typedef enum accel_tie_order {
    ACCEL_TIES_BY_ROW = 0, /* the lower */
    /* The earlier in one fixed pseudorandom order, so that rows sorted by label favour no label. */
    ACCEL_TIES_SCRAMBLED = 1
} accel_tie_order;

typedef struct accel_index_options {
    size_t size;
    accel_metric metric;
    /* Use X's memory, not a copy. It must then outlast the index, and stay unchanged unless the
     * index is lazy: see accel_index_is_current(). */
    bool borrow;
    double p; /* default 2; the Minkowski power: at least 1, or INFINITY */
    /* Leave the building to a search. Until about 500 queries or 16 searches have been made, each
     * reads all rows instead. The answers are the same, and threads may still share the index. */
    bool lazy;
    /* Optional; its arrays must outlast the index. An index that is not lazy fills them in. A lazy
     * one takes them as a tree over X, and searches that until building pays; until then, it does
     * not check X's values. */
    const struct accel_binary_tree *tree;
    accel_tie_order ties;
} accel_index_options;

ACCEL_API accel_status accel_index_options_init(accel_index_options *options, size_t size);

/* Runs on "cpu" under any target that exists. */
ACCEL_API accel_status accel_index_create(accel_context *context, const accel_matrix *X,
                                          const accel_index_options *options, accel_index **index);
ACCEL_API void accel_index_destroy(accel_index *index);

/* For a lazy index that borrows X, whose values may change between searches. Until it is built, it
 * follows such changes. After that, this reads X and sets `current` to whether a checksum of it is
 * as it was at the build. If not, create the index again. Runs on "cpu" under any target. */
ACCEL_API accel_status accel_index_is_current(accel_context *context, const accel_index *index,
                                              bool *current);

/* In the searches below, `queries` may be of either type. If it is null, each of the index's rows
 * is a query, and is not its own neighbour. Results are written as they are found, so a search that
 * fails part-way leaves its outputs partly written. */

/* Each output receives queries x k values, nearest first. One of them may be null. */
ACCEL_API accel_status accel_index_nearest(accel_context *context, const accel_index *index,
                                           const accel_matrix *queries, int64_t k, int64_t *indices,
                                           double *distances);

typedef enum accel_weighting {
    ACCEL_UNIFORM = 0,
    ACCEL_INVERSE_DISTANCE = 1 /* if some neighbours are at distance 0, only they count, equally */
} accel_weighting;

/* `labels` has one in [0, classes) for each of the index's rows. `predicted` receives the heaviest
 * class among each query's k nearest, the lowest of equals; `probabilities`, queries x classes
 * shares. One of them may be null. */
ACCEL_API accel_status accel_index_classify(accel_context *context, const accel_index *index,
                                            const accel_matrix *queries, int64_t k,
                                            accel_weighting weighting, const int64_t *labels,
                                            int64_t classes, int64_t *predicted,
                                            double *probabilities);

/* `targets` has a row for each of the index's. `predictions` receives the weighted mean of each
 * query's k nearest: queries x targets->columns values. */
ACCEL_API accel_status accel_index_regress(accel_context *context, const accel_index *index,
                                           const accel_matrix *queries, int64_t k,
                                           accel_weighting weighting, const accel_matrix *targets,
                                           double *predictions);

/* A list of neighbours for each query. It does not refer to the index. */
typedef struct accel_lists accel_lists;

typedef enum accel_order {
    ACCEL_BY_ROW = 0,
    ACCEL_BY_DISTANCE = 1 /* and then by row */
} accel_order;

/* Finds the rows at or within a radius. `radius_count` is 1, or the number of queries. */
ACCEL_API accel_status accel_index_within(accel_context *context, const accel_index *index,
                                          const accel_matrix *queries, const double *radii,
                                          int64_t radius_count, accel_order order,
                                          accel_lists **lists);

/* The length of all the lists together. */
ACCEL_API int64_t accel_lists_entries(const accel_lists *lists);

/* Query i's list is entries starts[i] to starts[i + 1] - 1, so `starts` receives queries + 1
 * values. Any output may be null. */
ACCEL_API accel_status accel_lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices,
                                        double *distances);
ACCEL_API void accel_lists_destroy(accel_lists *lists);

/* ---- Trees --------------------------------------------------------------------------------- */

/* Trees see each value of X rounded to float32, and infinity is an error; but see `unrounded`.
 * Categories are not rounded. NaN means missing. */

/* This struct will not change. Nodes with more fields are described by an accel_node_layout. */
typedef struct accel_node {
    int64_t left, right; /* later nodes of the same tree; both -1 in a leaf */
    int64_t feature;     /* -2 in a leaf */
    double threshold;    /* a row goes left if its value is at most this; -2 in a leaf */
    double impurity;
    int64_t rows; /* the distinct training rows that reached it */
    double weight;
    uint8_t missing_left;
} accel_node;

typedef struct accel_tree {
    const accel_node *nodes; /* the root is first; under a layout, a cast of the caller's array */
    const double *values;    /* for each node, outputs x classes shares, or `outputs` means */
    int64_t node_count;
} accel_tree;

/* How a row's leaves become its prediction. Both add in float64, in the order of the trees. */
typedef enum accel_combination {
    ACCEL_MEAN = 0, /* the mean of the leaves' values */
    /* Scores, for one output: one for each class if there are over two, else a single one. A node
     * has one value, and tree t adds `rate` times its leaf's to score t mod their number. */
    ACCEL_BOOSTED = 1
} accel_combination;

/* Up to 255 ascending values of a feature: the edges between its bins, or its categories. */
typedef struct accel_bins {
    int64_t count;
    double values[255];
} accel_bins;

/* Bit i % 32 of word i / 32 stands for a feature's category number i. */
typedef struct accel_category_set {
    uint32_t words[8];
} accel_category_set;

/* Which rows a node sends left, unless their value is missing. A category's *code* is its position,
 * from 0, among its feature's categories. */
typedef enum accel_split_kind {
    ACCEL_SPLIT_NUMERIC = 0, /* those at or under the threshold */
    ACCEL_SPLIT_BITSET = 1,  /* those whose code is in the set; for up to 256 categories */
    /* Those for which lowbias32(code ^ the set's first word) is odd; for up to 2^24 categories.
     * docs/model-file.md defines the hash. */
    ACCEL_SPLIT_HASH = 2,
    ACCEL_SPLIT_LEAF = 3
} accel_split_kind;

/* The nodes of the library's own forests that have categorical features. */
typedef struct accel_categorical_node {
    accel_node node; /* the threshold of a split on categories is 0 */
    accel_category_set categories;
    int8_t split_kind; /* an accel_split_kind */
} accel_categorical_node;

/* A feature's categories. A value that is none of them is missing; it is not rounded first. */
typedef struct accel_category_list {
    int64_t count;        /* at most 2^24; -1 for a numeric feature */
    const double *values; /* ascending; or null for 0 to count - 1, so that X holds codes */
} accel_category_list;

#include "accel_interop.h"

/* A view of some trees. Set `size` to the struct's, and leave unused fields zero. */
typedef struct accel_ensemble {
    size_t size;
    const accel_tree *trees;
    int64_t tree_count;
    int64_t features, outputs;
    int64_t classes; /* the most that any output has; 0 for regression */
    accel_combination combination;
    double rate;         /* boosted only */
    const double *start; /* boosted only: each score before the first tree, or null for zeros */

    /* Histogram boosting's trees are boosted and `unrounded`: they see X as it is, infinity
     * included. */
    bool unrounded;
    /* For nodes with no split kind. Null, or for each feature its categories: null if it is a
     * number. Any other value of such a feature is missing. A split on one sends left the set that
     * its `threshold` numbers. */
    const accel_bins *const *categories;
    const accel_category_set *sets;
    int64_t set_count;
    /* If not null, it replaces the trees' nodes, and their values if a node has only one. */
    accel_node_reader reader;
    const void *user;

    const accel_node_layout *layout; /* of the trees' nodes; null for accel_node */
    /* For nodes with a split kind, which cannot be `unrounded`. One for each feature, or null if
     * all are numeric. A split's kind must suit its feature. */
    const accel_category_list *category_lists;
} accel_ensemble;

/* These two read the trees afresh, and reject a malformed node if they come to it. A call that
 * fails part-way leaves its outputs partly written. */

/* For each row, `values` receives as many shares or means as a node has, or the scores; `classes`,
 * for each output, the class of the first greatest. A single score means class 1 if it is positive,
 * or is zero and the trees are not `unrounded`. One of the two may be null. `starts` is null, or
 * gives boosted trees a `start` for each row. */
ACCEL_API accel_status accel_ensemble_predict(accel_context *context,
                                              const accel_ensemble *ensemble, const accel_matrix *X,
                                              const double *starts, double *values,
                                              int64_t *classes);

/* `leaves` receives tree_count x rows node numbers. */
ACCEL_API accel_status accel_ensemble_apply(accel_context *context, const accel_ensemble *ensemble,
                                            const accel_matrix *X, int64_t *leaves);

/* Writes a model file of the trees alone; accel_model_save() also writes their link and names. It
 * replaces any other at `path` whole or not at all. Saving and loading give ACCEL_BAD_FILE for any
 * fault in a file or in reaching it. */
ACCEL_API accel_status accel_ensemble_save(accel_context *context, const accel_ensemble *ensemble,
                                           const char *path);

/* Owns an ensemble. Immutable: any threads and contexts may share one, under any target. */
typedef struct accel_forest accel_forest;

ACCEL_API accel_status accel_forest_load(accel_context *context, const char *path,
                                         accel_forest **forest);
/* Valid for as long as the forest. Null for a null forest. Its `size` may cover only the fields
 * that it uses, so set that anew in a copy to which you add a `layout`. */
ACCEL_API const accel_ensemble *accel_forest_ensemble(const accel_forest *forest);
ACCEL_API void accel_forest_destroy(accel_forest *forest);

/* ---- Models: trees with their link, labels and names --------------------------------------- */

/* How a boosted model's scores stand to its predictions. A mean of trees has the identity. */
typedef enum accel_link {
    ACCEL_LINK_UNKNOWN = 0,    /* as in files of formats 1 and 2: boosting gives no `values` */
    ACCEL_LINK_IDENTITY = 1,   /* the score, for regression */
    ACCEL_LINK_LOG = 2,        /* exp(score), for regression */
    ACCEL_LINK_LOGIT = 3,      /* 1 / (1 + exp(-score)); of two classes, that of class 1 */
    ACCEL_LINK_HALF_LOGIT = 4, /* the same of twice the score */
    ACCEL_LINK_MULTINOMIAL = 5 /* the softmax of the scores, for over two classes */
} accel_link;

typedef enum accel_label_type {
    ACCEL_LABEL_NONE = 0, /* the list is absent, and its count is 0 */
    ACCEL_LABEL_INTEGER = 1,
    ACCEL_LABEL_BOOLEAN = 2, /* `integers` of 0 and 1 */
    ACCEL_LABEL_REAL = 3,
    ACCEL_LABEL_STRING = 4,
    ACCEL_LABEL_FLOAT32 = 5 /* `reals`, for categories only: text is rounded to float32 to match */
} accel_label_type;

/* What an output's classes, or a feature's codes, stand for. Only the type's own array is used. */
typedef struct accel_labels {
    accel_label_type type;
    int64_t count;
    const int64_t *integers;
    const double *reals;
    const char *const *strings; /* UTF-8 in an export */
} accel_labels;

/* A view of all that a prediction needs. Set `size` to the struct's, and leave unused fields zero;
 * or start from accel_forest_model(). */
typedef struct accel_model {
    size_t size;
    const accel_ensemble *ensemble;
    accel_link link;
    bool refuses_nan; /* and so unknown categories, which are missing values too */
    /* Trees that are not `unrounded` refuse infinity in any feature, whatever this is. */
    bool refuses_infinite_categories;
    /* Null, or for each output its 1 to `classes` labels. */
    const accel_labels *class_labels;
    const char *const *feature_names; /* null, or one for each feature */
    /* Null, or for each feature a distinct string or real for each of its categories, in their
     * order. A null string, or NaN, is the category of nulls, such as Python's None. The list is
     * absent for a numeric feature, and may be for categories that are their own values. */
    const accel_labels *category_labels;
} accel_model;

/* Fills in a view that is valid for as long as the forest. Pass sizeof *model. A fit sets only the
 * ensemble and the link. */
ACCEL_API accel_status accel_forest_model(const accel_forest *forest, accel_model *model,
                                          size_t size);

/* As accel_ensemble_predict(), but it refuses the values of X that the model does, and applies the
 * link. For each row, `values` receives `outputs` predictions, or outputs x classes probabilities;
 * an output with fewer labels has zeros after theirs. `classes` receives each output's predicted
 * class, as an index into its labels. */
ACCEL_API accel_status accel_model_predict(accel_context *context, const accel_model *model,
                                           const accel_matrix *X, const double *starts,
                                           double *values, int64_t *classes);

/* Gives the value of X for a feature's text. Among string categories the text is looked up as it
 * is. Otherwise it must be a number, "true" or "false", or be empty for a missing value; the locale
 * has no effect. Null text is the category of nulls, if there is one. Anything that is none of the
 * feature's `category_labels` gives NaN. */
ACCEL_API accel_status accel_model_encode(accel_context *context, const accel_model *model,
                                          int64_t feature, const char *text, double *value);

/* As accel_ensemble_save(), with all of the model. accel_forest_load() reads it. */
ACCEL_API accel_status accel_model_save(accel_context *context, const accel_model *model,
                                        const char *path);

/* ---- Growing trees ------------------------------------------------------------------------- */

typedef enum accel_criterion {
    ACCEL_GINI = 0, /* for this and the next, y holds class numbers, from 0 */
    ACCEL_ENTROPY = 1,
    ACCEL_SQUARED_ERROR = 2,
    ACCEL_POISSON = 3
} accel_criterion;

typedef enum accel_splitter {
    ACCEL_BEST_SPLITS = 0,
    ACCEL_RANDOM_SPLITS = 1 /* one random threshold for each feature drawn: extra trees */
} accel_splitter;

/* Is shown each tree in turn, once all have grown. Unless they are the caller's, the tree's arrays
 * last only for the call. */
typedef bool (*accel_tree_taker)(void *user, int64_t index, const accel_tree *tree, int64_t depth);

typedef struct accel_forest_options {
    size_t size;
    accel_criterion criterion;
    accel_splitter splitter;
    int64_t classes;        /* default 0: one more than the highest in y */
    int64_t trees;          /* default 100 */
    int64_t bootstrap_rows; /* drawn for each tree, evenly among the rows that have weight;
                               default -1: as many as those are; 0: no bootstrap */
    int64_t max_features;   /* drawn at each node; default 0: the square root of their number for
                               classes, and all of them for regression */
    int64_t max_depth, max_leaf_nodes; /* default 0: no limit. Limited leaves grow best-first */
    int64_t min_samples_split;         /* default 2 */
    int64_t min_samples_leaf;          /* default 1 */
    double min_weight_fraction_leaf, min_impurity_decrease;
    uint64_t seed;
    const double *weights; /* one for each row, none negative, or null */
    /* One of -1, 0 and 1 for each feature, or null: the direction in which a node's first value
     * must follow it. That is the mean of the one output, or the share of class 0 of two. */
    const int8_t *monotonic;
    const accel_columns *columns; /* made from this X, or null */
    /* Each may be null, and cancels the fit by returning false. */
    accel_tree_sampler sampler; /* replaces `seed`, the bootstrap and `weights` */
    accel_tree_taker taker;
    void *user;
    accel_tree_storage storage; /* needs a taker, and a null `forest` */
    /* Of the nodes that `storage` gives and `taker` sees; it needs a null `forest`. Null means
     * accel_node, or accel_categorical_node if a feature is categorical. */
    const accel_node_layout *layout;
    /* Null, or each feature's number of categories: -1 if it is numeric. X then holds a categorical
     * feature's codes, from 0, or NaN. */
    const int64_t *category_counts;
    /* A random split draws the side of missing values before its threshold; by default, after. */
    bool missing_side_first;
    /* X is known to have no infinity. A fit that needs little of X then reads only that part, and
     * rejects an infinity only if it meets one. */
    bool assume_finite;
} accel_forest_options;

ACCEL_API accel_status accel_forest_options_init(accel_forest_options *options, size_t size);

/* `y` has a row for each of X's, and a column for each output. With a taker, `forest` may be
 * null. */
ACCEL_API accel_status accel_forest_fit(accel_context *context, const accel_matrix *X,
                                        const accel_matrix *y, const accel_forest_options *options,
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

typedef struct accel_examples {
    const accel_matrix *X; /* may hold NaN and infinity; no strides cost a copy */
    const double *y;
    const double *weights; /* one for each row, or null */
    /* Null, or rows x scores values that replace the options' `start`: the scores of an earlier
     * model, say. The fitted trees hold only what they add, so give a prediction its starts too. */
    const double *starts;
} accel_examples;

/* A fit so far. All that it points to lasts only for the call. */
typedef struct accel_round {
    int64_t number; /* the rounds done. It begins at 0, and again after a device has failed */
    const accel_ensemble *ensemble;
    /* Score s of a row is at [s x stride + row], counting only the rows of each kind. */
    const double *training_scores, *validation_scores;
    int64_t training_rows, validation_rows, stride;
    double training_loss, validation_loss; /* weighted means, or NaN if not measured */
} accel_round;

/* Returning false ends the fit, which succeeds with the trees so far; before the first, it is
 * cancelled. */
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
    double max_features; /* default 1: the share of its features that a node tries */
    uint64_t seed;
    const double *start; /* one for each score; default null: the constant of least loss */

    int64_t max_bins;           /* default 255, which is the most; missing values get another */
    const uint8_t *categorical; /* a flag for each feature, or null */
    const accel_bins *bins;     /* one for each feature; default null: accel_boosting_bins()'s */
    /* The rows whose quantiles are the edges, unweighted. By default, all training rows with their
     * weights, or 200,000 of them drawn from `seed`. */
    const int64_t *edge_rows;
    int64_t edge_row_count;

    const int8_t *monotonic; /* one of -1, 0 and 1 for each feature, or null; for a single score */
    /* The features split on along any path all lie in one group, or all in none. Group i is
     * group_features[group_starts[i]] up to that of group_starts[i + 1], ascending. */
    const int64_t *group_starts, *group_features;
    int64_t group_count;

    /* Validation rows are other examples, or else some distinct rows of X, held out. */
    const accel_examples *validation;
    const int64_t *held_out;
    int64_t held_out_count;
    /* Stops when the last `patience` losses, on the validation rows if there are any, are none of
     * them lower by over `tol` than the one before. Default 0: never. */
    int64_t patience;
    double tol;          /* default 1e-7 */
    bool measure_losses; /* for the watcher; `patience` and a progress callback imply it */

    accel_round_watcher watcher;   /* may be null */
    accel_feature_sampler sampler; /* replaces `max_features`; may be null */
    void *user;
    /* Of equally good splits of a feature that send missing values left, take the lowest bin; by
     * default the highest. */
    bool lowest_of_equal_bins;
} accel_boosting_options;

ACCEL_API accel_status accel_boosting_options_init(accel_boosting_options *options, size_t size);

/* `bins` receives each feature's edges, or its categories: all its values in X, held out or not.
 * A value is in the first bin whose edge is not below it. Runs on "cpu" under any target. */
ACCEL_API accel_status accel_boosting_bins(accel_context *context, const accel_examples *examples,
                                           const accel_boosting_options *options, accel_bins *bins);

/* Reports each round's training loss as progress. In the trees, a node's `impurity` is the gain of
 * its best split, or -1, and its `weight` is the sum of its hessians. With a watcher, `forest` may
 * be null. */
ACCEL_API accel_status accel_boosting_fit(accel_context *context, const accel_examples *examples,
                                          const accel_boosting_options *options,
                                          accel_forest **forest);

#ifdef __cplusplus
}
#endif

#endif
