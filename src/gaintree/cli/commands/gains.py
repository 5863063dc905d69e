"""`gaintree gains`: rank the columns by gain, or show the gain curve of one."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import polars as pl
import typer

from gaintree._util.text import format_count, format_table
from gaintree.cli.options import (
    AsJson,
    ColumnOptions,
    DataPath,
    InputOptions,
    make_flag,
    make_output_option,
    resolve_output,
)
from gaintree.cli.output import print_info, print_json_records, print_paragraph, print_result
from gaintree.cli.training import read_training
from gaintree.errors import SettingError
from gaintree.explain.curve import GainCurveData, compute_category_gains, compute_gain_curve
from gaintree.explain.split_explanation.render import format_impurity
from gaintree.io import match_column, open_writer
from gaintree.measures.ranking import rank_columns
from gaintree.objectives import get_default_objective
from gaintree.objectives.classification import Entropy
from gaintree.table import Table
from gaintree.tree.conditions import format_category
from gaintree.tree.text import format_rate

MAX_LINES = 30  # of a curve or a list of values, unless all are asked for
BAR_WIDTH = 20  # characters, for the highest gain
PLOT_SUFFIXES = (".svg", ".png", ".pdf")


class GainReport(NamedTuple):
    """The complete table, and its formatted, possibly truncated text."""

    frame: pl.DataFrame
    table_text: str
    footer: str = ""
    curve: GainCurveData | None = None


def run_command(
    data: DataPath,
    column_options: ColumnOptions,
    input_options: InputOptions,
    feature: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Show this column's gain at each threshold or value."),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The curve's class; else 1, true, yes or the rarest."),
    ] = None,
    by: Annotated[
        Literal["gain", "gain_ratio"], typer.Option(help="What the columns are ranked by.")
    ] = "gain",
    output: Annotated[
        Path | None,
        make_output_option(
            "Write the table (.csv, .xlsx, ...), or draw the curve (.svg, .png, .pdf)."
        ),
    ] = None,
    show_all: Annotated[bool, make_flag("--all", "Never shorten a long curve.")] = False,
    as_json: AsJson = False,
) -> None:
    resolve_output(output, data=data)
    if feature is None and positive is not None:
        raise SettingError("--positive applies to a gain curve. Name its column with --feature.")
    if feature is not None:  # never exclude the requested column as an identifier
        column_options = replace(column_options, keep=[*(column_options.keep or ()), feature])
    training = read_training(data, input_options, column_options)
    table = training.build_table()
    training.print_omissions(table)
    criterion = get_default_objective(table.schema.target.task).name
    if feature is None:
        report = _make_ranking_report(table, criterion, by)
    else:
        report = _make_feature_report(table, criterion, feature, positive, show_all=show_all)
    _output_report(_format_heading(table), report, output, as_json=as_json)


def _output_report(heading: str, report: GainReport, output: Path | None, *, as_json: bool) -> None:
    if output and output.suffix.lower() in PLOT_SUFFIXES:
        if report.curve is None:
            raise SettingError("Only a curve can be drawn. Give --feature a number or date column.")
        from gaintree.report.plots.charts import plot_gain_curve

        plot_gain_curve(report.curve).save(output)
    elif output:
        with open_writer(output) as writer:
            writer.write(report.frame)
    if str(output) == "-":
        return
    if as_json:
        print_json_records([report.frame])
    else:
        print_paragraph(heading, bold=True)
        print_result(f"\n{report.table_text}\n")
        print_paragraph(report.footer)
    if output:
        print_info(f"Wrote {output}.")


def _make_ranking_report(table: Table, criterion: str, by: str) -> GainReport:
    format_gain = partial(format_impurity, variance=_compute_variance(table))
    frame = rank_columns(table, criterion)
    fields = {"gain": "gain", "split info": "split_information", "gain ratio": "gain_ratio"}
    footer = "A column with many values gains much by chance; the gain ratio allows for that."
    if table.schema.target.is_regression:
        if by == "gain_ratio":
            raise SettingError(
                "A gain ratio needs classes. Drop --by, or add --task classification."
            )
        fields, footer = {"gain": "gain"}, "The gain is the variance that a split removes."
    elif by == "gain_ratio":
        frame = frame.sort(pl.col(by).round(12), descending=True, maintain_order=True)
    rows = [
        [
            row["feature"],
            *(format_gain(row[field]) for field in fields.values()),
            format_rate(row["explained"]),
            bar,
            row["test"] or "none: it has one value",
        ]
        for row, bar in zip(frame.iter_rows(named=True), _format_bars(frame[by]), strict=True)
    ]
    heading = ["column", *fields, "explained", "", "split"]
    lines = format_table([heading, *rows], "<" + ">" * (len(fields) + 1) + "<")
    return GainReport(frame, lines, footer)


def _make_feature_report(
    table: Table, criterion: str, name: str, positive: str | None, *, show_all: bool
) -> GainReport:
    name = match_column(name, [*table.schema.names, table.schema.target.name])
    if name not in table.schema.names:
        raise SettingError(f"{name!r} is the target. Give --feature one of the other columns.")
    feature, max_lines = table.schema.find_position(name), table.n_rows if show_all else MAX_LINES
    if not table.schema.columns[feature].is_category:
        target = table.schema.target
        label = positive and target.classes[target.find_class(positive, "--positive")]
        return _make_curve_report(
            table, compute_gain_curve(table, feature, criterion, label), max_lines
        )
    if positive is not None:
        raise SettingError(f"--positive applies to a curve, and {name!r} holds categories.")
    return _make_category_report(table, name, max_lines)


def _make_curve_report(table: Table, curve: GainCurveData, max_lines: int) -> GainReport:
    format_gain = partial(format_impurity, variance=_compute_variance(table))
    shown, name = curve.downsample(max_lines), curve.impurity_name
    rate = "mean" if curve.positive is None else format_category(curve.positive)
    format_target = "{:.5g}".format if curve.positive is None else format_rate
    rows = [
        [
            shown.format_test(i),
            *(f"{int(side[i]):,}" for side in (shown.rows_above, shown.rows_below)),
            *(format_target(side[i]) for side in (shown.rate_above, shown.rate_below)),
            *(format_gain(side[i]) for side in (shown.impurity_above, shown.impurity_below)),
            format_gain(shown.gain[i]),
            bar,
        ]
        for i, bar in enumerate(_format_bars(pl.Series(shown.gain)))
    ]
    sides = [f"{statistic} {side}" for statistic in ("rows", rate, name) for side in "TF"]
    lines = format_table([["test", *sides, "gain", ""], *rows], "<" + ">" * 7 + "<")
    footer = f"{curve.column.name} has no two values to cut between."
    if curve.best is not None:
        best = f"{curve.format_test(curve.best)}, with gain {format_gain(curve.gain[curve.best])}"
        footer = f"T is the rows that pass a test, and F the rest. The best is {best}."
    footer += _format_truncation_note(len(rows), len(curve.gain), "thresholds")
    return GainReport(curve.to_frame(), lines, footer, curve)


def _make_category_report(table: Table, name: str, max_lines: int) -> GainReport:
    """Report the gain of observing each category of the column `name`."""
    format_gain = partial(format_impurity, variance=_compute_variance(table))
    frame = compute_category_gains(table, table.schema.find_position(name))
    shown = frame.sort("share", descending=True, maintain_order=True)[:max_lines]
    cells = [
        ["missing" if v is None else format_category(v), format_rate(s), format_gain(g), bar]
        for (v, s, g), bar in zip(shown.rows(), _format_bars(shown["gain"]), strict=True)
    ]
    average = format_gain(float((frame["share"] * frame["gain"]).sum()))
    footer = f"Averaged by share, the gain of {name} is {average}."
    footer += _format_truncation_note(len(shown), len(frame), "values")
    lines = format_table([[name, "share", "gain", ""], *cells], "<>><")
    return GainReport(frame, lines, footer)


def _format_heading(table: Table) -> str:
    variance = _compute_variance(table)
    if variance is None:
        entropy = Entropy.compute_count_impurities(np.bincount(table.y, table.weights))
        impurity = f"entropy {entropy:.5f} bits"
    else:
        impurity = f"variance {format_impurity(variance, variance)}"
    return f"{table.schema.target.name}: {format_count(table.n_rows, 'row')}, {impurity}"


def _compute_variance(table: Table) -> float | None:
    if not table.schema.target.is_regression:
        return None
    return float(np.cov(table.y, aweights=table.weights, bias=True))


def _format_bars(gains: pl.Series) -> list[str]:
    lengths = (gains / gains.max() * BAR_WIDTH).fill_nan(0).round() if len(gains) else gains
    return ["█" * int(length) for length in lengths]


def _format_truncation_note(n_shown: int, n_total: int, noun: str) -> str:
    if n_shown >= n_total:
        return ""
    return f" These are {n_shown} of {n_total:,} {noun}; add --all for the rest."
