"""`gaintree export`: generate an export, check it, and only then write it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import polars as pl
import typer

from gaintree._util.atomic import write_atomically
from gaintree._util.text import format_count
from gaintree.cli.inputs import read_tree_batches
from gaintree.cli.options import (
    Adverse,
    AsJson,
    InputOptions,
    ModelPath,
    Reasons,
    check_not_table_suffix,
    make_flag,
    make_option,
    make_output_option,
    resolve_output,
)
from gaintree.cli.output import print_info, print_json, print_result, print_warning
from gaintree.errors import ExportError, SettingError
from gaintree.export import EXPORTERS
from gaintree.export.check import Runner, find_differing_rows
from gaintree.io.source import is_database
from gaintree.model.read import read_model
from gaintree.tree import Tree

ExportFormat = Literal[*EXPORTERS]  # type: ignore[valid-type]


@dataclass(frozen=True, kw_only=True)
class CheckInputOptions(InputOptions):
    """The input options of `--check`, without `--format` and `--table`, which are the export's."""

    format: ClassVar[None] = None  # type: ignore[misc]
    table: ClassVar[None] = None  # type: ignore[misc]


def run_command(
    model_path: ModelPath,
    input_options: CheckInputOptions,
    format: Annotated[
        ExportFormat | None,
        typer.Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help=f"{', '.join(EXPORTERS)}; by default, -o or --dialect decides.",
        ),
    ] = None,
    output: Annotated[Path | None, make_output_option("By default, stdout.")] = None,
    check: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Run the export on these rows; count those that differ."),
    ] = None,
    dialect: Annotated[
        str | None,
        make_option(
            "SQL",
            "duckdb (the default), sqlite, postgres, mysql, sqlserver, bigquery, snowflake or "
            "spark.",
            metavar="NAME",
        ),
    ] = None,
    table: Annotated[
        str | None,
        make_option(
            "SQL",
            "The table that the SQL reads (by default, data), or --check does.",
            metavar="NAME",
        ),
    ] = None,
    reasons: Reasons = 0,
    adverse: Adverse = None,
    tested_only: Annotated[
        bool, make_flag("--tested-only", "Inputs only for the columns that the tree tests.", "ONNX")
    ] = False,
    rows: Annotated[
        str | None, make_option("Excel", "Rows to fill the workbook with.", metavar="DATA")
    ] = None,
    as_json: AsJson = False,
) -> None:
    output = resolve_output(output, model=model_path, rows_to_check=check, data=rows)
    values = {"table": table, "dialect": dialect, "reasons": reasons, "adverse": adverse}
    values |= {"tested_only": tested_only, "rows": rows}
    options: dict[str, Any] = {name: value for name, value in values.items() if value}
    check_table = table if is_database(check or rows) and not input_options.query else None
    check_options = InputOptions(**vars(input_options), table=check_table)
    format = format or _infer_format(output, options)
    if check_table and "table" not in EXPORTERS[format].options:
        del options["table"]
    _validate_options(format, output, check, options)
    exporter = EXPORTERS[format]
    module = import_module(exporter.module)
    tree = read_model(model_path).tree
    if rows:
        batches = read_tree_batches(tree, rows, check_options, keep_totals=False)
        options["rows"] = pl.concat((batch.typed for batch in batches), how="vertical_relaxed")
    content = module.export_bytes(tree, **options)
    is_printed = not output and exporter.is_text
    result: dict[str, object] = {"format": format, "output": output and str(output)}
    if check:
        runner = module.make_runner(tree, content, **options)
        n_rows, differing_rows = _check_export(tree, runner, check, check_options)
        result |= {"rows": n_rows, "rows_differing": len(differing_rows)}
        summary = (
            f"{len(differing_rows):,} of {format_count(n_rows, 'row')} differ from the model's "
            "answers."
        )
        if differing_rows:
            if as_json:
                print_json({**result, "output": None})
            raise ExportError(
                f"{summary} The first is data row {differing_rows[0] + 1:,}. Nothing was written."
            )
        (print_info if is_printed or as_json else print_result)(summary)
    if tree.schema.missing_markers and exporter.predicts:
        markers = ", ".join(map(repr, tree.schema.missing_markers))
        print_warning(
            f"The training file marked missing values with {markers}. Give the export nulls "
            "instead."
        )
    if output:
        with write_atomically(output) as temporary_path:
            temporary_path.write_bytes(content)
        print_info(f"Wrote {output}.")
    if as_json:
        print_json(result | ({"export": content.decode()} if is_printed else {}))
    elif is_printed:
        _print_export(content)


def _infer_format(output: Path | None, options: Mapping[str, str]) -> str:
    """Return the format that the suffix of `output` implies, or else the one that has `options`."""
    suffix = output.suffix.lower() if output else None
    formats = [name for name, exporter in EXPORTERS.items() if suffix in exporter.suffixes]
    formats += [name for name, exporter in EXPORTERS.items() if options.keys() & exporter.options]
    if not formats:
        raise SettingError(f"Choose an export with --format: {', '.join(EXPORTERS)}.")
    return formats[0]


def _validate_options(
    format: str, output: Path | None, check_path: str | None, options: Mapping[str, str]
) -> None:
    exporter = EXPORTERS[format]
    suffix = exporter.suffixes[0]
    if not output or output.suffix.lower() not in exporter.suffixes:
        check_not_table_suffix(output, "an export", suffix)
    elif format == "excel" and output.is_file():  # it may be a table, or have rows typed into it
        raise SettingError(f"{output} exists, and may hold data. Delete it, or name another file.")
    for name in options:
        if name not in exporter.options:
            raise SettingError(
                f"--{name.replace('_', '-')} is for --format {_infer_format(None, {name: ''})}."
            )
    if not exporter.is_text and not (output or check_path):
        raise SettingError(f"--format {format} is binary, and needs a file: -o model{suffix}")
    if check_path and not exporter.predicts:
        raise SettingError(f"--format {format} does not predict, so --check has nothing to run.")
    if check_path and not exporter.is_runnable:
        raise SettingError(
            f"--check cannot run --format {format}. Compare its results with those of gaintree "
            f"predict."
        )


def _check_export(
    tree: Tree, runner: Runner, path: str, input_options: InputOptions
) -> tuple[int, list[int]]:
    """Return the number of rows in the file, and the indices of those that differ."""
    n_rows = 0
    differing_rows = []
    for batch in read_tree_batches(tree, path, input_options):
        batch_indices = find_differing_rows(tree, batch.typed, runner(batch.typed))
        differing_rows += (n_rows + batch_indices).tolist()
        n_rows += len(batch.typed)
    if not n_rows:
        raise ExportError("The file has no rows, so nothing was checked.")
    return n_rows, differing_rows


def _print_export(content: bytes) -> None:
    """Write `content` unchanged, except to a terminal, where control characters are escaped."""
    if sys.stdout.isatty():
        print_result(content.decode().rstrip("\n"))
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
