"""Releases that are newer than those tested, simulated by altered copies of the installed one."""

import json
import os
import shutil
import textwrap
from pathlib import Path

import pytest
import sklearn

from every_estimator import NAMES
from paths import SUPPORT
from sklearnpatch._adapters import probe
from sklearnpatch._adapters.compatibility import compatibility_of
from sklearnpatch._core import registry
from sklearnpatch._sklearn.release import RELEASE

TREES = [
    name
    for name in NAMES
    if "Hist" not in name and any(w in name for w in ("Tree", "Forest", "Boost"))
]
HIST = [name for name in NAMES if "Hist" in name]
# The copy claims a later version than any that is tested, and so gets the newest one's rules.
on_the_newest = pytest.mark.skipif(
    max(record.tested[1] for record in registry.RECORDS) > RELEASE,
    reason="needs the newest tested scikit-learn",
)

# Prints, for each estimator: the devices of two fits, whether it is patched, the error under a
# named target, and the warnings that name it.
REPORT_PROGRAM = """
import json, warnings
import numpy as np
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import sklearnpatch
    from every_estimator import NAMES, X, answers, configured, upstream_class, targets_for

    def fitted(name):
        model = configured(upstream_class(name))
        return model.fit(X, targets_for(model))

    expected = {name: answers(fitted(name)) for name in NAMES}
    sklearnpatch.patch_sklearn(verbose=False)
    assert "sklearnpatch._adapters.probe" not in __import__("sys").modules
    state, found = np.random.get_state()[1].copy(), {}
    for name in NAMES:
        with sklearnpatch.profile() as report:
            models = fitted(name), fitted(name)
        for method, answer in answers(models[0]).items():
            np.testing.assert_allclose(answer, expected[name][method], atol=1e-6, err_msg=name)
        try:
            with sklearnpatch.config_context(target_offload="cpu"):
                error = fitted(name) and None
        except sklearnpatch.OffloadError as raised:
            error = str(raised)
        patched = sklearnpatch.sklearn_is_patched(name)
        devices = [call.device for call in report.calls]
        found[name] = {"devices": devices, "patched": patched, "error": error}
    assert (np.random.get_state()[1] == state).all()
ours = [str(warning.message) for warning in caught if "sklearnpatch" in str(warning.message)]
for name in NAMES:
    found[name]["warnings"] = [text for text in ours if f" {name}," in text or f" {name}:" in text]
print(json.dumps(found))
"""


class AlteredCopy:
    """Links to the installed files, but for those that are edited."""

    def __init__(self, folder, run_code):
        self._run_code, self._folder = run_code, folder
        installed = Path(sklearn.__file__).parent
        for part in (installed, *installed.parent.glob("scikit_learn.libs")):
            ignore = shutil.ignore_patterns("tests")
            shutil.copytree(part, folder / part.name, copy_function=os.symlink, ignore=ignore)

    def edit(self, name, change):
        path = self._folder / "sklearn" / name
        text = path.read_text()
        assert change(text) != text
        path.unlink()
        path.write_text(change(text))

    def append(self, name, code):
        self.edit(name, lambda text: f"{text}\n{textwrap.dedent(code)}")

    def claim(self, version):
        self.append("__init__.py", f"__version__ = {version!r}")

    def run(self, code):
        path = os.pathsep.join([str(self._folder), str(SUPPORT)])
        return self._run_code(code, PYTHONPATH=path, timeout=300).stdout

    def assert_unaccelerated(self, names, cause):
        """All others must be accelerated. Every estimator must give the copy's own answers."""
        for name, found in json.loads(self.run(REPORT_PROGRAM)).items():
            if name not in names:
                accelerated = {
                    "devices": ["cpu"] * 2,
                    "patched": True,
                    "error": None,
                    "warnings": [],
                }
                assert found == accelerated, name
                continue
            assert (found["devices"], found["patched"]) == (["sklearn"] * 2, False), name
            [warning] = found["warnings"]
            assert cause in warning
            assert cause in found["error"]


@pytest.fixture
def altered(tmp_path, run_code):
    return AlteredCopy(tmp_path, run_code)


@pytest.mark.parametrize("record", registry.RECORDS, ids=repr)
def test_a_tested_release_passes_the_probe_and_has_no_unknown_parameter(record):
    if RELEASE < (1, 9) and record.probe in ("tree", "forest", "isolation_forest"):
        pytest.skip("trees fitted on NaN fall back")
    checked = compatibility_of(record)
    assert checked.incompatibility is None
    assert probe.first_difference(record, checked.methods, checked.upstream_methods()) is None
    if hasattr(record.upstream, "get_params"):
        assert set(record.upstream().get_params()) <= set(record.parameters.split())


@on_the_newest
def test_a_newer_release_that_computes_the_same_stays_accelerated(altered):
    altered.claim("1.70.dev0")
    altered.assert_unaccelerated([], "")


def test_a_release_that_is_too_old_is_left_alone(altered):
    altered.claim("1.6.1")
    altered.assert_unaccelerated(NAMES, "1.6.1 is older than 1.7")


@on_the_newest
def test_other_random_draws_leave_only_their_estimators_unaccelerated(altered):
    altered.claim("1.70.0")
    altered.append(
        "cluster/_kmeans.py",
        """
        _seed = _kmeans_plusplus
        def _kmeans_plusplus(*args, random_state, **kwargs):
            random_state.rand()
            return _seed(*args, random_state=random_state, **kwargs)
        """,
    )
    altered.edit(
        "ensemble/_hist_gradient_boosting/gradient_boosting.py",
        lambda text: text.replace("(feature_subsample_seed)", "(feature_subsample_seed + 1)"),
    )
    altered.assert_unaccelerated(
        ["KMeans", "BisectingKMeans", "MiniBatchKMeans", *HIST], "1.70.0 is untested, and its "
    )


@on_the_newest
def test_other_draws_in_the_splitters_leave_the_trees_unaccelerated(altered):
    altered.claim("1.70.0")
    altered.append(
        "tree/_classes.py",
        """
        def _after_a_draw(kind):
            return lambda *arguments: (arguments[4].rand(), kind(*arguments))[1]
        DENSE_SPLITTERS = {name: _after_a_draw(kind) for name, kind in DENSE_SPLITTERS.items()}
        """,
    )
    altered.assert_unaccelerated(TREES, "1.70.0 is untested, and its ")


@on_the_newest
def test_an_unknown_field_of_the_nodes_leaves_the_trees_unaccelerated(altered):
    altered.claim("1.70.0")
    altered.append(
        "tree/__init__.py",
        """
        import numpy
        from sklearn.tree import _tree
        _fields = dict(_tree.NODE_DTYPE.fields, is_oblique=("u1", _tree.NODE_DTYPE.itemsize - 1))
        _tree.NODE_DTYPE = numpy.dtype(_fields, align=True)
        """,
    )
    altered.assert_unaccelerated(TREES, "NODE_DTYPE")


@on_the_newest
def test_a_new_fitted_attribute_is_noticed(altered):
    altered.claim("1.70.0")
    altered.edit(
        "cluster/_dbscan.py",
        lambda text: text.replace("self.labels_ = labels", "self.labels_ = self.raw_ = labels"),
    )
    altered.assert_unaccelerated(["DBSCAN"], "its raw_ differs")


@on_the_newest
def test_an_unknown_parameter_falls_back_only_when_it_is_set(altered):
    altered.claim("1.70.0")
    altered.edit(
        "cluster/_dbscan.py",
        lambda text: (
            text.replace(
                "        eps=0.5,\n        *,\n", "        eps=0.5,\n        *, shift=0,\n"
            )
            .replace("self.eps = eps", "self.eps, self.shift = eps, shift")
            .replace("def fit(self, X, y=None, ", "def fit(self, X, y=None, scale=1, ")
            .replace("self.labels_ = labels", "self.labels_ = labels * scale + self.shift")
        ),
    )
    output = altered.run(
        """
        import sklearnpatch
        from sklearn.cluster import DBSCAN
        sklearnpatch.patch_sklearn(verbose=False)
        X, weights = [[0.0], [9.0]], [5, 1]
        with sklearnpatch.profile() as report:
            print(DBSCAN(shift=0).fit(X, None, 1, weights).labels_)
            print(DBSCAN(shift=3).fit(X, sample_weight=weights).labels_)
            print(DBSCAN().fit(X, scale=2, sample_weight=weights).labels_)
        for call in report.calls:
            print(call.device, call.reason * (call.device == "sklearn"))
        """
    )
    unknown = "is set, and is a parameter that sklearnpatch does not know"
    assert output.splitlines() == [
        *("[ 0 -1]", "[3 2]", "[ 0 -2]"),
        *("cpu ", f"sklearn shift {unknown}", f"sklearn scale {unknown}"),
    ]


@on_the_newest
def test_the_probe_runs_once_among_threads_and_no_wrapper_or_log_sees_it(altered):
    altered.claim("1.70.0")
    output = altered.run(
        """
        from concurrent.futures import ThreadPoolExecutor
        from unittest import mock
        import sklearnpatch
        from sklearn.cluster import KMeans
        from sklearnpatch._adapters import probe
        from every_estimator import X

        sklearnpatch.patch_sklearn(verbose=False)
        fit, fits = KMeans.fit, []
        KMeans.fit = lambda self, *args: fits.append(self) or fit(self, *args)
        with (
            mock.patch.object(probe, "first_difference", wraps=probe.first_difference) as spy,
            sklearnpatch.profile() as report,
            ThreadPoolExecutor(4) as threads,
        ):
            list(threads.map(lambda k: KMeans(k).fit(X), range(2, 6)))
        print(spy.call_count, len(fits), *(call.device for call in report.calls))
        """
    )
    assert output == "1 4 cpu cpu cpu cpu\n"


@on_the_newest
def test_the_probe_waits_while_a_users_code_would_take_part_in_it(altered):
    altered.claim("1.70.0")
    output = altered.run(
        """
        from unittest import mock
        import sklearnpatch
        from sklearn.cluster import KMeans, _kmeans
        from every_estimator import X

        fit, fits = KMeans.fit, []
        KMeans.fit = lambda self, *args: fits.append(self) or fit(self, *args)
        sklearnpatch.patch_sklearn(verbose=False)
        with sklearnpatch.profile() as report:
            KMeans(2).fit(X)
            KMeans.fit = fit
            sklearnpatch.patch_sklearn(verbose=False)
            with mock.patch.object(_kmeans, "_kmeans_plusplus", lambda *a, **k: (X[:2].copy(), 0)):
                KMeans(2).fit(X)
            KMeans(2).fit(X)
        print(len(fits), *(call.device for call in report.calls))
        """
    )
    assert output == "1 sklearn sklearn cpu\n"


def test_export_and_cluster_fits_refuse_a_release_that_they_cannot_serve(altered, tmp_path):
    altered.claim("1.6.1")
    output = altered.run(
        f"""
        import dask.array, pytest, sklearnpatch.dask
        from sklearn.ensemble import HistGradientBoostingRegressor
        model = HistGradientBoostingRegressor(max_iter=1).fit([[0.0], [1.0]], [0, 1])
        with pytest.raises(RuntimeError) as export:
            sklearnpatch.export_forest(model, {str(tmp_path / "model")!r})
        with pytest.raises(RuntimeError) as fit:
            sklearnpatch.dask.fit(model, dask.array.ones((2, 1)), [0, 1])
        print(export.value, fit.value, sep="\\n")
        """
    )
    assert [line.endswith("1.6.1 is older than 1.7") for line in output.splitlines()] == [True] * 2
    assert not (tmp_path / "model").exists()
