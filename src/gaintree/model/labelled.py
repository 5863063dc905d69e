"""Reading labelled rows under a fitted model, with the column roles that it recorded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gaintree.errors import DataError, SettingError, warn_user
from gaintree.schema import Schema
from gaintree.table import Table, conform_table
from gaintree.table.frames import check_index_alignment
from gaintree.table.groups import apply_scheme, read_row_values, with_group_and_time
from gaintree.table.roles import ColumnRoles, RoleArguments, ValidationScheme
from gaintree.table.sources import open_source
from gaintree.table.survival import encode_events, split_outcome, with_durations
from gaintree.table.targets import with_exposure

# For each argument of `fit`: what it gives, and the command's option.
_DESCRIPTIONS = {
    "sample_weight": ("weights", "--weight"),
    "groups": ("groups", "--group"),
    "exposure": ("an exposure", "--exposure"),
    "time": ("a time", "--time"),
}


@dataclass(frozen=True)
class DataSpec:
    """What a model, or the table that it is about to learn from, says about the columns."""

    schema: Schema
    roles: ColumnRoles
    validation: ValidationScheme | None = None
    hashed_features: Sequence[int] = ()  # by which the model recognises its training rows

    @property
    def recorded_columns(self) -> dict[str, str]:
        """The column of each per-row argument of the fit; "" for an array without a name."""
        names = {
            "sample_weight": self.roles.weight,
            "groups": self.roles.group,
            "exposure": self.schema.target.exposure or None,
            "time": self.roles.time,
        }
        return {parameter: name for parameter, name in names.items() if name is not None}


def conform_labelled(
    spec: DataSpec,
    X: Any,
    y: Any,
    arguments: RoleArguments,
    *,
    needed: Iterable[int] | None = None,
) -> Table:
    """Return the rows under the model's schema, with their weights, exposure, groups and time.

    Each of those comes from `arguments`, or else from the column of X that the model recorded.
    Only the exposure is required here. A step that learns calls `check_recorded_roles` too.
    """
    source, recorded = open_source(X), spec.recorded_columns
    check_index_alignment(X, y)
    if survival := spec.schema.target.survival:
        y, durations = split_outcome(y) or (y, arguments.exposure)
        y, arguments = encode_events(y, survival), replace(arguments, exposure=durations)
    if arguments.exposure is not None and "exposure" not in recorded:
        raise SettingError("exposure was passed, but the model was fitted without one.")
    cells: dict[str, Any] = {}
    names: dict[str, str] = {}
    for parameter, argument in vars(arguments).items():
        name = recorded.get(parameter)
        if argument is None and name and name in (source.names or ()):
            argument = name
        if argument is not None:
            is_name = isinstance(argument, str)
            cells[parameter] = source.fetch_named(argument, parameter) if is_name else argument
            names[parameter] = argument if is_name else name or ""
        elif survival and parameter == "exposure":
            raise DataError(f"A survival tree needs the event and the duration, {name!r}.")
        elif name and parameter == "exposure":
            raise _make_absent_role_error(parameter, name)

    table = conform_table(
        source, y, spec.schema, cells.get("sample_weight"), needed, spec.hashed_features
    )
    if table.n_unlabelled:
        warn_user(f"Left out {table.n_unlabelled:,} row(s) without a label.")
    roles = replace(
        spec.roles,
        weight=names.get("sample_weight"),
        group=names.get("groups"),
        time=names.get("time"),
    )
    table = replace(table, roles=roles)
    if survival:
        table = with_durations(table, cells["exposure"], survival, names["exposure"])
    elif "exposure" in cells:
        table = with_exposure(table, cells["exposure"])
    table = with_group_and_time(table, cells.get("groups"), cells.get("time"))

    scheme = spec.validation
    if scheme is None or scheme.column not in (source.names or ()):
        return table
    column = source.fetch_named(scheme.column, scheme.kind)
    typed = read_row_values(table, column, scheme.column, scheme.kind)
    table = replace(table, non_features=(typed,))
    return table if scheme.is_inferred else apply_scheme(table, scheme) or table


def list_absent_roles(spec: DataSpec, table: Table) -> dict[str, str]:
    """Return the recorded column of each argument of the fit that `table` lacks."""
    given = DataSpec(table.schema, table.roles).recorded_columns
    return {key: name for key, name in spec.recorded_columns.items() if key not in given}


def check_recorded_roles(spec: DataSpec, table: Table) -> None:
    """Raise unless `table` has the weights, groups and time that the model was fitted with."""
    for parameter, name in list_absent_roles(spec, table).items():
        raise _make_absent_role_error(parameter, name)


def require_scheme(scheme: ValidationScheme | None, table: Table) -> Table:
    """Return the table with the groups or times of `scheme`, or raise if it lacks their column."""
    applied = apply_scheme(table, scheme)
    if applied is None:
        assert scheme is not None
        raise _make_absent_role_error(scheme.kind, scheme.column)
    return applied


def _make_absent_role_error(parameter: str, name: str) -> DataError:
    description, option = _DESCRIPTIONS[parameter]
    source = f"from the column {name!r}, which these rows lack" if name else "given as an array"
    unweighted = (
        " To drop the weights, give every row a weight of 1." if option == "--weight" else ""
    )
    return DataError(
        f"The model was fitted with {description} {source}. Pass {parameter}= in Python, or name "
        f"the column with {option}.{unweighted}"
    )
