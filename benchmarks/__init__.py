"""Benchmarks, run as `python -m benchmarks.NAME` from the checkout. See docs/benchmarks.md."""
