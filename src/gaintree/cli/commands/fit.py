"""`gaintree fit`: read a table, fit a tree, then save, print and score it."""

import csv
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from gaintree._util.atomic import write_atomically
from gaintree._util.text import format_count
from gaintree.cli.fitting import (
    check_no_manual_edits,
    configure_learner,
    print_model,
    read_test_table,
    report_evaluation,
    save_model,
)
from gaintree.cli.options import (
    LARGE_TABLES,
    ColumnOptions,
    DataPath,
    InputOptions,
    ResultOptions,
    check_not_table_suffix,
    check_output,
    make_option,
)
from gaintree.cli.output import print_info, print_paragraph, print_result
from gaintree.cli.parameters import LearnerOptions, make_learner
from gaintree.cli.training import (
    print_columns,
    print_task,
    read_training,
    suggest_options,
    warn_target_leakage,
)
from gaintree.errors import SettingError
from gaintree.evaluate.scoring import score_model
from gaintree.evaluate.validation import FitTree, cross_validate, fit_model
from gaintree.explain.split_explanation.explainer import SplitExplainer
from gaintree.io import match_column
from gaintree.learners.base import Learner
from gaintree.model import Model
from gaintree.model.edits import Edit
from gaintree.model.labelled import DataSpec
from gaintree.schema import Schema
from gaintree.table import Table

MAX_NODES = 40


def run_command(
    data: DataPath,
    column_options: ColumnOptions,
    result_options: ResultOptions,
    learner_options: LearnerOptions,
    input_options: InputOptions,
    first_split: Annotated[
        str | None,
        make_option(
            "Learning", "Force the root: a column, COLUMN=CUT or COLUMN=A,B.", metavar="SPLIT"
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        make_option(LARGE_TABLES, "local, or a Dask scheduler's address.", metavar="ADDRESS"),
    ] = None,
    memory_limit: Annotated[
        str | None, make_option(LARGE_TABLES, "For each local worker, such as 2GB.", metavar="SIZE")
    ] = None,
) -> None:
    if memory_limit is not None and cluster != "local":
        raise SettingError("--memory-limit is for the workers of --cluster local.")
    if column_options.duration and cluster is not None:
        raise SettingError("--duration cannot go with --cluster.")
    if not column_options.target:
        raise typer.BadParameter("Name the column to predict.", param_hint="--target")
    if first_split is not None and cluster is not None:
        raise SettingError("--first-split cannot go with --cluster.")
    _validate_options(data, column_options, learner_options, result_options)
    if cluster is None:
        _fit_file(data, input_options, column_options, learner_options, result_options, first_split)
    else:
        from gaintree.cli.cluster import fit_on_cluster

        fit_on_cluster(
            data,
            input_options,
            column_options,
            learner_options,
            result_options,
            cluster,
            memory_limit,
        )


def _fit_file(
    data: str,
    input_options: InputOptions,
    column_options: ColumnOptions,
    learner_options: LearnerOptions,
    result_options: ResultOptions,
    first_split: str | None = None,
) -> None:
    training = read_training(data, input_options, column_options, learner_options.infer_task())
    table = training.build_table()
    learner = configure_learner(table, learner_options, result_options, column_options)
    learner.keep_features = training.list_kept_features(table) or None
    print_info(f"Learning from {format_count(table.n_rows, 'row')}.")
    training.print_omissions(table)
    print_columns(table.schema)
    print_task(table, is_inferred=column_options.task is None)
    screening = warn_target_leakage(table)
    held_out = read_test_table(result_options, input_options, DataSpec(table.schema, table.roles))

    model, fit_tree = _fit_model(learner, table, first_split)
    save_model(model, result_options)
    explanation_fields = _output_explanations(model, table, result_options)
    if not result_options.as_json:
        print_model(model, result_options)

    if held_out:
        model = replace(model, evaluation=score_model(model, held_out))
    elif result_options.cv and table.n_rows < 2:
        print_info("One row is too few to cross-validate.")
    elif result_options.cv:
        model = cross_validate(model, table, result_options.cv, fit_tree)
    json_fields = {
        "rows": table.n_rows,
        "rows_without_label": training.n_unlabelled,
        **screening,
        **explanation_fields,
    }
    report_evaluation(model, json_fields, result_options)
    if not result_options.as_json:
        suggest_options(model, learner_options)


def _fit_model(
    learner: Learner, table: Table, first_split: str | None
) -> tuple[Model, FitTree | None]:
    """Return the model and, with `first_split`, the function that fits each fold's tree."""
    if first_split is None:
        return fit_model(learner, table), None
    from gaintree.editor.session_factory import fit_fold_with_root_split, fit_with_root_split

    split = _parse_split(first_split, table.schema)
    return fit_with_root_split(learner, table, split), partial(
        fit_fold_with_root_split, learner, split
    )


def _parse_split(text: str, schema: Schema) -> Edit:
    """Parse `income`, `income=100` or `home=rent,parents`. Values are quoted as in CSV."""
    name, _, value = (text, "", "") if text in schema.names else text.partition("=")
    column = schema.columns[schema.find_position(match_column(name.rstrip("> "), schema.names))]
    if column.is_unordered and value:
        values = next(csv.reader([value], skipinitialspace=True))
        return Edit("split", column=column.name, categories=(tuple(values),))
    return Edit("split", column=column.name, at=value.strip() or None)


def _validate_options(
    data: str,
    column_options: ColumnOptions,
    learner_options: LearnerOptions,
    result_options: ResultOptions,
) -> None:
    """Raise for invalid or conflicting options, before the file is read."""
    if result_options.cv < 0 or result_options.cv == 1:
        raise SettingError(
            f"--cv must be 2 or more, or 0 to skip the score, not {result_options.cv}."
        )
    if column_options.task == "classification" and learner_options.infer_task() == "regression":
        raise SettingError(
            f"--criterion {learner_options.explicit['criterion']} is for regression, not "
            f"classification."
        )
    if data == result_options.test == "-":
        raise SettingError("The training file and --test cannot both be read from stdin.")
    for output in (result_options.output, result_options.handout):
        check_output(output, data=data, test_rows=result_options.test)
    check_not_table_suffix(result_options.output, "a model", ".json")
    check_no_manual_edits(result_options.output)
    check_not_table_suffix(result_options.handout, "the working", ".md")
    if (
        result_options.output
        and result_options.handout
        and result_options.output.resolve() == result_options.handout.resolve()
    ):
        raise SettingError("--output and --handout name the same file. Give each its own.")
    make_learner(learner_options, learner_options.infer_task() or "classification")


def _output_explanations(
    model: Model, table: Table, result_options: ResultOptions
) -> dict[str, Any]:
    """Write or print the split explanations, and return their fields for `--json`."""
    if not (result_options.show_work or result_options.handout):
        return {}
    if result_options.handout:
        _write_handout(model, table, result_options.handout)
    if result_options.show_work and result_options.as_json:
        return {"working": _explanations_to_dicts(model, table)}
    if result_options.show_work:
        _print_explanations(model, table, show_all=result_options.show_all)
    return {}


def _print_explanations(model: Model, table: Table, *, show_all: bool) -> None:
    """Print the explanations of the first `MAX_NODES` nodes, or of all with `show_all`."""
    tree, explainer = model.tree, SplitExplainer(model, table)
    n_shown = tree.n_nodes if show_all else min(tree.n_nodes, MAX_NODES)
    print_info()
    for node in tree.preorder[tree.preorder < n_shown].tolist():
        print_result(explainer.make_working(node).to_text())
        print_result()
    if n_shown < tree.n_nodes:
        shown = f"this is the working for {n_shown} of {tree.n_nodes:,} nodes"
        print_paragraph(f"Shortened: {shown}. To see all of it, add --all.\n", dim=True)


def _write_handout(model: Model, table: Table, path: Path) -> None:
    explainer = SplitExplainer(model, table)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as handout,
    ):
        for node in model.tree.walk():
            print(explainer.make_working(node.id).to_markdown(), end="\n\n", file=handout)
    print_info(f"Wrote the working to {path}.")


def _explanations_to_dicts(model: Model, table: Table) -> list[dict[str, Any]]:
    explainer = SplitExplainer(model, table)
    return [
        {
            "node": explanation.node.id,
            "verdict": explanation.verdict,
            "candidates": explanation.to_frame().to_dicts(),
        }
        for explanation in map(explainer.make_working, model.tree.preorder.tolist())
    ]
