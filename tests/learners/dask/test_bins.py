"""The workers' binning against `np.searchsorted`."""

import numpy as np
import pytest

from gaintree._jit.decorators import as_read_only
from gaintree.learners.dask import _bins
from gaintree.splitting.histogram.keys import HIGHEST, LOWEST, to_keys


@pytest.mark.parametrize("n_edges", [3, 9, 256])
@pytest.mark.parametrize("kind", ["float32", "float64", "small integers", "extreme integers"])
def test_find_bins_matches_searchsorted(kind, n_edges):
    rng, n_rows = np.random.default_rng(0), 2 * _bins.MIN_ROWS_TO_GUESS
    if kind.startswith("float"):
        data = rng.standard_cauchy(n_rows).astype(kind)
    else:
        low, high = (-500, 500) if kind == "small integers" else (LOWEST, HIGHEST)
        data = np.append([low, high], rng.integers(low, high, n_rows - 2))
    keys = to_keys(data)
    edges = np.unique(np.append(LOWEST, rng.choice(keys, n_edges)))
    is_requested = np.ones(len(edges) + 1, bool)
    starts = np.array([0, len(edges) + 1])
    bins = _bins.Bins(np.array([0]), starts, np.append(LOWEST, edges), is_requested)
    by_node = _bins.RowsByNode(np.arange(n_rows), np.array([0, n_rows]))
    binned = _bins.BinnedRows(*np.empty((3, n_rows), np.int64))
    inputs = as_read_only(data), as_read_only(np.zeros(0, bool)), by_node, bins
    assert _bins.find_bins(*inputs, binned, np.empty(_bins.N_SLOTS, np.int64)) == n_rows
    np.testing.assert_array_equal(binned.bin, edges.searchsorted(keys, "right"))
