"""The problem that greedy growth cannot see into."""

import numpy as np


def make_xor(seed, binary):
    """2,000 rows of ten columns. Two decide the class together, and neither says anything alone."""
    X = np.random.default_rng(seed).uniform(-1, 1, (2000, 10))
    return (X > 0) * 1.0 if binary else X, (X[:, 3] > 0) ^ (X[:, 6] > 0)
