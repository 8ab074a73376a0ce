"""Patched classes are scikit-learn's own, and behave as they did."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import DBSCAN, BisectingKMeans, KMeans, MiniBatchKMeans, dbscan, k_means
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import sklearnpatch.cluster
from sklearnpatch import (
    get_patch_names,
    patch_sklearn,
    profile,
    sklearn_is_patched,
    unpatch_sklearn,
)

pytestmark = pytest.mark.usefixtures("unpatch_afterwards")


def devices_used(function, *arguments):
    with profile() as report:
        function(*arguments)
    return [call.device for call in report.calls]


def test_patch_reaches_earlier_imports_and_one_unpatch_undoes_two(six_points):
    model = KMeans(2)
    before = dict(vars(KMeans)), dict(vars(DBSCAN))
    patch_sklearn(verbose=False)
    patch_sklearn(verbose=False)
    assert sklearn_is_patched()
    assert devices_used(model.fit, six_points) == ["cpu"]

    unpatch_sklearn()
    assert not sklearn_is_patched()
    assert devices_used(model.predict, six_points) == []
    assert (dict(vars(KMeans)), dict(vars(DBSCAN))) == before


@pytest.mark.parametrize("name", ["KMeans", "kmeans", "sklearn.cluster.KMeans", ["KMeans"]])
def test_patch_by_name(six_points, name):
    patch_sklearn(name, verbose=False)
    assert sklearn_is_patched(name)
    assert not sklearn_is_patched()
    assert sklearn_is_patched(return_map=True) == {
        other: other == "sklearn.cluster.KMeans" for other in get_patch_names()
    }
    assert devices_used(DBSCAN().fit, six_points) == []


def test_unpatch_by_name():
    patch_sklearn(get_patch_names(), verbose=False)
    unpatch_sklearn("DBSCAN")
    assert sklearn_is_patched("KMeans")
    assert not sklearn_is_patched("DBSCAN")


def test_unknown_name_patches_nothing():
    with pytest.raises(ValueError, match=r"no patch for 'SVC'.*KMeans"):
        patch_sklearn(["KMeans", "SVC"])
    assert not sklearn_is_patched("KMeans")


def test_patch_announces_itself_unless_told_not_to(capsys):
    patch_sklearn(verbose=False)
    assert capsys.readouterr() == ("", "")
    patch_sklearn(["DBSCAN", "KMeans"])
    assert capsys.readouterr() == ("", "sklearnpatch: accelerating DBSCAN, KMeans\n")


def test_accelerated_classes_need_no_patch_and_ignore_it(six_points):
    model = clone(sklearnpatch.cluster.KMeans(2))
    assert isinstance(model, KMeans)
    assert devices_used(KMeans(2).fit, six_points) == []
    assert devices_used(model.fit_transform, six_points) == ["cpu"]
    patch_sklearn(verbose=False)
    assert devices_used(model.fit_transform, six_points) == ["cpu"]
    unpatch_sklearn()
    assert devices_used(pickle.loads(pickle.dumps(model)).predict, six_points) == ["cpu"]


@pytest.mark.parametrize("relative", [MiniBatchKMeans, BisectingKMeans])
def test_patching_kmeans_leaves_its_relatives_alone(three_blobs, relative):
    patch_sklearn("KMeans", verbose=False)
    model = relative(3, random_state=0)
    for method in (model.fit_transform, model.predict, model.transform, model.score):
        assert devices_used(method, three_blobs) == []


@pytest.mark.usefixtures("patched")
def test_functions_and_estimators_built_on_the_classes_are_accelerated(three_blobs):
    assert devices_used(k_means, three_blobs, 3) == ["cpu"]
    assert devices_used(dbscan, three_blobs) == ["cpu"]
    assert devices_used(GaussianMixture(3, random_state=0).fit, three_blobs) == ["cpu"]


@pytest.mark.parametrize("model", [DBSCAN(eps=2), KMeans(3, random_state=0)], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_fitted_state_has_upstream_names_and_types(three_blobs, model, dtype):
    def layout(fitted):
        return {
            name: (value.dtype, value.shape) if isinstance(value, np.ndarray) else np.ndim(value)
            for name, value in vars(fitted).items()
        }

    frame = pd.DataFrame(three_blobs.astype(dtype), columns=list("abcd"))
    upstream = clone(model).fit(frame)
    patch_sklearn(verbose=False)
    assert layout(clone(model).fit(frame)) == layout(upstream)


@pytest.mark.parametrize("parameters", [{}, {"init": "random", "algorithm": "elkan", "tol": 0}])
def test_private_kmeans_state_has_upstream_values(three_blobs, parameters):
    upstream = KMeans(3, **parameters).fit(three_blobs)
    ours = sklearnpatch.cluster.KMeans(3, **parameters).fit(three_blobs)
    for name in ("_tol", "_n_init", "_algorithm", "_n_threads", "_n_features_out"):
        assert getattr(ours, name) == pytest.approx(getattr(upstream, name))


@pytest.mark.usefixtures("patched")
def test_pickle_works_without_the_package(three_blobs, run_code, tmp_path):
    kmeans = KMeans(3, random_state=0).fit(three_blobs)
    path = tmp_path / "models.pickle"
    path.write_bytes(pickle.dumps((kmeans, DBSCAN(eps=2).fit(three_blobs), three_blobs)))
    process = run_code(
        """
        import pickle, sys
        sys.modules["sklearnpatch"] = None
        with open(sys.argv[1], "rb") as file:
            kmeans, dbscan, X = pickle.load(file)
        assert (dbscan.labels_ == dbscan.fit_predict(X)).all()
        assert (kmeans.transform(X).argmin(axis=1) == kmeans.labels_).all()
        print(kmeans.predict(X).tolist())
        """,
        path,
    )
    assert process.stdout.strip() == str(kmeans.predict(three_blobs).tolist())
    assert process.stderr == ""


@pytest.mark.usefixtures("patched")
def test_patched_methods_pickle_by_name():
    assert pickle.loads(pickle.dumps(KMeans.predict)) is KMeans.predict


class Doubling(KMeans):
    def fit(self, X, y=None, sample_weight=None):
        return super().fit(2 * X, sample_weight=sample_weight)

    def _transform(self, X):
        return super()._transform(2 * X)


class FirstRows(KMeans):
    def _init_centroids(self, X, **ignored):
        return X[: self.n_clusters].copy()


class Unclustered(DBSCAN):
    def fit(self, X, y=None, sample_weight=None):
        self.labels_ = np.full(len(X), -1)
        return self


@pytest.mark.parametrize(
    ("model", "method", "devices"),
    [
        (Doubling(3, random_state=0), "fit_transform", ["cpu"]),
        (FirstRows(3), "fit_transform", ["sklearn"]),
        (Unclustered(), "fit_predict", []),
    ],
    ids=["extends", "replaces-a-step", "replaces-fit"],
)
def test_subclass_overrides_take_effect(three_blobs, model, method, devices):
    expected = getattr(model, method)(three_blobs)
    patch_sklearn(verbose=False)
    with profile() as report:
        assert_allclose(getattr(model, method)(three_blobs), expected)
    assert [call.device for call in report.calls] == devices


@pytest.mark.parametrize("cls", [KMeans, sklearnpatch.cluster.KMeans])
def test_set_output(three_blobs, cls):
    frame = pd.DataFrame(three_blobs, columns=list("abcd"), index=np.arange(300) + 5)
    expected = KMeans(3, random_state=0).set_output(transform="pandas").fit_transform(frame)
    patch_sklearn(verbose=False)
    model = cls(3, random_state=0).set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.fit_transform(frame), expected)
    pd.testing.assert_frame_equal(model.transform(X=frame), expected)


@pytest.mark.parametrize("cls", [DBSCAN, KMeans])
def test_signatures_and_documentation_are_unchanged(cls):
    def interface():
        methods = inspect.getmembers(cls, inspect.isfunction)
        return {name: (inspect.signature(method), method.__doc__) for name, method in methods}

    before = interface()
    patch_sklearn(verbose=False)
    assert interface() == before


@pytest.mark.usefixtures("patched")
def test_metadata_routing_delivers_sample_weight(six_points):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(DBSCAN(3, min_samples=4).set_fit_request(sample_weight=True))
        labels = pipeline.fit_predict(six_points, sample_weight=[1, 1, 1, 1, 1, 4])
    assert_array_equal(labels, [-1, -1, -1, -1, -1, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [DBSCAN(), KMeans(2, n_init=2), MiniBatchKMeans(2, max_iter=5)], ids=repr
)
def test_estimator_checks_pass_wherever_upstream_passes(model):
    def failures():
        results = check_estimator(model, on_fail=None, on_skip=None)
        return {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"}

    upstream_failures = failures()
    patch_sklearn(verbose=False)
    with profile() as report:
        ours = failures()
    assert {name: error for name, error in ours.items() if name not in upstream_failures} == {}
    assert sum(call.device == "cpu" for call in report.calls) > 20


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("del KMeans.__base__._init_centroids", "KMeans._init_centroids"),
        ("KMeans.fit.__wrapped__.__code__ = (lambda self, X, new: 0).__code__", "KMeans.fit"),
    ],
    ids=["moved", "other-parameters"],
)
def test_estimator_stays_unpatched_with_one_warning_if_scikit_learn_changed(
    run_code, change, named
):
    process = run_code(
        f"""
        import pytest, warnings
        from sklearn.cluster import KMeans
        {change}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            import sklearnpatch.cluster
            sklearnpatch.patch_sklearn(["DBSCAN", "KMeans"])
        for kind in (KMeans, sklearnpatch.cluster.KMeans):
            with sklearnpatch.config_context(target_offload="cpu"):
                pytest.raises(sklearnpatch.OffloadError, kind(1).fit, [[0.0]]).match("{named}")
        assert not sklearnpatch.sklearn_is_patched("KMeans")
        print(*(warning.message for warning in caught), sep="\\n")
        """
    )
    [warning] = process.stdout.splitlines()
    assert named in warning
    assert process.stderr == "sklearnpatch: accelerating DBSCAN\n"


@pytest.mark.slow
def test_each_private_name_may_move_and_only_its_estimators_stay_unpatched(run_code):
    process = run_code(
        """
        import importlib, os, pkgutil, warnings
        import sklearn.cluster, sklearn.ensemble, sklearn.impute
        import sklearnpatch
        from sklearnpatch._core import registry

        def unpatched_without(path):
            module, _, attribute = path.partition(":")
            *holders, name = attribute.split(".")
            holder = pkgutil.resolve_name(f"{module}:{'.'.join(holders)}")
            for owner in getattr(holder, "__mro__", [holder]):
                if name in vars(owner):
                    delattr(owner, name)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                sklearnpatch.patch_sklearn(verbose=False)
            assert len(caught) == 1 and name in str(caught[0].message), path
            return {r for r in registry.RECORDS if not sklearnpatch.sklearn_is_patched(r.name)}

        needs = {}
        for record in registry.RECORDS:
            for module in record.private_names:
                family = importlib.import_module(f"sklearnpatch._sklearn.{module}")
                for path in family.private.paths.values():
                    needs.setdefault(path, set()).add(record)
        for path in [path for path in needs if ":" in path]:
            if (child := os.fork()) == 0:
                # A public method also goes from the other classes that inherit it.
                name = path.rpartition(".")[2]
                had = {r for r in registry.RECORDS if name[0] != "_" and hasattr(r.upstream, name)}
                unpatched = unpatched_without(path)
                lost = {r for r in had if not hasattr(r.upstream, name)}
                assert unpatched == needs[path] | lost, path
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            print(path, flush=True)
        """
    )
    assert len(process.stdout.splitlines()) > 40


@pytest.mark.slow
def test_ipython_extension(run_code, tmp_path):
    process = run_code(
        """
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        shell.display_formatter.active_types = ["text/plain", "text/html"]
        shell.run_cell('''
        %load_ext sklearnpatch
        import sklearnpatch
        from sklearn.cluster import DBSCAN
        with sklearnpatch.profile() as report:
            DBSCAN().fit([[0.0]])
        %unload_ext sklearnpatch
        print(sklearnpatch.sklearn_is_patched("DBSCAN"))
        ''').raise_error()
        print(shell.display_formatter.format(shell.user_ns["report"])[0]["text/html"])
        """,
        IPYTHONDIR=tmp_path,
    )
    is_patched, table = process.stdout.splitlines()
    assert is_patched == "False"
    assert ">sklearn.cluster.DBSCAN.fit</td>" in table
