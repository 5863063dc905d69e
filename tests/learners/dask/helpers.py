"""Cutting tables into partitions, and comparing the trees from them with those from memory."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np

import gaintree as gt


def make_partitioned_frame(frame, seed, n_parts=3):
    """A Polars frame as a Dask frame, cut at random, with an empty partition."""
    boundaries = np.random.default_rng(seed).integers(0, len(frame), n_parts - 1).tolist()
    ends = sorted([0, *boundaries, boundaries[0], len(frame)])
    pandas_frame = frame.to_pandas(use_pyarrow_extension_array=True)
    return dd.from_delayed(
        [dask.delayed(pandas_frame[a:b]) for a, b in pairwise(ends)], meta=pandas_frame[:0]
    )


def assert_same_tree(X, y, weights=None, *, seed=0, hand_off=0, criterion="entropy", **settings):
    estimator_class = gt.TreeRegressor if criterion == "squared_error" else gt.TreeClassifier
    settings = {"criterion": criterion, "prune": "none", **settings}
    expected = estimator_class(**settings).fit(X, y, weights).tree_
    frame = make_partitioned_frame(X.with_columns(y=y, w=1 if weights is None else weights), seed)
    with dask.config.set({"gaintree.hand-off-rows": hand_off}):
        model = estimator_class(**settings).fit(
            frame[X.columns], frame["y"], None if weights is None else frame["w"]
        )
    assert model.tree_.schema == expected.schema
    assert [(n.split, n.stop) for n in model.tree_.walk()] == [
        (n.split, n.stop) for n in expected.walk()
    ]
    for field in ("rows", "weights", "value", "target_std"):
        np.testing.assert_allclose(
            getattr(model.tree_, field), getattr(expected, field), atol=1e-12
        )
    return model
