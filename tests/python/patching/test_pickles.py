"""Pickled models load without the package, and stored pickles still find our classes."""

import pickle
import pkgutil

import pytest

from every_estimator import (
    FULL_NAMES,
    NAMES,
    QUERIES,
    X,
    answers,
    configured,
    targets_for,
    upstream_class,
)
from run_modes import CPU
from sklearnpatch import profile


@pytest.mark.usefixtures("patched")
def test_every_estimator_loads_where_only_scikit_learn_is_installed(run_code, tmp_path):
    models = [configured(upstream_class(name)) for name in NAMES]
    with CPU.active(), profile() as report:
        cases = [(model.fit(X, targets_for(model)), answers(model)) for model in models]
    fits = {call.name for call in report.calls if call.device == "cpu"}
    assert fits >= {f"{name}.fit" for name in FULL_NAMES}
    path = tmp_path / "models"
    path.write_bytes(pickle.dumps((cases, QUERIES)))
    process = run_code(
        """
        import pickle, sys
        from numpy.testing import assert_allclose

        sys.modules["sklearnpatch"] = None
        with open(sys.argv[1], "rb") as file:
            cases, queries = pickle.load(file)
        for model, answers in cases:
            for name, expected in answers.items():
                answer = getattr(model, name)
                answer = answer(queries) if callable(answer) else answer
                if hasattr(answer, "toarray"):
                    answer = answer.toarray()
                assert_allclose(answer, expected, atol=1e-12, err_msg=f"{model}.{name}")
        """,
        path,
    )
    assert process.stderr == ""


@pytest.mark.parametrize(
    "name",
    [
        "sklearnpatch:OffloadError",
        "sklearnpatch._devices:Device",
        "sklearnpatch._profile:Call",
        "sklearnpatch._profile:Report",
        *(":".join(n.replace("sklearn", "sklearnpatch").rsplit(".", 1)) for n in FULL_NAMES),
    ],
)
def test_a_class_that_stored_pickles_name_keeps_its_path(name):
    kind = pkgutil.resolve_name(name)
    assert f"{kind.__module__}:{kind.__qualname__}" == name
