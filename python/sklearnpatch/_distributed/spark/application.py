"""The driver's view of its executors, and Spark actions with a timeout.

PySpark exposes too little of either, so this module calls the JVM. No other module does.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from pyspark import InheritableThread

from ..common.agent import set_outcome
from ..common.errors import WorkerLostError, timeout_message

Result = TypeVar("Result")

_POLL_SECONDS = 0.5
# How long to wait for executors that are starting, or for a lost one's replacement.
_EXECUTOR_WAIT_SECONDS = 15
_CANCEL_SECONDS = 10


class Application:
    def __init__(self, session: Any, timeout: float) -> None:
        try:
            self._context = session.sparkContext
        except Exception as error:
            raise TypeError("fit needs a classic Spark session, not Spark Connect") from error
        if self._context._jsc is None:
            raise RuntimeError("the frame's Spark session has been stopped")
        self._jvm, self._timeout = self._context._jsc.sc(), timeout
        self.is_local: bool = self._jvm.isLocal()
        is_dynamic = self._context.getConf().get("spark.dynamicAllocation.enabled", "false")
        if is_dynamic.lower() == "true" and not self.is_local:
            raise RuntimeError(
                "fit needs a barrier stage, which Spark refuses with "
                "spark.dynamicAllocation.enabled=true"
            )

    def executors(self) -> dict[str, int]:
        """Return each executor's number of cores, by its ID."""
        found = _items(self._jvm.statusStore().executorList(True))
        return {e.id(): e.totalCores() for e in found if e.totalCores() and not e.isExcluded()}

    def await_executors(self, wanted: int) -> dict[str, int]:
        """Wait briefly for `wanted` executors, and return `executors()`, which may be fewer."""
        deadline = time.monotonic() + min(_EXECUTOR_WAIT_SECONDS, self._timeout)
        while len(found := self.executors()) < wanted and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 5)
        return found

    def watch(self, action: Callable[[], Result], needed: int) -> Result:
        """Run a Spark action on `needed` executors. The action is cancelled if this raises."""
        tag = f"sklearnpatch-{uuid.uuid4().hex}"
        outcome: Future[Result] = Future()

        def act() -> Result:
            self._context.addJobTag(tag)
            return action()

        before = self.executors()
        InheritableThread(
            partial(set_outcome, outcome, act), name="sklearnpatch-action", daemon=True
        ).start()
        try:
            self._wait(outcome, tag, needed, before)
        finally:
            deadline = time.monotonic() + _CANCEL_SECONDS
            while not outcome.done() and time.monotonic() < deadline:
                self._context.cancelJobsWithTag(tag)
                wait([outcome], _POLL_SECONDS)
        return outcome.result()

    def _wait(self, outcome: "Future[Any]", tag: str, needed: int, before: dict[str, int]) -> None:
        work_done, last_progress, last_had_enough = 0, time.monotonic(), time.monotonic()
        while not wait([outcome], _POLL_SECONDS).done:
            now, executors = time.monotonic(), self.executors()
            if len(executors) >= needed:
                last_had_enough = now
            elif now > last_had_enough + _EXECUTOR_WAIT_SECONDS:
                lost = " and ".join(
                    f"executor {name}" for name in sorted(before.keys() - executors)
                )
                raise WorkerLostError(f"{lost or 'an executor'} was lost, and not replaced")
            stages = list(self._stages(tag))
            count = sum(map(self._work_done, stages))
            running = [stage for stage in stages if stage.numActiveTasks()]
            # The barrier stage's tasks enforce their own timeouts.
            if count != work_done or any(map(self._is_barrier, running)):
                work_done, last_progress = count, now
            elif now > last_progress + self._timeout:
                awaited = "df's own tasks" if running else f"{needed} idle executors"
                raise TimeoutError(timeout_message(self._timeout, awaited))

    def _stages(self, tag: str) -> Iterator[Any]:
        tracker = self._context._jsc.statusTracker()
        for number in self._jvm.statusTracker().getJobIdsForTag(tag):
            job = tracker.getJobInfo(number)
            yield from filter(None, map(tracker.getStageInfo, job.stageIds() if job else ()))

    def _work_done(self, stage: Any) -> int:
        """Return a count that grows with progress. Executors update it at each Spark heartbeat."""
        data = self._jvm.statusStore().lastStageAttempt(stage.stageId())
        return int(data.numCompleteTasks() + data.inputRecords() + data.shuffleReadRecords())

    def _is_barrier(self, stage: Any) -> bool:
        graph = self._jvm.statusStore().operationGraphForStage(stage.stageId())
        return bool(graph.rootCluster().getBarrierClusters().nonEmpty())


def _items(sequence: Any) -> list[Any]:
    return [sequence.apply(i) for i in range(sequence.size())]
