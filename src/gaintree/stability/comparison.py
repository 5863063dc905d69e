"""The difference between two models: in their splits, their decisions and their scores."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from gaintree._util.text import format_count, make_printable
from gaintree._util.typing import Array, Ints
from gaintree.editor.formatting import format_split
from gaintree.errors import DataError
from gaintree.evaluate.scoring import score_model
from gaintree.model import Model
from gaintree.model.evaluation import Evaluation
from gaintree.report.sections import ReportSection
from gaintree.table import Rows, Table
from gaintree.tree import Node, Test, Tree
from gaintree.tree.predict import apply, predict
from gaintree.tree.text import format_class, format_mean

if TYPE_CHECKING:
    from gaintree.report.plots.figure import Picture

CHANGES = ("kept", "moved", "added", "removed")
MAX_PLOTTED_LEAVES = 32
RELATIVE_TOLERANCE = 1e-9  # regression: a smaller change of a prediction is rounding error

type NodePair = tuple[Node | None, Node | None]


@dataclass(frozen=True, repr=False)
class ModelDifference:
    """The result of `compare_models`.

    Parameters
    ----------
    splits : polars.DataFrame
        The `change` of each split: "kept", "moved" (the same feature, divided elsewhere), "added"
        or "removed". Then its `feature`, `old_node`, `new_node`, `old_split` and `new_split`.
    transitions : polars.DataFrame
        Each `old_leaf` and `new_leaf` with the `old_prediction` and `new_prediction`, whether
        that `changed`, and the `rows` that go so with their `share`.
    rows : polars.DataFrame
        The same for each `row`.
    changed_share : float
        The share of the rows whose prediction changed.
    evaluations : pair of Evaluation, optional
        The old and the new model's scores, if there were labels. `scores` tabulates them.
    tree : Tree
        The new model's tree.
    """

    splits: pl.DataFrame
    transitions: pl.DataFrame
    rows: pl.DataFrame
    changed_share: float
    evaluations: tuple[Evaluation, Evaluation] | None
    tree: Tree = field(compare=False)

    @property
    def scores(self) -> pl.DataFrame | None:
        """Each `metric` with its `old` and `new` value and their `difference`; None without labels.

        `old_basis` and `new_basis` say whether each model learned from these rows.
        """
        if self.evaluations is None:
            return None
        old, new = (
            evaluation.to_frame().select(
                "metric", pl.col("value").alias(name), pl.col("basis").alias(f"{name}_basis")
            )
            for name, evaluation in zip(("old", "new"), self.evaluations, strict=True)
        )
        joined = old.join(new, "metric", maintain_order="left")
        difference = (pl.col("new") - pl.col("old")).alias("difference")
        return joined.select("metric", "old", "new", difference, "old_basis", "new_basis")

    def __repr__(self) -> str:
        return self._format_conclusion()

    def plot(self, *, max_leaves: int = MAX_PLOTTED_LEAVES) -> Picture:
        """Plot the new tree, and mark the splits and decisions that changed.

        Parameters
        ----------
        max_leaves : int, default=32
            In a larger tree the branches that explain least are folded, until this many are left.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that also has `save(path)` and `show()`.
        """
        from gaintree.report.plots.tree import plot_tree
        from gaintree.report.plots.tree_layout import Annotation

        lines: dict[int, list[str]] = {}
        for row in self.splits.filter(pl.col("change") != "kept").drop_nulls("new_node").to_dicts():
            text = row["change"] if row["change"] == "added" else f"was {row['old_split']}"
            lines.setdefault(row["new_node"], []).append(text)
        if not self.tree.schema.target.is_regression:
            changed = self.rows.filter("changed")["new_leaf"]
            for leaf, count in Counter(changed).items():
                lines.setdefault(leaf, []).append(f"changes {format_count(count, 'decision')}")
        return plot_tree(
            self.tree,
            max_leaves=max_leaves,
            title="Changes in the new tree",
            annotations={node: Annotation(texts, True) for node, texts in lines.items()},
            note=self._format_conclusion(),
        )

    def _to_section(self) -> ReportSection:
        splits = [
            {
                "change": row["change"],
                **{
                    name: f"node {row[f'{name}_node']}: {text}" if text else ""
                    for name, text in (("old", row["old_split"]), ("new", row["new_split"]))
                },
            }
            for row in self.splits.filter(pl.col("change") != "kept").to_dicts()
        ]
        transitions = [
            {
                "from leaf": f"{row['old_leaf']}: {self._format_prediction(row['old_prediction'])}",
                "to leaf": f"{row['new_leaf']}: {self._format_prediction(row['new_prediction'])}",
                "rows": f"{row['rows']:,}",
                "share": f"{row['share']:.1%}",
            }
            for row in self.transitions.filter("changed").to_dicts()
        ]
        tables = [splits, transitions, self._format_score_cells()]
        return ReportSection("Changes", self._format_conclusion(), tables, self.plot)

    def _format_score_cells(self) -> list[dict[str, str]]:
        if self.evaluations is None:
            return []
        old, new = self.evaluations
        old_metrics = {metric.name: metric for metric in old.metrics}
        return [
            {
                "score": metric.label,
                f"old ({old.basis})": metric.format(old_metrics[metric.name].tree),
                f"new ({new.basis})": metric.format(metric.tree),
            }
            for metric in new.metrics
            if metric.name in old_metrics
        ]

    def _format_prediction(self, value: Any) -> str:
        if self.tree.schema.target.is_regression:
            return format_mean(value, self.tree)
        return format_class(value)

    def _format_conclusion(self) -> str:
        counts = Counter(self.splits["change"])
        changes = ", ".join(f"{counts[change]:,} {change}" for change in CHANGES)
        noun = "prediction" if self.tree.schema.target.is_regression else "decision"
        return (
            f"Splits: {changes}. The {noun} changes for {int(self.rows['changed'].sum()):,} of "
            f"{format_count(len(self.rows), 'row')} ({self.changed_share:.1%})."
        )


def compare_models(
    old: Model,
    new: Model,
    rows: tuple[Rows, Rows],
    labelled: tuple[Table, Table] | None = None,
) -> ModelDifference:
    """Compare two models on the same `rows`, which each has read under its own schema."""
    is_regression = new.tree.schema.target.is_regression
    if old.tree.schema.target.is_regression != is_regression:
        raise DataError("One model predicts classes and the other numbers. Compare two of a kind.")
    if not rows[0].n_rows:
        raise DataError("The table has no rows, so there is nothing to compare.")
    old_leaves = apply(old.tree, rows[0])
    new_leaves = apply(new.tree, rows[1])
    before = predict(old.tree, rows[0])
    after = predict(new.tree, rows[1])
    if is_regression:
        changed = ~np.isclose(before, after, RELATIVE_TOLERANCE, 0)
    else:
        changed = before.astype(object) != after.astype(object)
    by_row = pl.DataFrame(
        {
            "row": np.arange(len(changed)),
            "old_leaf": old_leaves,
            "new_leaf": new_leaves,
            "old_prediction": _make_series(before),
            "new_prediction": _make_series(after),
            "changed": changed,
        }
    )
    transitions = (
        by_row.group_by(by_row.columns[1:])
        .agg(rows=pl.len().cast(pl.Int64), share=pl.len() / len(by_row))
        .sort("changed", "rows", "old_leaf", "new_leaf", descending=[True, True, False, False])
    )
    evaluations = labelled and (score_model(old, labelled[0]), score_model(new, labelled[1]))
    splits = _compare_splits(old.tree, new.tree, old_leaves, new_leaves)
    return ModelDifference(
        splits, transitions, by_row, float(changed.mean()), evaluations, new.tree
    )


def _make_series(values: Array) -> pl.Series:
    return pl.Series(values.tolist() if values.dtype == object else values, strict=False)


def _compare_splits(old: Tree, new: Tree, old_leaves: Ints, new_leaves: Ints) -> pl.DataFrame:
    """Walk both trees from their roots, for as long as they test the same features."""
    leaf_pairs, counts = np.unique([old_leaves, new_leaves], axis=1, return_counts=True)
    records = []
    pairs: list[NodePair] = [(old[0], new[0])]
    for before, after in pairs:  # the list grows as it is read
        old_name, new_name = _get_feature_name(before), _get_feature_name(after)
        if before and after and old_name is not None and old_name == new_name:
            change = "kept" if _describe_routing(before) == _describe_routing(after) else "moved"
            records.append(_make_record(change, old_name, before, after))
            pairs += _pair_children(before, after, leaf_pairs, counts)
            continue
        if before and old_name is not None:
            records.append(_make_record("removed", old_name, before, None))
            pairs += [(child, None) for child in before.children]
        if after and new_name is not None:
            records.append(_make_record("added", new_name, None, after))
            pairs += [(None, child) for child in after.children]
    schema = {
        **dict.fromkeys(("change", "feature"), pl.String),
        **dict.fromkeys(("old_node", "new_node"), pl.Int64),
        **dict.fromkeys(("old_split", "new_split"), pl.String),
    }
    return pl.DataFrame(records, schema, orient="row")


def _get_feature_name(node: Node | None) -> str | None:
    if node is None or node.is_leaf:
        return None
    return node.tree.schema.names[int(node.tree.feature[node.id])]


def _make_record(
    change: str, feature: str, before: Node | None, after: Node | None
) -> tuple[Any, ...]:
    nodes = (before, after)
    texts = [
        make_printable(format_split(node.split, node.tree)) if node and node.split else None
        for node in nodes
    ]
    return change, feature, *(node and node.id for node in nodes), *texts


def _describe_routing(node: Node) -> object:
    """Return a value that is equal for splits that divide the known values alike."""
    split = node.split
    assert split is not None
    column = node.tree.schema.columns[split.feature]
    missing_branch = split.missing_branch if column.has_missing and not node.tree.blends else None
    if split.test is not Test.CATEGORY:
        return split.test, split.threshold, missing_branch
    return {
        (frozenset(column.categories[code] for code in codes), branch == missing_branch)
        for branch, codes in enumerate(split.group_codes_by_branch())
    }


def _pair_children(before: Node, after: Node, leaf_pairs: Ints, counts: Ints) -> list[NodePair]:
    """Pair the branches of thresholds by index, and those of categories by their shared rows."""
    old, new = before.children, after.children
    is_categorical = any(node.tree.test[node.id] == Test.CATEGORY for node in (before, after))
    shared = np.zeros((len(old) + 1, len(new) + 1))
    if is_categorical:
        branches = _find_branches(before)[leaf_pairs[0]], _find_branches(after)[leaf_pairs[1]]
        np.add.at(shared, branches, counts)
    shared = shared[:-1, :-1] + np.eye(len(old), len(new)) / 2
    pairs: list[NodePair] = []
    old_left, new_left = set(range(len(old))), set(range(len(new)))
    for _ in range(min(shared.shape)):
        i, j = divmod(int(shared.argmax()), len(new))
        pairs.append((old[i], new[j]))
        old_left.remove(i)
        new_left.remove(j)
        shared[i, :] = shared[:, j] = -1
    pairs += [(old[i], None) for i in sorted(old_left)]
    return pairs + [(None, new[j]) for j in sorted(new_left)]


def _find_branches(node: Node) -> Ints:
    """Return the branch of `node` that leads to each node of its tree, or -1."""
    branches = np.full(node.tree.n_nodes, -1)
    pending = list(enumerate(node.children))
    for branch, descendant in pending:  # the list grows as it is read
        branches[descendant.id] = branch
        pending += [(branch, child) for child in descendant.children]
    return branches
