"""After any edits, the counts are those of routing the rows afresh, and the script repeats them."""

from contextlib import suppress

import numpy as np
import pytest

import gaintree as gt
from gaintree.errors import SettingError
from gaintree.table import conform_rows
from gaintree.tree.conditions import CategoryCondition, MissingCondition
from tests.tables import make_random_table


def evaluate_condition(condition, value):
    if value is None:
        return condition.missing
    if isinstance(condition, MissingCondition):
        return False
    if isinstance(condition, CategoryCondition):
        return (value in condition.codes) != condition.negated
    low, high = condition.low, condition.high
    is_above = not low or value > low.value or (low.inclusive and value == low.value)
    return is_above and (not high or value < high.value or (high.inclusive and value == high.value))


def compute_node_fractions(tree, X, weights):
    """Each row's share at each node, by testing the rows one at a time against the conditions."""
    rows, fractions = conform_rows(X, tree.schema), np.zeros((tree.n_nodes, len(X)))
    fractions[0] = 1
    for node in (tree[i] for i in range(tree.n_nodes) if not tree.is_leaf[i]):
        column = rows.column(node.split.feature)
        values = [
            None if m else v for v, m in zip(column.data.tolist(), column.is_missing(), strict=True)
        ]
        taken = np.array([[evaluate_condition(c, v) for v in values] for c, _ in node.branches])
        known_weights = taken @ (fractions[node.id] * weights)
        parts = (
            known_weights / known_weights.sum()
            if known_weights.any()
            else np.full(len(known_weights), 1 / len(known_weights))
        )
        for child, takes, part in zip(node.children, taken, parts, strict=True):
            fractions[child.id] = fractions[node.id] * np.where(taken.any(axis=0), takes, part)
    return fractions


def apply_random_edit(editor, X, rng):
    tree = editor.tree_
    node = rng.integers(tree.n_nodes)
    action = rng.choice(
        ["best", "split", "split", "move", "move", "grow", "collapse", "lock", "undo"]
    )
    own = tree.feature[node]
    column = X[:, int(own if action == "move" and own >= 0 else rng.integers(X.width))]
    values = column.drop_nulls().sample(2, seed=int(rng.integers(1000))).to_list()
    where = {"categories": values} if column.name in ("text", "flag") else {"at": values[0]}
    {
        "best": lambda: editor.split(node, column.name),
        "split": lambda: editor.split(node, column.name, **where),
        "move": lambda: editor.move(node, **where),
        "grow": lambda: editor.grow(node, rng.choice([None, 1, 2])),
        "collapse": lambda: editor.collapse(node),
        "lock": lambda: editor.lock(tree.n_nodes - 1),
        "undo": lambda: editor.undo().undo().redo(),
    }[action]()


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (gt.TreeClassifier(min_samples_leaf=3), 3),
        (gt.TreeClassifier(prune="reduced_error", max_leaf_nodes=12, max_depth=5), 2),
        (gt.TreeRegressor(), 0),
        (gt.C45Classifier(), 2),
        (gt.C45Classifier(missing="branch"), 2),
        (gt.ID3Classifier(), 3),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::gaintree.errors.GaintreeWarning")
def test_editor_counts_match_reference_after_random_edits(model, n_classes, tmp_path):
    X, y = make_random_table(5, 150, n_classes)
    rng, limits = np.random.default_rng(n_classes), model.get_params()
    weights = rng.integers(1, 4, len(y))
    outcomes = y.to_numpy()[:, None] == np.unique(y) if n_classes else np.ones((len(y), 1))
    editor = model.edit(X, y, holdout=0, sample_weight=weights)
    for _ in range(60):
        with suppress(SettingError):
            apply_random_edit(editor, X, rng)
        tree = editor.tree_
        fractions = compute_node_fractions(tree, X, weights)
        assert np.allclose(tree.rows, fractions @ outcomes)
        assert np.allclose(tree.weights, fractions * weights @ outcomes)
        if not n_classes:
            assert np.allclose(tree.mean * tree.weight, fractions * weights @ y.to_numpy())
        assert tree.n_rows.min() >= limits.get("min_samples_leaf", 0)
        assert tree.n_leaves <= (limits.get("max_leaf_nodes") or np.inf)
        assert tree.max_depth <= (limits["max_depth"] or np.inf)

    script, names = editor.to_script(), {"X": X, "y": y, "sample_weight": weights}
    assert script.count("\neditor.") > 10
    exec(script, names)
    editor.to_model().save(tmp_path / "model.json")
    saved = gt.load(tmp_path / "model.json")
    assert saved.to_text() == names["model"].to_text() == editor.to_model().to_text()
    names["model"] = saved  # where the edits cannot be replayed, the script starts from this
    exec(saved.edit(X, y, sample_weight=weights).to_script(), names)
    assert names["model"].to_text() == saved.to_text()
