"""`gaintree update`: make the few edits to a saved tree that gain on new rows."""

from pathlib import Path
from typing import Annotated

import typer

from gaintree.cli.inputs import read_for_model
from gaintree.cli.options import (
    DataPath,
    InputOptions,
    LabelOptions,
    ModelPath,
    check_not_table_suffix,
    check_output,
    make_output_option,
)
from gaintree.cli.output import print_info, print_paragraph, print_section
from gaintree.editor.formatting import format_edit
from gaintree.model.read import read_model
from gaintree.model.write import write_model
from gaintree.stability.comparison import compare_models
from gaintree.stability.update import update_splits


def run_command(
    model_path: ModelPath,
    data: DataPath,
    output: Annotated[Path, make_output_option("The new model.")],
    label_options: LabelOptions,
    input_options: InputOptions,
    max_changes: Annotated[int, typer.Option(metavar="N", help="The most edits.")] = 3,
    lock: Annotated[
        list[int] | None,
        typer.Option(metavar="NODE", help="Keep the splits of this branch; repeatable."),
    ] = None,
) -> None:
    check_output(output, model=model_path, data=data)
    check_not_table_suffix(output, "a model", ".json")
    model = read_model(model_path)
    table = read_for_model(data, model, input_options, label_options)
    updated = update_splits(model, table, max_changes, lock or ())
    write_model(updated, output)
    print_info(f"Saved the model to {output}.")
    assert updated.edits is not None
    new_steps = updated.edits.steps[len(model.edits.steps) if model.edits else 0 :]
    lines = [
        f"{format_edit(step)}: held-out skill {step.held_out_gain:+.3f}."
        for step in new_steps
        if step.held_out_gain is not None
    ]
    print_paragraph("\n".join(lines) or "No edit clearly gains on held-out rows.", bold=True)
    print_section(compare_models(model, updated, (table, table))._to_section())
