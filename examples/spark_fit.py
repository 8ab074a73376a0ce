"""Fits on a DataFrame with two Spark executors, and gets the model of a single machine."""

import logging
import os
import sys

import numpy as np
from pyspark.sql import SparkSession
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier

import sklearnpatch.spark


def main(session: SparkSession) -> None:
    digits = load_digits(as_frame=True)
    df = session.createDataFrame(digits.frame)
    names = list(digits.data.columns)

    model = HistGradientBoostingClassifier(max_iter=20, random_state=0)
    sklearnpatch.spark.fit(model, df, features=names, label="target")
    scored = sklearnpatch.spark.predict_proba(model, df, features=names)
    probabilities = [row.probability for row in scored.select("probability").collect()]

    unpatched = clone(model).fit(digits.data, digits.target).predict_proba(digits.data)
    print("The same as scikit-learn's own fit:", np.array_equal(probabilities, unpatched))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sklearnpatch").setLevel(logging.INFO)
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    # Two executors on this machine, each with one core and 1 GB.
    with SparkSession.builder.master("local-cluster[2,1,1024]").getOrCreate() as session:
        main(session)
