"""The splits that competed at a node, as a learner scored them. The working shows them."""

from dataclasses import dataclass

import numpy as np

from gaintree._util.typing import Array, Bools, Floats
from gaintree.schema import Column
from gaintree.tree import Split, Test
from gaintree.tree.build import WEIGHT_TIE
from gaintree.tree.thresholds import compute_threshold


@dataclass(frozen=True)
class Candidate:
    """One column's best split."""

    split: Split
    gain: float  # impurity removed per unit of weight, after any correction that the learner makes
    score: float  # what the rule compared: the gain, the gain ratio, the gain two levels down...
    allowance: float | None = None  # the part of the gain that is put down to chance
    note: str = ""  # why it could not win, or how its gain was corrected


@dataclass(frozen=True)
class SplitCandidates:
    """The candidates in column order. A column that offers no split has none."""

    candidates: list[Candidate]
    winner: int | None  # a column's position; None if no candidate qualifies
    tied: list[int]  # the later columns that scored the same as the winner
    rule: str  # how the winner is chosen, in words: "highest gain"


def make_split(
    feature: int, column: Column, spans: tuple[Array, Array], goes_right: Bools, weights: Floats
) -> Split:
    """`spans` holds the lowest and highest value of each ordered group of rows, or of each row.

    `goes_right` gives their sides, and then that of the missing values if the node has any.
    `weights` are those of the two sides.
    """
    heavier_branch = int(weights[1] > weights[0] * (1 + WEIGHT_TIE))
    lows, highs = spans
    non_missing_goes_right = goes_right[: len(lows)]
    if not non_missing_goes_right.any():
        return Split(feature, Test.IS_MISSING, missing_branch=1)
    missing = int(goes_right[-1]) if len(goes_right) > len(lows) else heavier_branch
    cut = int(non_missing_goes_right.argmax())
    if column.is_category:
        firsts = np.flatnonzero(np.append(True, lows[1:] != lows[:-1]))  # of each run
        codes = lows[firsts]
        sides = non_missing_goes_right[firsts]
        if column.ordered:  # every category gets a side, whether or not the node has it
            codes = np.arange(len(column.categories))
            sides = codes >= (highs[cut - 1] + lows[cut]) / 2
        routes = dict(zip(codes.tolist(), sides.astype(int).tolist(), strict=True))
        unseen = routes.get(column.pool_code, heavier_branch)
        return Split(feature, Test.CATEGORY, 2, 0.0, routes, missing, unseen)
    threshold = compute_threshold(column, np.array([highs[cut - 1], lows[cut]]))
    return Split(feature, Test.AT_LEAST, threshold=threshold, missing_branch=missing)
