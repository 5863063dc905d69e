"""`gaintree rules`: print one rule per leaf of a saved tree."""

from typing import Annotated, Any

from gaintree.cli.options import AsJson, ModelPath, TablePath, make_flag, resolve_output
from gaintree.cli.output import print_json_records, print_paragraph, print_result, write_frames
from gaintree.explain.rules import extract_rules
from gaintree.model.read import read_model
from gaintree.tree import Tree
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES
from gaintree.tree.text import (
    format_mean,
    format_rate,
    list_prediction_notes,
    list_truncation_note,
    summarize_node,
)


def run_command(
    model_path: ModelPath,
    output: TablePath = None,
    show_all: Annotated[bool, make_flag("--all", "Never shorten a list of categories.")] = False,
    as_json: AsJson = False,
) -> None:
    tree = read_model(model_path).tree
    max_categories = None if show_all or output or as_json else MAX_LISTED_CATEGORIES
    frame = extract_rules(tree, max_categories)
    if output:
        write_frames([frame], resolve_output(output, model=model_path), "rule")
    elif as_json:
        print_json_records([frame])
    else:
        for rule in frame.iter_rows(named=True):
            print_paragraph(f"Leaf {rule['leaf']}: {rule['rule']}")
            print_result(f"  → {summarize_node(tree[rule['leaf']])}{_format_interval(tree, rule)}")
            if rule.get("by_hand"):
                print_result(f"  split by hand on {', '.join(rule['by_hand'])}")
        for line in list_prediction_notes(tree) + list_truncation_note(tree, max_categories):
            print_paragraph(line)


def _format_interval(tree: Tree, rule: dict[str, Any]) -> str:
    if rule["low"] is None:
        return ""
    target, bounds = tree.schema.target, (rule["low"], rule["high"])
    if target.is_regression:
        low, high = (format_mean(bound, tree) for bound in bounds)
        statistic = "rate" if tree.objective.models_counts else "mean"
        return f", 95% interval of the {statistic} {low} to {high}"
    if tree.displayed_class is not None:
        bounds = rule["positive_low"], rule["positive_high"]
    statistic = "" if tree.effective_size is None else " of the weighted rate"
    return f", 95% interval{statistic} {format_rate(bounds[0])} to {format_rate(bounds[1])}"
