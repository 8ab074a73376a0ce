"""Times each algorithm on data that ships with scikit-learn, first unpatched and then patched."""

import sys
import time
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_diabetes, load_digits, load_sample_image
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.neighbors import LocalOutlierFactor

from sklearnpatch import devices, patch_sklearn, profile, unpatch_sklearn

ROW = "{:<48} {:>9} {:>9} {:>9}  {:<13} {}"


def timed_fit(estimator: Any, X: Any, y: Any) -> tuple[float, Any]:
    """The better of two fits, since the first also pays for starting threads or a device."""
    timings = []
    for _ in range(2):
        started = time.perf_counter()
        fitted = clone(estimator).fit(X, y)
        timings.append(time.perf_counter() - started)
    return min(timings), fitted


def compare(ours: Any, unpatched: Any) -> tuple[bool, str]:
    if isinstance(unpatched, HistGradientBoostingClassifier):
        gap = np.abs(ours.train_score_ / unpatched.train_score_ - 1).max()
        return bool(gap < 0.005), f"every round's loss within {gap:.0e}"
    if is_classifier(unpatched):
        same = sum(
            np.array_equal(a.tree_.feature, b.tree_.feature)
            and np.array_equal(a.tree_.threshold, b.tree_.threshold)
            for a, b in zip(ours, unpatched, strict=True)
        )
        return same == len(unpatched), f"{same} of {len(unpatched)} trees equal"
    if isinstance(unpatched, GradientBoostingRegressor):
        excess = ours.train_score_[-1] / unpatched.train_score_[-1] - 1
        return abs(excess) < 0.01, f"loss {excess:+.3%}"
    if isinstance(unpatched, LocalOutlierFactor):
        error = np.abs(ours.negative_outlier_factor_ - unpatched.negative_outlier_factor_).max()
        return bool(error < 1e-9), f"scores within {error:.0e}"
    if np.array_equal(ours.labels_, unpatched.labels_):
        return True, "equal labels"
    if isinstance(unpatched, KMeans):
        # Many pixels lie exactly between two centres, and sklearn's rounding decides their side.
        excess = ours.inertia_ / unpatched.inertia_ - 1
        return abs(excess) < 0.01, f"inertia {excess:+.3%}"
    return False, f"{np.count_nonzero(ours.labels_ != unpatched.labels_)} labels differ"


def show(title: str, estimator: Any, X: Any, y: Any = None) -> bool:
    sklearn_seconds, unpatched = timed_fit(estimator, X, y)
    patch_sklearn(verbose=False)
    with profile() as report:
        our_seconds, ours = timed_fit(estimator, X, y)
    unpatch_sklearn()

    agrees, detail = compare(ours, unpatched)
    print(
        ROW.format(
            f"{type(estimator).__name__}, {title} {X.shape[0]}x{X.shape[1]}",
            f"{sklearn_seconds:.3f} s",
            f"{our_seconds:.3f} s",
            f"{sklearn_seconds / our_seconds:.1f}x",
            report.calls[-1].device if report.calls else "sklearn",
            f"{'yes' if agrees else 'NO'}, {detail}",
        ),
        flush=True,
    )
    return agrees


def main() -> int:
    print("Devices:")
    for device in devices():
        print(f"  {device.filter_string:<14} {device.name}")
    print()

    colours = load_sample_image("china.jpg").reshape(-1, 3) / 255
    # Without ties, every library must find the same neighbours.
    dithered = colours + np.random.default_rng(0).random(colours.shape) / 255
    digits, labels = load_digits(return_X_y=True)
    boosting = HistGradientBoostingClassifier(max_iter=20, early_stopping=True, random_state=0)
    print(ROW.format("", "sklearn", "patched", "speed-up", "device", "results agree"))
    agreed = [
        show("a photo's colours", KMeans(64, random_state=0), colours),
        show("digits", KMeans(10, n_init=10, random_state=0), digits),
        show("a photo's colours", DBSCAN(eps=0.015, min_samples=10, n_jobs=-1), colours[::5]),
        show("digits", DBSCAN(eps=20.5, n_jobs=-1), digits),
        show("colours", LocalOutlierFactor(n_jobs=-1), dithered[::2]),
        show("digits", RandomForestClassifier(random_state=0, n_jobs=-1), digits, labels),
        show(
            "diabetes", GradientBoostingRegressor(random_state=0), *load_diabetes(return_X_y=True)
        ),
        show("digits", boosting, digits, labels),
    ]
    print("\nTo accelerate a script of your own, unchanged:  scripts/run my_script.py")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
