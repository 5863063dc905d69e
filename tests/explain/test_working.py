"""The working shows the textbook's figures, and the choice that the learner really made."""

import re

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import gaintree as gt
from gaintree.errors import DataError, SettingError
from gaintree.explain.split_explanation.explainer import SplitExplainer
from gaintree.explain.split_explanation.render import Working
from gaintree.table import conform_table
from gaintree.tree import Stop
from tests.explain.models import KINDS, fit_named_model, make_staircase
from tests.measures.textbook import read_example
from tests.tables import load_bundled, make_random_table


def explain_all_nodes(model, X, y, sample_weight=None):
    table = conform_table(X, y, model.tree_.schema, sample_weight)
    return list(map(SplitExplainer(model._fitted, table).explain_node, range(model.tree_.n_nodes)))


def get_gains(working, digits=5):
    return {
        name: round(gain, digits) for name, gain in working.to_frame()["feature", "gain"].rows()
    }


def test_working_matches_patients_example():
    X, y = read_example("patients")
    model = gt.ID3Classifier().fit(X, y)
    root = model.working(X, y)
    assert get_gains(root) == {"A": 0.01997, "B": 0.41997, "C": 0.17095}
    assert round(root.to_frame()["conditional_entropy"][0], 5) == 0.95098
    assert root.to_frame()["counts"][1].to_list() == [[0, 2], [2, 1]]
    assert "Entropy = −2/5·log2(2/5) − 3/5·log2(3/5) = 0.97095 bits" in str(root)
    assert r"-\frac{2}{5}\log_2\frac{2}{5} - \frac{3}{5}\log_2\frac{3}{5}" in root.to_markdown()
    for text in (str(root), root.to_markdown()):
        assert {"0.97095", "0.95098", "0.01997", "0.41997", "0.17095"} <= set(
            re.findall(r"[\d.]+", text)
        )
        assert "B wins" in text
    below = model.working(X, y, node=2)
    assert (str(below).splitlines()[0], below.winner) == ("Node 2: B = T", "C")


def test_working_matches_weekends_example():
    X, y = read_example("weekends")
    root, rainy, sunny, windy = map(
        Working, explain_all_nodes(gt.ID3Classifier().fit(X, y), X, y)[:4]
    )
    assert [round(w.impurity, 5) for w in (root, sunny, windy)] == [1.57095, 0.9183, 0.81128]
    assert get_gains(root) == {"weather": 0.69546, "parents": 0.60999, "money": 0.28129}
    assert get_gains(sunny) == {"weather": 0, "parents": 0.9183, "money": 0}
    assert get_gains(rainy) == {"weather": 0, "parents": 0.9183, "money": 0.9183}
    assert get_gains(windy, 4) == {"weather": 0, "parents": 0.3113, "money": 0.1226}
    assert "parents wins" in rainy.verdict
    assert "ties with money" in rainy.verdict
    assert "ties" not in sunny.verdict


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "auto"])
def test_working_winner_is_tree_split(kind, seed):
    model, X, y = fit_named_model(kind, seed)
    tree = model.tree_
    for node, working in enumerate(explain_all_nodes(model, X, y)):
        assert working.notes == ()
        assert working.rows == pytest.approx(tree.rows[node], abs=1e-5)
        assert working.impurity == pytest.approx(tree.impurity[node], abs=1e-5)
        assert working.verdict in str(Working(working))
        if tree.is_leaf[node]:
            assert working.verdict.startswith("This is a leaf because")
            continue
        split, winner = tree[node].split, working.winner
        assert (winner.feature, winner.split.threshold) == (split.feature, split.threshold)
        assert winner.in_tree
        if not kind.startswith("c45"):
            children = [child.id for child in tree[node].children]
            left = tree.impurity[children] @ tree.branch_fraction[children]
            assert np.array([branch.rows for branch in winner.branches]) == pytest.approx(
                tree.rows[children]
            )
            assert winner.conditional == pytest.approx(left)
            scores = [
                candidate.score
                for candidate in working.candidates
                if candidate.score is not None and "below the average" not in candidate.note
            ]
            assert winner.score >= max(scores) - 1e-9


@pytest.mark.parametrize("kind", KINDS)
def test_working_gains_follow_from_counts(kind):
    by_ratio = kind.startswith("c45") or kind == "gain ratio"
    has_custom_score = kind in ("look-ahead", "optimal", "auto")
    sheets = explain_all_nodes(*fit_named_model(kind))[:12]
    assert sheets[0].score_name == ("score" if has_custom_score else "gain" + "_ratio" * by_ratio)
    for working in sheets:
        for candidate in filter(lambda candidate: candidate.branches, working.candidates):
            assert has_custom_score or candidate.score == pytest.approx(
                candidate.gain_ratio if by_ratio else candidate.gain, abs=1e-6
            )
            if not kind.startswith("c45"):
                assert candidate.gain == pytest.approx(
                    working.impurity - candidate.conditional, abs=1e-9
                )


@pytest.mark.parametrize("estimator", [gt.TreeClassifier, gt.ID3Classifier, gt.C45Classifier])
def test_working_uses_sample_weight(estimator):
    X, y = make_random_table(2)
    weights = np.random.default_rng(0).choice([0, 0.01, 0.05], len(y))
    model = estimator(prune="none", max_depth=2).fit(X, y, weights)
    root = model.working(X, y, sample_weight=weights)
    assert root.to_frame().filter("winner")["in_tree"].item()
    assert not root.notes
    assert "by weight" in str(root)
    assert "not the rows and weights" in model.working(X, y).notes[0]


def test_working_scores_tree_split_on_other_rows():
    model = gt.TreeClassifier(prune="none").fit(
        {"a": [1, 2, 3, 4], "b": [1, 2, 1, 2]}, list("ppqq")
    )
    working = model.working({"a": [1, 2, 3, 4], "b": [1, 2, 1, 2]}, list("pqpq"))
    assert working.verdict.endswith("The tree's split is a >= 2.5 instead.")
    assert working.to_frame().filter("winner")["test"].item() == "b >= 1.5"
    assert working.to_frame().filter("in_tree")["test", "gain"].rows() == [("a >= 2.5", 0)]
    assert "not the rows" in working.notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_working_handles_unseen_and_missing_values(kind):
    model, _, y = fit_named_model(kind)
    X, y = make_random_table(
        9, n_rows=30, n_classes=0 if kind == "regression" else 4, missing_rate=0.3
    )
    X = X.with_columns(
        pl.col("text").replace({"c1": "new", "c2": "new", "c3": "newer"}), pl.col("integer") + 0.25
    )
    for working in map(Working, explain_all_nodes(model, X, y)):
        is_tested = bool(model.tree_.schema.columns[X.columns.index("text")].categories)
        assert ("counted as missing" in working.to_markdown()) == is_tested
        assert ("left out" in working.to_text()) == (kind != "regression")


def test_working_excludes_pruning_rows():
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier(prune="reduced_error").fit(X, y)
    for working in explain_all_nodes(model, X, y):
        assert working.rows.tolist() == model.tree_.rows[working.node.id].tolist()
        assert working.node.is_leaf or working.winner.in_tree
        assert ["held out" in note for note in working.notes] == [True]


def test_working_notes_synthetic_rows():
    X, y = load_bundled("penguins")
    model = gt.AutoTreeClassifier(cv=2).fit(X, y)
    workings = [working for working in explain_all_nodes(model, X, y) if working.node.split]
    overruled = [w for w in workings if not (w.winner and w.winner.in_tree)]
    assert overruled
    for working in workings:
        assert ["synthetic" in note for note in working.notes] == [True] * any(
            working is w for w in overruled
        )
        (tree_split,) = [candidate for candidate in working.candidates if candidate.in_tree]
        assert tree_split.feature == working.node.split.feature


def test_working_notes_raised_subtree():
    admitted = []
    for seed in range(6):
        X, y = make_random_table(seed, n_classes=3)
        workings = explain_all_nodes(gt.C45Classifier().fit(X, y), X, y)
        overruled = [w for w in workings if w.node.split and not (w.winner and w.winner.in_tree)]
        admitted += ["raise" in " ".join(working.notes) for working in overruled]
    assert admitted
    assert all(admitted)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("max_depth", 1),
        ("min_samples_split", 300),
        ("min_impurity", 1.0),
        ("max_purity", 0.6),
        ("min_impurity_decrease", 0.5),
        ("max_leaf_nodes", 2),
    ],
)
def test_working_names_stopping_parameter(setting, value):
    X, y = load_bundled("penguins")
    model = gt.TreeClassifier(prune="none", **{setting: value}).fit(X, y)
    verdict = model.working(X, y, node=1).verdict
    assert f"{setting}={value}" in verdict
    assert "Otherwise bill_length_mm" in verdict


def test_working_explains_pruned_pure_and_empty_leaves():
    X, y = {"a": list("pppqqq"), "b": list("uvvuvw")}, [0, 1, 1, 2, 2, 2]
    models = [
        gt.ID3Classifier().fit(X, y),
        gt.ID3Classifier(prune="cost_complexity", ccp_alpha=9).fit(X, y),
    ]
    verdicts = {w.node.stop: w.verdict for model in models for w in explain_all_nodes(model, X, y)}
    assert "pruned away" in verdicts[Stop.PRUNED]
    assert "same target" in verdicts[Stop.PURE]
    assert "no training row" in verdicts[Stop.EMPTY]


def test_node_gain_curve_peaks_at_split():
    model, X, y = fit_named_model("pruned gini")
    workings = SplitExplainer(model._fitted, conform_table(X, y, model.tree_.schema))
    for candidate in workings.explain_node(0).candidates:
        if candidate.split.threshold:
            curve = workings.compute_node_curve(0, candidate.feature)
            at = curve.to_frame().filter(pl.min_horizontal("rows_above", "rows_below") >= 3)
            assert at["gain"].max() == pytest.approx(candidate.gain)


def test_working_escapes_names():
    names = ["</script><b>", "$x^2$", "a|b", "[x](y)", "*\x1b[2J*"]
    X, y = dict.fromkeys(names, names * 4), names * 4
    working = gt.ID3Classifier().fit(X, y).working(X, y)
    markdown = working.to_markdown()
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    assert set(re.findall(r"</?(\w+)", page)) <= {
        "h3",
        "p",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert page.count(">a|b</td>") == len(names) + 1
    assert len(re.findall(r"(?<!\\)\$", markdown)) == 4
    assert "\x1b" not in markdown + working.to_text()


def test_working_truncates_text_but_not_frame():
    X, y = {"id": [f"n{i}" for i in range(200)] * 3}, [i % 40 for i in range(600)]
    working = gt.ID3Classifier().fit(X, y).working(X, y)
    assert "and 188 more" in str(working)
    assert len(str(working)) < 2000
    assert len(working.to_frame()["branches"][0]) == 200


def test_working_at_deepest_node():
    model, X, y = make_staircase()
    assert "\n1 row: " in str(model.working(X, y, model.tree_.n_nodes - 1))


def test_working_accepts_column_vector_target():
    model, X, y = fit_named_model("two classes")
    with pytest.warns(UserWarning, match="column-vector"):
        assert str(model.working(X, pl.DataFrame({"y": y}))) == str(model.working(X, y))


def test_working_rejects_invalid_input():
    model, X, y = fit_named_model("two classes")
    with pytest.raises(SettingError, match="no node -1"):
        model.working(X, y, node=-1)
    with pytest.raises(SettingError, match="digits"):
        model.working(X, y).to_text(digits=-1)
    with pytest.raises(DataError, match="right target"):
        model.working(X, ["other"] * len(y))
