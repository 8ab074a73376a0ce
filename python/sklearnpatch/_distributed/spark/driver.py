"""The driver's side of a fit: it counts the rows, runs the stages, and collects the model."""

import os
import secrets
import time
import warnings
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

from sklearnpatch import _profile
from sklearnpatch._core import config
from sklearnpatch._core.log import logger
from sklearnpatch._core.text import format_duration
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import kmeans as sk_kmeans

from ..common.errors import DeviceError, RetryableError, WorkerLostError
from ..common.progress import describe_worker
from ..common.worker_info import versions
from . import chunks, failures, task
from .application import Application

_MAX_RETRIES = 2


class Driver:
    def __init__(self, name: str, rows: Any, layout: chunks.ColumnLayout, timeout: float) -> None:
        """`rows` is a DataFrame of the layout's columns."""
        self._name, self._rows, self._layout, self._timeout = name, rows, layout, timeout
        self._application = Application(rows.sparkSession, timeout)
        self._device_failures: dict[str, str] = {}

    def fit(self, estimator: Any, wanted: int | None) -> None:
        started = time.perf_counter()
        found = len(self._application.await_executors(wanted or 1))
        if found < (wanted or 1):
            raise RuntimeError(
                f"too few slots: the fit needs {wanted or 1} executors, but Spark has {found}"
            )
        try:
            count = self._application.watch(self._rows.count, 1)
        except WorkerLostError as loss:
            raise RuntimeError(f"{loss}, and no other executor is left") from None
        if not count:
            raise ValueError("df has no rows")
        reports = self._run_with_retries(cloudpickle.dumps(estimator), count, wanted)
        # A warm start may have had nothing left to fit.
        if shapes := [report.outcome.shape for report in reports if report.outcome]:
            task.require_all_rows(sum(shape[0] for shape in shapes), count)
        [fitted] = [report.fitted for report in reports if report.fitted]
        self._report(reports, count, time.perf_counter() - started)
        for warning in fitted.warnings:
            warnings.warn(warning, stacklevel=3)
        _copy_fitted_state(estimator, fitted)

    def _run_with_retries(
        self, estimator: bytes, count: int, wanted: int | None
    ) -> list[task.Report]:
        executors, losses = self._application.executors(), 0
        while executors:
            tasks = min(wanted or len(executors), len(executors))
            try:
                return self._attempt(estimator, count, tasks, sorted(executors.values())[-tasks])
            except DeviceError as failure:
                name, cause = failure.args
                self._device_failures[name] = cause
                logger.warning("%s: %s falls back to its CPU: %s", self._name, name, cause)
            except RetryableError as failure:
                losses += 1
                if losses > _MAX_RETRIES:
                    raise RuntimeError(f"gave up after {losses} tries: {failure}") from failure
                logger.warning("%s: %s; trying again", self._name, failure)
                # Spark takes a moment to remove a lost executor from its list.
                time.sleep(1)
                if not (executors := self._application.await_executors(tasks)):
                    raise RuntimeError(f"{failure}, and no other executor is left") from failure
        raise RuntimeError("every executor was lost")

    def _attempt(self, estimator: bytes, count: int, tasks: int, cores: int) -> list[task.Report]:
        task_config = task.TaskConfig(
            versions(),
            estimator,
            np.random.get_state(),
            self._layout,
            count,
            cores,
            config.snapshot()._replace(thread_share=None),
            os.environ.get("ACCEL_TARGET") or None,
            self._device_failures,
            self._timeout,
            secrets.token_bytes(32),
            secrets.token_hex(16),
        )
        # A task that claims all of an executor's cores has it to itself.
        whole_executor = None
        if not self._application.is_local:
            whole_executor = (
                ResourceProfileBuilder().require(TaskResourceRequests().cpus(cores)).build
            )
        stages = (
            self._rows.mapInArrow(partial(chunks.pack, all_rows=count, tasks=tasks), chunks.SCHEMA)
            .repartitionById(tasks, "task")
            .mapInArrow(
                partial(task.run, task_config=task_config),
                task.SCHEMA,
                barrier=True,
                profile=whole_executor,
            )
        )
        try:
            return task.reports_in(self._application.watch(stages.collect, tasks))
        except Exception as failure:
            original = failures.decode(failure, task_config.error_tag)
            if original is None:
                raise
        raise original

    def _report(self, reports: list[task.Report], count: int, seconds: float) -> None:
        working = 0
        for name, outcome, metrics, loading_seconds, _ in reports:
            if outcome is None:
                continue
            working += 1
            failure = self._device_failures.get(name)
            shown = outcome._replace(reason=f"fallback: {failure}") if failure else outcome
            _profile.record(self._name, shown.device, shown.reason, seconds)
            logger.info(
                "%s: %s", self._name, describe_worker(name, shown, metrics, loading_seconds)
            )
        logger.info(
            "%s: all %d rows of df, on %d of %d executors; %s in all",
            *(self._name, count, working, len(reports), format_duration(seconds)),
        )


def _copy_fitted_state(estimator: Any, fitted: task.FittedState) -> None:
    """Keep the estimator's parameters, and advance its generator as a local fit would."""
    parameters = estimator.get_params(deep=False)
    generator = parameters["random_state"]
    if generator is None:
        np.random.set_state(fitted.global_random_state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(fitted.state["random_state"].get_state(legacy=False))
    vars(estimator).clear()
    vars(estimator).update(fitted.state | parameters)
    sk_kmeans.reset_kmeans_threads(estimator, sk_common.openmp_threads())
    sk_hist_fit.rebuild_scorer(estimator)
