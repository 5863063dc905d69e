"""Makes the manual's images from the bundled tables. Needs Debian's chromium.

python -m docs.images.make
"""

import re
import shlex
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

import gaintree as gt
from tests.cli.running import run
from tests.editor.serving import editing
from tests.report.browsing import chromium, load
from tests.tables import bundled, bundled_path

HERE = Path(__file__).resolve().parent
ROW = {"flipper_length_mm": "195", "bill_length_mm": "49.5"}


def photograph_report(model, X, y) -> None:
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        model.report(X, y, Path(folder, "report.html"))
        page = browser.new_page(viewport={"width": 1400, "height": 1200})
        load(page, Path(folder, "report.html"))
        for column, value in ROW.items():
            page.get_by_role("textbox", name=column).fill(value)
        page.get_by_role("combobox", name="island").select_option(label="Dream")
        card = page.locator(".explorer").bounding_box()
        height = card["y"] + card["height"] + 4
        area = {"x": 0, "y": 0, "width": 1400, "height": height}
        page.screenshot(path=HERE / "report.png", full_page=True, clip=area)


def photograph_editor() -> None:
    """A split by hand, the rest grown, and a cut about to be moved."""
    settled = "body:not(.busy) #preview[aria-busy=false]"
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        options = "--target", "species", "--max-depth", 3, "-o", Path(folder, "penguins.json")
        with editing(bundled_path("penguins"), *options) as address:
            page = browser.new_page(viewport={"width": 1400, "height": 700})
            page.goto(address)
            page.click(".ranking button:has-text('body_mass_g')")
            page.wait_for_selector("#cut h4:text('body_mass_g')")
            page.fill("#at", "4500")
            page.keyboard.press("Enter")
            page.wait_for_selector("#size:has-text('2 leaves')")
            page.click("#grow")
            page.wait_for_selector('[data-node="3"]')
            page.wait_for_selector(settled)
            page.fill("#at", "4300")
            page.wait_for_selector(settled)
            page.screenshot(path=HERE / "editor.png")


def photograph_summary() -> None:
    """The page that the guide's own commands write."""
    guide = (HERE.parent / "getting-started.md").read_text(encoding="utf-8")
    with chromium() as browser, tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(HERE.parent / "examples", folder, dirs_exist_ok=True)
        for line in re.findall(r"^gaintree ((?:fit|report) .*risk.json.*)", guide, re.MULTILINE):
            run(*shlex.split(line))
        page = browser.new_page(viewport={"width": 780, "height": 600}, device_scale_factor=1.3)
        page.goto(Path(folder, "summary.html").as_uri())
        page.screenshot(path=HERE / "summary.png", full_page=True)


def main() -> None:
    X, y = bundled("penguins")
    model = gt.TreeClassifier().fit(X, y)
    model.plot().savefig(HERE / "tree.png", dpi=130)
    photograph_report(model, X, y)
    photograph_editor()
    photograph_summary()
    for path in (HERE / "tree.png", HERE / "report.png", HERE / "summary.png"):
        few_colours = Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
        few_colours.save(path, optimize=True)


if __name__ == "__main__":
    main()
