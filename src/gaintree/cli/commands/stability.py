"""`gaintree stability`: refit a saved tree on resamples, and count how often its splits recur."""

from typing import Annotated

import typer

from gaintree.cli.inputs import read_for_model
from gaintree.cli.options import (
    AsJson,
    DataPath,
    InputOptions,
    LabelOptions,
    ModelPath,
    PlotPath,
    TablePath,
    check_output,
    resolve_output,
)
from gaintree.cli.output import print_json, print_section, save_section_plot, write_frames
from gaintree.model.read import read_model
from gaintree.stability.assessment import assess_stability


def run_command(
    model_path: ModelPath,
    data: DataPath,
    label_options: LabelOptions,
    input_options: InputOptions,
    resamples: Annotated[int, typer.Option(metavar="N", help="The number of refits.")] = 200,
    output: TablePath = None,
    plot: PlotPath = None,
    as_json: AsJson = False,
) -> None:
    path = resolve_output(output, model=model_path, data=data)
    check_output(plot, model=model_path, data=data)
    model = read_model(model_path)
    table = read_for_model(data, model, input_options, label_options)
    result = assess_stability(model, table, resamples)
    section = result._to_section()
    save_section_plot(section, plot)
    if path or (output and not as_json):
        write_frames([result.splits], path, "split")
    if as_json:
        frames = {"splits": result.splits.to_dicts(), "features": result.features.to_dicts()}
        print_json({"agreement": result.agreement, "n_resamples": resamples, **frames})
    elif not output:
        print_section(section)
