"""libaccel's C API, over the buffer protocol.

A computation takes its settings and the data, releases the GIL, writes into the caller's
C-contiguous outputs, and returns where it ran with its scalar results. Nothing is converted: each
buffer must have the element type and length that accel.h asks for.
"""

from collections.abc import Callable
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The fields of accel_shard, in order, with its row ranges as bytes.
_Shard: TypeAlias = tuple[
    int,
    int,
    Callable[[int, memoryview], None],
    Callable[[int, memoryview], Callable[[], None]],
    bytes,
    int,
    int,
    bool,
]
_Settings: TypeAlias = tuple[
    str,  # the target
    bool,  # whether the call may fall back to the CPU kernels
    tuple[int, int],  # the thread limit and budget; 0 keeps libaccel's default
    bool | bytearray,  # whether to run signal handlers; or a flag that ends the call once it is set
    bool,  # whether Python's log replaces libaccel's
    Callable[[str], object] | None,  # takes the DEBUG lines, if it does
    _Shard | None,
]
_Run: TypeAlias = tuple[str, str, str]  # device, description, reason
_Floats: TypeAlias = NDArray[np.floating[Any]]
_Csr: TypeAlias = tuple[_Floats, NDArray[np.int32], NDArray[np.int64], int]
_Csc: TypeAlias = _Csr  # that of its transpose

VERSION: Final[str]

EUCLIDEAN: Final[int]
MANHATTAN: Final[int]
CHEBYSHEV: Final[int]
MINKOWSKI: Final[int]
COSINE: Final[int]
HAVERSINE: Final[int]
PRECOMPUTED: Final[int]

BY_ROW: Final[int]
BY_DISTANCE: Final[int]
ROWS_ONLY: Final[int]

GAUSSIAN: Final[int]
TOPHAT: Final[int]
EPANECHNIKOV: Final[int]
EXPONENTIAL: Final[int]
LINEAR: Final[int]
COSINE_KERNEL: Final[int]

GINI: Final[int]
ENTROPY: Final[int]
SQUARED_ERROR: Final[int]
POISSON: Final[int]
ABSOLUTE_ERROR: Final[int]
BEST_SPLITS: Final[int]
RANDOM_SPLITS: Final[int]

SUM_INT64: Final[int]
SUM_FLOAT64: Final[int]
MAX_FLOAT64: Final[int]
OR_BYTES: Final[int]

LOSS_SQUARED: Final[int]
LOSS_ABSOLUTE: Final[int]
LOSS_QUANTILE: Final[int]
LOSS_POISSON: Final[int]
LOSS_GAMMA: Final[int]
LOSS_LOG: Final[int]
EVENT_STARTED: Final[int]
EVENT_ITERATION: Final[int]
EVENT_STABLE: Final[int]
EVENT_WITHIN_TOLERANCE: Final[int]

def check_target(target: str, /) -> None:
    """Raise ValueError for a misspelt target."""

def devices() -> list[tuple[str, str, str, str, int, bool, str | None]]:
    """Return the fields of a `Device` for each device."""

def usable_cores() -> int: ...
def kmeans_fit(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    centers: _Floats,
    labels: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    clusters: int,
    max_iter: int,
    n_init: int,
    tol: float,
    progress: Callable[[int, int, float, float], object] | None = None,
    draws: NDArray[np.float64] | None = None,
    initial_rows: NDArray[np.int64] | None = None,
    initial_centers: NDArray[np.float64] | None = None,
    absolute_tol: bool = False,
) -> tuple[_Run, tuple[float, float, int, int]]:
    """Return the inertia, the tolerance, the iterations and the number of distinct labels.

    Give exactly one of `draws`, `initial_rows` and `initial_centers`. `progress` takes the event,
    iteration, value and limit.
    """

def kmeans_predict(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    centers: _Floats,
    labels: NDArray[np.int32] | None = None,
    weights: NDArray[np.float64] | None = None,
    with_inertia: bool = False,
) -> tuple[_Run, float]: ...
def kmeans_plusplus(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    rows: NDArray[np.int64],
    weights: NDArray[np.float64] | None,
    draws: NDArray[np.float64],
    local_trials: int,
) -> tuple[_Run, None]: ...
def minibatch_step(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    weights: NDArray[np.float64] | None,
    centers: _Floats,
    counts: NDArray[np.float64],
) -> tuple[_Run, float]: ...
def knn_impute(
    settings: _Settings, X: _Floats, /, fitted: _Floats, imputed: _Floats, k: int, by_distance: bool
) -> tuple[_Run, None]: ...
def kmeans_transform(
    settings: _Settings, X: _Floats | _Csr, /, centers: _Floats, distances: _Floats
) -> tuple[_Run, None]: ...
def columns_create(settings: _Settings, X: _Floats | _Csc, /) -> tuple[_Run, object]: ...
def forest_fit(
    settings: _Settings,
    X: _Floats | _Csc,
    /,
    y: _Floats,
    columns: object,
    rules: tuple[
        int,
        int,
        int,
        int,
        int,
        int,
        int,
        float,
        float,
        NDArray[np.uint8] | None,
        NDArray[np.int64] | None,
        bool,
    ],
    trees: int,
    sample: Callable[[int], tuple[NDArray[np.float64], int]],
    layout: tuple[type, int, int, int, int] | None,
    node_layout: tuple[float, ...],
    make_tree: Callable[..., object],
    on_tree: Callable[[int, Any], object],
    classes: int,
) -> tuple[_Run, None]: ...
def dbscan(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    labels: NDArray[np.int64],
    is_core: NDArray[np.uint8],
    weights: NDArray[np.float64] | None,
    eps: float,
    min_samples: int,
    metric: int,
    p: float,
    core_rows: _Floats | None = None,
) -> tuple[_Run, None]: ...

# An index, which keeps X alive. With `self_query` its own rows are the queries, not X.
_Index: TypeAlias = object
_Lists: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64] | None]

_Doubles: TypeAlias = NDArray[np.float64]
_Rows: TypeAlias = NDArray[np.int64]
# Each feature's accel_bins, max_bins, a flag for each categorical feature, edge_rows and held_out.
_Binning: TypeAlias = tuple[NDArray[np.int64], int, NDArray[np.uint8], _Rows | None, _Rows | None]
# y, weights and starts.
_Targets: TypeAlias = tuple[_Doubles, _Doubles | None, _Doubles | None]

def boosting_bins(
    settings: _Settings, X: _Floats, /, weights: _Doubles | None, binning: _Binning
) -> tuple[_Run, None]: ...
def boosting_fit(
    settings: _Settings,
    X: _Floats,
    /,
    targets: _Targets,
    validation: tuple[_Floats, _Targets] | None,
    binning: _Binning,
    options: tuple[object, ...],
    scorer_buffers: tuple[_Rows, _Doubles, _Doubles] | None,
    on_round: Callable[[list[tuple[bytearray, bytearray]], float, float], bool],
    sample: Callable[[bytes], NDArray[np.bool_]] | None,
    read: Callable[[int], _Floats] = ...,
    max_cached_columns: int = ...,
) -> tuple[_Run, None]:
    """Call `on_round` with each round's trees (nodes and bitsets), training and validation loss.

    `options` holds, in order: loss, quantile, classes, rounds, rate, max_leaf_nodes, max_depth,
    min_samples_leaf, l2_regularization, measure_losses, lowest_of_equal_bins, start, monotonic,
    group_starts and group_features. Before each such call, the second array of `scorer_buffers`
    receives the scores of the training rows in the first, and the third those of the validation
    rows, a score at a time.
    With `read`, X gives only its shape, and `read(row)` gives a block of rows from that one on.
    """

# The order of the rows, the nodes as bytes, their bounds, and whether those are balls.
_BinaryTree = tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.float64], bool]

def index_create(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    metric: int,
    p: float,
    lazy: bool = ...,
    scrambled: bool = ...,
    tree: _BinaryTree | None = ...,
    weights: NDArray[np.float64] | None = ...,
) -> tuple[_Run, _Index]: ...
def index_is_current(
    settings: _Settings, X: _Floats | _Csr, /, index: _Index
) -> tuple[_Run, bool]: ...
def index_nearest(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    index: _Index,
    self_query: bool,
    k: int,
    indices: NDArray[np.int64],
    distances: NDArray[np.float64] | None,
) -> tuple[_Run, None]: ...
def index_classify(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    index: _Index,
    self_query: bool,
    k: int,
    by_distance: bool,
    labels: NDArray[np.int64],
    classes: int,
    predicted: NDArray[np.int64] | None,
    probabilities: NDArray[np.float64] | None,
) -> tuple[_Run, None]: ...
def index_regress(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    index: _Index,
    self_query: bool,
    k: int,
    by_distance: bool,
    targets: _Floats,
    predictions: NDArray[np.float64],
) -> tuple[_Run, None]: ...
def index_within(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    index: _Index,
    self_query: bool,
    radii: NDArray[np.float64],
    order: int,
    allocate: Callable[[int, int], _Lists],
) -> tuple[_Run, _Lists]:
    """Return the starts, indices and distances that `allocate` made for (queries, entries)."""

def index_count(
    settings: _Settings,
    X: _Floats,
    /,
    index: _Index,
    radii: NDArray[np.float64],
    counts: NDArray[np.int64],
) -> tuple[_Run, None]: ...
def index_density(
    settings: _Settings,
    X: _Floats,
    /,
    index: _Index,
    kernel: int,
    bandwidth: float,
    atol: float,
    rtol: float,
    log_sums: NDArray[np.float64],
) -> tuple[_Run, None]:
    """Write the logarithms of the unnormalized densities."""

def silhouette(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    labels: NDArray[np.int64],
    samples: NDArray[np.float64],
    metric: int,
    p: float,
) -> tuple[_Run, None]: ...

# The accel_merge records, as bytes. The functions that read one, or a graph, ignore their X.
_Linkage: TypeAlias = NDArray[np.uint8]
_OpticsGraph: TypeAlias = tuple[
    NDArray[np.int64], NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]
]

def hdbscan_link(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    linkage: _Linkage,
    edges: NDArray[np.uint8],
    min_samples: int,
    alpha: float,
    metric: int,
    p: float,
) -> tuple[_Run, bool]: ...
def hdbscan_select(
    settings: _Settings,
    X: _Floats,
    /,
    linkage: _Linkage,
    labels: NDArray[np.int64],
    probabilities: NDArray[np.float64],
    min_cluster_size: int,
    max_cluster_size: int,
    epsilon: float,
    leaves: bool,
    allow_single_cluster: bool,
) -> tuple[_Run, None]: ...
def hdbscan_cut(
    settings: _Settings,
    X: _Floats,
    /,
    linkage: _Linkage,
    labels: NDArray[np.int64],
    distance: float,
    min_cluster_size: int,
) -> tuple[_Run, None]: ...
def hdbscan_centers(
    settings: _Settings,
    X: _Floats,
    /,
    labels: NDArray[np.int64],
    probabilities: NDArray[np.float64],
    clusters: int,
    centroids: NDArray[np.float64] | None,
    medoids: NDArray[np.float64] | None,
    metric: int,
    p: float,
) -> tuple[_Run, None]: ...
def optics(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    graph: _OpticsGraph,
    min_samples: int,
    max_eps: float,
    metric: int,
    p: float,
) -> tuple[_Run, None]: ...
def optics_xi(
    settings: _Settings,
    X: _Floats,
    /,
    graph: _OpticsGraph,
    labels: NDArray[np.int64],
    hierarchy: NDArray[np.int64],
    min_samples: int,
    min_cluster_size: int,
    xi: float,
    predecessor_correction: bool,
) -> tuple[_Run, int]:
    """Return the number of clusters, which may be more than `hierarchy` has room for."""

# The fields of accel_node_layout, from `stride` on.
_NodeLayout: TypeAlias = tuple[int | float, ...]
# Each tree's nodes, each one's values, the nodes' layout, features, outputs, classes, boosting's
# rate and start, and any categories: for each feature -1, a number of codes, or ascending values.
# The first two may instead be `tree_` objects and their TreeLayout.
_Ensemble: TypeAlias = tuple[
    tuple[Any, ...],
    tuple[NDArray[np.float64], ...] | tuple[type, int, int, int, int],
    _NodeLayout,
    int,
    int,
    int,
    float | None,
    NDArray[np.float64] | None,
    tuple[int | NDArray[np.float64], ...] | None,
]
# Each tree's sets of categories; the column of X for each of the trees' features, if they differ;
# each column's number of categories, or -1; and all those categories.
_Encoding: TypeAlias = tuple[
    tuple[NDArray[np.uint32], ...], NDArray[np.int64] | None, NDArray[np.int64], NDArray[np.float64]
]
# Histogram boosting: each tree's records, features, classes, the start, and any categories.
_Boosted: TypeAlias = tuple[
    tuple[NDArray[np.void], ...], int, int, NDArray[np.float64] | None, _Encoding | None
]

def ensemble_predict(
    settings: _Settings,
    X: _Floats | _Csr,
    /,
    ensemble: _Ensemble | _Boosted,
    starts: NDArray[np.float64] | None,
    values: NDArray[np.float64] | None,
    classes: NDArray[np.int64] | None,
) -> tuple[_Run, None]: ...
def ensemble_apply(
    settings: _Settings, X: _Floats | _Csr, /, ensemble: _Ensemble, leaves: NDArray[np.int64]
) -> tuple[_Run, None]: ...

# An accel_label_type, and the labels as int, float, or else bytes and None.
_Labels: TypeAlias = tuple[int, tuple[Any, ...]]
# The fields of accel_model that follow its ensemble.
_Metadata: TypeAlias = tuple[
    int, bool, bool, tuple[_Labels, ...] | None, _Labels | None, tuple[_Labels, ...] | None
]

def model_save(ensemble: _Ensemble | _Boosted, metadata: _Metadata, path: bytes) -> None:
    """Raise OSError if the file cannot be written."""
