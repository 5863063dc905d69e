"""`gaintree diff`: compare the splits, decisions and scores of two saved trees."""

from pathlib import Path
from typing import Annotated

import typer

from gaintree.cli.inputs import read_difference
from gaintree.cli.options import (
    AsJson,
    DataPath,
    InputOptions,
    LabelOptions,
    PlotPath,
    TablePath,
    check_output,
    resolve_output,
)
from gaintree.cli.output import print_json, print_section, save_section_plot, write_frames
from gaintree.model.read import read_model


def run_command(
    old_path: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier model.")],
    new_path: Annotated[Path, typer.Argument(metavar="NEW", help="The later model.")],
    data: DataPath,
    label_options: LabelOptions,
    input_options: InputOptions,
    output: TablePath = None,
    plot: PlotPath = None,
    as_json: AsJson = False,
) -> None:
    path = resolve_output(output, old_model=old_path, new_model=new_path, data=data)
    check_output(plot, old_model=old_path, new_model=new_path, data=data)
    models = read_model(old_path), read_model(new_path)
    difference = read_difference(*models, data, input_options, label_options)
    section = difference._to_section()
    save_section_plot(section, plot)
    if path or (output and not as_json):
        write_frames([difference.rows], path, "row")
    if as_json:
        frames = {name: getattr(difference, name) for name in ("splits", "transitions", "scores")}
        records = {
            name: None if frame is None else frame.to_dicts() for name, frame in frames.items()
        }
        print_json({"changed_share": difference.changed_share, **records})
    elif not output:
        print_section(section)
