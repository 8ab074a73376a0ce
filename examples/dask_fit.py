"""Fits on Parquet files with two Dask workers, and gets the model of a single machine."""

import logging
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier

import sklearnpatch.dask


def main(folder: Path) -> None:
    digits = load_digits(as_frame=True).frame
    dd.from_pandas(digits, npartitions=6).to_parquet(folder / "digits")
    frame = dd.read_parquet(folder / "digits")
    X, y = frame.drop(columns="target"), frame["target"]

    model = HistGradientBoostingClassifier(max_iter=20, random_state=0)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
        sklearnpatch.dask.fit(
            model, X, y, cache_dir=folder / "cache", checkpoint=folder / "rounds.npz", progress=True
        )
        probabilities = sklearnpatch.dask.predict_proba(model, X).compute()

    rows = X.compute()
    unpatched = clone(model).fit(rows, y.compute())
    print(
        "The same as scikit-learn's own fit:",
        np.array_equal(probabilities, unpatched.predict_proba(rows)),
    )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sklearnpatch").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
