"""A `NodeExplanation` set out as terminal text, or as Markdown with LaTeX."""

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from gaintree._util.text import format_count, format_row_count, format_table, make_printable
from gaintree._util.typing import Floats
from gaintree.errors import SettingError
from gaintree.explain.rules import join_conditions
from gaintree.explain.split_explanation import render
from gaintree.explain.split_explanation.explanation import (
    MAX_CATEGORIES,
    CandidateRow,
    NodeExplanation,
    RowGroup,
)
from gaintree.objectives.regression import RegressionObjective
from gaintree.tree import Node
from gaintree.tree.conditions import format_category, format_condition
from gaintree.tree.text import format_mean


class Working:
    """Explanation of the split at one node, returned by an estimator's `working`.

    It lists each column's best split, and why one was chosen or why the node is a leaf.

    Parameters
    ----------
    explanation : NodeExplanation
        The statistics to present.
    """

    def __init__(self, explanation: NodeExplanation) -> None:
        self._explanation = explanation

    @property
    def node(self) -> Node:
        """The node that is explained."""
        return self._explanation.node

    @property
    def impurity(self) -> float:
        """The entropy in bits, the Gini impurity or the variance of the rows at the node."""
        return self._explanation.impurity

    @property
    def winner(self) -> str | None:
        """The name of the column with the best split on these rows, or None."""
        return self._explanation.winner.name if self._explanation.winner else None

    @property
    def verdict(self) -> str:
        """The chosen split with its selection rule and ties, or why the node is a leaf."""
        return self._explanation.verdict

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons why these statistics may differ from those that the learner computed."""
        return self._explanation.notes

    def to_text(self, *, digits: int = 5) -> str:
        """Format the explanation as plain text, with the best column first.

        Parameters
        ----------
        digits : int, default=5
            The precision of impurities and gains, from 1 to 17.

        Returns
        -------
        str
            The impurity formula, the table of candidates and the verdict.
        """
        return render.render_text(self._explanation, digits)

    def to_markdown(self, *, digits: int = 5) -> str:
        """Format the explanation as Markdown, with the formula in LaTeX.

        Parameters
        ----------
        digits : int, default=5
            The precision of impurities and gains, from 1 to 17.

        Returns
        -------
        str
            The impurity formula, the table of candidates and the verdict.
        """
        return render.render_markdown(self._explanation, digits)

    def to_frame(self) -> pl.DataFrame:
        """Tabulate the candidate splits.

        Returns
        -------
        polars.DataFrame
            One row per column, in column order. `counts` holds each branch's rows by class.
        """
        candidates = self._explanation.candidates

        def make_column(name: str, dtype: type[pl.DataType], alias: str = "") -> pl.Series:
            return pl.Series(
                alias or name, [getattr(candidate, name) for candidate in candidates], dtype
            )

        conditions = [
            [format_condition(branch.condition) for branch in candidate.branches]
            for candidate in candidates
        ]
        counts = [
            [branch.rows.tolist() for branch in candidate.branches] for candidate in candidates
        ]
        score_names = ("gain", "split_information", "gain_ratio", "score")
        return pl.DataFrame(
            [
                make_column("name", pl.String, "feature"),
                make_column("test", pl.String),
                pl.Series("branches", conditions, pl.List(pl.String)),
                pl.Series("counts", counts, pl.List(pl.List(pl.Float64))),
                make_column(
                    "conditional", pl.Float64, f"conditional_{self._explanation.impurity_name}"
                ),
                *(make_column(name, pl.Float64) for name in score_names),
                *(make_column(name, pl.Boolean) for name in ("winner", "tied", "in_tree")),
                make_column("note", pl.String),
                make_column("allowance", pl.Float64),
            ]
        )

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


# What text shows before it says "and n more". The frame has everything.
MAX_BRANCHES = 12
MAX_CLASSES = 6

N_TEXT_COLUMNS = 2  # the remaining columns hold numbers


class FormulaNotation(NamedTuple):
    """The templates of a formula's parts, for one output format."""

    name: str
    fraction: str
    entropy_term: str
    square: str
    mean: str
    minus: str
    more: str
    unit: str


PLAIN = FormulaNotation("{}", "{}/{}", "{0}·log2({0})", "({})²", "mean of {}", "−", "…", " bits")
LATEX = FormulaNotation(
    r"\text{{{}}}",
    r"\frac{{{}}}{{{}}}",
    r"{0}\log_2{0}",
    r"\left({}\right)^2",
    r"\overline{{{}}}",
    "-",
    r"\cdots",
    r"\text{ bits}",
)


def render_text(explanation: NodeExplanation, digits: int) -> str:
    header = [_format_heading(explanation), _format_row_counts(explanation)]
    if explanation.rows.any():
        header.append(format_formula(explanation, PLAIN, digits))
    footer = [*_format_candidate_notes(explanation), explanation.verdict, *explanation.notes]
    table = format_table(_make_table(explanation, digits), "<" * N_TEXT_COLUMNS + ">")
    return "\n\n".join(filter(None, ["\n".join(header), table, "\n".join(footer)]))


def render_markdown(explanation: NodeExplanation, digits: int) -> str:
    blocks = [
        f"### {_escape_markdown(_format_heading(explanation))}",
        _escape_markdown(_format_row_counts(explanation)),
    ]
    if explanation.rows.any():
        blocks.append(f"$${format_formula(explanation, LATEX, digits)}$$")
    if table := [
        [_escape_markdown(cell) for cell in row] for row in _make_table(explanation, digits)
    ]:
        table.insert(1, [":--"] * N_TEXT_COLUMNS + ["--:"] * (len(table[0]) - N_TEXT_COLUMNS))
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in table))
    blocks.append(
        "\n".join(f"- {_escape_markdown(note)}" for note in _format_candidate_notes(explanation))
    )
    blocks += [
        f"**{_escape_markdown(explanation.verdict)}**",
        *map(_escape_markdown, explanation.notes),
    ]
    return "\n\n".join(filter(None, blocks))


def _format_heading(explanation: NodeExplanation) -> str:
    tests = [
        format_condition(condition, max_categories=MAX_CATEGORIES) for condition in explanation.path
    ]
    kind = "Leaf" if explanation.node.is_leaf else "Node"
    return f"{kind} {explanation.node.id}: {join_conditions(tests)}"


def _format_row_counts(explanation: NodeExplanation) -> str:
    total = explanation.rows.sum()
    text = format_count(total, "row")
    if not total:
        return text
    if explanation.mean is not None:
        tree = explanation.node.tree
        text += f", {tree.objective.center_name} {format_mean(explanation.mean, tree)}"
    else:
        text += f": {_format_class_counts(explanation, explanation.rows, 5 * MAX_CLASSES)}"
    if not _is_weighted(explanation):
        return text
    if explanation.mean is not None:
        return f"{text}; weight {_format_weight(explanation.weights.sum())}"
    class_weights = _format_class_counts(explanation, explanation.weights, 5 * MAX_CLASSES)
    return f"{text}; by weight {class_weights}"


def format_formula(explanation: NodeExplanation, notation: FormulaNotation, digits: int) -> str:
    """Return the impurity formula of the node, with its values substituted."""
    name, minus = notation.name.format(explanation.impurity_name.capitalize()), notation.minus
    result = make_impurity_formatter(explanation, digits)(explanation.impurity)
    tree, center = explanation.node.tree, explanation.mean
    if center is not None and isinstance(objective := tree.objective, RegressionObjective):
        residual = f"y {'+' if center < 0 else minus} {format_mean(abs(center), tree)}"
        deviation = objective.loss_formula.format(
            center=format_mean(center, tree),
            center_name=notation.name.format(objective.center_name),
            squared_residual=notation.square.format(residual),
            minus=minus,
            ln=notation.name.format("ln"),
        )
        return f"{name} = {notation.mean.format(deviation)} = {result}".replace(",", "")
    total = _format_weight(explanation.weights.sum())
    weights = explanation.weights[explanation.weights > 0]
    fractions = [
        notation.fraction.format(_format_weight(w), total).replace(",", "") for w in weights
    ]
    is_gini = not tree.objective.is_in_bits
    term = notation.square if is_gini else notation.entropy_term
    terms = [term.format(fraction) for fraction in fractions[:MAX_CLASSES]]
    if len(fractions) > MAX_CLASSES:
        terms.append(notation.more)
    steps = f" {minus} ".join(terms)
    if is_gini:
        return f"{name} = 1 {minus} {steps} = {result}"
    return f"{name} = {minus}{steps} = {result}{notation.unit}"


def _make_table(explanation: NodeExplanation, digits: int) -> list[list[str]]:
    """Return a header and one row per branch, with the scores on a candidate's first row."""
    candidates = [candidate for candidate in explanation.ranked if candidate.gain is not None]
    if not candidates:
        return []
    name, format_number = explanation.impurity_name, make_impurity_formatter(explanation, digits)
    fields = _get_score_fields(explanation)
    table = [["column", "branch", *get_count_headings(explanation), name, *fields]]
    for candidate in candidates:
        totals = [format_number(getattr(candidate, field)) for field in fields.values()]
        label = make_printable(candidate.name) + (" *" if candidate.in_tree else "")
        for line in format_branch_rows(explanation, candidate, format_number):
            table.append([label, *line, *totals])
            label, totals = "", [""] * len(totals)
    return table


def _get_score_fields(explanation: NodeExplanation) -> dict[str, str]:
    """Return the `CandidateRow` attribute to show under each heading."""
    fields = {"conditional": "conditional", "gain": "gain"}
    if explanation.node.tree.objective.is_in_bits:
        fields |= {"split info": "split_information", "gain ratio": "gain_ratio"}
    if explanation.is_adjusted:
        fields |= {"chance": "allowance", "adjusted": "score"}
    elif explanation.score_name == "score":
        fields["score"] = "score"
    return fields


def format_branch_rows(
    explanation: NodeExplanation, candidate: CandidateRow, format_number: Callable[[float], str]
) -> Iterator[list[str]]:
    if not candidate.branches:
        yield [
            "(one value)",
            *_format_counts(explanation, explanation),
            format_number(explanation.impurity),
        ]
    for branch in candidate.branches[:MAX_BRANCHES]:
        text = format_condition(branch.condition, named=False, max_categories=MAX_CATEGORIES)
        yield [text, *_format_counts(explanation, branch), format_number(branch.impurity)]
    if len(candidate.branches) > MAX_BRANCHES:
        blanks = [""] * (len(get_count_headings(explanation)) + 1)
        yield [f"and {len(candidate.branches) - MAX_BRANCHES:,} more", *blanks]


def get_count_headings(explanation: NodeExplanation) -> list[str]:
    classes = explanation.node.tree.schema.target.classes
    total = "weight" if _is_weighted(explanation) else "rows"
    if not classes:
        return [total, explanation.node.tree.objective.center_name]
    present = np.flatnonzero(explanation.rows)
    if len(present) > MAX_CLASSES:
        return [total, "commonest"]
    return [format_category(classes[k]) for k in present]


def _format_counts(explanation: NodeExplanation, group: RowGroup) -> list[str]:
    """Return the weighted counts of `group`, from which its impurity is computed."""
    total = _format_weight(group.weights.sum())
    if explanation.mean is not None:
        return [total, "" if group.mean is None else format_mean(group.mean, explanation.node.tree)]
    present = np.flatnonzero(explanation.rows)
    if len(present) > MAX_CLASSES:
        return [total, _format_class_counts(explanation, group.weights, 2)]
    return [_format_weight(weight) for weight in group.weights[present]]


def _format_class_counts(explanation: NodeExplanation, counts: Floats, max_classes: int) -> str:
    classes, present = explanation.node.tree.schema.target.classes, np.flatnonzero(counts)
    shown = (
        present if len(present) <= max_classes else np.argsort(-counts, kind="stable")[:max_classes]
    )
    text = [f"{format_category(classes[k])} {_format_weight(counts[k])}" for k in shown]
    return ", ".join([*text, "…"] if len(present) > max_classes else text)


def _format_candidate_notes(explanation: NodeExplanation) -> list[str]:
    """Return one line per distinct note, with the columns that have it."""
    names: dict[str, list[str]] = {}
    for candidate in explanation.ranked:
        if candidate.note:
            names.setdefault(candidate.note, []).append(make_printable(candidate.name))
    return [f"{', '.join(columns)}: {note.rstrip('.')}." for note, columns in names.items()]


def _is_weighted(explanation: NodeExplanation) -> bool:
    return not np.array_equal(explanation.rows, explanation.weights)


def _format_weight(weight: float) -> str:
    return format_row_count(weight) if weight == 0 or 0.1 <= weight < 1e12 else f"{weight:.3g}"


def make_impurity_formatter(
    explanation: NodeExplanation, digits: int
) -> Callable[[float | None], str]:
    if not isinstance(digits, int) or not 1 <= digits <= 17:
        raise SettingError(f"digits must be an integer from 1 to 17, not {digits!r}.")
    variance = None if explanation.mean is None else explanation.impurity
    return lambda value: "" if value is None else format_impurity(value, variance, digits)


def format_impurity(value: float, variance: float | None, digits: int = 5) -> str:
    """Format with `digits` decimals, or with those that give `variance` that many digits."""
    if not variance:
        return f"{value:.{digits}f}"
    if not 1e-6 < variance < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(variance)), 0)}f}"


def _escape_markdown(text: str) -> str:
    """Escape the characters that Markdown would parse as markup."""
    return re.sub(r"[\\`*_\[\]|$&~#]|<(?!=?\s)", r"\\\g<0>", text)
