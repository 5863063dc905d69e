"""What each column is for, and which rows may score a tree. Both are saved in the model."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The columns of a training table that are not features.

    A role is None if it is unused, and "" if its values came as an array without a name. The
    names of the target and the exposure are in `Target`, since predictions are worded with them.
    """

    weight: str | None = None
    group: str | None = None
    time: str | None = None
    identifiers: tuple[str, ...] = ()
    target_copies: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()  # features that alone predict the target almost perfectly


@dataclass(frozen=True)
class ValidationScheme:
    """Which rows may score a tree: any other rows, rows of other groups, or later rows."""

    kind: Literal["random", "groups", "time"] = "random"
    column: str = ""  # that gives the groups or the time
    # An inferred scheme was found from the data. It changes scores, and never the tree.
    is_inferred: bool = False
    # For names such as rec_S07_3: the start and stop of the tokens that give the group.
    token_range: tuple[int, int] | None = None


@dataclass(frozen=True, kw_only=True)
class RoleArguments:
    """The per-row arguments of `fit`. Each is None, an array, or the name of a column of X."""

    sample_weight: Any = None
    groups: Any = None
    exposure: Any = None
    time: Any = None
