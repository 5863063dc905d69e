"""From a model to its file."""

import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import asdict
from typing import Any, cast

import msgspec
import numpy as np

from gaintree._util.atomic import write_atomically
from gaintree._util.version import __version__
from gaintree.errors import ModelFileError
from gaintree.model import records
from gaintree.model.edits import EditHistory
from gaintree.model.evaluation import Evaluation, Metric
from gaintree.model.model import Model, PruningCurve
from gaintree.model.sizes import Sizes
from gaintree.schema import Column, Target
from gaintree.tree import Node, Split, Stop, Test, Tree

_INFINITIES: dict[float, records.Threshold] = {math.inf: "inf", -math.inf: "-inf"}


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write one line for each part of the model and for each node, so that files compare well."""
    tree, encode = model.tree, msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode
    largest_tree = model.sizes.trees.tree if model.sizes else tree  # other sizes may test more text
    parts = {
        "format": "gaintree",
        "version": records.VERSION,
        "release": __version__,
        "algorithm": model.algorithm,
        "settings": {name: _encode_setting(name, value) for name, value in model.settings.items()},
        "named": tree.schema.named,
        "columns": [_encode_column(column) for column in largest_tree.schema.columns],
        "target": _encode_target(tree.schema.target),
        "criterion": tree.criterion,
        "blends": tree.blends,
        "pruning_curve": _encode_curve(model.pruning_curve),
        "optimal": model.optimal,
    }
    optional = {
        "gap_words": tree.schema.missing_markers,
        "smoothing": tree.smoothing,
        "taught": tree.is_distilled,
        "fingerprint": model.fingerprint,
        "profiles": tuple(model.profiles),
        "folds": model.folds,
        "size_curve": _encode_curve(model.size_curve),
        "evaluation": model.evaluation and _encode_evaluation(model.evaluation),
        "edits": model.edits and _encode_edits(model.edits),
        "roles": records.RolesRecord(**vars(model.roles))
        if any(v not in (None, ()) for v in vars(model.roles).values())
        else None,
        "validation": model.validation and records.ValidationRecord(**vars(model.validation)),
        "provenance": tuple(model.provenance),
        "calibration": model.error_quantiles,
        "sizes": model.sizes and _encode_sizes(model.sizes),
    }
    parts |= {key: part for key, part in optional.items() if part}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        lines = [b"%s: %s,\n" % (encode(key), encode(part)) for key, part in parts.items()]
        size = file.write(b'{\n%s"nodes": [' % b"".join(lines))
        for node in _encode_nodes(tree):
            size += file.write((b",\n" if node.id else b"\n") + encode(node))
            if size > records.MAX_BYTES - 8:
                raise ModelFileError(
                    f"The model is over the limit of {records.MAX_BYTES:,} bytes for a file. "
                    "Prune it, or set max_leaf_nodes."
                )
        file.write(b"\n]}\n")


def _encode_column(column: Column) -> records.ColumnRecord:
    fields = {name: getattr(column, name) for name in records.ColumnRecord.__struct_fields__}
    if column.unit == "us":  # msgspec omits a default only if it is the very same object
        del fields["unit"]
    fields["rare"] = sorted(column.rare) or records.NO_CODES
    return records.ColumnRecord(**fields)


def _encode_target(target: Target) -> records.TargetRecord:
    fields = asdict(target)
    del fields["task"]  # the criterion gives it
    if target.bounds == records.NO_BOUNDS:
        del fields["bounds"]
    if target.weight_kind == "auto":
        del fields["weight_kind"]
    return records.TargetRecord(**fields)


def _encode_curve(curve: PruningCurve | None) -> records.CurveRecord | None:
    return records.CurveRecord(**vars(curve)) if curve else None


def _encode_evaluation(evaluation: Evaluation) -> records.EvaluationRecord:
    fields = dict(vars(evaluation))
    for name in ("metrics", "optimistic_metrics"):
        fields[name] = tuple(map(_encode_metric, fields[name]))
    return records.EvaluationRecord(**fields)


def _encode_metric(metric: Metric) -> records.MetricRecord:
    fields = dict(vars(metric))
    if math.isnan(metric.low):
        del fields["low"], fields["high"]
    return records.MetricRecord(**fields)


def _encode_edits(history: EditHistory) -> records.EditsRecord:
    steps = tuple(records.StepRecord(**vars(step)) for step in history.steps)
    rule = records.HoldoutRecord(**vars(history.rule)) if history.rule else None
    return records.EditsRecord(history.start, history.holdout, steps, history.fingerprint, rule)


def _encode_sizes(sizes: Sizes) -> records.SizesRecord:
    tree = sizes.trees.tree
    order = np.argsort(sizes.trees.min_leaves)[: tree.n_leaves - 1].tolist()
    return records.SizesRecord(
        order, list(_encode_nodes(tree)), tuple(sizes.profiles), calibration=sizes.error_quantiles
    )


def _encode_nodes(tree: Tree) -> Iterator[records.NodeRecord]:
    stops = {stop.value: cast(records.StopName, stop.name.lower()) for stop in Stop}
    sizes, frequency = tree.effective_size, tree.frequency
    for number in range(tree.n_nodes):
        node, split, mean = tree[number], tree[number].split, float(tree.mean[number])
        rows, weights = tree.rows[number].tolist(), tree.weights[number].tolist()
        curve = (tree.curves or {}).get(number)
        is_smoothed = tree.schema.target.is_regression and mean != tree.value[number, 0]
        yield records.NodeRecord(
            id=number,
            rows=rows,
            value=tree.value[number].tolist(),
            weights=None if weights == rows else weights,
            mean=mean if is_smoothed else None,
            spread=float(tree.target_std[number]),
            median=None if tree.objective.predicts_mean else float(tree.center[number]),
            loss=float(tree.loss[number]) if tree.objective.stores_loss else None,
            curve=records.SurvivalCurveRecord(**asdict(curve)) if curve else None,
            effective_size=None if sizes is None else float(sizes[number]),
            frequency=None if frequency is None else float(frequency[number]),
            split=_encode_split(node, split) if split else None,
            stop=None if split else stops[int(tree.stop[number])],
        )


def _encode_split(node: Node, split: Split) -> records.SplitRecord:
    test = cast(records.TestName, split.test.name.lower())
    children = [child.id for child in node.children]
    record = records.SplitRecord(split.feature, test, children, split.missing_branch)
    record.by_hand = node.id in node.tree.edited_nodes
    if split.test is Test.CATEGORY:
        record.categories, record.unseen_branch = split.group_codes_by_branch(), split.unseen_branch
    elif split.test is not Test.IS_MISSING:
        record.threshold = _INFINITIES.get(split.threshold, split.threshold)
    return record


def _encode_setting(name: str, value: Any) -> Any:
    """Convert a setting for JSON. Folds are saved as their number, and a generator as null."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return min(value, sys.float_info.max)
    if value is None or isinstance(value, str | int):
        return value
    if name == "cv":
        n_folds = len(value) if isinstance(value, Sized) else getattr(value, "n_splits", 5)
        return max(int(n_folds), 2)
    if isinstance(value, Mapping):
        value = value.items()
    return [_encode_setting("", item) for item in value] if isinstance(value, Iterable) else None
