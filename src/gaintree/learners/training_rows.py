"""Telling a model's training rows from other rows, and drawing the editor's hold-out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gaintree._util.deferred import DeferredTuple
from gaintree._util.typing import Floats, Ints
from gaintree.errors import DataError
from gaintree.learners.registry import restore_learner
from gaintree.model import Model
from gaintree.model.edits import HoldoutRule
from gaintree.model.profiles import MAX_DEFERRED_CELLS, compute_profiles
from gaintree.model.provenance import (
    MAX_SAMPLED_ROWS,
    Overlap,
    TableRecord,
    classify_rows,
    record_table,
    with_groups,
)
from gaintree.prune.folds import (
    Fold,
    find_fold_groups,
    make_fold,
    make_holdout,
    require_folds,
    split_by_time,
)
from gaintree.schema import Column, Kind
from gaintree.table import Table, Values
from gaintree.table.groups import apply_scheme
from gaintree.table.hashing import hash_rows, to_unit_interval, update_hashes
from gaintree.table.identifiers import find_identifiers
from gaintree.table.table import TypedColumn
from gaintree.tree import Tree
from gaintree.tree.statistics import has_counts_of, with_effective_sizes, with_survival_curves

N_FINGERPRINT_COLUMNS = 3  # in the fingerprint


def record_training_rows(
    model: Model, table: Table, n_threads: int = 1, *, chose_splits: bool = True
) -> Model:
    """Return the model with the column roles, sketches and profiles of its training rows.

    The sketches follow those of `model.provenance`.
    """
    provenance: Sequence[TableRecord]
    if table.sparse is None and table.n_rows * len(table.schema.columns) <= MAX_DEFERRED_CELLS:
        # Sketches take as long as a small table's tree, and no search or ensemble reads them.
        copy = table.take(np.arange(table.n_rows))
        provenance = DeferredTuple(partial(_extend_provenance, model, copy, 1, chose_splits))
    else:
        provenance = _extend_provenance(model, table, n_threads, chose_splits)
    if sizes := model.sizes:
        profiles = compute_profiles(sizes.trees.tree, table, n_threads)
        trees = replace(sizes.trees, tree=with_effective_sizes(sizes.trees.tree, table))
        model = replace(model, sizes=replace(sizes, trees=trees, profiles=profiles))
    return replace(
        model,
        tree=with_survival_curves(with_effective_sizes(model.tree, table), table),
        roles=table.roles,
        provenance=provenance,
        profiles=compute_profiles(model.tree, table, n_threads),
    )


def _extend_provenance(
    model: Model, table: Table, n_threads: int, chose_splits: bool
) -> tuple[TableRecord, ...]:
    """Return the model's records, followed by that of `table` unless it is the latest already."""
    keyed = apply_scheme(table, model.validation) or table
    record = record_table(model.tree, table, n_threads, chose_splits=chose_splits)
    record = with_groups(record, keyed.groups)
    provenance = tuple(model.provenance)
    is_latest = any(
        earlier.sketches == record.sketches and earlier.chose_splits for earlier in provenance[-1:]
    )
    return provenance if is_latest else (*provenance, record)


def compute_fingerprint(tree: Tree, table: Table) -> str:
    """Return format 2's checksum of the targets and of the columns tested nearest the root.

    It ignores the order of the rows, their weights, and whether 2 is an integer or a float.
    """
    tested = dict.fromkeys(tree.feature[:100].tolist())
    features = [feature for feature in tested if feature >= 0][:N_FINGERPRINT_COLUMNS]

    hashes = np.zeros(table.n_rows, np.uint64)
    update_hashes(hashes, Values(table.y.astype(np.float64)))
    for feature in features:
        column, values = tree.schema.columns[feature], table.column(feature)
        if column.is_category and not column.categories:  # it is tested only for missing
            values = Values(np.where(values.is_missing(), np.nan, 0))
        update_hashes(hashes, values)
    return f"{table.n_rows}:{int(hashes.sum()):016x}"


NO_ROW = 2.0  # a threshold above every hash


def find_overlap(model: Model, table: Table) -> Overlap:
    """Tell whether the model learned from these rows: from all of them, some or none."""
    if model.provenance:
        overlap = classify_rows(model.provenance, table)
        # Rows that coincide are recognised only as a whole table, here less the editor's hold-out.
        if overlap == "hold-out" and without_held_out(model, table) is not table:
            return "mixed"
        return overlap
    # A model of format 1 or 2, or from Dask, can recognise only its whole training table.
    if is_training_table(model, table):
        return "training"
    is_editor_table = model.edits and model.edits.fingerprint == compute_fingerprint(
        model.tree, table
    )
    return "mixed" if is_editor_table else "hold-out"


def is_training_table(model: Model, table: Table) -> bool:
    """Return whether this is the table that the model last learned from, but for a few rows."""
    if model.provenance:
        hashed = model.provenance[-1].hash_table(table)
        return hashed is not None and hashed[0].is_same_table(hashed[1])
    if model.fingerprint:
        return model.fingerprint == compute_fingerprint(model.tree, table)
    learner = restore_learner(model)
    tree = learner.as_grown(model.tree)
    parts = table, learner.select_growth_rows(table)
    return any(has_counts_of(tree, part, weighted=False) for part in parts)


def inherit_provenance(model: Model, table: Table) -> tuple[TableRecord, ...]:
    """Return the records of the tables that chose the splits, before `table` is learned."""
    if model.provenance:
        return tuple(record for record in model.provenance if record.chose_splits)
    if is_training_table(model, table) and not (model.edits and model.edits.start == "model"):
        return (record_table(model.tree, table),)
    return (TableRecord(),)


def without_held_out(model: Model, table: Table) -> Table:
    """Return the table less the rows that the editor set aside. Any other table is unchanged."""
    fold = find_holdout(model, table)
    if fold is None:
        return table
    training = table.take(fold.train)
    return training if is_training_table(model, training) else table


def find_holdout(model: Model, table: Table) -> Fold | None:
    """Divide the rows as the editor of `model` did. Return None if it held none out."""
    history, keyed = model.edits, apply_scheme(table, model.validation)
    if not (history and history.holdout and keyed and table.n_rows > 1):
        return None
    if not all(map(table.has_column, range(len(table.schema.columns)))):
        return None
    if not table.schema.target.is_regression and table.y.min() < 0:
        return None
    try:
        if history.rule is None:  # format 2 drew its hold-out by position
            fold = make_holdout(keyed, history.holdout, restore_learner(model).make_generator())
        else:
            fold = _apply_rule(keyed, history.rule, *_compute_priorities(keyed, history.rule))
    except DataError:  # these rows cannot be divided so, and are not the editor's
        return None
    return fold if len(fold.train) and len(fold.test) else None


def draw_holdout(table: Table, fraction: float, seed: int) -> tuple[HoldoutRule, Fold]:
    """Choose about `fraction` of two or more rows to score on, by a rule that ignores row order."""
    kind = "time" if table.times else find_fold_groups(table)[1].kind
    assert kind != "given"
    rule = HoldoutRule(kind, int(seed))
    priorities, strata = _compute_priorities(table, rule)
    if kind != "time" and fraction * table.n_rows <= MAX_SAMPLED_ROWS:
        # Few enough to list, so they are drawn as every other hold-out is.
        held_out = make_holdout(table, fraction, np.random.default_rng(seed)).test
        rule = replace(rule, hashes=np.unique(_truncate_hashes(priorities[held_out])).tobytes())
        return rule, _apply_rule(table, rule, priorities, strata)
    counts = np.bincount(strata, minlength=table.schema.target.width if kind == "random" else 1)
    n_held = min(max(round(fraction * table.n_rows), 1), table.n_rows - 1)
    ends = np.cumsum(counts)
    held_counts = np.diff(np.round(ends * n_held / table.n_rows).astype(int), prepend=0)
    ordered = priorities[np.lexsort((priorities, strata))]
    thresholds = np.where(held_counts > 0, ordered.take(ends - held_counts, mode="clip"), NO_ROW)
    if kind != "random":  # rows of one group or time are tied, and some must be left to train on
        later = ordered[ordered > ordered[0]]
        if not len(later):
            shared = "time" if table.times else "group"
            raise DataError(f"Every row has the same {shared}, so none can be held out.")
        thresholds = np.maximum(thresholds, later[0])
    rule = replace(rule, thresholds=tuple(thresholds.tolist()))
    return rule, _apply_rule(table, rule, priorities, strata)


def _apply_rule(table: Table, rule: HoldoutRule, priorities: Floats, strata: Ints) -> Fold:
    if rule.hashes:
        is_held = np.isin(_truncate_hashes(priorities), np.frombuffer(rule.hashes, "<u4"))
    else:
        is_held = priorities >= np.take(rule.thresholds, strata, mode="clip")
    if table.times:
        return require_folds([split_by_time(table, ~is_held, is_held)])[0]
    return make_fold(~is_held, is_held)


def _truncate_hashes(priorities: Floats) -> Ints:
    return (priorities * 2**32).astype("<u4")


def _compute_priorities(table: Table, rule: HoldoutRule) -> tuple[Floats, Ints]:
    """Return a number for each row that the other rows do not affect, and the row's stratum."""
    strata = np.zeros(table.n_rows, np.int32)
    if rule.kind == "time" and table.times:
        return table.times.values, strata
    number = Column("", Kind.FLOAT)
    features = [j for j, column in enumerate(table.schema.columns) if not column.is_excluded]
    columns = [
        TypedColumn(number, Values(table.y.astype(np.float64))),
        *map(table.get_typed, features),
    ]
    if rule.kind == "copies":  # they may differ in the target, and in an identifier
        identifiers = {*find_identifiers(table)}
        columns = [table.get_typed(j) for j in features if j not in identifiers]
    hashes = hash_rows(columns, table.n_rows, rule.seed)
    if rule.kind == "random":
        update_hashes(hashes, Values(_number_occurrences(hashes)))
        strata = strata if table.schema.target.is_regression else table.y
    elif rule.kind == "groups" and (groups := find_fold_groups(table)[0]):
        labels = TypedColumn(number, Values(groups.values * 2.0**53))
        by_group = hash_rows([labels], table.n_rows, rule.seed)
        hashes = np.where(np.isnan(groups.values), hashes, by_group)
    return to_unit_interval(hashes), strata


def _number_occurrences(hashes: Ints) -> Ints:
    """Number identical rows 0, 1, 2..., so that rows which merely coincide can be separated."""
    order = np.argsort(hashes, kind="stable")
    occurrences = np.empty(len(hashes), np.int64)
    occurrences[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return occurrences
