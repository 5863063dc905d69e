import numpy as np
import pytest

from gaintree.splitting.radix import sort_columns


@pytest.mark.parametrize("n_rows", [1, 2, 500, 3000])
@pytest.mark.parametrize(("lowest_bit", "n_bits"), [(32, 0), (32, 3), (32, 15), (32, 32), (13, 51)])
def test_keys_are_sorted_and_equal_ones_keep_their_order(n_rows, lowest_bit, n_bits):
    rng = np.random.default_rng(n_bits)
    keys = rng.choice(rng.integers(0, 2**n_bits, n_rows // 2 + 1, np.uint64), (2, n_rows))
    entries = keys << np.uint64(lowest_bit) | np.arange(n_rows, dtype=np.uint64)
    expected = np.sort(entries)
    sort_columns(entries, lowest_bit)
    np.testing.assert_array_equal(entries, expected)


@pytest.mark.parametrize("keys", [[7], [9, 2], [2, 2, 2, 9], [9] * 50 + [2] * 50 + [5]])
def test_columns_of_very_few_values_are_sorted_stably(keys):
    drawn = np.random.default_rng(0).choice(keys, (2, 3000)).astype(np.uint64)
    columns = drawn << np.uint64(32) | np.arange(3000, dtype=np.uint64)
    expected = np.sort(columns)
    sort_columns(columns, 32)
    np.testing.assert_array_equal(columns, expected)


@pytest.mark.parametrize("n_clusters", [2, 40, 1500])
def test_runs_that_share_their_highest_bits_are_sorted_too(n_clusters):
    rng = np.random.default_rng(0)
    high = rng.choice(rng.integers(0, 2**20, n_clusters, np.uint64), (2, 3000))
    keys = high << np.uint64(30) | rng.integers(0, 50, high.shape, np.uint64)
    entries = keys << np.uint64(13) | np.arange(3000, dtype=np.uint64)
    expected = np.sort(entries)
    sort_columns(entries, 13)
    np.testing.assert_array_equal(entries, expected)
