"""The connections between a Spark fit's tasks. Threads stand in for the tasks, with no Spark."""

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
from sklearnpatch._distributed.spark.connections import Switchboard
from sklearnpatch._distributed.spark.transport import Post, StallError

SECRET = b"s" * 32


def run_tasks(*tasks, timeout=10):
    """Return each function's future, and all that went through Spark."""
    barrier, said, heard = threading.Barrier(len(tasks), timeout=2 * timeout), {}, []

    def run(number, task):
        def all_gather(text):
            said[number] = text
            heard.append(base64.b64decode(text))
            barrier.wait()
            texts = [said[i] for i in range(len(tasks))]
            barrier.wait()
            return texts

        infos = [SimpleNamespace(address=f"127.0.0.1:{i}") for i in range(len(tasks))]
        context = SimpleNamespace(
            partitionId=lambda: number, getTaskInfos=lambda: infos, allGather=all_gather
        )
        with closing(Post(context, SECRET, timeout)) as post:
            return task(post)

    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(run, *numbered) for numbered in enumerate(tasks)]
    return futures, b"".join(heard)


def test_arrays_go_round_spark_and_pickles_through_it(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(500, 3))
    swap, wire = Post._swap, []

    def tapped(self, task, purpose, outgoing, *rest):
        wire.append(bytes(outgoing))
        swap(self, task, purpose, outgoing, *rest)

    monkeypatch.setattr(Post, "_swap", tapped)

    def lead(post):
        gathered = post.gather(0, None)
        post.give_orders({0: ("double these", gathered[0]["rows"])})
        news = list(post.news_from(0, rows.nbytes, lambda: None))
        post.give_orders({})
        return news

    def follow(post):
        assert post.gather(1, {"rows": rows}) is None
        for _, values in post.orders(0):
            post.tell((7, 2 * values, np.empty((2, 0)), np.arange(3, dtype=np.int32)))
            post.tell(None)

    (first, leader, idle), through_spark = run_tasks(follow, lead, follow)
    assert first.result() is idle.result() is None
    [(number, doubled, empty, whole)] = leader.result()
    assert (number, empty.shape, whole.tolist()) == (7, (2, 0), [0, 1, 2])
    assert_array_equal(doubled, 2 * rows)
    assert b"double these" in through_spark
    assert b"double these" not in b"".join(wire)
    assert rows[0].tobytes() not in through_spark


def test_an_order_of_numbers_goes_round_spark():
    def lead(post):
        post.gather(0, None)
        post._all_gather = None
        post.give_numbers(1, [(3, np.arange(4, dtype=np.int32)), (5,)])
        post.give_orders({})

    def follow(post):
        post.gather(1, None)
        return list(post.orders(16))

    [[(first, rows), second]] = run_tasks(lead, follow)[0][1].result()
    assert (first, rows.tolist(), second) == (3, [0, 1, 2, 3], (5,))


@pytest.mark.parametrize(
    "form", [[9, 1, 1, 0], [0, 3, 1, 1], [0, 1, -1, 0], [1, 2, 2**40, 2**40], [0, 1]]
)
def test_a_wrong_length_is_an_error(form):
    def lead(post):
        post.gather(0, None)
        list(post.news_from(1, 1000, lambda: None))

    def follow(post):
        post.gather(1, None)
        post._send(0, np.array([0, 1]))
        post._send(0, np.array(form))

    with pytest.raises(LinkError, match=r"announced an array|were due"):
        run_tasks(lead, follow)[0][0].result()


def test_waits_have_deadlines():
    with pytest.raises(StallError, match=r"0\.2 s, waiting for executor 127\.0\.0\.1:1"):
        run_tasks(lambda post: post.gather(0, None), lambda _: time.sleep(1), timeout=0.2)[0][
            0
        ].result()


@pytest.mark.slow
def test_a_slow_task_that_gets_on_is_waited_for():
    def load_slowly(post):
        for _ in post.pulse.beating(range(30)):
            time.sleep(0.1)
        post.gather(2, "slow")

    tasks = load_slowly, lambda post: post.gather(0, "lead"), lambda post: post.gather(1, "quick")
    assert run_tasks(*tasks, timeout=2)[0][1].result() == ["slow", "lead", "quick"]


def test_only_the_secret_opens_a_connection_and_closing_frees_the_port():
    with (
        closing(Switchboard("127.0.0.1", 1, SECRET)) as board,
        closing(Switchboard("127.0.0.1", 0, b"another")) as stranger,
        closing(Switchboard("127.0.0.1", 0, SECRET)) as peer,
        socket.create_connection(board.address),
    ):
        with pytest.raises(ConnectionError):
            stranger.open(1, board.address, 0, lambda: None)
        assert not board._calls
        ends = (
            peer.open(1, board.address, 0, lambda: None),
            board.open(0, peer.address, 0, lambda: None),
        )
        heard = [bytearray(1), bytearray(1)]
        with ThreadPoolExecutor(2) as pool:
            for end, said, room in zip(ends, (b"a", b"b"), heard, strict=True):
                pool.submit(end.swap, memoryview(said), memoryview(room), lambda: None)
        assert heard == [b"b", b"a"]
    assert all(connection.fileno() == -1 for connection in board._sockets + peer._sockets)
