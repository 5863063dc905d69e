"""Constraints on parameter values. NumPy is not imported, so that `--help` starts quickly."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sized
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from gaintree.errors import SettingError, suggest


@dataclass(frozen=True)
class Constraint:
    description: str  # to follow "must be"
    test: Callable[[Any], object]
    option_type: type = str  # what the command reads the option as
    choices: tuple[str, ...] = ()

    def allow_none(self) -> Constraint:
        description = f"{self.description}, or None"
        return Constraint(
            description, lambda value: value is None or self.test(value), self.option_type
        )


def declare_param(default: Any, constraint: Constraint, help: str = "", metavar: str = "X") -> Any:
    """Return a dataclass field. One that has `help` is also an option of `gaintree fit`."""
    return field(
        default=default, metadata={"constraint": constraint, "help": help, "metavar": metavar}
    )


def override_param(
    group: Any, name: str, default: Any, constraint: Constraint | None = None
) -> Any:
    """Return a parameter of `group` with another default, and optionally another constraint."""
    metadata = group.__dataclass_fields__[name].metadata
    return field(
        default=default, metadata={**metadata, "constraint": constraint or metadata["constraint"]}
    )


def validate_params(params: Any) -> None:
    for param_field in fields(params):
        constraint, value = param_field.metadata["constraint"], getattr(params, param_field.name)
        if value is not param_field.default and not constraint.test(value):
            hint = suggest(str(value), constraint.choices)
            raise SettingError(
                f"{param_field.name} must be {constraint.description}, not {value!r}.{hint}"
            )


def is_int(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def make_choice_constraint(
    *choices: str, alternative: str = "", test: Callable[[Any], object] | None = None
) -> Constraint:
    """Accept one of `choices`, or a value that `alternative` describes and `test` accepts."""
    description = ", ".join(map(repr, choices)) + (f" or {alternative}" if alternative else "")
    return Constraint(
        f"one of {description}" if len(choices) > 1 else description,
        lambda value: value in choices if isinstance(value, str) else test and test(value),
        choices=choices,
    )


def make_integer_constraint(low: int, high: float = math.inf) -> Constraint:
    description = f"a whole number from {low} {'up' if high == math.inf else f'to {high}'}"
    return Constraint(description, lambda value: is_int(value) and low <= value <= high, int)


def make_real_constraint(low: float, high: float = math.inf) -> Constraint:
    description = f"a number from {low} {'up' if high == math.inf else f'to {high}'}"
    return Constraint(description, lambda value: is_real(value) and low <= value <= high, float)


def make_count_constraint(low: int) -> Constraint:
    return Constraint(
        f"a whole number from {low} up, or a fraction of the rows",
        lambda value: value >= low if is_int(value) else is_real(value) and 0 < value <= 1,
        Real,
    )


def _is_folds(value: Any) -> bool:
    if is_int(value):
        return bool(value >= 2)
    return not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))


def _is_seed(value: Any) -> bool:
    return bool(value >= 0) if is_int(value) else value is None or hasattr(value, "permutation")


FLAG = Constraint("True or False", lambda v: is_int(v) or type(v).__name__ == "bool", bool)
POSITIVE = Constraint("a number above 0", lambda v: is_real(v) and v > 0, float)
FRACTION = Constraint("a number between 0 and 1", lambda v: is_real(v) and 0 < v < 1, float)
FOLDS = Constraint("2 or more, a splitter, or a list of (train, test) rows", _is_folds)
SEED = Constraint("a whole number from 0 up, or None", _is_seed, int)
THREADS = Constraint(
    "a number of threads, or -1 for all cores", lambda v: v is None or (is_int(v) and v != 0), int
)
SMOOTHING = Constraint(
    "'auto', or a number of rows from 0 up",
    lambda v: v == "auto" if isinstance(v, str) else is_real(v) and 0 <= v < math.inf,
    Real,
)
ORDERS = Constraint("a dict of column: values in order", lambda v: isinstance(v, Mapping | None))
LABEL = Constraint("one of the classes", lambda v: isinstance(v, Hashable))
COSTS = Constraint(
    "a dict of class: cost, or of (actual, predicted): cost",
    lambda v: isinstance(v, Mapping | None),
)
DIRECTIONS = Constraint(
    "a dict of column: 1 or -1, or a list of 1, -1 or 0 for each column",
    lambda v: isinstance(v, Sized | None) and not isinstance(v, str),
)
MODEL = Constraint("a fitted model", lambda v: v is None or hasattr(v, "predict"))
STEPS = make_choice_constraint(
    "auto", alternative="a dict of column: step", test=lambda v: isinstance(v, Mapping | None)
)
MAX_FEATURES = Constraint(
    "'sqrt', 'log2', a number of columns or a fraction of them, or None",
    lambda v: (
        v in ("sqrt", "log2")
        if isinstance(v, str)
        else v is None or make_count_constraint(1).test(v)
    ),
    Real,
)
COLUMNS = make_choice_constraint(
    "auto", alternative="a list of columns", test=lambda v: isinstance(v, Iterable | None)
)
COLUMN_LIST = Constraint(
    "a list of columns, or None",
    lambda v: isinstance(v, Collection | None) and not isinstance(v, str),
)
CLASS_WEIGHTS = make_choice_constraint(
    "balanced",
    alternative="None or a dict of class: weight",
    test=lambda v: isinstance(v, Mapping | None),
)


def resolve_row_count(value: int | float, n_rows: int) -> int:
    """Convert a count or a fraction of `n_rows` to a number of rows."""
    return min(int(value), n_rows + 1) if is_int(value) else math.ceil(value * n_rows)


def resolve_feature_count(value: str | int | float | None, n_columns: int) -> int:
    """Convert a value of `max_features` to a number of columns."""
    if value is None:
        return n_columns
    if isinstance(value, str):
        return max(int(math.sqrt(n_columns) if value == "sqrt" else math.log2(n_columns)), 1)
    return int(value) if is_int(value) else max(int(value * n_columns), 1)
