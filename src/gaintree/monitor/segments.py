"""Leaves as population segments, with their expected and observed outcome."""

from typing import Any

import numpy as np
import polars as pl

from gaintree._util.forks import check_polars_usable
from gaintree._util.text import format_count, format_row_count
from gaintree._util.typing import Bools, Floats, Ints
from gaintree.explain.intervals import Z
from gaintree.explain.rules import iterate_merged_paths, join_conditions
from gaintree.model.evaluation import format_percent
from gaintree.monitor.outcome import Observed, Outcome
from gaintree.objectives.squared_error import compute_weighted_mean
from gaintree.tree import Tree
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES, format_category

MARKS = {"higher": "▲", "lower": "▼", None: ""}


def compute_segments(
    outcome: Outcome,
    max_categories: int | None = MAX_LISTED_CATEGORIES,
    segment_mask: Bools | None = None,
) -> pl.DataFrame:
    """Return one row per leaf, or per node of `segment_mask`, which must partition the leaves.

    Rows are sorted by the expected outcome: sorting by the observed one would inflate the lift.
    """
    check_polars_usable()
    tree, target = outcome.tree, outcome.tree.schema.target
    segment_mask = tree.is_leaf if segment_mask is None else segment_mask
    paths = iterate_merged_paths(tree, segment_mask, max_categories)
    rules = {node: join_conditions([test for _, test in path.values()]) for node, path in paths}
    nodes = np.array(list(rules))
    row, leaf, fraction = outcome.reached
    group = _map_leaves_to_segments(tree, nodes)[leaf]
    observed = outcome.summarize_groups(row, group, fraction, len(nodes))
    expected = outcome.expected[nodes]
    if not tree.is_leaf[nodes].all():  # a subtree promises what its leaves do for these rows
        relative_weights = fraction * outcome.table.row_weights[row] / observed.weight[group]
        mixed = np.bincount(group, relative_weights * outcome.expected[leaf], len(nodes))
        expected = np.where(tree.is_leaf[nodes] | (observed.weight == 0), expected, mixed)

    weight_fraction = observed.weight / observed.weight.sum()
    rows = np.bincount(group, fraction, len(nodes))
    lift = observed.mean / (
        np.nansum(weight_fraction * observed.mean) if outcome.has_lift else np.nan
    )
    columns: dict[str, Any] = {
        "leaf": nodes,
        "rule": list(rules.values()),
        "rows": pl.Series(rows).cast(pl.Float64 if tree.blends else pl.Int64),
        "share": weight_fraction,
        "expected": expected,
        "observed": observed.mean,
        "low": observed.low,
        "high": observed.high,
        "lift": lift,
        "cumulative_capture": np.where(weight_fraction > 0, lift, 0 if outcome.has_lift else np.nan)
        * weight_fraction,
        "cumulative_share": weight_fraction,
        "differs": pl.Series(
            _classify_differences(outcome, nodes, expected, observed), dtype=pl.String
        ),
        "prediction": tree.value[nodes, 0],
    }
    if not target.is_regression:
        columns["prediction"] = pl.Series(target.classes).gather(tree.label[nodes])
    if target.exposure:
        events = np.bincount(group, (outcome.actual * outcome.table.row_weights)[row], len(nodes))
        columns |= {"events": events.round(9), "exposure": observed.weight}
    if outcome.positive is not None:
        indices = [outcome.positive] * len(nodes)
        columns["positive_class"] = pl.Series(target.classes).gather(indices)
    running = pl.col("cumulative_capture", "cumulative_share").cum_sum()
    frame = pl.DataFrame(columns).fill_nan(None)
    return frame.sort("expected", descending=True, maintain_order=True).with_columns(
        running / running.last()
    )


def _map_leaves_to_segments(tree: Tree, nodes: Ints) -> Ints:
    """Return, for each leaf, the index of its ancestor in `nodes`, which are in preorder."""
    preorder_rank = np.argsort(tree.preorder)
    return np.searchsorted(preorder_rank[nodes], preorder_rank, side="right") - 1


def _classify_differences(
    outcome: Outcome, nodes: Ints, expected: Floats, observed: Observed
) -> list[str | None]:
    """Whether each node's interval lies wholly above or below what was expected."""
    tree, margin = outcome.tree, 1e-12 * np.abs(expected)
    differs = (observed.low > expected + margin) | (observed.high < expected - margin)
    if outcome.is_number and not tree.schema.target.exposure:
        # A few rows that happen to agree have a narrow interval, so training's spread counts too.
        differs &= np.abs(observed.mean - expected) > Z * tree.target_std[nodes] / np.sqrt(
            observed.n_effective
        )
    sides = np.where(observed.mean > expected, "higher", "lower").tolist()
    return [side if is_marked else None for side, is_marked in zip(sides, differs, strict=True)]


def format_segment_cells(outcome: Outcome, frame: pl.DataFrame) -> list[dict[str, str]]:
    """Format each segment's values as text, keyed by heading."""
    target, cells = outcome.tree.schema.target, []
    for segment in frame.iter_rows(named=True):
        expected, observed, low, high = (
            "" if segment[name] is None else outcome.format_value(segment[name])
            for name in ("expected", "observed", "low", "high")
        )
        row = {"leaf": str(segment["leaf"]), "rule": segment["rule"]}
        if not target.is_regression:
            row["predicts"] = format_category(segment["prediction"])
        row |= {
            "rows": format_row_count(segment["rows"]),
            "share": format_percent(segment["share"]),
        }
        if target.exposure:
            row |= {name: format_row_count(segment[name]) for name in ("exposure", "events")}
        row |= {"expected": expected, "observed": observed, "": MARKS[segment["differs"]]}
        row["95% interval"] = low and f"{low} to {high}"
        if outcome.has_lift:
            row["lift"] = "" if segment["lift"] is None else f"{segment['lift']:.2f}"
            row["captured"] = format_percent(segment["cumulative_capture"])
        cells.append(row)
    return cells


def format_heading(outcome: Outcome) -> str:
    overall = compute_weighted_mean(outcome.actual, outcome.table.row_weights)
    return f"On {outcome.rows_text}, the {outcome.name} is {outcome.format_value(overall)}."


def format_conclusion(outcome: Outcome, frame: pl.DataFrame) -> str:
    """State how many segments differ significantly from their expected outcome."""
    if outcome.is_training:
        return "The tree learned from these rows, so they cannot test what it expects."
    n_marked = frame["differs"].count()
    n_tested = frame["low"].count()
    if not n_tested:
        return "No segment has enough rows to test what training promised."
    if not n_marked:
        return "No segment differs clearly from what training promised."
    return (
        f"{n_marked:,} of {format_count(n_tested, 'segment')} {'is' if n_marked == 1 else 'are'} "
        "clearly higher (▲) or lower (▼) than training promised. Chance alone would mark 1 in 20 "
        "true promises."
    )


def format_legend(outcome: Outcome) -> str:
    if not outcome.has_lift:
        return ""
    return (
        "Lift is a segment's figure divided by the overall one. Captured is the share of all "
        f"{outcome.subject} in this segment and those above it."
    )
