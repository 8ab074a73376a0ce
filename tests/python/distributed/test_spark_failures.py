"""A fit on Spark survives what it can, and otherwise ends soon with the cause."""

import os
import signal
import threading
import time

import psutil
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor

import spark_cases as cases
from cluster_cases import assert_same_boosting, on_one_machine, table, wait_until
from run_modes import CPU

pytestmark = cases.MARKS

X, Y = table()
ROWS, NAMES = cases.rows_of(X, label=Y)


def scoring_after(action, marker=None):
    """Return a model whose scorer first calls `action` in the coordinator: once, given a marker."""

    def score(model, X, y):
        if marker is None or not marker.exists():
            if marker:
                marker.touch()
            action()
        return -abs(model.predict(X) - y).mean()

    return HistGradientBoostingRegressor(
        max_iter=8, early_stopping=True, scoring=score, random_state=0
    )


EXPECTED = scoring_after(lambda: None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def fit():
    import sklearnpatch.spark

    with CPU.active():
        yield lambda model, df, **options: sklearnpatch.spark.fit(model, df, NAMES, **options)


class TestTwoExecutors:
    @pytest.fixture(scope="class")
    @staticmethod
    def session(folder):
        with cases.session_of(2, 1, folder) as session:
            yield session

    @pytest.fixture
    def df(self, session, folder):
        """From files, so that no executor has the only copy."""
        cases.wait_for_executors(session, 2)
        if not (path := folder / "rows.parquet").exists():
            ROWS.to_parquet(path)
        return session.read.parquet(str(path))

    def test_an_error_keeps_its_type(self, fit, df, folder):
        class OwnError(Exception):
            pass

        def fail():
            raise OwnError("from the scorer")

        with pytest.raises(OwnError, match="from the scorer") as caught:
            fit(scoring_after(fail), df)
        assert "On executor 127.0.0.1" in caught.value.__notes__[0]

    def test_an_error_in_the_frame_is_sparks_own(self, fit, df):
        broken = df.selectExpr(*NAMES, "if(x0 > 3, raise_error('bad row'), label) as label")
        with pytest.raises(Exception, match="bad row"):
            fit(clone(EXPECTED), broken)

    def test_rows_that_change_between_runs_are_refused(self, fit, df, tmp_path):
        def drop_a_row_after_the_first_run(batches):
            is_first = not (tmp_path / "ran").exists()
            (tmp_path / "ran").touch()
            yield from (batch if is_first else batch.slice(1) for batch in batches)

        with pytest.raises(
            RuntimeError, match="3000 rows when counted, but the fit was given 2999"
        ):
            fit(clone(EXPECTED), df.mapInArrow(drop_a_row_after_the_first_run, df.schema))

    @pytest.mark.parametrize(
        "victim", ["the coordinator's executor", "the other executor", "the task"]
    )
    def test_a_kill_leads_to_the_same_model(self, fit, df, tmp_path, log, victim):
        test = os.getpid()

        def kill():
            processes = psutil.Process(test).children(recursive=True)
            processes = [p for p in processes if p.as_dict(["name"])["name"] == "java"]
            executors = {p for p in processes if "CoarseGrainedExecutorBackend" in str(p.cmdline())}
            [own], [other] = (
                executors & set(psutil.Process().parents()),
                executors - set(psutil.Process().parents()),
            )
            {"the task": psutil.Process(), "the other executor": other}.get(victim, own).kill()

        model = fit(scoring_after(kill, tmp_path / "killed"), df)
        assert "was lost" in log.text
        assert_same_boosting(model, on_one_machine(EXPECTED, ROWS[NAMES], Y))

    def test_a_task_that_always_dies_is_named(self, fit, df):
        with pytest.raises(RuntimeError, match=r"gave up after 4 tries: .*exited unexpectedly"):
            fit(scoring_after(lambda: os.kill(os.getpid(), signal.SIGKILL)), df)

    def test_a_slow_scorer_is_waited_for(self, fit, df):
        assert fit(scoring_after(lambda: time.sleep(1.5)), df, timeout=20).n_iter_ == 8

    @pytest.mark.parametrize("executors", [1, 2])
    def test_a_stuck_task_is_named(self, fit, df, executors):
        with pytest.raises(TimeoutError, match=r"no progress for 20 s, waiting for executor 127"):
            fit(scoring_after(lambda: time.sleep(600)), df, executors=executors, timeout=20)

    def test_a_stuck_frame_has_a_deadline(self, fit, df):
        stuck = df.mapInArrow(lambda batches: time.sleep(600) or batches, df.schema)
        with pytest.raises(TimeoutError, match="waiting for df's own tasks"):
            fit(clone(EXPECTED), stuck, timeout=15)

    def test_ctrl_c_frees_the_executors(self, fit, session, df, tmp_path):
        def interrupt():
            wait_until((tmp_path / "began").exists, 90)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            fit(scoring_after(lambda: time.sleep(600), tmp_path / "began"), df)
        assert_same_boosting(fit(clone(EXPECTED), df), on_one_machine(EXPECTED, ROWS[NAMES], Y))

    def test_busy_slots_have_a_deadline(self, fit, session, df, tmp_path):
        def occupy(_):
            (tmp_path / "busy").touch()
            while not (tmp_path / "free").exists():
                time.sleep(0.1)

        other = threading.Thread(
            target=session.sparkContext.range(1, numSlices=1).foreach, args=[occupy]
        )
        other.start()
        try:
            wait_until((tmp_path / "busy").exists, 60)
            with pytest.raises(TimeoutError, match="waiting for 2 idle executors"):
                fit(clone(EXPECTED), df, timeout=15)
        finally:
            (tmp_path / "free").touch()
            other.join()

    def test_executors_that_are_not_replaced(self, fit, session, df, tmp_path, log):
        """This comes last, as it leaves no executor."""
        context = session.sparkContext._jsc.sc()

        def fit_as_one_retires(marker):
            def retire():
                wait_until(marker.exists, 90)
                context.killExecutor(context.getExecutorIds().head())

            threading.Thread(target=retire).start()
            return fit(scoring_after(lambda: time.sleep(600), marker), df)

        model = fit_as_one_retires(tmp_path / "first")
        assert "on 1 of 1 executors" in log.text
        assert_same_boosting(model, on_one_machine(EXPECTED, ROWS[NAMES], Y))
        with pytest.raises(RuntimeError, match=r"executor \d+ was lost.*no other executor is left"):
            fit_as_one_retires(tmp_path / "second")
        assert time.time() - (tmp_path / "second").stat().st_mtime < 60


def test_local_mode_is_one_executor(fit, tmp_path, log):
    with cases.session_of(None, 2, tmp_path) as session:
        model = fit(clone(EXPECTED), cases.partitioned(session, ROWS, 5))
    [(_, threads, rows)] = cases.executors_in(log).values()
    assert (threads.endswith("2 threads"), rows) == (True, len(Y))
    assert_same_boosting(model, on_one_machine(EXPECTED, ROWS[NAMES], Y))
