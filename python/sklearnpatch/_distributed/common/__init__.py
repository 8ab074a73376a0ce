"""Fits on rows that are spread over several processes, or kept on disk. Independent of Dask and
Spark.

One process, the *coordinator*, runs scikit-learn's checks and random draws and owns the model. Each
worker has an `Agent`, which runs the coordinator's jobs. Agents allreduce among themselves.
"""
