"""Dask's side of `_cluster`: its collections, its workers and its connections."""
