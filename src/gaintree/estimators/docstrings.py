"""The numpydoc text that several estimators or methods share, written once.

In a docstring, a line of `$name` references is replaced by those entries of `ARGUMENTS`, and
`$parameters` by every parameter of the estimator.
"""

import inspect
import re
import textwrap
from dataclasses import Field, fields, is_dataclass
from typing import Any

# Each parameter's type and description, the most important first. That is also the order of the
# signatures. An empty type stands for the parameter's list of choices.
PARAMETERS = {
    "event_value": (
        "str, number, bool or None",
        "The code of an event; any other is censored. By default true or 1, or 2 beside 1 as in R.",
    ),
    "criterion": ("", "The impurity or loss by which splits are compared."),
    "max_depth": ("int or None", "The most tests on a path from the root to a leaf."),
    "max_leaf_nodes": ("int or None", "The most leaves. The splits that gain most are kept."),
    "min_samples_leaf": (
        "int, float or str",
        'The fewest rows in a leaf: a count, a fraction, or "5%".',
    ),
    "prune": (
        "",
        'How overfitting is controlled. "auto" chooses the size by cross-validation, corrects '
        'selection bias and smooths the leaves. "none" gives the textbook\'s tree.',
    ),
    "class_weight": (
        'dict, "balanced" or None',
        'A weight for each class. "balanced" gives the classes equal numbers of rows.',
    ),
    "costs": (
        "dict or None",
        "The cost of missing each class, or of each `(actual, predicted)` pair. Leaves then "
        "predict the class of least expected cost.",
    ),
    "pos_label": (
        "class label or None",
        "The positive class. By default the costlier to miss, else 1 or true, else the rarer.",
    ),
    "monotonic_cst": (
        "dict, array-like or None",
        "1 or -1 for each column in which the prediction must rise or fall. By name it constrains "
        "the positive class; as an array, `classes_[1]`.",
    ),
    "round_to": (
        'dict, "auto" or None',
        'For each column, a step of which thresholds are multiples. "auto" takes the roundest '
        "threshold that loses almost no gain.",
    ),
    "categorical_features": (
        '"auto" or list',
        "Columns to read as categories beside text, booleans and declared categories: names, "
        "indices or a boolean mask.",
    ),
    "ordered_features": (
        "dict or None",
        "For each ordinal column, its categories from lowest to highest.",
    ),
    "keep_features": (
        "list or None",
        "Columns to use although they look like identifiers, copy the target or have another role.",
    ),
    "ignore_features": ("list or None", "Columns of `X` that are not features."),
    "teacher": (
        "fitted model or None",
        "A model of your own for the tree to imitate, instead of the built-in boosted trees.",
    ),
    "time_limit": (
        "float or None",
        "The seconds after which the search stops with the best tree so far.",
    ),
    "leaf_penalty": (
        "float",
        "Added to the errors for each leaf: with 5, a split must correct more than five rows.",
    ),
    "cv": (
        "int, splitter or list of (train, test) rows",
        "The folds on which tree sizes are compared.",
    ),
    "ccp_alpha": (
        "float or None",
        "The complexity parameter of cost-complexity pruning, as in scikit-learn. It takes the "
        "place of cross-validation.",
    ),
    "smoothing": (
        'float or "auto"',
        "The prior strength, in rows, that shrinks each node's value toward its parent's.",
    ),
    "confidence": (
        "float",
        "The confidence factor of error-based pruning, J48's -C. Lower values prune more.",
    ),
    "validation_fraction": (
        "float",
        "The fraction of the rows that reduced-error pruning holds out.",
    ),
    "min_branch_weight": (
        "float",
        "The weight that at least two branches of a split must have, J48's -M.",
    ),
    "subtree_raising": (
        "bool",
        "Whether error-based pruning may replace a node by its heaviest child. False is J48's -S.",
    ),
    "missing": (
        "",
        "Whether a missing value goes down every branch by weight in prediction, or down the "
        "heaviest.",
    ),
    "min_gap": (
        "float",
        "No threshold lies between values that differ by this or less. 1e-5 reproduces J48.",
    ),
    "min_samples_split": (
        "int, float or str",
        "The fewest rows in a node that is split: a count or a fraction.",
    ),
    "min_weight_fraction_leaf": ("float", "The smallest fraction of the total weight in a leaf."),
    "min_impurity": ("float", "A node with at most this impurity is a leaf."),
    "min_impurity_decrease": (
        "float",
        "The smallest weighted impurity decrease that justifies a split.",
    ),
    "max_purity": ("float", "A node in which one class has this fraction of the weight is a leaf."),
    "split_selection": (
        "",
        "Whether columns compete by their gain less a selection-bias correction, or by plain "
        'gain. "auto" corrects under prune="auto".',
    ),
    "lookahead": (
        "{1, 2}",
        "With 2, a split is chosen by the gain that can be reached two levels down.",
    ),
    "max_features": (
        'int, float, "sqrt", "log2" or None',
        "The number or fraction of columns that are drawn at each node.",
    ),
    "splitter": ("", "Whether each column offers its best threshold or a random one."),
    "weight_kind": (
        "",
        'What `sample_weight` means: "frequency" if a weight counts identical rows, '
        '"sampling" if it adds no observations.',
    ),
    "random_state": (
        "int, RandomState, Generator or None",
        "The seed of folds, hold-outs and random columns or thresholds.",
    ),
    "n_jobs": (
        "int or None",
        "The number of threads; -1 is every available core. It never changes the tree.",
    ),
    "verbose": (
        "bool",
        "Whether always to show progress. Otherwise it appears only for long fits in a terminal.",
    ),
}

# The arguments of methods.
ARGUMENTS = {
    "by": (
        "array-like of shape (n_samples,) or str, optional",
        "Each row's group, or its column in `X`, to score each group by itself. The tree need not "
        "use that column.",
    ),
    "selected": (
        "class label, optional",
        "With `by`: the class whose predictions the selection rate counts; by default the "
        "positive class.",
    ),
    "X": (
        "frame, array-like or sparse matrix of shape (n_samples, n_features)",
        "The rows. Named columns match by name, and may hold numbers, booleans, text, categories, "
        "dates or timestamps, with missing values anywhere.",
    ),
    "y": ("array-like of shape (n_samples,)", "The target of each row."),
    "sample_weight": (
        "array-like of shape (n_samples,) or str, optional",
        "The weight of each row, or its column in `X`. A row of weight zero is left out.",
    ),
    "groups": (
        "array-like of shape (n_samples,) or str, optional",
        "The group of each row, such as the customer, or its column in `X`. A group is never "
        "divided between training and validation.",
    ),
    "exposure": (
        "array-like of shape (n_samples,) or str, optional",
        "The time or amount over which each row's events were counted, or its column in `X`. The "
        "tree then predicts a Poisson rate.",
    ),
    "time": (
        "array-like of shape (n_samples,) or str, optional",
        "The date or period of each row, or its column in `X`. Sizes, scores and intervals then "
        "come from later rows than the tree learned from.",
    ),
    "pos_label": (
        "class label, optional",
        "The class whose rate is followed. By default the model's positive class; if it has none, "
        "the rate of mistakes.",
    ),
    "max_categories": (
        "int or None, default=10",
        "A longer list of categories is abbreviated. None lists them all.",
    ),
    "test": (
        "tuple, optional",
        "`(X_test, y_test)` or `(X_test, y_test, sample_weight)`: rows to score on that the tree "
        "did not learn from. Any exposure is a column of `X_test`.",
    ),
    # Attributes
    "tree_": ("Tree", "The fitted tree."),
    "classes_": ("ndarray of shape (n_classes,)", "The class labels, sorted."),
    "feature_importances_": (
        "ndarray of shape (n_features,)",
        "Each column's fraction of the impurity that the tree removes.",
    ),
    "n_features_in_": ("int", "The number of columns of `X` in `fit`."),
    "feature_names_in_": (
        "ndarray of shape (n_features,)",
        "The names of those columns, if they had names.",
    ),
    "pruning_curve_": (
        "polars.DataFrame or None",
        "Training and validation score by tree size, if validation chose the size.",
    ),
}

_REFERENCES = re.compile(r"^(?:\$\w+ ?)+$", re.MULTILINE)


def fill_docstrings[Class: type](cls: Class) -> Class:
    """Expand the references in a class's docstring and in those of its methods."""
    for member in (cls, *filter(inspect.isfunction, vars(cls).values())):
        if member.__doc__:  # `python -OO` removes them
            member.__doc__ = _REFERENCES.sub(
                lambda line: _expand_line(cls, line[0]), member.__doc__
            )
    if is_dataclass(cls):
        _sort_signature(cls)
    return cls


def _expand_line(cls: Any, line: str) -> str:
    if line == "$parameters":
        declared = {each.name: each for each in fields(cls)}
        return "\n".join(_format_parameter(declared[name]) for name in sorted(declared, key=_rank))
    names = [reference.removeprefix("$") for reference in line.split()]
    return "\n".join(_format_entry(name, *ARGUMENTS[name]) for name in names)


def _format_parameter(declared: Field[Any]) -> str:
    type_name, description = PARAMETERS[declared.name]
    choices = ", ".join(f'"{choice}"' for choice in declared.metadata["constraint"].choices)
    default = f'"{declared.default}"' if isinstance(declared.default, str) else declared.default
    return _format_entry(
        declared.name, f"{type_name or f'{{{choices}}}'}, default={default}", description
    )


def _format_entry(name: str, type_name: str, description: str) -> str:
    return f"{name} : {type_name}\n" + textwrap.indent(textwrap.fill(description, 84), "    ")


def _rank(name: str) -> int:
    return list(PARAMETERS).index(name)


def _sort_signature(cls: Any) -> None:
    """Dataclasses list inherited fields first, which would lead with the least used parameters."""
    signature = inspect.signature(cls.__init__)
    receiver, *keywords = signature.parameters.values()
    keywords.sort(key=lambda parameter: _rank(parameter.name))
    cls.__init__.__signature__ = signature.replace(parameters=[receiver, *keywords])
