"""The partition against a stable sort, as compiled for this processor and for the plainest."""

import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from gaintree.learners.cart._kernels.partition import partition_columns


@pytest.mark.parametrize("first_side", [0, 1])
@pytest.mark.parametrize("right_fraction", [0, 0.03, 0.5, 1])
def test_partition_is_stable_and_stays_in_range(right_fraction, first_side):
    rng = np.random.default_rng(0)
    goes_right = rng.random(1280) < right_fraction
    sides = goes_right.view(np.uint8)
    for size in (1, 15, 16, 17, 64, 127, 128, 129, 144, 1000):
        rows = rng.choice(len(goes_right), size + 20, replace=False).astype(np.uint64)
        keys = rng.integers(0, 2**32, len(rows), dtype=np.uint64)
        entries = np.tile(keys << 32 | rows << 1 | keys & 1, (3, 1))
        node, scratch = slice(10, 10 + size), np.zeros(size + 10, np.uint64)
        is_second, expected = goes_right[rows[node]] != first_side, entries.copy()
        expected[1, node] = entries[1, node][is_second.argsort(kind="stable")]

        middle = partition_columns(
            entries, sides, scratch[:size], node.start, node.stop, first_side, (1, 2), 2
        )

        assert middle == node.stop - is_second.sum()
        np.testing.assert_array_equal(entries, expected)
        assert not scratch[size:].any()


@pytest.mark.parametrize("features", ["", "+avx2"], ids=["no vectors", "AVX2"])
def test_partition_on_older_instruction_sets(features):
    host = get_host_cpu_features()
    if features and not (host.get("avx2") and host.get("avx512vbmi2")):
        pytest.skip("only a processor with both can run the narrower step as well as its own")
    test = f"{__file__}::{test_partition_is_stable_and_stays_in_range.__name__}"
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test],
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout
