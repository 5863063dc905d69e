"""Explain each row's prediction: the tests on its path, its values, and the leaf's statistics."""

from typing import Any

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree._util.typing import Array, Ints
from gaintree.explain.rules import ROOT_PATH_TEXT, iterate_merged_paths
from gaintree.schema import UNSEEN, Category, Column
from gaintree.table import Rows, as_column, conform_rows
from gaintree.table.sources import open_source
from gaintree.tree import Tree, predict
from gaintree.tree.conditions import format_category, format_value
from gaintree.tree.predict import LeafFractions
from gaintree.tree.text import format_rate, summarize_node

MAX_LEAVES = 5  # of a blended row, in words; `leaves` and `shares` list them all


def explain_rows(tree: Tree, X: Any, n_jobs: int | None = -1) -> pl.DataFrame:
    """Return one row per row of `X`. The estimators' `explain` documents the columns."""
    check_polars_usable()
    rows = conform_rows(X, tree.schema, tree.features_used)
    leaves = predict.apply(tree, rows, n_jobs)
    reached = predict.compute_leaf_fractions(tree, rows)
    values, target = predict.predict_values(tree, rows, n_jobs), tree.schema.target
    if target.is_regression:
        predictions = {"prediction": pl.Series(values[:, 0])}
    else:
        labels = tree.choose_classes(values)
        predictions = {
            "prediction": pl.Series(target.classes).gather(labels),
            "probability": pl.Series(values[np.arange(rows.n_rows), labels]),
        }
    tests = _format_path_tests(tree, rows, leaves, X)
    frame = pl.DataFrame(
        {
            "row": np.arange(rows.n_rows),
            **predictions,
            "leaf": leaves,
            "reason": tests.list.join("; "),
            "evidence": pl.Series(_format_evidence(tree, leaves, reached), dtype=pl.String),
            "tests": tests,
        }
    )
    if not tree.blends:
        return frame
    pairs = pl.DataFrame({"row": reached.row, "leaves": reached.leaf, "shares": reached.fraction})
    return frame.hstack(pairs.group_by("row", maintain_order=True).all().drop("row"))


def _format_path_tests(tree: Tree, rows: Rows, leaves: Ints, X: Any) -> pl.Series:
    """Return each row's list of tests, formatting the path of each leaf once."""
    value_texts = {
        feature: _format_row_values(tree, rows, feature, X) for feature in tree.features_used
    }
    counts = np.bincount(leaves, minlength=tree.n_nodes)
    by_leaf = np.argsort(leaves)
    ends = np.cumsum(counts)
    row_indices, tests = [np.empty(0, np.int64)], []
    for leaf, path in iterate_merged_paths(tree, counts > 0):
        leaf_rows = by_leaf[ends[leaf] - counts[leaf] : ends[leaf]]
        for feature, (_, test) in path.items():
            tests += [f"{test} ({value_text})" for value_text in value_texts[feature][leaf_rows]]
        row_indices += [leaf_rows] * len(path)
    if not tests:
        return pl.Series([[ROOT_PATH_TEXT]] * rows.n_rows, dtype=pl.List(pl.String))
    row_tests = pl.DataFrame({"row": np.concatenate(row_indices), "test": tests})
    return row_tests.group_by("row").agg("test").sort("row")["test"]


def _format_row_values(tree: Tree, rows: Rows, feature: int, X: Any) -> Array:
    """Return each row's value of `feature` as text."""
    column, values = tree.schema.columns[feature], rows.column(feature)
    is_known = ~values.is_missing()
    if_missing = "it is missing, so the row is shared" if tree.blends else "it is missing"
    texts = np.full(rows.n_rows, if_missing, dtype=object)
    if column.is_category:
        is_unseen = values.data == UNSEEN
        is_known &= ~is_unseen
        if is_unseen.any():
            texts[is_unseen] = _format_unseen_categories(
                tree, feature, X, np.flatnonzero(is_unseen)
            )
    distinct, positions = np.unique(values.data[is_known], return_inverse=True)
    if distinct.dtype == np.float32:
        distinct = _shorten_float32(distinct, np.unique(tree.threshold[tree.feature == feature]))
    value_texts = [f"it is {_format_stored_value(column, value)}" for value in distinct.tolist()]
    texts[is_known] = np.array(value_texts, dtype=object)[positions]
    return texts


def _format_stored_value(column: Column, value: Any) -> str:
    if column.is_category:
        return format_category(column.categories[value])
    return format_value(column, value)


def _shorten_float32(values: Array, thresholds: Array) -> Array:
    """Return 5.1 for the float32 5.099999904, unless a threshold lies between the two."""
    exact = values.astype(np.float64)
    short = values.astype(str).astype(np.float64)
    low = np.minimum(exact, short)
    high = np.maximum(exact, short)
    crosses = np.searchsorted(thresholds, low) < np.searchsorted(thresholds, high, side="right")
    return np.where(crosses, exact, short)


def _format_unseen_categories(tree: Tree, feature: int, X: Any, unseen_rows: Ints) -> list[str]:
    remark = ", which is new" if tree.schema.columns[feature].categories else ""
    categories = read_unseen_categories(tree, feature, X, unseen_rows)
    return [f"it is {format_category(category)}{remark}" for category in categories]


def read_unseen_categories(tree: Tree, feature: int, X: Any, unseen_rows: Ints) -> list[Category]:
    """Return the values of unseen categories, which only `X` has."""
    source, name = open_source(X), tree.schema.names[feature]
    position = source.names.index(name) if tree.schema.named and source.names else feature
    column, values = as_column(source.fetch(position), name, as_category=True)
    return [column.categories[code] for code in values.data[unseen_rows].tolist()]


def _format_evidence(tree: Tree, leaves: Ints, reached: LeafFractions) -> list[str]:
    summaries = {leaf: summarize_node(tree[leaf]) for leaf in np.unique(reached.leaf).tolist()}
    evidence = [summaries[leaf] for leaf in leaves.tolist()]
    counts = np.bincount(reached.row)
    starts = np.cumsum(counts) - counts
    for row in np.flatnonzero(counts > 1).tolist():
        fractions = reached.fraction[starts[row] : starts[row] + counts[row]]
        largest = starts[row] + np.argsort(-fractions, kind="stable")[:MAX_LEAVES]
        parts = [
            f"{format_rate(fraction)} from leaf {leaf}: {summaries[leaf]}"
            for leaf, fraction in zip(reached.leaf[largest], reached.fraction[largest], strict=True)
        ]
        if counts[row] > MAX_LEAVES:
            parts.append(f"the rest from {counts[row] - MAX_LEAVES:,} more")
        evidence[row] = "; ".join(parts)
    return evidence
