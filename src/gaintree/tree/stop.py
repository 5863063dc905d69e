"""Why a node is a leaf. Kernels import this module, so it imports no other."""

from enum import IntEnum


class Stop(IntEnum):
    """Why a node is a leaf."""

    NONE = 0  # it is not
    PURE = 1
    NO_SPLIT = 2  # no column offers a split that the leaf minimums allow
    MAX_DEPTH = 3
    MIN_SAMPLES_SPLIT = 4
    MIN_IMPURITY = 5
    MAX_PURITY = 6
    MIN_IMPURITY_DECREASE = 7
    MAX_LEAF_NODES = 8
    NO_GAIN = 9  # no split has enough gain, by the learner's own measure
    EMPTY = 10  # no training row took this branch
    PRUNED = 11
    EDITED = 12  # a person made or left it a leaf, or gave the tree other rows
