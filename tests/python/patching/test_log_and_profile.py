"""One log line and one profile entry for each call that the user made."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from sklearnpatch import config_context, ensemble, profile
from sklearnpatch.cluster import DBSCAN, KMeans

KMEANS_METHODS = ["fit", "fit_predict", "fit_transform", "predict", "transform", "score"]
ONE_FIT = """
    import logging
    from sklearnpatch.cluster import DBSCAN
    logging.basicConfig()
    DBSCAN().fit([[0.0], [1.0]])
"""


def test_line_has_the_documented_form(six_points, log):
    with config_context(target_offload="cpu"):
        DBSCAN(n_jobs=1).fit(six_points)
    [record] = log.records
    assert (record.name, record.levelno) == ("sklearnpatch", logging.INFO)
    assert re.fullmatch(
        r"sklearn\.cluster\.DBSCAN\.fit: running accelerated version on "
        r"CPU \[cpu, \w+, 1 thread\] \(requested\) 6x2 float32, \d+\.\d+ m?s",
        record.getMessage(),
    )


@pytest.mark.parametrize("method", KMEANS_METHODS)
def test_each_kmeans_method_is_reported_once_under_its_own_name(three_blobs, log, method):
    model = KMeans(3, n_init=2).fit(three_blobs)
    log.clear()
    with profile() as report:
        getattr(model, method)(three_blobs)
    name = f"sklearn.cluster.KMeans.{method}"
    assert [call.name for call in report.calls] == [name]
    assert [line.partition(":")[0] for line in log.messages] == [name]


def test_call_on_another_estimator_inside_a_fit_is_reported_too(three_blobs):
    def init(X, n_clusters, random_state):
        return X[DBSCAN(eps=2).fit(X).core_sample_indices_[:n_clusters]]

    with profile() as report:
        KMeans(3, init=init, n_init=1).fit(three_blobs)
    assert [call.name.split(".")[2] for call in report.calls] == ["DBSCAN", "KMeans"]


def test_failed_call_is_not_reported(six_points, log):
    with profile() as report, pytest.raises(ValueError, match="n_samples=6"):
        KMeans(7).fit_predict(six_points)
    assert report.calls == []
    assert log.messages == []


def test_debug_adds_details_but_no_second_summary(six_points, log):
    log.set_level(logging.DEBUG, logger="sklearnpatch")
    with config_context(target_offload="opencl:cpu:0"):
        DBSCAN().fit(six_points)
    levels = [record.levelno for record in log.records]
    assert levels.count(logging.INFO) == 1
    assert logging.DEBUG in levels
    assert sum("running accelerated" in line for line in log.messages) == 1


@pytest.mark.parametrize(
    ("environment", "lines"),
    [
        ({}, 0),
        ({"SKLEARNPATCH_VERBOSE": "info"}, 1),
        ({"ACCEL_VERBOSE": "INFO"}, 1),
        ({"SKLEARNPATCH_VERBOSE": "INFO", "ACCEL_VERBOSE": "INFO"}, 1),
    ],
    ids=["silent", "python", "c", "both"],
)
def test_environment_switches_the_log_on(run_code, environment, lines):
    process = run_code(ONE_FIT, **environment)
    assert process.stdout == ""
    assert len(process.stderr.splitlines()) == lines


def test_unknown_verbosity_is_a_warning(run_code):
    assert "use INFO or DEBUG" in run_code(ONE_FIT, SKLEARNPATCH_VERBOSE="loud").stderr


def test_profiles_nest_end_with_their_block_and_see_other_threads(six_points):
    with profile() as outer:
        DBSCAN().fit(six_points)
        with profile() as inner, ThreadPoolExecutor(1) as pool:
            pool.submit(KMeans(2).fit, six_points).result()
    DBSCAN().fit(six_points)
    assert [call.name for call in inner.calls] == ["sklearn.cluster.KMeans.fit"]
    assert outer.calls[1:] == inner.calls
    assert all(call.seconds > 0 for call in outer.calls)


def test_report_prints_as_a_table_that_adds_up_repeated_calls(six_points):
    with profile() as report:
        with config_context(target_offload="cpu"):
            DBSCAN().fit(six_points)
            DBSCAN().fit(six_points)
        DBSCAN(metric="canberra").fit(six_points)
    rows = [re.split(r" {2,}", line) for line in str(report).split("\n\n")[0].splitlines()]
    assert [row[:3] + row[4:] for row in rows] == [
        ["method", "device", "calls", "reason"],
        ["sklearn.cluster.DBSCAN.fit", "cpu", "2", "requested"],
        ["sklearn.cluster.DBSCAN.fit", "sklearn", "1", "metric is 'canberra'"],
    ]


def test_report_is_a_table_in_a_notebook(six_points):
    odd_metric = type("<b>", (), {"__call__": lambda *_: 1.0})()
    with profile() as report:
        for metric in ("euclidean", "euclidean", odd_metric):
            DBSCAN(metric=metric).fit(six_points)
    table = ElementTree.fromstring(report._repr_html_())[0]
    header, native, fallback = ([cell.text for cell in row] for row in table.iter("tr"))
    assert header == ["method", "device", "calls", "time", "reason"]
    assert native[:3] == ["sklearn.cluster.DBSCAN.fit", "cpu", "2"]
    assert fallback[-1] == report.calls[-1].reason


@pytest.mark.parametrize(
    ("model", "progress"),
    [
        (KMeans(3, verbose=1), r"Iteration \d"),
        (ensemble.RandomForestClassifier(40, verbose=1), r"growing tree 21 of 40(?s:.*)done 40"),
        (ensemble.ExtraTreesRegressor(3, verbose=2), r"building tree 3 of 3"),
        (ensemble.GradientBoostingRegressor(n_estimators=3, verbose=1), r"Train Loss(?s:.*) 3 "),
        (ensemble.HistGradientBoostingRegressor(max_iter=3, verbose=2), r"\[3/3\]"),
    ],
    ids=lambda case: type(case).__name__,
)
def test_verbose_fits_show_progress(three_blobs, capsys, model, progress):
    with config_context(target_offload="cpu"):
        model.fit(three_blobs, three_blobs[:, 0] > 6)
    assert re.search(progress, "".join(capsys.readouterr()))


def test_a_script_may_join_all_its_threads(run_code):
    code = """
        import threading
        from sklearnpatch import profile

        with profile():
            print(len(threading.enumerate()))
    """
    assert run_code(code).stdout.split()[0] == "1"
