"""The `Source` for Dask collections: decides which worker reads each partition, and how."""

import math
import sys
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import dask

from sklearnpatch._core.log import logger

from ..common.agent import EventKind
from ..common.dataset import Dataset, LoadedPartition
from ..common.encoding import Encoding, flattened, joined_labels
from ..common.errors import RetryableError
from ..common.worker_info import versions
from ..common.worker_pool import Worker, WorkerPool
from . import cache, loading, partitions
from .clusters import DaskCluster
from .files import depends_only_on_files, files_of
from .fingerprint import Fingerprinter
from .loading import LoadOptions, PartitionSpec

_FILE_STREAMS = 4
_TASK_RETRIES = 2


class Table(NamedTuple):
    X: Any
    y: Any
    weights: Any


class DaskSource:
    """Loads independent partitions in the agents' threads, and leaves others to the scheduler.

    So even a worker with one thread reads several files at once. Partitions that share tasks, or
    are persisted or shuffled, stay where the scheduler computes them.
    """

    retried, join = RetryableError, staticmethod(partitions.joined)

    def __init__(
        self, data: Table, validation: Table, cache_dir: str | None, streams: int | None
    ) -> None:
        self._tables = data, validation
        self._cache_dir, self._streams = cache_dir, streams
        X = partitions.require_table("X", data.X)
        self._partitions = partitions.split(X, {"y": data.y, "sample_weight": data.weights})
        self.training = len(self._partitions)
        if validation.X is not None:
            targets = {"y_val": validation.y, "sample_weight_val": validation.weights}
            self._partitions += partitions.split(
                partitions.require_table("X_val", validation.X), targets
            )
        self.validation = len(self._partitions) - self.training
        self.shape = partitions.known_shape(X)
        self._largest = 8 * math.prod(X.chunksize) if self.shape else None
        self._fingerprinter = Fingerprinter()
        self._graphs: list[dict[Any, Any] | None] = []
        for table in (self._partitions[: self.training], self._partitions[self.training :]):
            graphs = partitions.separate_graphs(table)
            self._graphs.extend(graphs or (None for _ in table))

    def targets(self, parts: list[LoadedPartition], *, validation: bool) -> tuple[Any, Any]:
        table = self._tables[validation]
        y, weights = table.y, table.weights
        if dask.is_dask_collection(y) and parts:
            y = joined_labels([part.y for part in parts], partitions.joined)
        if dask.is_dask_collection(weights):
            weights = partitions.joined([part.weights for part in parts])
        return flattened(y), flattened(weights)

    def load(self, dataset: Dataset, encoding: Encoding, wanted: list[int]) -> None:
        pool, assigned = dataset.pool, dataset.partitions_by_worker()
        held = {worker: len(assigned.get(worker, ())) for worker in pool.workers.values()}
        options = LoadOptions(encoding, self._cache_dir)
        specs = [self._make_spec(i, graph, encoding) for i in wanted if (graph := self._graphs[i])]
        if self._cache_dir is not None and not (specs and all(spec.entry for spec in specs)):
            logger.info(
                "these partitions will not last in cache_dir, since not all of their steps are "
                "Dask's own readers and row-wise operations"
            )
        if specs:
            functions = {
                worker: partial(
                    loading.load_from_specs,
                    options=options,
                    specs=own_specs,
                    streams=self._streams_for(
                        worker, reads_files=any(spec.files for spec in own_specs)
                    ),
                    size=self._largest,
                )
                for worker, own_specs in self._assign(pool, specs, held).items()
            }
        elif isinstance(pool.cluster, DaskCluster):
            self._load_by_scheduler(dataset, pool.cluster, options, wanted)
            return
        else:
            [worker] = held
            chosen = {i: self._partitions[i] for i in wanted}
            streams = self._streams_for(worker, reads_files=False)
            functions = {
                worker: partial(
                    loading.load_in_own_process, options=options, partitions=chosen, streams=streams
                )
            }
        pool.run(functions, lambda worker, message: dataset.add_partition(worker, *message))

    def _streams_for(self, worker: Worker, *, reads_files: bool) -> int:
        return self._streams or max(worker.info.threads, _FILE_STREAMS * reads_files)

    def _make_spec(
        self, partition: int, graph: dict[Any, Any], encoding: Encoding
    ) -> PartitionSpec:
        key, files, entry = self._partitions[partition].key, files_of(graph), None
        if files and self._cache_dir is not None and depends_only_on_files(graph):
            parsers = [
                getattr(sys.modules.get(name), "__version__", "") for name in ("pandas", "numpy")
            ]
            tasks = self._fingerprinter.of_graph(graph, key, {})
            source = cache.digest([file.path for file in files])
            entry = f"{source}-{cache.digest(tasks, encoding, versions(), parsers)}"
        return PartitionSpec(partition, graph, key, files, entry)

    def _assign(
        self, pool: WorkerPool, specs: list[PartitionSpec], held: dict[Worker, int]
    ) -> dict[Worker, list[PartitionSpec]]:
        """Assign partitions to workers in proportion to their threads.

        A worker first gets those that it has cached. The rest go round-robin, so that sorted rows
        spread evenly.
        """
        cached: dict[Worker, set[str]] = {worker: set() for worker in held}
        if self._cache_dir is not None and any(spec.entry for spec in specs):
            cached = pool.run(
                dict.fromkeys(held, partial(cache.list_entries, folder=self._cache_dir))
            )
        counts, assigned, uncached = dict(held), defaultdict(list), []
        per_thread = (sum(held.values()) + len(specs)) / sum(worker.info.threads for worker in held)

        def assign(spec: PartitionSpec, candidates: list[Worker]) -> None:
            worker = min(candidates, key=lambda w: (counts[w] + 1) / w.info.threads)
            counts[worker] += 1
            assigned[worker].append(spec)

        for spec in specs:
            if holders := [
                w
                for w in held
                if spec.entry in cached[w] and counts[w] < per_thread * w.info.threads
            ]:
                assign(spec, holders)
            else:
                uncached.append(spec)
        for spec in uncached:
            assign(spec, list(held))
        return assigned

    def _load_by_scheduler(
        self, dataset: Dataset, cluster: DaskCluster, options: LoadOptions, wanted: list[int]
    ) -> None:
        pool = dataset.pool
        # Dask would look for tasks inside a tuple argument, but not inside a partial.
        task = dask.delayed(
            partial(loading.spill_on_worker, cluster.fit_id, options), name="sklearnpatch-spill"
        )
        tasks = [task(self._partitions[i], pure=False) for i in wanted]
        futures = cluster.client.compute(tasks, optimize_graph=False, retries=_TASK_RETRIES)
        jobs = {pool.new_job(): pair for pair in zip(wanted, futures, strict=True)}

        def on_done(job: int, future: Any) -> None:
            pool.put_event(job, EventKind.MESSAGE, lambda: future)
            pool.put_event(job, EventKind.DONE, lambda: None)

        def on_message(job: int, future: Any) -> None:
            if future.cancelled():
                raise RuntimeError(f"Dask no longer has the data of partition {jobs[job][0]}")
            address, loaded = future.result(timeout=pool.timeout)
            worker = pool.add_worker(address or cluster.holder_of(future))
            future.release()
            dataset.add_partition(worker, jobs[job][0], loaded)

        unfinished = math.inf

        def has_progressed() -> bool:
            nonlocal unfinished
            keys = list(partitions.graph_of([self._partitions[i] for i in wanted]))
            before, unfinished = unfinished, cluster.count_unfinished(keys)
            return unfinished < before

        try:
            for job, (_, future) in jobs.items():
                future.add_done_callback(partial(on_done, job))
            pool.wait(jobs, on_message, has_progressed)
        finally:
            for future in futures:
                future.release()
