"""`gaintree resize`: select another size of a saved auto tree."""

from pathlib import Path
from typing import Annotated

import typer

from gaintree.cli.display import print_size_curve, print_tree
from gaintree.cli.options import ModelPath, check_not_table_suffix, check_output, make_output_option
from gaintree.cli.output import print_info
from gaintree.model.read import read_model
from gaintree.model.write import write_model


def run_command(
    model_path: ModelPath,
    leaves: Annotated[int, typer.Argument(min=1, metavar="LEAVES", help="The size to take.")],
    output: Annotated[Path | None, make_output_option("The new model; by default none.")] = None,
) -> None:
    check_output(output, model=model_path)
    check_not_table_suffix(output, "a model", ".json")
    model = read_model(model_path).with_size(leaves)
    if model.tree.n_leaves < leaves:
        print_info(f"The model's largest size is {model.tree.n_leaves:,}.")
    if output:
        write_model(model, output)
        print_info(f"Saved the model to {output}.")
    print_tree(model.tree, truncation_hint="save it with -o, and run gaintree show --all.")
    if model.pruning_curve:
        print_size_curve(model.pruning_curve)
