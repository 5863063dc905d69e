"""Fit and predict times beside other libraries: `python -m benchmarks.speed`."""
