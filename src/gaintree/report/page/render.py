"""Render the HTML report and the one-page summary."""

import base64
import gzip
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from gaintree._util.atomic import write_atomically
from gaintree._util.text import format_count, make_printable
from gaintree._util.version import __version__
from gaintree.evaluate.group_scores import GroupScores, score_groups
from gaintree.learners.training_rows import without_held_out
from gaintree.model import Model, PruningCurve
from gaintree.monitor.drift import Drift
from gaintree.monitor.outcome import Outcome
from gaintree.report import labels
from gaintree.report.page.charts import make_confusion_table, make_size_chart
from gaintree.report.page.evaluation import (
    FoldCount,
    collect_scores,
    format_conclusion,
    serialize_curves,
    serialize_drift,
    serialize_segments,
    with_validation,
)
from gaintree.report.page.explanations import serialize_explanations
from gaintree.report.page.nodes import (
    serialize_counterfactuals,
    serialize_form_fields,
    serialize_rules,
    serialize_tree,
)
from gaintree.report.page.summary import serialize_summary
from gaintree.report.sections import ReportSection
from gaintree.table import Table
from gaintree.table.weights import get_frequencies
from gaintree.tree.text import format_rate, to_text

ASSETS = Path(__file__).with_name("assets")
STYLES = ("page.css", "tree.css")
LEARNERS = {
    "cart": "Binary tree",
    "survival": "Survival tree",
    "id3": "ID3 tree",
    "c45": "C4.5 tree",
    "auto": "Automatically chosen tree",
    "optimal": "Tree from an optimal search",
}


def write_report(
    model: Model,
    table: Table,
    path: str | os.PathLike[str],
    *,
    test: Table | None = None,
    cv: FoldCount = "auto",
    title: str | None = None,
    drift: Drift | None = None,
    summary: bool = False,
    selected: object = None,
    sections: Sequence[ReportSection] = (),
) -> None:
    """Write the page. The tables carry no class weights; `test` is the caller's hold-out."""
    with write_atomically(
        path
    ) as temporary_path:  # first, so that a wrong path fails before the work
        render = render_summary if summary else render_report
        page = render(model, table, test, cv, title, drift, selected, sections)
        temporary_path.write_text(page, encoding="utf-8")


def render_report(
    model: Model,
    table: Table,
    test: Table | None = None,
    cv: FoldCount = "auto",
    title: str | None = None,
    drift: Drift | None = None,
    selected: object = None,
    sections: Sequence[ReportSection] = (),
) -> str:
    table = without_held_out(model, table)
    model, tree = with_validation(model, table, cv), model.tree
    scores, curve = collect_scores(model, table, test), model.pruning_curve or model.size_curve
    outcome, drift = _prepare_checks(model, table, test, drift)
    curves = serialize_curves(outcome)
    data = {
        **serialize_tree(tree),
        "columns": serialize_form_fields(tree, table),
        "rules": serialize_rules(tree),
        "counterfactuals": serialize_counterfactuals(model, table),
        **serialize_explanations(model, table),
        "sizeCurve": curve and make_size_chart(curve),
        "curves": [curve_data["chart"] for curve_data in curves],
    }
    return _render_template(
        "page.html.jinja",
        STYLES,
        model,
        title,
        scores=scores,
        main=scores[0],
        conclusion=format_conclusion(model, scores[0]),
        matrix=make_confusion_table(scores[0].evaluation),
        outline=to_text(tree, max_depth=4, max_categories=6),
        segments=serialize_segments(outcome),
        curves=curves,
        rate_name="right"
        if tree.displayed_class is None
        else labels.shorten_text(outcome.subject, 24),
        checked_rows=outcome.rows_text,
        groups=_score_breakdown(model, outcome.table, selected),
        drift=drift and serialize_drift(drift),
        sections=[(section, _render_plot(section)) for section in sections],
        fields=data["columns"],
        key=labels.make_colour_key(tree),
        notes=labels.list_footnotes(tree),
        size_note=_format_size_note(model, curve),
        has_size_curve=curve is not None,
        importances=labels.list_importances(tree),
        importance_note=labels.format_importance_note(tree),
        settings=_format_changed_settings(model),
        data=_compress_json(data),
        modules={script.name: _make_data_url(script) for script in sorted(ASSETS.glob("*.js"))},
    )


def render_summary(
    model: Model,
    table: Table,
    test: Table | None,
    cv: FoldCount,
    title: str | None,
    drift: Drift | None,
    selected: object,
    sections: Sequence[ReportSection],
) -> str:
    """One page to print, without scripts."""
    table = without_held_out(model, table)
    model, tree = with_validation(model, table, cv), model.tree
    main = collect_scores(model, table, test)[0]
    outcome, drift = _prepare_checks(model, table, test, drift)
    findings = [drift.format_conclusion()] if drift else []
    findings += [section.conclusion for section in sections]
    parts = serialize_summary(model, outcome, format_conclusion(model, main), " ".join(findings))
    return _render_template(
        "summary.html.jinja",
        ("page.css", "summary.css"),
        model,
        title,
        main=main,
        groups=_score_breakdown(model, outcome.table, selected),
        checked_rows=outcome.rows_text,
        is_folded=len(parts["segments"]["rows"]) < tree.n_leaves,
        figure_name="prediction" if outcome.is_mistakes else f"expected {outcome.name}",
        key=labels.make_colour_key(tree),
        **parts,
    )


def _score_breakdown(model: Model, table: Table, selected: object) -> GroupScores | None:
    return score_groups(model, table, selected) if table.breakdown else None


def _render_plot(section: ReportSection) -> str:
    from gaintree.report.plots.figure import to_html_image

    return to_html_image(section.plot())


def _prepare_checks(
    model: Model, table: Table, test: Table | None, drift: Drift | None
) -> tuple[Outcome, Drift | None]:
    """Return the outcome on `test`, or else on `table`, and its drift unless it is training."""
    outcome = Outcome(model, test or table)
    if drift is None and not outcome.is_training:
        frequencies = get_frequencies(outcome.table, model.tree.schema.target)
        drift = Drift(model).add_rows(outcome.table, None, frequencies)
    return outcome, drift


@cache
def _get_environment() -> jinja2.Environment:
    """Return the one environment, which keeps the compiled templates."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["rate"] = format_rate
    return environment


def _render_template(
    template: str, styles: Sequence[str], model: Model, title: str | None, /, **parts: Any
) -> str:
    size = labels.format_tree_size(model.tree)
    page = (
        _get_environment()
        .get_template(template)
        .render(
            title=make_printable(str(title or labels.format_title(model.tree))),
            subtitle=f"{LEARNERS[model.algorithm]} with {size}{_describe_edits(model)}",
            version=__version__,
            style="\n".join((ASSETS / name).read_text(encoding="utf-8") for name in styles),
            **parts,
        )
    )
    return labels.isolate_rtl_text(page)


def _make_data_url(script: Path) -> str:
    """A module as a data URL. From there it can import the others only by their bare names."""
    source = script.read_bytes().replace(b' from "./', b' from "')
    return f"data:text/javascript;base64,{base64.b64encode(source).decode()}"


def _compress_json(data: dict[str, Any]) -> str:
    """Encode `data` as gzipped JSON in base64, which is small and contains no markup."""
    text = labels.isolate_rtl_text(msgspec.json.encode(data).decode())
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _describe_edits(model: Model) -> str:
    if model.edits is None:
        return ""
    is_refitted = any(step.action == "refit" for step in model.edits.steps)
    n_updates = sum(step.held_out_gain is not None for step in model.edits.steps)
    n_steps = sum(step.action != "refit" for step in model.edits.steps) - n_updates
    manual_edits = f", edited by hand in {format_count(n_steps, 'step')}" if n_steps else ""
    if n_updates:
        return f"{manual_edits}, updated on new rows with {format_count(n_updates, 'edit')}"
    return manual_edits + (", with splits that were chosen on other rows" if is_refitted else "")


def _format_size_note(model: Model, curve: PruningCurve | None) -> str:
    if curve is None and model.edits:
        return "This tree was edited or refitted, so there is no curve of score against size."
    if curve is None:
        return (
            "Validation did not choose this tree's size, so there is no curve of score against "
            "size. To get one, write the report from the training rows with cv set to 5."
        )
    if model.pruning_curve:
        note = "Past some size, more leaves help only on training rows. The ring marks the choice."
    else:
        note = "The tree cut back to each smaller size, weakest branches first."
    if curve.ceiling is not None:
        score = labels.format_score(curve.ceiling, curve)
        note += f" The dotted line, {score}, is the score of the teacher, a model of many trees."
    return note + labels.format_metric_note(curve)


def _format_changed_settings(model: Model) -> str:
    changed = labels.list_changed_settings(model, {"n_jobs", "verbose"})
    return f"{', '.join(changed)}, and otherwise the defaults" if changed else "the defaults"
