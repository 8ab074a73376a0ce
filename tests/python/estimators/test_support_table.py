"""Checks every cell of the table of backends in docs/support.md, by making the call."""

import re

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn._loss import HuberLoss
from sklearn.base import is_classifier
from sklearn.cluster import estimate_bandwidth, kmeans_plusplus
from sklearn.metrics import (
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    silhouette_samples,
    silhouette_score,
)
from sklearn.neighbors import BallTree, KDTree, kneighbors_graph, sort_graph_by_row_values

import sklearnpatch
from fake_drivers import LEVEL_ZERO, needs_fake_drivers, worker
from paths import ROOT
from run_modes import DEVICE
from sklearnpatch import cluster, config_context, ensemble, impute, neighbors, profile, tree
from sklearnpatch._sklearn.release import RELEASE

pytestmark = pytest.mark.usefixtures("unpatch_afterwards")
PAGE = ROOT / "docs" / "support.md"
BACKENDS = ["CPU", "OpenCL", "Level Zero"]
WITHOUT_SUBCLASS = (
    BallTree,
    KDTree,
    estimate_bandwidth,
    kmeans_plusplus,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    silhouette_samples,
    silhouette_score,
)
NAMES = {
    name: getattr(module, name)
    for module in (cluster, ensemble, impute, neighbors, tree)
    for name in module.__all__
} | {kind.__name__: kind for kind in (HuberLoss, *WITHOUT_SUBCLASS)}

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.random(120), RANDOM.integers(1, 5, 120) / 4])
Y = 1 + X.sum(axis=1)
GRAPH = kneighbors_graph(X, 45, mode="distance")
INPUTS = {
    "dense": X,
    "weighted": X,
    "sparse": csr_array(X),
    "distances": pairwise_distances(X),
    "graph": sort_graph_by_row_values(GRAPH.maximum(GRAPH.T), warn_when_not_sorted=False),
    "NaN": np.where(RANDOM.random(X.shape) < 0.1, np.nan, X),
}


def table_rows():
    """Yield each row's estimators, calls, inputs, and cells by backend."""
    _, section = PAGE.read_text().split("## Calls on each backend\n")
    for line in section.splitlines():
        if line.startswith("| `"):
            estimators, calls, inputs, *cells = (cell.strip() for cell in line.split("|")[1:-1])
            quoted = [re.findall("`(.*?)`", cell) for cell in (estimators, calls)]
            yield *quoted, inputs.split(", "), dict(zip(BACKENDS, cells, strict=True))


def call_of(source, call, kind):
    """Return a function that makes the call. With no call named, the source is itself the call."""
    rows = INPUTS[kind]
    names = NAMES | {"X": rows, "y": Y > 2}
    if not call:
        return lambda: eval(source, names)
    model = eval(source, names)
    if "(" in call:
        return lambda: eval(f"model.{call}", names | {"model": model})
    settings = {"n_estimators": 2, "max_iter": 2, "copy": True}
    model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
    weights = {"sample_weight": Y} if kind == "weighted" else {}
    y = Y > 2 if is_classifier(model) else Y
    if call.startswith("fit"):
        return lambda: getattr(model, call)(rows, y, **weights)
    model.fit(rows, y, **weights)
    return lambda: getattr(model, call)(rows)


def outcome(source, call, kind, target):
    """Make the call on the target, and return the word that its cell should hold."""
    sklearnpatch.patch_sklearn([kind.__name__ for kind in WITHOUT_SUBCLASS], verbose=False)
    make_call = call_of(source, call, kind)
    with config_context(target_offload=target, allow_fallback_to_host=True), profile() as report:
        make_call()
    (made,) = report.calls
    if made.device == "cpu" and target != "cpu":
        return "on CPU" if made.reason == "no device step" else "refused"
    return {target: "yes", "sklearn": "falls back"}[made.device]


def wrong_cells(backend, target):
    return [
        f"{source}.{call} on {kind} input is '{found}'"
        for estimators, calls, inputs, cells in table_rows()
        for source in estimators
        if RELEASE >= (1, 10) or "categorical" not in source or source.startswith("Hist")
        for call in calls or [""]
        for kind in inputs
        if (found := outcome(source, call, kind, target)) != cells[backend]
    ]


def test_every_estimator_is_listed():
    listed = {source.partition("(")[0] for row in table_rows() for source in row[0]}
    assert listed == {name.rpartition(".")[2] for name in sklearnpatch.get_patch_names()}


def test_the_cpu_column():
    assert wrong_cells("CPU", "cpu") == []


def test_the_opencl_column():
    assert wrong_cells("OpenCL", DEVICE) == []


@needs_fake_drivers
def test_the_level_zero_column():
    with worker(**LEVEL_ZERO.variables) as call:
        assert call(wrong_cells, "Level Zero", LEVEL_ZERO.target) == []
