"""The driver's view of its executors, and Spark actions with a timeout."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import pyspark
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

from sklearnpatch import _native

from ..common.agent import in_thread
from ..common.errors import WorkerLostError, timeout_message
from .host import executor_options

Result = TypeVar("Result")

_POLL_SECONDS = 0.5
# How long to wait for executors that are starting, or for a lost one's replacement.
_EXECUTOR_WAIT_SECONDS = 15
_CANCEL_SECONDS = 10


def application_of(session: Any, timeout: float) -> "Application":
    return (ClassicApplication if hasattr(session, "_jsc") else Application)(session, timeout)


def _describe_executor(_: Iterable[Any]) -> Iterator[Any]:
    options = executor_options()
    described = {
        "id": [options.get("--executor-id", "driver")],
        "cores": [int(options.get("--cores", _native.usable_cores()))],
    }
    yield pa.RecordBatch.from_pydict(described)


class Application:
    """It uses only what a Spark Connect session has."""

    def __init__(self, session: Any, timeout: float) -> None:
        self._session, self._timeout = session, timeout
        master = session.conf.get("spark.master", "")
        self._is_local = master.partition("[")[0] == "local"
        is_dynamic = session.conf.get("spark.dynamicAllocation.enabled", "false")
        if is_dynamic.lower() == "true" and not self._is_local:
            raise RuntimeError(
                "fit needs a barrier stage, which Spark refuses with "
                "spark.dynamicAllocation.enabled=true"
            )

    def ports(self) -> range:
        """Return the block managers' ports, which executors can reach on each other; 0 for any."""
        first = int(self._session.conf.get("spark.blockManager.port", "0"))
        retries = int(self._session.conf.get("spark.port.maxRetries", "16"))
        return range(first, min(first + retries * bool(first), 65535) + 1)

    def executors(self) -> dict[str, int]:
        """Return each executor's number of cores, by its ID."""
        # This has a task for each core of the cluster, and Spark spreads them.
        probe = self._session.range(1 << 16).mapInArrow(_describe_executor, "id string, cores long")
        found = self.watch(probe.collect, 1)
        return {
            row.id: row.cores if row.id != "driver" else min(row.cores, len(found)) for row in found
        }

    def await_executors(self, wanted: int) -> dict[str, int]:
        """Wait briefly for `wanted` executors, and return `executors()`, which may be fewer."""
        deadline = time.monotonic() + min(_EXECUTOR_WAIT_SECONDS, self._timeout)
        while len(found := self.executors()) < wanted and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 5)
        return found

    def barrier_stage(self, df: Any, function: Any, schema: str, cores: int) -> Any:
        """A task that claims all of an executor's cores has it to itself."""
        stage = partial(df.mapInArrow, function, schema, barrier=True)
        if self._is_local:
            return stage()
        profile = ResourceProfileBuilder().require(TaskResourceRequests().cpus(cores)).build
        is_old = pyspark.__version__.startswith("3.")
        return stage().rdd.withResources(profile) if is_old else stage(profile=profile)

    def watch(self, action: Callable[[], Result], needed: int) -> Result:
        """Run a Spark action on `needed` executors. The action is cancelled if this raises."""
        tag = f"sklearnpatch-{uuid.uuid4().hex}"
        outcome = in_thread("sklearnpatch-action", self._tagged(action, tag))
        try:
            self._wait(outcome, tag, needed)
        finally:
            deadline = time.monotonic() + _CANCEL_SECONDS
            while not outcome.done() and time.monotonic() < deadline:
                self._cancel(tag)
                wait([outcome], _POLL_SECONDS)
        return outcome.result()

    def _tagged(self, action: Callable[[], Result], tag: str) -> Callable[[], Result]:
        tags = {*self._session.getTags(), tag}

        def act() -> Result:
            # A resource profile looks for its session in the thread.
            self._session._set_default_and_active_session(self._session)
            for each in tags:
                self._session.addTag(each)
            return action()

        return act

    def _cancel(self, tag: str) -> None:
        self._session.interruptTag(tag)

    def _wait(self, outcome: Any, tag: str, needed: int) -> None:
        """Spark Connect says only whether tasks are running. The fit's own enforce the timeout."""
        last_running, is_running = time.monotonic(), True

        def note(inflight_tasks: int, **_: Any) -> None:
            nonlocal is_running
            is_running = inflight_tasks > 0

        self._session.registerProgressHandler(note)
        try:
            while not wait([outcome], _POLL_SECONDS).done:
                last_running = time.monotonic() if is_running else last_running
                if time.monotonic() > last_running + self._timeout:
                    raise TimeoutError(timeout_message(self._timeout, f"{needed} idle executors"))
        finally:
            self._session.removeProgressHandler(note)


class ClassicApplication(Application):
    """It asks the JVM, which knows more. No other code does."""

    def __init__(self, session: Any, timeout: float) -> None:
        self._context = session.sparkContext
        if self._context._jsc is None:
            raise RuntimeError("the frame's Spark session has been stopped")
        self._jvm = self._context._jsc.sc()
        super().__init__(session, timeout)

    def executors(self) -> dict[str, int]:
        listed = self._jvm.statusStore().executorList(True)
        found = map(listed.apply, range(listed.size()))
        return {e.id(): e.totalCores() for e in found if e.totalCores() and not e.isExcluded()}

    def _tagged(self, action: Callable[[], Result], tag: str) -> Callable[[], Result]:
        """The action's thread gets this one's properties, such as its job group."""
        properties = self._jvm.getLocalProperties().clone()

        def act() -> Result:
            self._jvm.setLocalProperties(properties)
            self._context.addJobTag(tag)
            return action()

        return act

    def _cancel(self, tag: str) -> None:
        self._context.cancelJobsWithTag(tag)

    def _wait(self, outcome: Any, tag: str, needed: int) -> None:
        before, work_done = self.executors(), 0
        last_progress = last_had_enough = time.monotonic()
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
