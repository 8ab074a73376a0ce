"""The transport between a Spark fit's tasks, with threads as the tasks and no Spark."""

import base64
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearnpatch._distributed.common.errors import LinkError
from sklearnpatch._distributed.spark.connections import ConnectionManager
from sklearnpatch._distributed.spark.transport import StallError, Transport

SECRET = b"s" * 32


def run_tasks(*tasks, timeout=10):
    """Return each function's future, and all that went through Spark."""
    barrier, sent, received = threading.Barrier(len(tasks), timeout=2 * timeout), {}, []

    def run(number, task):
        def all_gather(text):
            sent[number] = text
            received.append(base64.b64decode(text))
            barrier.wait()
            texts = [sent[i] for i in range(len(tasks))]
            barrier.wait()
            return texts

        infos = [SimpleNamespace(address=f"127.0.0.1:{i}") for i in range(len(tasks))]
        context = SimpleNamespace(
            partitionId=lambda: number, getTaskInfos=lambda: infos, allGather=all_gather
        )
        with closing(Transport(context, SECRET, timeout)) as transport:
            return task(transport)

    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(run, *numbered) for numbered in enumerate(tasks)]
    return futures, b"".join(received)


def test_arrays_bypass_spark_and_pickles_go_through_it(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(500, 3))
    exchange, wire = Transport._exchange, []

    def recorded(self, task, purpose, outgoing, *rest):
        wire.append(bytes(outgoing))
        exchange(self, task, purpose, outgoing, *rest)

    monkeypatch.setattr(Transport, "_exchange", recorded)

    def coordinator(transport):
        gathered = transport.gather(0, None)
        transport.send_commands({0: ("double these", gathered[0]["rows"])})
        messages = list(transport.messages_from(0, rows.nbytes, lambda: None))
        transport.send_commands({})
        return messages

    def other_task(transport):
        assert transport.gather(1, {"rows": rows}) is None
        for _, values in transport.commands(0):
            transport.send((7, 2 * values, np.empty((2, 0)), np.arange(3, dtype=np.int32)))
            transport.send(None)

    (first, coordinated, idle), through_spark = run_tasks(other_task, coordinator, other_task)
    assert first.result() is idle.result() is None
    [(number, doubled, empty, whole)] = coordinated.result()
    assert (number, empty.shape, whole.tolist()) == (7, (2, 0), [0, 1, 2])
    assert_array_equal(doubled, 2 * rows)
    assert b"double these" in through_spark
    assert b"double these" not in b"".join(wire)
    assert rows[0].tobytes() not in through_spark


def test_an_array_command_bypasses_spark():
    def coordinator(transport):
        transport.gather(0, None)
        transport._all_gather = None
        transport.send_array_command(1, [(3, np.arange(4, dtype=np.int32)), (5,)])
        transport.send_commands({})

    def other_task(transport):
        transport.gather(1, None)
        return list(transport.commands(16))

    [[(first, rows), second]] = run_tasks(coordinator, other_task)[0][1].result()
    assert (first, rows.tolist(), second) == (3, [0, 1, 2, 3], (5,))


@pytest.mark.parametrize(
    "array_header", [[9, 1, 1, 0], [0, 3, 1, 1], [0, 1, -1, 0], [1, 2, 2**40, 2**40], [0, 1]]
)
def test_a_wrong_length_is_an_error(array_header):
    def coordinator(transport):
        transport.gather(0, None)
        list(transport.messages_from(1, 1000, lambda: None))

    def other_task(transport):
        transport.gather(1, None)
        transport._send(0, np.array([0, 1]))
        transport._send(0, np.array(array_header))

    with pytest.raises(LinkError, match=r"announced an array|were due"):
        run_tasks(coordinator, other_task)[0][0].result()


def test_waits_have_deadlines():
    with pytest.raises(StallError, match=r"0\.2 s, waiting for executor 127\.0\.0\.1:1"):
        run_tasks(
            lambda transport: transport.gather(0, None), lambda _: time.sleep(1), timeout=0.2
        )[0][0].result()


@pytest.mark.slow
def test_a_slow_task_that_makes_progress_is_waited_for():
    def load_slowly(transport):
        for _ in transport.heartbeat.track(range(30)):
            time.sleep(0.1)
        transport.gather(2, "slow")

    tasks = (
        load_slowly,
        lambda transport: transport.gather(0, "coordinator"),
        lambda transport: transport.gather(1, "quick"),
    )
    assert run_tasks(*tasks, timeout=2)[0][1].result() == ["slow", "coordinator", "quick"]


def test_only_the_secret_opens_a_connection_and_closing_frees_the_port():
    with (
        closing(ConnectionManager("127.0.0.1", 1, SECRET)) as server,
        closing(ConnectionManager("127.0.0.1", 0, b"another")) as wrong_secret,
        closing(ConnectionManager("127.0.0.1", 0, SECRET)) as peer,
        socket.create_connection(server.address),
    ):
        with pytest.raises(ConnectionError):
            wrong_secret.open(1, server.address, 0, lambda: None)
        assert not server._accepted
        ends = (
            peer.open(1, server.address, 0, lambda: None),
            server.open(0, peer.address, 0, lambda: None),
        )
        received = [bytearray(1), bytearray(1)]
        with ThreadPoolExecutor(2) as pool:
            for end, sent, buffer in zip(ends, (b"a", b"b"), received, strict=True):
                pool.submit(end.exchange, memoryview(sent), memoryview(buffer), lambda: None)
        assert received == [b"b", b"a"]
    assert all(connection.fileno() == -1 for connection in server._sockets + peer._sockets)
