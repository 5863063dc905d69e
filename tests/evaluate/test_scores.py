"""Every score against scikit-learn's, and the verdict's honesty."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference
from sklearn.model_selection import cross_val_predict, cross_val_score

import gaintree as gt
from gaintree.evaluate import metrics
from gaintree.evaluate.scoring import score_model
from gaintree.evaluate.validation import cross_validate
from gaintree.learners.cart.learner import CartClassifier, CartRegressor
from gaintree.prune.folds import make_folds
from gaintree.table import conform_table, make_table
from tests.tables import make_random_table


def get_metric_values(evaluation, side="tree"):
    return {metric.name: getattr(metric, side) for metric in evaluation.metrics}


def run_cross_validation(learner, table):
    return cross_validate(learner.fit(table), table).evaluation


def score_rows(model, X, y, weights=None):
    return score_model(model._fitted, conform_table(X, y, model.tree_.schema, weights))


def make_weights(weighted, n_rows):
    return np.random.default_rng(0).uniform(0.1, 3, n_rows) if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("estimator", ["TreeClassifier", "C45Classifier"])
def test_classification_metrics_match_scikit_learn(estimator, n_classes, weighted):
    X, y = make_random_table(1, 500, n_classes)
    model = getattr(gt, estimator)(max_depth=4, prune="none").fit(X[:300], y[:300])
    X, y, weights = X[300:], y[300:].to_numpy(), make_weights(weighted, 200)
    evaluation, predicted, probabilities = (
        score_rows(model, X, y, weights),
        model.predict(X),
        model.predict_proba(X),
    )
    by = {"sample_weight": weights}
    areas = [
        reference.roc_auc_score(y == c, p, **by)
        for c, p in zip(model.classes_, probabilities.T, strict=True)
    ]
    last = {"pos_label": model.classes_[-1]}
    false_alarms, found, _ = reference.roc_curve(y, probabilities[:, -1], **by, **last)
    binary_metrics = {}
    if n_classes == 2:
        recalls = reference.recall_score(y, predicted, average=None, **by)
        binary_metrics = {
            "ks": np.abs(found - false_alarms).max(),
            "sensitivity": recalls[model.tree_.positive],
            "specificity": recalls[1 - model.tree_.positive],
        }
    assert get_metric_values(evaluation) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, predicted, **by),
            "balanced_accuracy": reference.balanced_accuracy_score(y, predicted, **by),
            "auc": np.mean(areas),
            "brier": reference.brier_score_loss(
                y, probabilities, labels=model.classes_, **by, **last
            ),
            "log_loss": reference.log_loss(y, probabilities, **by),
        }
        | binary_metrics,
        abs=1e-9 if estimator == "TreeClassifier" else 1e-3,  # blended ties differ by rounding
    )
    precision, recall, *_ = reference.precision_recall_fscore_support(
        y, predicted, average=None, zero_division=np.nan, **by
    )
    np.testing.assert_allclose([each.precision for each in evaluation.classes], precision)
    np.testing.assert_allclose([each.recall for each in evaluation.classes], recall)
    np.testing.assert_allclose(evaluation.confusion, reference.confusion_matrix(y, predicted, **by))
    constants = [reference.accuracy_score(y, [c] * len(y), **by) for c in model.classes_]
    assert get_metric_values(evaluation, "baseline")["accuracy"] == pytest.approx(max(constants))
    shares = np.tile([np.average(y == c, weights=weights) for c in model.classes_], (len(y), 1))
    fixed = get_metric_values(evaluation, "baseline")
    assert fixed["brier"] == pytest.approx(reference.brier_score_loss(y, shares, **by, **last))
    assert fixed["log_loss"] == pytest.approx(reference.log_loss(y, shares, **by))


@pytest.mark.parametrize("weighted", [False, True])
def test_regression_metrics_match_scikit_learn(weighted):
    X, y = make_random_table(2, 500, 0)
    model = gt.TreeRegressor(max_depth=3, prune="none").fit(X[:300], y[:300])
    X, y, weights = X[300:], y[300:].to_numpy(), make_weights(weighted, 200)
    evaluation, mean = (
        score_rows(model, X, y, weights),
        np.full(200, np.average(y, weights=weights)),
    )
    for side, predicted in [("tree", model.predict(X)), ("baseline", mean)]:
        assert get_metric_values(evaluation, side) == pytest.approx(
            {
                "rmse": reference.root_mean_squared_error(y, predicted, sample_weight=weights),
                "mae": reference.mean_absolute_error(y, predicted, sample_weight=weights),
                "r2": reference.r2_score(y, predicted, sample_weight=weights),
            }
        )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_regression_metrics_at_extreme_scales(scale):
    actual, predicted, weights = np.array([1.0, 2, 6]), np.array([2.0, 2, 4]), np.ones(3)
    scaled = actual * scale, predicted * scale, weights
    assert metrics.compute_rmse(*scaled) / scale == pytest.approx(math.sqrt(5 / 3))
    assert metrics.estimate_r2(*scaled).value == pytest.approx(1 - 5 / 14)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"k0": 4}])
def test_cross_validate_matches_refitting_each_fold(class_weight):
    X, y = make_random_table(3, 200, 3)
    y = y.replace("k2", "k1")
    table, learner = make_table(X, y), CartClassifier(class_weight=class_weight)
    evaluation = run_cross_validation(learner, table)
    folds = make_folds(table, 5, learner.make_generator())[0]
    model, y = gt.TreeClassifier(class_weight=class_weight), y.to_numpy()
    predicted = cross_val_predict(model, X, y, cv=folds)
    np.testing.assert_array_equal(evaluation.confusion, reference.confusion_matrix(y, predicted))
    by_fold = [np.mean(predicted[test] == y[test]) for _, test in folds]
    accuracy = next(metric for metric in evaluation.metrics if metric.name == "accuracy")
    assert accuracy.spread == pytest.approx(np.std(by_fold, ddof=1))
    areas = cross_val_score(model, X, y, cv=folds, scoring="roc_auc")
    assert get_metric_values(evaluation)["auc"] == pytest.approx(areas.mean())


def test_balanced_class_weights_are_computed_per_fold(monkeypatch):
    tables, learn = [], CartClassifier.fit_preprocessed
    monkeypatch.setattr(
        CartClassifier, "fit_preprocessed", lambda *call: tables.append(call[1]) or learn(*call)
    )
    table = make_table(np.arange(53.0)[:, None], np.arange(53) % 8 == 0)
    run_cross_validation(CartClassifier(class_weight="balanced", prune="none"), table)
    assert len(tables) == 6
    for table in tables:
        np.testing.assert_allclose(np.bincount(table.y, table.weights), table.n_rows / 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_noise_does_not_beat_baseline(criterion, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(300, 5)), (rng.random(300) < 0.12).astype(int)
    learner = (CartClassifier if criterion == "entropy" else CartRegressor)(prune="none")
    evaluation = run_cross_validation(learner, learner.build_table(X, y))
    assert evaluation.standing != "better"
    assert "The tree does not" in evaluation.conclusion
    assert "rank" not in evaluation.conclusion


def test_standing_is_unclear_for_small_lead():
    model = gt.TreeClassifier(prune="none").fit([[0], [1]], ["a", "b"])
    X, y = [[0.1]] * 30 + [[0.9]] * 9, ["a"] * 20 + ["b"] * 10 + ["a"] * 4 + ["b"] * 5
    assert score_rows(model, X, y).standing == "unclear"
    assert score_rows(model, X * 50, y * 50).standing == "better"


def test_standing_rests_on_auc_for_rare_class():
    X, y = np.repeat([[0.0], [1.0]], 500, axis=0), np.r_[np.zeros(500), np.arange(500) % 5 == 0]
    evaluation = run_cross_validation(CartClassifier(prune="none"), make_table(X, y))
    assert evaluation.standing == "better"
    assert "beats the baseline: AUC 0.778" in evaluation.conclusion


@pytest.mark.parametrize(("estimator", "n_classes"), [("TreeClassifier", 2), ("TreeRegressor", 0)])
def test_basis_is_training_in_any_row_order(estimator, n_classes):
    X, y = make_random_table(4, 200, n_classes)
    model = getattr(gt, estimator)(max_depth=3, prune="none").fit(X[:100], y[:100])
    assert score_rows(model, X[:100].reverse(), y[:100].reverse()).basis == "training"
    assert score_rows(model, X[100:], y[100:]).basis == "hold-out"


def test_unseen_class_counts_as_error():
    model = gt.TreeClassifier(prune="none").fit([[0], [1]], ["a", "b"])
    evaluation = score_rows(model, [[0], [1], [1], [1]], pl.Series(["a", "b", "c", "d"]))
    assert get_metric_values(evaluation)["accuracy"] == 0.5
    assert [(each.label, each.rows) for each in evaluation.classes] == [
        ("a", 1),
        ("b", 1),
        (None, 2),
    ]
    assert evaluation.confusion.tolist() == [[1, 0, 0], [0, 1, 0], [0, 2, 0]]


def test_undefined_metrics_are_nan():
    model = gt.TreeClassifier(prune="none").fit([[0], [1]], ["a", "b"])
    assert math.isnan(get_metric_values(score_rows(model, [[0], [1], [0]], ["a"] * 3))["auc"])
    assert math.isnan(metrics.estimate_r2(np.full(3, 0.1), np.zeros(3), np.ones(3)).value)
