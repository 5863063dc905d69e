"""Chart data for the page's JavaScript: curves scaled to [0, 1], and the confusion matrix."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gaintree._util.text import format_row_count, make_printable
from gaintree._util.typing import Floats
from gaintree.explain.curve import GainCurveData
from gaintree.explain.split_explanation.explanation import CandidateRow, NodeExplanation
from gaintree.explain.split_explanation.render import make_impurity_formatter
from gaintree.model import PruningCurve
from gaintree.model.evaluation import Evaluation, format_percent
from gaintree.monitor import curves
from gaintree.monitor.outcome import Outcome
from gaintree.report import labels
from gaintree.report.labels import shorten_text
from gaintree.tree import Split, Test
from gaintree.tree.conditions import format_value

MAX_POINTS = 60  # enough for the shape of a curve
DIGITS = 4

MAX_CLASSES_ACROSS = 40
MAX_CLASSES_DOWN = 100


def make_gain_chart(
    curve: GainCurveData, candidate: CandidateRow, node: NodeExplanation
) -> dict[str, Any] | None:
    """The gain at each threshold, marked at the candidate's; None if there are too few to draw."""
    split = candidate.split
    if curve.best is None or split is None or candidate.gain is None:
        return None
    has_threshold = split.test is not Test.IS_MISSING
    if has_threshold:
        curve = replace(curve, best=find_threshold_index(curve, split))
    if has_threshold and node.node.tree.blends:
        # C4.5 scales each gain by the share of known values, and takes the same price off each.
        known_fraction = (
            sum(branch.weights.sum() for branch in candidate.branches) / node.weights.sum()
        )
        corrected = (curve.gain - curve.gain[curve.best]) * known_fraction + candidate.gain
        curve = replace(curve, gain=np.maximum(corrected, 0))
    curve = curve.downsample(MAX_POINTS)
    format_gain = make_impurity_formatter(node, DIGITS)
    tests = [curve.format_test(i) for i in range(len(curve.gain))]
    if split.test is Test.AT_MOST:
        tests = [test.replace(" >= ", " > ") for test in tests]  # no row lies on a midpoint
    if has_threshold and curve.best is not None:
        tests[curve.best] = str(candidate.test)
    name = make_printable(curve.column.name)
    captions = [
        f"{test.removeprefix(name)} gains {format_gain(gain)}"
        for test, gain in zip(tests, curve.gain.tolist(), strict=True)
    ]
    chart = make_threshold_chart(curve)
    return chart and chart | {"captions": captions}


def find_threshold_index(curve: GainCurveData, split: Split) -> int:
    """Return the index of the threshold of `curve` that partitions the rows like `split`."""
    threshold = split.threshold
    is_below = curve.values <= threshold if split.test is Test.AT_MOST else curve.values < threshold
    if not is_below.any():
        return 0
    after = np.searchsorted(curve.thresholds, curve.values[is_below].max(), side="right")
    return min(int(after), len(curve.thresholds) - 1)


def make_threshold_chart(curve: GainCurveData) -> dict[str, Any] | None:
    """The axes and line of a gain curve, as yet without captions."""
    x, gain, column = curve.thresholds, curve.gain, curve.column
    if curve.best is None or not np.isfinite([x, gain]).all() or x[0] == x[-1]:
        return None
    y_ticks = _compute_ticks(0, gain.max() or 1, 4)
    if column.is_number:
        tick_values = (t for t in _compute_ticks(x[0], x[-1], 5) if x[0] <= t <= x[-1])
        ticks = [(t, labels.format_tick(column, t)) for t in tick_values]
    else:
        ticks = [(t, format_value(column, t)[:16]) for t in (x[0], x[-1])]

    def scale_y(values: Any) -> Any:
        return _scale_to_unit(values, 0, y_ticks[-1])

    return {
        "x": _scale_to_unit(x, x[0], x[-1]),
        "lines": [{"name": "gain", "y": scale_y(gain)}],
        "band": [scale_y(gain), [0] * len(x)],
        "marked": curve.best,
        "xName": f"gain at each threshold on {shorten_text(make_printable(column.name), 26)}",
        "xTicks": [(_scale_to_unit(t, x[0], x[-1]), label) for t, label in ticks],
        "yTicks": [(scale_y(height), f"{height:,.4g}") for height in y_ticks],
    }


def make_size_chart(curve: PruningCurve) -> dict[str, Any]:
    """Training and validation score against the number of leaves, on a logarithmic scale."""
    validation = np.array(curve.validation)
    error = np.array(curve.validation_error)
    all_scores = np.concatenate([curve.training, validation - error, validation + error])
    ceiling = [] if curve.ceiling is None else [curve.ceiling] * len(validation)
    all_scores = np.append(all_scores, ceiling)
    lowest = (
        all_scores.min() + np.ptp(all_scores) / 100
    )  # a score of -0.001 adds no step to the axis
    y_ticks = _compute_ticks(lowest, min(all_scores.max(), 1), 6)
    largest = max(curve.leaves[-1], 2)
    steps = (1, 2, 5) if largest < 1000 else (1,)
    sizes = [step * 10**power for power in range(10) for step in steps]

    def scale_x(leaves: Any) -> Any:
        return _scale_to_unit(np.log(leaves), 0, math.log(largest))

    def scale_y(scores: Any) -> Any:
        return _scale_to_unit(np.minimum(scores, y_ticks[-1]), y_ticks[0], y_ticks[-1])

    def format_caption(i: int) -> str:
        training = labels.format_score(curve.training[i], curve)
        return f"{labels.format_size_score(curve, i)}, training {training}"

    unit, scale = ("%", 100) if labels.is_percentage(curve) else ("", 1)
    return {
        "x": scale_x(curve.leaves),
        "lines": [
            {"name": "validation", "y": scale_y(validation)},
            {"name": "training", "y": scale_y(curve.training)},
            *([{"name": "teacher", "y": scale_y(ceiling)}] if ceiling else []),
        ],
        "band": [scale_y(validation + error), scale_y(validation - error)],
        "marked": int(curve.chosen),
        "captions": [format_caption(i) for i in range(len(curve.leaves))],
        "xName": "leaves",
        "xTicks": [(scale_x(size), f"{size:,}") for size in sizes if size <= largest],
        "yTicks": [(scale_y(height), f"{height * scale:z.4g}{unit}") for height in y_ticks],
    }


def make_cumulative_chart(
    curve: curves.CumulativeCurve, x_name: str, caption: Callable[[float, float], str]
) -> dict[str, Any]:
    """One share against another, beside the diagonal."""
    even = np.searchsorted(curve.x + curve.y, np.linspace(0, 2, MAX_POINTS - 1))
    indices = (
        np.union1d(even, curve.marked) if len(curve.x) > MAX_POINTS else np.arange(len(curve.x))
    )
    x, y = (_scale_to_unit(fractions[indices], 0, 1) for fractions in (curve.x, curve.y))
    ticks = [(fraction, f"{fraction:.0%}") for fraction in _compute_ticks(0, 1, 5)]
    return {
        "x": x,
        "lines": [{"name": "tree", "y": y}, {"name": "diagonal", "y": x}],
        "band": [y, x],
        "marked": int(indices.searchsorted(curve.marked)),
        "captions": [caption(curve.x[i], curve.y[i]) for i in indices],
        "xName": x_name,
        "xTicks": ticks,
        "yTicks": ticks,
    }


def make_calibration_chart(points: curves.Calibration, outcome: Outcome) -> dict[str, Any]:
    """Observed against expected, on two equal axes."""
    marks, observed = _compute_ticks(*points.span, 5), points.observed

    def scale_values(values: Any) -> Any:
        return _scale_to_unit(np.clip(values, marks[0], marks[-1]), marks[0], marks[-1])

    unit, scale = ("", 1) if outcome.is_number else ("%", 100)
    ticks = [(scale_values(mark), f"{mark * scale:z,.7g}{unit}") for mark in marks]
    x = scale_values(points.expected)
    return {
        "x": x,
        "lines": [{"name": "tree", "y": scale_values(observed.mean)}, {"name": "diagonal", "y": x}],
        "band": [
            scale_values(np.fmax(observed.high, observed.mean)),
            scale_values(np.fmin(observed.low, observed.mean)),
        ],
        "marked": len(x) - 1,
        "captions": [
            f"expected {outcome.format_value(expected)}, observed {outcome.format_value(observed)}"
            for expected, observed in zip(points.expected, observed.mean, strict=True)
        ],
        "xName": f"expected {shorten_text(outcome.name, 40)}",
        "xTicks": ticks,
        "yTicks": ticks,
    }


def _scale_to_unit(values: Any, low: float, high: float) -> Any:
    halves: Floats = np.asarray(values) / 2  # whose differences cannot overflow
    return ((halves - low / 2) / (high / 2 - low / 2 or 1)).round(3).tolist()


def _compute_ticks(low: float, high: float, max_steps: int) -> list[float]:
    """Return evenly spaced multiples of 1, 2 or 5 that cover `low` to `high`."""
    min_step = max(high / max_steps - low / max_steps, 0) or 0.1
    power = 10.0 ** max(math.floor(math.log10(min_step)), -300)
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step * 0.999)
    first = math.floor(low / step + 1e-9)
    last = math.ceil(high / step - 1e-9)
    return [step * multiple for multiple in range(min(first, last - 1), last + 1)]


def make_confusion_table(evaluation: Evaluation) -> dict[str, Any]:
    """A row per actual class. With too many classes for a grid, only the margins are kept."""
    classes, confusion = evaluation.classes[:MAX_CLASSES_DOWN], evaluation.confusion
    grid = []
    if confusion is not None and len(classes) <= MAX_CLASSES_ACROSS:
        grid = confusion.tolist()
    names = [shorten_text(class_metrics.name, 24) for class_metrics in classes]
    rows = [
        {
            "name": names[i],
            "cells": _make_confusion_cells(grid[i], i) if grid else [],
            "figures": [
                format_percent(class_metrics.recall),
                format_percent(class_metrics.precision),
            ],
        }
        for i, class_metrics in enumerate(classes)
    ]
    n_characters = max(map(len, names), default=0) + sum(max(len(n), 5) + 1 for n in names)
    crowded = f"There are too many classes for a grid; {len(classes):,} of them are listed."
    return {
        "headings": names if grid else [],
        "rows": rows,
        "is_wide": bool(grid) and n_characters > 38,
        "note": "The diagonal holds the right answers." if grid else crowded,
    }


def _make_confusion_cells(counts: list[float], actual: int) -> list[dict[str, str]]:
    total = sum(counts) or 1
    kinds = ["wrong" if count else "none" for count in counts]
    kinds[actual] = "right"
    return [
        {
            "count": format_row_count(count) if count else "·",
            "kind": kind,
            "share": f"{math.sqrt(count / total):.0%}",  # the root lets small mistakes show
        }
        for count, kind in zip(counts, kinds, strict=True)
    ]
