import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import gaintree as gt
from tests.monitor.three_leaves import fit_three_leaves, make_later_loans, make_loans
from tests.tables import load_bundled


def test_segments_lift_matches_hand_computed_values():
    frame = fit_three_leaves().segments(*make_later_loans())  # 25 bad rows of 100
    assert " ".join(frame.columns[:10]) == (
        "leaf rule rows share expected observed low high lift cumulative_capture"
    )
    assert frame["rule"].to_list() == ["band = high", "band = mid", "band = low"]
    expected = {
        "rows": [20, 30, 50],
        "share": [0.2, 0.3, 0.5],
        "expected": [0.5, 0.2, 0.05],
        "observed": [0.4, 0.5, 0.04],
        "lift": [1.6, 2.0, 0.16],
        "cumulative_capture": [8 / 25, 23 / 25, 1],
        "cumulative_share": [0.2, 0.5, 1],
    }
    for name, values in expected.items():
        assert frame[name].to_list() == pytest.approx(values), name
    wilson = [
        stats.binomtest(k, n).proportion_ci(method="wilson")
        for k, n in [(8, 20), (15, 30), (2, 50)]
    ]
    np.testing.assert_allclose(frame["low", "high"], wilson)
    assert frame["differs"].to_list() == [None, "higher", None]


def test_curve_plots_match_segments():
    model, (X, y) = fit_three_leaves(), make_later_loans()
    gains = model.plot_lift(X, y).axes[0].lines[0].get_data()
    np.testing.assert_allclose(gains, [[0, 0.2, 0.5, 1], [0, 0.32, 0.92, 1]])
    axes = model.plot_roc(X, y).axes[0]
    np.testing.assert_allclose(axes.lines[0].get_data(), [[0, 12 / 75, 27 / 75, 1], gains[1]])
    area = roc_auc_score(y == "bad", model.predict_proba(X)[:, 0])
    assert axes.texts[0].get_text() == f"AUC {area:.3f}, KS 0.560"  # 0.92 - 0.36
    dots = model.plot_calibration(X, y).axes[0].collections[1].get_offsets()
    np.testing.assert_allclose(dots, [[0.05, 0.04], [0.2, 0.5], [0.5, 0.4]])


def test_segments_lists_empty_leaf():
    frame = fit_three_leaves().segments(*make_loans(low=(10, 1), high=(10, 3)))
    assert frame.row(1)[2:10] == (0, 0, 0.2, None, None, None, None, pytest.approx(0.75))


def test_segments_accepts_pos_label():
    frame = fit_three_leaves().segments(*make_later_loans(), pos_label="good")
    assert frame["observed"].to_list() == pytest.approx([0.96, 0.5, 0.6])
    assert frame["differs"].to_list() == [None, "lower", None]
    with pytest.raises(gt.GaintreeError, match="'bda', which is not a class"):
        fit_three_leaves().segments(*make_later_loans(), pos_label="bda")


@pytest.mark.parametrize("settings", [{"class_weight": {"bad": 5}}, {"costs": {"bad": 5}}])
def test_segments_expected_rate_is_unweighted(settings):
    frame = fit_three_leaves(**settings).segments(*make_later_loans())
    assert frame["expected"].to_list() == pytest.approx([0.5, 0.2, 0.05])
    assert frame["prediction"].to_list() == ["bad", "bad", "good"]


def test_segments_counts_frequency_weights_as_repeated_rows():
    model, (X, y) = fit_three_leaves(weight_kind="frequency"), make_later_loans()
    weights = np.arange(100) % 3
    rows = np.repeat(np.arange(100), weights)
    weighted, repeated = model.segments(X, y, weights), model.segments(X[rows], y[rows])
    np.testing.assert_allclose(weighted[:, 3:11], repeated[:, 3:11])


def test_segments_means_have_student_interval():
    X = pl.DataFrame({"x": [0] * 4 + [1] * 4})
    model = gt.TreeRegressor(prune="none").fit(X, [1, 2, 3, 2, 9, 10, 11, 10])
    y = np.array([2, 2, 2, 2.0, 18, 20, 22, 20])
    frame = model.segments(X, y)
    assert frame["lift"].to_list() == pytest.approx([20 / 11, 2 / 11])
    assert frame.row(0)[6:8] == pytest.approx(stats.ttest_1samp(y[4:], 0).confidence_interval())
    assert frame["differs"].to_list() == ["higher", None]
    assert model.segments(X, y + 0.1)["differs"][1] is None  # within training's spread
    assert model.segments(X, y - 5)["lift", "cumulative_capture"].null_count().row(0) == (2, 2)
    with pytest.raises(gt.GaintreeError, match="below zero"):
        model.plot_lift(X, y - 5)


def test_segments_rates_have_garwood_interval():
    X, years = pl.DataFrame({"x": [0, 0, 1, 1]}), [10, 20, 4, 6]
    model = gt.TreeRegressor(criterion="poisson", prune="none").fit(X, [1, 2, 2, 3], exposure=years)
    frame = model.segments(X, [0, 0, 8, 12], exposure=years)
    assert frame["share", "observed", "lift", "events", "exposure"].rows() == [
        pytest.approx((0.25, 2, 4, 20, 10)),
        pytest.approx((0.75, 0, 0, 0, 30)),
    ]
    # From the tables of Poisson limits: 12.22 to 30.89 for 20 events, and 3.689 for none.
    np.testing.assert_allclose(frame["low", "high"], [[1.222, 3.089], [0, 3.689 / 30]], 1e-3)
    assert frame["differs"].to_list() == ["higher", None]


def test_segments_uses_means_under_absolute_error():
    X, y = pl.DataFrame({"x": [0, 0, 0, 1, 1, 1]}), [1, 1, 4, 10, 10, 40]
    frame = gt.TreeRegressor(criterion="absolute_error", prune="none").fit(X, y).segments(X, y)
    assert frame["expected", "observed", "prediction"].rows() == [(20, 20, 10), (2, 2, 1)]


def test_segments_distributes_blended_rows():
    X, y = load_bundled("penguins")
    frame = gt.C45Classifier().fit(X, y).segments(X, y, pos_label="Chinstrap")
    assert frame["rows"].sum() == pytest.approx(len(y))
    assert (frame["rows"] % 1 > 0).any()
    assert frame["rows"] @ frame["observed"].fill_null(0) == pytest.approx((y == "Chinstrap").sum())


def test_segments_uses_error_rate_for_multiclass():
    X = pl.DataFrame({"x": [0] * 4 + [1] * 4})
    model = gt.TreeClassifier(prune="none").fit(X, list("aaabcccc"))
    frame = model.segments(X, list("aabccccd"))
    assert frame["prediction", "expected", "observed"].rows() == [("a", 0.25, 0.5), ("c", 0, 0.25)]
    assert len(model.plot_roc(X, list("aabccccd")).axes[0].get_legend().texts) == 3


def test_plot_roc_raises_on_single_class():
    with pytest.raises(gt.GaintreeError, match="rows that are bad"):
        fit_three_leaves().plot_roc(*make_loans(low=(5, 0)))
