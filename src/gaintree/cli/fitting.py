"""Steps that `fit`, `fit --cluster` and `edit` share: configure the learner, save and print."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Any

from gaintree.cli.display import model_to_dict, print_evaluation, print_size_curve, print_tree
from gaintree.cli.inputs import make_test_input_options, read_labelled
from gaintree.cli.options import ColumnOptions, InputOptions, LabelOptions, ResultOptions
from gaintree.cli.output import print_info, print_json, print_result, print_warning
from gaintree.cli.parameters import LearnerOptions, make_learner, parse_class_weights
from gaintree.errors import ModelFileError, SettingError
from gaintree.learners.base import Learner
from gaintree.learners.params import BinaryParams
from gaintree.model import Model
from gaintree.model.labelled import DataSpec
from gaintree.model.read import read_model
from gaintree.model.write import write_model
from gaintree.objectives import EXPOSURE_CRITERION, get_objective
from gaintree.table import Table
from gaintree.tree.text import to_text


def configure_learner(
    table: Table,
    learner_options: LearnerOptions,
    result_options: ResultOptions,
    column_options: ColumnOptions,
) -> Learner:
    target = table.schema.target
    if target.is_regression and (option_text := learner_options.find_classification_only_option()):
        raise SettingError(
            f"{option_text} is for classification, but the target {target.name!r} is a quantity. "
            f"Leave the option out, or add --task classification to make each value a class."
        )
    if target.survival:
        if learner_options.algorithm not in ("cart", "survival"):
            raise SettingError(
                f"--algorithm {learner_options.algorithm} cannot go with --duration."
            )
        learner_options.algorithm = "survival"
        learner_options.explicit["event_value"] = target.survival.event_value
    elif target.exposure:
        criterion = learner_options.explicit.setdefault("criterion", EXPOSURE_CRITERION)
        if not get_objective(criterion).models_counts:
            raise SettingError("--exposure is for counts, and needs --criterion poisson.")
    learner = make_learner(learner_options, target.task, cv=result_options.cv)
    for name, pruner in [("confidence", "error_based"), ("validation_fraction", "reduced_error")]:
        if name in learner_options.explicit and getattr(learner, "prune", None) != pruner:
            print_warning(f"--{name.replace('_', '-')} has no effect without --prune {pruner}.")
    if column_options.ordered and not isinstance(learner, BinaryParams):
        raise SettingError(
            f"--ordered is for binary trees; {learner.algorithm} has a branch per value."
        )
    ordered = [column for column in table.schema.columns if column.ordered]
    if ordered and isinstance(learner, BinaryParams):
        learner.ordered_features = {column.name: list(column.categories) for column in ordered}
    if text := learner_options.explicit.get("class_weight"):
        learner.class_weight = parse_class_weights(text, target)
    return replace(learner, **learner_options.constraints.to_params(table.schema))


def read_edited_model(path: Path | None) -> Model | None:
    """Return the edited or refitted model that an earlier run saved at `path`, if there is one."""
    with suppress(ModelFileError):
        if path and path.is_file() and (model := read_model(path)).edits:
            return model
    return None


def check_no_manual_edits(path: Path | None) -> None:
    """Raise if `path` holds work from the editor, which no command could repeat."""
    model = read_edited_model(path)
    if not (model and model.edits):
        return
    actions = [step.action for step in model.edits.steps if step.action != "refit"]
    is_first_split = actions == ["split", "grow"] and not model.edits.holdout  # from this command
    if actions and not is_first_split:
        raise SettingError(
            f"{path} holds a tree that was edited by hand, and this fit would destroy it. "
            "Name another file with -o, or delete that one first."
        )


def save_model(model: Model, result_options: ResultOptions) -> None:
    """Save the model. Call it before printing, which a closed pipe or Ctrl-C can interrupt."""
    if result_options.output:
        write_model(model, result_options.output)
        print_info(f"Saved the model to {result_options.output}.")


def print_model(model: Model, result_options: ResultOptions) -> None:
    print_info()
    if result_options.show_all:
        print_result(to_text(model.tree, max_categories=None))
    elif result_options.output:
        print_tree(
            model.tree,
            truncation_hint=f"run: gaintree show {quote(str(result_options.output))} --all",
        )
    else:
        print_tree(model.tree, truncation_hint="add --all.")
    if model.algorithm == "auto" and model.pruning_curve:
        print_size_curve(model.pruning_curve)
    if model.optimal is not None:
        proved = "Proved optimal for its depth."
        print_result(
            proved if model.optimal else "Not proved optimal: the search reached --time-limit."
        )


def report_evaluation(
    model: Model, json_fields: dict[str, Any], result_options: ResultOptions
) -> None:
    """Add the evaluation to the saved model, and print it."""
    evaluation, output = model.evaluation, result_options.output
    if evaluation and evaluation.basis not in ("training", "mixed") and output and output.is_file():
        write_model(model, output)
    if result_options.as_json:
        print_json(
            json_fields | {"verdict": evaluation and evaluation.to_dict()} | model_to_dict(model)
        )
    elif evaluation:
        print_result()
        print_evaluation(evaluation)


def read_test_table(
    result_options: ResultOptions, input_options: InputOptions, spec: DataSpec
) -> Table | None:
    input_options = make_test_input_options(
        input_options,
        result_options.test,
        result_options.test_sheet,
        result_options.test_table,
        result_options.test_query,
    )
    if not result_options.test:
        return None
    return read_labelled(result_options.test, spec, input_options, LabelOptions())
