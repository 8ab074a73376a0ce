"""Benchmarks of sklearnpatch. See `python -m bench --help` and docs/dev/benchmarks.md."""
