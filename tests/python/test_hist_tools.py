"""Tools that read a fitted model's insides take ours. `scripts/test --all` installs them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hist_cases import both_classes, table
from run_modes import CPU

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def fitted(patched):
    X, y = table()
    X = X.astype(np.float32)
    with CPU.active():
        return both_classes("Regressor")[1](max_iter=10).fit(X, y), X[:100]


def test_shap_values_sum_to_the_predictions(fitted):
    import shap

    model, X = fitted
    explainer = shap.TreeExplainer(model)
    assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, model.predict(X)
    )


def test_onnx_predicts_the_same(fitted):
    import onnxruntime
    import skl2onnx

    model, X = fitted
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, X).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0].ravel(), model.predict(X), rtol=1e-5)
