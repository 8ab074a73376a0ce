"""The driver's side of a fit: it counts the rows, runs the stages, and collects the model."""

import os
import pickle
import secrets
import time
import warnings
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from sklearnpatch._core import config
from sklearnpatch._core.log import logger
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import kmeans as sk_kmeans

from ..common.errors import RetryableError, WorkerLostError
from ..common.retries import Retries
from ..common.worker_info import versions
from . import chunks, failures, task
from .application import application_of
from .connections import Credentials


class Driver:
    def __init__(self, name: str, rows: Any, layout: chunks.ColumnLayout, timeout: float) -> None:
        """`rows` is a DataFrame of the layout's columns."""
        self._name, self._rows, self._layout, self._timeout = name, rows, layout, timeout
        self._application = application_of(rows.sparkSession, timeout)
        self._cores: list[int] = []
        """Of each executor that the next stage will use."""

    def fit(self, estimator: Any, wanted: int | None) -> None:
        started, application = time.perf_counter(), self._application
        if (found := len(application.await_executors(wanted or 1))) < (wanted or 1):
            raise RuntimeError(
                f"too few slots: the fit needs {wanted or 1} executors, but Spark has {found}"
            )
        try:
            count = application.watch(self._rows.count, 1)
        except WorkerLostError as loss:
            raise RuntimeError(f"{loss}, and no other executor is left") from None
        if not count:
            raise ValueError("df has no rows")

        def choose_executors(failure: RetryableError | None) -> None:
            # Spark takes a moment to remove a lost executor from its list.
            time.sleep(bool(failure))
            cores = application.await_executors(len(self._cores) or 1).values()
            self._cores = sorted(cores, reverse=True)[:wanted]
            if not cores:
                cause = failure or "an executor was lost"
                raise RuntimeError(f"{cause}, and no other executor is left") from failure

        choose_executors(None)
        retries = Retries(partial(logger.warning, "%s: %s", self._name), RetryableError)
        fitted = retries.run(
            partial(self._attempt, cloudpickle.dumps(estimator), count), choose_executors
        )
        working = len(fitted.summary.workers)
        status = f"all {count} rows of df, on {working} of {len(self._cores)} executors"
        fitted.summary._replace(status=status, seconds=time.perf_counter() - started).publish()
        for warning in fitted.warnings:
            warnings.warn(warning, stacklevel=3)
        _copy_fitted_state(estimator, fitted)

    def _attempt(self, estimator: bytes, count: int) -> task.Fitted:
        application, tasks, cores = self._application, len(self._cores), min(self._cores)
        task_config = task.TaskConfig(
            versions(),
            estimator,
            np.random.get_state(),
            self._layout,
            count,
            cores,
            config.snapshot()._replace(thread_share=None),
            os.environ.get("ACCEL_TARGET"),
            self._timeout,
            application.ports(),
            Credentials.new(),
            secrets.token_hex(16),
        )
        packed = self._rows.mapInArrow(
            partial(chunks.pack, all_rows=count, tasks=tasks), chunks.SCHEMA
        )
        run = partial(task.run, task_config=task_config)
        stages = application.barrier_stage(
            packed.repartition(tasks, "key"), run, task.SCHEMA, cores
        )
        try:
            parts = application.watch(stages.collect, tasks)
        except Exception as failure:
            original = failures.decode(failure, task_config.error_tag)
            if original is None:
                raise
        else:
            fitted: task.Fitted = pickle.loads(b"".join(row.part for row in parts))
            return fitted
        raise original


def _copy_fitted_state(estimator: Any, fitted: task.Fitted) -> None:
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
