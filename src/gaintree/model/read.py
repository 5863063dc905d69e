"""From a file to a model. Kernels trust a tree's indices, so nothing passes unchecked."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

from gaintree._util.typing import Floats
from gaintree.errors import ModelFileError
from gaintree.model import records
from gaintree.model.edits import Edit, EditHistory, HoldoutRule
from gaintree.model.evaluation import ClassScore, Evaluation, Folds, Metric
from gaintree.model.model import Model, PruningCurve, format_load_error
from gaintree.model.sizes import NestedTrees, Sizes
from gaintree.model.validate import check_document
from gaintree.objectives import get_objective
from gaintree.schema import Column, Schema, Survival, Target
from gaintree.table.roles import ColumnRoles, ValidationScheme
from gaintree.tree import MutableNode, Split, Stop, Test, Tree, assemble_tree
from gaintree.tree.edit import drop_untested_categories
from gaintree.tree.intervals import Calibration, calibrate_from_quantiles
from gaintree.tree.survival import SurvivalCurve

SINGLE_FOLD_SHARE = 0.2  # of the rows, where format 2 records one fold


def read_model(path: str | os.PathLike[str]) -> Model:
    if Path(path).stat().st_size > records.MAX_BYTES:
        raise ModelFileError(
            f"{path} is over the limit of {records.MAX_BYTES:,} bytes for a model."
        )
    with Path(path).open("rb") as file:
        text = file.read(records.MAX_BYTES if not Path(path).is_file() else -1)
    try:
        return parse_model(text)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {path}: {error}") from None


def parse_model(text: bytes) -> Model:
    text = text.removeprefix(b"\xef\xbb\xbf")  # some editors add a byte-order mark
    if not text.lstrip().startswith(b"{"):
        raise ModelFileError(
            "it is not a gaintree model, the JSON file that fit -o or save writes."
        )
    release = ""
    try:
        header = msgspec.json.decode(text, type=records.Header)
        release = header.release
        if header.version > records.VERSION:
            raise ModelFileError(
                f"it has format version {header.version}, from a newer release; this one reads up "
                f"to {records.VERSION}. Upgrade gaintree."
            )
        document = msgspec.json.decode(text, type=records.Document)
        check_document(document)
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError) as error:
        raise ModelFileError(format_load_error(release, str(error))) from None
    if document.version == 1:
        document = _migrate_format_1(document)
    return _build_model(_migrate_format_2(document) if document.version <= 2 else document)


def _migrate_format_2(document: records.Document) -> records.Document:
    """It had no roles, but its folds name the groups or time and its root has the weights."""
    root, target, roles = document.nodes[0], document.target, records.RolesRecord()
    if root.weights is not None and not (
        target.class_weights or target.exposure or document.settings.get("class_weight")
    ):
        roles.weight = ""
    if document.evaluation and document.evaluation.weighted:
        roles.weight = ""
    fitted, scored = document.folds, document.evaluation and document.evaluation.folds
    folds = scored if scored and scored.kind in ("groups", "time") else fitted
    if folds and (folds.kind == "groups" or folds.kind == "time"):
        is_feature = any(column.name == folds.column for column in document.columns)
        is_inferred = folds.kind == "time" and is_feature and not (fitted and fitted.kind == "time")
        document.validation = records.ValidationRecord(folds.kind, folds.column, is_inferred)
    document.roles = roles
    return document


def _migrate_format_1(document: records.Document) -> records.Document:
    """Format 1's trees had plain gain and rates, and its regressors had classifiers' settings."""
    if document.settings.get("prune") == "auto" and document.settings.get("ccp_alpha") is None:
        document.settings["smoothing"] = 0
        if document.algorithm == "cart":
            document.settings["split_selection"] = "gain"
    if get_objective(document.criterion).task == "regression":
        for name in ("class_weight", "max_purity", "confidence"):
            document.settings.pop(name, None)
    return document


def _migrate_quantiles(quantiles: tuple[float, ...], document: records.Document) -> Calibration:
    """Format 2 did not record how many rows were held out, so that follows from its validation."""
    row_count = sum(document.nodes[0].rows)
    if document.edits and 0 < (holdout := document.edits.holdout) < 1:
        row_count *= holdout / (1 - holdout)
    elif document.folds and document.folds.count == 1:
        row_count *= SINGLE_FOLD_SHARE
    return calibrate_from_quantiles(quantiles, float(round(min(row_count, 2.0**53))))


def _build_model(document: records.Document) -> Model:
    columns = [Column(**asdict(item)) for item in document.columns]
    target = Target(**asdict(document.target), task=get_objective(document.criterion).task)
    if survival := document.target.survival:
        target = replace(target, survival=Survival(**asdict(survival)))
    schema = Schema(tuple(columns), target, document.named, document.missing_words)
    tree, sizes = _build_tree(document.nodes, document, schema), _build_sizes(document, schema)
    settings: dict[str, Any] = dict(document.settings)
    for name in records.PAIRED_SETTINGS:
        if records.is_paired(pairs := settings.get(name)):
            settings[name] = {tuple(k) if isinstance(k, list) else k: v for k, v in pairs}
    return Model(
        tree=drop_untested_categories(tree) if sizes else tree,
        sizes=sizes,
        algorithm=document.algorithm,
        settings=settings,
        fingerprint=document.fingerprint,
        profiles=document.profiles,
        folds=Folds(**asdict(document.folds)) if document.folds else None,
        pruning_curve=_build_curve(document.pruning_curve),
        size_curve=_build_curve(document.size_curve),
        evaluation=_build_evaluation(document.evaluation) if document.evaluation else None,
        error_quantiles=document.calibration
        or _migrate_quantiles(document.error_quantiles, document),
        optimal=document.optimal,
        edits=_build_edits(document.edits) if document.edits else None,
        roles=ColumnRoles(**asdict(document.roles)) if document.roles else ColumnRoles(),
        validation=ValidationScheme(**asdict(document.validation)) if document.validation else None,
        provenance=document.provenance,
        release=document.release,
    )


def _build_tree(
    node_records: list[records.NodeRecord], document: records.Document, schema: Schema
) -> Tree:
    nodes = [_build_node(node, schema.target) for node in node_records]
    for node, record in zip(nodes, node_records, strict=True):
        node.children = [nodes[child] for child in record.split.children] if record.split else []
    return replace(
        assemble_tree(nodes[0], schema, document.criterion, blends=document.blends),
        value=np.array([node.value for node in node_records]),
        center=np.array([node.median or 0.0 for node in node_records]),
        loss=np.array([node.loss or 0.0 for node in node_records]),
        effective_size=_make_optional_array([node.effective_size for node in node_records]),
        frequency=_make_optional_array([node.frequency for node in node_records]),
        curves={n.id: SurvivalCurve(**asdict(n.curve)) for n in node_records if n.curve} or None,
        smoothing=document.smoothing,
        is_distilled=document.taught,
        edited_nodes=frozenset(
            node.id for node in node_records if node.split and node.split.by_hand
        ),
    )


def _make_optional_array(amounts: list[float | None]) -> Floats | None:
    return None if None in amounts else np.array(amounts)


def _build_sizes(document: records.Document, schema: Schema) -> Sizes | None:
    if (sizes := document.sizes) is None:
        return None
    alpha = np.full(len(sizes.nodes), -np.inf)
    alpha[sizes.order] = -np.arange(len(sizes.order))
    trees = NestedTrees.from_alphas(_build_tree(sizes.nodes, document, schema), alpha)
    migrated = tuple(_migrate_quantiles(item, document) for item in sizes.error_quantiles)
    return Sizes(trees, sizes.profiles, sizes.calibration or migrated)


def _build_node(record: records.NodeRecord, target: Target) -> MutableNode:
    node = MutableNode(stop=Stop[(record.stop or "none").upper()], target_std=record.spread)
    node.split = _build_split(record.split) if record.split else None
    node.rows = np.array(record.rows)
    node.weights = node.rows if record.weights is None else np.array(record.weights)
    if target.is_regression:
        node.mean = record.value[0] if record.mean is None else record.mean
    return node


def _build_split(split: records.SplitRecord) -> Split:
    threshold = split.threshold or 0.0
    return Split(
        feature=split.column,
        test=Test[split.test.upper()],
        n_branches=len(split.children),
        threshold=float(threshold) if isinstance(threshold, str) else threshold,
        routes={code: b for b, codes in enumerate(split.categories or ()) for code in codes},
        missing_branch=split.missing_branch,
        unseen_branch=split.unseen_branch or 0,
    )


def _build_curve(curve: records.CurveRecord | None) -> PruningCurve | None:
    if curve is None:
        return None
    lists = curve.alpha, curve.training, curve.validation, curve.validation_error
    alpha, training, validation, error = (_replace_nulls(*figures) for figures in lists)
    return PruningCurve(
        curve.metric, curve.leaves, alpha, training, validation, error, curve.chosen, curve.ceiling
    )


def _build_evaluation(record: records.EvaluationRecord) -> Evaluation:
    fields = asdict(record)
    for name in ("metrics", "optimistic_metrics"):
        fields[name] = tuple(
            Metric(
                item.name,
                *_replace_nulls(item.tree, item.baseline, item.spread, item.low, item.high),
            )
            for item in fields[name]
        )
    fields["classes"] = tuple(
        ClassScore(item.label, item.rows, *_replace_nulls(item.precision, item.recall))
        for item in record.classes
    )
    fields["confusion"] = None if record.confusion is None else np.array(record.confusion)
    fields["folds"] = Folds(**asdict(record.folds)) if record.folds else None
    return Evaluation(**fields)


def _build_edits(record: records.EditsRecord) -> EditHistory:
    steps = tuple(Edit(**asdict(step)) for step in record.steps)
    rule = HoldoutRule(**asdict(record.rule)) if record.rule else None
    return EditHistory(record.start, record.holdout, steps, rule, record.fingerprint)


def _replace_nulls(*figures: records.OptionalFloat) -> tuple[float, ...]:
    return tuple(math.nan if figure is None else figure for figure in figures)
