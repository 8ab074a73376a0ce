"""Reading from a store, the cache and checkpoints, with no cluster."""

import errno
import json
import os
import re
import shutil
import threading
from collections import Counter
from pathlib import Path

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, balanced_accuracy_score, make_scorer

import dask_cases as cases
from cluster_cases import (
    assert_same_boosting,
    on_one_machine,
    table,
)
from dask_cases import at_round, chunked
from paths import FIXTURE_FOLDER
from sklearnpatch.dask import fit

X, Y = table(1200, 3)
FEATURES = list("abc")
FRAME = pd.DataFrame(X.round(3), columns=FEATURES).assign(y=Y.round(3), unused="text")
MODEL = HistGradientBoostingRegressor(max_iter=3, random_state=0)


class Store(fsspec.AbstractFileSystem):
    """Local files, under another protocol. `on_open` sees each opening."""

    protocol = "watched"
    root_marker = "/"
    on_open = staticmethod(lambda name: None)

    def ls(self, path, detail=True, **_):
        return LocalFileSystem().ls(self._strip_protocol(path), detail)

    def info(self, path, **_):
        return LocalFileSystem().info(self._strip_protocol(path))

    def _open(self, path, mode="rb", **_):
        Store.on_open(Path(path).stem)
        return LocalFileSystem().open(path, mode)


fsspec.register_implementation("watched", Store, clobber=True)


class Bucket:
    def __init__(self, folder, kind, monkeypatch):
        self.folder, self.kind, self._monkeypatch = folder, kind, monkeypatch
        folder.mkdir()
        for i in range(4):
            self.write(i, FRAME[300 * i : 300 * i + 300])

    def write(self, number, rows):
        getattr(rows, f"to_{self.kind}")(self.folder / f"part{number}.{self.kind}", index=False)

    def fit(self, on_open=lambda name: None, **options):
        """Return the model, and how often the fit opened each file."""
        frame = getattr(dd, f"read_{self.kind}")(f"watched://{self.folder}/*.{self.kind}")
        opened = Counter()
        with self._monkeypatch.context() as patch:
            patch.setattr(Store, "on_open", lambda name: (opened.update([name]), on_open(name)))
            return fit(clone(MODEL), frame[FEATURES], frame.y, **options), opened


@pytest.fixture(params=["parquet", "csv"])
def bucket(request, tmp_path, monkeypatch):
    return Bucket(tmp_path / "bucket", request.param, monkeypatch)


def expected_of(frame):
    return on_one_machine(MODEL, frame[FEATURES], frame.y)


def test_each_file_is_read_once_and_four_at_a_time(bucket):
    together = threading.Barrier(4, timeout=20)
    model, opened = bucket.fit(lambda _: together.wait())
    assert opened == {f"part{i}": 1 for i in range(4)}
    assert_same_boosting(model, expected_of(FRAME))


def test_the_cache_lasts_and_notices_a_changed_file_and_its_own_damage(bucket, tmp_path):
    cache = tmp_path / "cache"
    bucket.fit(cache_dir=cache)
    model, opened = bucket.fit(cache_dir=cache)
    assert not opened
    assert_same_boosting(model, expected_of(FRAME))

    changed = FRAME.copy()
    changed.loc[900:, "y"] = FRAME.y[:899:-1].to_numpy()
    bucket.write(3, changed[900:])
    model, opened = bucket.fit(cache_dir=cache)
    assert opened == {"part3": 1}
    assert_same_boosting(model, expected_of(changed))

    for entry in cache.iterdir():
        entry.write_bytes(b"\xff" * 8 + entry.read_bytes()[8:])
    model, opened = bucket.fit(cache_dir=cache)
    assert len(opened) == 4
    assert_same_boosting(model, expected_of(changed))
    assert {path.suffix for path in cache.iterdir()} == {".partition"}


READER = """
import logging, sys
import dask.dataframe as dd
from sklearn.cluster import KMeans
from sklearnpatch.dask import fit

logging.basicConfig(level="INFO")
frame = dd.read_parquet(sys.argv[1], filesystem=sys.argv[2])
fit(KMeans(2), frame[["a", "b"]] * 2, cache_dir=sys.argv[3])
"""


@pytest.mark.slow
@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_the_cache_lasts_between_processes(tmp_path, monkeypatch, run_code, filesystem):
    arguments = (
        Bucket(tmp_path / "bucket", "parquet", monkeypatch).folder,
        filesystem,
        tmp_path / "cache",
    )
    assert ", 0 of them from the cache" in run_code(READER, *arguments).stderr
    assert re.search(r"(\d) partitions loaded, \1 of them", run_code(READER, *arguments).stderr)


def test_the_cache_tells_one_reading_of_a_file_from_another(bucket, tmp_path):
    frame = getattr(dd, f"read_{bucket.kind}")(f"{bucket.folder}/*")
    for change in (
        lambda rows: rows,
        lambda rows: rows.assign(a=rows.a - rows.b),
        lambda rows: rows.assign(a=rows.b - rows.a),
        lambda rows: rows[rows.c > 0],
        lambda rows: rows[rows.c > 1],
    ):
        rows = change(frame)
        model = fit(clone(MODEL), rows[FEATURES], rows.y, cache_dir=tmp_path / "cache")
        assert_same_boosting(model, expected_of(change(FRAME)))


def test_rows_that_could_change_unseen_are_not_kept(bucket, tmp_path, log):
    frame = getattr(dd, f"read_{bucket.kind}")(f"{bucket.folder}/*")
    labels = dd.from_map(getattr(pd, f"read_{bucket.kind}"), sorted(bucket.folder.iterdir())).y
    for rows, y in [
        (chunked(X), Y),
        (frame[FEATURES], labels),
        (frame[FEATURES].map_partitions(lambda rows: rows), frame.y),
    ]:
        fit(clone(MODEL), rows, y, cache_dir=tmp_path / "cache")
        assert not list((tmp_path / "cache").iterdir())
    assert sum("will not last in cache_dir" in line for line in log.messages) == 3


def test_arrays_made_from_a_frame_may_be_cut_differently(bucket):
    frame = getattr(dd, f"read_{bucket.kind}")(f"{bucket.folder}/*")
    expected = on_one_machine(MODEL, FRAME[FEATURES].to_numpy(), FRAME.y)
    for count in (1, 7):
        y = frame.y.repartition(npartitions=count).values
        assert_same_boosting(fit(clone(MODEL), frame[FEATURES].values, y), expected)


def test_targets_must_share_the_shuffle_of_their_rows():
    frame = dd.from_pandas(FRAME.assign(y=FRAME.a), 4).shuffle("b")
    model = fit(clone(MODEL).set_params(max_iter=50), frame[FEATURES], frame.y)
    assert model.score(FRAME[FEATURES], FRAME.a) > 0.95
    for rows in (frame[FEATURES].values, frame[FEATURES].persist()):
        with pytest.raises(ValueError, match="do not come from the same shuffle"):
            fit(clone(MODEL), rows, frame.y)


def test_categorized_rows_nullable_labels_and_validation_rows_of_other_types():
    labels = pd.array(FRAME.y > 0, "Int64")
    whole = FRAME.assign(c=np.array(list("pqr"))[np.digitize(X[:, 2], [0, 1])], y=labels)
    frame = dd.from_pandas(whole, 3).categorize(["c"])
    unseen = whole[:400].assign(c=["p", "q", *map(str, range(398))])
    model = HistGradientBoostingClassifier(max_iter=3, early_stopping=True, random_state=0)
    rows = whole[FEATURES].astype({"c": "category"})
    expected = on_one_machine(model, rows, whole.y, X_val=unseen[FEATURES], y_val=unseen.y)
    lazy = dd.from_pandas(unseen, 1)
    fit(model, frame[FEATURES], frame.y, X_val=lazy[FEATURES], y_val=lazy.y)
    assert_same_boosting(model, expected)
    assert model.classes_.dtype == expected.classes_.dtype


def test_a_killed_fits_folder_is_removed_by_the_next(tmp_path):
    with at_round(1, lambda: folders.extend(tmp_path.iterdir())):
        folders = []
        fit(clone(MODEL), chunked(X), Y, cache_dir=tmp_path)
    folders[0].mkdir()
    fit(clone(MODEL), chunked(X), Y, cache_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_spills_that_are_cleaned_away_are_made_again(tmp_path, monkeypatch):
    def clean_and_encode(booster, y):
        for folder in tmp_path.iterdir():
            shutil.rmtree(folder)
        return encode(booster, y)

    encode = HistGradientBoostingRegressor._encode_y
    monkeypatch.setattr(HistGradientBoostingRegressor, "_encode_y", clean_and_encode)
    model = fit(clone(MODEL), chunked(X, 8), Y, cache_dir=tmp_path)
    assert_same_boosting(model, on_one_machine(MODEL, X, Y))


def test_a_failed_read_is_retried_and_then_reported_with_its_file(bucket):
    def failing(times):
        failures = iter(range(times))

        def on_open(name):
            if name == "part2" and next(failures, None) is not None:
                raise ConnectionResetError(errno.ECONNRESET, "the store hung up")

        return on_open

    model, opened = bucket.fit(failing(1))
    assert opened["part2"] == 2
    assert_same_boosting(model, expected_of(FRAME))
    with pytest.raises(OSError, match="the store hung up") as raised:
        bucket.fit(failing(99))
    assert f"part2.{bucket.kind} failed 3 times" in str(raised.value)


def test_a_full_cache_disk_is_a_clear_error(tmp_path, monkeypatch):
    def full(descriptor, mode):
        os.close(descriptor)
        return Path("/dev/full").open(mode)

    monkeypatch.setattr(os, "fdopen", full)
    with pytest.raises(OSError, match=f"cache disk is full .* under {tmp_path}. .* cache_dir"):
        fit(clone(MODEL), chunked(X), Y, cache_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_partitions_that_share_tasks(tmp_path):
    lazy = chunked(X)
    model = fit(clone(MODEL), lazy - lazy.max(axis=0), chunked(Y), streams=2)
    assert_same_boosting(model, on_one_machine(MODEL, X - X.max(axis=0), Y))


def test_partitions_with_other_columns_are_refused():
    frame = cases.frame_of(
        [FRAME[FEATURES], FRAME[FEATURES].astype({"c": int}).astype({"c": "category"})]
    )
    with pytest.raises(
        ValueError, match=r"partition 1 has .* \['c'\] are categorical, but partition 0"
    ):
        fit(clone(MODEL), frame, np.tile(Y, 2))


# These use no random generator, so no release of NumPy can invalidate the stored checkpoint.
FIXED_X = (np.arange(600)[:, None] * [7, 11, 13] % [31, 17, 5]).astype(float)
FIXED_Y = (FIXED_X[:, 0] // 9 + FIXED_X[:, 1] // 7 + FIXED_X[:, 2] % 2) % 3
RESUMED = HistGradientBoostingClassifier(
    max_iter=12,
    max_leaf_nodes=4,
    max_features=0.7,
    categorical_features=[2],
    early_stopping=True,
    random_state=0,
)
FIXTURE = FIXTURE_FOLDER / "checkpoint-1.npz"


def interrupt():
    raise KeyboardInterrupt


def interrupted(model, path, rounds=5):
    with at_round(rounds, interrupt), pytest.raises(KeyboardInterrupt):
        fit(clone(model), chunked(FIXED_X), FIXED_Y, checkpoint=path)
    return path


def resume(model, path, X=FIXED_X, y=FIXED_Y):
    return fit(clone(model), chunked(X, 3), y, checkpoint=path)


@pytest.mark.parametrize(
    "changes", [{}, {"scoring": "accuracy", "n_iter_no_change": 4, "tol": 0.02}]
)
def test_a_checkpoint_resumes_under_any_partitioning(tmp_path, capsys, changes):
    model = clone(RESUMED).set_params(**changes)
    expected = on_one_machine(model, FIXED_X, FIXED_Y)
    path = interrupted(model, tmp_path / "rounds", 2)
    assert_same_boosting(resume(model.set_params(verbose=2), path), expected)
    assert re.findall(r"\[(\d+)/12\]", capsys.readouterr().out)[0] == "3"
    assert_same_boosting(resume(model, path), expected)
    assert "/12]" not in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [path]


def test_a_checkpoint_keeps_the_seeds_of_an_unseeded_fit(tmp_path):
    model = clone(RESUMED).set_params(random_state=None)
    path = interrupted(model, tmp_path / "rounds")
    duplicate = shutil.copy(path, tmp_path / "duplicate")
    assert_same_boosting(resume(model, path), resume(model, duplicate))


def test_the_first_format_still_resumes(tmp_path, capsys):
    model = resume(clone(RESUMED).set_params(verbose=2), shutil.copy(FIXTURE, tmp_path))
    assert re.findall(r"\[(\d+)/12\]", capsys.readouterr().out)[0] == "6"
    # Its five rounds drew features as scikit-learn 1.9 does. Later ones go on from its generator.
    expected = on_one_machine(clone(RESUMED).set_params(max_iter=5), FIXED_X, FIXED_Y)
    with np.load(FIXTURE) as file:
        state = json.loads(file["header"].tobytes())["generator"]
    expected._feature_subsample_rng.bit_generator.state = state
    expected.set_params(max_iter=12, warm_start=True).fit(FIXED_X, FIXED_Y)
    assert_same_boosting(model, expected)


def test_another_fits_checkpoint_is_refused_and_left_alone(tmp_path):
    path = interrupted(RESUMED, tmp_path / "rounds")
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="other parameters: max_leaf_nodes was 4 and is 5"):
        resume(clone(RESUMED).set_params(max_leaf_nodes=5), path)
    swapped = FIXED_X.copy()
    swapped[[0, 1], 0] = swapped[[1, 0], 0]
    for data in ({"X": swapped}, {"y": FIXED_Y[::-1]}):
        with pytest.raises(ValueError, match="made from other data"):
            resume(RESUMED, path, **data)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("random_state", np.random.RandomState(0), np.random.RandomState(1)),
        ("scoring", make_scorer(accuracy_score), make_scorer(balanced_accuracy_score)),
        ("scoring", lambda m, X, y: m.score(X, y), lambda m, X, y: 2 * m.score(X, y)),
    ],
)
def test_a_checkpoint_tells_generators_and_scorers_apart(tmp_path, name, first, second):
    path = interrupted(clone(RESUMED).set_params(**{name: first}), tmp_path / "rounds")
    with pytest.raises(ValueError, match=f"other parameters: {name}"):
        resume(clone(RESUMED).set_params(**{name: second}), path)
    assert resume(clone(RESUMED).set_params(**{name: first}), path).n_iter_ > 5


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path):
    path, saved = tmp_path / "rounds.npz", FIXTURE.read_bytes()
    for damaged in (b"", b"text", saved[:-40], saved[:2000] + b"\xff\x01" + saved[2002:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged, or is some other file"):
            resume(RESUMED, path)
    header = json.dumps({"format": "sklearnpatch checkpoint", "version": 2})
    np.savez(path, header=np.frombuffer(header.encode(), np.uint8))
    with pytest.raises(ValueError, match="has version 2"):
        resume(RESUMED, path)
    with pytest.raises(FileNotFoundError, match="cannot write a checkpoint"):
        resume(RESUMED, tmp_path / "absent" / "rounds")
