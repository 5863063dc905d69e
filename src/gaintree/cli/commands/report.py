"""`gaintree report`: write the HTML report of a saved model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gaintree.cli.inputs import make_test_input_options, read_difference, read_drift, read_for_model
from gaintree.cli.options import (
    TEST_SHEET_HELP,
    By,
    DataPath,
    InputOptions,
    LabelOptions,
    ModelPath,
    Selected,
    TestQuery,
    TestTable,
    check_output,
    make_flag,
    make_output_option,
)
from gaintree.cli.output import print_info
from gaintree.errors import SettingError
from gaintree.model.read import read_model
from gaintree.report.page.render import write_report
from gaintree.stability.assessment import assess_stability


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The output, and the test and drift rows, of `report`."""

    output: Annotated[Path, make_output_option("The HTML file to write.")]
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Rows that the tree did not learn from.")
    ] = None
    test_sheet: Annotated[str | None, typer.Option(metavar="SHEET", help=TEST_SHEET_HELP)] = None
    test_table: TestTable = None
    test_query: TestQuery = None
    cv: Annotated[
        int | None,
        typer.Option(metavar="N", help="Folds; 0 skips cross-validation. By default 5, if quick."),
    ] = None
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None
    drift: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="New rows to check for drift; by default, --test."),
    ] = None
    by: By = None
    selected: Selected = None
    resamples: Annotated[
        int, typer.Option(metavar="N", help="Add the stability of the splits, from N refits.")
    ] = 0
    previous: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Add the changes since this model.")
    ] = None
    summary: Annotated[
        bool, make_flag("--summary", "One page to print: verdict, tree, segments and settings.")
    ] = False


def run_command(
    model_path: ModelPath,
    data: DataPath,
    options: ReportOptions,
    label_options: LabelOptions,
    input_options: InputOptions,
) -> None:
    output = options.output
    test = options.test
    drift = options.drift
    check_output(output, model=model_path, data=data, test_rows=test, new_rows=drift)
    check_output(output, previous_model=options.previous)
    if output.suffix.lower() not in (".html", ".htm", ""):
        raise SettingError(f"The report is a web page. End its name with .html, not {output.name}.")
    model = read_model(model_path)
    test_options = make_test_input_options(
        input_options, test, options.test_sheet, options.test_table, options.test_query
    )
    by = options.by  # scored on the test rows, if there are any
    table = read_for_model(data, model, input_options, label_options, by=None if test else by)
    held_out = read_for_model(test, model, test_options, label_options, by=by) if test else None
    drift_counts = (
        read_drift(model, drift, make_test_input_options(input_options, drift)) if drift else None
    )
    sections = []
    if options.resamples:
        sections.append(assess_stability(model, table, options.resamples)._to_section())
    if options.previous:
        source = (test, test_options) if test else (data, input_options)
        difference = read_difference(read_model(options.previous), model, *source, label_options)
        sections.append(difference._to_section())
    write_report(
        model,
        table,
        output,
        test=held_out,
        cv="auto" if options.cv is None else options.cv,
        title=options.title,
        drift=drift_counts,
        summary=options.summary,
        selected=options.selected,
        sections=sections,
    )
    print_info(f"Wrote {output}.")
