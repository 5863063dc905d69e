"""`gaintree evaluate`: score a saved tree on a labelled file."""

from gaintree.cli.display import print_evaluation
from gaintree.cli.inputs import read_for_model
from gaintree.cli.options import (
    AsJson,
    By,
    DataPath,
    InputOptions,
    LabelOptions,
    ModelPath,
    Selected,
)
from gaintree.cli.output import print_cells, print_info, print_json, print_paragraph, print_result
from gaintree.evaluate.group_scores import score_groups
from gaintree.evaluate.scoring import score_model
from gaintree.model.read import read_model


def run_command(
    model_path: ModelPath,
    data: DataPath,
    label_options: LabelOptions,
    input_options: InputOptions,
    by: By = None,
    selected: Selected = None,
    as_json: AsJson = False,
) -> None:
    model = read_model(model_path)
    table = read_for_model(data, model, input_options, label_options, tested_only=True, by=by)
    evaluation = score_model(model, table)
    if evaluation.basis == "hold-out" and not model.provenance:
        print_info("This is a true hold-out only if the tree learned from none of these rows.")
    groups = score_groups(model, table, selected) if by else None
    if as_json:
        print_json(evaluation.to_dict() | ({"by": groups.to_dict()} if groups else {}))
        return
    print_evaluation(evaluation)
    if groups:
        print_result(f"\n{groups.title}", bold=True)
        print_cells(groups.format_cells(), "<>")
        print_paragraph(groups.note, dim=True)
