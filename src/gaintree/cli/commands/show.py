"""`gaintree show`: print a saved tree."""

import sys
from typing import Annotated

import typer

from gaintree.cli.display import model_to_dict, print_tree
from gaintree.cli.options import AsJson, ModelPath, make_flag
from gaintree.cli.output import print_json, print_result
from gaintree.model.read import read_model
from gaintree.tree.text import to_text


def run_command(
    model_path: ModelPath,
    max_depth: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Fold the branches below this depth.")
    ] = None,
    show_all: Annotated[bool, make_flag("--all", "Never shorten the tree or its lists.")] = False,
    as_json: AsJson = False,
) -> None:
    model = read_model(model_path)
    if as_json:
        print_json(model_to_dict(model))
    elif show_all:
        print_result(to_text(model.tree, max_depth=max_depth, max_categories=None))
    elif max_depth or not sys.stdout.isatty():
        print_result(to_text(model.tree, max_depth=max_depth))
    else:
        print_tree(model.tree, truncation_hint="add --all.")
