"""The arguments and options that commands share, and the validation of their paths.

A command takes a group by annotating one parameter with its class: `input_options: InputOptions`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gaintree._util.locations import is_dataset, is_url, list_dataset_files
from gaintree.errors import SettingError

type InputPath = str | Path | None

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (
    *WORKBOOK_SUFFIXES,
    *(".csv", ".tsv", ".tab", ".data", ".parquet", ".pq", ".jsonl", ".ndjson", ".arff", ".xlsb"),
    *(".sav", ".zsav", ".dta", ".sas7bdat", ".xpt", ".db", ".sqlite", ".sqlite3", ".duckdb"),
)
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")


def check_inputs(*paths: InputPath) -> None:
    """Raise `FileNotFoundError` for the first of `paths` that does not exist."""
    for path in paths:
        if path and str(path) != "-" and not is_url(str(path)) and not is_dataset(str(path)):
            Path(path).expanduser().stat()


def check_output(output: Path | None, **inputs: InputPath) -> None:
    """Raise if `output` is not a writable path, or is the same file as one of `inputs`."""
    if output is None:
        return
    if str(output) == "-":
        raise SettingError("This result cannot go to stdout. Name a file for it.")
    if output.is_dir() or not output.parent.is_dir():
        raise SettingError(f"Cannot write {output}: name a file in a directory that exists.")
    for description, path in inputs.items():
        location = str(path or "")
        if not output.is_file() or is_url(location):
            continue
        files = (
            list_dataset_files(location) if is_dataset(location) else [Path(location).expanduser()]
        )
        if any(file.is_file() and output.samefile(file) for file in files):
            raise SettingError(
                f"Writing to {output} would destroy the {description.replace('_', ' ')}. "
                "Name another file."
            )


def resolve_output(output: Path | None, **inputs: InputPath) -> Path | None:
    """Return `output` after `check_output`, or None if it means stdout."""
    output = None if str(output) == "-" else output
    check_output(output, **inputs)
    return output


def check_not_table_suffix(output: Path | None, description: str, suffix: str) -> None:
    """Raise if `output` has a table's suffix: `fit a.csv -o b.csv` would overwrite data."""
    if (
        output
        and (uncompressed := strip_compression_suffix(output)).suffix.lower() in TABLE_SUFFIXES
    ):
        raise SettingError(
            f"{output.name} is a name for a table, but {description} is not one. Name another "
            f"file, such as {uncompressed.stem}{suffix}."
        )


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSION_SUFFIXES else path


# Headings whose options only `--help-all` describes.
FINE_TUNING, OTHER_ALGORITHMS, LARGE_TABLES = ADVANCED_PANELS = (
    "Fine tuning",
    "C4.5, auto and optimal",
    "Tables larger than memory",
)


def make_option(panel: str, help: str, *names: str, **kwargs: Any) -> Any:
    """Return an option that `--help` lists under the heading `panel`."""
    return typer.Option(*names, help=help, rich_help_panel=panel, **kwargs)


def make_flag(name: str, help: str, panel: str | None = None, **kwargs: Any) -> Any:
    """Return a boolean option. Without the empty metavar, `--help` would show `<bool>`."""
    return typer.Option(name, help=help, rich_help_panel=panel, metavar="", **kwargs)


def make_output_option(help: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=help)


def _make_input_option(help: str, metavar: str) -> Any:
    return make_option("Reading the file", help, metavar=metavar)


def make_column_option(help: str, *names: str) -> Any:
    return make_option("Columns", help, *names, metavar="COLUMN")


def _make_result_option(help: str, *names: str, metavar: str) -> Any:
    return make_option("Results", help, *names, metavar=metavar)


TEST_SHEET_HELP = "The sheet of --test; by default, that of --sheet."
TestTable = Annotated[
    str | None, _make_input_option("The database table of --test; by default, --table.", "NAME")
]
TestQuery = Annotated[
    str | None, _make_input_option("The query of --test; by default, --query.", "SQL")
]

DataPath = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, Excel, Parquet, JSON, ARFF, SPSS, Stata or SAS file, a directory or "
        "pattern of them, a database file or URL, or - for stdin.",
    ),
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit -o wrote.")]
AsJson = Annotated[bool, make_flag("--json", "Print the result as JSON.")]
TablePath = Annotated[
    Path | None, make_output_option("Write a .csv, .tsv, .parquet, .xlsx or .jsonl file.")
]
PlotPath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw it on the tree: .svg, .png or .pdf.")
]
Positive = Annotated[
    str | None, typer.Option(metavar="CLASS", help="The class to follow; by default the model's.")
]
Reasons = Annotated[
    int, typer.Option(min=0, metavar="N", help="Add up to N reason codes for each row.")
]
Adverse = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS", help="The class of --reasons; by default the positive one. Or high or low."
    ),
]
By = Annotated[str | None, make_column_option("Also score each group of this column.")]
Selected = Annotated[
    str | None,
    typer.Option(metavar="CLASS", help="The class of --by's selection rate; by default positive."),
]
Weight = Annotated[str | None, make_column_option("The column that holds each row's weight.")]


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Overrides of the detected file format, dialect and notation."""

    format: Annotated[
        str | None, _make_input_option("Such as csv, excel, parquet or jsonl.", "FORMAT")
    ] = None
    sheet: Annotated[
        str | None, _make_input_option("A workbook's sheet, by name or number.", "SHEET")
    ] = None
    table: Annotated[str | None, _make_input_option("A database's table or view.", "NAME")] = None
    query: Annotated[str | None, _make_input_option("A SELECT to run on the database.", "SQL")] = (
        None
    )
    separator: Annotated[str | None, _make_input_option("The field delimiter.", "CHAR")] = None
    encoding: Annotated[str | None, _make_input_option("Such as utf-8 or cp1252.", "NAME")] = None
    header_row: Annotated[
        int | None, _make_input_option("The row of the names; 0 for none.", "ROW")
    ] = None
    decimal: Annotated[str | None, _make_input_option("The decimal mark: . or ,", "CHAR")] = None
    date_order: Annotated[str | None, _make_input_option("dmy, mdy or ymd.", "ORDER")] = None
    missing_value: Annotated[
        list[str] | None, _make_input_option("A word that means missing; repeatable.", "WORD")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The roles and types of the columns of a training file."""

    target: Annotated[str, make_column_option("The column to predict.", "--target", "-t")] = ""
    duration: Annotated[
        str | None, make_column_option("For a survival tree: the time to the event or censoring.")
    ] = None
    event: Annotated[
        str | None, make_column_option("For a survival tree: whether the event happened.")
    ] = None
    event_value: Annotated[
        str | None, make_option("Columns", "The code of an event, if not 1.", metavar="CODE")
    ] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        make_option(
            "Columns",
            "classification or regression; by default, the target decides.",
            metavar="TASK",
        ),
    ] = None
    weight: Weight = None
    exposure: Annotated[
        str | None, make_column_option("Learn a rate: the target per unit of this.")
    ] = None
    ignore: Annotated[
        list[str] | None, make_column_option("Leave out. Repeat the option, or list a,b.")
    ] = None
    keep: Annotated[
        list[str] | None, make_column_option("Use an identifier, or --time, to predict.")
    ] = None
    categorical: Annotated[
        list[str] | None, make_column_option("Read as categories, not numbers.")
    ] = None
    numeric: Annotated[list[str] | None, make_column_option("Read as numbers, not as codes.")] = (
        None
    )
    ordered: Annotated[
        list[str] | None,
        make_option(
            "Columns", "Categories in order: band=low,mid,high; repeatable.", metavar="ORDER"
        ),
    ] = None
    group: Annotated[
        str | None, make_column_option("Keep rows with one value together in the folds.")
    ] = None
    time: Annotated[
        str | None, make_column_option("Score on the latest rows by this; never split on it.")
    ] = None

    def __post_init__(self) -> None:
        """A survival tree reads its event as the target, and its duration as the exposure."""
        if not (self.duration or self.event or self.event_value):
            return
        if not (self.duration and self.event):
            raise SettingError("A survival tree needs both --duration COLUMN and --event COLUMN.")
        if (self.target or self.event, self.exposure or self.duration) != (
            self.event,
            self.duration,
        ):
            raise SettingError("--duration and --event take the place of --target and --exposure.")
        vars(self).update(target=self.event, exposure=self.duration)


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """The target and role columns of a labelled file, if not named as in training."""

    target: Annotated[
        str | None, make_column_option("The labels, if not named as in training.", "--target", "-t")
    ] = None
    weight: Annotated[
        str | None, make_column_option("The weights, if not named as in training.")
    ] = None
    exposure: Annotated[str | None, make_column_option("The exposure, likewise.")] = None
    group: Annotated[str | None, make_column_option("The groups, likewise.")] = None
    time: Annotated[str | None, make_column_option("The time, likewise.")] = None


@dataclass(frozen=True, kw_only=True)
class ResultOptions:
    """The outputs and the validation of `fit`."""

    output: Annotated[
        Path | None,
        _make_result_option("Save the model, as JSON.", "--output", "-o", metavar="MODEL"),
    ] = None
    cv: Annotated[
        int,
        _make_result_option(
            "Folds, for the score and for pruning; 0 skips the score.", metavar="N"
        ),
    ] = 5
    test: Annotated[
        str | None,
        _make_result_option("Score on this file instead of by cross-validation.", metavar="FILE"),
    ] = None
    test_sheet: Annotated[str | None, _make_result_option(TEST_SHEET_HELP, metavar="SHEET")] = None
    test_table: TestTable = None
    test_query: TestQuery = None
    show_work: Annotated[bool, make_flag("--show-work", "Print why each split won.", "Results")] = (
        False
    )
    handout: Annotated[
        Path | None,
        _make_result_option("Write that explanation as Markdown with LaTeX.", metavar="FILE"),
    ] = None
    show_all: Annotated[
        bool, make_flag("--all", "Never shorten the tree or the explanation.", "Results")
    ] = False
    as_json: Annotated[bool, make_flag("--json", "Print the result as JSON.", "Results")] = False
