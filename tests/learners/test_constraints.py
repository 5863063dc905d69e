"""Costs, the positive class, monotonic constraints and round cuts."""

import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.cli.running import run


def loans(n_rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    debt, income = rng.uniform(0, 1, n_rows), rng.lognormal(10.5, 0.5, n_rows).round()
    risk = 0.03 + 0.35 * debt**2 + 0.25 * (income < 28_740) + 0.15 * (np.sin(debt * 20) > 0.5)
    X = pl.DataFrame({"debt": debt, "income": income, "home": rng.choice(["own", "rent"], n_rows)})
    return X, pl.Series("status", np.where(rng.random(n_rows) < risk, "bad", "good"))


@pytest.fixture
def loans_file(tmp_path):
    X, y = loans()
    X.with_columns(y).write_csv(tmp_path / "loans.csv")
    return tmp_path / "loans.csv"


def test_costs_change_decisions_not_probabilities():
    X, y = loans()
    plain, costly = (gt.TreeClassifier(costs=costs).fit(X, y) for costs in (None, {"bad": 5}))
    np.testing.assert_array_equal(plain.predict_proba(X), costly.predict_proba(X))
    assert ((costly.predict(X) == "bad") == (costly.predict_proba(X)[:, 0] > 1 / 6)).all()
    assert (costly.predict(X) != plain.predict(X)).any()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R and rpart")
def test_cost_decisions_match_rpart(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, [60, 20, 30], (40, 3))  # rpart needs every class in each leaf
    x, y = np.repeat(np.arange(40), counts.sum(1)), np.repeat(list("abc") * 40, counts.ravel())
    costs = {("a", "b"): 1.3, ("b", "a"): 4.7, ("c", "a"): 2.9, ("c", "b"): 0.6}
    model = gt.TreeClassifier(costs=costs, prune="none").fit(x[:, None], y)
    pl.DataFrame({"leaf": model.apply(x[:, None]), "y": y}).write_csv(tmp_path / "rows.csv")
    script = """
        d <- read.csv("rows.csv", stringsAsFactors = TRUE)
        loss <- matrix(c(0, 1.3, 1, 4.7, 0, 1, 2.9, 0.6, 0), 3, byrow = TRUE)
        d$x <- 0
        decide <- function(rows) as.character(predict(
            rpart::rpart(y ~ x, rows, parms = list(loss = loss)), rows, type = "class"))
        cat(unsplit(lapply(split(d, d$leaf), decide), d$leaf))
    """
    (tmp_path / "decide.R").write_text(script)
    result = subprocess.run(["Rscript", "decide.R"], cwd=tmp_path, capture_output=True, check=True)
    assert result.stdout.decode().split() == model.predict(x[:, None]).tolist()
    assert set(model.predict(x[:, None])) == set("abc")


def test_cost_baseline_is_cheapest_constant(loans_file, tmp_path):
    X, y = loans()
    run("fit", loans_file, "-t", "status", "--cost", "BAD=5", "-o", tmp_path / "m.json")
    evaluation = run("evaluate", tmp_path / "m.json", loans_file, "--json").json
    is_bad, refused = y.to_numpy() == "bad", gt.load(tmp_path / "m.json").predict(X) == "bad"
    cost = evaluation["metrics"]["cost"]
    assert cost["tree"] == pytest.approx(5 * (is_bad & ~refused).sum() + (~is_bad & refused).sum())
    assert cost["baseline"] == pytest.approx(min(5 * is_bad.sum(), (~is_bad).sum()))
    assert (evaluation["baseline"], evaluation["basis"]) == ("bad", "training")


def test_class_weights_enter_score_and_conclusion(loans_file):
    words = " ".join(run("fit", loans_file, "-t", "status", "--class-weight", "bad=5").out.split())
    assert "beats the baseline: weighted errors" in words
    assert "probabilities are weighted" in words


def test_leaves_show_positive_class():
    X, y = loans()
    for pos_label, shown in ((None, "% bad,"), ("good", "% good,")):
        text = gt.TreeClassifier(pos_label=pos_label).fit(X, y).to_text()
        assert all(shown in line for line in text.splitlines() if "[leaf" in line)


@pytest.mark.parametrize("seed", range(12))
def test_monotonic_constraint_holds_on_any_row(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 0] / 2 - X[:, 1] * X[:, 2] + rng.normal(size=300) / 3
    X[rng.random(X.shape) < 0.05 * (seed % 2)] = np.nan
    settings = {"monotonic_cst": [1, -1, 0], "prune": ["auto", "none", "reduced_error"][seed % 3]}
    if seed % 4 < 2:
        answer = gt.TreeRegressor(round_to="auto", **settings).fit(X, y).predict
    else:
        model = gt.TreeClassifier(smoothing=3, **settings).fit(X, y > 0)
        answer = lambda rows: model.predict_proba(rows)[:, 1]  # noqa: E731
    rows = rng.normal(size=(3000, 3))
    for column, sign in ((0, 1), (1, -1)):
        moved = rows + np.eye(3)[column] * rng.exponential(size=(3000, 1))
        assert (sign * (answer(moved) - answer(rows)) >= 0).all()
    assert len(np.unique(answer(rows))) > 1


def test_monotonic_direction_follows_positive_class():
    X, y = loans()
    model = gt.TreeClassifier(pos_label="bad", monotonic_cst={"debt": 1}).fit(X, y)
    rising = pl.DataFrame({"debt": np.linspace(0, 1, 99), "income": 5e4, "home": "own"})
    steps = np.diff(model.predict_proba(rising)[:, 0])
    assert steps.min() >= 0 < steps.max()
    assert "probability of bad never falls as debt rises" in model.to_text()


@pytest.mark.parametrize("round_to", [{"income": 500, "debt": 0.05}, "auto"])
def test_rounded_thresholds_are_stored_and_recounted(round_to):
    X, y = loans()
    model = gt.TreeClassifier(round_to=round_to, min_samples_leaf=40).fit(X, y)
    tree = model.tree_
    assert {0, 1} <= set(tree.features_used)
    assert (tree.threshold[tree.feature == 1] % (100 if round_to == "auto" else 500) == 0).all()
    assert all(cut == round(cut, 3) for cut in tree.threshold[tree.feature == 0].tolist())
    counts = np.bincount(model.apply(X), minlength=tree.n_nodes)[tree.is_leaf]
    np.testing.assert_array_equal(counts, tree.n_rows[tree.is_leaf])
    assert counts.min() >= 40


def test_constraints_survive_saving_and_exports(loans_file, tmp_path):
    X, _ = loans()
    path = tmp_path / "m.json"
    options = ["--cost", "bad:good=5", "--increasing", "debt", "--round", "income=500"]
    assert run("fit", loans_file, "-t", "status", "--cv", 0, "-o", path, *options).code == 0
    model = gt.load(path)
    expected = {"costs": {("bad", "good"): 5}, "monotonic_cst": {"debt": 1}}
    assert expected.items() <= model.get_params().items()
    assert model.to_text() == model.fit(*loans()).to_text()
    for name in ("m.sql", "m.py", "m.onnx"):
        result = run("export", path, "-o", tmp_path / name, "--check", loans_file)
        assert result.code == 0, result.err
    np.testing.assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--cost bad=-5", "from 0 up"),
        ("--cost bda=5", "not a class"),
        ("--cost bad", "like bad=5"),
        ("--positive ugly", "not a class"),
        ("--positive bad --increasing home", "no order"),
        ("--increasing debt", "--positive"),
        ("--positive bad --increasing debt --decreasing debt", "both"),
        ("--round home=5", "does not hold numbers"),
        ("--round income=0", "above 0"),
        ("-a c45 --cost bad=5", "--cost is for --algorithm"),
        ("--prune error_based --cost bad=5", "error_based"),
    ],
)
def test_fit_raises_on_invalid_constraints(loans_file, options, words):
    result = run("fit", loans_file, "-t", "status", *options.split())
    assert result.code != 0
    assert words in " ".join(result.err.split())


def test_text_discloses_pooling_and_labels_folded_nodes_by_their_leaves():
    n_pooled_trees = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 10, (2000, 3)).astype(float)
        y = rng.random(2000) < 1 / (1 + np.exp(4 - X @ [0.25, 0.15, 0.1]))
        model = gt.TreeClassifier(
            prune="none", max_leaf_nodes=20, costs={True: 5}, monotonic_cst=[1, 1, 1]
        ).fit(X, y)
        tree, rules = model.tree_, model.rules()
        is_pooled = ((rules["probability"] - rules["rate"]).abs() > 1e-9).any()
        assert ("are pooled" in model.to_text()) == is_pooled
        n_pooled_trees += is_pooled
        for node in np.flatnonzero(~tree.is_leaf):
            below = tree.find_descendants(np.arange(tree.n_nodes) == node) & tree.is_leaf
            assert tree.displayed_label[node] in tree.label[below]
    assert n_pooled_trees
