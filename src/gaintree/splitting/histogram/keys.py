"""Keys: values of any type as signed integers that order as the values do.

A negative float's bits rise as it falls, so all but its sign are flipped.
"""

from typing import Any

import numpy as np

from gaintree._jit.decorators import as_int, inlined
from gaintree._util.typing import Array, Ints

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@inlined
def to_key(value: Any) -> int:
    if isinstance(value, np.float32):
        bits = as_int(np.float32(value + np.float32(0)).view(np.int32))  # adding 0 turns -0 into 0
        return bits ^ ((bits >> 63) & (2**31 - 1))
    if isinstance(value, np.float64):
        bits = as_int(np.float64(value + 0.0).view(np.int64))
        return bits ^ ((bits >> 63) & HIGHEST)
    return as_int(value) ^ LOWEST if isinstance(value, np.uint64) else as_int(value)


def to_keys(data: Array) -> Ints:
    """`to_key` for a whole array of floats or signed integers, outside kernels."""
    if data.dtype.kind == "f":
        data = _flip_negatives((data + 0).view(f"i{data.itemsize}"))
    return data.astype(np.int64)


def from_keys(keys: Ints, dtype: np.dtype) -> Array:
    if dtype.kind != "f":
        return keys
    return _flip_negatives(keys.astype(f"i{dtype.itemsize}")).view(dtype)


def _flip_negatives(bits: Ints) -> Ints:
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
