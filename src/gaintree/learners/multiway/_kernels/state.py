"""The arrays of multiway growth, which handles all the open nodes of a level together.

Glossary
    member     a row at a node. C4.5 can share a row among many nodes if it has a missing value
    level      open nodes side by side. Every column holds their members as sorted entries (see
               `splitting.entries`), in which the row's number is replaced by the member's
    candidate  the best split of one column at one node: a `SPLIT_INFO` record
    branch     a run of the winning column's entries, with a share of the missing values
    known      not missing
    cost       entropy times weight, in bits
"""

from typing import NamedTuple

import numpy as np

from gaintree._util.typing import Array, Bools, Floats, Ints
from gaintree.splitting.criteria import INTEGER_XLOGX
from gaintree.splitting.stopping import Limits

ORDERED = -1  # the number of categories of a column that has none
MAX_EMPTY_BRANCHES = 256  # more become one, or two wide columns would make a quadratic tree

# A candidate's status.
CONSTANT = 0  # the column has one value at this node
VALID = 1
TOO_SMALL = 2  # every split leaves a branch with less than the minimum
BELOW_PENALTY = 3  # C4.5's penalty for choosing among many thresholds leaves no gain

SPLIT_INFO = np.dtype(
    [
        ("gain", np.float64),
        ("ratio", np.float64),
        ("penalty", np.float64),  # already taken off the gain
        ("status", np.int32),
        ("n_known", np.int32),
        ("n_low", np.int32),  # entries below the threshold
        ("n_thresholds", np.int32),
        ("n_branches", np.int32),
        ("missing_branch", np.int32),  # where ID3 sends the missing values
    ]
)

BRANCH = np.dtype(
    [
        ("missing_share", np.float64),
        ("parent", np.int32),  # a node of the level
        ("column", np.int32),
        ("first", np.int32),  # the run is [first, stop) among the parent's entries
        ("stop", np.int32),
        ("n_missing", np.int32),  # the parent's
        ("size", np.int32),  # members
        ("code", np.int32),  # the category; below zero if the branch has no single one
        ("edge_row", np.int32),  # the row next to the threshold
    ]
)


class Level(NamedTuple):
    """Node i owns the entries [start[i], start[i + 1]) of every column."""

    entries: Array
    start: Ints
    class_weights: Floats  # a row per node
    row: Ints  # this and the rest are by member
    label: Ints
    share: Floats  # of its row
    weight: Floats


class GrowthRules(NamedTuple):
    """What tells ID3 from C4.5, and the settings of both."""

    is_c45: bool
    uses_gain_ratio: bool
    tie_tolerance: float  # gains or ratios that differ by no more are equal
    gain_tolerance: float  # how far below the average gain a column may be
    limits: Limits  # those on leaves hold for every branch that is not empty
    min_branch_weight: float  # C4.5's M, which two branches must reach
    n_declared_classes: int
    min_gap: float
    x_log_x: Floats = INTEGER_XLOGX


class ColumnInfo(NamedTuple):
    """What the kernels know of the table."""

    n_categories: Ints
    is_averaged: Bools  # whether the column counts towards the average gain
    values: Floats  # column by row; read only if there is a `min_gap`
