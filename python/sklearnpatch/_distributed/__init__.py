"""Fits and predictions on several workers, with Dask or Spark."""
