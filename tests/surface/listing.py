"""Today's public surface, a line for each name or option, in the form of `released.txt`."""

import inspect
import re
from dataclasses import fields, is_dataclass

from typer.main import get_command

import gaintree as gt
import gaintree.sklearn
from gaintree.cli.app import COMMANDS, make_app
from gaintree.editor.editor import Editor
from gaintree.explain.split_explanation.render import Working
from gaintree.learners.params import CommonParams
from gaintree.measures.thresholds import BestSplit
from gaintree.report.gain_curve import GainCurve
from gaintree.report.plots.figure import Picture
from gaintree.tree import Node, Split, Stop, Tree

# What public calls return. The first are public as a whole, and the others by these names.
RESULTS = [BestSplit, Editor, GainCurve, Working]
PARTLY_PUBLIC = {
    Picture: "save show",
    Tree: "depth feature impurity is_leaf max_depth n_leaves n_nodes n_rows parent rows value walk "
    "weights",
    Node: "branches children depth id is_leaf parent split stop",
    Split: "feature threshold",
}


def format_signature(function):
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def list_members(owner):
    """The names without an underscore that our own classes give to `owner`."""
    own_classes = [each for each in owner.__mro__ if each.__module__.startswith("gaintree.")]
    # An estimator's parameters are listed in its signature.
    own_classes = [each for each in own_classes if each.__module__ != "gaintree.learners.params"]
    names = {name for each in own_classes for name in vars(each)}
    if issubclass(owner, CommonParams):
        names -= set(inspect.signature(owner).parameters)
    elif is_dataclass(owner):
        names.update(field.name for field in fields(owner))
    return sorted(name for name in names if not re.match(r"_|set_.*_request", name))


def list_member_lines(owner, names):
    for name in names:
        member = getattr(owner, name, None)
        yield f"{owner.__name__}.{name}{format_signature(member) if callable(member) else ''}"


def list_python_lines():
    for name in gt.__all__:
        public = getattr(gt, name)
        is_error = inspect.isclass(public) and issubclass(public, Exception)
        yield f"{name}({public.__base__.__name__})" if is_error else name + format_signature(public)
        if inspect.isclass(public):
            yield from list_member_lines(public, list_members(public))
    for owner in RESULTS:
        yield from list_member_lines(owner, list_members(owner))
    for owner, names in PARTLY_PUBLIC.items():
        yield from list_member_lines(
            owner, [name for name in list_members(owner) if name in names.split()]
        )
    yield from (f"Stop.{stop.name}" for stop in Stop)
    for name in gaintree.sklearn.__all__:
        yield from list_member_lines(getattr(gaintree.sklearn, name), ["fit", "to_gaintree"])


def list_frame_lines():
    """The columns of each table that comes back: for classes, for numbers, and with blending."""
    X, y = {"x": [1.0, 2.0, 3.0, None] * 8}, [0, 0, 1, 1] * 8
    for estimator in (gt.TreeClassifier(), gt.TreeRegressor(), gt.C45Classifier(prune="auto")):
        model, name = estimator.fit(X, y), type(estimator).__name__
        yield f"{name}.rules -> {model.rules().columns}"
        yield f"{name}.explain -> {model.explain(X).columns}"
        yield f"{name}.working -> {model.working(X, y).to_frame().columns}"
        yield f"{name}.segments -> {model.segments(X, y).columns}"
        yield f"{name}.drift -> {model.drift(X).columns}"
        yield f"{name}.pruning_curve_ -> {model.pruning_curve_.columns}"
    for criterion in ("entropy", "squared_error"):
        yield f"gain_curve -> {gt.gain_curve(X['x'], y, criterion=criterion).to_frame().columns}"
    yield f"rank_features -> {gt.rank_features(X, y).columns}"
    yield f"specific_gain -> {gt.specific_gain(X['x'], y).columns}"


def list_command_lines():
    for name in COMMANDS:
        for parameter in get_command(make_app([name])).commands[name].params:
            yield f"gaintree {name} {' '.join([*parameter.opts, *parameter.secondary_opts])}"


def list_public_surface():
    return [*list_python_lines(), *list_frame_lines(), *list_command_lines()]
