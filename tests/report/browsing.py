"""Debian's Chromium, driven by Playwright, for the tests, the benchmark and the README's images."""

import shutil
from contextlib import contextmanager

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def launch_chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


def load_page(page, path):
    """Open a report, and wait until its script has drawn the tree and the rules."""
    page.goto(path.resolve().as_uri())
    page.wait_for_selector("#rule-rows tr")
    return page


def is_in_view(locator):
    """Whether all of an element shows: inside the window, and clipped by no frame around it."""
    return locator.evaluate("""(element) => new Promise((resolve) => new IntersectionObserver(
      ([seen], observer) => { observer.disconnect(); resolve(seen.intersectionRatio > 0.97); },
    ).observe(element))""")
