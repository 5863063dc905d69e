"""ID3 against the textbook's examples and a brute-force search."""

import numpy as np
import polars as pl
import pytest
from scipy.special import xlogy
from sklearn.tree import DecisionTreeClassifier

import gaintree as gt
from gaintree.learners.multiway.id3 import ID3Learner
from gaintree.tree import Stop
from gaintree.tree.predict import NodeRowIndex
from tests.tables import load_bundled, make_random_table


def list_conditions(**columns):
    frame = pl.DataFrame({name: text.split() for name, text in columns.items()})
    return frame[:, :-1], frame[:, -1]


PATIENTS = list_conditions(A="T T F F F", B="T F F T T", C="T T T T F", ill="F T T F T")
WEEKENDS = list_conditions(
    weather="sunny sunny windy rainy rainy rainy windy windy windy sunny",
    parents="yes no yes yes no yes no no yes no",
    money="rich rich rich poor rich poor poor rich rich rich",
    decision="cinema tennis cinema cinema home cinema cinema shopping cinema tennis",
)


def outline_tree(model):
    """Each node in reading order: the column that it tests, or the class that it predicts."""
    tree = model.tree_
    return " ".join(
        str(model.classes_[tree.label[n]])
        if tree.is_leaf[n]
        else tree.schema.names[tree.feature[n]]
        for n in tree.preorder
    )


@pytest.mark.parametrize(
    ("table", "wanted"),
    [
        (PATIENTS, "B T C T F"),
        (
            WEEKENDS,
            "weather parents home cinema parents tennis cinema "
            "parents money cinema shopping cinema",
        ),
        (load_bundled("weather"), "outlook yes windy yes no humidity no yes"),
    ],
)
def test_id3_matches_textbook_trees(table, wanted):
    assert outline_tree(gt.ID3Classifier().fit(*table)) == wanted


@pytest.mark.filterwarnings("ignore::gaintree.GaintreeWarning")
def test_gain_ratio_resists_identifier():
    X, y = list_conditions(
        customer="a b c d e f g h i j k l",
        complained="y y y y y n n n n n n n",
        region="N S N S N S N S N S N S",
        left="y y y y y y n n n n n n",
    )
    assert outline_tree(gt.ID3Classifier().fit(X, y)).startswith("customer")
    assert outline_tree(gt.ID3Classifier(criterion="gain_ratio").fit(X, y)).startswith("complained")


def test_gain_ratio_skips_below_average_gain():
    X, y = list_conditions(rare="r c c c c c c c", useful="a a b c b c d d", y="y y y y n n n n")
    X = X.with_columns(useful=pl.Series(list("abcdcdef")))
    assert gt.gain_ratio(X["rare"], y) > gt.gain_ratio(X["useful"], y)
    assert outline_tree(gt.ID3Classifier(criterion="gain_ratio").fit(X, y)).startswith("useful")


def gain(groups, y, weights):
    def cost(rows):
        totals = np.bincount(y[rows], weights[rows])
        return -xlogy(totals, totals / totals.sum()).sum() / np.log(2)

    return (cost(groups == groups) - sum(cost(groups == g) for g in set(groups))) / weights.sum()


def best_gain(column, values, y, weights):
    gaps = values.is_missing()
    if column.is_category:
        return gain(values.data, y, weights)
    cuts = [values.data >= value for value in np.unique(values.data[~gaps])]
    return max(
        gain(np.where(gaps, side, cut), y, weights) for cut in cuts or [gaps] for side in (0, 1)
    )


@pytest.mark.parametrize(("n_classes", "weighted"), [(2, False), (7, True)])
def test_every_split_has_highest_gain(n_classes, weighted):
    X, y = make_random_table(n_classes, n_rows=45, n_classes=n_classes, missing_rate=0.2)
    learner = ID3Learner()
    table = learner.build_table(X, y, np.random.default_rng(0).random(45) if weighted else None)
    tree = learner.fit_preprocessed(table).tree
    arrivals = NodeRowIndex(tree, table)
    for node in np.flatnonzero(~tree.is_leaf):
        here = table.take(arrivals.find_rows(node)[0])
        assert np.array_equal(tree.rows[node], np.bincount(here.y, minlength=n_classes))
        best = max(
            best_gain(column, here.column(j), here.y, here.row_weights)
            for j, column in enumerate(table.schema.columns)
        )
        removed = tree.cost[node] - tree.cost[tree.parent == node].sum()
        assert removed * tree.weight[0] / tree.weight[node] == pytest.approx(best)


@pytest.mark.parametrize(
    "rule",
    [
        {"max_depth": 2},
        {"max_leaf_nodes": 7},
        {"min_samples_split": 90},
        {"min_samples_leaf": 0.06},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.025},
        {"ccp_alpha": 0.025},
    ],
    ids=str,
)
def test_stopping_params_match_scikit_learn(rule):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(400, 3)).astype(np.float32), rng.random(400)
    y = np.digitize(X.sum(axis=1) + rng.normal(size=400), [-1, 1])
    ours = gt.ID3Classifier(**rule).fit(X, y, weights)
    theirs = DecisionTreeClassifier(criterion="entropy", random_state=0, **rule).fit(X, y, weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves()
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X))


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ({"min_impurity": 0.95}, Stop.MIN_IMPURITY),
        ({"max_purity": 0.6}, Stop.MAX_PURITY),
        ({"max_leaf_nodes": 2}, Stop.MAX_LEAF_NODES),
        ({"min_samples_leaf": 8}, Stop.NO_SPLIT),
    ],
)
def test_leaf_records_stop_reason(rule, why):
    assert gt.ID3Classifier(**rule).fit(*load_bundled("weather")).tree_.stop.tolist() == [why]


def test_growth_stops_at_zero_gain():
    xor = list_conditions(u="0 0 1 1", v="0 1 0 1", y="a b b a")
    assert gt.ID3Classifier().fit(*xor).tree_.stop.tolist() == [Stop.NO_GAIN]


def test_routing_of_missing_empty_and_unseen():
    metals = pl.Enum(["tin", "iron", "zinc"])
    X = pl.DataFrame({"metal": pl.Series(["iron"] * 2 + ["zinc"] * 3 + [None] * 5, dtype=metals)})
    y = list("aabbbccccc")
    new = pl.DataFrame({"metal": [None, "tin", "gold"]})
    model = gt.ID3Classifier().fit(X, y)
    assert model.predict_proba(new).tolist() == [[0, 0, 1], [0.2, 0.3, 0.5], [0, 1, 0]]
    assert "metal is missing → c" in model.to_text()
    assert gt.ID3Classifier().fit(X[:5], y[:5]).predict(new[:1]) == ["b"]
