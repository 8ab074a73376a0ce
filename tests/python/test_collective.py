"""Reductions among any number of ranks, over queues between threads."""

import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearnpatch import _native
from sklearnpatch._cluster.collective import Collective, Effort


class QueueLink:
    def __init__(self, queues, rank):
        self.queues, self.rank = queues, rank

    def send(self, rank, message):
        self.queues[self.rank][rank].put(message)

    def receive(self, rank):
        return self.queues[rank][self.rank].get(timeout=20)


@pytest.mark.parametrize("ranks", [2, 3, 4, 7, 8, 13])
@pytest.mark.parametrize("count", [0, 1, 32_767, 100_003])
def test_every_rank_gets_the_whole_and_sends_a_bounded_share(ranks, count):
    values = np.random.default_rng(ranks).integers(-(2**40), 2**40, (ranks, count))
    for how, parts, expected in [
        (_native.SUM_INT64, values.copy(), values.sum(axis=0)),
        (_native.SUM_FLOAT64, values * 1.0, values.sum(axis=0)),
        (_native.MAX_FLOAT64, values * 1.0, values.max(axis=0)),
        (_native.OR_BYTES, values.copy(), np.bitwise_or.reduce(values)),
    ]:
        queues = [[queue.SimpleQueue() for _ in range(ranks)] for _ in range(ranks)]
        efforts = [Effort() for _ in range(ranks)]
        members = [Collective(QueueLink(queues, r), r, ranks, efforts[r]) for r in range(ranks)]
        with ThreadPoolExecutor(ranks) as threads:
            list(threads.map(Collective.reduce, members, [how] * ranks, parts))
        assert_array_equal(parts, np.broadcast_to(expected, parts.shape))
        if count > 100_000:
            assert max(effort.bytes_sent for effort in efforts) < 3 * parts[0].nbytes
