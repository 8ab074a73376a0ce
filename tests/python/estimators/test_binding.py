"""The binding refuses buffers that C would misread, and carries exceptions through callbacks."""

import sys

import numpy as np
import pytest

from sklearnpatch import _native

SETTINGS = ("cpu", False, (0, 0), True, False, None)
X = np.array([[0.0, 0.0], [0.0, 1.0], [9.0, 0.0], [9.0, 1.0]])
VALUES, INDICES, ROW_STARTS = X.ravel(), np.int32([0, 1] * 4), np.int64([0, 2, 4, 6, 8])


def kmeans_fit(data=X, settings=SETTINGS, **changes):
    arguments = {
        "centers": np.empty((2, 2)),
        "labels": np.empty(4, dtype=np.int32),
        "weights": None,
        "clusters": 2,
        "max_iter": 10,
        "n_init": 1,
        "tol": 0.0,
        "initial_rows": np.int64([0, 2]),
    }
    return _native.kmeans_fit(settings, data, **arguments | changes)


@pytest.mark.parametrize(
    "data",
    [X, memoryview(X.tobytes()).cast("d", X.shape), (VALUES, INDICES, ROW_STARTS, 2)],
    ids=["array", "memoryview", "csr"],
)
def test_any_exporter_will_do(data):
    centers = np.empty((2, 2))
    (device, _, reason), (inertia, _, _, distinct) = kmeans_fit(data, centers=centers)
    assert (device, reason, inertia, distinct) == ("cpu", "requested", 1.0, 2)
    assert centers.tolist() == [[0, 0.5], [9, 0.5]]


@pytest.mark.parametrize(
    ("changes", "exception", "message"),
    [
        ({"data": X.tolist()}, TypeError, "bytes-like"),
        ({"data": X.ravel()}, ValueError, "X must have 2 dimensions"),
        ({"data": X.astype(np.int64)}, TypeError, "X must hold native float"),
        ({"data": X.astype(X.dtype.newbyteorder())}, TypeError, "X must hold native float"),
        ({"data": np.ndarray((4, 2), float, bytes(65), offset=1)}, ValueError, "aligned"),
        ({"data": np.ndarray((4, 2), float, bytes(99), strides=(20, 8))}, ValueError, "aligned"),
        ({"data": (VALUES, INDICES, ROW_STARTS)}, TypeError, "a CSR matrix is"),
        ({"data": (VALUES, INDICES[1:], ROW_STARTS, 2)}, ValueError, "indices must have 8"),
        ({"data": (VALUES, INDICES, np.int32(ROW_STARTS), 2)}, TypeError, "row_starts.*int64"),
        ({"data": (VALUES, INDICES, ROW_STARTS[:0], 2)}, ValueError, "must not be empty"),
        ({"data": (VALUES, INDICES, ROW_STARTS * 2, 2)}, ValueError, "row"),
        ({"data": (VALUES, INDICES + 1, ROW_STARTS, 2)}, ValueError, "ind"),
        ({"centers": np.empty((2, 2), np.float32)}, TypeError, "centers.*float64"),
        ({"centers": np.empty(3)}, ValueError, "centers must have 4 elements, not 3"),
        ({"centers": np.frombuffer(bytes(32))}, ValueError, "read-only"),
        ({"labels": np.empty(8, np.int32)[::2]}, ValueError, "contiguous"),
        ({"labels": None}, TypeError, "bytes-like"),
        ({"weights": np.ones(3)}, ValueError, "weights must have 4"),
        ({"n_init": 2}, ValueError, "initial_rows must have 4"),
        ({"n_init": 2**62}, ValueError, "initial_rows must have"),
        ({"clusters": -2}, ValueError, "centers must have"),
        ({"initial_rows": np.int64([0, 4])}, ValueError, "row"),
        ({"initial_rows": None}, TypeError, "give one of"),
        ({"initial_rows": None, "draws": np.zeros(1)}, ValueError, "draw"),
        ({"initial_rows": None, "initial_centers": X}, ValueError, "initial_centers must have 4"),
        ({"settings": SETTINGS[:3]}, TypeError, "6 arguments"),
        ({"settings": ("gpuu", *SETTINGS[1:])}, ValueError, "gpuu"),
    ],
)
def test_bad_arguments(changes, exception, message):
    with pytest.raises(exception, match=message):
        kmeans_fit(**changes)


def test_outputs_of_the_other_functions_are_checked():
    with pytest.raises(ValueError, match="labels must have 4"):
        _native.kmeans_predict(SETTINGS, X, centers=X, labels=np.empty(3, np.int32))
    with pytest.raises(ValueError, match="weights must have 4"):
        _native.kmeans_predict(SETTINGS, X, centers=X, weights=np.ones(3))
    with pytest.raises(ValueError, match="distances must have 16"):
        _native.kmeans_transform(SETTINGS, X, centers=X, distances=np.empty((4, 3)))
    with pytest.raises(ValueError, match="is_core must have 4"):
        _native.dbscan(SETTINGS, X, np.empty(4, np.int64), np.empty(3, np.uint8), None, 1, 1, 0, 2)


NODE = np.dtype(
    [
        ("kind", "i1"),
        ("set", "u4", 8),
        ("missing_left", "u1"),
        ("links", "i8", 3),
        ("threshold", "f8"),
        ("statistics", "u1", 24),
    ]
)
LAYOUT = (90, 34, 42, 50, 58, 66, 74, 82, 33, 0, 1, 0, 1, 2, 3, 0.0)


def ensemble_apply(layout=LAYOUT, categories=(-1, 2)):
    """One split, which sends the second feature's first category left."""
    nodes = np.zeros(3, NODE)
    nodes["links"] = [[1, 2, 1], [-1, -1, -2], [-1, -1, -2]]
    nodes["kind"][0] = nodes["set"][0, 0] = 1
    ensemble = ((nodes,), (np.zeros(3),), layout, 2, 1, 0, None, None, categories)
    leaves = np.empty(4, np.int64)
    _native.ensemble_apply(SETTINGS, X, ensemble=ensemble, leaves=leaves)
    return leaves.tolist()


def test_trees_are_read_through_their_layout():
    assert ensemble_apply() == [1, 2, 1, 2]
    assert ensemble_apply(categories=(-1, np.array([1.0, 5.0]))) == [2, 1, 2, 1]


@pytest.mark.parametrize(
    ("changes", "exception", "message"),
    [
        ({"layout": None}, TypeError, "tuple of 16"),
        ({"layout": LAYOUT[1:]}, TypeError, "tuple of 16"),
        ({"layout": (90.0, *LAYOUT[1:])}, TypeError, "integer"),
        ({"layout": (0, *LAYOUT[1:])}, ValueError, "stride"),
        ({"layout": (96, *LAYOUT[1:])}, TypeError, "items of 96 bytes"),
        ({"layout": (90, 83, *LAYOUT[2:])}, ValueError, "layout.left"),
        ({"categories": [-1, 2]}, TypeError, "tuple or None"),
        ({"categories": (2,)}, ValueError, "each feature"),
        ({"categories": (-1, 2**70)}, OverflowError, "too (big|large)"),
        ({"categories": (-1, np.float32([0, 1]))}, TypeError, "items of 8 bytes"),
        ({"categories": (-1, np.array([1.0, 0.0]))}, ValueError, "must ascend"),
        ({"categories": None}, ValueError, "needs a numeric split"),
    ],
)
def test_bad_layouts_and_categories(changes, exception, message):
    with pytest.raises(exception, match=message):
        ensemble_apply(**changes)


def test_exception_in_a_callback_is_raised_and_ends_the_callbacks():
    events = []

    def progress(*event):
        events.append(event)
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        kmeans_fit(progress=progress)
    assert len(events) == 1


def test_buffers_are_released_on_success_and_on_failure():
    data = X.copy()
    references = sys.getrefcount(data)
    kmeans_fit(data)
    with pytest.raises(ValueError, match="weights"):
        kmeans_fit(data, weights=np.ones(3))
    assert sys.getrefcount(data) == references
