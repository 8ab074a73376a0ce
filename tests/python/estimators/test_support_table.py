"""Checks every cell of the table of backends in docs/support.md, by making the call."""

import re

import numpy as np
from scipy.sparse import csr_array
from sklearn._loss import HuberLoss
from sklearn.base import is_classifier
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph

import sklearnpatch
from fake_drivers import LEVEL_ZERO, needs_fake_drivers, worker
from paths import ROOT
from run_modes import DEVICE
from sklearnpatch import cluster, config_context, ensemble, neighbors, profile, tree
from sklearnpatch._sklearn.release import RELEASE

PAGE = ROOT / "docs" / "support.md"
BACKENDS = ["CPU", "OpenCL", "Level Zero"]
NAMES = {
    name: getattr(module, name)
    for module in (cluster, ensemble, neighbors, tree)
    for name in module.__all__
} | {"HuberLoss": HuberLoss}

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.random(120), RANDOM.integers(1, 5, 120) / 4])
Y = 1 + X.sum(axis=1)
INPUTS = {
    "dense": X,
    "weighted": X,
    "sparse": csr_array(X),
    "distances": pairwise_distances(X),
    "graph": kneighbors_graph(X, 9, mode="distance"),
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


def outcome(source, call, kind, target):
    """Make the call on the target, and return the word that its cell should hold."""
    model = eval(source, NAMES.copy())
    model.set_params(
        **{name: 2 for name in model.get_params() if name in ("n_estimators", "max_iter")}
    )
    rows, y = INPUTS[kind], Y > 2 if is_classifier(model) else Y
    weights = {"sample_weight": Y} if kind == "weighted" else {}
    if not call.startswith("fit"):
        model.fit(rows, y, **weights)
    with config_context(target_offload=target, allow_fallback_to_host=True), profile() as report:
        if call.startswith("fit"):
            getattr(model, call)(rows, y, **weights)
        else:
            getattr(model, call)(rows)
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
        for call in calls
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
