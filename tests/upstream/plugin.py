"""A pytest plugin that runs scikit-learn's own tests under the patch: `scripts/test upstream`.

ACCEL_TARGET=opencl:cpu:0 runs them on that device. The run fails if one of those modules passed
without using the native code, or if a call fell back for a reason that is not listed here.
"""

import os
import re
from collections import Counter

import pytest

import sklearnpatch

os.environ["ACCEL_CACHE_DIR"] = os.devnull

# Each is a test's name, with or without its parameters, and the internal detail that it relies on.
EXPECTED_FAILURES = {
    "test_k_and_radius_neighbors_duplicates": "expects stock's order of ties, not the lowest row",
    "test_huge_allocations": "expects room for max_leaf_nodes leaves to be allocated, and to fail",
    "test_backend_respected": "expects trees to be built by joblib's workers",
}

# The method that each module must have run natively.
MUST_RUN_NATIVELY = {
    "test_dbscan.py": "sklearn.cluster.DBSCAN.fit",
    "test_k_means.py": "sklearn.cluster.KMeans.fit",
    "test_neighbors.py": "sklearn.neighbors.NearestNeighbors.kneighbors",
    "test_lof.py": "sklearn.neighbors.LocalOutlierFactor.fit",
    "test_graph.py": "sklearn.neighbors.KNeighborsTransformer.transform",
    "test_tree.py": "sklearn.tree.DecisionTreeClassifier.fit",
    "test_monotonic_tree.py": "sklearn.ensemble.RandomForestRegressor.fit",
    "test_forest.py": "sklearn.ensemble.RandomForestClassifier.fit",
    "ensemble/tests/test_gradient_boosting.py": "sklearn.ensemble.GradientBoostingRegressor.fit",
    "_hist_gradient_boosting/tests/test_gradient_boosting.py": (
        "sklearn.ensemble.HistGradientBoostingRegressor.fit"
    ),
    "test_warm_start.py": "sklearn.ensemble.HistGradientBoostingClassifier.fit",
}
EXPECTED_FALLBACKS = re.compile(
    r"metric is a \w+"
    r"|metric is '(?!euclidean|l[12]|manhattan|cityblock|chebyshev|minkowski|cosine|haversine)\w+'"
    r"|criterion is ('absolute_error'|a \w+)"
    r"|loss is a \w+"
    r"|X is (sparse|a \w+)"
    r"|metric_params has 'w'|p is 0.\d, not 1 or more"
)

_native_calls = Counter()
_fallbacks = Counter()
_must_have_run = set()


def pytest_configure(config):
    sklearnpatch.patch_sklearn(verbose=False)
    config.add_cleanup(sklearnpatch.unpatch_sklearn)


def pytest_collection_modifyitems(items):
    for item in items:
        reason = EXPECTED_FAILURES.get(item.name) or EXPECTED_FAILURES.get(item.name.split("[")[0])
        if reason:
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    _must_have_run.update(name for path, name in MUST_RUN_NATIVELY.items() if item.path.match(path))
    with sklearnpatch.config_context(allow_fallback_to_host=True), sklearnpatch.profile() as report:
        try:
            return (yield)
        finally:
            for call in report.calls:
                if call.device == "sklearn":
                    _fallbacks[call.name, call.reason] += 1
                else:
                    _native_calls[call.name, call.device] += 1


def _problems():
    target = sklearnpatch.get_config()["target_offload"]
    # Host fallback is on, so a run on the CPU counts only if no device was asked for.
    ran = {name for name, device in _native_calls if device != "cpu" or target in ("auto", "cpu")}
    return [f"{name} never ran natively on {target}" for name in sorted(_must_have_run - ran)] + [
        f"{name} fell back unexpectedly: {reason}"
        for name, reason in _fallbacks
        if not EXPECTED_FALLBACKS.fullmatch(reason)
    ]


def pytest_sessionfinish(session):
    if _problems() and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("sklearnpatch")
    for (name, device), count in sorted(_native_calls.items()):
        terminalreporter.line(f"{count:5} {name} on {device}")
    for (name, reason), count in sorted(_fallbacks.items()):
        terminalreporter.line(f"{count:5} {name} fell back: {reason}")
    for problem in _problems():
        terminalreporter.line(f"FAILED {problem}", red=True)
