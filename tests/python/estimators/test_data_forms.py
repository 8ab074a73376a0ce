"""Any container, dtype or layout runs natively, gives a clean array's result, and is unchanged."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, ensemble, neighbors, tree
from sklearn.base import clone
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from awkward_data import reversed_view, unaligned
from prediction_checks import accelerated
from run_modes import CPU
from sklearnpatch import config_context, patch_sklearn, profile

pytestmark = pytest.mark.usefixtures("on_cpu", "unpatch_afterwards")

# Small whole numbers, which every type below holds exactly. The last column is 0 or 1.
_generator = np.random.default_rng(0)
X = np.c_[_generator.integers(100, size=(90, 3)), _generator.integers(2, size=90)].astype(float)
y = ((X[:, 0] + X[:, 1] + _generator.integers(40, size=90)) // 85).astype(float)
WEIGHTS = _generator.integers(1, 4, size=90).astype(float)
NAMES = list("abcd")

MODELS = [
    (cluster.DBSCAN(20, min_samples=3), ["labels_", "components_"]),
    (cluster.KMeans(3, init=X[:3]), ["cluster_centers_", "predict", "transform"]),
    (neighbors.NearestNeighbors(), ["kneighbors"]),
    (neighbors.KNeighborsClassifier(algorithm="brute"), ["predict", "predict_proba"]),
    (neighbors.KNeighborsRegressor(weights="distance"), ["predict"]),
    (neighbors.RadiusNeighborsRegressor(30), ["predict"]),
    (neighbors.RadiusNeighborsClassifier(30, algorithm="brute"), ["predict_proba"]),
    (neighbors.LocalOutlierFactor(novelty=True), ["score_samples"]),
    (tree.DecisionTreeClassifier(random_state=0), ["predict", "apply"]),
    (ensemble.RandomForestClassifier(3, random_state=0), ["predict_proba", "apply"]),
    (ensemble.ExtraTreesRegressor(3, max_depth=3, random_state=0), ["predict"]),
    (ensemble.GradientBoostingRegressor(n_estimators=3, random_state=0), ["predict", "apply"]),
    (ensemble.HistGradientBoostingClassifier(max_iter=3), ["predict_proba"]),
    (ensemble.HistGradientBoostingRegressor(max_iter=3, categorical_features=[3]), ["predict"]),
]
each_model = pytest.mark.parametrize(
    ("model", "outputs"), MODELS, ids=[type(model).__name__ for model, _ in MODELS]
)


def every_other(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def field_of_records(array):
    records = np.zeros(array.shape, [("tag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def with_pandas(array, dtype=None):
    held = pd.DataFrame(array, columns=NAMES) if array.ndim == 2 else pd.Series(array)
    held.index = held.index[::-1] + 7
    return held if dtype is None else held.astype(dtype)


def with_polars(array, dtype=pl.Float64):
    held = pl.DataFrame(array, NAMES, orient="row") if array.ndim == 2 else pl.Series(array)
    return held.cast(dtype)


FORMS = {
    "list": np.ndarray.tolist,
    "tuple": lambda array: tuple(array.astype(int).tolist()),
    **{
        name: lambda array, name=name: array.astype(name)
        for name in ("i1", "u1", "i4", "i8", "u8", "f2", "f4", ">f4", ">f8", ">i4", "longdouble")
    },
    "Fortran": np.asfortranarray,
    "reversed": reversed_view,
    "reversed f4": lambda array: reversed_view(array.astype(np.float32)),
    "strided": every_other,
    "unaligned": unaligned,
    "unaligned f4": lambda array: unaligned(array.astype(np.float32)),
    "field": field_of_records,
    "read-only": read_only,
    "masked": np.ma.masked_array,
    "pandas": with_pandas,
    "pandas Int64": lambda array: with_pandas(array, "Int64"),
    "pandas Float32": lambda array: with_pandas(array, "Float32"),
    "polars": with_polars,
    "polars Int16": lambda array: with_polars(array, pl.Int16),
}
TABLE_FORMS = {
    "object": lambda array: array.astype(object),
    "pandas mixed": lambda array: with_pandas(
        array, {"a": "int32", "b": "Float64", "c": "float32", "d": "bool"}
    ),
    "pandas nullable": lambda array: with_pandas(
        array, {"a": "UInt8", "b": "object", "c": "Int64", "d": "boolean"}
    ),
    "polars mixed": lambda array: with_polars(
        array, {"a": pl.UInt8, "b": pl.Float32, "c": pl.Int64, "d": pl.Boolean}
    ),
}


@pytest.fixture
def forms(tmp_path):
    def mapped(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return FORMS | {"mapped": mapped}


def results(model, outputs, rows, targets=y, weights=WEIGHTS):
    weighted = sklearn.utils.validation.has_fit_parameter(model, "sample_weight")
    fitted = clone(model).fit(rows, targets, **{"sample_weight": weights} if weighted else {})
    found = [getattr(fitted, name) for name in outputs]
    return [output(rows) if callable(output) else output for output in found]


def native_results(*arguments):
    with accelerated(CPU) as report:
        found = results(*arguments)
    assert {call.device for call in report.calls} == {"cpu"}
    return found


def assert_like_clean(name, clean, model, outputs, *data):
    before = pickle.dumps(copy.deepcopy(data))
    with warnings.catch_warnings():
        # sklearn's own outlier scores and boosting leaves lose the names on the way, and say so.
        if isinstance(model, neighbors.LocalOutlierFactor | ensemble.GradientBoostingRegressor):
            warnings.filterwarnings("ignore", "X .* feature names")
        found = native_results(model, outputs, *data)
    for ours, expected in zip(found, clean, strict=True):
        # Narrow input may give narrow output, as in scikit-learn.
        tolerance = 1e-3 if np.asarray(ours).dtype == np.float16 else 1e-5
        assert_allclose(ours, expected, rtol=tolerance, atol=1e-5, err_msg=name)
    assert pickle.dumps(copy.deepcopy(data)) == before, name


def forms_of_rows(model, forms):
    """scikit-learn takes categories by position only from something with a shape."""
    refused = ("list", "tuple") if getattr(model, "categorical_features", None) == [3] else ()
    return [(name, form(X)) for name, form in (forms | TABLE_FORMS).items() if name not in refused]


@each_model
def test_rows_in_any_form(model, outputs, forms):
    clean = native_results(model, outputs, X)
    for name, rows in forms_of_rows(model, forms):
        assert_like_clean(name, clean, model, outputs, rows)


@pytest.mark.slow
@each_model
def test_boolean_rows(model, outputs):
    bits = np.c_[X[:, :3] > 40, X[:, 3] > 0]
    # These rows tie often. This gives ties in floats the order that they have in booleans.
    with sklearn.config_context(enable_cython_pairwise_dist=False):
        clean = native_results(model, outputs, bits.astype(float))
        for rows in (bits, with_pandas(bits, "boolean"), with_polars(bits, pl.Boolean)):
            assert_like_clean(type(rows).__name__, clean, model, outputs, rows)


# sklearn's radius regressor fills an array of y's type with NaN, in case a row has no neighbours.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.slow
@each_model
def test_targets_and_weights_in_any_form(model, outputs, forms):
    clean = native_results(model, outputs, X)
    for name, form in forms.items():
        data = X, form(y), form(WEIGHTS)
        assert_like_clean(name, clean, model, outputs, *data)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:X .* feature names")
@each_model
def test_results_have_the_types_that_upstream_gives(model, outputs, forms):
    for name, rows in forms_of_rows(model, forms):
        if isinstance(model, ensemble.GradientBoostingRegressor) and not hasattr(rows, "shape"):
            continue  # scikit-learn's `apply` needs one.
        expected = results(model, outputs, rows)
        for ours, theirs in zip(native_results(model, outputs, rows), expected, strict=True):
            assert isinstance(ours, tuple) == isinstance(theirs, tuple), name
            pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
            for one, other in pairs:
                assert (one.dtype, one.shape) == (other.dtype, other.shape), name


@pytest.mark.parametrize("model", [model for model, _ in MODELS[8:11] + MODELS[12:]], ids=repr)
def test_missing_values_of_frames_are_nan(model):
    with_nan = np.where(np.arange(X.size).reshape(X.shape) % 7 == 0, np.nan, X)
    clean = native_results(model, ["predict"], with_nan)
    nullable = with_pandas(with_nan, {"a": "Int64", "b": "Float32", "c": "float64", "d": "Int8"})
    for frame in (nullable, with_polars(with_nan).fill_nan(None)):
        assert_like_clean("gaps", clean, model, ["predict"], frame)


def error_of(function, *arguments):
    try:
        function(*arguments)
    except (ValueError, TypeError, AttributeError, Warning) as error:
        return type(error), str(error)
    return None


@each_model
def test_feature_names_are_kept_and_checked_as_by_upstream(model, outputs):
    def behaviour():
        frame = with_pandas(X)
        named, unnamed = clone(model).fit(frame, y), clone(model).fit(frame, y).fit(X, y)
        wrong = (X, frame[NAMES[::-1]], frame.iloc[:, :3], frame.rename(columns={"a": 0}))
        methods = [name for name in outputs if not name.endswith("_")]
        return [
            list(named.feature_names_in_),
            hasattr(unnamed, "feature_names_in_"),
            *(error_of(getattr(named, name), rows) for name in methods for rows in wrong),
            *(error_of(getattr(unnamed, name), frame) for name in methods),
        ]

    expected = behaviour()
    patch_sklearn(verbose=False)
    assert behaviour() == expected


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_through_a_pipeline(library):
    def transformed():
        pipeline = make_pipeline(StandardScaler(), cluster.KMeans(3, random_state=0))
        with sklearn.config_context(transform_output=library):
            return pipeline.fit_transform(with_pandas(X)), pipeline.transform(with_pandas(X))

    expected = transformed()
    patch_sklearn(verbose=False)
    for ours, theirs in zip(transformed(), expected, strict=True):
        assert type(ours) is type(theirs)
        assert list(ours.columns) == list(theirs.columns)
        assert_array_equal(getattr(ours, "index", 0), getattr(theirs, "index", 0))
        assert_allclose(ours.to_numpy(), theirs.to_numpy())


@each_model
def test_metadata_requests_are_those_of_upstream(model, outputs):
    expected = str(clone(model).get_metadata_routing())
    patch_sklearn(verbose=False)
    assert str(clone(model).get_metadata_routing()) == expected


def test_routed_weights_reach_fit_and_score():
    def scores():
        with sklearn.config_context(enable_metadata_routing=True):
            forest = ensemble.RandomForestClassifier(3, random_state=0)
            forest.set_fit_request(sample_weight="to_fit").set_score_request(sample_weight=True)
            routed = {"to_fit": WEIGHTS, "sample_weight": WEIGHTS[::-1]}
            return cross_validate(forest, X, y, cv=2, params=routed)["test_score"]

    expected = scores()
    patch_sklearn(verbose=False)
    with config_context(target_offload="cpu"), profile() as report:
        assert_array_equal(scores(), expected)
    assert len(report.calls) == 4
