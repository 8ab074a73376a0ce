"""A Spark fit's barrier tasks, with threads as the tasks and no JVM."""

import contextlib
import json
import pickle
import socket
import ssl
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_clusterer
from sklearn.cluster import KMeans
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

from cluster_cases import (
    CLASSIFIER,
    REGRESSOR,
    STOPPING,
    assert_same_boosting,
    assert_same_forest,
    assert_same_kmeans,
    like,
    on_one_machine,
    table,
)
from sklearnpatch._core import config
from sklearnpatch._distributed.common.errors import SpillLostError
from sklearnpatch._distributed.common.links import result_of
from sklearnpatch._distributed.common.spill import write_spill
from sklearnpatch._distributed.common.worker_info import versions
from sklearnpatch._distributed.spark import chunks, host, task
from sklearnpatch._distributed.spark.codec import Codec
from sklearnpatch._distributed.spark.columns import Features
from sklearnpatch._distributed.spark.connections import Credentials, TaskConnections, listen

X, Y = table()
ROWS = pd.DataFrame(X, columns=list("abcdef"))
WORDS = np.array(["low", "middle", "high"], object)[np.digitize(Y, [-0.5, 0.5])]
ANY_PORT = range(1)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    return tmp_path


def fit_by_tasks(
    model,
    rows,
    y,
    *,
    count=3,
    ports=ANY_PORT,
    advertise=lambda address: address,
    seen_as="127.0.0.1",
):
    """Fit the model in place. `advertise` may replace each task's listening address."""
    label = None if is_clusterer(model) else "y"
    layout = chunks.ColumnLayout(Features(tuple(rows.columns), False), label, None)
    batch = pa.RecordBatch.from_pandas(rows.assign(y=y) if label else rows)
    with mock.patch.object(
        chunks.TaskContext, "get", return_value=SimpleNamespace(partitionId=int)
    ):
        packed = list(chunks.pack([batch], all_rows=len(rows), tasks=count))
    settings = config.Settings("cpu", False, None)
    task_config = task.TaskConfig(
        *(versions(), cloudpickle.dumps(model), np.random.get_state(), layout, len(rows), 1),
        *(settings, None, 20, ports, Credentials.new(), ""),
    )
    barrier, sent = threading.Barrier(count, timeout=20), {}

    def run(number):
        def all_gather(text):
            sent[number] = json.dumps(advertise(tuple(json.loads(text))))
            barrier.wait()
            return [sent[i] for i in range(count)]

        infos = [SimpleNamespace(address=f"{seen_as}:{i}") for i in range(count)]
        context = SimpleNamespace(
            partitionId=lambda: number, getTaskInfos=lambda: infos, allGather=all_gather
        )
        # The first rows go to the last task, so that the coordinator is not rank 0.
        return task.take_part(context, packed[count - 1 - number :: count], task_config)

    with ThreadPoolExecutor(count) as pool:
        fitted, *_ = pool.map(run, range(count))
    vars(model).update(fitted.state)
    return model


@pytest.mark.parametrize(
    ("model", "y", "assert_same"),
    [
        (CLASSIFIER, WORDS, assert_same_boosting),
        (like(REGRESSOR, scoring="r2", max_features=0.5, **STOPPING), Y, assert_same_boosting),
        (KMeans(5, n_init=2, random_state=0), None, assert_same_kmeans),
        (
            RandomForestClassifier(
                7, class_weight={"low": 2, "middle": 1, "high": 1}, random_state=0
            ),
            WORDS,
            assert_same_forest,
        ),
        (
            ExtraTreesRegressor(
                20,
                bootstrap=True,
                oob_score=lambda y, found: 1,
                random_state=np.random.RandomState(0),
            ),
            Y,
            assert_same_forest,
        ),
    ],
    ids=["classes", "scorer", "kmeans", "forest", "out of bag"],
)
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_tasks_fit_the_model_of_one_machine(model, y, assert_same, scratch):
    assert_same(fit_by_tasks(like(model), ROWS, y), on_one_machine(model, ROWS, y))
    assert not list(scratch.iterdir())


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("model", "categorical", "more", "assert_same"),
    [
        (like(REGRESSOR, warm_start=True), ["f"], {"max_iter": 9}, assert_same_boosting),
        (
            RandomForestClassifier(3, warm_start=True, random_state=0),
            None,
            {"n_estimators": 9},
            assert_same_forest,
        ),
        (RandomForestClassifier(3, random_state=0), ["f"], {}, assert_same_forest),
    ],
)
def test_strings_and_a_second_fit(model, categorical, more, assert_same):
    rows, y = ROWS.assign(f=WORDS) if categorical else ROWS, Y > 0.2
    model = like(model, categorical_features=categorical)
    expected = on_one_machine(model, rows, y).set_params(**more).fit(rows, y)
    assert_same(fit_by_tasks(fit_by_tasks(model, rows, y).set_params(**more), rows, y), expected)


def test_another_tasks_error_keeps_its_type_and_names_the_task():
    rows = ROWS.copy()
    rows.loc[0, "a"] = np.nan
    with pytest.raises(ValueError, match="contains NaN") as raised:
        fit_by_tasks(KMeans(), rows, None)
    assert "On executor 127.0.0.1:2" in raised.value.__notes__[0]


@contextlib.contextmanager
def recording_relays():
    """Yield a function that puts a relay in front of an address, and all bytes that cross them."""
    streams = []

    def forward(source, destination):
        streams.append(stream := bytearray())
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                stream += data
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)

    def accept(listener, address):
        with contextlib.suppress(OSError):
            while True:
                ends = [
                    stack.enter_context(end)
                    for end in (listener.accept()[0], socket.create_connection(address))
                ]
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=forward, args=pair, daemon=True).start()

    def relay(address):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=accept, args=(listener, address), daemon=True).start()
        return listener.getsockname()

    with contextlib.ExitStack() as stack:
        yield relay, streams


def test_no_value_can_be_read_from_the_connections_or_the_spills(scratch):
    marker, folder = np.float64(12345.678), str(scratch)

    def keep_the_spills(model, X, y):
        for path in Path(folder).rglob("*.rows"):
            assert not stat.S_IMODE(path.stat().st_mode | path.parent.stat().st_mode) & 0o077
            Path(folder, f"{path.name}.kept").write_bytes(path.read_bytes())
        return 0

    rows, y = ROWS.assign(a=marker), np.where(Y > 0, marker, 0)
    with recording_relays() as (relay, streams):
        fit_by_tasks(
            like(REGRESSOR, early_stopping=True, scoring=keep_the_spills), rows, y, advertise=relay
        )
    spills = [path.read_bytes() for path in scratch.glob("*.kept")]
    assert min(sum(map(len, spills)), sum(map(len, streams))) > X.nbytes
    assert not any(marker.tobytes() in data for data in spills + streams)


def test_a_changed_spill_is_refused(scratch):
    spill = write_spill(scratch, X, encrypts=True)
    assert_array_equal(np.concatenate(list(spill.blocks())), X)
    [path] = scratch.iterdir()
    path.write_bytes(b"changed!" + path.read_bytes()[8:])
    with pytest.raises(SpillLostError):
        list(spill.blocks())


def test_only_the_fits_key_opens_a_connection():
    own, other = Credentials.new(), Credentials.new()
    # It trusts any server, and has another key.
    stranger = other.context(is_server=False)
    stranger.verify_mode = ssl.CERT_NONE
    with contextlib.ExitStack() as stack:
        listeners = [listen("127.0.0.1", ANY_PORT) for _ in range(3)]
        server, peer, other_fit = (
            stack.enter_context(contextlib.closing(TaskConnections(key, listener, [])))
            for key, listener in zip((own, own, other), listeners, strict=True)
        )
        peer.listeners = other_fit.listeners = [address := listeners[0].getsockname()]
        stack.enter_context(socket.create_connection(address))  # It stays silent.
        with pytest.raises(ssl.SSLCertVerificationError):
            other_fit.connect(0, "group", 0).result()
        with (
            stranger.wrap_socket(socket.create_connection(address)) as refused,
            pytest.raises((ssl.SSLError, ConnectionError)),
        ):
            refused.recv(1)
        assert not server._incoming
        result_of(peer.connect(0, "group", 0), lambda: None).close()
        server.claim("group", 0, lambda: None).close()
    assert [listener.fileno() for listener in listeners] == [-1] * 3


def test_tasks_listen_where_their_executors_advertise_and_on_the_given_ports(monkeypatch):
    options = {"--hostname": "localhost", "--bind-address": "127.0.0.1"}
    monkeypatch.setattr(host, "executor_options", lambda: options)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port, advertised = taken.getsockname()[1], []
        ports = range(port - 16, port + 1)
        fit_by_tasks(
            KMeans(2),
            ROWS,
            None,
            ports=ports,
            seen_as="nat.invalid",
            advertise=lambda a: advertised.append(a) or a,
        )
        with pytest.raises(RuntimeError, match=f"no port from {port} to {port} is free"):
            listen("127.0.0.1", ports[-1:])
    assert [(name, number in ports[:-1]) for name, number in advertised] == [
        ("localhost", True)
    ] * 3


def test_messages_hold_only_listed_types():
    codec = Codec(KMeans())
    value = {
        (1, "a"): [2**100, np.float32(0.5), {3}, b"\n", None],
        "a": np.arange(6).reshape(2, 3)[:, ::2],
    }
    assert repr(codec.decode(codec.encode(value))) == repr(value)
    for unlisted in (print, SimpleNamespace(), [np.array([print])]):
        with pytest.raises(TypeError, match="cannot be sent"):
            codec.encode(unlisted)
    with pytest.raises(ValueError, match="decode"):
        codec.decode(pickle.dumps(1))
