"""Extracts the result of a benchmarked call, and checks that it agrees with scikit-learn's."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.metrics.pairwise import paired_distances

from bench.workloads import Workload

Result = Mapping[str, Any]

# About the spread of scikit-learn's own inertia over seeds.
INERTIA_TOLERANCE = 0.02
# Likewise for the held-out error of trees.
ERROR_TOLERANCE = 0.03
# About the least adjusted Rand index between scikit-learn's own HDBSCAN fits of shuffled rows.
LEAST_RAND_INDEX = 0.99
OUTPUT_ROWS_KEPT = 100_000


class Agreement(NamedTuple):
    agrees: bool
    detail: str


class Fitted(NamedTuple):
    model: Any
    held_out: Any
    targets: Any


class Predicted(NamedTuple):
    output: Any
    targets: Any


def compare_dbscan(result: Result, reference: Result) -> Agreement:
    core = reference["core_sample_indices_"]
    if unshared := len(np.setxor1d(result["core_sample_indices_"], core)):
        return Agreement(False, f"{unshared} core rows differ")
    labels, expected = result["labels_"], reference["labels_"]
    if np.array_equal(labels, expected):
        return Agreement(True, "equal")
    pairs = len(set(zip(labels[core], expected[core], strict=True)))
    same_clusters = pairs == len(set(labels[core])) == len(set(expected[core]))
    if same_clusters and np.array_equal(labels < 0, expected < 0):
        return Agreement(True, "same cores and noise")
    return Agreement(False, "other clusters")


def compare_hdbscan(result: Result, reference: Result) -> Agreement:
    index = adjusted_rand_score(reference["labels_"], result["labels_"])
    return Agreement(index >= LEAST_RAND_INDEX, f"Rand index {index:.4f}")


def compare_optics(result: Result, reference: Result) -> Agreement:
    differing = sum(int(np.count_nonzero(result[name] != reference[name])) for name in reference)
    return Agreement(not differing, f"{differing} values differ" if differing else "equal")


def compare_silhouette(result: Result, reference: Result) -> Agreement:
    error = float(np.abs(result["samples_"] - reference["samples_"]).max())
    return Agreement(error <= 1e-9, f"within {error:.0e}")


def compare_kmeans(result: Result, reference: Result) -> Agreement:
    if np.array_equal(result["labels_"], reference["labels_"]):
        return Agreement(True, "equal")
    excess = float(result["inertia_"] / reference["inertia_"]) - 1
    return Agreement(excess <= INERTIA_TOLERANCE, f"inertia {excess:+.3%}")


def compare_outputs(result: Result, reference: Result) -> Agreement:
    """sklearn's distances carry rounding errors, which also flip a few near-ties."""
    output, expected = result["output"], reference["output"]
    if np.array_equal(output, expected):
        return Agreement(True, "equal")
    if expected.dtype.kind == "f":
        error = float(np.abs(output - expected).max() / np.abs(expected).max())
        return Agreement(error <= 1e-3, f"within {error:.0e}")
    differing = int(np.count_nonzero(output != expected))
    return Agreement(
        differing <= 1e-3 * len(expected), f"{differing} of {len(expected)} rows differ"
    )


def compare_neighbors(result: Result, reference: Result) -> Agreement:
    """Rows that are equally far, to within float32's rounding of the norms, may change places."""
    if np.array_equal(result["indices"], reference["indices"]):
        return Agreement(True, "equal")
    error = np.abs(result["distances"] - reference["distances"]).max() / (
        reference["distances"].max() or 1
    )
    return Agreement(bool(error <= 1e-3), f"distances within {error:.0e}")


def compare_trees(result: Result, reference: Result) -> Agreement:
    if np.array_equal(result["output"], reference["output"]):
        return Agreement(True, "equal")
    excess = float(result["error"] / reference["error"]) - 1
    return Agreement(excess <= ERROR_TOLERANCE, f"held-out error {excess:+.2%}")


def extract_trees(workload: Workload, returned: Fitted | Predicted) -> Result:
    fitted = isinstance(returned, Fitted)
    output = returned[0].predict(returned[1]) if fitted else returned[0]
    misses = output - returned.targets
    classifies = workload.estimator.endswith("Classifier")
    return {"output": output, "error": np.mean(misses != 0 if classifies else misses**2)}


def extract_centres(X: Any, centres: Any, labels: Any) -> Result:
    """The inertia is computed here, since not every peer reports its own."""
    distances = paired_distances(X, centres[labels])
    return {"labels_": labels, "inertia_": np.square(distances, dtype=np.float64).sum()}


class FitCheck(NamedTuple):
    attributes: tuple[str, ...]
    compare: Callable[[Result, Result], Agreement]


FIT_CHECKS = {
    "cluster.DBSCAN": FitCheck(("labels_", "core_sample_indices_"), compare_dbscan),
    "cluster.KMeans": FitCheck(("labels_", "inertia_", "n_iter_"), compare_kmeans),
    "cluster.MiniBatchKMeans": FitCheck(("labels_", "inertia_", "n_iter_"), compare_kmeans),
    "cluster.Seeding": FitCheck((), compare_kmeans),
    "cluster.HDBSCAN": FitCheck(("labels_",), compare_hdbscan),
    "cluster.OPTICS": FitCheck(("labels_", "ordering_", "predecessor_"), compare_optics),
    "metrics.Silhouette": FitCheck(("samples_",), compare_silhouette),
}


def extract(workload: Workload, returned: Any, X: Any) -> Result:
    if workload.has_trees:
        return extract_trees(workload, returned)
    if workload.seeds:
        return extract_centres(
            X, returned.centers_, pairwise_distances_argmin(X, returned.centers_)
        )
    if workload.same_start:
        found = extract_centres(X, returned.cluster_centers_, returned.labels_)
        return {**found, "n_iter_": returned.n_iter_}
    if workload.method == "kneighbors":
        return dict(zip(("distances", "indices"), returned, strict=True))
    if workload.method == "radius_neighbors":
        return {"output": np.array([rows.sum() for rows in returned[1]])}
    if workload.method != "fit":
        return {"output": np.atleast_1d(returned)[:OUTPUT_ROWS_KEPT]}
    return {name: getattr(returned, name) for name in FIT_CHECKS[workload.estimator].attributes}


def compare(workload: Workload, result: Result, reference: Result) -> Agreement:
    if workload.has_trees:
        return compare_trees(result, reference)
    if workload.method == "kneighbors":
        return compare_neighbors(result, reference)
    if workload.method != "fit":
        return compare_outputs(result, reference)
    return FIT_CHECKS[workload.estimator].compare(result, reference)
