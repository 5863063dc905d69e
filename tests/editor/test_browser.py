"""`gaintree edit` as a real process, in a real browser."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

import gaintree as gt
from tests.editor.serving import serve_editor
from tests.report import samples
from tests.report.browsing import is_in_view
from tests.tables import get_bundled_path, load_bundled

LOANS = Path(__file__).parents[2] / "docs/examples/loans.csv"

expect.set_options(timeout=20_000)


@pytest.fixture
def tab(browser):
    """Opens an address. The test fails if a script does, or if anything else is fetched."""
    trouble = []
    context = browser.new_context(viewport={"width": 1366, "height": 680})
    context.set_default_timeout(20_000)
    context.grant_permissions(["clipboard-read", "clipboard-write"])

    def open_tab(address):
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on(
            "request",
            lambda requests: requests.url.startswith(address) or trouble.append(requests.url),
        )
        page.goto(address)
        return wait_until_idle(page)

    yield open_tab
    context.close()
    assert trouble == []


def wait_until_idle(page, column=""):
    """Wait for the split's form, and check that the selected node and the score are in view."""
    expect(page.locator("body:not(.busy) #cut:has(#preview[aria-busy=false]) h4")).to_contain_text(
        column
    )
    assert is_in_view(page.locator("#scores"))
    return page


def wait_for_edit(page, n_leaves):
    expect(page.locator("#size")).to_contain_text(f"{n_leaves} lea")
    assert is_in_view(wait_until_idle(page).locator(".node[aria-selected=true]"))


def get_counts(page):
    return [int(text.split()[0]) for text in page.locator(".branch .count").all_inner_texts()]


def assert_exports_agree(page, saved, rows):
    """The saved model, its SQL and the replayed Python give each row the same leaf and answer."""
    page.click("#open-export")
    expect(page.locator("#script")).to_contain_text("to_model")
    page.click("#copy-script")
    expect(page.locator("#export-status")).to_have_text("Copied.")
    names = {}
    exec(page.evaluate("navigator.clipboard.readText()"), names)
    page.select_option("[name=dialect]", "sqlite")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the SQL").click()
    rows = rows.with_columns(pl.col(pl.Date).cast(pl.String))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(map(json.dumps, rows.columns))})")
        database.executemany(
            f"INSERT INTO data VALUES ({', '.join('?' * rows.width)})", rows.rows()
        )
        query = download.value.path().read_text(encoding="utf-8").rstrip(";\n")
        predictions, leaves = zip(
            *database.execute(f"SELECT prediction, leaf FROM ({query}\n)"), strict=True
        )
    model, X = gt.load(saved), names["table"]
    # Only the command knows that a column was written in percentages.
    assert model.rules().drop("rule").equals(names["model"].rules().drop("rule"))
    assert list(leaves) == model.apply(X).tolist() == names["model"].apply(X).tolist()
    assert list(predictions) == pytest.approx(model.predict(X).tolist())
    page.keyboard.press("Escape")


def test_editor_page_mouse_edits_survive_reload_and_interrupt(tab, tmp_path):
    saved = tmp_path / "model.json"
    arguments = LOANS, "--target", "outcome", "--ignore", "collection fee", "-o", saved
    with serve_editor(*arguments) as address:
        page = tab(address)
        page.click(".ranking button:has-text('Debt ratio')")
        best = get_counts(wait_until_idle(page, "Debt ratio"))
        curve = page.get_by_role("slider").bounding_box()
        page.mouse.move(curve["x"] + 60, curve["y"] + 60)
        page.mouse.down()
        page.mouse.move(curve["x"] + 200, curve["y"] + 60, steps=5)
        page.mouse.up()
        dragged = get_counts(wait_until_idle(page))
        assert dragged[0] > best[0]
        assert sum(dragged) == sum(best)
        page.fill("#at", "990%")
        expect(page.locator("#preview")).to_contain_text("may not be empty")
        expect(page.locator(".commit .primary")).to_be_disabled()
        page.fill("#at", "40,0%")
        promised = get_counts(wait_until_idle(page))
        page.click(".commit .primary")
        wait_for_edit(page, 2)
        assert gt.load(saved).tree_[0].split.threshold == 0.4
        assert gt.load(saved).tree_.n_rows[1:].tolist() == promised

        page.click('[data-node="2"]')
        page.click(".ranking button:has-text('Home')")
        boxes = wait_until_idle(page, "Home").locator(".box")
        before = get_counts(page)
        boxes.get_by_text("rent", exact=True).drag_to(boxes.filter(has_text="owner"))
        expect(page.locator("#preview")).to_contain_text("at least one category")
        boxes.get_by_text("owner").click()
        assert get_counts(wait_until_idle(page)) not in ([], before)
        wait_until_idle(page).click(".commit .primary")
        wait_for_edit(page, 3)
        page.click("#sample summary")
        expect(page.locator("#sample-rows tbody tr")).to_have_count(8)

        other = tab(address)
        other.click("#grow-level")
        expect(page.locator("#size")).to_contain_text("6 leaves")
        other.close()
        page.bring_to_front()
        page.click("#undo")
        wait_for_edit(page, 3)
        page.reload()
        wait_for_edit(page, 3)
        page.click('[data-node="0"] b')
        wait_until_idle(page, "Debt ratio").fill("#at", "0.5")
        wait_until_idle(page).get_by_role("button", name="Move").click()
        wait_for_edit(page, 3)
        page.click("#save")
        expect(page.locator("#saving")).to_have_text("saved to model.json")
        assert gt.load(saved).tree_[0].split.threshold == 0.5
        assert_exports_agree(page, saved, gt.read_table(LOANS).drop_nulls("Outcome"))
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_editor_page_regression_by_keyboard_on_phone(tab, tmp_path):
    saved, data = tmp_path / "model.json", get_bundled_path("iris")
    X = load_bundled("iris")[0]
    with serve_editor(data, "-t", X.columns[0], "-o", saved) as address:
        page = tab(address)
        second = page.locator(".ranking button span").nth(2).inner_text()
        page.keyboard.press("s")
        page.keyboard.press("ArrowDown")
        best = wait_until_idle(page, second).input_value("#at")
        for key in ("Tab", "Tab", "ArrowLeft", "ArrowLeft", "Tab"):
            page.keyboard.press(key)
        threshold = float(wait_until_idle(page).input_value("#at"))
        assert threshold < float(best)
        page.keyboard.press("Enter")
        wait_for_edit(page, 2)
        assert gt.load(saved).tree_[0].split.threshold == threshold
        for keys, n_leaves in [(["ArrowDown", "1"], 3), (["c"], 2), (["Control+z"], 3)]:
            for key in keys:
                page.keyboard.press(key)
            wait_for_edit(page, n_leaves)
        page.keyboard.press("l")
        expect(page.locator("#lock")).to_have_text("Unlock")
        page.keyboard.press("Home")
        page.keyboard.press("c")
        expect(page.get_by_role("alert")).to_contain_text("node 2 is locked")

        page.set_viewport_size({"width": 390, "height": 720})
        page.click('[data-node="1"]')
        page.click("#grow-level")
        wait_for_edit(page, 4)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert_exports_agree(page, saved, gt.read_table(data))


def test_editor_page_escapes_names(tab, tmp_path):
    X, y = samples.make_markup_table()
    X.with_columns(y).write_parquet(tmp_path / "rows.parquet")
    with serve_editor(
        tmp_path / "rows.parquet", "-t", y.name, "-o", tmp_path / "model.json"
    ) as address:
        page = tab(address)
        page.click(".ranking button:has-text('script')")
        wait_until_idle(page, samples.MARKUP).click(".commit .primary")
        wait_for_edit(page, 2)
        page.click("#sample summary")
        page.click("#open-export")
        for part in ("#nodes", "#key", "#candidates", ".boxes", "#sample-rows", "#script"):
            expect(page.locator(part)).to_contain_text(samples.MARKUP)
        assert page.title() == f"Predicting {samples.BROKEN_MATHS}"
        assert page.locator("b:text-is('x')").count() == 0
        with page.expect_download() as download:
            page.click("#get-report")
        assert "edited by hand in 1 step" in download.value.path().read_text(encoding="utf-8")
