"""Finding the bin of each value: a guess from steps of equal width, checked against the edges."""

from typing import Any, NamedTuple

import numpy as np

from gaintree._jit.decorators import inlined, lean_kernel
from gaintree._util.typing import Array, Floats

N_BINS, MISSING_BIN = 256, 255
PER_WORD = 8  # a bin's number is a byte, and eight columns share a 64-bit word
N_STEPS = 2**12  # of equal width, from which a value's bin is guessed
TILE = 256  # rows read together: all their columns stay in cache while each is binned
_ONE, _TWO = np.uint64(1), np.uint64(2)


class Edges(NamedTuple):
    """The bins of some columns of one type, with a row for each column."""

    lowest: Array  # value of each bin. Those not needed have the type's highest value
    grid: Floats  # where the steps start, and how many there are to a unit
    guesses: Array  # by step: a bin that all its values reach


@lean_kernel
def find_bins(block: Array, edges: Edges, first_feature: int, first_row: int, codes: Array) -> None:
    for tile in range(0, len(block), TILE):
        for j in range(block.shape[1]):
            feature, values = first_feature + j, block[tile : tile + TILE, j]
            lowest, guesses = edges.lowest[j], edges.guesses[j]
            start, per_unit = edges.grid[j, 0], edges.grid[j, 1]
            column_codes = codes[feature // PER_WORD, first_row + tile :, feature % PER_WORD]
            for i in range(np.uint64(len(values))):
                value = values[i]
                step = (value - start) * per_unit
                step = step if step > 0 else 0.0  # NaN too
                step = step if step < N_STEPS - 1 else N_STEPS - 1.0
                guess = np.uint64(guesses[np.uint32(np.int32(step))])
                code = guess + np.uint64(value >= lowest[guess + _ONE])
                if not value < lowest[guess + _TWO]:  # a step with several edges, or NaN
                    code = (
                        _bisect_edges(lowest, value) if value == value else np.uint64(MISSING_BIN)
                    )
                column_codes[i] = code


@inlined
def _bisect_edges(lowest: Array, value: Any) -> np.uint64:
    """The last bin that the value reaches."""
    code = np.uint64(0)
    for step in range(8):
        half = np.uint64(128 >> step)
        code += half * np.uint64(lowest[code + half] <= value)
    return min(code, np.uint64(MISSING_BIN - 1))
