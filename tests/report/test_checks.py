"""The report's segments, curves and drift, and the one printed page."""

import re

import numpy as np
import polars as pl
import pytest

import gaintree as gt
from tests.monitor.three_leaves import fit_three_leaves, make_later_loans, make_loans
from tests.report.samples import MARKUP, make_markup_table

TRAINING = make_loans(low=(100, 5), mid=(60, 12), high=(40, 20))


def test_report_checks_test_rows(opened):
    page = opened(
        fit_three_leaves(),
        *TRAINING,
        test=make_later_loans(),
        drift=make_loans(low=(50, 0), top=(50, 0))[0],
    )
    assert page.locator("#segments .differs .rule").all_inner_texts() == ["band = mid"]
    assert page.locator("#curves figcaption").all_inner_texts() == [
        "The top 20.0% of rows: 32.0% of all bad, lift 1.60",
        "92.0% of bad, 36.0% of the others",
        "expected 50.0%, observed 40.0%",
    ]
    assert "New categories: band" in page.inner_text("#drift")
    assert "top" not in page.inner_text("#drift")  # the page names no value of the rows


def test_report_notes_absence_of_test_rows(opened):
    page = opened(fit_three_leaves(), *TRAINING)
    assert "cannot test" in page.inner_text("#segments")
    assert page.locator("#rule-rows td:last-child b").all_inner_texts() == ["5%", "20%", "50%"]
    assert page.locator("#drift").count() == 0


def fit_long_names():
    """Long names in wide letters, on a tree of hundreds of leaves with every setting."""
    rng, names = np.random.default_rng(0), [f"MAXIMUM_AMOUNT_WITHDRAWN_{i}" for i in range(8)]
    X = pl.DataFrame(rng.normal(1e6, 1e5, (3000, 8)), schema=names)
    y = np.where(X.sum_horizontal() + rng.normal(0, 1e5, 3000) > 8e6, "WRITTEN OFF", "REPAID")
    limits = {"min_samples_leaf": 2, "max_depth": 30, "max_leaf_nodes": 400, "smoothing": 1}
    model = gt.TreeClassifier(
        prune="none",
        costs={"WRITTEN OFF": 5},
        class_weight="balanced",
        round_to=dict.fromkeys(names, 0.25),
        **limits,
    )
    return model.fit(X, y), X, y


def fit_wide_table():
    X = pl.DataFrame({"town": [f"town {i % 150}" for i in range(600)]})
    y = [f"class {i % 150 % 40}" for i in range(600)]
    return gt.ID3Classifier().fit(X, y), X, y


def fit_large_values():
    X = pl.DataFrame({"size": np.arange(500.0)})
    y = X["size"].alias("price") ** 4
    return gt.TreeRegressor(prune="none").fit(X, y), X, y


CASES = {
    "one leaf": lambda: (fit_three_leaves(max_depth=0), *TRAINING),
    "small": lambda: (fit_three_leaves(), *TRAINING),
    "hostile": lambda: (gt.TreeClassifier().fit(*make_markup_table()), *make_markup_table()),
    "wordy": fit_long_names,
    "wide": fit_wide_table,
    "amounts": fit_large_values,
}


@pytest.fixture
def summary(browser, tmp_path):
    page = browser.new_page()

    def open_summary(model, X, y, **options):
        model.report(X, y, tmp_path / "page.html", cv=0, summary=True, **options)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_summary
    page.close()


@pytest.mark.parametrize("case", CASES)
def test_summary_fits_one_page(case, summary):
    model, X, y = CASES[case]()
    page = summary(model, X, y, test=(X[::2], y[::2]), title="A long title " * 20)
    page.add_style_tag(content="body { font-family: 'DejaVu Sans' }")  # the widest usual font
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1
    assert page.evaluate("document.body.scrollWidth <= document.body.offsetWidth + 1")
    if case != "wide":  # the segments of a folded tree still hold every row
        counts = page.locator(".segments tbody tr").evaluate_all(
            "(rows, at) => rows.map((row) => row.cells[at].textContent)",
            2 if case == "amounts" else 3,
        )
        assert sum(int(count.replace(",", "")) for count in counts) == len(y[::2])
    if case == "hostile":
        assert MARKUP in page.inner_text("#tree")
        assert page.locator("script, b:text-is('x')").count() == 0


def test_summary_describes_settings(summary):
    X = pl.DataFrame({"debt": np.arange(200.0)})
    y = ["bad" if debt > 140 else "good" for debt in X["debt"]]
    model = gt.TreeClassifier(
        costs={"bad": 5},
        pos_label="bad",
        min_samples_leaf=0.03,
        monotonic_cst={"debt": 1},
        round_to={"debt": 10},
        lookahead=1,
        min_impurity=0.01,
    )
    text = summary(model.fit(X, y), X, y).inner_text("#settings")
    for phrase in (
        "missing bad costs 5",
        "under 3% of the training rows",
        "never falls as debt rises",
        "multiples of 10 for debt",
        "min_impurity=0.01",
    ):
        assert phrase in text
