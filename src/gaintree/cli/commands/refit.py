"""`gaintree refit`: recompute the node values of a saved tree from new rows."""

from pathlib import Path
from typing import Annotated

import typer

from gaintree.cli.display import print_tree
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
from gaintree.cli.output import print_info
from gaintree.cli.parameters import ConstraintOptions
from gaintree.editor.recount import refit_model, with_decision_settings
from gaintree.model.read import read_model
from gaintree.model.write import write_model


def run_command(
    model_path: ModelPath,
    data: DataPath,
    output: Annotated[Path, make_output_option("The new model.")],
    label_options: LabelOptions,
    input_options: InputOptions,
    cost: Annotated[
        list[str] | None,
        typer.Option(metavar="COST", help="New costs of a miss: bad=5, or ACTUAL:PREDICTED=5."),
    ] = None,
) -> None:
    check_output(output, model=model_path, data=data)
    check_not_table_suffix(output, "a model", ".json")
    model = read_model(model_path)
    new_params = ConstraintOptions(cost=cost).to_params(model.tree.schema)
    model = with_decision_settings(model, new_params)
    refitted = refit_model(
        model, read_for_model(data, model, input_options, label_options, tested_only=True)
    )
    write_model(refitted, output)
    print_info(f"Saved the model to {output}.")
    print_tree(refitted.tree, truncation_hint="run gaintree show --all.")
