"""The record of what a person did to a tree. `editor` makes it, and can replay it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gaintree.schema import Category

type Action = Literal["split", "move", "collapse", "grow", "lock", "unlock", "refit"]
type Start = Literal["root", "automatic", "model"]


@dataclass(frozen=True)
class Edit:
    """One step. Node numbers change with the tree's shape, so `path` says where it was made."""

    action: Action
    path: tuple[int, ...] = ()  # the branches taken from the root
    node: int = 0  # the node's number at the time
    column: str | None = None
    at: Category | None = None  # a number, an ISO date or time, or an ordered category
    categories: tuple[tuple[Category, ...], ...] | None = None  # of each branch, or of just one
    missing: int | None = None  # the branch for missing values
    levels: int | None = None
    is_replaced: bool = False  # a later step removed its effect, so its values are not recorded
    held_out_gain: float | None = None  # in skill, if `update_splits` chose the edit


@dataclass(frozen=True)
class HoldoutRule:
    """Which rows are held out, decided by each row's contents so that their order is immaterial."""

    kind: Literal["random", "copies", "groups", "time"]
    seed: int
    # A row is held out from this hash, or time, up. A random hold-out has one for each class.
    thresholds: tuple[float, ...] = ()
    hashes: bytes = b""  # or else, in a small table, the held-out rows' hashes as uint32


@dataclass(frozen=True)
class EditHistory:
    """A model that has one is no longer the tree that its settings would learn."""

    start: Start  # a bare root, the tree of the settings, or a tree from elsewhere
    holdout: float  # the share of the rows that was set aside before the first step
    steps: tuple[Edit, ...]
    rule: HoldoutRule | None = None  # that chose those rows
    fingerprint: str | None = None  # format 2: of the training rows together with those


def redact_replaced_steps(steps: Sequence[Edit]) -> tuple[Edit, ...]:
    """Return the steps without the thresholds and categories of splits that are gone."""
    redacted = []
    cleared: set[tuple[int, ...]] = set()  # the paths that a later step splits or collapses
    for step in reversed(steps):
        is_cleared = any(step.path[:depth] in cleared for depth in range(len(step.path) + 1))
        if is_cleared and step.action != "refit":
            step = replace(step, at=None, categories=None, is_replaced=True)
        elif step.action in ("split", "collapse"):
            cleared.add(step.path)
        redacted.append(step)
    return tuple(reversed(redacted))
