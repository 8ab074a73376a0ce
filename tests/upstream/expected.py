"""What scikit-learn's tests are known to do under the patch."""

import re

# The expected failures. Each key is a test, with or without its parameters. Its value is the
# internal detail or documented difference that makes it fail.
FAILURES = {
    "test_neighbors.py::test_k_and_radius_neighbors_duplicates": (
        "expects scikit-learn's order of ties, not the lowest row"
    ),
    **{
        f"test_hdbscan.py::test_hdbscan_precomputed_copy[{container}-False]": (
            "expects the caller's distances to be overwritten"
        )
        for container in ("None", "csr_array", "csr_matrix")
    },
    "test_kd_tree.py::test_thread_safety": "expects the counters of scikit-learn's own traversal",
    "test_tree.py::test_huge_allocations": (
        "expects room for max_leaf_nodes leaves to be allocated, and to fail"
    ),
    "test_forest.py::test_backend_respected": "expects trees to be built by joblib's workers",
    "test_docstring_parameters.py::test_docstring_parameters": (
        "finds a fault in KDTree's own docstring, which it skips while __init__ is compiled code"
    ),
    "test_t_sne.py::test_tsne_with_different_distance_metrics"
    "[barnes_hut-cosine-cosine_distances]": (
        "expects the bits of scikit-learn's float32 cosine distances, not the float64 definition"
    ),
}

# The method that each module must have run natively.
NATIVE_CALLS = {
    "test_dbscan.py": "sklearn.cluster.DBSCAN.fit",
    "test_hdbscan.py": "sklearn.cluster.HDBSCAN.fit",
    "test_optics.py": "sklearn.cluster.OPTICS.fit",
    "test_mean_shift.py": "sklearn.cluster.MeanShift.fit",
    "test_unsupervised.py": "sklearn.metrics.silhouette_score",
    "test_kde.py": "sklearn.neighbors.KernelDensity.score_samples",
    "test_kd_tree.py": "sklearn.neighbors.KDTree.__init__",
    "test_ball_tree.py": "sklearn.neighbors.BallTree.query",
    "test_k_means.py": "sklearn.cluster.KMeans.fit",
    "test_bisect_k_means.py": "sklearn.cluster.BisectingKMeans.fit",
    "test_iforest.py": "sklearn.ensemble.IsolationForest.fit",
    "test_knn.py": "sklearn.impute.KNNImputer.transform",
    "sklearn/metrics/tests/test_pairwise.py": "sklearn.metrics.pairwise_distances_argmin_min",
    "test_neighbors.py": "sklearn.neighbors.NearestNeighbors.kneighbors",
    "test_lof.py": "sklearn.neighbors.LocalOutlierFactor.fit",
    "neighbors/tests/test_graph.py": "sklearn.neighbors.KNeighborsTransformer.transform",
    "test_tree.py": "sklearn.tree.DecisionTreeClassifier.fit",
    "test_monotonic_tree.py": "sklearn.ensemble.RandomForestRegressor.fit",
    "test_forest.py": "sklearn.ensemble.RandomForestClassifier.fit",
    "ensemble/tests/test_gradient_boosting.py": "sklearn.ensemble.GradientBoostingRegressor.fit",
    "_hist_gradient_boosting/tests/test_gradient_boosting.py": (
        "sklearn.ensemble.HistGradientBoostingRegressor.fit"
    ),
    "test_quantile_forest.py": "quantile_forest._quantile_forest.RandomForestQuantileRegressor.fit",
    "test_warm_start.py": "sklearn.ensemble.HistGradientBoostingClassifier.fit",
}
# The reasons for which a call may fall back.
FALLBACKS = re.compile(
    r"metric is a \w+"
    r"|metric is '(?!euclidean|l[12]|manhattan|cityblock|chebyshev|minkowski|cosine|haversine"
    r"|precomputed)\w+'"
    r"|criterion is a \w+"
    r"|min_impurity_decrease is set with 'friedman_mse'"
    r"|loss is a \w+|weights is a callable|the fitted rows have been filled in place"
    r"|sklearn\.ensemble\._iforest\.get_chunk_n_rows has been replaced"
    r"|X has NaN, which scikit-learn splits otherwise before 1.9"
    r"|sklearn\.(ensemble\._forest\.Parallel|cluster\._kmeans\.lloyd_\w+) has been replaced"
    r"|HistGradientBoostingRegressor overrides _raw_predict"
    r"|X is a \w+"
    r"|metric_params has '[wV]'|p is 0.\d, not 1 or more"
)
