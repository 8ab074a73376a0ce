"""One record for each estimator or function that is accelerated.

Records refer to code as "module:name" strings, so reading them does not load scikit-learn.
"""

import functools
import pkgutil
import sys
from dataclasses import dataclass, field
from typing import Any

from .limits import MAX_BOOSTING_ROWS, MAX_TREE_DIMENSION, Limits


@dataclass(frozen=True, eq=False)
class Record:
    """How one estimator or function is accelerated. See docs/dev/adding-an-estimator.md."""

    path: str
    """scikit-learn's class or function, as "public.module:name"."""
    adapter: str
    """In `_adapters`: a tuple of `Method`s. For a function, it has one `Method` of that name."""
    private_names: tuple[str, ...]
    """The modules of `_sklearn` that list what the adapter needs, besides `common`."""
    parameters: str
    """The constructor parameters that the adapter handles, separated by spaces."""
    probe: str
    """The function of `_adapters.probe_cases` that gives the cases for an untested release."""
    tested: tuple[tuple[int, int], tuple[int, int]] = ((1, 7), (1, 10))
    """The oldest release that is supported, and the newest that needs no probe."""
    fit_limits: Limits = field(default_factory=Limits)
    query_limits: Limits = field(default_factory=Limits)
    base: str | None = None
    """In `_sklearn`: a base class whose subclasses in other packages are accelerated too."""
    export: str | None = None
    """In `_adapters`: the function that gives `export_forest` its model."""
    distributed_fit: str | None = None
    """In `_distributed.common`: the class that fits it on several workers."""

    @functools.cached_property
    def package(self) -> str:
        return self.path.partition(":")[0]

    @functools.cached_property
    def name(self) -> str:
        return self.path.partition(":")[2]

    @functools.cached_property
    def full_name(self) -> str:
        return f"{self.package}.{self.name}"

    @property
    def upstream(self) -> Any:
        return pkgutil.resolve_name(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.full_name,)

    def __repr__(self) -> str:
        return f"Record({self.path!r})"


def load(package: str, reference: str) -> Any:
    """Import a record's "module:name" reference from one of our packages, such as `_adapters`."""
    return pkgutil.resolve_name(f"sklearnpatch.{package}.{reference}")


def find(name: object) -> Record:
    """Return the record for a name such as "KMeans" or "sklearn.cluster.KMeans", ignoring case."""
    for record in RECORDS:
        if str(name).lower() in (record.name.lower(), record.full_name.lower()):
            return record
    names = ", ".join(record.full_name for record in RECORDS)
    raise ValueError(f"there is no patch for {name!r}: choose from {names}")


_SEARCH = "algorithm leaf_size metric metric_params p n_jobs"
_GROWTH = (
    "criterion max_depth max_features max_leaf_nodes min_impurity_decrease min_samples_leaf "
    "min_samples_split min_weight_fraction_leaf ccp_alpha random_state"
)
_TREE = f"{_GROWTH} categorical_features class_weight monotonic_cst"
_TREE_NAMES = ("tree_encoder", "tree_fit", "tree_predict")
_TREE_LIMITS = Limits(MAX_TREE_DIMENSION, MAX_TREE_DIMENSION)


def _neighbors(name: str, methods: str, parameters: str) -> Record:
    return Record(
        f"sklearn.neighbors:{name}",
        f"neighbors.methods:{methods}",
        ("neighbors",),
        f"{_SEARCH} {parameters}",
        "neighbors",
    )


def _binary_tree(name: str) -> Record:
    return Record(
        f"sklearn.neighbors:{name}",
        "neighbors.binary_trees:METHODS",
        ("binary_tree",),
        "",
        "binary_tree",
    )


def _function(path: str, adapter: str, private_names: str, probe: str) -> Record:
    return Record(f"sklearn.{path}", adapter, (private_names,), "", probe)


def _kmeans_variant(name: str, module: str, parameters: str) -> Record:
    return Record(
        f"sklearn.cluster:{name}",
        f"kmeans.{module}:METHODS",
        ("kmeans", "kmeans_variants"),
        f"init max_iter n_clusters n_init random_state tol verbose {parameters}",
        module,
    )


def _tree(name: str, methods: str) -> Record:
    return Record(
        f"sklearn.tree:{name}",
        f"trees.methods:{methods}",
        _TREE_NAMES,
        f"{_TREE} splitter",
        "tree",
        fit_limits=_TREE_LIMITS,
        export="trees.models:of_estimator",
    )


def _forest(name: str, methods: str, base: str | None = None) -> Record:
    return Record(
        f"sklearn.ensemble:{name}",
        f"trees.methods:{methods}",
        _TREE_NAMES,
        f"{_TREE} bootstrap max_samples n_estimators n_jobs oob_score verbose warm_start",
        "forest",
        fit_limits=_TREE_LIMITS._replace(int32_parameters=("n_estimators",)),
        base=base,
        export="trees.models:of_estimator",
        distributed_fit="forest:ForestFit",
    )


def _gradient_boosting(name: str, methods: str) -> Record:
    return Record(
        f"sklearn.ensemble:{name}",
        f"trees.methods:{methods}",
        _TREE_NAMES,
        f"{_GROWTH} alpha init learning_rate loss n_estimators n_iter_no_change subsample tol "
        "validation_fraction verbose warm_start",
        "gradient_boosting",
        fit_limits=_TREE_LIMITS,
        export="trees.models:of_estimator",
    )


def _hist_boosting(name: str, methods: str) -> Record:
    return Record(
        f"sklearn.ensemble:{name}",
        f"hist_boosting.methods:{methods}",
        ("hist_fit", "hist_model"),
        "categorical_features class_weight early_stopping interaction_cst l2_regularization "
        "learning_rate loss max_bins max_depth max_features max_iter max_leaf_nodes "
        "min_samples_leaf monotonic_cst n_iter_no_change quantile random_state scoring tol "
        "validation_fraction verbose warm_start",
        "hist_boosting",
        fit_limits=Limits(MAX_BOOSTING_ROWS, error_type=ValueError),
        query_limits=Limits(error_type=ValueError),
        export="hist_boosting.models:for_export",
        distributed_fit="boosting:BoostingFit",
    )


RECORDS = [
    Record(
        "sklearn.cluster:DBSCAN",
        "dbscan.methods:METHODS",
        ("dbscan",),
        f"{_SEARCH} eps min_samples",
        "dbscan",
    ),
    Record(
        "sklearn.cluster:HDBSCAN",
        "hdbscan.methods:METHODS",
        ("hdbscan",),
        "algorithm allow_single_cluster alpha cluster_selection_epsilon cluster_selection_method "
        "copy leaf_size max_cluster_size metric metric_params min_cluster_size min_samples n_jobs "
        "store_centers",
        "hdbscan",
    ),
    Record(
        "sklearn.cluster:KMeans",
        "kmeans.methods:METHODS",
        ("kmeans",),
        "algorithm copy_x init max_iter n_clusters n_init random_state tol verbose",
        "kmeans",
        fit_limits=Limits(error_type=ValueError, int32_parameters=("n_init",)),
        query_limits=Limits(error_type=ValueError),
        distributed_fit="kmeans:KMeansFit",
    ),
    Record(
        "sklearn.cluster:MeanShift",
        "neighbors.mean_shift:METHODS",
        ("mean_shift",),
        "bandwidth bin_seeding cluster_all max_iter min_bin_freq n_jobs seeds",
        "mean_shift",
    ),
    Record(
        "sklearn.cluster:OPTICS",
        "optics.methods:METHODS",
        ("optics",),
        f"{_SEARCH} cluster_method eps max_eps memory min_cluster_size min_samples "
        "predecessor_correction xi",
        "optics",
    ),
    _kmeans_variant("BisectingKMeans", "bisecting", "algorithm bisecting_strategy copy_x"),
    _kmeans_variant(
        "MiniBatchKMeans",
        "minibatch",
        "batch_size compute_labels init_size max_no_improvement reassignment_ratio",
    ),
    _function(
        "cluster:estimate_bandwidth",
        "neighbors.mean_shift:BANDWIDTH",
        "mean_shift",
        "estimate_bandwidth",
    ),
    _function("cluster:kmeans_plusplus", "kmeans.plusplus:METHODS", "kmeans_variants", "plusplus"),
    _function("metrics:pairwise_distances_argmin", "neighbors.argmin:ARGMIN", "pairwise", "argmin"),
    _function(
        "metrics:pairwise_distances_argmin_min", "neighbors.argmin:ARGMIN_MIN", "pairwise", "argmin"
    ),
    _function(
        "metrics:silhouette_samples", "silhouette.methods:SAMPLES", "silhouette", "silhouette"
    ),
    _function("metrics:silhouette_score", "silhouette.methods:SCORE", "silhouette", "silhouette"),
    Record(
        "sklearn.impute:KNNImputer",
        "impute.methods:METHODS",
        ("impute",),
        "add_indicator copy keep_empty_features metric missing_values n_neighbors weights",
        "imputer",
    ),
    _binary_tree("BallTree"),
    _binary_tree("KDTree"),
    Record(
        "sklearn.neighbors:KernelDensity",
        "neighbors.kernel_density:METHODS",
        ("binary_tree", "kernel_density"),
        "algorithm atol bandwidth breadth_first kernel leaf_size metric metric_params rtol",
        "kernel_density",
    ),
    _neighbors("NearestNeighbors", "SEARCH", "n_neighbors radius"),
    _neighbors("KNeighborsClassifier", "CLASSIFIER", "n_neighbors weights"),
    _neighbors("KNeighborsRegressor", "REGRESSOR", "n_neighbors weights"),
    _neighbors("KNeighborsTransformer", "TRANSFORMER", "mode n_neighbors"),
    _neighbors("LocalOutlierFactor", "OUTLIER_FACTOR", "contamination n_neighbors novelty"),
    _neighbors("RadiusNeighborsClassifier", "RADIUS_CLASSIFIER", "outlier_label radius weights"),
    _neighbors("RadiusNeighborsRegressor", "RADIUS_REGRESSOR", "radius weights"),
    _neighbors("RadiusNeighborsTransformer", "RADIUS_TRANSFORMER", "mode radius"),
    _tree("DecisionTreeClassifier", "TREE_CLASSIFIER"),
    _tree("DecisionTreeRegressor", "TREE_REGRESSOR"),
    _forest("ExtraTreesClassifier", "FOREST_CLASSIFIER"),
    _forest("ExtraTreesRegressor", "FOREST_REGRESSOR"),
    _forest("RandomForestClassifier", "FOREST_CLASSIFIER", "tree_predict:forest_classifier"),
    _forest("RandomForestRegressor", "FOREST_REGRESSOR", "tree_predict:forest_regressor"),
    Record(
        "sklearn.ensemble:IsolationForest",
        "trees.methods:ISOLATION_FOREST",
        (*_TREE_NAMES, "isolation"),
        "bootstrap contamination max_features max_samples n_estimators n_jobs random_state "
        "verbose warm_start",
        "isolation_forest",
        fit_limits=_TREE_LIMITS,
        export="trees.isolation_scores:for_export",
    ),
    _gradient_boosting("GradientBoostingClassifier", "BOOSTING_CLASSIFIER"),
    _gradient_boosting("GradientBoostingRegressor", "BOOSTING_REGRESSOR"),
    _hist_boosting("HistGradientBoostingClassifier", "CLASSIFIER"),
    _hist_boosting("HistGradientBoostingRegressor", "REGRESSOR"),
]


def record_of(kind: type) -> Record | None:
    """Return the record of a class, or else of its nearest base class that has one."""
    # A class whose package is not loaded can have no subclass.
    targets = {getattr(sys.modules.get(r.package), r.name, None): r for r in RECORDS}
    return next((targets[base] for base in kind.__mro__ if base in targets), None)
