"""Turning right-censored rows into counts with an exposure, as LeBlanc and Crowley (1992) do.

A row's exposure is the cumulative hazard of all training rows at its duration: the number of events
that it would be expected to have. Poisson deviance is then the deviance of a proportional hazards
model, and a node's rate is its hazard ratio.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.typing import Bools, Floats
from gaintree.errors import DataError, warn_user
from gaintree.schema import Category, Survival
from gaintree.table.sources import convert_column, open_source
from gaintree.table.table import Table, TypedColumn, Values
from gaintree.table.targets import with_exposure

MAX_HAZARD_POINTS = 256
MIN_ROWS_FOR_CODING = 10  # on fewer, counts may all be 1 or 2 by chance
DURATION_NAME = re.compile(r"time|duration|tenure|surv|follow|days|weeks|months|years", re.I)
EVENT_NAME = re.compile(r"status|event|cens|dea(d|th)|died|churn|relapse|fail", re.I)
SURVIVAL_ADVICE = "For censored rows, fit SurvivalTree (--duration COLUMN --event COLUMN)."


def split_outcome(y: Any) -> tuple[Any, Any] | None:
    """Return the events and the durations of a `y` of two columns; None if it has one."""
    is_structured = isinstance(y, np.ndarray) and y.dtype.names is not None
    if not (is_structured or isinstance(y, dict) or len(getattr(y, "shape", ())) == 2):
        return None
    import polars as pl

    source = open_source(y)
    if source.n_columns != 2:
        raise DataError(f"y needs two columns, the event and the duration, not {source.n_columns}.")
    names = source.names or ["event", "duration"]
    typed = [convert_column(name, source.fetch(j)) for j, name in enumerate(names)]
    columns = [pl.Series(each.column.name, _decode_values(each), strict=False) for each in typed]
    is_reversed = _count_codes(typed[0]) > _count_codes(typed[1]) and typed[0].column.is_number
    return (columns[1], columns[0]) if is_reversed else (columns[0], columns[1])


def _count_codes(typed: TypedColumn) -> int:
    return len(np.unique(typed.values.data)) if typed.column.is_number else 0


def _decode_values(typed: TypedColumn) -> Any:
    column, values = typed
    if column.is_category:
        return np.array([*column.categories, None], object)[values.data].tolist()
    if not column.is_number:
        raise DataError(f"{column.name!r} holds dates. Subtract the start to get a duration.")
    return (
        np.where(values.missing, np.nan, values.data)
        if column.has_missing and values.missing is not None
        else values.data
    )


def infer_event_coding(events: Any, event_value: Category | None) -> Survival:
    """Decide which code is the event: `event_value`, true or 1, or 2 beside 1 as in R."""
    name, codes, _ = _list_codes(events)
    if event_value is not None:
        matches = [code for code in codes if _is_same_code(code, event_value)]
        if not matches:
            raise DataError(
                f"event_value={event_value!r} is not in {name!r}, which has {codes[:8]}."
            )
        event_value = matches[0]
    elif set(codes) <= {0, 1}:
        event_value = codes[-1] if codes and codes[-1] else 1
    elif set(codes) == {1, 2}:
        event_value = 2
        warn_user(f"{name} is coded 1 and 2, so 2 is the event and 1 is censored, as in R.")
    else:
        raise DataError(
            f"{name!r} has the codes {codes[:8]}. Name the one that is the event with event_value= "
            "(--event-value); the others then count as censored."
        )
    if event_value not in codes:
        raise DataError(f"No row of {name!r} has an event, so there is nothing to learn.")
    return Survival(event_value, tuple(code for code in codes if code != event_value))


def _is_same_code(code: Category, requested: Category) -> bool:
    return code == requested or str(code).removesuffix(".0").lower() == str(requested).lower()


def _list_codes(events: Any) -> tuple[str, list[Category], Values]:
    """Return the column's name, its distinct codes, and each row's index among them."""
    name = str(getattr(events, "name", None) or "event")
    column, values = convert_column(name, events)
    is_missing = values.is_missing()
    distinct = np.unique(values.data[~is_missing])
    codes = [column.categories[k] for k in distinct] if column.is_category else distinct.tolist()
    return name, codes, Values(np.searchsorted(distinct, values.data), is_missing)


def encode_events(events: Any, survival: Survival) -> Any:
    """Return a series of 1 for an event, 0 for a censored row, and NaN for a missing code."""
    import polars as pl

    name, codes, indices = _list_codes(events)
    known_codes = (survival.event_value, *survival.censored_values)
    for code in codes:
        is_flag = survival.event_value == 1 and code == 0  # every training row had an event
        if not (is_flag or any(_is_same_code(code, known) for known in known_codes)):
            raise DataError(
                f"{name!r} has the code {code!r}, but training had only {list(known_codes)}. "
                "Code the events as they were then."
            )
    flags = np.array([*(_is_same_code(code, survival.event_value) for code in codes), 0], float)
    return pl.Series(name, np.where(indices.is_missing(), np.nan, flags[indices.data]))


def with_durations(table: Table, durations: Any, survival: Survival, name: str = "") -> Table:
    """Return the table of events per expected event. A `survival` without hazards gets them."""
    column, values = convert_column(name or "duration", durations)
    is_used: Bools = np.ones(table.n_rows, bool) if table.present is None else table.present
    if not column.is_number or len(values.data) != len(is_used):
        raise DataError(f"The duration {column.name!r} must hold a number for each row.")
    times = np.where(values.is_missing(), np.nan, values.data).astype(np.float64)
    if (is_invalid := is_used & ~((times >= 0) & (times < np.inf))).any():
        row = int(is_invalid.argmax())
        raise DataError(
            f"The duration {column.name!r} is {times[row]:g} in row {row} (counted from 0). It "
            "must be a finite number from 0 up: correct that row, or leave it out."
        )
    if not survival.times:
        survival = _with_hazards(survival, times[is_used], table.y > 0, table.row_weights)
    expected = _interpolate_hazards(times, survival.times, survival.hazards)
    schema = replace(table.schema, target=replace(table.schema.target, survival=survival))
    table = replace(table, schema=schema, durations=times[is_used])
    return with_exposure(table, expected, column.name)


def count_at_risk(durations: Floats, events: Bools, weights: Floats) -> tuple[Floats, ...]:
    """Return the distinct event times, and the weight at risk and the weight of events at each."""
    times, indices = np.unique(durations, return_inverse=True)
    at_risk = np.cumsum(np.bincount(indices, weights)[::-1])[::-1]
    event_weights = np.bincount(indices, weights * events)
    has_event = event_weights > 0
    return times[has_event], at_risk[has_event], event_weights[has_event]


def _with_hazards(
    survival: Survival, durations: Floats, events: Bools, weights: Floats
) -> Survival:
    """Add Nelson and Aalen's cumulative hazard, at up to `MAX_HAZARD_POINTS` event times."""
    times, at_risk, event_weights = count_at_risk(durations, events, weights)
    if not len(times):
        raise DataError("No row with a weight has an event, so there is nothing to learn.")
    hazards = np.cumsum(event_weights / at_risk)
    kept = np.unique(np.linspace(0, len(times) - 1, MAX_HAZARD_POINTS).round().astype(int))
    times, hazards = times[kept], hazards[kept]
    # Rescale so that as many events are expected as occurred, which makes the root's ratio 1.
    hazards *= event_weights.sum() / (weights @ _interpolate_hazards(durations, times, hazards))
    return replace(survival, times=tuple(times.tolist()), hazards=tuple(hazards.tolist()))


def _interpolate_hazards(durations: Floats, times: Any, hazards: Any) -> Floats:
    """Linear between events, so that a row that was censored before the first has an exposure."""
    return np.asarray(np.maximum(np.interp(durations, (0, *times), (0, *hazards)), hazards[0] / 2))


def check_not_event_codes(table: Table) -> None:
    """Raise if the counts that are about to get an exposure are R's survival codes."""
    if table.n_rows >= MIN_ROWS_FOR_CODING and np.unique(table.y).tolist() == [1, 2]:
        raise DataError(
            f"{table.schema.target.name!r} has only the values 1 and 2 and no zero, so it looks "
            f"like a code for censored and event, which must not be summed. {SURVIVAL_ADVICE}"
        )


def describe_censoring(table: Table) -> list[str]:
    """Return a warning if the target looks like a duration beside its event flag."""
    target = table.schema.target
    if not target.is_regression or target.exposure or not DURATION_NAME.search(target.name):
        return []
    for feature, column in enumerate(table.schema.columns):
        is_candidate = EVENT_NAME.search(column.name) and not column.is_excluded
        if is_candidate and len(np.unique(table.column(feature).data)) in (2, 3):
            return [
                f"{target.name} looks like a duration, and {column.name} like its event flag. If "
                f"some rows are censored, these means are too low. {SURVIVAL_ADVICE}"
            ]
    return []
