"""Reductions among any number of ranks, over sockets between threads."""

import contextlib
import itertools
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearnpatch import _native
from sklearnpatch._distributed.common.channels import SocketChannel
from sklearnpatch._distributed.common.collective import Collective, WorkerMetrics


class SocketLink:
    def __init__(self):
        self.channels = {}

    def exchange(self, rank, outgoing, incoming):
        self.channels[rank].exchange(outgoing, incoming, lambda: None)


@contextlib.contextmanager
def links_among(ranks):
    links = [SocketLink() for _ in range(ranks)]
    with contextlib.ExitStack() as stack:
        for one, other in itertools.combinations(range(ranks), 2):
            ends = [SocketChannel(stack.enter_context(end)) for end in socket.socketpair()]
            links[one].channels[other], links[other].channels[one] = ends
        yield links


@pytest.mark.parametrize("ranks", [2, 3, 4, 7, 8, 13])
@pytest.mark.parametrize("count", [0, 1, 32_767, 100_003])
def test_every_rank_gets_the_result_and_sends_a_bounded_number_of_bytes(ranks, count):
    values = np.random.default_rng(ranks).integers(-(2**40), 2**40, (ranks, count))
    for reduction, parts, expected in [
        (_native.SUM_INT64, values.copy(), values.sum(axis=0)),
        (_native.SUM_FLOAT64, values * 1.0, values.sum(axis=0)),
        (_native.MAX_FLOAT64, values * 1.0, values.max(axis=0)),
        (_native.OR_BYTES, values.copy(), np.bitwise_or.reduce(values)),
    ]:
        all_metrics = [WorkerMetrics() for _ in range(ranks)]
        with links_among(ranks) as links, ThreadPoolExecutor(ranks) as threads:
            collectives = map(Collective, links, range(ranks), [ranks] * ranks, all_metrics)
            list(threads.map(Collective.reduce, collectives, [reduction] * ranks, parts))
        assert_array_equal(parts, np.broadcast_to(expected, parts.shape))
        if count > 100_000:
            assert max(metrics.bytes_sent for metrics in all_metrics) < 3 * parts[0].nbytes


def test_a_started_allreduce_runs_unattended_and_raises_in_the_wait():
    parts, metrics = np.arange(600_000).reshape(3, -1), WorkerMetrics()
    expected = parts.sum(axis=0)
    with links_among(3) as links:
        collectives = [Collective(link, rank, 3, metrics) for rank, link in enumerate(links)]
        waits = list(map(Collective.start_reduce, collectives, [_native.SUM_INT64] * 3, parts))
        for wait in waits:
            wait()
        assert_array_equal(parts, [expected] * 3)
        assert metrics.exchanges == 3
        links[0].channels[2].close()
        wait = collectives[2].start_reduce(_native.SUM_INT64, parts[2])
        with pytest.raises(ConnectionError):
            wait()


def test_a_message_of_another_length_or_a_closed_peer_is_an_error():
    def give_up():
        raise TimeoutError

    with links_among(2) as (first, second):
        with pytest.raises(TimeoutError):
            first.channels[1].exchange(memoryview(b"abc"), memoryview(bytearray(1)), give_up)
        with pytest.raises(ConnectionError, match="sent 3 bytes, where 5 were due"):
            second.exchange(0, memoryview(b""), memoryview(bytearray(5)))
    with links_among(2) as (first, second):
        second.channels[0].close()
        with pytest.raises(ConnectionError):
            first.exchange(1, memoryview(b"abc"), memoryview(bytearray(1)))
