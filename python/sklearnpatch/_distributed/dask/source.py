"""The `Source` of a fit on Dask collections: who reads which partition, and how."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from sklearnpatch._core.log import logger

from ..common.agent import Kind
from ..common.dataset import Loaded
from ..common.encoding import Encoding
from ..common.worker_info import versions
from ..common.worker_pool import Team, Worker
from . import cache, partitions
from .clusters import DaskCluster
from .files import depends_only_on_files, files_of
from .fingerprint import Fingerprinter
from .loading import Reading, Recipe, load_in_own_process, load_recipes, spill_on_worker

_FILE_STREAMS = 4
_TASK_RETRIES = 2

Take = Callable[[Worker, int, Loaded], None]


class Table(NamedTuple):
    X: Any
    y: Any
    weights: Any


class DaskSource:
    """Partitions that share no task are made by the members' own threads, so that even a worker of
    one thread reads several at once. Others, such as persisted or shuffled ones, are left to the
    scheduler, and stay where it computes them."""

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

    def targets(self, parts: list[Loaded], *, validation: bool) -> tuple[Any, Any]:
        table = self._tables[validation]
        y, weights = table.y, table.weights
        if dask.is_dask_collection(y):
            y = partitions.joined([part.y for part in parts])
        if dask.is_dask_collection(weights):
            weights = partitions.joined([part.weights for part in parts])
        return _flattened(y), _flattened(weights)

    def join(self, specimens: list[Any]) -> Any:
        return partitions.joined(specimens)

    def load(
        self, team: Team, encoding: Encoding, wanted: list[int], held: dict[Worker, int], take: Take
    ) -> None:
        reading = Reading(encoding, self._cache_dir)
        recipes = [self._recipe(i, graph, encoding) for i in wanted if (graph := self._graphs[i])]
        if self._cache_dir is not None and not (recipes and all(r.entry for r in recipes)):
            logger.info(
                "these partitions will not last in cache_dir, since not all of their steps are "
                "Dask's own readers and row-wise operations"
            )
        if recipes:
            works = {
                worker: partial(
                    load_recipes,
                    reading=reading,
                    recipes=share,
                    streams=self._streams_for(worker, reads_files=any(r.files for r in share)),
                    size=self._largest,
                )
                for worker, share in self._deal(team, recipes, held).items()
            }
        elif isinstance(team.cluster, DaskCluster):
            self._load_by_scheduler(team, team.cluster, reading, wanted, take)
            return
        else:
            [worker] = held
            chosen = {i: self._partitions[i] for i in wanted}
            streams = self._streams_for(worker, reads_files=False)
            works = {
                worker: partial(
                    load_in_own_process, reading=reading, partitions=chosen, streams=streams
                )
            }
        team.run(works, lambda worker, news: take(worker, *news))

    def _streams_for(self, worker: Worker, *, reads_files: bool) -> int:
        return self._streams or max(worker.facts.threads, _FILE_STREAMS * reads_files)

    def _recipe(self, partition: int, graph: dict[Any, Any], encoding: Encoding) -> Recipe:
        key, files, entry = self._partitions[partition].key, files_of(graph), None
        if files and self._cache_dir is not None and depends_only_on_files(graph):
            parsers = [
                getattr(sys.modules.get(name), "__version__", "") for name in ("pandas", "numpy")
            ]
            tasks = self._fingerprinter.of_graph(graph, key, {})
            source = cache.digest([file.path for file in files])
            entry = f"{source}-{cache.digest(tasks, encoding, versions(), parsers)}"
        return Recipe(partition, graph, key, files, entry)

    def _deal(
        self, team: Team, recipes: list[Recipe], held: dict[Worker, int]
    ) -> dict[Worker, list[Recipe]]:
        """In turn, so that sorted rows spread evenly; but first to those that have them cached."""
        cached: dict[Worker, set[str]] = {worker: set() for worker in held}
        if self._cache_dir is not None and any(recipe.entry for recipe in recipes):
            cached = team.run(
                dict.fromkeys(held, partial(cache.list_entries, folder=self._cache_dir))
            )
        counts, shares, uncached = dict(held), defaultdict(list), []
        fair = (sum(held.values()) + len(recipes)) / sum(worker.facts.threads for worker in held)

        def give(recipe: Recipe, candidates: list[Worker]) -> None:
            worker = min(candidates, key=lambda w: (counts[w] + 1) / w.facts.threads)
            counts[worker] += 1
            shares[worker].append(recipe)

        for recipe in recipes:
            if holders := [
                w for w in held if recipe.entry in cached[w] and counts[w] < fair * w.facts.threads
            ]:
                give(recipe, holders)
            else:
                uncached.append(recipe)
        for recipe in uncached:
            give(recipe, list(held))
        return shares

    def _load_by_scheduler(
        self, team: Team, cluster: DaskCluster, reading: Reading, wanted: list[int], take: Take
    ) -> None:
        # Dask would look for tasks inside a tuple argument, but not inside a partial.
        task = dask.delayed(
            partial(spill_on_worker, cluster.fit, reading), name="sklearnpatch-spill"
        )
        tasks = [task(self._partitions[i], pure=False) for i in wanted]
        futures = cluster.client.compute(tasks, optimize_graph=False, retries=_TASK_RETRIES)
        jobs = {team.expect(): pair for pair in zip(wanted, futures, strict=True)}

        def post(job: int, future: Any) -> None:
            team.post(job, Kind.TOLD, lambda: future)
            team.post(job, Kind.DONE, lambda: None)

        def listen(job: int, future: Any) -> None:
            if future.cancelled():
                raise RuntimeError(f"Dask no longer has the data of partition {jobs[job][0]}")
            name, loaded = future.result(timeout=team.timeout)
            worker = team.enlist(name or cluster.holder_of(future))
            future.release()
            take(worker, jobs[job][0], loaded)

        unfinished = math.inf

        def advances() -> bool:
            nonlocal unfinished
            keys = list(partitions.graph_of([self._partitions[i] for i in wanted]))
            before, unfinished = unfinished, cluster.count_unfinished(keys)
            return unfinished < before

        try:
            for job, (_, future) in jobs.items():
                future.add_done_callback(partial(post, job))
            team.wait(jobs, listen, advances)
        finally:
            for future in futures:
                future.release()


def _flattened(values: Any) -> Any:
    is_column = len(getattr(values, "shape", ())) == 2 and values.shape[1] == 1
    if not is_column:
        return values
    return values.iloc[:, 0] if hasattr(values, "iloc") else np.asarray(values)[:, 0]
