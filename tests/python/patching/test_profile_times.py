"""The profile's account of a whole block: its three parts, and the calls that are not patched."""

import pickle
import threading
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from awkward_data import examples
from sklearnpatch import profile
from sklearnpatch._core.intervals import IntervalUnion
from sklearnpatch.cluster import DBSCAN, KMeans

PAUSE = 0.15
X = np.array([[0.0], [1.0], [5.0], [6.0]])


def pause(result):
    time.sleep(PAUSE)
    return result


def slow_kmeans():
    return KMeans(2, init=lambda rows, *_, **__: pause(rows[:2]), n_init=1)


def once(function):
    """Pauses on the first call only."""
    pending = [pause]
    return lambda *_: (pending.pop() if pending else float)(function())


@examples(100)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9))), st.integers(0, 20))
def test_a_union_counts_each_moment_once(intervals, start):
    union = IntervalUnion((begin, begin + length) for begin, length in intervals)
    covered = {tick for begin, length in intervals for tick in range(begin, begin + length)}
    assert union.length_between(start, 33) == len(covered & set(range(start, 33)))
    assert [tick for tick in range(40) if tick + 0.5 in union] == sorted(covered)


def test_wall_time_has_three_parts():
    started = time.time()
    with profile() as report:
        slow_kmeans().fit(X)
        DBSCAN(metric=once(lambda: 1.0)).fit(X)
        time.sleep(PAUSE)
    elapsed = time.time() - started
    assert min(report.wall_time) >= PAUSE
    assert sum(report.wall_time) <= elapsed
    assert report.wall_time[:2] == pytest.approx([call.seconds for call in report.calls], abs=1e-4)


def test_calls_that_overlap_count_once():
    barrier = threading.Barrier(3)

    def start(rows, *_, **__):
        barrier.wait()
        return pause(rows[:2])

    models = [KMeans(2, init=start, n_init=1) for _ in range(3)]
    threads = [threading.Thread(target=model.fit, args=(X,)) for model in models]
    with profile() as report:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert PAUSE <= report.wall_time.accelerated <= sum(c.seconds for c in report.calls) - PAUSE


def test_calls_that_are_not_patched_are_named_inside_pipelines_and_searches():
    pipeline = make_pipeline(FunctionTransformer(pause), slow_kmeans())
    with profile() as report:
        cross_val_score(pipeline, X, cv=2)
        pairwise_distances(X, metric=once(lambda: 1.0))
    named = report.not_accelerated
    steps = [
        name for name in named if name.startswith("sklearn.preprocessing.FunctionTransformer.")
    ]
    assert sum(named[name] for name in steps) > 3 * PAUSE
    assert named["sklearn.metrics.pairwise.pairwise_distances"] > PAUSE / 2
    assert not [name for name in named if "KMeans" in name and named[name] > PAUSE / 2]
    assert list(named.values()) == sorted(named.values(), reverse=True)
    assert sum(named.values()) <= report.wall_time.rest + 1e-4


def test_a_workers_accelerated_time_counts(patched):
    with profile() as report:
        cross_val_score(slow_kmeans(), X, cv=2, n_jobs=2)
    assert report.wall_time.accelerated >= PAUSE


def test_the_tables_show_it_and_names_stay_text():
    odd = type("<b>", (FunctionTransformer,), {})(pause)
    with profile() as report:
        odd.transform(X)
    _, parts, slowest = str(report).split("\n\n")
    assert [line[:11].strip() for line in parts.splitlines()[1:]] == [
        "accelerated",
        "fell back",
        "the rest",
    ]
    assert "<b>.transform" in slowest
    cells = [cell.text for cell in ElementTree.fromstring(report._repr_html_()).iter("td")]
    assert any(text.endswith("<b>.transform") for text in cells)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_no_thread_runs_outside_the_block():
    before = set(threading.enumerate())
    with pytest.raises(KeyError), profile():
        raise KeyError
    assert set(threading.enumerate()) <= before
