"""The types of a table's columns, and its target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal

import numpy as np

from gaintree._util.typing import Array
from gaintree.errors import DataError, SettingError, suggest

type Category = str | bool | int | float
type Task = Literal["classification", "regression"]
type TimeUnit = Literal["s", "ms", "us", "ns"]
type WeightKind = Literal["auto", "sampling", "frequency"]
type Notation = Literal[".", ",", "dmy", "mdy", "ymd"]

TICKS_PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# Codes that stand in a category column beside the indices 0, 1, ... of its categories.
MISSING = -1
UNSEEN = -2

TRUE_LABELS = ("true", "yes")


class Kind(StrEnum):
    """How a column's values are held and compared."""

    FLOAT = "float"
    INTEGER = "integer"
    DATE = "date"  # days since 1970
    TIMESTAMP = "timestamp"  # ticks of `Column.unit` since 1970, in UTC if it has a time zone
    CATEGORY = "category"  # text, booleans, and anything declared categorical


@dataclass(frozen=True, slots=True)
class Column:
    """One input column, as it was in training."""

    name: str
    kind: Kind
    has_missing: bool = False
    categories: tuple[Category, ...] = ()
    declared: bool = False  # the categories and their order are the user's; otherwise sorted
    unit: TimeUnit = "us"
    time_zone: str | None = None
    notation: Notation | None = None  # the training file's decimal mark or date order
    symbol: str | None = None  # the currency or percent sign that its numbers had there
    ordered: bool = False  # its categories are in a meaningful order, by which it is split
    rare: frozenset[int] = frozenset()  # the pooled codes, which are routed as unseen values are
    monotonic: int = 0  # 1 or -1: the number, or class 1's probability, only rises or falls with it
    step: float = 0  # thresholds are multiples of this, if it is not 0
    is_excluded: bool = False  # it is in X but is not a feature, so its values are never read
    anonymous: bool = False  # its categories are counted, never named, as they may name people
    # The training file's first and last year, or its numbers' least and greatest power of ten.
    span: tuple[float, float] | None = None

    @property
    def is_category(self) -> bool:
        return self.kind is Kind.CATEGORY

    @property
    def is_unordered(self) -> bool:
        """Whether a binary split may send any subset of its categories one way."""
        return self.is_category and not self.ordered

    @property
    def pool_code(self) -> int:
        """The code that stands for all the rare categories while a tree grows, or -1."""
        return min(self.rare, default=-1)

    @property
    def is_number(self) -> bool:
        return self.kind is Kind.FLOAT or self.kind is Kind.INTEGER

    @property
    def ticks_per_day(self) -> int:
        return 1 if self.kind is Kind.DATE else 86_400 * TICKS_PER_SECOND[self.unit]

    @property
    def is_boolean(self) -> bool:
        return bool(self.categories) and isinstance(self.categories[0], bool)


@dataclass(frozen=True)
class Survival:
    """How a censored target is coded, and the cumulative hazard of all training rows."""

    event_value: Category
    censored_values: tuple[Category, ...] = ()
    times: tuple[float, ...] = ()
    hazards: tuple[float, ...] = ()  # at `times`


@dataclass(frozen=True)
class Target:
    """What is predicted: one of `classes`, or a number."""

    task: Task = field(kw_only=True)
    name: str = "y"
    classes: tuple[Category, ...] = ()  # sorted; only those that occur in training
    tie_order: tuple[int, ...] = ()  # positions in `classes`; the earliest wins a tie
    n_declared: int = 0  # counts declared classes that no row has, as C4.5 needs
    dtype: str = "float64"  # NumPy's name for the type in which predictions come back
    positive: int | None = None  # the index of the positive class; of two classes, always set
    costs: tuple[tuple[float, ...], ...] = ()  # by actual class, then predicted; none means errors
    class_weights: tuple[float, ...] = ()  # that the probabilities are weighted by
    bounds: tuple[float | None, float | None] = (None, None)  # 0 and 1, if targets keep to them
    exposure: str = ""  # the name of what the counts were divided by, if the target is a rate
    positive_is_default: bool = False  # `positive` came from `choose_positive`, not a parameter
    weight_kind: WeightKind = "auto"  # intervals and tests read "auto" as "sampling"
    threshold: float | None = None  # `positive` is predicted exactly from this probability up
    survival: Survival | None = None  # then `name` is the event's, and `exposure` the duration's

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def width(self) -> int:
        """How many numbers a node predicts: one per class, or the mean."""
        return len(self.classes) or 1

    @property
    def competing_classes(self) -> tuple[int, ...]:
        """`tie_order`, without the positive class where `threshold` alone decides on it."""
        return tuple(k for k in self.tie_order if self.threshold is None or k != self.positive)

    @cached_property
    def labels(self) -> Array:
        """`classes` as an array of the type that the labels came in."""
        return np.array(self.classes, dtype=self.dtype)

    @property
    def true_class(self) -> int | None:
        """Of two classes, the index of the one that is true, yes, or 1 beside a lower label."""
        if self.width != 2:
            return None
        names = [name.lower() for name in self._class_names]
        matches = [index for index, name in enumerate(names) if name in TRUE_LABELS]
        if len(matches) == 1:
            return matches[0]
        return 1 if names[1] == "1" else None

    @property
    def _class_names(self) -> list[str]:
        return [c if isinstance(c, str) else str(c).removesuffix(".0") for c in self.classes]

    def choose_positive(self, class_totals: Array) -> int:
        """Return `true_class`, or else the rarest class that occurs, the last among equals."""
        if self.true_class is not None:
            return self.true_class
        return int(np.flatnonzero(class_totals == class_totals[class_totals > 0].min())[-1])

    def find_class(self, label: object, setting: str) -> int:
        """Return the index of the class `label`, matched by value or by case-insensitive text."""
        if self.is_regression:
            raise SettingError(
                f"{setting} names a class, but the target {self.name!r} is a number."
            )
        if label in self.classes:
            return self.classes.index(label)
        names = self._class_names
        matches = [k for k, name in enumerate(names) if name.lower() == str(label).lower()]
        if len(matches) == 1:
            return matches[0]
        hint = suggest(str(label), names) or f" The classes include {', '.join(names[:8])}."
        raise SettingError(f"{setting} names {label!r}, which is not a class.{hint}")


@dataclass(frozen=True)
class Schema:
    """The columns in training order. Unnamed ones are called x0, x1, ... and match by position."""

    columns: tuple[Column, ...]
    target: Target
    named: bool = True
    missing_markers: tuple[str, ...] = ()  # that marked missing values in the training file

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def is_all_numeric(self) -> bool:
        return all(column.is_number for column in self.columns)

    def drop_unused_categories(self, features: set[int]) -> Schema:
        """Return the schema without the string categories of the columns outside `features`."""
        columns = list(self.columns)
        for j, column in enumerate(columns):
            is_text = bool(column.categories) and isinstance(column.categories[0], str)
            if is_text and j not in features and not column.ordered:
                columns[j] = replace(column, categories=(), declared=False, rare=frozenset())
        return replace(self, columns=tuple(columns))

    def find_position(self, column: str | int) -> int:
        """Return the position of a column given by name or by position."""
        return find_column(column, self.names)


def find_column(column: str | int, names: Sequence[str]) -> int:
    """Return the position among `names` of a column given by name or by position."""
    if isinstance(column, str):
        if column in names:
            return names.index(column)
        raise DataError(f"There is no column {column!r}.{suggest(column, names)}")
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise DataError(f"There is no column {column!r}: give a name, or 0 to {len(names) - 1}.")
