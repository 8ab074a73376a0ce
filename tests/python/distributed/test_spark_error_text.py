"""Finding a failed stage's cause in the text of Spark's error. These need no Spark."""

import pytest

from sklearnpatch._distributed.common.errors import WorkerLostError
from sklearnpatch._distributed.spark import failures

STAGE = "Job aborted: failed barrier ResultStage. Most recent failure reason: "
TRACEBACK = "Traceback (most recent call last):\n"


def test_a_tasks_error_is_recovered_only_with_its_tag():
    spark_error = RuntimeError(f"{STAGE}{TRACEBACK}{failures.encode(KeyError('town'), '0a1b')}\n")
    error = failures.decode(spark_error, "0a1b")
    assert (type(error), error.args) == (KeyError, ("town",))
    assert failures.decode(spark_error, "2c3d") is None


@pytest.mark.parametrize(
    ("reason", "message"),
    [
        ("(executor 3 exited by itself) Reason: killed\nmore", "executor 3 was lost: killed"),
        ("one\ntwo\nthree", "a task was lost: one two"),
    ],
)
def test_a_barrier_stage_that_fails_without_a_traceback_is_a_loss(reason, message):
    error = failures.decode(RuntimeError(STAGE + reason), "0a1b")
    assert (type(error), str(error)) == (WorkerLostError, message)


def test_other_errors_are_left_alone():
    assert failures.decode(RuntimeError("Job aborted: bad row"), "0a1b") is None
