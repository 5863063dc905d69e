"""Format splits, edits and scores as text, and a session as a Python script."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaintree._util.text import make_printable
from gaintree.editor.session import Session, find_node
from gaintree.model.edits import Edit
from gaintree.model.evaluation import Evaluation, Metric
from gaintree.tree import Split, Tree
from gaintree.tree.conditions import MAX_LISTED_CATEGORIES, format_condition

ESTIMATORS = {
    ("cart", "classification"): "TreeClassifier",
    ("cart", "regression"): "TreeRegressor",
    ("survival", "regression"): "SurvivalTree",
    ("id3", "classification"): "ID3Classifier",
    ("c45", "classification"): "C45Classifier",
    ("auto", "classification"): "AutoTreeClassifier",
    ("auto", "regression"): "AutoTreeRegressor",
    ("optimal", "classification"): "OptimalTreeClassifier",
}


def to_script(
    session: Session,
    data_code: str,
    *,
    extras: tuple[str, ...] = (),
    model_file: str | None = None,
    saved_file: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Return Python code that repeats the edits of `session`.

    `data_code` defines `X`, `y` and the variables in `extras`. `settings` holds extra estimator
    parameters that are needed to read `X` in the same way. `saved_file` holds the result, which
    is all that can be loaded if the initial tree is in no `model_file` and cannot be fitted again.
    """
    arguments = ", ".join(["X", "y", *(f"{name}={name}" for name in extras)])
    constructor = _format_constructor(session, settings or {})
    if session.start != "root" and model_file:
        model_line = f"model = gt.load({model_file!r})"
    elif saved_file and (session.start == "model" or constructor is None):
        comment = (
            "# The tree that these edits started from was not kept, so this loads their result."
        )
        return f"import gaintree as gt\n\n{data_code}\n{comment}\nmodel = gt.load({saved_file!r})\n"
    elif session.start == "model" or constructor is None:
        model_line = "# `model` is the estimator that the editor started from."
    elif session.start == "automatic":
        model_line = f"model = {constructor}.fit({arguments})"
    else:
        model_line = f"model = {constructor}"
    lines = [
        "import gaintree as gt\n",
        data_code,
        model_line,
        f"\neditor = model.edit({arguments}, holdout={session.holdout!r})",
        *(f"editor.{_format_call(edit)}" for edit in session.state.steps if not edit.is_replaced),
        "model = editor.to_model()\n",
    ]
    return "\n".join(lines)


def _format_call(edit: Edit) -> str:
    """Return the `Editor` method call for `edit`. Strings are quoted with `repr`."""
    groups = [list(group) for group in edit.categories or ()]
    options = {
        "at": edit.at,
        "categories": (groups[0] if len(groups) == 1 else groups) or None,
        "missing": edit.missing,
        "levels": edit.levels,
    }
    arguments = [str(edit.node), *([repr(edit.column)] if edit.action == "split" else [])]
    arguments += [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"{edit.action}({', '.join(arguments)})"


def _format_constructor(session: Session, settings: Mapping[str, Any]) -> str | None:
    """Return the estimator's constructor call, or None if a parameter is not a literal."""
    learner = session.learner
    defaults, changed = vars(type(learner)()), []
    for name, value in (vars(learner) | dict(settings)).items():
        text = repr(_to_builtin(value))
        if text != repr(defaults[name]):
            try:
                ast.literal_eval(text)
            except ValueError, SyntaxError:
                return None
            changed.append(f"{name}={text}")
    return f"gt.{ESTIMATORS[learner.algorithm, learner.task]}({', '.join(changed)})"


def _to_builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


COMMON_METRICS = ("accuracy", "balanced_accuracy", "auc", "rmse", "mae", "r2", "integrated_brier")


def format_split(split: Split, tree: Tree) -> str:
    """Return the condition of the second branch, or a summary of a multiway split."""
    if split.n_branches != 2:
        name = make_printable(tree.schema.names[split.feature])
        return f"{name}: each of its {split.n_branches:,} values"
    return format_condition(
        split.make_conditions(tree.schema, blends=tree.blends)[1],
        max_categories=MAX_LISTED_CATEGORIES,
    )


def format_edit(edit: Edit) -> str:
    text = f"{edit.action.capitalize()} node {edit.node}"
    if edit.action == "split":
        text += f" on {edit.column}"
    if edit.at is not None:
        text += f" {'at' if edit.action == 'split' else 'to'} {edit.at}"
    if edit.levels:
        text += " by one level" if edit.levels == 1 else f" by {edit.levels} levels"
    return make_printable(text)


def select_main_metrics(evaluation: Evaluation) -> list[Metric]:
    """Return the primary metric and two of `COMMON_METRICS`."""
    first, *others = evaluation.metrics
    common = [metric for metric in others if metric.name in COMMON_METRICS]
    return [first, *common[:1], *common[1:][-1:]]


def format_status(session: Session) -> list[str]:
    """Return the lines below a printed tree: locked nodes, scores and the note."""
    current, automatic = session.evaluate_tree(session.tree), session.automatic_evaluation
    scores = [
        f"{metric.label} {metric.format(metric.tree)} (automatic tree {other.format(other.tree)})"
        for metric, other in zip(
            select_main_metrics(current), select_main_metrics(automatic), strict=True
        )
    ]
    locked = sorted(find_node(session.tree, path) for path in session.state.locked)
    locks = f"Locked nodes: {', '.join(map(str, locked))}." if locked else ""
    return [
        line for line in (locks, f"{current.title}: {', '.join(scores)}.", session.note) if line
    ]
