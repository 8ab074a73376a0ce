"""Spark's side of a distributed fit.

A fit is one query. Its first stage packs the rows into chunks, and shuffles them evenly over the
executors. Its second is a barrier stage with one task on each executor. Each task has an agent,
and the first is also the coordinator.
"""
