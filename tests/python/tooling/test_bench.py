"""The benchmarks' own logic. Nothing here depends on how long a call takes."""

import json
import math
import os
import pickle
import sys

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

from paths import ROOT

sys.path.append(str(ROOT))

from bench import lower_bounds, publish, report, threads, whole_scripts
from bench.datasets import Folders
from bench.peaks import Peaks
from bench.real_tables import RealTable
from bench.runner import Run, Settings, WorkloadResult, compare_libraries, take_turns
from bench.sweep import cliffs, compare
from bench.sweep.models import Call, Model
from bench.sweep.tables import Layout, Table
from bench.worker import Timing
from bench.workloads import FITS, WORKLOADS, select


def test_fits_are_three_workloads_of_each_algorithm():
    algorithms = [workload.name.split("-")[0] for _, workload in select(["fits"])]
    assert algorithms == np.repeat(["dbscan", "kmeans", "knn", "forest", "gbdt"], 3).tolist()


def test_a_workload_of_two_suites_is_chosen_once():
    assert len(select(["dbscan-2d", "fits"])) == 15
    with pytest.raises(ValueError, match="no workload matches"):
        select(["dbscan-none"])


def test_a_real_table_keeps_its_nan_for_trees_and_fills_them_for_distances(tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"size": [1, None, 5], "y": [0, 1, 2], "kind": ["b", "a", None]})
    table, folders = RealTable("toy", lambda _: frame, "y", 1), Folders(tmp_path, tmp_path)
    labelled = table.labelled().make(folders)
    expected = [[1, 1, 0], [0, np.nan, 1], [np.nan, 5, 2]]
    np.testing.assert_array_equal(labelled[labelled[:, -1].argsort()], expected)
    expected = [[-(1.5**0.5), 0, 1], [0, 1, 0], [1.5**0.5, 0, 0]]
    np.testing.assert_allclose(table.standardised(one_hot=True).make(folders), expected)


@pytest.mark.parametrize(
    ("first_seconds", "repeated"),
    [
        ({"sklearn": 1, "intel": 1.4, "faiss": 1.6, "ours": 50}, ["sklearn", "intel", "ours"]),
        ({"sklearn": 30, "intel": 5, "faiss": None}, ["intel"]),
        ({"sklearn": 60, "ours": 1}, ["sklearn", "ours"]),
    ],
)
def test_libraries_take_turns_and_only_slow_peers_lose_theirs(first_seconds, repeated):
    runs, turns = [Run(name, seconds=seconds) for name, seconds in first_seconds.items()], []
    take_turns(runs, 3, lambda name: turns.append(name) or 0.99 * first_seconds[name])
    assert turns == 2 * repeated
    for run in filter(lambda run: run.seconds, runs):
        was_repeated = run.seconds < first_seconds[run.library]
        assert was_repeated == (run.library in repeated) == (not run.repeats_skipped)


@pytest.mark.slow
def test_k_means_contenders_run_the_same_iterations_from_the_same_centres(tmp_path):
    settings = Settings("cpu", 1, 2, 100, Folders(tmp_path, tmp_path))
    theirs, ours = compare_libraries(WORKLOADS["kmeans-photo"], ["sklearn", "ours"], settings).runs
    assert ours.iterations == theirs.iterations > 1
    assert (ours.device, ours.agrees) == ("cpu", True)


def test_lower_bounds_count_the_histogram_additions_of_trees():
    X = np.arange(100.0).repeat(3).reshape(100, 3)
    y = X[:, 0] >= 70
    forest = RandomForestRegressor(2, bootstrap=False, max_features=2).fit(X, y)
    assert lower_bounds.exact_trees(forest, X, X[:0]) == lower_bounds.Work(
        2400, histogram_additions=2 * 2 * 100
    )
    boosted = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=2).fit(X, y)
    assert lower_bounds.binned_trees(boosted, X, X[:0]).histogram_additions == 2 * 3 * (100 + 30)


def test_each_headline_workload_has_its_own_methods_lower_bound():
    assert all(lower_bounds.formula_for(workload.name) for workload in FITS)
    assert lower_bounds.formula_for("gbdt-exact").work is lower_bounds.exact_trees
    assert lower_bounds.formula_for("knn-32d").work is lower_bounds.full_search
    assert lower_bounds.formula_for("kmeans-csr") is None


def finished(name, ratio):
    runs = [
        Run("sklearn", seconds=2 * ratio, extra_bytes=8_000_000),
        Run("intel", seconds=ratio),
        Run("faiss", failure="Killed"),
        Run("ours", seconds=1, extra_bytes=2_000_000, work={"bytes_moved": 10}),
    ]
    return WorkloadResult(name, 2, runs).with_lower_bound(Peaks(1, 40, 1))


def test_a_lower_bound_over_our_time_is_called_wrong():
    result = finished("knn-3d", 2)
    assert report.format_lower_bound(result) == "250 ms"
    assert "WRONG" in report.format_lower_bound(result.with_lower_bound(Peaks(1, 1, 1)))


def test_the_mean_needs_every_workload():
    results = [finished(workload.name, 2 ** (n - 6)) for n, workload in enumerate(FITS)]
    assert "mean is 2.00, and the least is 0.02 (dbscan-2d)" in report.format_summary(
        "fits", results
    )
    assert report.format_summary("fits", results[1:]) is None


def test_publishing_takes_the_last_result_and_draws_the_same_chart_twice(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    setup = {"processor": "P", "threads": 2, "target": "cpu", "repeats": 1, "versions": {}}
    files = {
        tmp_path / "old.json": [finished("knn-3d", 9), finished("real-ames-knn", 0.5)],
        tmp_path / "new.json": [finished("knn-3d", 3)],
    }
    for path, results in files.items():
        path.write_text(json.dumps(report.as_json(setup, results)))
    charts = [tmp_path / "first.svg", tmp_path / "second.svg"]
    for chart in charts:
        publish.main([*map(str, files), "--chart", str(chart)])
    text = capsys.readouterr().out.replace(report.TIMES, "x")
    assert (
        "| knn-3d | 6.00 s | 3.00 s, Intel | 1.00 s | 3.00x | 2x | 2.0 / 8.0 MB | 250 ms |" in text
    )
    assert "real-ames-knn: FAISS failed (Killed)." in text
    assert charts[0].read_bytes() == charts[1].read_bytes()


def test_the_serial_share_is_of_the_one_thread_time():
    scaling = threads.Scaling(2, 10, Timing(5.5, 5), 12.5, None, None)
    assert (scaling.serial_share, scaling.process_speed_up) == (0.05, 1.6)
    assert math.isclose(scaling.speed_up, 10 / 5.5)


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_shared_loops_are_read_from_the_log(tmp_path):
    workload = WORKLOADS["dbscan-10k"]
    scaling = threads.measure(workload, workload.data.cached(Folders(tmp_path, tmp_path)), 2, 1)
    assert 0 < scaling.threaded.shared_seconds < scaling.threaded.seconds


def test_one_pattern_selects_each_of_the_sweeps_cliffs_once():
    names = [case.name(call) for case in compare.all_cases() for call in case.calls]
    expected = {case.name(call) for case in cliffs.all_cases() for call in case.calls}
    assert sorted(name for name in names if "cliff" in name) == sorted(expected)


def test_a_sweep_calls_variation_does_what_it_names():
    table = Table(Layout(100, 3, "noise", "float64"))
    search = Model("NearestNeighbors")
    fitted = pickle.loads(search.fit_call(table, variation="pickled")())
    plain, unpickled, shifted, sentinel = (
        search.query_call(fitted, table, Call("kneighbors", 7, variation))()[0]
        for variation in ("", "unpickled", "shifted", "sentinel")
    )
    np.testing.assert_array_equal(unpickled, plain)
    np.testing.assert_allclose(shifted, np.full((7, 5), 3**0.5 * 1e6), rtol=1e-4)
    np.testing.assert_allclose(sentinel, np.full((7, 5), 1e6), rtol=1e-4)

    forest = Model("RandomForestRegressor", {"warm_start": True})
    add = forest.query_call(forest.fit_call(table)(), table, Call("fit", variation="warm"))
    assert [len(add().estimators_) for _ in range(2)] == [11, 12]


@pytest.mark.parametrize(
    ("found", "agrees"),
    [
        ({"score": 0.5, "noise": 0}, True),
        ({"score": 0.505, "noise": 0}, True),
        ({"score": 0.52, "noise": 0}, False),
        ({"score": 0.5, "noise": 1}, False),
        ({"score": math.nan, "noise": 0}, False),
        ({"score": 0.5}, False),
    ],
)
def test_a_script_must_print_the_same_results_under_the_patch(found, agrees):
    assert whole_scripts.compare_results(found, {"score": 0.5, "noise": 0})[0] == agrees
