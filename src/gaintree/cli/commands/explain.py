"""`gaintree explain`: print the decision path of each row of a file."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from gaintree._util.text import format_count, make_printable
from gaintree.cli.inputs import read_tree_batches
from gaintree.cli.options import (
    AsJson,
    DataPath,
    InputOptions,
    ModelPath,
    TablePath,
    make_flag,
    resolve_output,
)
from gaintree.cli.output import print_json_records, print_result, write_frames
from gaintree.errors import SettingError
from gaintree.explain.counterfactuals import find_counterfactuals
from gaintree.explain.decision_paths import explain_rows
from gaintree.explain.shapley import compute_expected_value, compute_shap_values
from gaintree.io import Batch, match_column
from gaintree.model.read import read_model
from gaintree.table import conform_rows
from gaintree.tree import Tree
from gaintree.tree.conditions import format_category, parse_number
from gaintree.tree.predict import predict_values
from gaintree.tree.text import format_mean

BATCH_ROWS = 2**12  # bounds the latency of the first output, and SHAP's memory
MAX_SHAP_TERMS = 6  # SHAP values in a line of text


def run_command(
    model_path: ModelPath,
    data: DataPath,
    input_options: InputOptions,
    row: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Only this data row, counted from 1; repeatable."),
    ] = None,
    shap: Annotated[bool, make_flag("--shap", "Add each column's part in the prediction.")] = False,
    counterfactual: Annotated[
        bool, make_flag("--counterfactual", "Give the smallest change to another prediction.")
    ] = False,
    to: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The class or number that it must reach.")
    ] = None,
    immutable: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column that it must not change; repeatable."),
    ] = None,
    output: TablePath = None,
    as_json: AsJson = False,
) -> None:
    model = read_model(model_path)
    tree = model.tree
    batches = _select_rows(read_tree_batches(tree, data, input_options), row)
    if counterfactual or to or immutable:
        goal = _parse_goal(tree, to)
        fixed = [match_column(name, tree.schema.names) for name in immutable or ()]
        frames = (
            find_counterfactuals(model, X, goal, fixed).with_columns(
                row=pl.lit(row_numbers).gather(pl.col("row"))
            )
            for row_numbers, X in batches
        )
        format_frame = _format_counterfactuals
    else:
        frames = (
            _explain_batch(tree, X, shap=shap).with_columns(row=row_numbers)
            for row_numbers, X in batches
        )
        format_frame = _format_explanations
    if output:
        output = resolve_output(output, model=model_path, data=data)
        write_frames((frame.drop("tests", strict=False) for frame in frames), output, "row")
    elif as_json:
        print_json_records(frames)
    else:
        for frame in frames:
            if texts := list(format_frame(tree, frame)):
                print_result("\n".join(texts))  # once per batch, since each call flushes


def _parse_goal(tree: Tree, text: str | None) -> str | float | None:
    if text is None or not tree.schema.target.is_regression:
        return text
    try:
        return parse_number(text)
    except ValueError:
        raise SettingError(f"--to must be a number, as the target is one, not {text!r}.") from None


def _format_counterfactuals(tree: Tree, frame: pl.DataFrame) -> Iterator[str]:
    def format_cell(value: str | float | None) -> str:
        return "missing" if value is None else format_category(value)

    for row, records in groupby(frame.iter_rows(named=True), itemgetter("row")):
        first, *others = records
        if first["note"]:
            yield f"Row {row:,}: {first['note']}\n"
            continue
        value = first["prediction"]
        goal = format_mean(value, tree) if tree.schema.target.is_regression else format_cell(value)
        changes = [
            f"{change['feature']}: {format_cell(change['value'])} → "
            f"{format_cell(change['new_value'])}"
            for change in (first, *others)
        ]
        yield "\n  ".join([f"Row {row:,}: to get {goal}, at leaf {first['leaf']}", *changes]) + "\n"


def _format_explanations(tree: Tree, frame: pl.DataFrame) -> Iterator[str]:
    return (_format_explanation(tree, record) for record in frame.iter_rows(named=True))


def _select_rows(
    batches: Iterable[Batch], requested_rows: list[int] | None
) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
    """Yield the requested rows in batches, with their numbers. Stop reading after the last."""
    n_read, last_row = 0, max(requested_rows) if requested_rows else None
    requested_set = set(requested_rows or ())
    for batch in batches:
        for start in range(0, len(batch.cells) or 1, BATCH_ROWS):
            X = batch.typed.slice(start, BATCH_ROWS)
            row_numbers = pl.int_range(n_read + 1, n_read + len(X) + 1, eager=True)
            indices = [
                index
                for index, number in enumerate(row_numbers)
                if not requested_rows or number in requested_set
            ]
            yield row_numbers.gather(indices), X[indices, :]
            n_read += len(X)
        if last_row and last_row <= n_read:
            return
    if last_row:
        raise SettingError(
            f"There is no row {last_row:,}: the file has {format_count(n_read, 'data row')}."
        )


def _explain_batch(tree: Tree, X: pl.DataFrame, *, shap: bool) -> pl.DataFrame:
    """Return the decision paths and, with `shap`, the SHAP values of the predicted output."""
    frame = explain_rows(tree, X)
    if not shap:
        return frame
    rows, is_number = (
        conform_rows(X, tree.schema, tree.features_used),
        tree.schema.target.is_regression,
    )
    outputs = (
        np.zeros(len(X), int) if is_number else tree.choose_classes(predict_values(tree, rows))
    )
    contributions = compute_shap_values(tree, rows)[np.arange(len(X)), :, outputs]
    columns = [
        pl.Series(f"shap_{tree.schema.names[j]}", contributions[:, j]) for j in tree.features_used
    ]
    return frame.hstack(
        [pl.Series("expected_value", compute_expected_value(tree)[outputs]), *columns]
    )


def _format_explanation(tree: Tree, row: dict[str, Any]) -> str:
    if tree.schema.target.is_regression:
        prediction = format_mean(row["prediction"], tree)
    else:
        prediction = f"{format_category(row['prediction'])}, probability {row['probability']:.3g}"
    is_blended = len(row.get("leaves", ())) > 1
    evidence = row["evidence"] if is_blended else f"leaf {row['leaf']}: {row['evidence']}"
    lines = [*row["tests"], f"→ {evidence}"]
    if "expected_value" in row:
        lines.append(_format_shap_values(tree, row))
    return "\n  ".join([f"Row {row['row']:,}: {prediction}", *lines]) + "\n"


def _format_shap_values(tree: Tree, row: dict[str, Any]) -> str:
    contributions = [
        (row[f"shap_{tree.schema.names[j]}"], tree.schema.names[j]) for j in tree.features_used
    ]
    contributions.sort(key=lambda contribution: -abs(contribution[0]))
    if len(contributions) > MAX_SHAP_TERMS:
        contributions[MAX_SHAP_TERMS:] = [
            (
                sum(contribution for contribution, _ in contributions[MAX_SHAP_TERMS:]),
                "the other columns",
            )
        ]

    def format_number(value: float) -> str:
        return format_mean(value, tree) if tree.schema.target.is_regression else f"{value:.3f}"

    terms = [
        f"{make_printable(name)} {'+' if contribution >= 0 else ''}{format_number(contribution)}"
        for contribution, name in contributions
    ]
    return ", ".join([f"SHAP: base {format_number(row['expected_value'])}", *terms])
