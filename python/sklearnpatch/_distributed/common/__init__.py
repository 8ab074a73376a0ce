"""Fits on rows that lie in several processes, or on disk. Nothing here knows Dask or Spark.

One process, the *lead*, makes scikit-learn's checks and random draws and owns the model.
Each worker has a `Member`, which runs the lead's jobs. Members sum among themselves.
"""
