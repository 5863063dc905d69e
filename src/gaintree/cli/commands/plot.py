"""`gaintree plot`: plot a saved tree, or a chart of it."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gaintree.cli.inputs import infer_column_spans, read_for_model, read_outcome
from gaintree.cli.options import (
    InputOptions,
    LabelOptions,
    ModelPath,
    Positive,
    check_output,
    make_flag,
    make_output_option,
)
from gaintree.cli.output import print_info
from gaintree.errors import SettingError
from gaintree.evaluate.validation import get_size_curve
from gaintree.explain.split_explanation.explainer import SplitExplainer
from gaintree.io import match_column
from gaintree.model.read import read_model
from gaintree.report.plots import charts
from gaintree.report.plots.charts import plot_calibration, plot_lift, plot_roc
from gaintree.report.plots.figure import get_plot_format
from gaintree.report.plots.regions import plot_regions
from gaintree.report.plots.tree import plot_tree

# Not a `type` statement: Typer would print the name of the alias instead of the choices.
PlotKind = Literal[
    "tree", "importances", "pruning", "regions", "gain", "lift", "roc", "calibration"
]
CURVE_PLOTS = {"lift": plot_lift, "roc": plot_roc, "calibration": plot_calibration}


def run_command(
    model_path: ModelPath,
    output: Annotated[Path, make_output_option("An .svg, .png or .pdf file.")],
    label_options: LabelOptions,
    input_options: InputOptions,
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="Labelled rows, for the last five kinds.")
    ] = None,
    kind: Annotated[
        PlotKind,
        typer.Option(
            "--kind",
            metavar="KIND",
            help="tree, importances, pruning, regions, gain, lift, roc or calibration.",
        ),
    ] = "tree",
    feature: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Once for gain; twice for regions.")
    ] = None,
    node: Annotated[
        int | None, typer.Option(metavar="N", help="For gain: the node. By default the root.")
    ] = None,
    max_leaves: Annotated[
        int | None,
        typer.Option(metavar="N", help="For tree: fold it to this many ends. By default 16."),
    ] = None,
    max_depth: Annotated[
        int | None, typer.Option(metavar="N", help="For tree: fold below this depth.")
    ] = None,
    no_notes: Annotated[bool, make_flag("--no-notes", "For tree: draw no footnotes.")] = False,
    no_node_ids: Annotated[bool, make_flag("--no-node-ids", "For tree: number no node.")] = False,
    positive: Positive = None,
) -> None:
    check_output(output, model=model_path, data=data)
    get_plot_format(output)
    _check_options_apply(
        kind,
        feature=feature,
        node=node,
        max_leaves=max_leaves,
        max_depth=max_depth,
        no_notes=no_notes or None,
        no_node_ids=no_node_ids or None,
        positive=positive,
    )
    model = read_model(model_path)
    tree, schema = model.tree, infer_column_spans(model.tree)
    features = [match_column(name, schema.names) for name in feature or ()]
    table = (
        read_for_model(data, model, input_options, label_options)
        if data and kind not in CURVE_PLOTS
        else None
    )
    if data and kind in CURVE_PLOTS:
        figure = CURVE_PLOTS[kind](
            read_outcome(model, data, input_options, label_options, positive)
        )
    elif kind == "tree":
        size_options: dict[str, Any] = {} if max_leaves is None else {"max_leaves": max_leaves}
        figure = plot_tree(
            tree,
            max_depth=max_depth,
            title=None,
            notes=not no_notes,
            node_ids=not no_node_ids,
            **size_options,
        )
    elif kind == "importances":
        figure = charts.plot_importances(tree)
    elif kind == "pruning":
        figure = charts.plot_pruning_curve(get_size_curve(model, table))
    elif table is None:
        raise SettingError(f"--kind {kind} needs rows: gaintree plot MODEL DATA --kind {kind} ...")
    elif kind == "regions":
        figure = plot_regions(tree, table, features or None)
    elif len(features) != 1:
        raise SettingError("--kind gain needs one --feature: a column of numbers or dates.")
    else:
        explainer = SplitExplainer(model, table)
        curve = explainer.compute_node_curve(node or 0, schema.find_position(features[0]))
        figure = charts.plot_gain_curve(curve)
    figure.save(output)
    print_info(f"Wrote {output}.")


def _check_options_apply(kind: PlotKind, **options: object) -> None:
    options_by_kind = {
        "tree": ["max_leaves", "max_depth", "no_notes", "no_node_ids"],
        "regions": ["feature"],
        "gain": ["feature", "node"],
        **{curve: ["positive"] for curve in CURVE_PLOTS},
    }
    for name, value in options.items():
        if value is not None and name not in options_by_kind.get(kind, ()):
            kinds = " or ".join(
                other_kind for other_kind in options_by_kind if name in options_by_kind[other_kind]
            )
            raise SettingError(f"--{name.replace('_', '-')} goes with --kind {kinds}, not {kind}.")
