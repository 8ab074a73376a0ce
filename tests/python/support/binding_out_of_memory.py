"""Fails each of Python's allocations in turn, in every call that adapters make to the binding.

A crash would take the test runner with it, so test_binding_out_of_memory.py runs this as a
program. It prints the functions in which an allocation failed.
"""

import _testcapi
import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn import cluster, ensemble, impute, metrics, neighbors

import sklearnpatch
from sklearnpatch import _native

# Python 3.11 itself crashes if it cannot allocate a new thread's state.
THREADS = 2 if sys.version_info >= (3, 12) else 1
PASSES = 4
EMPTY_TREES = 2000

failed_in = set()


def plain_callbacks(rows):
    """The adapters' own keep state, and would test NumPy's handling of failures instead of ours."""
    weights = np.ones(rows).tobytes()

    def sample(index):
        if THREADS > 1:
            time.sleep(2e-4)  # Another thread takes the next tree.
        return weights, 1

    return {
        "sample": sample,
        "on_tree": lambda *tree: None,
        "on_round": lambda *trees_and_losses: True,
        "progress": lambda *event: None,
    }


def fails_at(number, function, args, kwargs):
    """Return whether the call fails when the allocation of this number does."""
    _testcapi.set_nomemory(number, number + 1)
    try:
        function(*args, **kwargs)
    except MemoryError:
        return True
    finally:
        _testcapi.remove_mem_hooks()
    return False


def fail_each(function, args, kwargs):
    """Return how many failed. Some allocations are optional, so one success is not the end."""
    number = failures = successes = 0
    while successes < 20:
        failed = fails_at(number, function, args, kwargs)
        failures, successes = failures + failed, 0 if failed else successes + 1
        number += 1
    return failures


def leaves(value):
    return (
        [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple) else [value]
    )


def with_failing_allocations(name, function):
    def call(*args, **kwargs):
        result = function(*args, **kwargs)
        plain = plain_callbacks(len(args[1])) if args[1:] else {}
        kwargs |= {key: callback for key, callback in plain.items() if kwargs.get(key)}
        if "allocate" in kwargs:
            kwargs["allocate"] = lambda *sizes: result[1]
        # Making a tree calls NumPy too, so each pass has a supply of them.
        make_tree, empty_trees = kwargs.get("make_tree"), []
        if make_tree:
            kwargs["make_tree"] = empty_trees.pop

        def refill():
            missing = EMPTY_TREES - len(empty_trees) if make_tree else 0
            empty_trees.extend(make_tree() for _ in range(missing))

        refill()
        given = leaves((args, *kwargs.values()))
        held = [item for item in given if isinstance(item, np.ndarray) or callable(item)]

        usage = np.zeros((PASSES, 2), dtype=int)
        for number in range(PASSES):
            if fail_each(function, args, kwargs):
                failed_in.add(name)
            refill()
            sys._clear_type_cache()  # It keeps the names of methods called from C.
            usage[number] = sys.getallocatedblocks(), sum(map(sys.getrefcount, held))
        # A leak shows in every pass, whereas a cache or a free list fills.
        blocks, references = np.diff(usage, axis=0).T
        assert blocks.min() <= 0, f"{name} leaks blocks: {blocks}"
        assert not references.any(), f"{name} leaks references: {references}"
        function(*args, **kwargs)
        return result

    return call


def use_everything(folder):
    X = np.random.default_rng(0).integers(5, size=(60, 3)).astype(float)
    y = X[:, 0] % 2
    kmeans = cluster.KMeans(2, random_state=0).fit(X)
    kmeans.predict(X), kmeans.score(X), kmeans.transform(X)
    cluster.MiniBatchKMeans(2).partial_fit(X), impute.KNNImputer(missing_values=0).fit_transform(X)
    cluster.DBSCAN().fit(X), cluster.OPTICS().fit(X), metrics.silhouette_score(X, y)
    cluster.HDBSCAN(store_centers="both", copy=True).fit(X).dbscan_clustering(1)
    tree = neighbors.KDTree(X)
    tree.kernel_density(X, 1), tree.query_radius(X, 1, count_only=True)
    classifier = neighbors.KNeighborsClassifier().fit(X, y)
    classifier.kneighbors(X), classifier.predict(X)
    neighbors.KNeighborsRegressor().fit(X, y).predict(X)
    # With no tree, the index borrows X, so the second search checks that X has not changed.
    brute = neighbors.NearestNeighbors(algorithm="brute").fit(X)
    brute.radius_neighbors(X), brute.kneighbors(X)
    forest = ensemble.RandomForestClassifier(3, n_jobs=THREADS).fit(X, y)
    forest.predict(X), forest.apply(X)
    sklearnpatch.export_forest(forest, folder / "model")
    ensemble.GradientBoostingRegressor(n_estimators=1).fit(X, y)
    booster = ensemble.HistGradientBoostingClassifier(max_iter=2, categorical_features=[0])
    booster.fit(X, y).predict(X)
    sklearnpatch.devices()


if __name__ == "__main__":
    for name, value in vars(_native).copy().items():
        if callable(value) and not name.startswith("_"):
            setattr(_native, name, with_failing_allocations(name, value))
    gc.disable()
    sklearnpatch.patch_sklearn(verbose=False)
    sklearnpatch.set_config(target_offload="cpu")
    with tempfile.TemporaryDirectory() as folder:
        use_everything(Path(folder))
    print(*sorted(failed_in))
