"""Neighbour searches on a device give the CPU's bits, within their limits on waits and bytes."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from device_checks import device_counts
from run_modes import CPU, DEVICE, GPU_KERNELS, ROUTES, Mode, small_buffers, small_memory
from sklearnpatch.neighbors import NearestNeighbors

WORK = re.compile(r"computed (\d+) distances for (\d+) pairs, in (\d+) batches; (\d+) queries")


def with_gpu_kernels(mode):
    return Mode(DEVICE, mode.environment | GPU_KERNELS.environment)


def logged_work(log):
    """The last search's distances for each pair, its batches, and its doubtful queries."""
    distances, pairs, batches, doubtful = map(int, WORK.findall(log.text)[-1])
    return distances / pairs, batches, doubtful


def assert_as_on_cpu(mode, rows, queries, k, radius=None, **parameters):
    results = []
    for each in (CPU, mode):
        with each.active():
            model = NearestNeighbors(**parameters).fit(rows)
            found = [] if radius is None else model.radius_neighbors(queries, radius)
            results.append([*map(np.concatenate, found), *model.kneighbors(queries, k)])
    for expected, found in zip(*results, strict=True):
        assert_array_equal(found, expected)


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).random((rows, columns), np.float32)


def tight_clusters(random, rows, columns):
    centres = np.random.default_rng(0).normal(size=(4, columns))
    return centres[random.integers(4, size=rows)] + 1e-4 * random.normal(size=(rows, columns))


KINDS = {
    "normal": lambda random, *shape: random.normal(size=shape).astype(np.float32),
    "sorted": lambda random, *shape: np.sort(random.normal(size=shape), axis=0),
    "bits": lambda random, *shape: random.integers(2, size=shape).astype(float),
    "copies": lambda random, *shape: np.eye(3, shape[1])[random.integers(3, size=shape[0])],
    "heavy tails": lambda random, *shape: random.standard_cauchy(shape) ** 5,
    "tight clusters": tight_clusters,
}
METRICS = [
    {"metric": "euclidean"},
    {"metric": "cosine"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "minkowski", "p": 3},
]


@pytest.mark.parametrize("kind", KINDS)
def test_random_searches_give_the_cpus_bits(kind):
    random = np.random.default_rng(list(KINDS).index(kind))
    modes = [GPU_KERNELS, with_gpu_kernels(small_buffers(40_000)), small_memory(120_000)]
    for case in range(15):
        count, columns = random.integers(40, 1500), random.choice([1, 3, 8, 13, 17, 40])
        rows = KINDS[kind](random, count, columns)
        queries = KINDS[kind](random, random.integers(1, 150), columns)
        k = min(random.choice([1, 2, 10, 33, 70, 400]), count - 1)
        self_query = case % 4 == 0 and count < 500
        radius = np.median(np.abs(rows - rows[0])) / 2
        assert_as_on_cpu(
            modes[case % 3], rows, None if self_query else queries, k, radius, **METRICS[case % 5]
        )


@pytest.mark.parametrize("mode", ROUTES, ids=str)
def test_one_pass_and_one_wait_for_each_batch(mode, debug_log):
    rows, queries, k = uniform(4000, 24), uniform(4500, 24, seed=1), 10
    with device_counts() as counts:
        assert_as_on_cpu(with_gpu_kernels(mode), rows, queries, k, algorithm="brute")
    distances, batches, doubtful = logged_work(debug_log)
    assert 1 <= distances <= 1.05
    assert (batches, doubtful) == (2, 0)
    assert counts.waits <= 3 * batches
    assert counts.fetched <= (16 * k + 64) * len(queries)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_a_second_call_sends_no_training_row(algorithm):
    rows, queries = uniform(3000, 40), uniform(64, 40, seed=1)
    with GPU_KERNELS.active():
        model = NearestNeighbors(algorithm=algorithm).fit(rows)
        with device_counts() as first:
            model.kneighbors(queries)
        with device_counts() as second:
            model.set_params(n_jobs=3).kneighbors(queries, 50)
    assert rows.nbytes < first.sent < 1.1 * rows.nbytes
    assert second.sent < 1.1 * queries.nbytes


def test_the_devices_rows_follow_changes_to_the_users_array():
    rows, queries = uniform(500, 20), uniform(9, 20, seed=1)
    with GPU_KERNELS.active():
        model = NearestNeighbors(algorithm="brute").fit(rows)
        model.kneighbors(queries)
        rows[100:109] = queries
        for each in (model, pickle.loads(pickle.dumps(model))):
            assert_array_equal(each.kneighbors(queries, 1)[1].ravel(), np.arange(100, 109))


def test_threads_and_targets_share_an_index():
    rows, queries = uniform(1000, 20), uniform(50, 20, seed=1)
    model = NearestNeighbors().fit(rows)

    def search(target):
        with Mode(target).active():
            return model.kneighbors(queries)

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(search, [DEVICE, DEVICE, DEVICE, "cpu"] * 4)
    for found in others:
        assert_array_equal(found, first)


def test_threads_launch_a_kernel_at_growing_sizes(run_code):
    """PoCL loads a kernel again for each larger launch, and aborts if two such launches overlap."""
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        from sklearnpatch.neighbors import NearestNeighbors

        rows = np.random.default_rng(0).random((2000, 20))

        def finds_itself(count):
            found = NearestNeighbors().fit(rows).kneighbors(rows[:count], 1, False)
            return np.array_equal(found.ravel(), np.arange(count))

        with ThreadPoolExecutor(4) as pool:
            print(all(pool.map(finds_itself, range(30, 2000, 30))))
    """
    assert run_code(code, ACCEL_TARGET=DEVICE).stdout == "True\n"


def test_sorted_rows_need_no_second_pass(debug_log):
    rows = np.arange(20_000.0)[:, None] ** 1.5
    assert_as_on_cpu(GPU_KERNELS, rows, rows[::-400] + 0.1, 3)
    assert logged_work(debug_log)[2] == 0


def test_ties_beyond_the_shortlist_take_a_second_pass(debug_log):
    rows = np.vstack([np.eye(60), 5 + uniform(600, 60)])
    queries = np.vstack([np.zeros((3, 60)), rows[-20:]])
    assert_as_on_cpu(GPU_KERNELS, rows, queries, 4)
    assert logged_work(debug_log)[2] == 3


def test_identical_rows_that_cannot_win_are_skipped(debug_log):
    rows = np.eye(2, 16).repeat(4096, axis=0)
    assert_as_on_cpu(GPU_KERNELS, rows, rows[::64], 5)
    assert logged_work(debug_log)[0] < 0.1


def test_a_list_that_overflows_loses_no_row():
    """The nearest rows are copies, which a device reads last, and so all in one round."""
    rows = np.concatenate([np.arange(16.0).repeat(700), 99 + uniform(9000, 1).ravel()])
    assert_as_on_cpu(GPU_KERNELS, rows[:, None], np.zeros((2, 1)), 400)


def test_rows_too_close_for_products_are_then_compared_by_differences(debug_log):
    random = np.random.default_rng(0)
    rows, queries = (tight_clusters(random, count, 16) for count in (1000, 1500))
    assert_as_on_cpu(small_buffers(150_000), rows, queries, 3)
    assert 0 < logged_work(debug_log)[2] < len(queries) / 2


@pytest.mark.parametrize("columns", [3, 70])
def test_far_queries(columns):
    queries = uniform(40, columns, seed=1).astype(float)
    queries[::2] *= 10.0 ** np.arange(3, 63, 3)[:, None]
    assert_as_on_cpu(GPU_KERNELS, uniform(3000, columns), queries, 5)


def test_one_work_group_never_selects_among_very_many_neighbours(debug_log):
    profiled = Mode(DEVICE, {"ACCEL_DEVICE_PROFILE": "1"})
    assert_as_on_cpu(profiled, uniform(270_000, 1), uniform(1, 1, seed=1), 132_000)
    assert "kernel filter_by_l2" in debug_log.text
    assert "kernel keep_shortlists" not in debug_log.text


def test_batches_share_a_buffer_if_two_do_not_fit():
    assert_as_on_cpu(small_memory(30_000), uniform(500, 33), uniform(40, 33, seed=1), 1)
