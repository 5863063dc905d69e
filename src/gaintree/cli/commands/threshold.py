"""`gaintree threshold`: choose the decision threshold that meets a required rate."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gaintree._util.text import format_count, format_table
from gaintree.cli.inputs import read_for_model
from gaintree.cli.options import (
    AsJson,
    DataPath,
    InputOptions,
    LabelOptions,
    ModelPath,
    check_not_table_suffix,
    check_output,
    make_output_option,
)
from gaintree.cli.output import print_info, print_json, print_result
from gaintree.evaluate.threshold import Requirements, tune_threshold
from gaintree.model.evaluation import format_percent
from gaintree.model.read import read_model
from gaintree.model.write import write_model
from gaintree.tree.conditions import format_category


def _make_rate_option(help: str) -> Any:
    return typer.Option(metavar="RATE", help=help)


def run_command(
    model_path: ModelPath,
    data: DataPath,
    label_options: LabelOptions,
    input_options: InputOptions,
    min_recall: Annotated[
        float | None, _make_rate_option("Find this share of the positive rows: 0.9.")
    ] = None,
    min_precision: Annotated[
        float | None, _make_rate_option("Be right on this share of the selected rows.")
    ] = None,
    min_specificity: Annotated[
        float | None, _make_rate_option("Clear this share of the negative rows.")
    ] = None,
    max_positive_rate: Annotated[
        float | None, _make_rate_option("Select at most this share of all rows.")
    ] = None,
    output: Annotated[Path | None, make_output_option("The new model; by default none.")] = None,
    as_json: AsJson = False,
) -> None:
    check_output(output, model=model_path, data=data)
    check_not_table_suffix(output, "a model", ".json")
    requirements = Requirements(
        min_recall=min_recall,
        min_precision=min_precision,
        min_specificity=min_specificity,
        max_positive_rate=max_positive_rate,
    )
    model = read_model(model_path)
    table = read_for_model(data, model, input_options, label_options)
    point = tune_threshold(model, table, requirements)
    if output:
        write_model(point.model, output)
        print_info(f"Saved the model to {output}.")
    target = point.model.tree.schema.target
    positive = target.classes[target.positive or 0]
    if as_json:
        summary = {"threshold": target.threshold, "positive_class": positive}
        print_json(summary | point.rates | {"basis": point.basis, "rows": point.n_rows})
        return
    print_result(
        f"Predict {format_category(positive)} from a probability of {target.threshold} up."
    )
    print_result(f"\nOn {format_count(point.n_rows, f'{point.basis} row')}", bold=True)
    cells = [[name.replace("_", " "), format_percent(rate)] for name, rate in point.rates.items()]
    print_result(format_table(cells, "<>"))
