"""The report, in a real browser. The `opened` fixture also fails on any message or request."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import gaintree as gt
from gaintree.table import conform_rows
from gaintree.tree.conditions import format_category
from gaintree.tree.predict import compute_leaf_fractions
from gaintree.tree.text import format_mean
from tests.cli.running import run
from tests.report import samples
from tests.report.browsing import is_in_view, load_page
from tests.tables import load_bundled, load_public, make_random_table

TYPE_ROWS = """rows => rows.map((row) => {
  for (const label of document.querySelectorAll("#row label")) {
    const [field, text] = [label.control, row[label.title]];
    const options = [...(field.options ?? [])];
    const option = options.find((each) => each.text === text) ?? options.at(-1);
    field.value = option ? option.value : text;
  }
  document.querySelector("#row").dispatchEvent(new Event("input"));
  const lit = [...document.querySelectorAll(".node.lit")].map((node) => Number(node.dataset.node));
  return [document.querySelector("#prediction")?.textContent, lit];
})"""

OVERLAPS = """() => {
  const boxes = [...document.querySelectorAll(".node, .answer")]
    .map((e) => e.getBoundingClientRect());
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return boxes.filter((a, i) => boxes.slice(0, i).some((b) => meet(a, b))).length;
}"""


SMALLEST_TYPE = """() => {
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const shown = [...document.querySelectorAll("body *")]
    .filter((e) => hasText(e) && e.checkVisibility({ visibilityProperty: true }));
  const scale = (e) => e.getScreenCTM?.().a ??
    (e.closest("#canvas") ? canvas.getBoundingClientRect().width / canvas.offsetWidth : 1);
  return Math.min(...shown.map((e) => parseFloat(getComputedStyle(e).fontSize) * scale(e)));
}"""


def format_form_input(X):
    """The rows as a person would type them. Every float is written out in full."""

    def format_cell(column):
        if column.dtype.is_float():
            return pl.Series(column.name, [v if v is None else repr(v) for v in column], pl.String)
        return column.cast(pl.String)

    return pl.DataFrame(list(map(format_cell, X))).fill_null("").to_dicts()


def assert_page_agrees(page, model, X):
    tree = model.tree_
    page.dispatch_event("#unfold", "click")
    names, lit = zip(*page.evaluate(TYPE_ROWS, format_form_input(X)), strict=True)
    reached = compute_leaf_fractions(tree, conform_rows(X, tree.schema))
    for row, nodes in enumerate(lit):
        leaves = np.isin(np.arange(tree.n_nodes), reached.leaf[reached.row == row])
        assert sorted(nodes) == np.flatnonzero(tree.sum_subtrees(leaves)).tolist(), X[row]
    is_number = tree.schema.target.is_regression
    predictions = model.predict(X).tolist()
    assert list(names) == [
        format_mean(a, tree) if is_number else format_category(a) for a in predictions
    ]


@pytest.mark.parametrize(
    ("model", "n_classes", "missing"),
    [
        (gt.TreeClassifier(prune="none"), 3, 0.15),
        (gt.TreeClassifier(prune="none", max_leaf_nodes=30), 12, 0),
        (gt.TreeRegressor(prune="none", min_samples_leaf=3), 0, 0.15),
        (gt.C45Classifier(prune="none"), 3, 0.15),
        (gt.ID3Classifier(max_depth=3), 2, 0.15),
    ],
    ids=["cart", "none missing in training", "regression", "c45", "id3"],
)
@pytest.mark.filterwarnings("ignore::gaintree.errors.GaintreeWarning")
def test_form_path_matches_predict(opened, model, n_classes, missing):
    X, y = make_random_table(1, 70, n_classes, missing)
    page = opened(model.fit(X, y), X, y)
    new, _ = make_random_table(2, 25, missing_rate=0.2)
    assert_page_agrees(page, model, new.with_columns(pl.col("text").replace("c0", "never seen")))
    assert page.evaluate(OVERLAPS) == 0


def test_form_routes_extreme_values_exactly(opened):
    """Each kind has a column, and rows of its own in which the other columns are missing."""
    kinds = samples.make_extreme_tables()
    X = pl.concat([X.select(pl.col("x").alias(k)) for k, (X, _) in kinds.items()], how="diagonal")
    y = [label for _, labels in kinds.values() for label in labels]
    model = gt.TreeClassifier(prune="none").fit(X, y)
    assert model.score(X, y) == 1
    assert_page_agrees(opened(model, X, y), model, X)


def test_form_highlights_path_and_reports_invalid_input(opened):
    X = pl.DataFrame({"day": [dt.date(2024, 2, d) for d in (1, 2, 4, 5)]})
    y = ["early", "early", "late", "late"]
    page = opened(gt.TreeClassifier(prune="none").fit(X, y), X, y)
    field = page.get_by_label("day", exact=True)
    for typed, expected in [("2024-02-02", "early"), ("2024-02-03", "late")]:
        field.fill(typed)
        assert page.inner_text("#prediction") == expected
    field.fill("2024-02-30")
    assert "day needs a date" in page.inner_text("#outcome")
    assert page.locator(".lit").count() == 0
    field.fill("")
    assert "Taken as missing: day" in page.inner_text("#outcome")
    page.get_by_role("button", name="Clear").click()
    assert page.locator(".lit").count() == 0


def test_page_click_shows_split_explanation(opened):
    X, y = load_bundled("weather")
    page = opened(gt.ID3Classifier().fit(X, y), X, y)
    assert "0.9403" in page.inner_text(".formula")
    ranking = [text.split() for text in page.locator(".ranking button").all_inner_texts()]
    assert [(text[0], text[-1]) for text in ranking] == [
        ("outlook", "0.2467"),
        ("humidity", "0.1518"),
        ("windy", "0.0481"),
        ("temperature", "0.0292"),
    ]
    page.click(".ranking button:has-text('windy')")
    assert "0.0488" in page.inner_text("#candidate")  # its gain ratio
    page.get_by_role("treeitem", name="humidity?").click()
    assert "outlook = sunny" in page.inner_text(".path")
    page.get_by_role("treeitem", name="overcast").click()
    assert "same target" in page.inner_text("#working")


def test_page_keyboard_navigates_folds_and_zooms(opened, penguins):
    page = opened(*penguins)
    page.focus("#refold")
    page.keyboard.press("Tab")

    def press(key):
        page.keyboard.press(key)
        return page.evaluate("document.activeElement.dataset.node")

    assert page.locator("#candidate polyline").count() == 1  # the root's gain curve
    assert [press(key) for key in ("ArrowRight", "ArrowRight", "ArrowLeft")] == ["1", "3", "1"]
    assert page.text_content("#working .eyebrow").startswith("Node 1")
    assert [press(key) for key in ("Enter", "ArrowDown", "Enter")] == ["1", "0", "0"]
    assert page.locator(".node").count() == 1
    press("ArrowRight")
    before = page.locator(".node").first.bounding_box()["width"]
    press("+")
    assert page.locator(".node").first.bounding_box()["width"] == pytest.approx(before * 1.25, 0.01)


def test_page_mouse_folds_and_pans(opened, penguins):
    page = opened(*penguins)
    page.click('[data-node="1"] .fold')
    assert page.locator('[data-node="3"]').count() == 0
    fold = page.locator('[data-node="2"] .fold')
    fold.hover()
    before = fold.bounding_box()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 40, before["y"] + 10, steps=4)
    page.mouse.up()
    assert fold.bounding_box()["x"] == pytest.approx(before["x"] + 40, abs=1.5)
    assert page.get_attribute('[data-node="2"]', "aria-expanded") == "true"
    assert page.get_attribute("[aria-selected=true]", "data-node") == "1"
    page.keyboard.press("ArrowLeft")
    assert page.get_attribute("[aria-selected=true]", "data-node") == "0"


def test_page_rules_sort_filter_and_link_to_leaves(opened, penguins):
    page, rules = opened(*penguins), penguins[0].rules()

    def column(number):
        return page.locator(f"#rule-rows td:nth-child({number})").all_text_contents()

    assert list(map(int, column(4))) == sorted(rules["rows"], reverse=True)
    page.click("th[data-key=leaf] button")
    assert [text.strip() for text in column(2)] == rules.sort("leaf")["rule"].to_list()
    page.fill("#rule-filter", "gentoo Island")
    n_matches = len(rules.filter(pl.col("rule").str.contains("island"), prediction="Gentoo"))
    assert column(3) == ["Gentoo"] * n_matches
    assert page.inner_text("#rule-count").startswith(f"{n_matches} of {len(rules)} rules match")
    leaf, link = column(1)[0], page.locator("#rule-rows button").first
    link.click()
    assert page.evaluate("document.activeElement.dataset.node") == leaf
    page.go_back()
    expect(link).to_be_in_viewport()
    page.emulate_media(media="print")
    assert "gentoo Island" in page.inner_text("#rules")


def test_page_escapes_names(opened):
    X, y = samples.make_markup_table()
    page = opened(gt.TreeClassifier(prune="none").fit(X, y), X, y, cv=2)
    page.fill("#row input", "3")
    for section in ("#tree .fields", "#nodes", "#working", "#rules", "#mistakes", "#columns"):
        assert samples.MARKUP in page.text_content(section)
        assert samples.MATHS in page.text_content(section)
    assert page.title() == f"Predicting {samples.BROKEN_MATHS}"
    assert page.locator("b:text-is('x')").count() == 0


def test_page_isolates_right_to_left_text(opened):
    X, y = samples.make_multilingual_table()
    page = opened(gt.TreeClassifier(prune="none").fit(X, y), X, y)
    assert all(
        word in page.inner_text("#tree") for word in ("São Paulo", "Москва", "نعم", "região")
    )
    left_edges = page.locator("#rule-rows span", has_text="29.5 <=").first.evaluate(
        """(test) => ["29.5", "العمر", "39.5"].map((word) => {
          const [range, text] = [new Range(), test.lastChild];
          range.setStart(text, text.data.indexOf(word));
          range.setEnd(text, text.data.indexOf(word) + word.length);
          return range.getBoundingClientRect().left;
        })"""
    )
    assert left_edges == sorted(left_edges)


def test_page_dark_narrow_and_print_layouts(opened, penguins):
    page = opened(*penguins, cv=2)

    def is_dark():
        return page.evaluate("parseInt(getComputedStyle(document.body).color.slice(4)) > 128")

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
    page.click("#theme")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less its margins
    assert not is_dark()
    assert page.evaluate("frame.scrollWidth <= frame.clientWidth")
    assert not page.is_visible("#zoom-in")


def test_page_expands_large_tree_along_entered_path(opened):
    rng = np.random.default_rng(0)
    X, y = pl.DataFrame({"a": rng.random(9000), "b": rng.random(9000)}), rng.integers(0, 4, 9000)
    model = gt.TreeClassifier(prune="none").fit(X, y)
    assert model.get_n_leaves() > 5000
    page = opened(model, X, y)
    assert page.locator(".node").count() == 31
    assert page.locator("#rule-rows tr").count() == 20
    [(_, lit)] = page.evaluate(TYPE_ROWS, format_form_input(X[:1]))
    assert sorted(lit) == model.decision_path(X[:1]).indices.tolist()
    page.click("#outcome button")
    assert "This is a leaf because" in page.inner_text("#working")

    # Unfolded, it has cards only around the view, and they follow the keyboard and the scroll bar.
    page.click("#unfold")
    assert page.locator(".node").count() < 600
    page.focus(".node[aria-selected=true]")
    page.keyboard.press("End")
    assert page.evaluate("document.activeElement.dataset.node") == str(model.tree_.preorder[-1])
    page.evaluate("frame.scrollTop = 0")
    page.wait_for_selector(f'[data-node="{model.apply({"a": [-1], "b": [-1]})[0]}"]')
    assert page.evaluate(OVERLAPS) == 0


def test_page_with_single_leaf(opened):
    X, y = pl.DataFrame({"x": [1.0]}), ["only"]
    page = opened(gt.TreeClassifier().fit(X, y), X, y, cv="auto")
    assert "100% only" in page.inner_text(".node")


@pytest.fixture(scope="module")
def wide_and_deep():
    """Ten columns with long names and categories, and a tree far larger than any window."""
    rng = np.random.default_rng(0)
    text = np.array([f"a-rather-long-category-{i}" for i in range(9)])
    X = pl.DataFrame({f"measurement {j}": rng.random(300).round(2) for j in range(8)})
    X = X.with_columns(occupation=rng.choice(text, 300), country=rng.choice(text, 300))
    y = rng.integers(0, 2, 300)
    return gt.TreeClassifier(prune="none").fit(X, y), X, y


@pytest.mark.parametrize("size", [(1366, 660), (390, 720)], ids=["laptop", "phone"])
def test_page_keeps_selected_node_visible(opened, wide_and_deep, size):
    page = opened(*wide_and_deep)
    page.set_viewport_size({"width": size[0], "height": size[1]})
    selected = page.locator("[aria-selected=true]")
    page.click("#refold")
    page.click('[data-node="0"] b')
    for key in ["ArrowRight"] * 3 + ["End", "+", "+", "+", "ArrowLeft", "-", "0", "Home"]:
        page.keyboard.press(key)
        assert is_in_view(selected), key
        assert is_in_view(page.locator("#reason h3")), key
    page.keyboard.press("ArrowRight")
    for button in ("unfold", "zoom-in", "fit", "zoom-out", "refold"):
        page.click(f"#{button}")
        assert is_in_view(selected), button
    for _ in range(2):
        before = selected.bounding_box()
        selected.locator(".fold").click()
        after = selected.bounding_box()
        assert (after["x"], after["y"]) == pytest.approx((before["x"], before["y"]), abs=1)
    page.get_by_label("measurement 3").fill("0.4")
    page.keyboard.press("Enter")
    assert is_in_view(selected)
    assert page.inner_text("#outcome button") in selected.inner_text()


def test_page_clips_nothing_on_phone(opened, wide_and_deep):
    page = opened(*wide_and_deep)
    page.set_viewport_size({"width": 390, "height": 720})
    page.click("#refold")
    overflowing = """(all) => all.filter(
      (e) => e.scrollHeight > e.clientHeight + 2 || e.scrollWidth > e.clientWidth + 2).length"""
    assert page.locator(".fields, .fields label, .answer").evaluate_all(overflowing) == 0
    assert page.get_by_label("occupation").bounding_box()["width"] > 200
    assert (
        min(page.locator(".fold").first.bounding_box()[side] for side in ("width", "height")) >= 32
    )


@pytest.mark.parametrize("tree", ["penguins", "wide_and_deep"])
def test_page_print_font_is_at_least_seven_points(opened, request, tree):
    page = opened(*request.getfixturevalue(tree))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less its margins
    page.wait_for_selector("#outline li", state="attached")
    assert page.is_visible("#frame") != page.is_visible("#outline")
    assert page.evaluate("document.documentElement.scrollWidth") == 703
    assert page.evaluate(SMALLEST_TYPE) * 0.75 >= 7


def test_form_accepts_training_notation(browser, tmp_path):
    rows = [
        f"{day:02}/03/2023;{ratio},0%;1.{day:02}0,50 €;{home};"
        + ("bad" if (ratio > 50) + (day > 14) + (home == "rent") > 1 else "good")
        for day in (2, 9, 20, 28)
        for ratio in (10, 30, 70, 90)
        for home in ("own", "rent")
    ]
    rows.append("02/03/2023;10,0%;9.000,00 €;own;bad")
    data, model, path = (tmp_path / name for name in ("loans.csv", "model.json", "report.html"))
    data.write_text("\n".join(["day;ratio;amount;home;y", *rows]), encoding="utf-8")
    assert run("fit", data, "-t", "y", "--prune", "none", "--cv", 0, "-o", model).code == 0
    assert run("report", model, data, "--cv", 0, "-o", path).code == 0
    with browser.new_page() as page:
        load_page(page, path)

        def outcome(**typed):
            for name, text in typed.items():
                page.get_by_label(name, exact=True).fill(text)
            return page.inner_text("#outcome")

        page.get_by_label("home").select_option(label="own")
        assert "Predicts bad" in outcome(day="20/03/2023", amount="1.200,50 €", ratio="76,0%")
        for text in ("26,0%", "26%", "0,26", "0.26", "26.0", "26"):
            assert "Predicts good" in outcome(ratio=text), text
        assert "26 is read as 26%" in outcome()
        assert "far outside the table's range, 10% to 90%" in outcome(ratio="2600%")
        assert "1.200 is read as 1200" in outcome(amount="1.200", ratio="76%")
        assert "Predicts good" in outcome(day="04/03/2023", amount="1040,5")
        assert "needs a number in €" in outcome(amount="$1200")
        page.get_by_label("home").select_option(label="(something else)")
        assert "unknown to the tree takes the branch" in outcome(amount="1040")


def test_page_explains_c45_rejected_candidate(opened):
    X, y = load_public("titanic")
    page = opened(gt.C45Classifier().fit(X, y), X, y)
    page.click('[data-node="2"] b')
    assert "below the average" in page.inner_text(".ranking button:has-text('parch')")
    assert page.inner_text("#candidate h4") == "age > 9"
    assert page.inner_text("#candidate figcaption") == "> 9 gains 0.0197"


def test_page_expands_and_searches_long_category_lists(opened):
    codes = np.arange(300) % 30
    X, y = pl.DataFrame({"shop": [f"s{code:02}" for code in codes]}), codes % 2
    page = opened(gt.TreeClassifier(prune="none").fit(X, y), X, y)
    assert "s29" not in page.inner_text("#rule-rows")
    page.fill("#rule-filter", "s29")
    page.locator("#rule-rows summary").first.click()
    assert "s29" in page.inner_text("#rule-rows")


@pytest.mark.parametrize("estimator", [gt.TreeClassifier(), gt.C45Classifier()])
def test_form_shows_threshold_and_counterfactual_of_python(opened, estimator):
    X, y = make_random_table(5, 400)
    X = X.drop("single")
    model = estimator.fit(X, y).tune_threshold(X, y, min_recall=0.9)
    page = opened(model, X, y)
    assert_page_agrees(page, model, X[:60])
    changes = model.find_counterfactuals(X[:25])
    for row, form_input in enumerate(format_form_input(X[:25])):
        page.evaluate(TYPE_ROWS, [form_input])
        expected = changes.filter(row=row)
        steps = [f"{name} to {value}" for name, value in expected["feature", "new_value"].rows()]
        assert sorted(page.inner_text("#counterfactual b").split(" and ")) == sorted(steps)
        assert page.inner_text("#counterfactual").endswith(f"(leaf {expected['leaf'][0]}).")


def test_zoom_and_resize_keep_panned_view(opened):
    X, y = make_random_table(0, 2000)
    page = opened(gt.TreeClassifier(prune="none", max_leaf_nodes=60).fit(X, y), X, y)
    page.click("#unfold")
    for _ in range(10):
        page.click("#zoom-in")
    page.evaluate("document.querySelector('#frame').scrollTo(1e5, 1e5)")
    root = page.locator('.node[data-node="0"]')
    assert not root.count() or not is_in_view(root)
    page.click("#zoom-in")
    page.set_viewport_size({"width": 1200, "height": 800})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert not root.count() or not is_in_view(root)


def test_rule_search_finds_leaf_number_and_operator_symbol(opened, penguins):
    page, leaf = opened(*penguins), penguins[0].rules()["leaf"][0]
    page.fill("#rule-filter", f"leaf {leaf}")
    expect(page.locator("#rule-rows tr")).to_have_count(1)
    page.fill("#rule-filter", "≥")
    expected_count = penguins[0].rules()["rule"].str.contains(">=").sum()
    expect(page.locator("#rule-rows tr")).to_have_count(expected_count)
