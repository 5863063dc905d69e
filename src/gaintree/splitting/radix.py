"""Sorting entries by radix: by a few of their bits, then by the next few above, and so on.

It has no branch to mispredict, and needs no vector instruction, so it is quick on any processor.
Each pass is stable, which leaves equal values in the order of their rows. The highest bits of a
key tell most entries apart, so only those are sorted at first, and the few runs that they leave
out of order are sorted afterwards.
"""

import numpy as np

from gaintree._jit.decorators import as_int, inlined, lean_kernel
from gaintree._util.typing import Array

MAX_DIGIT_BITS = 12  # the counts of more digits would not fit the nearest cache
N_OFFSETS = 2 * 2**MAX_DIGIT_BITS  # for this pass and the next
EXTRA_BITS = 8  # sorted at first, beyond those that could number the entries
SHORT_RUN = 32  # is sorted by insertion
_ONE = np.uint64(1)


def sort_columns(columns: Array, lowest_bit: int) -> None:
    """Sort each row of `columns` by its bits from `lowest_bit` up."""
    scratch, offsets = np.empty(columns.shape[1], np.uint64), np.empty(N_OFFSETS, np.uint32)
    for column in columns:
        radix_sort(column, lowest_bit, scratch, offsets)


@lean_kernel
def radix_sort(entries: Array, lowest_bit: int, scratch: Array, offsets: Array) -> None:
    """`offsets` needs `N_OFFSETS` slots, or four for each entry if those are fewer."""
    shift, size = np.uint64(lowest_bit), np.uint64(len(entries))
    if not size or _sort_two_values(entries, shift, scratch):
        return
    differences = np.uint64(0)
    for i in range(size):
        differences |= entries[i] ^ entries[0]
    end_bit = _get_bit_length(differences)  # the bits from here up are the same in every entry
    digit_bits = min(_get_bit_length(size), MAX_DIGIT_BITS)
    n_passes = (_get_bit_length(size) + EXTRA_BITS + digit_bits - 1) // digit_bits
    first_bit = max(end_bit - n_passes * digit_bits, lowest_bit)
    _sort_bits(entries, first_bit, end_bit, scratch, offsets)

    stop, sorted_shift = as_int(1), np.uint64(first_bit)
    while first_bit > lowest_bit and stop < len(entries):
        start, stop = stop - 1, stop + 1
        if entries[np.uint64(start + 1)] >> shift < entries[np.uint64(start)] >> shift:
            high_bits = entries[start] >> sorted_shift
            while start and entries[start - 1] >> sorted_shift == high_bits:
                start -= 1
            while stop < len(entries) and entries[stop] >> sorted_shift == high_bits:
                stop += 1
            if stop - start > SHORT_RUN:
                _sort_bits(entries[start:stop], lowest_bit, first_bit, scratch, offsets)
            else:
                _sort_by_insertion(entries[start:stop], shift)


@lean_kernel
def _sort_bits(
    entries: Array, first_bit: int, end_bit: int, scratch: Array, offsets: Array
) -> None:
    size, n_bits = np.uint64(len(entries)), end_bit - first_bit
    max_digit_bits = min(_get_bit_length(size), MAX_DIGIT_BITS)
    n_passes = (n_bits + max_digit_bits - 1) // max_digit_bits
    digit_bits = np.uint64((n_bits + n_passes - 1) // n_passes)
    shift, n_digits = np.uint64(first_bit), _ONE << digit_bits
    mask, counts = n_digits - _ONE, offsets[as_int(n_digits) :]
    for digit in range(n_digits):
        counts[digit] = 0
    for i in range(size):
        counts[entries[i] >> shift & mask] += 1
    source, target = entries, scratch
    for passes_left in range(n_passes - 1, -1, -1):
        total = np.uint64(0)
        for digit in range(n_digits):
            offsets[digit], counts[digit], total = total, 0, total + counts[digit]
        for i in range(size):
            entry = source[i]
            digits = entry >> shift
            index = offsets[digits & mask]
            target[index], offsets[digits & mask] = entry, index + 1
            if passes_left:
                counts[digits >> digit_bits & mask] += 1
        source, target, shift = target, source, shift + digit_bits
    for i in range(size if n_passes % 2 else np.uint64(0)):
        entries[i] = scratch[i]


@inlined
def _sort_by_insertion(entries: Array, shift: np.uint64) -> None:
    for i in range(1, len(entries)):
        entry, index = entries[i], i
        while index and entries[index - 1] >> shift > entry >> shift:
            entries[index] = entries[index - 1]
            index -= 1
        entries[index] = entry


@inlined
def _sort_two_values(entries: Array, shift: np.uint64, scratch: Array) -> bool:
    """Sort, if there are at most two values. Counting stalls on the runs of a one-hot column."""
    first = second = entries[0] >> shift
    for i in range(np.uint64(len(entries))):
        key = entries[i] >> shift
        if (key != first) & (key != second):
            if first != second:
                return False
            second = key
    n_low, n_high, low = np.uint64(0), np.uint64(0), min(first, second)
    for i in range(np.uint64(len(entries))):
        entry = entries[i]
        entries[n_low] = scratch[n_high] = entry
        is_high = np.uint64(entry >> shift != low)
        n_low, n_high = n_low + (is_high ^ _ONE), n_high + is_high
    for i in range(n_high):
        entries[n_low + i] = scratch[i]
    return True


@inlined
def _get_bit_length(bits: np.uint64) -> int:
    length = as_int(0)
    while bits:
        bits, length = bits >> _ONE, length + 1
    return length
