"""Dask's side of a distributed fit: its collections, its workers and its connections."""
