"""Measurements beside other libraries. Run `python -m benchmarks.NAME` on a quiet machine."""
