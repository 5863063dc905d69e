"""The data of a split explanation, and its conclusion. `explainer` computes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gaintree._util.text import make_printable
from gaintree._util.typing import Floats
from gaintree.model import Model
from gaintree.tree import Node, Split, Stop
from gaintree.tree.conditions import Condition, format_condition

MAX_CATEGORIES = 6  # that a test names before it says "and n more"

_STOP_REASONS = {
    Stop.PURE: "all its rows have the same target",
    Stop.NO_SPLIT: "no column offers a split that the learner allows",
    Stop.MAX_DEPTH: "it is as deep as {} allows",
    Stop.MIN_SAMPLES_SPLIT: "it has too few rows to split under {}",
    Stop.MIN_IMPURITY: "its impurity is within {}",
    Stop.MAX_PURITY: "its majority's share reaches {}",
    Stop.MIN_IMPURITY_DECREASE: "its best split removes less impurity than {} asks",
    Stop.MAX_LEAF_NODES: "the leaves that {} allows went to splits that gain more",
    Stop.NO_GAIN: "no split gains enough, by the learner's own measure",
    Stop.EMPTY: "no training row took this branch, so it answers as its parent does",
    Stop.PRUNED: "it was split during growth, and that split was pruned away",
    Stop.EDITED: "the tree was edited or refitted, and has not been grown further here",
}
_STOP_PARAMS = {Stop.MIN_SAMPLES_SPLIT: ("min_samples_split", "min_branch_weight")}
MAX_TIES = 8  # columns named in a verdict


@dataclass(frozen=True)
class RowGroup:
    """Statistics of a set of rows. `rows` and `weights` are per class, or one for regression."""

    rows: Floats
    weights: Floats
    impurity: float
    mean: float | None  # of a numeric target; under absolute error, its median


@dataclass(frozen=True)
class Branch(RowGroup):
    """The rows that a split sends to one child."""

    condition: Condition


@dataclass(frozen=True, kw_only=True)
class CandidateRow:
    """A column's best split. A column without one has no branches, and a note saying why."""

    feature: int
    name: str
    split: Split | None = None
    branches: tuple[Branch, ...] = ()
    conditional: float | None = None  # the branches' impurity, averaged by weight
    gain: float | None = None
    split_information: float | None = None
    gain_ratio: float | None = None  # only where the gain is in bits
    allowance: float | None = None  # the part of the gain that is put down to chance
    score: float | None = None  # what the learner's rule compared
    note: str = ""
    winner: bool = False
    tied: bool = False  # with the winner, which comes first
    in_tree: bool = False  # it is the split that the tree has at this node

    @property
    def test(self) -> str | None:
        """The split in words."""
        if len(self.branches) == 2:
            return format_condition(self.branches[1].condition, max_categories=MAX_CATEGORIES)
        return f"each of its {len(self.branches):,} values" if self.branches else None


@dataclass(frozen=True, kw_only=True)
class NodeExplanation(RowGroup):
    """The rows at a node, and the splits that competed for them."""

    node: Node
    path: tuple[Condition, ...]  # to the node, merged into one condition per column
    # One per column; then the tree's own split, if it is no column's best.
    candidates: tuple[CandidateRow, ...]
    verdict: str  # the winner and its ties, or why the node is a leaf
    notes: tuple[str, ...]  # any reason why these may not be the figures that the learner saw

    @property
    def winner(self) -> CandidateRow | None:
        return next((candidate for candidate in self.candidates if candidate.winner), None)

    @property
    def ranked(self) -> list[CandidateRow]:
        """The winner and its ties, the rest by score, and then the columns that have none."""
        return sorted(
            self.candidates,
            key=lambda candidate: (
                not candidate.winner,
                not candidate.tied,
                candidate.score is None,
                -(candidate.score or 0),
            ),
        )

    @property
    def impurity_name(self) -> str:
        return self.node.tree.objective.impurity_name

    @property
    def is_adjusted(self) -> bool:
        return any(candidate.allowance is not None for candidate in self.candidates)

    @property
    def score_name(self) -> str:
        """The figure that the rule compared: "gain", "gain_ratio", or a "score" of its own."""
        scored = [candidate for candidate in self.candidates if candidate.score is not None]
        if self.is_adjusted:
            return "score"
        tolerance = 1e-9 * self.impurity
        for name in ("gain", "gain_ratio"):
            pairs = [(candidate.score or 0, getattr(candidate, name) or 0) for candidate in scored]
            if all(math.isclose(*pair, rel_tol=1e-6, abs_tol=tolerance) for pair in pairs):
                return name
        return "score"


def format_verdict(model: Model, node: Node, candidates: Sequence[CandidateRow], rule: str) -> str:
    winner = next((candidate for candidate in candidates if candidate.winner), None)
    chosen = next((candidate for candidate in candidates if candidate.in_tree), None)
    by_rule = f"by the rule: {rule.rstrip('.')}.{_format_ties(candidates)}"
    if node.is_leaf:
        reason = f"This is a leaf because {_format_stop_reason(model, node.stop)}."
        return (
            f"{reason} Otherwise {_format_candidate(winner)} would win, {by_rule}"
            if winner
            else reason
        )
    if node.id in node.tree.edited_nodes:
        alternative = (
            f" The learner would take {_format_candidate(winner)}, {by_rule}" if winner else ""
        )
        return "A person chose this split by hand." + (
            " The learner agrees." if winner and winner is chosen else alternative
        )
    if winner and winner is chosen:
        return f"{_format_candidate(winner)} wins, {by_rule}"
    if chosen is None:
        return "None of these rows reaches this node, so there is nothing to compare."
    actual_split = f"The tree's split is {_format_candidate(chosen)}"
    if winner is None:
        return f"{actual_split}."
    return f"On these rows {_format_candidate(winner)} would win, {by_rule} {actual_split} instead."


def explain_override(model: Model, node: Node, candidates: Sequence[CandidateRow]) -> list[str]:
    """Return why the tree's split is not the best on the training rows, if it is not."""
    if node.is_leaf or any(candidate.winner and candidate.in_tree for candidate in candidates):
        return []
    if model.edits:
        is_manual = node.id in node.tree.edited_nodes
        return (
            [] if is_manual else ["The split was chosen on other rows, before an edit or a refit."]
        )
    if model.algorithm == "optimal":
        return ["An optimal tree is chosen whole, and a search that runs out of time may differ."]
    if model.algorithm == "auto":
        return [
            "An automatic tree may also grow on synthetic rows and a teacher's answers, "
            "so it can prefer another split."
        ]
    if model.settings.get("round_to") == "auto":
        return ["The best cuts were then moved to round values that gain nearly as much."]
    if model.settings.get("max_features") or model.settings.get("splitter") == "random":
        return ["The split was the best of some columns or cuts that were drawn at random."]
    if model.settings.get("subtree_raising"):
        return ["The split was chosen on fewer rows: pruning raised it into its parent's place."]
    return ["The rows reach the same leaves as in training, but some of their values may differ."]


def _format_stop_reason(model: Model, stop: Stop) -> str:
    names = _STOP_PARAMS.get(stop, (stop.name.lower(),))
    assignments = [f"{n}={model.settings[n]}" for n in names if model.settings.get(n) is not None]
    return _STOP_REASONS[stop].format(assignments[0] if assignments else names[0])


def _format_candidate(candidate: CandidateRow) -> str:
    is_multiway = len(candidate.branches) != 2 or candidate.branches[0].condition.column.is_category
    return make_printable(candidate.name) if is_multiway else str(candidate.test)


def _format_ties(candidates: Sequence[CandidateRow]) -> str:
    tied = [make_printable(candidate.name) for candidate in candidates if candidate.tied]
    if len(tied) > MAX_TIES:
        tied[MAX_TIES:] = [f"{len(tied) - MAX_TIES:,} more"]
    return f" It ties with {', '.join(tied)}; a tie goes to the first column." if tied else ""
