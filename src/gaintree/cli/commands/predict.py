"""`gaintree predict`: append predictions to the rows of a file, one batch at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from gaintree._util.text import format_count
from gaintree._util.typing import Floats
from gaintree.cli.inputs import read_tree_batches
from gaintree.cli.options import (
    Adverse,
    DataPath,
    InputOptions,
    ModelPath,
    Reasons,
    make_flag,
    make_output_option,
    resolve_output,
)
from gaintree.cli.output import print_info, print_json, print_json_records, print_warning
from gaintree.errors import SettingError
from gaintree.explain.reason_codes import get_reason_codes, spread_reasons
from gaintree.io import Batch, open_writer
from gaintree.model import Model
from gaintree.model.read import read_model
from gaintree.schema import UNSEEN
from gaintree.table import Rows, conform_rows
from gaintree.table.targets import read_optional_exposure
from gaintree.tree import Tree
from gaintree.tree.predict import apply, compute_leaf_fractions, predict_survival, predict_values

MAX_EXAMPLES = 3


class UnseenCategoryCounter:
    """A running count of the rows with a category that training never saw."""

    def __init__(self) -> None:
        self.n_rows_with_unseen = 0  # in a column that the tree tests anywhere
        self.n_rows_tested = 0  # in a column that the tree tests on the row's own path
        self.examples: dict[str, list[str]] = defaultdict(list)

    def add_batch(self, tree: Tree, rows: Rows, frame: pl.DataFrame) -> None:
        has_unseen, is_tested = np.zeros((2, rows.n_rows), bool)
        for feature in tree.features_used:
            column = tree.schema.columns[feature]
            if not column.categories:
                continue
            unseen_rows = np.flatnonzero(rows.column(feature).data == UNSEEN)
            if len(unseen_rows):
                row, leaf, _ = compute_leaf_fractions(tree, rows.take(unseen_rows))
                has_unseen[unseen_rows] = True
                is_tested[
                    unseen_rows[row[tree.find_descendants(tree.feature == feature)[leaf]]]
                ] = True
                values = frame[column.name].gather(unseen_rows).unique(maintain_order=True)
                examples = dict.fromkeys([*self.examples[column.name], *values[: MAX_EXAMPLES + 1]])
                self.examples[column.name] = list(examples)[: MAX_EXAMPLES + 1]
        self.n_rows_with_unseen += int(has_unseen.sum())
        self.n_rows_tested += int(is_tested.sum())

    def print_summary(self) -> None:
        if not self.n_rows_with_unseen:
            return
        examples = "; ".join(
            f"{name}: {', '.join(map(repr, values[:MAX_EXAMPLES]))}"
            + (", ..." if len(values) > MAX_EXAMPLES else "")
            for name, values in self.examples.items()
        )
        is_partly_tested = self.n_rows_tested < self.n_rows_with_unseen
        tested = f"Of those, {self.n_rows_tested:,} met a test on it. " if is_partly_tested else ""
        print_warning(
            f"{format_count(self.n_rows_with_unseen, 'row')} had an unseen category, one that was "
            f"not in training ({examples}). {tested}"
            "At a test, such a value follows the heaviest branch."
        )


class Predictor:
    """Appends the predictions to each batch, and counts the rows."""

    def __init__(
        self,
        model: Model,
        level: float | None = None,
        n_reasons: int = 0,
        adverse: str | None = None,
        times: Sequence[float] = (),
    ) -> None:
        self.model = model
        self.tree = model.tree
        self.level = level
        self.n_reasons = n_reasons
        self.adverse = adverse
        self.times = times
        if times and not self.tree.curves:
            raise SettingError("--at is for a survival tree.")
        self.n_rows = 0
        self.unseen = UnseenCategoryCounter()
        self.lacks_exposure = False
        self._names: list[str] = []

    def predict_batches(self, batches: Iterable[Batch], *, typed: bool) -> Iterator[pl.DataFrame]:
        """Yield each batch's columns, as text or `typed`, followed by the predictions."""
        for batch in batches:
            input_frame = batch.values if typed else batch.cells
            rows = conform_rows(batch.typed, self.tree.schema, self.tree.features_used)
            self.n_rows += rows.n_rows
            self.unseen.add_batch(self.tree, rows, batch.typed)
            predictions = _predict_columns(self.tree, rows)
            if self.level is not None:
                bounds = self.model.predict_intervals(rows, self.level, self._read_exposure(batch))
                predictions += map(pl.Series, ("low", "high"), bounds.T, strict=True)
            if self.times:
                curves = predict_survival(self.tree, apply(self.tree, rows), np.array(self.times))
                predictions += map(
                    pl.Series, (f"survival_{t:g}" for t in self.times), curves.T, strict=True
                )
            if self.n_reasons:
                reason_codes = get_reason_codes(self.tree, rows, self.n_reasons, self.adverse)
                predictions += spread_reasons(reason_codes, rows.n_rows, self.n_reasons)
            self._names = self._names or _make_unique_names(
                [column.name for column in predictions], input_frame.columns
            )
            yield input_frame.hstack(
                list(map(pl.Series.alias, predictions, self._names, strict=True))
            )

    def _read_exposure(self, batch: Batch) -> Floats | None:
        target = self.tree.schema.target
        if not target.exposure:
            return None
        if (column := batch.read_column(target.exposure)) is None:
            self.lacks_exposure = True
            return None
        first_row = self.n_rows - len(column) + 1
        return read_optional_exposure(column.to_frame(), target, column, first_row)


def run_command(
    model_path: ModelPath,
    data: DataPath,
    input_options: InputOptions,
    output: Annotated[
        Path | None,
        make_output_option(
            "A .csv, .tsv, .parquet, .xlsx or .jsonl file; by default, CSV on stdout."
        ),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="Add a range that holds this share of values: 0.9."),
    ] = None,
    at: Annotated[
        list[float] | None,
        typer.Option(metavar="TIME", help="Add the chance of surviving this long; repeatable."),
    ] = None,
    reasons: Reasons = 0,
    adverse: Adverse = None,
    as_json: Annotated[
        bool, make_flag("--json", "Print the rows as JSON; with -o, a summary.")
    ] = False,
) -> None:
    output = resolve_output(output, model=model_path, data=data)
    predictor = Predictor(read_model(model_path), interval, reasons, adverse, at or ())
    batches = read_tree_batches(predictor.tree, data, input_options)
    if as_json and not output:
        print_json_records(predictor.predict_batches(batches, typed=True))
    else:
        with open_writer(output) as writer:
            for frame in predictor.predict_batches(batches, typed=writer.keeps_types):
                writer.write(frame)
    predictor.unseen.print_summary()
    if predictor.lacks_exposure:
        print_info(
            f"The file has no column {predictor.tree.schema.target.exposure!r}, so the intervals "
            "hold over training's exposures, and not for each row's own."
        )
    if output:
        print_info(f"Wrote {format_count(predictor.n_rows, 'row')} to {output}.")
    if output and as_json:
        print_json(
            {
                "output": str(output),
                "rows": predictor.n_rows,
                "rows_with_unseen_category": predictor.unseen.n_rows_with_unseen,
                "rows_tested_on_unseen_category": predictor.unseen.n_rows_tested,
            }
        )


def _predict_columns(tree: Tree, rows: Rows) -> list[pl.Series]:
    target = tree.schema.target
    leaves = apply(tree, rows)
    values = predict_values(tree, rows) if tree.blends else tree.value.take(leaves, axis=0)
    if tree.curves:
        medians = np.full(tree.n_nodes, np.nan)
        medians[list(tree.curves)] = [curve.median for curve in tree.curves.values()]
        median = pl.Series("median", medians[leaves], nan_to_null=True)
        return [pl.Series("prediction", values[:, 0]), pl.Series("leaf", leaves), median]
    if target.is_regression:
        return [pl.Series("prediction", values[:, 0]), pl.Series("leaf", leaves)]
    labels = tree.choose_classes(values) if tree.blends else tree.label[leaves]
    return [
        pl.Series("prediction", target.classes).gather(labels),
        pl.Series("leaf", leaves),
        *(pl.Series(f"probability_{c}", values[:, k]) for k, c in enumerate(target.classes)),
    ]


def _make_unique_names(requested_names: list[str], input_names: list[str]) -> list[str]:
    """Return `requested_names`, with a numeric suffix on those that `input_names` has."""
    used_names = set(input_names)
    names = []
    for name in requested_names:
        numbered = (f"{name}_{number}" for number in count(2))
        names.append(
            next(n for n in numbered if n not in used_names) if name in used_names else name
        )
        used_names.add(names[-1])
    if renamed := [new for old, new in zip(requested_names, names, strict=True) if new != old]:
        print_warning(
            f"The file already has columns of our names, so ours are: {', '.join(renamed)}."
        )
    return names
