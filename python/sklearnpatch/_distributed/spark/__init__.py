"""Spark's side of a distributed fit.

A fit is one query. Its first stage packs the rows into pieces and deals them out, and its second is
a barrier stage with one task on each executor. One of those tasks is the lead; the others follow.
"""
