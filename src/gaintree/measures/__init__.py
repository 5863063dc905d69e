"""Entropy and gain in plain NumPy, for users to call.

`information` has the definitions, `thresholds` the search for a threshold, and `ranking` combines
the two.
"""
